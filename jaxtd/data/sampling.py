"""Choosing frames in time. A clip *keeps* a bounded set, once; each use *samples* from those."""

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxtd.config.architecture import Timing
from jaxtd.config.schema import DataConfig
from jaxtd.media.timeline import Media, Timeline

NOMINAL_RATE = 16.0  # of frames without timestamps, where no training clip has a rate either
ASSUMED_RATE = 30.0  # of those, for choosing data.fps. No time that users see rests on it
SAME_RATE = 0.1  # rates that differ by a smaller share, such as 24 and 25, count as one
MUCH_LONGER = 1.5  # times the longest clip of a run's data


class Extent(NamedTuple):
    """What sampling needs to know of a clip."""

    kept: int
    stride: int  # how far apart among the kept frames a window may start
    seen: int  # frames that the model sees, over all its windows


class Allowance(NamedTuple):
    fps: float | None  # at which a clip's frames are taken. Without it they are spread over the clip
    most: int  # frames that it keeps


class Selection(NamedTuple):
    positions: np.ndarray  # of the frames that a clip keeps
    stride: int  # as in `Extent`


@dataclass(frozen=True)
class Sampler:
    data: DataConfig
    timing: Timing = Timing()
    assumed_rate: float = ASSUMED_RATE

    @property
    def window(self) -> int:
        """The frames that the model takes at once."""
        return self.timing.window or self.data.frames

    @property
    def most_kept(self) -> int:
        """Of a short clip."""
        data = self.data
        if data.max_frames == "all" or (data.fps and data.cover and not data.max_frames):
            return sys.maxsize
        return data.max_frames or max(4 * data.frames, 64 if data.fps else 16)

    def allowance(self, length: int, seconds: float | None) -> Allowance:
        """For a clip of `length` frames."""
        fps = self.timing.fps
        is_off = fps and seconds and abs(length / seconds / fps - 1) > SAME_RATE
        if self.data.fps or is_off:
            return Allowance(self.data.fps or fps, self.most_kept)
        spread = self._spread(length, seconds)
        # Twice as many as are used leave room for jitter in time.
        return Allowance(None, min(length, max(self.most_kept, 2 * spread if spread > self.data.frames else 0)))

    def keep(self, timeline: Timeline) -> Selection:
        frames = self.data.frames
        fps, most = self.allowance(len(timeline.keys), timeline.seconds)
        length = grid_length(timeline, fps)
        if length <= most:
            return Selection(on_grid(timeline, fps, np.arange(length)), 1)
        if fps:
            # Whole windows from all over the clip: an odd number, so that one lies in the middle.
            windows = (most // frames - 1) | 1
            shares = np.linspace(0, 1, windows) if windows > 1 else np.array([0.5])
            starts = np.ceil(shares * (length - frames)).astype(int)
            return Selection(on_grid(timeline, fps, (starts[:, None] + np.arange(frames)).ravel()), frames)
        shares = (np.arange(most) + 0.5) / most
        if timeline.seconds is None:
            return Selection((shares * length).astype(int), 1)
        return Selection(at_times(timeline, shares * timeline.seconds - 0.48 * timeline.interval).clip(0), 1)

    def keep_tracked(self, timeline: Timeline) -> Selection:
        """The same for one answer about a whole clip, which needs no frame from before its tracks begin."""
        tracked = timeline.tracked
        positions, stride = self.keep(tracked)
        return Selection(positions + len(timeline.keys) - len(tracked.keys), stride)

    def extent(self, kept: int, stride: int, length: int, seconds: float | None) -> Extent:
        return Extent(kept, stride, kept if self.data.fps else min(self._spread(length, seconds), kept))

    def sample(self, extent: Extent, draws: np.ndarray, first: int | None = None) -> np.ndarray:
        """The kept frames of a window. `draws` has a number in [0, 1) for each, and places it unless `first` does."""
        # In plain Python: NumPy's arange hands the GIL over, which here costs more than the arithmetic.
        kept, stride, seen = extent
        shares = draws.tolist()
        count = min(seen, self.window if stride == 1 else stride)
        if first is None:
            first = int(shares[0] * ((seen - count) // stride + 1)) * stride
        edges = [part * kept // seen for part in range(first, first + count + 1)]
        return np.array([low + int(share * (high - low)) for low, high, share in zip(edges, edges[1:], shares)])

    def starts(self, extent: Extent) -> list[int]:
        """Of the windows that make one answer, among the frames that are seen. Empty if one window does."""
        _, stride, seen = extent
        length = self.window if stride == 1 else stride
        if seen <= length or not self.data.cover:
            return []
        return np.linspace(0, seen - length, -(-seen // length)).round().astype(int).tolist()

    def seconds(self, length: int, seconds: float | None) -> float:
        """A clip's duration, with or without timestamps."""
        return seconds or length / (self.data.fps or self.timing.rate or NOMINAL_RATE)

    def timeline(self, media: Media) -> Timeline:
        return self.timed(media.timeline())

    def timed(self, timeline: Timeline) -> Timeline:
        """With times at data.rate, if it has none."""
        data = self.data
        return timeline.at_rate(data.rate or (self.assumed_rate if data.adapt else None), is_timed=bool(data.rate))

    def times(self, timeline: Timeline) -> np.ndarray | None:
        """Each frame's, as users are told them."""
        if timeline.shown is None and self.data.own_rate:
            return np.arange(len(timeline.keys)) / self.data.own_rate
        return timeline.shown

    def is_much_longer(self, length: int, seconds: float | None) -> bool:
        """Than every clip of the run's data."""
        return self.seconds(length, seconds) > MUCH_LONGER * (self.timing.longest or math.inf)

    def _spread(self, length: int, seconds: float | None) -> int:
        """How many frames stand for a clip. One much longer than the run's has them as far apart as those had."""
        data = self.data
        rate = self.data.min_fps
        if self.timing.longest and self.is_much_longer(length, seconds):
            rate = max(rate, data.frames / self.timing.longest)
        return min(length, max(data.frames, round(rate * self.seconds(length, seconds)) if data.cover else 0))


def at_times(timeline: Timeline, times: np.ndarray) -> np.ndarray:
    """The position of the frame on show at each time; one about to appear counts, as timestamps are rounded."""
    assert timeline.times is not None
    return np.searchsorted(timeline.times, times + 0.49 * timeline.interval, "right") - 1


def grid_length(timeline: Timeline, fps: float | None) -> int:
    """How many frames the clip has at `fps`. Frames without timestamps are taken to be at that rate."""
    if not fps or (seconds := timeline.seconds) is None:
        return len(timeline.keys)
    return max(1, math.ceil((seconds - 0.5 * timeline.interval) * fps))


def on_grid(timeline: Timeline, fps: float | None, points: np.ndarray) -> np.ndarray:
    return points if timeline.times is None or not fps else at_times(timeline, points / fps)


def at_speed(numbers: np.ndarray, kept: int, stride: int, most: int, speed: float) -> np.ndarray:
    """Up to `most` kept frames around the middle of `numbers`, `speed` times as far apart as those."""
    first = int(numbers[0])
    last = int(numbers[-1])
    if first == last:
        return numbers
    low, length = (first, stride) if stride > 1 else (0, kept)  # kept windows do not join
    step = speed * (last - first) / (len(numbers) - 1)
    count = min(most, int((length - 1) / step) + 1)
    span = (count - 1) * step
    start = min(max((first + last - span) / 2, low), low + length - 1 - span)
    return np.array([int(start + number * step + 0.5) for number in range(count)])
