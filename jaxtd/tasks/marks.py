"""What data says about a clip, before a task turns it into targets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jaxtd.errors import JaxtdError

_ROUNDING = 1e-3  # seconds: lists give times to the millisecond


class Mark(NamedTuple):
    """One statement about a clip, or about a part of it."""

    name: str  # a label, or a column of numbers; "" with a value of NaN leaves every target unknown
    value: float = 1.0  # for a label, 1 if present and 0 if absent. NaN: the cell was empty
    # Seconds from start to before end, or frames from 0 with both included. None is open, and a point has start = end.
    start: float | None = None
    end: float | None = None
    in_frames: bool = False


class Wanted(NamedTuple):
    """How a task needs the data's labels read. The default is one class for a clip, in the clip's `label`."""

    several: bool = False  # labels may apply together
    numbers: bool = False  # values are measurements
    per_frame: bool = False  # a clip is a whole recording, and rows mark its parts
    columns: tuple[str, ...] = ()  # to read in place of the label's

    @property
    def marks(self) -> bool:
        return self.several or self.numbers or self.per_frame


class Labelled(Protocol):
    @property
    def label(self) -> str: ...

    @property
    def marks(self) -> tuple[Mark, ...]: ...


class Frames(NamedTuple):
    """A recording's frames, or those that the model sees, in order."""

    numbers: np.ndarray
    times: np.ndarray | None  # seconds, where there are timestamps

    def within(self, mark: Mark) -> slice:
        """The frames that `mark` covers. A point in time, or a span between two frames, has the nearest."""
        if mark.start is None and mark.end is None:
            return slice(None)
        along = self.numbers if mark.in_frames else self.times
        if along is None:
            raise JaxtdError(
                "its labels are in seconds, but it has no timestamps. Give start_frame and end_frame instead."
            )
        start, end = mark.start or 0, np.inf if mark.end is None else mark.end
        slack = 0 if mark.in_frames else _ROUNDING
        first, after = along.searchsorted([start - slack, end + 1 if mark.in_frames else end - slack]).tolist()
        if first < after or mark.in_frames:
            return slice(first, after)
        nearest = min(range(max(first - 1, 0), min(first + 1, len(along))), key=lambda n: abs(along[n] - start))
        is_past = first == len(along) and len(along) > 1 and start > 2 * along[-1] - along[-2]
        return slice(0) if is_past else slice(nearest, nearest + 1)

    def select(self, positions: np.ndarray) -> "Frames":
        return Frames(self.numbers[positions], None if self.times is None else self.times[positions])

    def places(self) -> Iterator[tuple[int, float | None]]:
        times = [None] * len(self.numbers) if self.times is None else self.times.round(4).tolist()
        return zip(self.numbers.tolist(), times)

    def axis(self) -> tuple[np.ndarray, str]:
        return (self.numbers, "frames") if self.times is None else (self.times, "seconds")


class Original(NamedTuple):
    """All of a recording's own frames, with their targets."""

    frames: Frames
    targets: np.ndarray


class Scored(NamedTuple):
    path: str
    frames: Frames | None = None  # where each has a target
    original: Original | None = None  # where those are at another rate than the recording's


def rows_of(scored: Sequence[Scored]) -> list[slice]:
    """Each clip's, among the rows of all."""
    ends = np.cumsum([len(one.frames.numbers) if one.frames else 1 for one in scored]).tolist()
    return list(map(slice, [0, *ends], ends))
