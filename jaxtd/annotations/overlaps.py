"""Classes that share frames, where a frame has one class. A slip makes them unknown; more means several labels."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxtd.annotations import clock
from jaxtd.annotations.table import ROUNDING, UNKNOWN, Annotation, Span, WrongTask
from jaxtd.errors import JaxtdError, counted, some

# An overlap is brief up to any of these. The share is of the shorter bout.
_BRIEF_FRAMES = 8
_BRIEF_SECONDS = 0.5
_BRIEF_SHARE = 0.05
# Bouts may always run briefly into one another. Other overlaps are slips in at most one of so many bouts of a label.
_BOUTS_FOR_A_BRIEF_ONE = 4
_BOUTS_FOR_A_LONG_ONE = 50


@dataclass(eq=False)
class _Bout:
    """One subject's rows of one label that touch."""

    label: str
    start: float
    after: float
    rows: list[Annotation]

    def row_at(self, time: float) -> Annotation:
        return next((row for row in self.rows if _bounds(row.span)[1] > time), self.rows[-1])


class _Overlap(NamedTuple):
    earlier: _Bout
    later: _Bout

    @property
    def length(self) -> float:
        return min(self.earlier.after, self.later.after) - self.later.start

    @property
    def shorter(self) -> _Bout:
        return min(self, key=lambda bout: bout.after - bout.start)

    @property
    def in_frames(self) -> bool:
        return self.later.rows[0].span.in_frames

    @property
    def are_of_two_subjects(self) -> bool:
        return self.earlier.rows[0].subject != self.later.rows[0].subject

    def bouts_needed(self) -> int:
        """How many bouts its label must have for this to be a slip."""
        bout = self.shorter.after - self.shorter.start
        # Rows with a time for each frame do not touch, so the length of what they share is not known.
        if math.isinf(self.length) or (not bout and self.shorter.rows[0].is_frame_label):
            return _BOUTS_FOR_A_LONG_ONE
        if self.length > max(_BRIEF_FRAMES if self.in_frames else _BRIEF_SECONDS, _BRIEF_SHARE * bout) + ROUNDING:
            return _BOUTS_FOR_A_LONG_ONE
        is_touch = self.in_frames and self.length == 1 < bout
        return 0 if is_touch or 2 * self.length < bout else _BOUTS_FOR_A_BRIEF_ONE

    def unknown_row(self) -> Annotation:
        end = min(self.earlier.after, self.later.after) - self.in_frames
        span = Span(self.later.start, None if math.isinf(end) else end, self.in_frames)
        return self.later.rows[0]._replace(values=(UNKNOWN,), span=span)

    def in_words(self) -> str:
        earlier = self.earlier.row_at(self.later.start).origin
        elsewhere = "" if earlier.source == self.later.rows[0].origin.source else f" of {earlier.source}"
        return f"{self.later.label} overlaps {self.earlier.label} on {earlier.place}{elsewhere}"

    def with_place(self) -> str:
        row = self.later.rows[0]
        where = f"frame {self.later.start:.0f}" if self.in_frames else f"{self.later.start:g} s"
        length = counted(int(self.length), "frame") if self.in_frames else f"{self.length:.3g} s"
        return str(row.origin.error(f"{self.in_words()}, for {length} from {where} of {_file(row)}"))

    def refusal(self) -> JaxtdError:
        row = self.later.rows[0]
        problem = f"{self.in_words()}, so a frame of {_file(row)} has several labels."
        fix = "They are of different subjects." if self.are_of_two_subjects else "Keep one."
        return row.origin.error(f"{problem} {fix}", WrongTask)


def settle(recordings: Sequence[list[Annotation]]) -> list[str]:
    """Adds an unknown row for each slip, and returns a warning that names them. Refuses real overlaps."""
    bouts = Counter[str]()
    slips: list[tuple[list[Annotation], _Overlap]] = []
    for rows in recordings:
        for same_unit in _bouts(rows):
            bouts.update(bout.label for bout in same_unit)
            for overlap in _overlaps(same_unit):
                if not overlap.are_of_two_subjects:
                    slips.append((rows, overlap))
                elif not (overlap.in_frames and overlap.length == 1):  # many lists leave a span's end out
                    raise overlap.refusal()
    needed = Counter[str]()
    for _, overlap in slips:
        needed[overlap.shorter.label] += overlap.bouts_needed()
    if real := [overlap for _, overlap in slips if needed[overlap.shorter.label] > bouts[overlap.shorter.label]]:
        raise max(real, key=_Overlap.bouts_needed).refusal()
    for rows, overlap in slips:
        rows.append(overlap.unknown_row())
    if not slips:
        return []
    places = some([overlap.with_place() for _, overlap in slips], 5)
    return [f"frames with two classes count as unknown, in {counted(len(slips), 'place')}: {places}."]


def unknown_slips(recordings: Sequence[Sequence[Annotation]]) -> tuple[list[list[Annotation]], list[str]]:
    """Where labels may overlap: each recording's unknown rows, and a warning. There are none if some overlaps are real.

    Subjects do not exclude one another, and a point takes no time.
    """
    found: list[list[Annotation]] = [[] for _ in recordings]
    by_subject: dict[tuple[int, str], list[Annotation]] = defaultdict(list)
    for number, rows in enumerate(recordings):
        for row in rows:
            if sum(value == 1 for _, value in row.values) > 1:
                return found, []
            if row.span.in_frames or row.span.end is None or row.span.start != row.span.end:
                by_subject[number, row.subject].append(row)
    counts = list(map(len, by_subject.values()))
    try:
        notes = settle(list(by_subject.values()))
    except WrongTask:
        return found, []
    for ((number, _), own), count in zip(by_subject.items(), counts):
        found[number] += own[count:]
    return found, notes


def _file(row: Annotation) -> str:
    return os.path.basename(row.media.name)


def _bounds(span: Span) -> tuple[float, float]:
    return span.start or 0, math.inf if span.end is None else span.end + span.in_frames


def _bouts(rows: Sequence[Annotation]) -> list[list[_Bout]]:
    """In order, for each unit. There are two only if the recording cannot say how long a frame is."""
    if len({row.span.in_frames for row in rows}) > 1 and (own := clock.of(rows[0].media.name)):
        rows = [row._replace(span=clock.in_seconds(row.span, own.rate)) if row.span.in_frames else row for row in rows]
    by_unit: dict[bool, list[_Bout]] = defaultdict(list)
    latest: dict[tuple[str, str, bool], _Bout] = {}
    for row in sorted(rows, key=lambda row: _bounds(row.span)):
        start, after = _bounds(row.span)
        for label in (name for name, value in row.values if value == 1):
            key = label, row.subject, row.span.in_frames
            if key in latest and start <= latest[key].after:
                latest[key].after = max(latest[key].after, after)
                latest[key].rows.append(row)
            else:
                latest[key] = _Bout(label, start, after, [row])
                by_unit[row.span.in_frames].append(latest[key])
    return [sorted(each, key=lambda bout: (bout.start, -bout.after, bout.label)) for each in by_unit.values()]


def _overlaps(bouts: Sequence[_Bout]) -> Iterator[_Overlap]:
    going: list[_Bout] = []
    for bout in bouts:
        going = [other for other in going if bout.start < other.after - ROUNDING or bout.start == other.start]
        yield from (_Overlap(other, bout) for other in going if other.label != bout.label)
        going.append(bout)
