"""A run that answers for each animal, from its predictions to their bouts and scores."""

import csv
import dataclasses
import io
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import jaxtd
from jaxtd.config.loading import load_config
from jaxtd.errors import JaxtdError
from jaxtd.interop.description import describe
from jaxtd.runs.directory import Run
from tests.cages import BODY, RATE, mouse, write_cage, write_project, write_tracks
from tests.making import write_video

SETTINGS = {"data.rate": RATE, "data.frames": 64, "train.steps": 120, "train.batch_size": 8, "devices.count": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cages")
    jaxtd.fit(load_config("tracks", SETTINGS), folder / "run", write_project(folder, frames=600))
    return folder / "run"


@pytest.fixture(scope="module")
def predictor(run):
    return jaxtd.Predictor(run)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def still(frames=300):
    return np.repeat(mouse(0)[0][:1], frames, 0) + np.arange(frames)[:, None, None] * [1.5, 0, 0]


def agreement(predictions, runs_of, frames=300):
    """For each animal, the share of its frames that are right."""
    shares = {}
    for animal, runs in runs_of.items():
        truth = [any(first <= frame <= last for first, last in runs) for frame in range(frames)]
        shares[animal] = np.mean(np.equal([one.label == "run" for one in predictions if one.subject == animal], truth))
    return shares


@pytest.mark.parametrize("animals", ["xy", "wxyz"])
def test_it_says_who_runs_among_as_many_animals_as_in_training_or_more(predictor, animals):
    runs_of = write_cage(Path("new.csv"), animals, seed=70)
    assert min(agreement(predictor.predict("new.csv"), runs_of).values()) > 0.9
    events = predictor.events("new.csv")
    assert {event.subject for event in events} == set(animals)
    assert predictor.events("new.csv", subject="y") == [event for event in events if event.subject == "y"]


def test_an_animal_that_is_alone_gets_an_answer(predictor):
    points, runs = mouse(71)
    write_tracks("alone.csv", {"x": points, "y": np.full_like(points, np.nan)})
    assert agreement(predictor.predict("alone.csv"), {"x": runs})["x"] > 0.8
    assert [event.label for event in predictor.events("alone.csv", subject="y")] == ["NA"]


def test_the_animals_order_and_names_change_nothing(predictor):
    x, y, z = (mouse(seed)[0] for seed in range(3))
    write_tracks("one.csv", {"x": x, "y": y, "z": z})
    write_tracks("other.csv", {"c": z, "b": y, "a": x})
    ours, theirs = predictor.predict("one.csv", subject="x"), predictor.predict("other.csv", subject="a")
    assert [dataclasses.replace(each, subject="a") for each in ours] == theirs


def test_a_stream_answers_for_its_subject_as_predict_does(predictor):
    points_of = {"x": mouse(1, 100)[0], "y": mouse(2, 100)[0]}
    names = [f"{animal}.{point}.{part}" for animal in "xy" for point in BODY for part in ("x", "y", "likelihood")]
    rows = np.stack(list(points_of.values()), 1).reshape(100, -1).round(2)
    stream = predictor.stream(subject="y")
    live = [one for row in rows if (one := stream.push(dict(zip(names, row))))]
    whole = predictor.predict(write_tracks("new.csv", points_of), subject="y")
    assert {one.subject for one in live} == {"y"}
    np.testing.assert_allclose(
        [one.probabilities["run"] for one in live[:30]], [one.probabilities["run"] for one in whole[:30]], atol=0.02
    )
    with pytest.raises(JaxtdError, match="Give its name as `subject`"):
        predictor.stream()
    with pytest.raises(JaxtdError, match="Give one as `subject`"):
        predictor.inputs("new.csv")


def test_the_run_keeps_a_cage_together_and_stores_each_animals_answers(run, call):
    sides = {}
    for row in Run(run).split():
        sides.setdefault(row.name.partition("#")[0], []).append(row.split)
    assert sorted(sides.values()) == [["train", "train"]] * 5 + [["val", "val"]]
    (held,) = (Path(path) for path, own in sides.items() if own[0] == "val")
    animals = {(str(held), f"{sex}{held.stem[1:]}") for sex in "mf"}
    for name in ("events.csv", "predictions.csv"):
        assert {(row["path"], row["subject"]) for row in table((run / name).read_text())} == animals
    held_out = jaxtd.load(run).out_of_fold_
    assert set(zip(held_out["path"], held_out["subject"])) == animals
    assert call("eval", run, "--json")[0]["count"] == 2
    assert " on 2 animals" in call("eval", run)
    assert "`other` is the nearest" in describe(Run(run).record(), resizing=True)["input"]["animals"]


@pytest.mark.parametrize("out", ["said.csv", "said.boris", "said.eaf"])
def test_bouts_of_the_predictions_have_zeros_and_each_animals_own_unmeasured_time(run, call, out):
    points, runs = mouse(72)
    hidden = still()
    hidden[100:200] = np.nan
    write_tracks("new.csv", {"runner": points, "hider": hidden, "idler": still() + np.array([0, 90, 0])})
    call("predict", run, "new.csv", "--events", "--out", out)
    rows = call("bouts", out, "--data.rate", RATE, "--json")
    found = {
        row.get("subject") or row.get("Subject") or row["participant"]: (row["count"], row["observed"]) for row in rows
    }
    assert found == {"runner": (len(runs), 30), "hider": (0, 20), "idler": (0, 30)}


def test_the_video_has_a_lane_for_each_animal_and_its_answer_beside_it(run, call):
    write_video("cage.mp4", np.zeros((8, 240, 320, 3), np.uint8), fps=RATE)
    pose = np.array([[[*place, 0.9] for place in BODY.values()]] * 8)
    heights = []
    for places in ([(80, 60), (240, 200)], [(80, 60), (240, 200), (80, 200)]):
        points_of = {animal: pose + np.array([*place, 0]) for animal, place in zip("xyz", places)}
        write_tracks("cageDLC_resnet50_miceJan5shuffle1_5.csv", points_of)
        lines = call("predict", run, "cage.mp4", "--video", "said.mp4", "--json")
        assert [(line["subject"], line["frame"]) for line in lines] == [(a, n) for a in points_of for n in range(8)]
        frame = jaxtd.read_clip("said.mp4")[-1]
        heights.append(len(frame))
        is_lit = frame[-240:].max(-1) > 100
        written = [is_lit[y - 18 : y - 6, x - 40 : x + 40].sum() > 40 for x, y in [(80, 60), (240, 200), (80, 200)]]
        assert written == [True, True, len(places) == 3]
    assert heights[1] > heights[0]


@pytest.mark.thorough
def test_an_export_that_is_fed_as_it_says_equals_predict(run, predictor, call):
    x, y, z = (mouse(seed, 64)[0].round(2) for seed in range(3))
    write_tracks("new.csv", {"x": x, "y": y, "z": z})
    apart = [np.linalg.norm((each - y).mean(1), axis=1) for each in (x, z)]
    nearest = np.where((apart[0] < apart[1])[:, None, None], x, z)
    call("export", run, "model.onnx")
    frames = np.concatenate([y, nearest], 1).reshape(1, 64, -1).astype(np.float32)
    exported = onnxruntime.InferenceSession("model.onnx").run(["prediction"], {"frames": frames})[0][0]
    expected = [list(one.probabilities.values()) for one in predictor.predict("new.csv", subject="y")]
    np.testing.assert_allclose(exported, expected, atol=1e-3)


@pytest.mark.thorough
def test_the_search_learns_which_animal_of_a_clip_runs(call):
    lines = ["path,subject,label"]
    for number in range(13):
        steps = np.arange(30)[:, None, None] * np.array([1, 0, 0])
        fast, slow = (mouse([number, speed], 30)[0][:1] + speed * steps for speed in (9, 1))
        write_tracks(f"{number}.csv", dict(zip("ab" if number % 2 else "ba", [fast, slow])))
        lines += [f"{number}.csv,{'ba'[number % 2]},run", f"{number}.csv,{'ab'[number % 2]},walk"] * (number < 12)
    Path("list.csv").write_text("\n".join(lines))
    call(
        "train",
        "--data.path",
        "list.csv",
        "--data.rate",
        RATE,
        "--train.steps",
        2,
        "--workdir",
        "run",
        "--minutes",
        0.01,
    )
    assert [(line["subject"], line["label"]) for line in call("predict", "run", "12.csv", "--json")] == [
        ("b", "run"),
        ("a", "walk"),
    ]
    assert call("predict", "run", "12.csv").startswith("12.csv, b: run")
    call("embed", "run", "12.csv")
    assert np.load("features.npz")["subjects"].tolist() == ["b", "a"]
