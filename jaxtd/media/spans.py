"""A part of a longer recording, of any kind."""

import dataclasses
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from jaxtd.errors import BadClip, counted
from jaxtd.media import files, overrun
from jaxtd.media.focal import Focal
from jaxtd.media.timeline import Media, Note, Timeline
from jaxtd.media.views import MediaView

_PAST = "it runs past the file's end, so it is shorter than listed"
_FAR_PAST = (
    "its end lies far past the file's end, so its times may be frames or milliseconds; if they are frames, name the "
    "columns start_frame and end_frame, or use data.columns"
)


@dataclass(frozen=True, slots=True)
class Excerpt(MediaView):
    start: float | None  # seconds from the first frame
    end: float | None  # not included
    in_frames: bool = False  # start and end are frame numbers instead: from 0, and both included

    @property
    def _part(self) -> str:
        end = "" if self.end is None else f"{self.end:.10g}"
        return f"#{'frames' if self.in_frames else 't'}={self.start or 0:.10g},{end}"

    def digest(self) -> str:
        return _digest(self.whole, self._version()) + self._part

    def timeline(self) -> Timeline:
        whole = _timeline(self.whole, self._version())
        start = self.start or 0
        end = np.inf if self.end is None else self.end
        reach = overrun.SpanInRecording(start, start if self.end is None else end, self.in_frames, whole.duration)
        if self.in_frames:
            first = int(max(start, 0))
            stop = int(min(end + 1, len(whole.keys)))
            slack = 0.0  # The limit lies a frame past the last, since many lists count from 1 or leave the end out.
            extent = counted(len(whole.keys), "frame")
        elif whole.shown is None:
            raise BadClip(self.name, "it has no timestamps, so seconds cannot apply; give start_frame and end_frame")
        else:
            first, stop = np.searchsorted(whole.shown, [start - 1e-6, end - 1e-6]).tolist()
            slack = max(2 * whole.interval, 0.1)
            extent = f"{reach.limit:.4g} s"
        if first >= stop and reach.is_far_past:
            raise overrun.PastTheEnd(self.name, f"it {reach.in_words()}. {overrun.likely_unit([reach])}")
        if first >= stop:
            raise BadClip(self.name, f"no frames between its start and end, in a file of {extent}")
        notes = {_FAR_PAST: reach.is_far_past, _PAST: reach.end > reach.limit + slack and not reach.is_far_past}
        return dataclasses.replace(
            whole,
            keys=whole.keys[first:stop],
            times=None if whole.times is None else whole.times[first:stop] - whole.times[first],
            clock=None if whole.clock is None else whole.clock[first:stop] - whole.clock[first],
            notes=whole.notes + Note.those_that_hold(notes),
        )

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        return self.whole.frames(wanted)

    def _version(self) -> object:
        return self.stamp() or object()  # what is in memory may change at any time


def file_of(media: Media) -> Media:
    """Without any span, crop or subject."""
    return file_of(media.whole) if isinstance(media, MediaView) else media


def focal_of(media: Media) -> Focal | None:
    """The animal's view that it is, or is a span of."""
    inner = media.whole if isinstance(media, Excerpt) else media
    return inner if isinstance(inner, Focal) else None


def subject_of(media: Media) -> str | None:
    return focal.subject if (focal := focal_of(media)) else None


# A recording may have thousands of spans.
@files.once
def _timeline(media: Media, version: object) -> Timeline:
    return media.timeline()


@files.once
def _digest(media: Media, version: object) -> str:
    return media.digest()
