"""data.corrections replaces the labels where its rows lie, and nowhere else."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import list_clips
from jaxtd.annotations.table import LabelType
from jaxtd.annotations.targets import FrameTimes, to_targets
from tests.annotations.test_meaning import CLASSES, HEADER, IN_FRAMES, SEVERAL, drawn
from tests.annotations.tools import video, write_text

EVENTS = HEADER + "day1/v.mov,a,1,4\nday1/v.mov,NA,5,7\nday1/v.mov,b,8,9\nday2/v.mov,b,0,2\nw.mov,,,\n"


@pytest.fixture(autouse=True)
def recordings(in_own_folder):
    for number, name in enumerate(["day1/v.mov", "day2/v.mov", "w.mov", "new.mov"]):
        video(f"data/{name}", rate=1, frames=10 + number)


def corrected(labels, corrections, label_type=CLASSES, **settings):
    data = DataConfig(
        path=write_text("data/list.csv", labels),
        corrections=write_text("downloads/corrections.csv", corrections.replace("$", f"{Path.cwd()}/data/")),
        **settings,
    )
    return list_clips(data, None, label_type)


def by_name(listing, describe):
    return {clip.media.name.partition("/data/")[2]: describe(clip) for clip in listing.clips}


@pytest.mark.parametrize("label_type", [CLASSES, SEVERAL])
@pytest.mark.parametrize(
    ("corrections", "changed"),
    [
        (IN_FRAMES + "$day1/v.mov,b,2,2", {"day1/v.mov": ".aba.??.b."}),
        (IN_FRAMES + "$day1/v.mov,background,3,5\n$w.mov,A,0,0", {"day1/v.mov": ".aa...?.b.", "w.mov": "a........."}),
        (HEADER + "day2/v.mov,NA,0,1\nday2/v.mov,a,6,8", {"day2/v.mov": "?b....aa.."}),
        (HEADER + "w,NA,,", {"w.mov": "??????????"}),
        (IN_FRAMES + "C:\\moved\\day2\\v.mov,nothing,0,0", {"day2/v.mov": ".b........"}),
        (IN_FRAMES + "$new.mov,b,2,3\n$new.mov,background,4,4", {"new.mov": "??bb.?????"}),
        ("kind," + IN_FRAMES + "suspect,$day2/v.mov,a,1,1", {"day2/v.mov": "ba........"}),
    ],
)
def test_events_change_only_where_a_correction_lies(corrections, changed, label_type):
    before = {"day1/v.mov": ".aaa.??.b.", "day2/v.mov": "bb........", "w.mov": ".........."}
    listing = corrected(EVENTS, corrections, label_type)
    assert by_name(listing, lambda clip: drawn(clip, label_type)) == before | changed


@pytest.mark.parametrize(("label_type", "expected"), [(CLASSES, "aabbb....."), (SEVERAL, "aa++b.....")])
def test_of_two_classes_the_later_row_holds_and_several_labels_add_up(label_type, expected):
    listing = corrected(EVENTS, IN_FRAMES + "$w.mov,a,0,3\n$w.mov,b,2,4", label_type)
    assert drawn(listing.clips[-1], label_type) == expected


def test_the_settings_for_reading_the_labels_do_not_apply_to_the_corrections():
    labels = "clip,tag,start_frame,end_frame\nw.mov,a,2,5\nw.mov,b,12,13"
    listing = corrected(labels, IN_FRAMES + "$w.mov,b,2,2", columns="path=clip,label=tag", label_fps=2)
    assert drawn(listing.clips[0]) == ".ab...b..."


def test_a_copy_of_the_project_takes_the_corrections_of_the_original_but_a_namesake_is_new():
    shutil.copytree("data", "original")
    video("other/w.mov", rate=1, frames=20)
    rows = f"{Path.cwd()}/original/w.mov,a,0,0\n{Path.cwd()}/other/w.mov,b,1,1"
    assert list(map(drawn, corrected(EVENTS, IN_FRAMES + rows).clips[2:])) == ["a.........", "?b????????"]


def test_clips_get_their_new_label_and_keep_their_split_and_group():
    labels = "path,label,start,end,split,group\nday1/v.mov,a,0,4,train,x\nday1/v.mov,a,4,8,train,x\n"
    labels += "day2/v.mov,=b,,,test,y\nw.mov,a,,,train,z"
    rows = "$day1/v.mov,'=b,4,7\n$day2/v.mov,a,,\n$w.mov,NA,,\n$new.mov,=b,,"
    listing = corrected(labels, IN_FRAMES + rows, LabelType())
    assert by_name(listing, lambda clip: (clip.label, clip.values[0].name, clip.split, clip.group)) == {
        "day1/v.mov#t=0,4": ("a", "a", "train", "x"),
        "day1/v.mov#t=4,8": ("=b", "=b", "train", "x"),
        "day2/v.mov": ("a", "a", "test", "y"),
        "new.mov": ("=b", "=b", None, None),
    }
    assert "changes the test labels of" in listing.notes[-1]


def test_a_correction_is_of_one_crop():
    labels = "path,label,start,end,crop\nw.mov,a,0,2,0 0 4 4\nw.mov,b,0,2,4 0 4 4"
    listing = corrected(labels, 'path,label,start,end,crop\n$w.mov,a,1,3,"4,0,4,4"')
    assert list(map(drawn, listing.clips)) == ["aa........", "baa......."]
    with pytest.raises(JaxtdError, match="several crops"):
        corrected(labels, HEADER + "$w.mov,a,1,3")


def test_numbers_are_replaced_or_become_unknown():
    numbers = LabelType(numbers=True, per_frame=True, columns=("speed",))
    labels = "path,frame,speed\n" + "".join(f"w.mov,{frame},{frame}.5\n" for frame in range(4))
    listing = corrected(labels, "path,speed,start_frame,end_frame\n$w.mov,,1,1\n$w.mov,7,3,3", numbers)
    targets = to_targets(listing.clips[0], {"speed": 0}, numbers, FrameTimes(np.arange(4), None))
    np.testing.assert_array_equal(targets[:, 0], [0.5, np.nan, 2.5, 7])


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("$w.mov,c,0,1", "line 2: the labels have no c"),
        ("v.mov,a,0,1", "line 2: the recording could be"),
        ("gone.mov,a,0,1", "line 2: there is no recording"),
    ],
)
def test_a_row_that_cannot_be_placed_is_refused(row, problem):
    with pytest.raises(JaxtdError, match=problem):
        corrected(EVENTS, IN_FRAMES + row)


def test_a_part_of_a_clip_cannot_be_relabelled():
    with pytest.raises(JaxtdError, match="only a part of a clip"):
        corrected("path,label\nw.mov,a\nnew.mov,b", IN_FRAMES + "$w.mov,b,0,2", LabelType())


def test_a_correction_is_of_one_animal():
    for name in "vw":
        np.save(f"data/{name}.npy", np.random.default_rng(0).uniform(0, 99, (10, 2, 3, 2)))
    header = "path,subject,label,start_frame,end_frame\n"
    labels = header + "v.npy,0,a,0,1\nv.npy,1,b,0,1"
    listing = corrected(labels, header + "$v.npy,1,a,1,2\n$v.npy,,NA,9,9\n$w.npy,0,b,0,0", tracks=True)
    assert by_name(listing, drawn) == {
        "v.npy#subject=0": "aa.......?",
        "v.npy#subject=1": "baa......?",
        "w.npy#subject=0": "b?????????",
    }
    with pytest.raises(JaxtdError, match="the subject is empty, but must be one of 0, 1"):
        corrected(labels, IN_FRAMES + "$v.npy,a,1,2", tracks=True)
