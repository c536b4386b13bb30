import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.media.opening import media_of
from tests.making import fading, numbered, numbers_of, write_pages, write_video


def make(*paths, **contents):
    for path, content in (dict.fromkeys(paths, "") | contents).items():
        Path("set", path).parent.mkdir(parents=True, exist_ok=True)
        Path("set", path).write_text(content)


def index(**data):
    listing = read_clips("set", DataConfig(**data))
    clips = [(os.path.relpath(clip.media.name, "set"), clip.label, clip.split, clip.group) for clip in listing.clips]
    return clips, " ".join(listing.notes)


@pytest.mark.parametrize(
    ("pattern", "layout"),
    [
        ("{group}/{label}/1.mp4", "group/label"),
        ("{label}/{group}/1.mp4", "label/group"),
        ("{group}/{label}.mp4", "group/label"),
        ("{group}/{label}/1.jpg", "subject/class"),
        ("train/{group}/{label}/1.mp4", "group/label"),
        ("{group}/{label}/day/1.mp4", "group/label/any"),
    ],
)
def test_a_second_level_is_warned_of_and_the_layout_reads_it(pattern, layout):
    expected = {(label, group) for label in ("fall", "walk") for group in ("ann", "bob", "cy")}
    make(*(pattern.format(label=label, group=group) for label, group in expected))
    assert "data.layout" in index()[1]
    clips, notes = index(layout=layout)
    assert len(clips) == 6 and {(label, group) for _, label, _, group in clips} == expected and not notes


@pytest.mark.parametrize(("pattern", "layout"), [("{}/{}/1.mp4", "label/split"), ("{1}_set/{0}/1.mp4", None)])
def test_splits_at_another_level_or_by_other_names(pattern, layout):
    make(*(pattern.format(label, split) for label in "ab" for split in ("train", "test")))
    assert f"--data.layout {layout}" in index()[1] if layout else not index()[1]
    assert {clip[1:3] for clip in index(layout=layout)[0]} == {(a, b) for a in "ab" for b in ("train", "test")}


def test_plain_class_folders_are_not_warned_of():
    make("a/1.mp4", "a/2.mp4", "b/1.mp4", "b/2.mp4", "a/clip/1.jpg", "b/clip/1.jpg")
    assert index()[1] == ""
    assert "not used: data.columns" in index(columns="label=x")[1]
    with pytest.raises(JaxtdError, match=r"data\.layout"):
        index(layout="group")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("inner", ["", "part{}/"])
def test_hugging_face_folders(suffix, inner):
    names = [f"{inner.format(number // 2)}{number}.mp4" for number in range(4)]
    records = [{"file_name": name, "label": label} for name, label in zip(names, "abab")]
    for split in ("train", "test"):
        make(*(f"{split}/{name}" for name in [*names, "extra.mp4"]))
        path = Path("set", split, f"metadata.{suffix}")
        if suffix == "parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
        elif suffix == "csv":
            path.write_text("file_name,label\n" + "".join("{file_name},{label}\n".format(**each) for each in records))
        else:
            path.write_text("\n".join(map(json.dumps, records)))
    clips, notes = index()
    assert clips == [(f"{s}/{name}", label, s, None) for s in ("train", "test") for name, label in zip(names, "abab")]
    assert "train/extra.mp4" in notes and ("names are not used: part0, part1" in notes) == bool(inner)


@pytest.mark.parametrize(
    "lists",
    [
        {"metadata.csv": "file_name,label\nb/1.mp4,0\na/1.mp4,1\n"},
        {"metadata.csv": "file_name,caption\nb/1.mp4,a dog\n"},
        {"train.csv": "path,label\nb/1.mp4,x\na/1.mp4,y\n"},
    ],
)
def test_class_folders_stand_beside_a_list_which_is_named(lists):
    make("a/1.mp4", "b/1.mp4", **lists)
    clips, notes = index()
    assert clips == [("a/1.mp4", "a", None, None), ("b/1.mp4", "b", None, None)]
    assert re.search(f"lists are not used: .*{next(iter(lists))}", notes)


def test_a_list_beside_each_split():
    lists = {"train.csv": "video_name,tag\n1.mp4,a\n2.mp4,b\n", "test.csv": "video_name,tag\n1.mp4,b\n"}
    make("train/1.mp4", "train/2.mp4", "test/1.mp4", **lists)
    expected = [
        ("train/1.mp4", "a", "train", None),
        ("train/2.mp4", "b", "train", None),
        ("test/1.mp4", "b", "test", None),
    ]
    assert index() == (expected, "")


def test_jester():
    lists = {
        "j-v1-train.csv": "1;Thumb Up\n2;No gesture\n",
        "j-v1-validation.csv": "3;Thumb Up",
        "j-v1-test.csv": "4\n",
    }
    make(*(f"{number}/00001.jpg" for number in range(1, 5)), **lists)
    clips, notes = index()
    assert [clip[:3] for clip in clips] == [
        ("1", "Thumb Up", "train"),
        ("2", "No gesture", "train"),
        ("3", "Thumb Up", "val"),
    ]
    assert "test.csv has no labels" in notes


def test_something_something():
    templates = ["Lifting [something]", "Putting [something], [something] and [something] down"]
    records = [{"id": str(n), "label": f"text {n}", "template": templates[n], "placeholders": ["a"]} for n in (0, 1)]
    make("videos/0.webm", "videos/1.webm", **{"train.json": json.dumps(records), "test.json": '[{"id": "2"}]'})
    assert [clip[:2] for clip in index()[0]] == [("videos/0.webm", templates[0]), ("videos/1.webm", templates[1])]


def test_rival_lists_are_not_chosen_between():
    make("1.mp4", **{"a.csv": "1.mp4,x", "b.csv": "1.mp4,y"})
    with pytest.raises(JaxtdError, match=r"several lists: .*a\.csv, .*b\.csv"):
        index()


@pytest.mark.parametrize(
    "pattern", ["v{}_{:04}.jpg", "take {}-frame{}.png", "x.mp4_{} ({}).jpg", "{}.mp4_{}.jpg", "day/v{}_{}.jpg"]
)
def test_frames_are_grouped_by_their_names(pattern):
    for label in "ab":
        for clip in (1, 10):
            for number, frame in enumerate(numbered(range(clip, clip + 11))):
                path = Path("set", label, pattern.format(clip, number))
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(frame).save(path)
    clips = read_clips("set", DataConfig()).clips
    assert [(clip.label, numbers_of(clip.media.frames(clip.media.timeline()))) for clip in clips] == [
        (label, list(range(clip, clip + 11))) for label in "ab" for clip in (1, 10)
    ]
    # Such a clip's name serves as a path, in a list or for predicting.
    assert [media_of(clip.media.name) for clip in clips] == [clip.media for clip in clips]


@pytest.mark.parametrize(
    "names", [["img_1", "img_2", "flow_x_1", "flow_x_2"], [f"t_12-0{m}-00_{n}" for m in "01" for n in "01"]]
)
def test_a_clips_own_folder_stays_whole(names):
    make(*(f"{label}/clip/{name}.jpg" for label in "ab" for name in names))
    assert index() == ([("a/clip", "a", None, None), ("b/clip", "b", None, None)], "")


@pytest.mark.parametrize("pattern", ["{0}/{0}_{1}.jpg", "{0}/{1}.jpg"])
def test_single_pictures_are_no_clips(pattern):
    make(*(pattern.format(label, number) for label in ("cat", "dog") for number in range(4)))
    with pytest.raises(JaxtdError, match="single images"):
        index()


def test_stacks_and_videos_with_any_suffix_are_clips():
    make("a/notes.bin", "b/mouse/notes.txt")
    for path in ("set/a/0.tif", "set/a/1.png", "set/b/mouse/0.tif", "set/b/mouse/1.tif"):
        write_pages(path, numbered(range(3)))
    write_video("video.ts", fading(0)).rename("set/a/camera.rec")
    clips, notes = index()
    assert [clip[0] for clip in clips] == ["a/0.tif", "a/1.png", "a/camera.rec", "b/mouse/0.tif", "b/mouse/1.tif"]
    assert "a/notes.bin" in notes


@pytest.mark.parametrize("name", ["cine.dcm", "IM0001"])
def test_dicom_is_named(name):
    make(**{f"{label}/{name}": "\0" * 128 + "DICM" for label in "ab"})
    for path in ("set", f"set/a/{name}"):
        with pytest.raises(JaxtdError, match=r"DICOM.*pydicom"):
            read_clips(path, DataConfig())


def test_arrays_side_by_side():
    clips = np.array([fading(number) for number in range(4)])
    os.mkdir("set")
    arrays = {
        "X_train": clips[:3],
        "y_train": [0, 1, 0],
        "subjects_train": [7, 7, 8],
        "X_test": clips[3:],
        "y_test": [1],
    }
    for name, array in (arrays | {"mean": [0.5] * 5}).items():
        np.save(f"set/{name}.npy", array)
    listing = read_clips("set", DataConfig())
    assert [clip[1:4] for clip in listing.clips] == [
        ("1", "test", None),
        ("0", "train", "7"),
        ("1", "train", "7"),
        ("0", "train", "8"),
    ]
    assert "not used: mean" in listing.notes[0]
    alone = read_clips("set/X_train.npy", DataConfig()).clips
    np.testing.assert_array_equal([list(clip.media.frames(clip.media.timeline())) for clip in alone], clips[:3])


@pytest.mark.parametrize(
    ("paths", "note"),
    [
        ("sit_down/1.mp4 sit-down/2.mp4", "different classes: sit-down and sit_down"),
        ("fall/1.mp4 walk/2.mp4 test/3.mp4", "test is read as a class, not as a split"),
    ],
)
def test_folders_that_may_be_no_classes_are_named(paths, note):
    make(*paths.split())
    assert note in index()[1]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("train/Fall/1.mp4 train/walk/2.mp4 test/fall/3.mp4", "fall and Fall differ only in case"),
        ("train_set/1.mp4 test_set/2.mp4", "look like splits"),
    ],
)
def test_folders_that_are_no_classes_are_refused(paths, message):
    make(*paths.split())
    with pytest.raises(JaxtdError, match=message):
        index()


def test_clips_that_have_no_label_yet_make_no_class():
    make("fall/1.mp4", "walk/2.mp4", "unlabeled/3.mp4")
    clips, notes = index()
    assert [clip[1] for clip in clips] == ["fall", "walk"]
    assert "no label yet are not used: unlabeled" in notes
