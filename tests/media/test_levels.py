"""Data that is not 8-bit."""

import dataclasses
import os
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from jaxtd import DataConfig
from jaxtd.config.schema import Config
from jaxtd.data.cache.frames import FrameCache
from jaxtd.media.opening import media_of
from jaxtd.media.timeline import in_words
from tests.making import grey_frames, write_pages

DATA = DataConfig(size=16, cache="cache", max_frames=400)


def seen(clips, data=DATA):
    """The range, and each clip's pixels and note, with all of them as training clips."""
    cache, media = FrameCache(Config(data=data)), [media_of(clip) for clip in clips]
    infos = cache.prepare(media, lambda found: found)
    frames = [cache.frames(one, info, np.arange(info.kept)).copy() for one, info in zip(media, infos)]
    return cache.data.range, frames, [in_words(info.notes) for info in infos]


def spot(peak, dtype=np.uint16, floor=0):
    clip = np.full((4, 16, 16), floor, dtype)
    clip[:, 4:8, 4:8] = peak
    return clip


def encode(path, clip, codec, layout):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=10, width=16, height=16, pix_fmt=layout)
        for number, image in enumerate(clip):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), layout)
            frame.pts, frame.time_base = number, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def save(kind, name, clip):
    path = f"{name}.{kind}"
    if kind == "npy":
        np.save(path, clip)
    elif kind in ("tif", "float.tif"):
        write_pages(path, clip if kind == "tif" else clip.astype(np.float32))
    elif kind == "mkv":
        encode(path, clip, "ffv1", "gray16le")
    else:
        os.mkdir(path)
        if kind == "colour png":
            encode(f"{path}/%d.png", clip[..., None].repeat(3, -1), "png", "rgb48be")
        elif kind == "colour tiff":
            encode(f"{path}/%d.tif", clip[..., None].repeat(3, -1), "tiff", "rgb48le")
        for number, frame in enumerate(clip if kind == "folder" else ()):
            Image.fromarray(frame).save(f"{path}/{number}.png")
    return path


@pytest.mark.parametrize("kind", ["npy", "tif", "float.tif", "folder", "mkv", "colour png", "colour tiff"])
def test_all_clips_share_one_scale(kind):
    clips = [save(kind, str(peak), spot(peak)) for peak in (250, 260, 4095)]
    for data in (DATA, DATA, dataclasses.replace(DATA, cache="off")):
        limits, frames, notes = seen(clips, data)
        assert limits == (0, 4095) and not any(notes)
        np.testing.assert_array_equal(frames, [spot(peak, np.uint8)[..., None].repeat(3, -1) for peak in (16, 16, 255)])
    _, frames, notes = seen(clips, dataclasses.replace(DATA, range=(50, 305)))
    assert [clip.max() for clip in frames] == [200, 210, 255] and ["outside" in note for note in notes] == [0, 0, 1]


def test_without_a_range_each_clip_has_its_own_scale():
    cache, media = FrameCache(Config(data=DATA)), [media_of(save("npy", str(peak), spot(peak))) for peak in (250, 260)]
    assert [cache.frames(*pair, np.array([0])).max() for pair in zip(media, cache.prepare(media))] == [250, 1]


@pytest.mark.parametrize("change", [lambda clip: clip / 255, np.float32, np.int64, np.uint16, np.uint8])
def test_pictures_stored_as_another_type_stay_as_they_are(change):
    clip = grey_frames([20, 70, 200], (16, 16))
    np.testing.assert_array_equal(seen([change(clip)])[1][0], clip)


@pytest.mark.parametrize("unit", [1, 0.01, 1e-4])
@pytest.mark.parametrize("length", [60, 400])
def test_a_sensor_that_warms_up_does_not_stretch_the_range(unit, length):
    rng, clips = np.random.default_rng(0), []
    for room in (2300, 2400):
        clip = rng.integers(room - 10, room + 10, (length, 16, 16))
        clip[length // 2 : length * 2 // 3, 5:8, 5:8] += 150  # someone passes
        clip[:12] = clip[:12] * np.linspace(0.1, 0.95, 12)[:, None, None]
        clips.append(save("npy", str(room), clip.astype(np.uint16) if unit == 1 else clip * unit))
    assert np.divide(seen(clips)[0], unit) == pytest.approx([2290, 2559], abs=40)


def test_a_few_clips_far_from_the_rest_are_named_and_do_not_stretch_the_range():
    clips = [spot(2400 + n, floor=2300) for n in range(48)] + [spot(900, floor=200), spot(65535, floor=65000)]
    limits, _, notes = seen([save("npy", str(n), clip) for n, clip in enumerate(clips)])
    assert limits == (2300, 2447) and [n for n, note in enumerate(notes) if "outside" in note] == [48, 49]


def test_a_hot_pixel_does_not_stretch_the_range_but_a_lone_spot_counts():
    hot, lone = spot(3000, floor=1000), spot(0)
    hot[:, 12, 12], hot[:, 1, 1], lone[:, 3, 3] = 65535, 999, 700
    assert seen([hot])[0] == (999, 3000) and seen([lone])[0] == (0, 700)


def test_what_the_range_loses_is_named():
    gaps = spot(100.5, np.float32, -100.5)
    gaps[:, 0, 0] = np.nan
    limits, frames, notes = seen([save("npy", "gaps", gaps), save("npy", "faint", spot(0.5, np.float32))])
    assert limits == (-100.5, 100.5) and frames[0][0, 0, 0, 0] == 0
    assert "NaN" in notes[0] and "nearly one grey" in notes[1]
