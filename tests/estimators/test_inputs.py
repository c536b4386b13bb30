"""What X and y are taken to mean, and the way back to y's own labels. Nothing is trained."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxtd import DataConfig, JaxtdError, tasks
from jaxtd.annotations.clips import class_order
from jaxtd.config import settings
from jaxtd.estimators import inputs, labels, scoring, training
from jaxtd.estimators.labels import Answers

X = [np.zeros((length, 2)) for length in (4, 5, 4)]
SHUFFLED = [7, 3, 5]


def task_of(y, are_numbers=False, clips=X):
    request = training.requested("tracks", {}, clips, y, None, are_numbers)
    listing = request.listing
    config = request.to_config()
    return Answers(
        tasks.for_clips(config, listing.clips, listing.classes).without_gaps(listing.clips), request.label_form()
    )


@pytest.mark.parametrize(
    ("y", "kind", "per_frame", "classes"),
    [
        ([10, -1, 2], "classify", False, [-1, 2, 10]),
        (pd.Series(["b10", "b2", "a"], SHUFFLED, "category"), "classify", False, ["a", "b10", "b2"]),
        (np.eye(3, 2), "multilabel", False, [0, 1]),
        (pd.DataFrame({"z": [1, 0, 1], "a": [0, 1, 1]}, SHUFFLED), "multilabel", False, ["z", "a"]),
        ([["b", "a"], [], ["b"]], "multilabel", False, ["a", "b"]),
        ([[5, 2], [2], []], "multilabel", False, [2, 5]),
        ([[1, 1, 0, 0], [0, 0, 1, 1, -1], [1, 1, 1, 1]], "classify", True, [0, 1]),
        ([pd.Series(list("aabba")[: len(x)]).iloc[::-1] for x in X], "classify", True, ["a", "b"]),
        ([np.eye(len(x), 3, dtype=int) for x in X], "multilabel", True, [0, 1, 2]),
        ([pd.DataFrame(np.eye(len(x), 2), columns=["z", "a"]) for x in X], "multilabel", True, ["z", "a"]),
    ],
)
def test_the_task_follows_from_y(y, kind, per_frame, classes):
    answers = task_of(y)
    assert (answers.task.config.task.kind, answers.task.config.task.per_frame) == (kind, per_frame)
    assert answers.classes.tolist() == classes


@pytest.mark.parametrize(
    ("y", "per_frame", "shape"),
    [([1, 2, 3], False, (1,)), (np.ones((3, 1)), False, (1, 1)), ([np.ones(len(x)) for x in X], True, (1,))],
)
def test_numbers_come_back_in_the_shape_of_y(y, per_frame, shape):
    answers = task_of(y, are_numbers=True)
    assert answers.task.config.task.per_frame == per_frame and answers.decided(np.ones((1, 1)), None).shape == shape


@pytest.mark.parametrize(
    "y",
    [
        np.array([10, 2, 7], np.uint8),
        np.array([True, False, True]),
        np.array([1.0, -1.0, 3.0]),
        np.array(["10", "2", "7"]),
        np.array([unicodedata.normalize("NFD", name) for name in ("é", "ö", "a")]),
    ],
)
def test_labels_come_back_as_they_were_given(y):
    answers = task_of(y)
    given = [clip.label for clip in training.requested("tracks", {}, X, y, None, False).listing.clips]
    rows = np.equal.outer(given, class_order(given)).astype(np.float32)
    assert answers.decided(rows, None).dtype == y.dtype and answers.decided(rows, None).tolist() == y.tolist()
    assert answers.classes[answers.probabilities(rows).argmax(1)].tolist() == y.tolist()
    assert answers.decided(np.full_like(rows, np.nan), None)[0] not in y.tolist()  # Unmeasured time is no class.


def test_a_data_frame_without_y_gives_its_column_s_type():
    for name in "abc":
        np.save(name, np.zeros((4, 2)))
    frame = pd.DataFrame({"path": ["a.npy", "b.npy", "c.npy"], "label": [10, 2, 10]})
    request = training.requested("tracks", {"task.per_frame": False}, frame, None, ["x", "y", "x"], False)
    assert request.label_form() == labels.form_of([1]) and [clip.group for clip in request.listing.clips] == [
        "x",
        "y",
        "x",
    ]


def test_each_row_of_a_list_is_a_clip_with_or_without_a_label():
    for name in "ab":
        np.save(name, np.zeros((40, 2)))
    frame = pd.DataFrame({"video": ["b.npy", "a.npy", "b.npy"], "start_frame": [0, 5, 20], "end_frame": [9, 14, 29]})
    frame.assign(behaviour=["x", None, "y;z"]).to_csv("list.csv", index=False)
    Path("bare.txt").write_text("b.npy\na.npy\n")

    def names(source, **how):
        return [Path(clip.name).name for clip in inputs.clips_of(source, DataConfig(), **how)]

    assert names(frame) == names("list.csv") == ["b.npy#frames=0,9", "a.npy#frames=5,14", "b.npy#frames=20,29"]
    assert names(frame[["video"]]) == names(frame["video"]) == names(frame[["video"]].to_numpy())
    assert names(frame, as_recordings=True) == names("bare.txt") == ["b.npy", "a.npy"]


def test_a_clip_s_columns_go_by_their_names():
    (clip,) = inputs.clips_of([pd.DataFrame({"b": [1, None], "a": [3, 4]})], DataConfig())
    assert clip.timeline().channels == ("b", "a")


@pytest.mark.parametrize(
    ("clips", "y", "message"),
    [
        (np.zeros((3, 9)), [0, 1, 0], r"not a 2D table.*X\[:, :, None\]"),
        (pd.DataFrame(np.zeros((3, 9))), [0, 1, 0], "not a 2D table"),
        ("a.mp4", [0], r"as in \['a.mp4'\]"),
        (X, [0, 1], "3 clips and y has 2"),
        (X, [0.5, 1, 2], "use Regressor"),
        (X, None, "requires y"),
        (X, [["a"] * 9, ["a", "b"] * 4, ["b"] * 7], "one label for each frame"),
    ],
)
def test_mistakes_are_named(clips, y, message):
    with pytest.raises(JaxtdError, match=message) as raised:
        task_of(y, clips=clips)
    assert isinstance(raised.value, ValueError)


def test_the_score_counts_labelled_frames_and_whole_sets():
    def score(y, predicted, are_numbers=False):
        answers = task_of(y, are_numbers)
        targets = inputs.targets_of(y, inputs.clips_of(X, settings.to_config({}).data), are_numbers)
        return scoring.score(targets.labels, predicted, answers, None)

    y = [[1, 1, 0, 0], [0, 0, 1, 1, -1], [1, 1, 1, 1]]
    assert score(y, [np.ones(len(x), int) for x in X]) == 8 / 12
    assert score([{"a", "b"}, set(), {"b"}], np.array([[1, 1], [0, 1], [0, 1]])) == 2 / 3
    assert score([1.0, np.nan, 3.0], np.array([1.0, 9.0, 2.0]), True) == 0.5
