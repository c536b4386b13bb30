"""Times that lie far past a recording's end, and the unit that they are likely to be in."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxtd.errors import BadClip, counted
from jaxtd.media.timeline import Duration

_SLACK_SECONDS = 2
_SLACK_FRAMES = 20


class PastTheEnd(BadClip):
    pass


class SpanInRecording(NamedTuple):
    """A span, with the recording that it is of."""

    start: float
    end: float
    in_frames: bool
    of: Duration

    @property
    def limit(self) -> float:
        return self.of.frames if self.in_frames else self.of.seconds or float("inf")

    @property
    def is_far_past(self) -> bool:
        """People round an end up, and copies lose their last moments, so a little is allowed."""
        slack = _SLACK_FRAMES if self.in_frames else _SLACK_SECONDS
        return self.start > max(1.1 * self.limit, self.limit + slack) or self.end > max(
            1.5 * self.limit, self.limit + slack
        )

    def in_words(self) -> str:
        if self.in_frames:
            return f"reaches frame {self.end:.10g}, far past the end of {counted(self.of.frames, 'frame')}"
        return f"reaches {self.end:.10g} s, far past the end at {self.limit:.5g} s"


def likely_unit(spans: Sequence[SpanInRecording]) -> str:
    """Advice that names each unit in which all of `spans` would fit their recordings."""

    def fit_when_divided_by(factor: float) -> bool:
        return all(span.end / factor <= 1.05 * (span.of.seconds or 0) for span in spans)

    units = []
    if not spans[0].in_frames:
        if all(span.start % 60 == span.end % 60 == 0 for span in spans) and fit_when_divided_by(60):
            units.append("minutes:seconds that a spreadsheet took for hours:minutes (type 1:20 as 0:01:20)")
        if all(span.end <= span.of.frames + 1 and span.start % 1 == span.end % 1 == 0 for span in spans):
            units.append("frames (name the columns start_frame and end_frame)")
    elif all(span.end <= 10 * span.of.frames for span in spans):
        units.append("frames of a copy at another rate (give that rate as --data.label_fps)")
    if fit_when_divided_by(1000) and any(span.end > 10 * span.limit for span in spans):
        units.append("milliseconds (name the columns start_ms and end_ms)")
    if not units:
        return "Correct it, or check that the labels are of this very file and that their clock starts with it"
    return f"The times are likely to be {', or '.join(units)}"
