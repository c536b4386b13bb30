"""Which signals of keypoints the held-out clips take, and what a run then learns."""

import dataclasses

import numpy as np
import pytest

import jaxtd
from jaxtd.cli import main
from jaxtd.config.planning import Facts, planned
from jaxtd.data import dataset
from jaxtd.runs.directory import Run
from jaxtd.selection import job, recipes
from jaxtd.training import signals
from tests.annotations.tools import write_rows
from tests.transforms.animals import MOUSE, SPINE, channels, walking

FRAMES = 12


def pacing(rng, shape=MOUSE, start=None, speed=1.0, turn=0.0):
    points = walking(rng, np.full(FRAMES, speed), rng.normal(turn, 0.03, FRAMES), shape, start)
    return points + rng.normal(0, 0.3, points.shape)


def facing(rng, label):
    points = pacing(rng)
    is_up = points[0, 0, 1] < points[0, 3, 1]
    return points if is_up == label else 600 - points


def near_the_middle(rng, label):
    """The animals differ in size, so the middle of the arena lies at another number of body sizes for each."""
    start = complex(rng.uniform(240, 280) + 80 * label, rng.uniform(280, 320))
    return pacing(rng, MOUSE * rng.uniform(0.7, 1.3), start)


TASKS = {
    "turning": lambda rng, label: pacing(rng, SPINE, speed=4, turn=0.1 if label else -0.1),
    "place": lambda rng, label: pacing(rng, start=complex(rng.uniform(50, 250) + 300 * label, rng.uniform(50, 550))),
    "pixels": near_the_middle,
    "heading": facing,
    "size": lambda rng, label: pacing(rng) * (1 + label / 2),
    "chance": lambda rng, label: pacing(rng),
}


def clips(task, count, seed=0):
    rng = np.random.default_rng(seed)
    return [(TASKS[task](rng, number % 2), number % 2) for number in range(count)]


def chosen_for(data, **settings):
    config = jaxtd.load_config("tracks", {"data.rate": 10, "data.val_share": 0, **settings})
    loaded = dataset.load(config, data)
    return planned(loaded.cache.config, Facts(signals=signals.helpful(loaded))).data.signals


@pytest.mark.parametrize("task", TASKS)
def test_a_signal_is_taken_only_where_it_carries_the_label(task):
    assert chosen_for(clips(task, 80)) == ("body" if task in ("turning", "chance") else f"body,{task}")


@pytest.mark.parametrize(
    ("given", "alone"), [({}, ["place", "place"]), ({"data.signals": "body,place"}, ["body,place"])]
)
def test_the_search_also_tries_the_place_alone_unless_the_signals_are_the_users(given, alone):
    rows = [["path", "label"]]
    for number, (points, label) in enumerate(clips("place", 4)):
        np.save(f"{number}.npy", points)
        rows.append([f"{number}.npy", "ab"[label]])
    found = job.read({"data.path": write_rows("list.csv", rows), **given})
    planned = recipes.for_job(dataclasses.replace(found, signals="body,place"))[0]
    assert [each.config.data.signals for each in planned if each.name.startswith("places")] == alone
    assert {each.config.data.signals for each in planned if not each.name.startswith("places")} == {"body,place"}


def test_the_users_signals_stand():
    assert chosen_for(clips("place", 20), **{"data.signals": "body"}) == "body"
    with pytest.raises(jaxtd.JaxtdError, match="Give some of body,heading"):
        jaxtd.load_config("tracks", {"data.signals": "body,plaec"})


@pytest.mark.parametrize(
    ("label", "animals", "expected"),
    [
        ("resident_attack", ["resident", "intruder"], True),
        ("Rat 1 runs", ["rat1", "rat2"], True),
        ("rat12 runs", ["rat1", "rat2"], False),
        ("attack", ["a", "b"], False),
        ("mouse runs", ["mouse"], False),
        ("rear", ["", "single"], False),
        ("1", ["0", "1"], False),
    ],
)
def test_animals_keep_their_identity_where_labels_name_them(label, animals, expected):
    assert signals.names_animals([label, "rest"], animals) == expected


def test_files_whose_animals_have_names_of_their_own_train_together():
    rng = np.random.default_rng(0)
    data = []
    for number in range(6):
        rows = np.stack([pacing(rng), pacing(rng)], 1).reshape(FRAMES, -1)
        data.append((write_rows(f"{number}.csv", [channels([f"m{number}", f"f{number}"]), *rows]), number % 2))
    loaded = dataset.load(jaxtd.load_config("tracks", {"data.val_share": 0}), data)
    assert len(loaded.splits["train"]) == 6 and len(loaded.cache.stream.channels) == 16


@pytest.mark.thorough
@pytest.mark.parametrize("task", ["turning", "place"])
def test_generated_tasks_are_learnt_and_survive_another_resolution(task):
    jaxtd.fit(jaxtd.load_config("tracks", {"model.cell": "ridge", "devices.count": 1}), "run", clips(task, 150))
    predictor = jaxtd.Predictor("run")
    new = clips(task, 40, seed=1)
    assert np.mean([predictor.predict(points / 2).label == str(label) for points, label in new]) >= 0.95


@pytest.mark.thorough
def test_a_test_clip_in_other_units_is_named_and_not_scored(capsys):
    rng = np.random.default_rng(0)
    listed = [["path", "label", "split"]]
    for number in range(14):
        np.save(f"{number}.npy", rng.normal(1 + number % 2, 0.1, (20, 2)) * (1000 if number == 13 else 1))
        listed.append([f"{number}.npy", "ab"[number % 2], "test" if number > 7 else "train"])
    config = jaxtd.load_config("tracks", {"model.cell": "ridge", "devices.count": 1, "data.val_share": 0})
    summary = jaxtd.fit(config, "run", write_rows("list.csv", listed))
    assert np.sum(summary["test"]["confusion"]) == 5 and any("13.npy" in each for each in summary["warnings"])
    assert Run("run").record().limits
    capsys.readouterr()
    assert main(["eval", "run"]) == 0
    assert "13.npy: it is unlike" in capsys.readouterr().err


def test_readings_without_times_are_taken_at_the_rate_of_training():
    times = np.arange(200) / 100
    rng = np.random.default_rng(0)

    def wave(hertz):
        return np.sin(2 * np.pi * hertz * times[:, None] + rng.uniform(0, 6, 2))

    rows = [["path", "label"]]
    for number in range(6):
        hertz = (3, 10)[number % 2]  # At 30 readings a second, the fast one would look like the slow one.
        write_rows(f"{number}.csv", [["time_s", "0", "1"], *np.column_stack([times, wave(hertz)]).tolist()])
        rows.append([f"{number}.csv", f"{hertz} Hz"])
    solved = {"data.path": write_rows("list.csv", rows), "model.cell": "ridge", "devices.count": 1}
    jaxtd.fit(jaxtd.load_config("tracks", solved), "run")
    predictor = jaxtd.Predictor("run")
    untimed = np.loadtxt("1.csv", delimiter=",", skiprows=1)[:, 1:]
    assert predictor.predict(untimed).probabilities == pytest.approx(predictor.predict("1.csv").probabilities, abs=1e-5)
