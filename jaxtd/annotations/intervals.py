"""Observations of one recording that are joined, and were coded over different intervals."""

import functools
import math
from collections.abc import Sequence

from jaxtd.annotations.table import Annotation, Span


def joined(rows: list[Annotation]) -> list[Annotation]:
    """Of one recording. Only the time that lies outside every observation's interval stays unknown."""
    if not any(row.is_outside_interval for row in rows):
        return rows
    outside: dict[tuple[str, str], list[Annotation]] = {
        (row.origin.source, row.coder): [] for row in rows if row.coder and row.is_from_player
    }
    for row in rows:
        if row.is_outside_interval:
            outside.setdefault((row.origin.source, row.coder), []).append(row)
    return [row for row in rows if not row.is_outside_interval] + functools.reduce(_in_both, outside.values())


def _in_both(ours: Sequence[Annotation], theirs: Sequence[Annotation]) -> list[Annotation]:
    shared = []
    for one in ours:
        for other in theirs:
            start = max(one.span.start or 0, other.span.start or 0)
            end = min(math.inf if span.end is None else span.end for span in (one.span, other.span))
            if start < end:
                shared.append(one._replace(span=Span(start, None if end == math.inf else end, one.span.in_frames)))
    return shared
