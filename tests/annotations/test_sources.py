import io
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.formats import generated
from jaxtd.annotations.read import read_clips
from tests.making import FIXTURES, fading, load, write_video


def index(source):
    return read_clips(source, DataConfig())


def pixels_of(clip):
    return np.array(list(clip.media.frames(clip.media.timeline())))


def test_a_messy_folder(tmp_path):
    write_video("set/Train/10/A B.MP4", fading(0))
    write_video("set/Train/10/deeper/ü.avi", fading(1))
    write_video("elsewhere/linked.mp4", fading(2))
    os.makedirs("set/Train/2/frames")
    os.makedirs("set/valid/2")
    Image.fromarray(fading(0)[0]).save("set/Train/2/frames/1.png")
    np.save("set/valid/2/array.npy", fading(3))
    os.symlink(tmp_path / "elsewhere", "set/valid/10")
    os.symlink(tmp_path / "set/Train", "set/Train/2/loop")
    for litter in (
        "Train/2/Thumbs.db",
        "Train/2/._x.mp4",
        "Train/.hidden/a.mp4",
        "__MACOSX/2/a.mp4",
        "Train/10/notes.txt",
    ):
        Path("set", litter).parent.mkdir(parents=True, exist_ok=True)
        Path("set", litter).write_text("x")
    listing = index("set")
    assert [(os.path.relpath(clip.media.name, "set"), clip.label, clip.split) for clip in listing.clips] == [
        ("Train/2/frames", "2", "train"),
        ("Train/10/A B.MP4", "10", "train"),
        ("Train/10/deeper/ü.avi", "10", "train"),
        ("valid/2/array.npy", "2", "val"),
        ("valid/10/linked.mp4", "10", "val"),
    ]
    assert not listing.problems and not listing.notes
    assert load(DataConfig(path="set", size=16)).task.names == ("2", "10")


def test_train_may_be_a_class():
    for name in ("bus", "train"):
        write_video(f"set/{name}/a.mp4", fading(0))
    assert [(clip.label, clip.split) for clip in index("set").clips] == [("bus", None), ("train", None)]


def test_bad_clips_are_named_and_counted(videos, tmp_path, capsys):
    shutil.copytree(videos, "set")
    (tmp_path / "set/darker/empty.mp4").touch()
    os.symlink("nowhere.mp4", "set/darker/gone.mp4")
    loaded = load(DataConfig(path="set", size=16))
    assert [(Path(p.path).name, p.reason.split(":")[0]) for p in loaded.problems] == [
        ("empty.mp4", "empty"),
        ("gone.mp4", "missing"),
    ]
    assert sum(map(len, loaded.splits.values())) == 20
    assert "gone.mp4: missing" in capsys.readouterr().err
    with pytest.raises(JaxtdError, match=r"2 of 22 clips .*max_bad_share"):
        load(DataConfig(path="set", size=16, max_bad_share=0.05))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    clips = np.array([fading(n) for n in range(6)])
    save("plain.npz", clips / 255, np.eye(3)[[0, 1, 2, 2, 1, 0]])
    assert [clip.label for clip in index("plain.npz").clips] == list("012210")
    np.testing.assert_array_equal([pixels_of(clip) for clip in index("plain.npz").clips], clips)
    save("split.npz", x_train=clips[:3], y_train=["a", "b", "a"], x_test=clips[3:], y_test=[[1], [0], [1]])
    assert [(clip.label, clip.split) for clip in index("split.npz").clips][2:4] == [("a", "train"), ("1", "test")]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[1, 1], [0, 1]], r"x\[0\] has several labels"),
        ([0.5, 1], "whole numbers"),
        ([1], "a row for each"),
        ([{}, {}], "not unpickled"),
    ],
)
def test_npz_labels_that_cannot_be_used(labels, message):
    np.savez("a.npz", x=np.array([fading(0), fading(1)]), y=labels)
    with pytest.raises(JaxtdError, match=message):
        index("a.npz")


def test_an_npz_that_claims_terabytes_is_refused():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (10**6, 99, 999, 999, 3)}
    )
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(JaxtdError, match="smaller than its shape"):
        index("a.npz")


@pytest.mark.parametrize("name", sorted(os.listdir(FIXTURES / "tfds")))
def test_sets_prepared_with_tensorflow_read_without_it(name, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(FIXTURES / "tfds"))
    originals = [np.random.default_rng(n).integers(0, 256, (3 + n % 3, 8, 12, 3), np.uint8) for n in range(8)]
    expected = {
        clip.tobytes(): (("up", "down")[n % 2], "train" if n < 6 else "test") for n, clip in enumerate(originals)
    }
    for path in (f"tfds:{name}", FIXTURES / "tfds" / name):
        assert {pixels_of(clip).tobytes(): (clip.label, clip.split) for clip in index(path).clips} == expected
    assert load(DataConfig(path=f"tfds:{name}", size=8)).task.names == ("up", "down")
    assert "tensorflow" not in sys.modules


def test_an_unprepared_tfds_name_gives_the_command(monkeypatch, tmp_path):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(JaxtdError, match=r"needs TensorFlow.*tfds build ucf101"):
        index("tfds:ucf101")


def test_generated_classes_differ_only_in_order():
    for number in range(20):
        clip = generated.draw(number, 3, (32, 32), DataConfig().generator)
        areas = (clip[..., 0] >= 150).sum((1, 2))
        assert (np.diff(areas) * (-1) ** number > 0).all()


def test_no_single_generated_frame_gives_the_class_away():
    areas = np.array(
        [(generated.draw(n, 3, (32, 32), DataConfig().generator)[..., 0] >= 150).sum((1, 2)) for n in range(600)]
    )
    for frame in areas.T:  # the best threshold on the disc's size
        right = ((frame[:, None] > np.unique(frame)) == np.arange(600)[:, None] % 2).mean(0)
        assert np.abs(right - 0.5).max() < 0.22
