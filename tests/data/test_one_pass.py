from pathlib import Path

import numpy as np
import pytest

from jaxtd.config.planning import with_given
from jaxtd.data.cache import filling, frames
from jaxtd.data.cache.frames import FrameCache
from jaxtd.media.arrays import Array
from jaxtd.media.opening import media_of
from tests.making import tiny

SEEING = [
    {"data.size": 16},
    {"data.size": 24, "data.resize": "crop", "data.frames": 2, "data.max_frames": 5},
    {"data.size": 16, "data.fps": 5, "data.rate": 10, "data.flow_grid": 2},
    {"data.size": 16, "data.fps": 20, "data.rate": 10, "data.flow": True},
]


@pytest.fixture
def passes(monkeypatch):
    """The decodings that go past a clip's first frame."""
    found, decode = [], Array.frames

    def counted(self, wanted):
        found.extend([self.name] * (len(wanted.keys) > 1))
        return decode(self, wanted)

    monkeypatch.setattr(Array, "frames", counted)
    return found


def clip(dtype):
    np.save("a.npy", np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (20, 32, 40, 3), dtype))
    return media_of("a.npy")


def streams_of(config, media):
    cache = FrameCache(config)
    (info,) = cache.prepare([media], lambda found: found)
    return cache.inputs(media, info, np.arange(info.kept))


def test_several_configs_get_from_one_pass_what_each_would_decode(passes):
    media, configs = clip(np.uint8), [tiny(each | {"data.cache": "cache"}) for each in SEEING]
    frames.prepare(configs, [media])
    found = [streams_of(config, media) for config in configs]
    assert len(passes) == 1 and list(found[2]) == ["frames", "flow"]
    for config, own in zip(configs, found):
        np.testing.assert_equal(own, streams_of(with_given(config, {"data.cache": "off"}), media))


def test_a_measured_range_holds_for_the_configs_beside(passes):
    media, (first, other, *_) = clip(np.uint16), [tiny(each | {"data.cache": "cache"}) for each in SEEING]
    cache = FrameCache(first, beside=[other])
    cache.prepare([media], lambda found: found)
    passes.clear()
    streams_of(with_given(other, {"data.range": cache.data.range}), media)
    assert not passes


def test_a_clip_that_fails_leaves_no_half_written_entry(monkeypatch):
    media = clip(np.uint8)
    monkeypatch.setattr(filling._Order, "add", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        frames.prepare([tiny(each | {"data.cache": "cache"}) for each in SEEING], [media])
    assert [path for path in Path("cache").glob("frames*/*/*") if path.is_file()] == []
