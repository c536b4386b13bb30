"""The values of columns that hold numbers, or 0 and 1."""

import math
from collections.abc import Sequence

from jaxtd.annotations.table import Value
from jaxtd.annotations.tables import cells
from jaxtd.annotations.tables.table import Cells, Table
from jaxtd.annotations.tables.targets import Targets
from jaxtd.errors import JaxtdError, some

_CODES = (-999, -9999, -99999)  # that statistics programs write for a number that is missing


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
    if bare := cells.without_unit(distinct := dict.fromkeys(written.texts)):
        if other := next((text for text in distinct if text not in bare and not cells.is_missing(text)), None):
            raise written.error(other, f"{other!r} is not written like {next(iter(bare))!r}. Give all in one unit.")
        written = written._replace(texts=[bare.get(text, text) for text in written.texts])
    parsed = written.parsed(lambda text: math.nan if cells.is_missing(text) else cells.number(text, written.delimiter))
    check_decimals(written)
    # The usual codes for a missing number are that only far below all the other numbers.
    lowest = min((number for number in set(parsed).difference(_CODES) if not math.isnan(number)), default=0)
    codes = {code for code in _CODES if code < 2 * lowest}
    return [Value(written.column, math.nan if number in codes else number) for number in parsed]


def _flags(written: Cells) -> list[Value]:
    spellings = set(written.texts) - {""}
    if spellings and spellings <= cells.TICKS:  # A tick has no opposite but an empty cell.
        return written.parsed(lambda text: Value(written.column, float(bool(text))))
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
