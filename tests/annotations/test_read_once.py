"""Labels are read once, and their rows say which task they are for."""

import gc
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import Labels, read_clips
from jaxtd.annotations.table import ANY_TASK, LabelType
from jaxtd.annotations.tables import text
from jaxtd.estimators import training
from jaxtd.selection import job
from tests.annotations import tools
from tests.annotations.tools import video, write_text

EVENTS = "path,label,start,end\na.mov,groom,1,3\na.mov,rear,2,5\nb.mov,rear,1,2\n"


@pytest.fixture
def opened(monkeypatch):
    """The names of the label files that are read, in order."""
    names = []
    read = text.read
    monkeypatch.setattr(text, "read", lambda path, notes: names.append(Path(path).name) or read(path, notes))
    video("a.mov")
    video("b.mov")
    write_text("list.csv", EVENTS)
    return names


def test_the_search_reads_a_list_once(opened):
    chosen = job.read({"data.path": "list.csv"})
    assert (chosen.settings["task.kind"], chosen.per_frame) == ("multilabel", True)
    assert opened == ["list.csv"]


def test_the_search_does_not_read_again_for_the_tracks_beside_the_videos(opened):
    header = "scorer,s,s,s,s,s,s\nbodyparts,nose,nose,nose,tail,tail,tail\ncoords,x,y,likelihood,x,y,likelihood\n"
    for name in "ab":
        write_text(f"{name}DLC_shuffle1.csv", header + "".join(f"{n},{n},2,1,{n},9,1\n" for n in range(100)))
    chosen = job.read({"data.path": "list.csv"})
    assert [Path(clip.file).name for clip in chosen.listing.clips] == ["aDLC_shuffle1.csv", "bDLC_shuffle1.csv"]
    assert opened == ["list.csv"]


def test_inspect_reads_a_list_once(opened, call):
    (facts,) = call("inspect", "list.csv", "--json")
    assert facts["events"]["counts"] == {"groom": 1, "rear": 2}
    assert opened == ["list.csv"]


def test_a_refusal_names_the_task_without_reading_again(opened):
    with pytest.raises(JaxtdError, match=r"give --task\.kind multilabel --task\.per_frame true"):
        read_clips("list.csv", DataConfig(), LabelType(per_frame=True))
    assert opened == ["list.csv"]


def test_a_tools_rows_are_the_same_whatever_the_task():
    video("a.mov")
    coded = tools.observation("Anna", {"a.mov": 10}, [("groom", 1, 2.5), ("lick; paw", 3, 3)])
    data = DataConfig(path=str(tools.boris_project("p.boris", coded)))
    readings = [Labels.read(data, None, ANY_TASK._replace(label_types=(each,))) for each in ANY_TASK.label_types]
    rows = [[(row.values, row.span) for row in labels.sources[None].rows] for labels in readings]
    assert rows == [[((("groom", 1),), (1, 2.5, False)), ((("lick; paw", 1),), (3, 3, False))]] * len(readings)


def inferred(path):
    return next(Labels.read(DataConfig(path=path)).fitting(ANY_TASK.label_types))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("path,label\na.mp4,walk\nb.mp4,run", "classify"),
        ("path,label\na.mp4,walk;eat\nb.mp4,run", "multilabel"),
        ("path,walk,run,age\na.mp4,1,0,31\nb.mp4,0,1,40", "multilabel"),
        ("path,speed\na.mp4,0.5\nb.mp4,2", "regress --task.targets speed"),
        ("path;label\na.mp4;0,5\nb.mp4;2,25", "regress --task.targets label"),
        ("path,frame,label\na.mp4,0,walk\na.mp4,1,run", "classify --task.per_frame true"),
        ("path,timestamp,label\na.mp4,2026-01-05,walk\nb.mp4,2026-01-06,run", "classify"),
    ],
)
def test_the_rows_say_which_task_they_are_for(content, flags):
    assert inferred(str(write_text("list.csv", content)))[0].flags == f"--task.kind {flags}"


def test_a_mistyped_frame_does_not_hide_its_column():
    with pytest.raises(JaxtdError, match="line 3: 'l' is not a frame's number"):
        inferred(str(write_text("list.csv", "path,frame,label\na.mp4,0,walk\na.mp4,l,walk\na.mp4,2,walk")))


def test_a_file_whose_measurement_is_always_1_keeps_its_other_columns():
    for name, rows in (("a", "0.5,1\n0.25,1\n"), ("b", "0.75,0.5\n0.125,0.25\n")):
        write_text(f"set/{name}.mp4", "")
        write_text(f"set/{name}.csv", "angle,throttle\n" + rows)
    label_type, listing = inferred("set")
    assert label_type == LabelType(numbers=True, per_frame=True, columns=("angle", "throttle"))
    assert listing.clips[0].values == [("angle", 0.5), ("throttle", 1), ("angle", 0.25), ("throttle", 1)]


def test_two_sheets_with_the_same_columns_and_other_rows_are_refused():
    book = openpyxl.Workbook()
    book.active.title = "Monday"
    for sheet in (book.active, book.create_sheet("Tuesday")):
        sheet.append(["path", "label"])
        sheet.append(["a.mp4", "walk"])
    book.save("list.xlsx")
    assert len(read_clips("list.xlsx", DataConfig()).clips) == 1
    book["Tuesday"].append(["b.mp4", "run"])
    book.save("list.xlsx")
    with pytest.raises(JaxtdError, match="same columns in Monday, Tuesday"):
        read_clips("list.xlsx", DataConfig())


@pytest.mark.parametrize(
    ("sheets", "label"), [(("clips", "Excluded"), "run"), (("labels_old", "clips"), "run"), (("clips", "new"), None)]
)
def test_a_sheet_that_is_set_aside_or_has_no_labels_is_no_rival(sheets, label):
    book = openpyxl.Workbook()
    for name in sheets:
        sheet = book.create_sheet(name)
        sheet.append(["path", "label"])
        sheet.append(["a.mp4", "walk"] if name == "clips" else ["b.mp4", label])
    book.save("list.xlsx")
    assert [clip.label for clip in read_clips("list.xlsx", DataConfig()).clips] == ["walk"]


@pytest.mark.parametrize(
    ("content", "meant"),
    [
        ("path,label,time\na.mov,fall,14:30\nb.mov,walk,09:12", LabelType()),
        ("path,label,seconds\na.mov,fall,10\nb.mov,walk,9.5", LabelType()),
        ("path,fall,walk,timestamp\na.mov,1,0,1700000000\nb.mov,1,1,1700000100", LabelType(several=True)),
        ("path,label,time\na.mov,fall,3\nb.mov,fall,4", LabelType(per_frame=True)),
        ("path,label,frame\na.mov,fall,0\na.mov,fall,1\nb.mov,walk,0", LabelType(per_frame=True)),
    ],
)
def test_a_time_in_a_files_only_row_does_not_make_it_the_label_of_one_frame(content, meant):
    assert inferred(write_text("list.csv", content))[0] == meant


def test_a_reviewed_stretch_that_is_read_as_a_clip_has_a_class():
    path = write_text("list.csv", "kind,path,start,end,label\nsuspect,a.mov,1,2,rear\nsuspect,b.mov,1,2,nothing")
    assert [clip.label for clip in read_clips(path, DataConfig()).clips] == ["rear", "nothing"]
    assert [clip.label for clip in inferred(path)[1].clips] == ["rear", "nothing"]


def test_a_clip_of_a_boris_project_keeps_its_subject():
    video("a.mov")
    tools.boris_project("p.boris", tools.observation("one", {"a.mov": 10}, [("groom", 1, 2), ("rear", 3, 4)]))
    marks = tools.boris_marks(("resident", "groom", 1, 2), ("intruder", "rear", 3, 4))
    tools.boris_edited("p.boris", one={"events": marks})
    clips = read_clips("p.boris", DataConfig()).clips
    assert [dict(clip.about)["Subject"] for clip in clips] == ["resident", "intruder"]


def test_the_garbage_collector_runs_again_after_a_refusal():
    with pytest.raises(JaxtdError):
        read_clips("absent.csv", DataConfig())
    assert gc.isenabled()


def test_an_estimator_hands_the_search_the_list_that_it_has_read(opened):
    request = training.requested(None, {}, "list.csv", None, None, are_numbers=False)
    assert job.read(request.given, request.labels).listing.clips == request.listing.clips
    assert opened == ["list.csv"]


def test_an_array_that_is_named_for_the_labels_of_frames_comes_before_any_other():
    labels = np.tile([[0, 1], [1, 1], [1, 0]], (2, 1, 1))
    np.savez("set.npz", clips=np.zeros((2, 3, 8, 8, 3), np.uint8), labels=labels, ages=[31, 40])
    label_type, listing = inferred("set.npz")
    assert label_type == LabelType(several=True, per_frame=True)
    assert [value for _, value in listing.clips[0].values] == [0, 1, 1, 1, 1, 0]
