import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxtd import DataConfig
from jaxtd.config.architecture import Timing
from jaxtd.data.sampling import Extent, Sampler
from jaxtd.media.timeline import Timeline
from tests.making import sampled

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
cases = given(st.integers(1, 3000), st.integers(1, 20), st.integers(0, 50), st.integers(0, 2**31))


def chosen(length, data, seed, rate=None):
    timeline = Timeline(np.arange(length), rate and np.round(np.arange(length) / rate, 3))
    kept, _ = Sampler(data).keep(timeline)
    assert len(kept) <= data.max_frames
    assert (np.diff(kept) >= 0).all() and kept[0] >= 0 and kept[-1] < length
    return sampled(timeline, data, np.random.default_rng(seed).random(data.frames))


@seeded
@cases
def test_spread_frames_are_distinct_and_cover_the_clip(length, frames, spare, seed):
    picked = chosen(
        length, DataConfig(frames=frames, min_fps=0, max_frames=frames + spare), seed, rate=[None, 25][seed % 2]
    )
    assert len(picked) == min(frames, length)
    assert (np.diff(picked) > 0).all()
    shares = (picked + 0.5) / length * len(picked)
    assert np.abs(shares - np.arange(len(picked)) - 0.5).max() <= 1.5


@seeded
@cases
def test_windows_keep_their_rate(length, frames, spare, seed):
    picked = chosen(length, DataConfig(frames=frames, fps=10, max_frames=frames + spare), seed, rate=30)
    assert len(picked) == min(frames, -(-length // 3))
    assert (np.diff(picked) == 3).all()


def test_evaluation_takes_the_middle():
    data, timeline = DataConfig(frames=4, fps=10, cover=False), Timeline(np.arange(1004), np.arange(1004) / 10)
    assert sampled(timeline, data).tolist() == [500, 501, 502, 503]
    assert Sampler(DataConfig(frames=3)).sample(Extent(9, 1, 3), np.full(3, 0.5)).tolist() == [1, 4, 7]


@seeded
@cases
def test_the_windows_of_an_answer_leave_no_gap(length, frames, spare, seed):
    fps, timeline = [None, 10][seed % 2], Timeline(np.arange(length), np.arange(length) / 30)
    sampler = Sampler(DataConfig(frames=frames, fps=fps), Timing(window=frames + spare))
    kept, stride = sampler.keep(timeline)
    extent, middle = sampler.extent(len(kept), stride, length, timeline.seconds), np.full(sampler.window, 0.5)
    windows = [kept[sampler.sample(extent, middle, first)] for first in sampler.starts(extent) or [None]]
    assert max(map(len, windows)) <= frames + spare
    assert np.diff([0, *np.unique(np.concatenate(windows)), length - 1]).max() <= (3 if fps else 22)
