"""Tracks as a run takes them: found from their video, on its clock, and with time along the first axis."""

import contextlib
import dataclasses
import os
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from jaxtd.config.schema import DataConfig
from jaxtd.errors import BadClip
from jaxtd.media import beside, container, keypoints
from jaxtd.media.arrays import Array
from jaxtd.media.opening import media_of
from jaxtd.media.series import Series
from jaxtd.media.timeline import Media, Note, Source, Timeline, leeway
from jaxtd.media.video import Video

_SAME_RATE = 0.01  # Rates that differ by a smaller share are not worth a warning.


@dataclass(frozen=True, slots=True)
class Timed:
    """Tracks that have no clock of their own, with their video's, or at a rate that is given for this file alone."""

    whole: Series | Array
    clock: Video | float

    @property
    def name(self) -> str:
        return self.whole.name

    def source(self) -> Source:
        paths, part = self.whole.source()
        return Source(paths, f"{part}#clock={self._version()}")

    def stamp(self) -> str | None:
        own = self.whole.stamp()
        return own and f"{self._version()}:{own}"

    def digest(self) -> str:
        return self.whole.digest()

    def timeline(self) -> Timeline:
        own = self.whole.timeline()
        if not isinstance(self.clock, Video):
            return own.at_rate(self.clock)
        if own.times is not None or not own.channels:
            return own
        film = self.clock.timeline()
        count = len(own.keys)
        frames = len(film.keys)
        if abs(count - frames) > leeway(frames):
            # A tracker may stop early, but a sensor has a rate of its own.
            is_used = count < frames and bool(keypoints.among(own.channels))
            text = (
                f"it has {count:,} frames and its video has {frames:,}, so "
                + ("they are taken for its first frames" if is_used else "the video's clock is not used")
                + "; if they are at another rate, name this file and give data.rate"
            )
            kind = "shorter than its video" if is_used else "unlike its video"
            own = dataclasses.replace(own, notes=(*own.notes, Note(text, kind)))
            if not is_used:
                return own

        def cut(times: np.ndarray | None) -> np.ndarray | None:
            if times is None:
                return None
            return np.append(times, times[-1] + film.interval * np.arange(1, count - frames + 1))[:count]

        return dataclasses.replace(own, times=cut(film.times), clock=cut(film.clock), start=film.start)

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        return self.whole.frames(wanted)

    def _version(self) -> str:
        return self.clock.stamp().split()[0] if isinstance(self.clock, Video) else repr(self.clock)


def for_run(media: Media, data: DataConfig, rate: float | None = None) -> Media:
    """A video stands for its tracks. Tracks that are named themselves take its clock only if no rate is given.

    `rate` is for this file alone.
    """
    clock: Video | float | None = rate
    if isinstance(media, Timed):
        clock = media.clock
        media = media.whole
    elif isinstance(media, Video) and data.tracks and (tracks := beside.tracks_of(media.name)):
        clock = media if os.path.isfile(media.name) else rate
        media = media_of(tracks)
    if not isinstance(media, Series | Array):
        return media
    if not (clock or data.own_rate) and (isinstance(media, Series) or (data.tracks and media.file)):
        clock = Video(video) if (video := beside.video_of(media.name)) else None
    asked = keypoints.split_channels(data.channels)
    if isinstance(media, Series):
        media = dataclasses.replace(media, asked=asked)
    elif asked and len(shape := media.shape()) == 2 and shape[0] == len(asked) != shape[1] and not media.columns:
        media = media.transposed()
    return Timed(media, clock) if clock else media


def on_its_video(media: Media) -> Timed | None:
    """Whatever rate was given. None without a video that can be read."""
    own = media.whole if isinstance(media, Timed) else media
    if isinstance(own, Series | Array) and own.stamp() and (video := beside.video_of(own.name)):
        with contextlib.suppress(BadClip):
            Video(video).timeline()
            return Timed(own, Video(video))
    return None


def other_rate(media: Media, data: DataConfig) -> str:
    """A warning, if the video of tracks that go by data.rate has another."""
    if not (data.rate and isinstance(media, Series) and (video := beside.video_of(media.name))):
        return ""
    with contextlib.suppress(BadClip), container.opened(video) as opened:
        rate = float(container.tracks(video, opened)[0].average_rate or data.rate)
        if abs(rate / data.rate - 1) > _SAME_RATE and media.timeline().times is None:
            return (
                f"its video has {rate:.5g} frames a second, but data.rate is {data.rate:g}; name the video to go by it"
            )
    return ""
