"""Rows that `review` wrote. Somebody has looked at their stretches, and at nothing else of their recordings."""

from jaxtd.annotations.table import BACKGROUND, UNKNOWN
from jaxtd.annotations.tables import names
from jaxtd.annotations.tables.rows import Row
from jaxtd.annotations.tables.table import Table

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
    labelled = {(row.path, row.crop) for row in rows if kinds[row.place] != SUSPECT}
    labelled -= {(row.path, row.crop) for row in rows if kinds[row.place] == UNSURE}
    partial = {(row.path, row.crop): row for row in rows if (row.path, row.crop) not in labelled}
    classes = {row.label for row in rows if not kinds[row.place]}
    no_label = {NOTHING, BACKGROUND} - classes
    return [
        *(row._replace(values=()) if row.label in no_label else row for row in rows),
        *(row._replace(values=(UNKNOWN,), seconds=None, frames=None, subject="") for row in partial.values()),
    ]
