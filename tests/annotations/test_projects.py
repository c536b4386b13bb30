"""Videos, their labels and their tracks side by side; rates and clocks of single files; features made elsewhere."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtd
from jaxtd import JaxtdError, read_clip
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.table import LabelType
from jaxtd.config.architecture import Preprocessing
from jaxtd.data import dataset, examining, examples
from jaxtd.data.cache.frames import FrameCache
from jaxtd.inference.recording import Recording
from jaxtd.media import beside, search
from jaxtd.runs.record import Record
from jaxtd.selection import job as jobs
from tests.annotations.tools import rows_of, video, write_rows, write_text
from tests.making import tiny, write_run, write_video
from tests.media.test_series import read

DLC = "DLC_resnet50_ratsJan5shuffle1_5000"
CHANNELS = [f"{part}.{axis}" for part in ("nose", "tail") for axis in ("x", "y", "likelihood")]
IN_TIME = LabelType(per_frame=True)


def write_tracks(path, frames=range(40)):
    """The nose is at 40, 30 and the tail at 120, 90."""
    columns = pd.MultiIndex.from_product(
        [["net"], ["nose", "tail"], ["x", "y", "likelihood"]], names=["scorer", "bodyparts", "coords"]
    )
    rows = np.random.default_rng(list(str(path).encode())).normal(0, 0.05, (len(frames), 6))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows + np.array([40, 30, 0.9, 120, 90, 0.9]), frames, columns).to_csv(path)


def labelled_frames(path, **data):
    """By recording, the frames of each label."""
    chosen = {f"data.{key}": value for key, value in data.items()} | {"data.path": os.path.abspath(path)}
    config, listing = dataset.listed(jaxtd.load_config("tracks", chosen | {"data.cache": "off", "data.fps": 100}))
    cache = FrameCache(config)
    usable, problems = examining.examine(listing, cache)
    assert not problems
    task = jaxtd.tasks.for_clips(config, listing.clips, listing.classes)
    found = {}
    for example in examples.of(usable, task, cache.sampler):
        targets = example.target if example.target.ndim == 1 else example.target.argmax(1)
        seen, _ = cache.sampler.keep(cache.sampler.timeline(example.clip.media))
        frames = {task.names[k]: seen[targets == k] for k in task.labels}
        found[os.path.relpath(example.clip.media.name)] = {k: (v[0], v[-1]) for k, v in frames.items() if len(v)}
    return found


def project(videos=".", tracks=".", name=f"{{}}{DLC}.csv"):
    """Two cages, filmed at 10 and at 20 frames a second."""
    for cage, rate in (("cage1", 10), ("cage2", 20)):
        video(f"p/{videos}/{cage}.mov", rate=rate, frames=40)
        write_tracks(f"p/{tracks}/{name.format(cage)}")
        write_rows(f"p/{videos}/{cage}_labels.csv", [("start", "end", "label"), (0.5, 1.5, "groom")])
    return {
        os.path.normpath(f"p/{tracks}/{name.format(cage)}"): {"groom": frames}
        for cage, frames in (("cage1", (5, 14)), ("cage2", (10, 29)))
    }


@pytest.mark.parametrize(
    "places",
    [
        (".", "."),
        (".", ".", "{}.csv"),
        (".", ".", f"{{}}{DLC}_el_filtered.csv"),
        ("videos", "tracks", "labels.v001.000_{}.analysis.csv"),
    ],
)
def test_labels_beside_videos_apply_to_their_tracks_at_each_videos_rate(places):
    expected = project(*places)
    assert labelled_frames("p") == expected


def test_what_a_tracker_leaves_in_a_folder_is_neither_labels_nor_a_recording():
    expected = project()
    video(f"p/cage1{DLC}_labeled.mp4", frames=40)
    write_text(f"p/cage1{DLC}_skeleton.csv", ",nose_tail,nose_tail\n,length,orientation\n0,100,37\n")
    os.rename("p/cage2_labels.csv", "p/cage2.csv")
    assert list(rows_of("p")[0]) == ["p/cage1.mov", "p/cage2.mov"]
    assert [media.name for media in search.search_tracks("p")] == list(expected)
    assert labelled_frames("p") == expected


def test_the_search_takes_the_tracks_of_the_videos_that_a_list_names():
    expected = project()
    write_rows(
        "p/list.csv", [("path", "label", "start", "end"), *((f"cage{n}.mov", "groom", 0.5, 1.5) for n in (1, 2))]
    )
    assert labelled_frames("p/list.csv", rate=30) == expected
    found = jobs.read({"data.path": "p/list.csv"})
    assert found.settings["data.tracks"] and [os.path.relpath(clip.file) for clip in found.listing.clips] == [*expected]
    assert jobs.read({"data.path": "p/list.csv", "data.tracks": False}).listing.clips[0].file.endswith(".mov")


def test_tracks_without_their_video_need_a_rate_and_rivals_are_named():
    write_tracks(f"a{DLC}.csv")
    write_rows("list.csv", [("path", "label", "start", "end"), ("a.mp4", "groom", 0.5, 1.5)])
    with pytest.raises(JaxtdError, match=r"--data\.rate"):
        labelled_frames("list.csv")
    assert labelled_frames("list.csv", rate=10) == {f"a{DLC}.csv": {"groom": (5, 14)}}
    write_tracks(f"a{DLC}0.csv")
    with pytest.raises(JaxtdError, match="its tracks could be"):
        labelled_frames("list.csv", rate=10)


def test_predictions_are_drawn_on_the_video_linked_to_it_and_compared_with_its_labels(call):
    write_video("cage.mp4", np.zeros((40, 120, 320, 3), np.uint8), fps=20)
    write_tracks(f"cage{DLC}.csv")
    chosen = {"data.tracks": True, "model.encoder": "none", "task.per_frame": True, "data.frames": 16}
    write_run(
        "run",
        chosen | {"data.channels": ",".join(CHANNELS), "data.adapt": True, "data.fps": 10},
        {"preprocessing": Preprocessing((0.0,), (1.0,))},
    )
    call("predict", "run", "cage.mp4", "--events", "--out", "said.boris", "--video", "drawn.mp4")
    (observation,) = json.loads(Path("said.boris").read_text())["observations"].values()
    assert observation["file"]["1"] == [os.path.abspath("cage.mp4")]
    assert observation["media_info"]["fps"] == {os.path.abspath("cage.mp4"): 20}
    drawn = read_clip("drawn.mp4")[:, -120:].mean(-1)
    assert len(drawn) == 40 and drawn[:, 30, 40].min() > 150 and drawn[:, 90, 120].min() > 150
    assert drawn[:, 58:63, 80].max(1).min() > 100 and drawn[:, 90, 40].max() < 30
    assert "cage.mp4" in call("predict", "run", f"cage{DLC}.csv", "--video", "cage.mp4", "--overwrite", code=2)
    call("predict", "run", f"cage{DLC}.csv", "--events", "--out", "said.csv")
    (scores,) = call("score", "said.boris", "said.csv", "--json")
    assert scores["recordings"] == 1 and scores["frame_accuracy"] == 1


def test_a_list_gives_each_file_its_rate():
    for name in "ab":
        np.save(name, np.random.default_rng(ord(name)).normal(size=(60, 2)))
    rows = [("a.npy", "walk", 1, 2, 10), ("a.npy", "run", 3, 4, ""), ("b.npy", "walk", 1, 2, 25)]
    write_rows("list.csv", [("path", "label", "start", "end", "Sample rate (Hz)"), *rows])
    assert labelled_frames("list.csv") == {"a.npy": {"walk": (10, 19), "run": (30, 39)}, "b.npy": {"walk": (25, 49)}}
    write_rows("list.csv", [("path", "label", "start", "end", "fps"), *rows, ("b.npy", "run", 0, 1, 30)])
    with pytest.raises(JaxtdError, match="line 5: the fps is 30, but 25"):
        labelled_frames("list.csv")


@pytest.mark.parametrize(
    ("origin", "written", "meant", "note"),
    [
        (5, (12, 14), (7, 9), ""),
        (5, (1, 3), (1, 3), ""),
        (5, (6, 8), (6, 8), "count from the first row"),
        (1709632800, (1709632802, 1709632803), (2, 3), ""),
        (1709632800, ("10:00:02", "10:00:03"), (2, 3), ""),
    ],
)
def test_labels_go_by_the_files_clock_where_only_that_fits(origin, written, meant, note):
    write_rows("a.csv", [("time_s", "acc"), *((origin + n / 10, n % 3) for n in range(100))])
    write_rows("list.csv", [("path", "label", "start", "end"), ("a.csv", "walk", *written)])
    listing = read_clips("list.csv", jaxtd.DataConfig(), IN_TIME)
    assert listing.clips[0].annotations[0].span[:2] == pytest.approx(meant)
    assert note in "".join(listing.notes) and bool(note) == bool(listing.notes)


def test_one_answer_for_a_clip_rests_on_the_frames_that_were_tracked():
    write_tracks("a.csv", range(5000, 5040))
    write_rows("list.csv", [("path", "label"), ("a.csv", "lame")])
    config, listing = dataset.listed(jaxtd.load_config("tracks", {"data.path": "list.csv", "data.rate": 30}))
    cache = FrameCache(config)
    ((clip, info),), _ = examining.examine(listing, cache)
    assert config.data.fps == 30 and info.kept == 40
    assert np.isfinite(cache.frames(clip.media, info, np.arange(40))).all()


def test_ms_tcns_layout():
    features = {}
    for name, length in (("a", 30), ("b", 12), ("c", 44)):
        features[name] = np.random.default_rng(length).normal(size=(12, length)).astype(np.float32)
        os.makedirs("set/features", exist_ok=True)
        np.save(f"set/features/{name}.npy", features[name])
        write_text(f"set/groundTruth/{name}.txt", "take\n" * 4 + "pour\n" * (length - 4))
    write_text("set/mapping.txt", "0 take\n1 pour\n")
    for split, (train, test) in enumerate([("ab", "c"), ("bc", "a")], 1):
        write_text(f"set/splits/train.split{split}.bundle", "".join(f"{name}.txt\n" for name in train))
        write_text(f"set/splits/test.split{split}.bundle", f"{test}.txt\n")
    for path, test, channels in (("set", "c", None), ("set/splits/*.split2.bundle", "a", ",".join("0123456789AB"))):
        listing = read_clips(path, jaxtd.DataConfig(channels=channels), IN_TIME)
        assert listing.classes == ["take", "pour"]
        assert {Path(clip.file).stem: clip.split for clip in listing.clips} == dict.fromkeys("abc", "train") | {
            test: "test"
        }
        for clip in listing.clips:
            np.testing.assert_equal(list(clip.media.frames(clip.media.timeline())), features[Path(clip.file).stem].T)


@pytest.mark.parametrize(("cells", "ending"), [(3, " 0.9 {}"), (3, " {}"), (2, " {}")])
def test_yolo_saves_a_file_for_each_frame(cells, ending):
    points = np.random.default_rng(0).uniform(0.1, 0.2, (4, 2, 3, 3)).round(3)
    points[:, 1, :, :2] += 0.6
    points[..., 2] += 0.75 - 0.6 * np.arange(2)[:, None]
    for frame in (0, 1, 3):
        lines = [
            f"0 {middle} {middle} 0.1 0.1 "
            + " ".join(f"{value:g}" for value in points[frame, n, :, :cells].ravel())
            + ending.format(n + 1)
            for n, middle in enumerate((0.15, 0.75))
        ]
        write_text(f"track/labels/cage_{frame + 1}.txt", "\n".join(lines[:: 1 - 2 * (frame % 2)]) + "\n")
    assert [media.name for media in search.search_tracks("track")] == ["track/labels/cage"]
    timeline, rows = read("track/labels/cage")
    points[2] = np.nan
    assert timeline.channels[:2] == ("track_1.0.x", "track_1.0.y")
    for name in ("track/cage.avi", "track/videos/cage.mp4"):
        assert beside.tracks_of(name) == os.path.abspath("track/labels/cage")
    np.testing.assert_allclose(rows, points[..., :cells].reshape(4, -1), rtol=1e-6)


@pytest.mark.parametrize("row", ["0 0 1 0 0 1 0 0 0 1", "{} 0.5 0.2 0.1 0.3 0.5 0.5 0.1 0.2"])
def test_numbered_tables_are_not_yolos_frames(row):
    for number in (1, 2):
        write_text(f"set/walk_{number}.txt", "".join(row.format(n) + "\n" for n in range(10)))
    assert [media.name for media in search.search_tracks("set")] == ["set/walk_1.txt", "set/walk_2.txt"]


def test_tracks_without_a_rate_are_named_where_training_had_one(capsys):
    write_tracks("a.csv")
    chosen = {"data.tracks": True, "model.encoder": "none", "data.adapt": True, "data.channels": ",".join(CHANNELS)}
    record = Record(tiny(chosen), ("a", "b"), frame_spacing=0.1)
    Recording.of(record, "a.csv")
    assert "give its rate as --data.rate" in capsys.readouterr().err
    video("a.mov", frames=40)
    assert Recording.of(record, "a.csv").time(20) == pytest.approx(2) and not capsys.readouterr().err
