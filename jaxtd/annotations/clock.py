"""From an annotation tool's clock, which is a player's, to a video's own time."""

import functools
from typing import NamedTuple

import av
import numpy as np

from jaxtd.annotations.table import Span
from jaxtd.errors import BadClip
from jaxtd.media import container
from jaxtd.media.opening import media_of


class PlayerClock(NamedTuple):
    """How a player shows a video."""

    start: float  # of the first frame
    end: float
    frames: int
    rate: float  # the usual one
    is_steady: bool  # no frame is dropped, and the rate does not change
    origin: float = 0.0  # see Timeline

    def is_counted_at(self, rate: float) -> bool:
        """Whether counting at `rate` gives every frame its own number."""
        return self.is_steady and abs(rate / self.rate - 1) * self.frames < 0.5

    def from_player(self, span: Span) -> Span | None:
        """In seconds from the first frame. None if it is over before the picture begins."""
        if span.in_frames or not self.start:
            return span
        if span.end is not None and (span.end < self.start or span.start != span.end == self.start):
            return None
        start, end = (None if time is None else max(round(time - self.start, 6), 0) for time in span[:2])
        return Span(start, end)


def in_seconds(frames: Span, rate: float) -> Span:
    """Frames that were counted at `rate`."""
    return Span(round((frames.start or 0) / rate, 6), None if frames.end is None else round((frames.end + 1) / rate, 6))


def of(path: str) -> PlayerClock | None:
    """None for a clip without timestamps, or for a bad one, which is reported when the clips are examined."""
    try:
        return _measure(path, media_of(path).stamp())
    except BadClip:
        return None


def stated_seconds(path: str) -> float:
    """The length that a video's header gives, with its sound. 0 if it gives none."""
    try:
        with container.opened(path) as opened:
            return (opened.duration or 0) / av.time_base
    except BadClip:
        return 0


@functools.lru_cache(maxsize=1 << 16)
def _measure(path: str, stamp: str | None) -> PlayerClock | None:
    timeline = media_of(path).timeline()
    if timeline.shown is None or not timeline.interval:
        return None
    times = timeline.shown
    steps = np.diff(timeline.shown)
    # Timestamps are rounded, so the median step is off by up to a percent.
    usual = steps[np.abs(steps / timeline.interval - 1) < 0.25]
    step = float(usual.mean()) if len(usual) else timeline.interval
    is_steady = bool(np.abs(times - step * np.arange(len(times))).max() < step / 2)
    end = timeline.start + float(times[-1]) + step
    return PlayerClock(timeline.start, end, len(times), 1 / step, is_steady, timeline.origin)
