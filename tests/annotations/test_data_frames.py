"""A data frame gives what the list that pandas would write of it gives."""

import numpy as np
import pandas as pd
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.table import LabelType
from jaxtd.training.plan import default_run, make_plan
from tests.making import tiny


def described(source, label_type):
    clips = read_clips(source, DataConfig(rate=10), label_type).clips
    return [(c.media.name, c.split, c.group, [(row.values, row.span) for row in c.annotations]) for c in clips]


@pytest.fixture
def frame():
    for name in "abc":
        np.save(name, np.zeros((40, 3)))
    columns = {"path": ["a.npy", "b.npy", "c.npy"], "label": [3, 10, 3], "start": [0.5, 1, 0], "end": [2.0, 3, 1]}
    return pd.DataFrame(columns | {"group": ["x", None, "y"], "split": ["train", "test", "train"]}, index=[7, 5, 9])


@pytest.mark.parametrize("label_type", [LabelType(), LabelType(per_frame=True), LabelType(numbers=True)])
def test_a_data_frame_is_read_as_its_list(frame, label_type):
    frame.to_csv("list.csv", index=False)
    expected = described("list.csv", label_type)
    assert described(frame, label_type) == expected
    assert described(frame.set_index("path").astype({"label": "category"}), label_type) == expected
    assert described(frame.assign(start=pd.to_timedelta(frame["start"], "s")), label_type) == expected


def test_cells_keep_their_meaning(frame):
    clips = read_clips(frame.assign(label=[3, None, 10]), DataConfig(rate=10), LabelType(per_frame=True)).clips
    assert [clip.label for clip in clips] == ["3", "", "10"]
    several = frame.assign(label=[["b", "a"], {"a"}, []])
    assert [clip.label for clip in read_clips(several, DataConfig(rate=10), LabelType(True)).clips] == ["a;b", "a", ""]


def test_a_mistake_names_its_row_or_column(frame):
    with pytest.raises(JaxtdError, match="the data frame, row 1: the path is empty"):
        described(frame.assign(path=["a.npy", None, "c.npy"]), LabelType())
    with pytest.raises(JaxtdError, match="column path holds arrays"):
        described(frame.assign(path=[np.zeros((4, 3))] * 3), LabelType())


def test_other_arrays_or_labels_get_another_folder():
    def folder(seed, labels):
        clips = np.random.default_rng(seed).integers(0, 255, (2, 4, 16, 16, 3), np.uint8)
        return default_run(make_plan(tiny(), list(zip(clips, labels)))).path

    assert folder(0, "ab") == folder(0, "ab")
    assert len({folder(0, "ab"), folder(1, "ab"), folder(0, "ba")}) == 3
