"""What makes annotations contradict one another, whatever format they came from."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from jaxtd.annotations.table import Annotation, LabelType, Span
from jaxtd.errors import counted


def validate(by_clip: Iterable[Sequence[Annotation]], label_type: LabelType) -> list[str]:
    """Refuses contradictions, and returns warnings."""
    repeated = Counter[str]()
    for rows in by_clip:
        if len(rows) == 1:
            continue
        if label_type.is_one_class:
            _refuse_second_class(rows)
            repeated[rows[0].origin.source] += len(rows) - 1
            continue
        _refuse_second_value(rows, label_type)
        refuse_second_split(rows)
    return [f"{source}: an earlier row's clip is repeated in {counted(n, 'row')}." for source, n in repeated.items()]


def _refuse_second_class(rows: Sequence[Annotation]) -> None:
    first = rows[0]
    if other := next((row for row in rows if row.values != first.values), None):
        raise other.origin.error(
            f"{other.file_name} is {other.values[0].name} here and {first.values[0].name} on "
            f"{first.origin.seen_from(other.origin)}, which makes several labels. Keep one.",
        )


def _refuse_second_value(rows: Sequence[Annotation], label_type: LabelType) -> None:
    seen: dict[tuple[str, Span], tuple[float, Annotation]] = {}
    for row in rows:
        for name, value in row.values:
            if math.isnan(value):
                continue
            before, earlier = seen.setdefault((name, row.span), (value, row))
            if value != before:
                fix = "Keep one, or give each row its `frame`." if label_type.per_frame else "Keep one."
                place = earlier.origin.seen_from(row.origin)
                raise row.origin.error(f"{name} of {row.file_name} is {value:g} here and {before:g} on {place}. {fix}")


def refuse_second_split(rows: Sequence[Annotation]) -> None:
    given = [row for row in rows if row.split]
    if other := next((row for row in given if row.split != given[0].split), None):
        raise other.origin.error(
            f"{other.file_name} is in {other.split} here and in {given[0].split} on "
            f"{given[0].origin.seen_from(other.origin)}. A recording stays on one side: give all its rows one split, "
            "or cut the file in two."
        )
