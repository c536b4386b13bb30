import dataclasses
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.config.schema import Config
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.loader import FrameInputs, Loader
from jaxtd.data.sampling import Sampler
from jaxtd.media.video import Video
from tests.making import fading, grey_frames, levels_of, load, write_video


def batches(data, steps=range(4), given=None, share=None, seed=0):
    loaded = load(data, given)
    loader = Loader(FrameInputs(loaded.cache), Sampler(data), 8, share)
    with loader.ahead(loader.training(loaded.splits["train"], seed, steps), lambda batch: batch) as made:
        return [np.concatenate(field) for field in zip(*((batch.inputs["frames"], *batch[1:]) for batch in made))]


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.fixture
def data(videos, tmp_path):
    return DataConfig(path=str(videos), size=16, cache=str(tmp_path / "cache"), max_frames=6)


def entries():
    return sorted(Path("cache").glob("frames-v1/??/*"))


@pytest.mark.parametrize("fps", [None, 8])
def test_workers_cache_and_resuming_change_no_batch(data, fps):
    data = dataclasses.replace(data, fps=fps)
    whole = batches(data)
    assert_same(whole, batches(dataclasses.replace(data, cache="off", workers=0)))
    assert_same(whole, batches(dataclasses.replace(data, workers=5)))
    assert_same([field[16:] for field in whole], batches(data, range(2, 4)))
    assert_same([field[4:8] for field in whole], batches(data, range(1), share=range(4, 8)))
    assert not np.array_equal(whole[0], batches(data, seed=1)[0])


def test_an_epoch_has_each_clip_once_and_short_clips_are_masked():
    given = [(grey_frames([n + 1] * (2 if n == 0 else 5), (16, 16)), n % 2) for n in range(16)]
    inputs, real, flip, *_ = batches(DataConfig(size=16, flip=True, val_share=0), given=given)
    first, second = np.reshape(levels_of(inputs[:, 0]), (2, 16)).tolist()
    assert sorted(first) == sorted(second) == list(range(1, 17)) and first != second
    assert real[first.index(1)].tolist() == [True, True, False] and real.sum() == 32 * 3 - 2
    assert 0 < flip.sum() < 32


def test_a_batchs_memory_is_used_again_only_when_nothing_refers_to_it(data):
    loader = Loader(FrameInputs(FrameCache(Config(data=data))), Sampler(data), 8)
    view = loader.blank(np.array(0)).inputs["frames"][2:].reshape(-1)
    address = view.ctypes.data - 2 * 3 * 16 * 16 * 3
    held = loader.blank(np.array(0))
    assert held.inputs["frames"].ctypes.data != address
    del view
    assert loader.blank(np.array(0)).inputs["frames"].ctypes.data == address


def test_a_clips_frames_share_their_crop():
    stills = [(np.repeat(fading(n, size=(60, 90))[:1], 5, 0), n % 2) for n in range(2)]
    inputs = batches(DataConfig(size=32, resize="crop", val_share=0), given=stills)[0]
    assert (inputs == inputs[:, :1]).all()
    assert len({clip.tobytes() for clip in inputs}) > 10


def test_the_cache_decodes_once_and_notices_changes(data, tmp_path, monkeypatch):
    data = dataclasses.replace(data, path=str(shutil.copytree(data.path, tmp_path / "set")))
    load(data)
    decoded, timeline = [], Video.timeline
    monkeypatch.setattr(Video, "timeline", lambda self: decoded.append(self.name) or timeline(self))
    batches(data)
    assert not decoded
    write_video("set/darker/1.mp4", fading(99))
    entries()[0].unlink()
    load(data)
    assert 1 <= len(set(decoded)) <= 2 and str(tmp_path / "set/darker/1.mp4") in decoded
    load(dataclasses.replace(data, size=20))
    assert len(set(decoded)) == 20


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: bytes(x ^ 1 for x in b[:8000]) + b[8000:], lambda b: b""]
)
def test_damaged_entries_are_rebuilt(data, damage):
    good = batches(data)
    for entry in entries():
        entry.write_bytes(damage(entry.read_bytes()))
    assert_same(good, batches(data))


def test_two_runs_can_fill_one_cache(data):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(batches, [data, data])
    assert_same(first, second)
    assert len(entries()) == 2 * 20 and not os.listdir("cache/frames-v1/partial")  # frames, and a thumbnail


def test_jpeg_is_close_and_marked_as_lossy(data, capsys):
    raw, lossy = batches(data)[0], batches(dataclasses.replace(data, cache_format="jpeg"))[0]
    assert 0 < np.abs(raw.astype(int) - lossy).mean() < 5
    assert "lossy JPEG" in capsys.readouterr().err


def test_a_cache_too_large_for_its_disk_offers_jpeg(data, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(10**6, 0, 1000))
    with pytest.raises(JaxtdError, match=r"needs about 90.0 KiB.*jpeg"):  # 20 clips of 6 frames of 16 x 16 x 3
        load(data)
    assert not entries()


def test_a_clip_that_vanishes_stops_the_run(data, tmp_path):
    data = dataclasses.replace(data, path=str(shutil.copytree(data.path, tmp_path / "set")), cache="off")
    loaded = load(data)
    os.remove(loaded.splits["train"][0].clip.media.name)
    loader = Loader(FrameInputs(loaded.cache), Sampler(data), 8)
    with (
        pytest.raises(JaxtdError, match="was usable when the run began, but now: missing"),
        loader.ahead(loader.training(loaded.splits["train"], 0, range(2)), lambda batch: batch) as made,
    ):
        list(made)


def test_no_worker_is_still_at_work_once_the_loader_is_left(data):
    loaded, at_work = load(data), []
    loader = Loader(FrameInputs(loaded.cache), Sampler(dataclasses.replace(data, workers=4)), 8)

    def slowly(step, batch):
        at_work.append(step)
        time.sleep(0.5 if step > 3 else 0)
        at_work.remove(step)
        return batch

    made = loader.training(loaded.splits["train"], 0, range(50)).map_with_index(slowly)
    with loader.ahead(made, lambda batch: batch) as stream:
        next(stream)
        time.sleep(0.2)
    assert not at_work
