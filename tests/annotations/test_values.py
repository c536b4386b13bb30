import math
import os
from pathlib import Path

import numpy as np
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.table import WHOLE, LabelType
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.config.schema import Config, TaskConfig
from jaxtd.diagnostics.inspect_data import DataInspector
from tests.making import fading, write_video

SEVERAL, NUMBERS, FRAMES = LabelType(several=True), LabelType(numbers=True), LabelType(per_frame=True)


def plain(clip):
    """The clip's values, with None for NaN, and with their spans where they have any."""
    found = (
        (name, None if math.isnan(value) else value, row.span) for row in clip.annotations for name, value in row.values
    )
    return list(dict.fromkeys((name, value, *(() if span == WHOLE else span)) for name, value, span in found))


def read(content, wanted, name="list.csv", **data):
    Path(name).write_text(content)
    return {os.path.relpath(c.media.name): plain(c) for c in read_clips(name, DataConfig(**data), wanted).clips}


@pytest.mark.parametrize(
    "rows", ["a.mp4,x\na.mp4,y", "a.mp4,x;y", "a.mp4,x | y\na.mp4,x", 'a.mp4,"x, y"', "a.mp4,\"['x', 'y']\""]
)
def test_several_labels(rows):
    found = read(f"path,label\n{rows}\nb.mp4,\nc.mp4,NA\n", SEVERAL)
    assert found == {"a.mp4": [("x", 1), ("y", 1)], "b.mp4": [], "c.mp4": [("", None)]}
    assert [clip.label for clip in read_clips("list.csv", DataConfig(), SEVERAL).clips] == ["x;y", "", ""]


def test_several_numbered_labels():
    assert read("a.mp4 0 3\nf 30 1 2\n", SEVERAL, "l.txt") == {"a.mp4": [("0", 1), ("3", 1)], "f": [("1", 1), ("2", 1)]}
    assert read("path,label\na.mp4,0 1 0\n", SEVERAL) == {"a.mp4": [("0", 0), ("1", 1), ("2", 0)]}


def test_columns_of_0_and_1():
    content = "path,walk,gesture,eat,age\na.mp4,1,0,,31\nb.mp4,0.0,TRUE,1,40\n"
    assert read(content, SEVERAL)["a.mp4"] == [("walk", 1), ("gesture", 0), ("eat", None)]
    listing = read_clips("list.csv", DataConfig(), SEVERAL)
    assert listing.classes == ["walk", "gesture", "eat"] and listing.columns["age"] is None
    assert read(content, SEVERAL._replace(columns=("eat", "walk")))["b.mp4"] == [("eat", 1), ("walk", 0)]


def test_numbers():
    assert read("path;label\na.mp4;-0,5\nb.mp4;\n", NUMBERS) == {"a.mp4": [("label", -0.5)], "b.mp4": [("label", None)]}
    assert read("path,EF (%),site\na.mp4,55.5,x\n", NUMBERS) == {"a.mp4": [("EF (%)", 55.5)]}
    assert read("a.mp4 1\nb.mp4 0.5\n", NUMBERS, "l.txt") == {"a.mp4": [("label", 1)], "b.mp4": [("label", 0.5)]}
    spans = read("path,start,end,duration\na.mp4,0,1,7\na.mp4,1,2,8\n", NUMBERS._replace(columns=("duration",)))
    assert spans == {"a.mp4#t=0,1": [("duration", 7)], "a.mp4#t=1,2": [("duration", 8)]}


def test_one_target_column_is_the_label():
    Path("list.csv").write_text("path,label,outcome\na.mp4,x,good\n")
    assert read_clips("list.csv", DataConfig(), LabelType(columns=("outcome",))).clips[0].label == "good"


def test_spans_mark_a_whole_recording():
    found = read("path,label,start,end\na.mp4,x,1,2\nb.mp4,,,\na.mp4,y,2,2\na.mp4,,5,6\nc.npy,x,1,2\n", FRAMES, fps=10)
    assert found == {
        "a.mp4": [("x", 1, 1, 2, False), ("y", 1, 2, 2, False), ("", None, 5, 6, False)],
        "b.mp4": [],
        "c.npy": [("x", 1, 10, 19, True)],
    }


def test_a_row_for_each_frame():
    assert read("path,Frame No,label\na.mp4,0,x\na.mp4,1,\n", FRAMES) == {
        "a.mp4": [("x", 1, 0, 0, True), ("", None, 1, 1, True)]
    }
    wanted = LabelType(numbers=True, per_frame=True, columns=("b", "a"))
    assert read("path,time_ms,a,b\na.mp4,500,1,\n", wanted) == {
        "a.mp4": [("b", None, 0.5, 0.5, False), ("a", 1, 0.5, 0.5, False)]
    }
    read("path,frame,label\na.mp4,1,x\na.mp4,2,x\n", FRAMES)
    assert "starts at 1" in read_clips("list.csv", DataConfig(), FRAMES).notes[0]


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        ("path,label\na.mp4,x;y", LabelType(), "--task.kind multilabel"),
        ("path,label\na.mp4,x\na.mp4,y", LabelType(), "--task.kind multilabel"),
        ("path,x,z\na.mp4,0,1", LabelType(), "--task.kind multilabel"),
        ("path,frame,label\na.mp4,0,x\na.mp4,1,y", LabelType(), "--task.per_frame true"),
        ("path,frame,a,b\na.mp4,0,0.5,2", LabelType(), "--task.kind regress --task.per_frame true --task.targets a,b"),
        ("path,frame,a\na.mp4,0,0.5\na.mp4,1,0.6", NUMBERS, "line 2: .*each frame.*--task.per_frame true"),
        ("path,label\na.mp4,x", NUMBERS, "line 2: .*--task.kind classify"),
        ('path,label\na.mp4,"1,234"', NUMBERS, "decimals or thousands"),
        ("path,a,b\na.mp4,0.5,1", SEVERAL._replace(columns=("a", "b")), "line 2: .*--task.kind regress"),
        ("path,label\na.mp4,0.1\nb.mp4,0.2\nc.mp4,0.3", SEVERAL, "--task.kind regress"),
        ("path,label,start,end\na.mp4,x,0,9\na.mp4,x,1,2\na.mp4,y,4,5", FRAMES, "line 4: .*line 2.*multilabel"),
        ("path,label,frame\na.mp4,x,0\na.mp4,y,0", FRAMES, "line 3: .*multilabel"),
        ("path,label,frame,split\na.mp4,x,0,train\na.mp4,x,1,test", FRAMES, "line 3: .*one side"),
        ("path,angle\na.mp4,1", NUMBERS._replace(columns=("angel",)), "task.targets .*Did you mean angle"),
    ],
)
def test_labels_that_do_not_fit_name_the_task_that_does(content, wanted, message):
    with pytest.raises(JaxtdError, match=message):
        read(content, wanted)


@pytest.mark.parametrize(
    ("label", "wanted", "expected"),
    [
        (["a", "b"], SEVERAL, [("a", 1), ("b", 1)]),
        ({"b", "a"}, SEVERAL, [("a", 1), ("b", 1)]),
        ([], SEVERAL, []),
        (3, SEVERAL, [("3", 1)]),
        (np.array([0, 1, np.nan]), SEVERAL, [("0", 0), ("1", 1), ("2", None)]),
        ({"a": True, "b": None}, SEVERAL, [("a", 1), ("b", None)]),
        (0.5, NUMBERS, [("0", 0.5)]),
        ((0.5, 2), NUMBERS._replace(columns=("a", "b")), [("a", 0.5), ("b", 2)]),
        ({"a": 1, "b": 2}, NUMBERS._replace(columns=("b",)), [("b", 2)]),
        (["a", "a", None], FRAMES, [("a", 1, 0, 1, True), ("", None, 2, 2, True)]),
        (np.array([0, 1, 1]), FRAMES, [("0", 1, 0, 0, True), ("1", 1, 1, 2, True)]),
        ("a", FRAMES, [("a", 1)]),
        ([["a"], [], ["a"]], LabelType(True, per_frame=True), [("a", 1, 0, 0, True), ("a", 1, 2, 2, True)]),
        ({"a": [1.0, 1.0, 2.0]}, LabelType(False, True, True), [("a", 1, 0, 1, True), ("a", 2, 2, 2, True)]),
    ],
)
def test_labels_from_python(label, wanted, expected):
    assert plain(read_clips([(fading(0, 3), label)], DataConfig(), wanted).clips[0]) == expected


@pytest.mark.parametrize(
    ("labels", "wanted", "message"),
    [
        ([[0, 1], [1]], SEVERAL, "1 values, but there are 2"),
        ([[2, 5]], SEVERAL, "0 or 1"),
        (["a"], NUMBERS, "classify"),
        ([[0, 1]], FRAMES, "one for each of its frames"),
        ([0.5], LabelType(), "regress"),
    ],
)
def test_labels_from_python_that_do_not_fit(labels, wanted, message):
    with pytest.raises(JaxtdError, match=message):
        read_clips([(fading(0, 3), label) for label in labels], DataConfig(), wanted)


def test_arrays_and_folders_give_marks():
    np.savez("a.npz", x=[fading(0, 2)], y=[[[0.5, 1], [0.5, 2]]])
    (clip,) = read_clips("a.npz", DataConfig(), LabelType(False, True, True, ("a", "b"))).clips
    assert plain(clip) == [("a", 0.5, 0, 0, True), ("b", 1, 0, 0, True), ("a", 0.5, 1, 1, True), ("b", 2, 1, 1, True)]
    os.makedirs("set/2.5")
    Path("set/2.5/a.mp4").touch()
    assert plain(read_clips("set", DataConfig(), SEVERAL).clips[0]) == [("2.5", 1)]
    assert plain(read_clips("set", DataConfig(), NUMBERS).clips[0]) == [("label", 2.5)]


def test_inspect_counts_labels_and_numbers():
    for number in range(2):
        write_video(f"{number}.mp4", fading(number))
    Path("list.csv").write_text("path,label,speed\n0.mp4,x;y,1.5\n1.mp4,x,\n")
    data = DataConfig(path="list.csv", cache="off", size=16)
    assert DataInspector(Config(data=data, task=TaskConfig(kind="multilabel"))).facts()["classes"] == {"x": 2, "y": 1}
    facts = DataInspector(Config(data=data, task=TaskConfig(kind="regress", targets="speed"))).facts()
    assert (facts["classes"], facts["targets"]) == ({}, {"speed": {"min": 1.5, "median": 1.5, "max": 1.5}})


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("3,0", ["3", "0"]),
        ("('x', 'y')", ["x", "y"]),
        ("('x',)", ["x"]),
        ("['x' 'y']", ["x", "y"]),
        ("['push, then stop', 'y']", ["push, then stop", "y"]),
    ],
)
def test_several_labels_as_programs_print_them(cell, names):
    content = f'path,label\na.mp4,"{cell}"\nb.mp4,1\n'
    assert read(content, SEVERAL)["a.mp4"] == [(name, 1) for name in names]
    if len(names) > 1:
        with pytest.raises(JaxtdError, match="looks like several labels"):
            read(content, LabelType())


def test_hundredths_after_a_colon_are_refused():
    with pytest.raises(JaxtdError, match="not hours:minutes:seconds"):
        read("path,label,start,end\na.mp4,x,00:01:75,00:02:90", FRAMES)


@pytest.mark.parametrize(
    ("content", "wanted", "note"),
    [
        ("path,frame,label\na.mp4,0,x\na.mp4,25,x\na.mp4,50,y", FRAMES, "the frames between rows are unknown"),
        ("path,time,label\na.mp4,0,x\na.mp4,12.5,y", FRAMES, "read as a point event"),
        ("path,label\na.mp4,-999\nb.mp4,55", NUMBERS, "-999 count as unknown"),
        ("path,label\na.mp4,x y\nb.mp4,x\nc.mp4,y", SEVERAL, "x y is read as one class"),
        ("path,label\na.mp4,sit_down\nb.mp4,sit down", LabelType(), "different classes: sit_down and sit down"),
        ("path,label\na.mp4,x\nb.mp4,Unlabeled", LabelType(), "not used: Unlabeled (1, from line 3)"),
        (
            "path,label\na.mp4,x\nb.mp4,#NV\nc.mp4,—",
            LabelType(),
            "unlabelled rows are not used: #NV (1, from line 3), —",
        ),
        ("a.mp4,walk\nb.mp4,test", LabelType(), "test is read as a class, not as a split"),
    ],
)
def test_doubtful_labels_are_named(content, wanted, note):
    Path("list.csv").write_text(content)
    (found,) = read_clips("list.csv", DataConfig(), wanted).notes
    assert note in found


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        ("path;label\na.mp4;1.234\nb.mp4;987,5", NUMBERS, "line 2: the mark in 1.234"),
        ("path\tlabel\na.mp4\t9.5\nb.mp4\t1,234", NUMBERS, "line 3: the mark in 1,234"),
        ("path;label;start;end\na.mp4;x;1;2,5\nb.mp4;y;1;1.200", FRAMES, "line 3: the mark in 1.200"),
        ("path,label,start\na.mp4,x,0\na.mp4,y,12.5", LabelType(), "only start.*start=start,end=start"),
        ("path,label,alku,slut\na.mp4,x,2,4\na.mp4,y,7,8", SEVERAL._replace(per_frame=True), "start=alku,end=slut"),
        ("path,label,split\na.mp4,x,#REF!", LabelType(), "line 2: the split"),
        ("a.mp4,train\nb.mp4,test", LabelType(), "names of splits"),
    ],
)
def test_what_would_be_misread_is_refused(content, wanted, message):
    with pytest.raises(JaxtdError, match=message):
        read(content, wanted)


def test_a_code_for_missing_is_no_number_unless_the_others_are_like_it():
    assert read("path,label\na.mp4,-999\nb.mp4,55", NUMBERS)["a.mp4"] == [("label", None)]
    assert read("path,label\na.mp4,-999\nb.mp4,-950", NUMBERS)["a.mp4"] == [("label", -999)]


def test_a_video_with_far_more_labels_than_frames_is_refused():
    with pytest.raises(JaxtdError, match=r"has 6 frames, but data\[0\] has labels for 12"):
        read_clips([(write_video("a.mp4", fading(0, frames=6)), list("xy" * 6))], DataConfig(), FRAMES)


def test_invisible_characters_make_no_other_class():
    assert read("path,label\na.mp4,fall\u200b\n", SEVERAL) == {"a.mp4": [("fall", 1)]}


@pytest.mark.parametrize("classes", ['["y", "x"]', '["y", "x", "z"]'])
def test_a_list_of_classes_beside_the_records_is_no_column(classes):
    videos = '[{"video": "a.mp4", "label": "x"}, {"video": "b.mp4", "label": "y"}]'
    found = read(f'{{"classes": {classes}, "videos": {videos}}}', SEVERAL, "list.json")
    assert found == {"a.mp4": [("x", 1)], "b.mp4": [("y", 1)]}


def test_a_video_with_fewer_labels_than_frames_is_named_and_the_rest_is_unknown():
    path = write_video("a.mp4", fading(0, frames=6))
    listing = read_clips(
        [(path, list("xxy")), (write_video("b.mp4", fading(1, frames=6)), list("xxxxxx"))], DataConfig(), FRAMES
    )
    frames = FrameTimes(np.arange(6), None)
    first, second = (to_targets(clip, {"x": 0, "y": 1}, FRAMES, frames)[:, 0] for clip in listing.clips)
    np.testing.assert_equal([first, second], [[1, 1, 0, np.nan, np.nan, np.nan], [1] * 6])
    assert "a.mp4 has 3 for 6." in listing.notes[0]


def test_a_comma_belongs_to_a_name_where_semicolons_part_them():
    records = '[{"video": "a.mp4", "label": ["push, then stop"]}, {"video": "b.mp4", "label": ["x", "y"]}]'
    assert read(records, SEVERAL, "list.json")["a.mp4"] == [("push, then stop", 1)]
    Path("list.csv").write_text('path,label\na.mp4,x;y\nb.mp4,"x, y"\n')
    assert "x, y is read as one class" in read_clips("list.csv", DataConfig(), SEVERAL).notes[0]
