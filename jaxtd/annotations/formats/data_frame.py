"""A pandas data frame with a list's columns. It is read as that list would be, from the working directory."""

import datetime
import sys
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations, Asked, with_notes
from jaxtd.annotations.tables import text
from jaxtd.annotations.tables.table import Table
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError

if TYPE_CHECKING:
    from pandas import DataFrame, Series

NAME = "the data frame"


def is_one(value: object) -> "TypeGuard[DataFrame]":
    """Whoever has one has imported pandas, so it need not be imported here."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def read(frame: "DataFrame", data: DataConfig, asked: Asked) -> Annotations:
    file = LabelFile(NAME, data, asked)
    try:
        annotations = lists.read_table(table_of(frame), file)
    except JaxtdError as error:
        raise with_notes(error, file.notes) from error
    annotations.notes += file.notes
    return annotations


def table_of(frame: "DataFrame") -> Table:
    """Rows are counted from 0, as `iloc` counts them."""
    text.check_rows(NAME, len(frame))
    if frame.empty:
        raise JaxtdError("The data frame is empty. Give one with the columns path and label, and a row for each clip.")
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    rows = zip(*(_cells(column) for _, column in frame.items()))
    return Table(NAME, tuple(str(name).strip() for name in frame.columns), unit="row").fill(enumerate(rows))


def _cells(column: "Series") -> list[str]:
    is_missing = column.isna()
    # One missing cell makes pandas turn a column's whole numbers into fractions.
    if column.dtype.kind == "f" and is_missing.any() and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return ["" if missing else _cell(value, column.name) for value, missing in zip(column, is_missing)]


def _cell(value: object, column: object) -> str:
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise JaxtdError(
            f"The data frame's column {column} holds arrays, and a list names files. Give the arrays and the labels "
            f"apart, as in Classifier().fit(frame[{column!r}], labels)."
        )
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return ";".join(sorted(map(str, value)))
    return str(value.total_seconds() if isinstance(value, datetime.timedelta) else value).strip()
