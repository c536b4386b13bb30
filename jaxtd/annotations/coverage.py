"""What the time between a recording's rows means: that nothing happened, or that nobody looked.

A list of events speaks of the whole of each recording. A list whose labels fill their recordings has no such time, so
a recording of which it labels only a part is unknown elsewhere.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from jaxtd.annotations.table import WHOLE, Annotation, Period, gaps
from jaxtd.errors import BadClip, some
from jaxtd.media.timeline import Duration, Media

_SLIPS = 0.005  # the share of all frames that may lie between spans which are meant to touch
_FULL = 0.98  # of a recording, for its labels to fill it
_MOST = 2 / 3  # of a list's labelled time, which must lie in such recordings
_MEASURED = 3  # of the recordings that look full. Measuring one means reading its file
_USUAL_RATE = 30  # for comparing rows in frames with rows in seconds, before any file is read


class _Cover(NamedTuple):
    """Of one recording, in frames."""

    covered: float
    total: float
    has_changes: bool  # from one label to another. One label throughout may be an event that was cut out

    @property
    def is_full(self) -> bool:
        return self.covered >= _FULL * self.total


def leave_gaps(recordings: Sequence[tuple[Sequence[Annotation], Duration]]) -> bool:
    """Whether there are frames that were looked at and have no label, beyond the few that slips leave."""
    if any(row.is_frame_label and not row.values for rows, _ in recordings for row in rows):
        return True
    covers = [_cover(rows, duration) for rows, duration in recordings]
    if _are_filled(covers) and not any(_says_nothing_happens(rows) for rows, _ in recordings):
        return False
    return sum(cover.total - cover.covered for cover in covers) > _SLIPS * sum(cover.total for cover in covers)


def mark_partly_labelled(recordings: Sequence[list[Annotation]]) -> list[str]:
    """Where labels fill their recordings, the rest of any other becomes unknown. Returns a warning that names those."""
    if any(map(_says_nothing_happens, recordings)):
        return []
    by_rows = [_cover(rows, None) for rows in recordings]
    if not _are_filled(by_rows):
        return []
    usual = statistics.median(cover.total for cover in by_rows if cover.is_full and cover.has_changes)
    full: list[list[Annotation]] = []
    doubtful: list[list[Annotation]] = []
    for rows, cover in zip(recordings, by_rows):
        if cover.is_full and cover.has_changes and cover.total >= usual / 2:
            full.append(rows)
        elif not is_said_of_all(rows):
            doubtful.append(rows)
    sample = sorted(full, key=lambda rows: rows[0].media.name)[:_MEASURED]
    if not doubtful or 2 * sum(map(_fill_their_recording, sample)) <= len(sample):
        return []
    partial = [rows for rows in doubtful if not _fill_their_recording(rows)]
    for rows in partial:
        rows.append(rows[0].for_the_rest())
    if not partial:
        return []
    return [
        f"the labels fill the other recordings, but only a part of {some([rows[0].media.name for rows in partial])}, "
        "so the rest is unknown. To train on it as background, give --task.background true."
    ]


def fill_recordings(recordings: Sequence[Sequence[Annotation]]) -> bool:
    """Whether the labels leave no time between them, as far as their rows show."""
    return _are_filled([_cover(rows, None) for rows in recordings])


def duration_of(media: Media) -> Duration | None:
    """None for a bad clip, which is reported when the clips are examined."""
    try:
        return media.timeline().duration
    except BadClip:
        return None


def _fill_their_recording(rows: Sequence[Annotation]) -> bool:
    duration = duration_of(rows[0].media)
    return duration is not None and _cover(rows, duration).is_full


def _are_filled(covers: Sequence[_Cover]) -> bool:
    """Whether, as a rule, one label follows another from a recording's start to its end."""
    full = [cover.covered for cover in covers if cover.is_full and cover.has_changes]
    partial = [cover.covered for cover in covers if not cover.is_full]
    return len(full) > 1 and sum(full) >= _MOST * sum(full + partial)


def _says_nothing_happens(rows: Sequence[Annotation]) -> bool:
    return all(not row.values and row.span == WHOLE for row in rows)


def is_said_of_all(rows: Sequence[Annotation]) -> bool:
    """Whether the rows themselves say that what lies between them is unknown."""
    return all(row.is_frame_label for row in rows) or any(row.is_for_the_rest for row in rows)


def _cover(rows: Sequence[Annotation], duration: Duration | None) -> _Cover:
    """Without a duration, the recording ends where its rows do."""
    rate = _USUAL_RATE if duration is None else duration.frames / duration.seconds if duration.seconds else 1
    periods = []
    for span in (row.span for row in rows if row.values):
        start, end = span.period
        periods.append(Period(start, end) if span.in_frames else Period(start * rate, end * rate))
    last = max((bound for period in periods for bound in period if bound < math.inf), default=0)
    total = last if duration is None else duration.frames
    if is_said_of_all(rows):
        return _Cover(total, total, False)
    uncovered = sum(end - start for start, end in gaps(periods, total) if end - start > 1.01 or not periods)
    labels = {name for row in rows for name, value in row.values if value == 1}
    is_under_one_row = any(min(end, total) - start >= _FULL * total for start, end in periods)
    return _Cover(total - uncovered, total, len(labels) > 1 and not is_under_one_row)
