"""Recordings that lie far outside what a model relies on."""

import numpy as np
import pytest

from jaxtd.data import ranges
from jaxtd.runs.record import Record
from tests.inference.untrained import untrained
from tests.transforms.animals import channels, kept, tracks_of, wandering

PHONE = [f"{sensor}{axis}" for sensor in ("acc", "gyro") for axis in (1, 2, 3)]


def phone(seed, moving=(0.01, 0.01, 0.5, 1.0)):
    """In g and radians a second: a person at rest and in motion, with the phone any way up."""
    rng = np.random.default_rng(seed)
    down = rng.normal(size=(len(moving), 3))
    gravity = np.pad(down / np.linalg.norm(down, axis=1, keepdims=True), [(0, 0), (0, 3)]).repeat(64, 0)
    return gravity + rng.normal(size=gravity.shape) * np.repeat(moving, 64)[:, None] * [0.3, 0.3, 0.3, 1, 1, 1]


def record_for(tracks, training):
    windows = [kept(tracks, each) for each in training]
    scales = tracks.signals.fitted(windows)
    return Record(tracks.config, ("a", "b"), scales, limits=ranges.limits(tracks.config, windows, scales))


def complaint(tracks, training, recording):
    tally = ranges.Tally(record_for(tracks, training))
    for frames in np.array_split(kept(tracks, recording), 3):
        tally.add({"frames": frames})
    return tally.complaint()


@pytest.mark.parametrize(
    ("recording", "named"),
    [
        (phone(9), None),
        (phone(9, [0.005] * 4), None),
        (phone(9, [2.0] * 4), None),
        (phone(9) * [1, 1, 1, 1, 1, 0], None),
        (phone(9) * np.repeat([9.81, 1], 3), "channel acc"),
        (phone(9) / np.repeat([9.81, 1], 3), "channel acc1 to acc3"),
        (phone(9) * np.repeat([1, 57.3], 3), "channel gyro1"),
    ],
)
def test_other_units_are_told_from_other_behaviour(recording, named):
    said = complaint(tracks_of(PHONE), list(map(phone, range(6))), recording)
    assert named in said if named else not said


@pytest.mark.parametrize(
    ("signals", "scale", "shift", "named"),
    [
        ("body", 0.01, 9000, None),
        ("body,size", 1, 9000, None),
        ("body,size", 0.5, 0, "the body"),
        ("body,place", 0.5, 0, None),
        ("body,pixels", 0.5, 0, "the body"),
        ("body,place", 1, 9000, "usual place"),
    ],
)
def test_only_what_the_model_relies_on_counts(signals, scale, shift, named):
    new, *training = (wandering(np.random.default_rng(seed), 64) for seed in range(9))
    said = complaint(tracks_of(channels([""]), signals=signals), training, scale * (new + shift))
    assert named in said if named else not said


@pytest.mark.parametrize("per_frame", [False, True])
def test_such_a_recording_is_named_and_gets_no_answer(per_frame, capsys):
    record = record_for(tracks_of(PHONE), list(map(phone, range(6))))
    chosen = {"data.tracks": True, "data.channels": PHONE, "model.encoder": "none", "data.frames": 32}
    facts = {"preprocessing": record.preprocessing, "limits": record.limits}
    predictor = untrained(chosen | {"task.per_frame": per_frame}, **facts)

    def labels(rows):
        np.save("new.npy", rows)
        stream = predictor.stream()
        live = [stream.push(row) for row in rows][-1]
        return {each.label for each in [live, *np.ravel(predictor.predict("new.npy"))]}

    assert labels(phone(9)[:48]) <= {"a", "b", "c"} and "unlike" not in capsys.readouterr().err
    assert labels(phone(9)[:48] * 1000) == {"NA"}
    said = capsys.readouterr().err
    assert "new.npy: it is unlike the training recordings" in said and said.count("the stream: it is unlike") == 1
