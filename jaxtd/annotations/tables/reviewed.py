"""Rows that `review` wrote. Somebody has looked at their stretches, and at nothing else of their recordings."""

from collections import defaultdict

from jaxtd.annotations.table import BACKGROUND, UNKNOWN
from jaxtd.annotations.tables import names
from jaxtd.annotations.tables.rows import Row
from jaxtd.annotations.tables.table import Table
from jaxtd.config.settings import Box

KIND = "kind"  # the column that marks them
SUSPECT = "suspect"  # a stretch of a labelled recording
UNSURE = "unsure"  # a stretch of a recording that has no labels
NOTHING = "nothing"  # as a stretch's label


def with_the_rest_unknown(table: Table, rows: list[Row]) -> list[Row]:
    """With an unknown row for each recording of which the list holds only such stretches."""
    header = list(map(names.key, table.header or ()))
    kinds = table.column(header.index(KIND)) if KIND in header else []
    if not {SUSPECT, UNSURE}.intersection(kinds):
        return rows
    kinds_of: dict[tuple[str, Box | None], set[str]] = defaultdict(set)
    for row in rows:
        kinds_of[row.path, row.crop].add(kinds[row.place])
    partial = {(row.path, row.crop): row for row in rows if _is_partial(kinds_of[row.path, row.crop])}
    classes = {row.label for row in rows if not kinds[row.place]}
    no_label = {NOTHING, BACKGROUND} - classes
    return [
        *(row._replace(values=()) if row.label in no_label else row for row in rows),
        *(row._replace(values=(UNKNOWN,), seconds=None, frames=None, subject="") for row in partial.values()),
    ]


def _is_partial(kinds: set[str]) -> bool:
    """Whether a recording had no labels when it was reviewed, or has none of its own in this list."""
    return UNSURE in kinds or kinds == {SUSPECT}
