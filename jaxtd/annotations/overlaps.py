"""Classes that share frames, where a frame has one class. A slip makes them unknown; more means several labels."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxtd.annotations import clock
from jaxtd.annotations.table import ROUNDING, UNKNOWN, Annotation, Span, grouped
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.media.spans import file_of

# An overlap is brief up to any of these. The share is of the shorter bout.
_BRIEF_FRAMES = 8
_BRIEF_SECONDS = 0.5
_BRIEF_SHARE = 0.05
# Bouts may run briefly into one another. Other overlaps are slips in at most one of so many bouts of a label.
_BOUTS_FOR_A_BRIEF_ONE = 4
_BOUTS_FOR_A_LONG_ONE = 50
_HABIT = 3  # From so many overlaps on, a label that has one in most of its bouts has them on purpose.
_FRAME_SECONDS = 0.1  # at most


@dataclass(eq=False)
class _Bout:
    """One subject's rows of one label that touch."""

    label: str
    start: float
    after: float
    rows: list[Annotation]

    def row_at(self, time: float) -> Annotation:
        return next((row for row in self.rows if row.span.period.end > time), self.rows[-1])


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

    @property
    def is_one_frame(self) -> bool:
        """As where a list leaves each span's end out, or rounds its times."""
        return self.length <= (1 if self.in_frames else _FRAME_SECONDS) + ROUNDING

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
        place = self.earlier.row_at(self.later.start).origin.seen_from(self.later.rows[0].origin)
        return f"{self.later.label} overlaps {self.earlier.label} on {place}"

    def with_place(self) -> str:
        row = self.later.rows[0]
        where = f"frame {self.later.start:.0f}" if self.in_frames else f"{self.later.start:g} s"
        length = counted(int(self.length), "frame") if self.in_frames else f"{self.length:.3g} s"
        return str(row.origin.error(f"{self.in_words()}, for {length} from {where} of {row.file_name}"))

    def refusal(self) -> JaxtdError:
        row = self.later.rows[0]
        problem = f"{self.in_words()}, so a frame of {row.file_name} has several labels."
        fix = "They are of different subjects." if self.are_of_two_subjects else "Keep one."
        return row.origin.error(f"{problem} {fix}")


def settle(recordings: Sequence[list[Annotation]]) -> list[str]:
    """Adds an unknown row for each slip, and returns a warning that names them. Refuses real overlaps."""
    bouts = Counter[str]()
    slips: list[tuple[list[Annotation], _Overlap]] = []
    for rows in recordings:
        recordings_bouts = _bouts(rows)
        bouts.update(bout.label for bout in recordings_bouts)
        for overlap in _overlaps(recordings_bouts):
            if not overlap.are_of_two_subjects:
                slips.append((rows, overlap))
            elif not (overlap.in_frames and overlap.length == 1):  # Many lists leave a span's end out.
                raise overlap.refusal()
    if real := _real([overlap for _, overlap in slips], bouts):
        raise max(real, key=_Overlap.bouts_needed).refusal()
    for rows, overlap in slips:
        rows.append(overlap.unknown_row())
    return _notes([overlap for _, overlap in slips])


def _real(overlaps: Sequence[_Overlap], bouts: Counter[str]) -> list[_Overlap]:
    """Those that are too long or too regular to be slips. `bouts` counts those of each label."""
    needed = Counter[str]()
    for overlap in overlaps:
        needed[overlap.shorter.label] += overlap.bouts_needed()
    overlapping = Counter(bout.label for bout in {each.shorter for each in overlaps if not each.is_one_frame})
    labels = {label for label in needed if needed[label] > bouts[label]}
    labels |= {label for label, count in overlapping.items() if count >= _HABIT and 2 * count > bouts[label]}
    return [overlap for overlap in overlaps if overlap.shorter.label in labels]


def unknown_slips(recordings: Sequence[Sequence[Annotation]]) -> tuple[list[list[Annotation]], list[str]]:
    """Where labels may overlap: each recording's unknown rows, and a warning.

    Each subject of each recording is judged by itself, so that its figures do not depend on the rest of the list.
    """
    slips = [[slip for rows in _by_subject(recording) for slip in _slips_of(rows)] for recording in recordings]
    fix = "If these can happen at once, give --task.kind multilabel."
    notes = [f"{note} {fix}" for note in _notes([slip for of_recording in slips for slip in of_recording])]
    return [[slip.unknown_row() for slip in of_recording] for of_recording in slips], notes


def _by_subject(rows: Sequence[Annotation]) -> list[list[Annotation]]:
    """Without point events, which take no time."""
    return list(grouped((row for row in rows if not row.span.is_point), lambda row: row.subject).values())


def _slips_of(rows: Sequence[Annotation]) -> list[_Overlap]:
    """There are none if some of the overlaps are real."""
    if any(sum(value == 1 for _, value in row.values) > 1 for row in rows):
        return []
    bouts = _bouts(rows)
    overlaps = list(_overlaps(bouts))
    return [] if _real(overlaps, Counter(bout.label for bout in bouts)) else overlaps


def _notes(slips: Sequence[_Overlap]) -> list[str]:
    if not slips:
        return []
    places = some([overlap.with_place() for overlap in slips], 5)
    return [f"frames with two classes count as unknown, in {counted(len(slips), 'place')}: {places}."]


def _bouts(rows: Sequence[Annotation]) -> list[_Bout]:
    """In order. They are in both units only if the recording cannot say how long a frame is."""
    if len({row.span.in_frames for row in rows}) > 1 and (player := clock.of(file_of(rows[0].media).name)):
        rows = [
            row._replace(span=clock.in_seconds(row.span, player.rate)) if row.span.in_frames else row for row in rows
        ]
    bouts = []
    latest: dict[tuple[str, str, bool], _Bout] = {}
    for row in sorted(rows, key=lambda row: row.span.period):
        start, after = row.span.period
        for label in (name for name, value in row.values if value == 1):
            key = label, row.subject, row.span.in_frames
            if key in latest and start <= latest[key].after:
                latest[key].after = max(latest[key].after, after)
                latest[key].rows.append(row)
            else:
                latest[key] = _Bout(label, start, after, [row])
                bouts.append(latest[key])
    return sorted(bouts, key=lambda bout: (bout.start, -bout.after, bout.label))


def _overlaps(bouts: Sequence[_Bout]) -> Iterator[_Overlap]:
    for of_one_unit in grouped(bouts, lambda bout: bout.rows[0].span.in_frames).values():
        going: list[_Bout] = []
        for bout in of_one_unit:
            going = [other for other in going if bout.start < other.after - ROUNDING or bout.start == other.start]
            yield from (_Overlap(other, bout) for other in going if other.label != bout.label)
            going.append(bout)
