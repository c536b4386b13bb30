"""Rows that `review` wrote. Somebody has looked at their stretches, and at nothing else of their recordings."""

from collections import defaultdict

from jaxtd.annotations.table import BACKGROUND, Annotation
from jaxtd.annotations.tables import names
from jaxtd.annotations.tables.table import Table

KIND = "kind"  # the column that marks them
SUSPECT = "suspect"  # a stretch of a labelled recording
UNSURE = "unsure"  # a stretch of a recording that has no labels
NOTHING = "nothing"  # as a stretch's label


def with_the_rest_unknown(table: Table, rows: list[Annotation]) -> list[Annotation]:
    """With an unknown row for each recording of which the list holds only such stretches."""
    header = list(map(names.key, table.header or ()))
    kinds = table.column(header.index(KIND)) if KIND in header else []
    if not {SUSPECT, UNSURE}.intersection(kinds):
        return rows
    kinds_of: dict[str, set[str]] = defaultdict(set)
    for row, kind in zip(rows, kinds):
        kinds_of[row.media.name].add(kind)
    partial = {row.media.name: row for row in rows if _is_partial(kinds_of[row.media.name])}
    no_label = {NOTHING, BACKGROUND} - {row.cell.text for row, kind in zip(rows, kinds) if row.cell and not kind}
    return [
        *(row._replace(values=(), cell=None) if row.cell and row.cell.text in no_label else row for row in rows),
        *(row.for_the_rest() for row in partial.values()),
    ]


def _is_partial(kinds: set[str]) -> bool:
    """Whether a recording had no labels when it was reviewed, or has none of its own in this list."""
    return UNSURE in kinds or kinds == {SUSPECT}
