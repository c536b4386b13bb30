"""What training takes from time that was not measured, and from columns that hold the labels."""

import csv
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.data import dataset
from jaxtd.runs.record import Absence
from tests.inference.untrained import noise
from tests.making import tiny

SMALL = {"data.rate": 10, "data.fps": 10, "model.hidden": 4, "train.steps": 20, "devices.count": 1}


def write_list(rows):
    Path("events.csv").write_text("path,label,start_frame,end_frame,split\n" + "".join(f"{row}\n" for row in rows))


def write_sensors(absence_label=None):
    """Each recording has a walk from frame 20 to 69, and no reading from 50 to 79."""
    rows = []
    for number, split in enumerate(["train", "train", "train", "test"]):
        readings = np.random.default_rng(number).normal(0, 1, (120, 2))
        readings[20:70] += 5
        readings[50:80] = np.nan
        np.save(f"{number}.npy", readings)
        rows += [f"{number}.npy,walk,20,{49 if absence_label else 69},{split}"]
        rows += [f"{number}.npy,{absence_label},50,79,{split}"] if absence_label else []
    write_list(rows)


def test_unmeasured_frames_teach_nothing_and_eval_agrees_with_predict_and_score(call):
    write_sensors()
    config = jaxtd.load_config("tracks", SMALL | {"data.path": "events.csv"})
    for example in dataset.load(config).examples():
        assert np.flatnonzero(np.isnan(example.target).any(1)).tolist() == list(range(50, 80))
    jaxtd.fit(config, "run")
    call("predict", "run", "3.npy", "--events", "--out", "said.csv")
    for name in ("said.csv", "run/events.csv"):
        rows = csv.DictReader(Path(name).read_text().splitlines())
        assert [(row["start_frame"], row["end_frame"]) for row in rows if row["label"] == "NA"] == [("50", "79")]
    write_list(["3.npy,walk,20,69,test"])
    (scored,) = call("score", "events.csv", "said.csv", "--data.rate", 10, "--json")
    (evaluated,) = call("eval", "run", "--data.path", "events.csv", "--json")
    assert evaluated["frames"] == 90
    for key in ("frame_accuracy", "edit", "kappa"):
        assert evaluated[key] == pytest.approx(scored[key])


def test_absence_that_has_its_own_label_is_that_class():
    write_sensors("in_nest")
    jaxtd.fit(jaxtd.load_config("tracks", SMALL | {"data.path": "events.csv", "train.steps": 1}), "run")
    (event,) = jaxtd.Predictor("run").events(np.full((200, 2), np.nan))
    assert (event.label, event.start_frame, event.end_frame) == ("in_nest", 0, 199)
    scores = jaxtd.evaluate("run")
    assert scores.frames == 120
    assert scores.probabilities[50:80, scores.classes.index("in_nest")].tolist() == [1] * 30


@pytest.mark.parametrize(("frozen", "shown", "unknown"), [(1, Absence(), 30), (8, Absence(("FROZEN",)), 0)])
def test_stillness_is_ordinary_only_if_many_recordings_have_it(frozen, shown, unknown):
    for number in range(8):
        frames = noise(60, seed=number)
        if number < frozen:
            frames[30:] = frames[29]
        np.save(f"{number}.npy", frames)
    write_list([f"{number}.npy,walk,5,15,train" for number in range(8)])
    found = dataset.load(tiny({"data.path": "events.csv", "task.per_frame": True, "data.rate": 10}))
    assert found.absence == shown
    assert sum(np.isnan(example.target[:, 0]).sum() for example in found.examples()) == unknown


@pytest.mark.parametrize("affected", [1, 5])
@pytest.mark.parametrize(
    ("fault", "where", "value"),
    [
        ("SOME_MISSING", np.s_[30:, 3], np.nan),
        ("STUCK", np.s_[29:], 1),
        ("SPARSE", [frame for frame in range(30, 60) if frame % 7 != 6], np.nan),
    ],
)
def test_partial_readings_are_ordinary_only_if_many_recordings_have_them(fault, where, value, affected):
    for number in range(5):
        readings = np.random.default_rng(number).normal(0, 1, (60, 4))
        if number < affected:
            readings[where] = value
        np.save(f"{number}.npy", readings)
    write_list([f"{number}.npy,walk,5,15,train" for number in range(5)])
    found = dataset.load(jaxtd.load_config("tracks", SMALL | {"data.path": "events.csv", "data.val_share": 0}))
    unknown = sum(np.isnan(example.target[:, 0]).sum() for example in found.examples())
    assert (found.absence, unknown) == ((Absence(), 30) if affected == 1 else (Absence((fault,)), 0))


def test_slow_channels_are_ordinary_and_a_moment_before_a_dropout_is_not():
    def shown(blank):
        for number in range(2):
            readings = np.random.default_rng(number).normal(0, 1, (90, 3))
            blank(readings)
            np.save(f"{number}.npy", readings)
        write_list([f"{number}.npy,walk,5,15,train" for number in range(2)])
        return dataset.load(jaxtd.load_config("tracks", SMALL | {"data.path": "events.csv", "data.val_share": 0}))

    def slow(readings):
        readings[np.arange(90) % 5 > 0, 1] = readings[np.arange(90) % 30 > 0, 2] = np.nan

    def dropout(readings):
        readings[28:30, 1:] = readings[30:60] = np.nan

    assert not any(np.isnan(example.target).any() for example in shown(slow).examples())
    assert shown(dropout).absence == Absence()


def test_a_black_clip_is_left_out_unless_black_is_its_class():
    clips = [(noise(6, seed=number), "ab"[number % 2]) for number in range(12)]
    black = np.zeros_like(clips[0][0])
    config = tiny({"data.val_share": 0})
    assert len(dataset.load(config, [*clips, (black, "a")]).examples()) == 12
    found = dataset.load(config, [*clips, (black, "off"), (black[1:], "off")])
    assert len(found.examples()) == 14
    assert found.absence == Absence(classes={"BLACK": "off"})


def channels_of(columns, label="Attack", settings=None, last=(0,) * 10 + (1,) * 10):
    rows = np.random.default_rng(0).uniform(2, 9, (20, len(columns.split(","))))
    rows[:, -1] = last
    np.savetxt("a.csv", rows, delimiter=",", header=columns, comments="")
    write_list([f"a.csv,{label},10,19,train"])
    return dataset.listed(jaxtd.load_config("tracks", {"data.path": "events.csv"} | (settings or {})))[0].data.channels


@pytest.mark.parametrize(
    ("column", "label"),
    [
        ("Attack", "Attack"),
        ("ATTACKS", "attack"),
        ("Probability_Attack", "attack"),
        ("isRunning", "run"),
        ("tail_rattle", "Tail rattle"),
        ("Behaviours", "attack"),
        ("ground truth", "attack"),
        ("A", "a"),
    ],
)
def test_a_column_named_like_a_class_is_no_input(column, label, capsys):
    assert channels_of(f"nose_x,nose_y,{column}", label) == "nose.x,nose.y"
    assert column in capsys.readouterr().err


def test_readings_that_share_a_name_with_a_class_stay():
    assert channels_of("x,y,z", "Z", last=np.linspace(0, 1, 20)) == "x,y,z"
    assert channels_of("x,attack_angle", last=np.linspace(0, 1, 20)) == "x,attack_angle"
    assert channels_of("nest_x,nest_y,nest_p", "nest") == "nest.x,nest.y,nest.likelihood"


@pytest.mark.parametrize("column", ["Attack_bin", "Attack.1", "attack2", "attack_rater1", "resident_attack"])
def test_flags_with_a_class_in_their_name_are_no_input_even_if_another_coders(column):
    assert channels_of(f"speed,{column}", last=np.arange(20) >= 14) == "speed"


@pytest.mark.parametrize("codes", [(0, 1), (1, 0), (-1, 1), (3, 7)])
def test_a_column_that_repeats_the_labels_is_no_input_unless_asked_for(codes):
    last = np.repeat(codes, 10)
    assert channels_of("speed,y_true", last=last) == "speed"
    assert channels_of("speed,lever", settings={"data.channels": "speed,lever"}, last=last) == "speed,lever"


@pytest.mark.parametrize("last", [np.arange(20) >= 14, np.zeros(20)])
def test_a_switch_that_differs_from_the_labels_stays(last):
    assert channels_of("speed,lever", last=last) == "speed,lever"


def test_keypoints_beside_other_columns_are_keypoints(capsys):
    assert channels_of("nose_x,nose_y,nose_p,heat", last=np.linspace(0, 1, 20)) == "nose.x,nose.y,nose.likelihood"
    assert "not heat" in capsys.readouterr().err


def test_a_copy_of_a_regressions_target_is_no_input():
    for name, speed in (("a", 1.5), ("b", 2.5)):
        np.savetxt(f"{name}.csv", [[n, speed] for n in range(9)], delimiter=",", header="force,v", comments="")
    Path("list.csv").write_text("path,speed\na.csv,1.5\nb.csv,2.5\n")
    chosen = {"data.path": "list.csv", "task.kind": "regress", "task.targets": "speed"}
    assert dataset.listed(jaxtd.load_config("tracks", chosen))[0].data.channels == "force"


def test_a_label_column_cannot_be_asked_for():
    with pytest.raises(JaxtdError, match="has Attack"):
        channels_of("speed,Attack", settings={"data.channels": "speed,Attack"})


def test_a_regressions_target_is_no_input():
    np.savetxt("a.csv", np.ones((9, 2)), delimiter=",", header="force,Speed", comments="")
    Path("list.csv").write_text("path,speed\na.csv,1.5\n")
    chosen = {"data.path": "list.csv", "task.kind": "regress", "task.targets": "speed"}
    assert dataset.listed(jaxtd.load_config("tracks", chosen))[0].data.channels == "force"
