"""Which columns of a plain table say what to predict, and the values of those that hold numbers or 0 and 1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxtd.annotations.table import Asked, Value
from jaxtd.annotations.tables import cells, columns, names
from jaxtd.annotations.tables.columns import WHEN, Roles
from jaxtd.annotations.tables.table import Cells, Column, Table
from jaxtd.errors import JaxtdError, some

_CODES = (-999, -9999, -99999)  # that statistics programs write for a number that is missing


class Targets(NamedTuple):
    """A column for each value. There are none where one column holds the labels."""

    columns: Sequence[Column] = ()
    are_numbers: bool = False  # or else they hold 0 and 1


def named_targets(table: Table, roles: Roles, named: Sequence[Column], asked: Asked) -> Targets:
    """From the columns that task.targets names. A single one joins `roles`, as the column of labels."""
    if len(named) == 1 and not (asked.simplest.several and columns.holds(table, named[0].place, cells.is_flag)):
        roles["label"] = named[0]
        return Targets()
    roles.pop("label", None)
    has_numbers = any(_is_measured(table, column) for column in named)
    return Targets(named, asked.simplest.numbers or has_numbers)


def guessed_targets(table: Table, roles: Roles, asked: Asked) -> Targets:
    """The column of labels comes first, then the columns of 0 and 1, and then those of numbers."""
    label = roles.get("label")
    if label and (asked.simplest.numbers or not _may_be_one_of_many(table, label, asked)):
        return Targets()
    used = {column.place for role, column in roles.items() if role != "label"}
    header = columns.names(table) if table.header else []
    free = [Column(place, header[place]) for place in sorted(table.filled() - used) if place < len(header)]
    free = [column for column in free if not (names.is_position(column.name) or column.name.startswith("column "))]
    flags = [column for column in free if columns.holds(table, column.place, cells.is_flag)]
    numbers = [column for column in free if columns.holds(table, column.place, cells.is_number)]
    if label and not asked.simplest.several:
        # For whole clips, y is the usual name of the class, unless it is one letter among others.
        is_timed = asked.may_be_per_frame and bool(roles.keys() & set(WHEN))
        if not any(flag != label and (is_timed or len(flag.name) == 1) for flag in flags):
            return Targets()
    # A column that is the same throughout tells no clips apart.
    are_flags_idle = not asked.simplest.several and all(len(set(table.column(flag.place))) == 1 for flag in flags)
    is_measured = any(column not in flags for column in numbers) and any(each.numbers for each in asked.label_types)
    if numbers and (not flags or are_numbers_meant(numbers, flags, asked) or (are_flags_idle and is_measured)):
        roles.pop("label", None)
        return Targets(numbers, are_numbers=True)
    if flags:
        roles.pop("label", None)
    else:
        columns.need(table, roles, ("path", "label"))
    return Targets(flags)


def are_numbers_meant(numbers: Sequence[Column], flags: Sequence[Column], asked: Asked) -> bool:
    """Whether the columns of numbers are meant. Several that hold only 0 and 1 are labels, whatever the task."""
    return asked.simplest.numbers and (len(numbers) == 1 or not set(numbers) <= set(flags))


def _may_be_one_of_many(table: Table, label: Column, asked: Asked) -> bool:
    """A column named `gesture` may be one of many that hold 0 and 1."""
    name = names.key(label.name)
    return (
        (asked.simplest.several or name == "y") and name != "label" and columns.holds(table, label.place, cells.is_flag)
    )


def _is_measured(table: Table, column: Column) -> bool:
    return any(cells.is_number(cell) and not cells.is_flag(cell) for cell in set(table.column(column.place)))


def read(table: Table, targets: Targets, notes: list[str]) -> list[tuple[Value, ...]]:
    """Each row's values, one for each column. An empty cell is NaN."""
    written = [table.cells(column) for column in targets.columns]
    spellings = set() if targets.are_numbers else {cells.tidy(text) for own in written for text in set(own.texts)}
    if spellings - {""} == {"-1", "1"} and not table.is_of_runs:
        raise JaxtdError(
            f"{table.name}: the labels' columns hold 1 and -1, but no 0. Write 0 where a label is absent, since -1 "
            "means that nobody looked."
        )
    by_column = list(map(numbers if targets.are_numbers else _flags, written))
    notes += note_on_gaps(table.name, written, by_column, with_counts=not table.is_of_runs)
    return list(zip(*by_column))


def numbers(written: Cells) -> list[Value]:
    parsed = written.parsed(lambda text: math.nan if cells.is_missing(text) else cells.number(text, written.delimiter))
    check_decimals(written)
    # The usual codes for a missing number are that only far below all the other numbers.
    lowest = min((number for number in set(parsed).difference(_CODES) if not math.isnan(number)), default=0)
    codes = {code for code in _CODES if code < 2 * lowest}
    return [Value(written.column, math.nan if number in codes else number) for number in parsed]


def _flags(written: Cells) -> list[Value]:
    return written.parsed(lambda text: Value(written.column, math.nan if cells.is_missing(text) else cells.flag(text)))


def note_on_gaps(
    source: str, written: Sequence[Cells], by_column: Sequence[Sequence[Value]], with_counts: bool
) -> list[str]:
    gaps = {
        own.column: [text for text, (_, value) in zip(own.texts, values) if math.isnan(value)]
        for own, values in zip(written, by_column)
    }
    codes = {f"{cells.number(text, None):g}" for texts in gaps.values() for text in set(texts) if cells.is_number(text)}
    marks = " and ".join(["empty cells", *sorted(codes)])
    counts = [f"{name} ({len(texts):,})" if with_counts else name for name, texts in gaps.items() if texts]
    return [f"{source}: {marks} count as unknown, not as 0: {some(counts, 10)}."] if counts else []


def check_decimals(written: Cells) -> None:
    # Between commas, a number with a comma is checked by itself.
    if written.delimiter != "," and (text := cells.in_thousands(dict.fromkeys(written.texts))):
        raise written.error(
            text,
            f"the mark in {text} could be for decimals or thousands, since the rest of {written.column} has another "
            "for decimals. Write it like the rest, without a mark for thousands.",
        )
