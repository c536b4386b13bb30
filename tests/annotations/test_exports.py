import json
import os
from pathlib import Path

import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.table import LabelType
from tests.making import grey_frames, write_video

EVENTS = LabelType(several=True, per_frame=True)


def read(name, content, wanted=EVENTS):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    listing = read_clips(name, DataConfig(), wanted)
    found = {
        os.path.relpath(c.media.name): c.label
        if wanted.is_one_class
        else [(name, *row.span[:2]) for row in c.annotations for name, _ in row.values] or c.label
        for c in listing.clips
    }
    return found, " ".join(listing.notes)


@pytest.fixture
def two_files():
    for name in "ab":
        write_video(f"{name}.mp4", grey_frames([9] * 40))  # 4 s each


AGGREGATED = """Observation id,Time offset (s),Media duration (s),Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s),Media file name
o1,10,4.000;4.000,No focal subject,groom,STATE,11.000,12.500,1.500,C:/lab/a.mp4
o1,10,4.000;4.000,rat 1,jump,POINT,13.000,13.000,NA,C:/lab/a.mp4
o1,10,4.000;4.000,rat 1,eat,STATE,13.500,15.000,1.500,C:/lab/a.mp4
o1,10,4.000;4.000,rat 2,groom,STATE,16.000,17.000,1.000,C:/lab/b.mp4
"""  # noqa: E501
TABULAR = """Observation id,o1,,,,
Player #1,a.mp4,,,,
Time offset (s),10.0,,,,

Time,Media file path,Total length,Subject,Behavior,Status
11.000,a.mp4,8.000,,groom,START
12.500,a.mp4,8.000,,groom,STOP
13.000,a.mp4,8.000,rat 1,jump,POINT
13.500,a.mp4,8.000,rat 1,eat,START
15.000,b.mp4,8.000,rat 1,eat,STOP
16.000,b.mp4,8.000,rat 2,groom,START
17.000,b.mp4,8.000,rat 2,groom,STOP
"""


@pytest.mark.parametrize("content", [AGGREGATED, TABULAR], ids=["aggregated", "tabular"])
def test_boris_times_become_each_files_own(content, two_files):
    found, notes = read("o.csv", content)
    assert found == {
        "a.mp4": [("groom", 1, 2.5), ("jump", 3, 3), ("eat", 3.5, 4)],
        "b.mp4": [("eat", 0, 1), ("groom", 2, 3)],
    }
    assert "ignored: Subject." not in notes
    found, notes = read("o.csv", content, LabelType())
    assert found == {"a.mp4#t=1,2.5": "groom", "a.mp4#t=3.5,4": "eat", "b.mp4#t=0,1": "eat", "b.mp4#t=2,3": "groom"}
    assert "1 point event (jump)" in notes


def test_boris_events_that_cannot_be_placed(two_files):
    with pytest.raises(JaxtdError, match="line 11: START has no STOP"):
        read("o.csv", TABULAR.rpartition("17.000")[0])
    with pytest.raises(JaxtdError, match="time offset is '1e999'"):
        read("o.csv", TABULAR.replace("10.0,", "1e999,"))
    with pytest.raises(JaxtdError, match="lasts 12 s"):
        read("o.csv", TABULAR.replace("8.000", "12.000"))


def test_an_older_export_without_its_videos_keeps_each_event_in_its_file():
    found, notes = read("o.csv", TABULAR)
    assert found == {"a.mp4": [("groom", 1, 2.5), ("jump", 3, 3), ("eat", 3.5, 5)], "b.mp4": [("groom", 6, 7)]}
    assert "from the start of the observation" in notes


REGIONS = [
    {"ranges": [{"start": 1, "end": 10}, {"start": 20, "end": 20}], "timelinelabels": ["car"]},
    {"ranges": [{"start": 5, "end": 15}], "timelinelabels": ["ball"]},
]
DONE = {"result": [{"type": "timelinelabels", "value": region} for region in REGIONS]}


@pytest.mark.parametrize(
    "content",
    [
        [{"data": {"video": "/data/upload/3/0a1b2c3d-my%20a.mp4"}, "annotations": [{"was_cancelled": True}, DONE]}],
        [{"data": {"clip": "/data/local-files/?d=lab/my%20a.mp4"}, "annotations": [DONE]}],
        [{"video": "s3://bucket/my a.mp4", "videoLabels": REGIONS}],
        {"annotation": DONE, "task": {"data": {"video": "my a.mp4"}}},
    ],
)
def test_label_studio(content):
    Path("my a.mp4").touch()
    assert read("l.json", content)[0] == {"my a.mp4": [("car", 0, 9), ("car", 19, 19), ("ball", 4, 14)]}
    assert read("l.json", content, LabelType())[0]["my a.mp4#frames=4,14"] == "ball"


def test_a_task_that_nobody_labelled_is_not_background():
    annotations = {"a.mp4": [DONE], "empty.mp4": [{"result": []}], "open.mp4": []}
    found, notes = read(
        "l.json", [{"data": {"video": name}, "annotations": each} for name, each in annotations.items()]
    )
    assert list(found) == ["a.mp4", "empty.mp4"] and "not used: open.mp4" in notes


def test_activitynet():
    Path("v_abc.mkv").touch()
    events = [{"segment": [1.5, 3], "label": "Sailing"}, {"segment": [4, 6], "label": "Rowing"}]
    videos = {"abc": {"duration": 9, "subset": "training", "annotations": events}, "xyz": {"subset": "testing"}}
    found, notes = read("l.json", {"version": "1.3", "taxonomy": [], "database": videos})
    assert found == {"v_abc.mkv": [("Sailing", 1.5, 3), ("Rowing", 4, 6)]} and "not used: xyz" in notes
    assert [clip.split for clip in read_clips("l.json", DataConfig()).clips] == ["train", "train"]


def test_zamba():
    Path("l.csv").write_text("filepath,label,split,site\na.avi,ape,train,A\na.avi,hog,train,A\nb.avi,blank,holdout,B\n")
    clips = read_clips("l.csv", DataConfig(), LabelType(several=True)).clips
    assert [clip[1:4] for clip in clips] == [("ape;hog", "train", "A"), ("blank", "test", "B")]


def test_predicted_events_read_back():
    content = "path,label,score,start_frame,end_frame,start,end\na.mp4,x,0.9,10,19,1,2\nb.npy,'=y,0.8,3,4,,\n"
    assert read("e.csv", content + "a.mp4,x,,,,5,6\n") == (
        {"a.mp4": [("x", 10, 19), ("x", 5, 6)], "b.npy": [("=y", 3, 4)]},
        "",
    )
    with pytest.raises(JaxtdError, match="line 2: the frames and seconds disagree"):
        read("e.csv", content.replace("1,2", "1,3"))


def test_the_tools_own_samples(corpus):
    def count(name):
        clips = read_clips(corpus / "annotations" / name, DataConfig(coder="*"), EVENTS).clips
        return len(clips), sum(len(clip.values) for clip in clips)

    assert count("test_export_events_tabular.csv") == count("test_export_events_tabular.tsv") == (1, 4)
    assert count("test_export_aggregated_events_test_full_1.tsv") == (2, 18)
    assert count("test_timeline_labels_1.json") == (1, 2)
    assert count("activitynet.json") == (2, 4)
    rows = len((corpus / "annotations/zamba_labels.csv").read_text().splitlines()) - 1
    assert count("zamba_labels.csv") == (rows, rows)
