"""From a clip's annotations to its targets: a number for each name, for the clip or for each frame. NaN is unknown."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import ROUNDING, WHOLE, Annotation, LabelType, Span
from jaxtd.errors import JaxtdError, some


class FrameTimes(NamedTuple):
    """A recording's frames, or those that the model sees, in order."""

    numbers: np.ndarray
    times: np.ndarray | None  # seconds, where there are timestamps

    def within(self, span: Span) -> slice:
        """The frames that `span` covers. A point in time, or a span between two frames, has the nearest."""
        if span.start is None and span.end is None:
            return slice(None)
        along = self.numbers if span.in_frames else self.times
        if along is None:
            raise JaxtdError(
                "its labels are in seconds, but it has no timestamps. Give start_frame and end_frame instead."
            )
        start = span.start or 0
        end = np.inf if span.end is None else span.end
        slack = 0 if span.in_frames else ROUNDING
        first, after = along.searchsorted([start - slack, end + 1 if span.in_frames else end - slack]).tolist()
        if first < after or span.in_frames:
            return slice(first, after)
        nearest = min(range(max(first - 1, 0), min(first + 1, len(along))), key=lambda n: abs(along[n] - start))
        is_past = first == len(along) and len(along) > 1 and start > 2 * along[-1] - along[-2]
        return slice(0) if is_past else slice(nearest, nearest + 1)

    def select(self, positions: np.ndarray) -> "FrameTimes":
        return FrameTimes(self.numbers[positions], None if self.times is None else self.times[positions])

    def places(self) -> Iterator[tuple[int, float | None]]:
        times = [None] * len(self.numbers) if self.times is None else self.times.round(4).tolist()
        return zip(self.numbers.tolist(), times)

    def edges(self, in_seconds: bool = True) -> np.ndarray:
        """Where each begins, and where the last ends: in seconds if there are any, and otherwise in frames."""
        along = self.axis()[0] if in_seconds else self.numbers
        return np.append(along, 2 * along[-1] - along[-2] if len(along) > 1 else along[0] + 1)

    def axis(self) -> tuple[np.ndarray, str]:
        return (self.numbers, "frames") if self.times is None else (self.times, "seconds")


ONE_ROW = FrameTimes(np.zeros(1, int), None)  # stands for a whole clip


def check_known(clips: Iterable[Clip], names: Sequence[str]) -> None:
    if unknown := sorted({value.name for clip in clips for value in clip.values} - {"", *names}):
        raise JaxtdError(f"The run does not know the label {some(unknown)}. It predicts {some(names, 10)}.")


def to_targets(
    clip: Clip, column_of: Mapping[str, int], label_type: LabelType, frames: FrameTimes = ONE_ROW
) -> Float[np.ndarray, "frames names"]:
    """`column_of` gives each name's place. A row that is unknown wins over those that it overlaps."""
    targets = np.full((len(frames.numbers), len(column_of)), np.nan, np.float32)
    labels = [row for row in clip.annotations if not row.is_correction]
    cells = [(frames.within(row.span), row) for row in labels if not row.is_for_the_rest]
    if not label_type.numbers:
        _fill_absent(targets, cells, column_of, label_type.several)
    if len(cells) < len(labels):
        is_covered = np.zeros(len(targets), bool)
        for rows, row in cells:
            is_covered[rows] |= bool(row.values) or row.span != WHOLE
        targets[~is_covered] = np.nan
    said = [(rows, row.span, name, value) for rows, row in cells for name, value in row.values]
    for rows, _, name, value in sorted(said, key=lambda each: _weight(each[1], each[3], label_type)):
        targets[rows, column_of.get(name, slice(None))] = value
    for rows, row in cells:
        if row.is_unknown and frames is not ONE_ROW:
            targets[rows] = np.nan
    corrections = [(frames.within(row.span), row) for row in clip.annotations if row.is_correction]
    _correct(targets, corrections, column_of, label_type)
    return targets


def _correct(
    targets: np.ndarray, cells: Sequence[tuple[slice, Annotation]], column_of: Mapping[str, int], label_type: LabelType
) -> None:
    """Where corrections overlap, the later row holds, unless labels may apply together."""
    for rows, _ in cells if label_type.several else ():
        targets[rows] = 0
    for rows, row in cells:
        if not (label_type.several or label_type.numbers):
            targets[rows] = 0
        for name, value in row.values:
            targets[rows, column_of.get(name, slice(None))] = value


def _weight(span: Span, value: float, label_type: LabelType) -> tuple[float, ...]:
    """Which value holds where rows meet, whatever their order: a label over its absence, and of numbers the later."""
    if math.isnan(value):  # An empty cell only lacks what another row may give.
        return ()
    return (span.start or 0, value) if label_type.numbers else (value,)


def _fill_absent(
    targets: np.ndarray, cells: Sequence[tuple[slice, Annotation]], column_of: Mapping[str, int], several: bool
) -> None:
    """A label is absent wherever it was looked for, until a row says otherwise."""
    observed: dict[str, np.ndarray] = {}
    columns: dict[str, set[int]] = defaultdict(set)
    for rows, row in cells:
        if (source := row.origin.source) not in observed:
            observed[source] = np.full(len(targets), not row.is_frame_label)
        observed[source][rows] = True
        columns[source].update(column_of[name] for name, _ in row.values if name)
    for source, frames in observed.items():
        targets[np.ix_(frames, np.array(sorted(columns[source]), int))] = 0
    # A value of 0 comes from a column for each label, and then a label without a column is unknown.
    if not (several and any(value == 0 for _, row in cells for _, value in row.values)):
        targets[np.all([np.ones(len(targets), bool), *observed.values()], 0)] = 0


def one_hot(targets: np.ndarray, classes: int) -> Float[np.ndarray, "rows names"]:
    """A number for each name, also where the targets are the classes' numbers."""
    return (targets[:, None] == np.arange(classes)).astype(np.float32) if targets.ndim == 1 else targets
