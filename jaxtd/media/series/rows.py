"""The rows of a table of text, a block at a time. Arrow parses them, and what it refuses is looked at line by line."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxtd.errors import BadClip
from jaxtd.media.series.header import MISSING, Header, cells_of, is_comment, lines_of, tidied
from jaxtd.media.series.kinds import Kinds
from jaxtd.media.series.record import MOST_FRAMES, VALUES_AT_ONCE

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_MOST_LINES = 8192  # in a block
_SUMMARY = re.compile(r'(?i)"?(total|sum|average)"?[,;\t]')  # a spreadsheet's last row
_SPELLINGS = {spell(cell) for cell in MISSING for spell in (str.lower, str.upper, str.title)}
_SPELLINGS |= {"NaN", "-NaN", "<NA>", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
_NULLS = [*_SPELLINGS, *(f" {cell}" for cell in _SPELLINGS)]
LineNumbers = Int[np.ndarray, " rows"]  # from 1


class Block(NamedTuple):
    lines: LineNumbers
    numbers: Float[np.ndarray, "rows columns"]
    texts: dict[int, "pd.Series"]  # by their columns' places. A missing cell is empty


class Rows:
    def __init__(self, header: Header, kinds: Kinds) -> None:
        self._header = header
        self._width = len(header.names)
        self._delimiter = header.delimiter or " "
        self._numbers = kinds.numbers
        self._texts = sorted({*kinds.words, *kinds.dates, *kinds.pictures})
        self._keys = {*kinds.counters, *kinds.clocks, *self._texts}
        self._is_keyed = bool(kinds.counters or kinds.clocks or kinds.dates)
        written = "".join(cell for place in self._numbers for cell in header.cells[place])
        self._decimal = "," if "," in written and "." not in written else "."

    def __iter__(self) -> Iterator[Block]:
        end: tuple[LineNumbers, list[str]] = np.zeros(0, np.int32), []
        for (numbered, lines), (_, following) in itertools.pairwise(itertools.chain(self._lines(), [end])):
            if numbered[-1] > MOST_FRAMES:
                raise BadClip(self._header.path, f"it is past the limit of {MOST_FRAMES:,} frames")
            count = len(lines) - bool(not following and _SUMMARY.match(lines[-1]))
            if count:
                yield self._block(numbered[:count], lines[:count])

    def _lines(self) -> Iterator[tuple[LineNumbers, list[str]]]:
        """Those that are rows, with their numbers."""
        header = self._header
        size = min(VALUES_AT_ONCE // self._width, _MOST_LINES)
        waiting: list[int] = []
        with lines_of(header.path, header.encoding) as text:
            below = itertools.islice(text, header.above, None)
            for first in itertools.count(header.above + 1, size):
                if not (lines := list(itertools.islice(below, size))):
                    return
                if not waiting and {line[0] for line in lines}.isdisjoint(f' \t\n"#{self._delimiter}'):
                    yield np.arange(first, first + len(lines), dtype=np.int32), lines
                elif rows := dict(self._rows_among(lines, first, waiting)):
                    yield np.fromiter(rows, np.int32), list(rows.values())

    def _rows_among(self, lines: list[str], first: int, waiting: list[int]) -> Iterator[tuple[int, str]]:
        """A row of empty cells is a missing frame, unless rows say their frames. It is `waiting` until one follows."""
        blank = f' \t\n"{self._delimiter}'
        missing = self._delimiter.join(["nan"] * self._width) + "\n"
        for number, line in enumerate(lines, first):
            if not line.strip(blank):
                is_row = self._width == 1 or bool(self._header.delimiter and self._delimiter in line)
                waiting += [number] * (is_row and not self._is_keyed)
            elif not is_comment(line):
                yield from ((earlier, missing) for earlier in waiting)
                waiting.clear()
                yield number, line

    def _block(self, numbered: LineNumbers, lines: list[str]) -> Block:
        table = self._parsed(lines, "float64")
        if table is None:
            lines = [self._of_full_width(number, line) for number, line in zip(numbered.tolist(), lines)]
            table = self._parsed(lines, "float64")
        if table is not None:
            numbers = table.select(range(len(self._numbers))).to_tensor(null_to_nan=True).to_numpy()
        elif (table := self._parsed(lines, "string")) is not None:
            numbers = self._from_words(numbered, table)
        else:
            odd = next((number for number, line in zip(numbered, lines) if line.count('"') % 2), numbered[0])
            raise BadClip(self._header.path, f"line {odd} has a quote that is not closed")
        return Block(numbered, numbers, {place: _cells(table, place) for place in self._texts})

    def _parsed(self, lines: list[str], type_of_numbers: str) -> "pa.RecordBatch | None":
        """With the columns of numbers first. None unless each line gives one row of the right width and types."""
        import pyarrow as pa
        from pyarrow import csv

        text = tidied("".join(lines), self._header.delimiter)
        if not self._header.delimiter:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        # Arrow's threads may outlive Python, so they get memory of their own.
        content = pa.BufferOutputStream()
        content.write(text.encode())
        types = dict.fromkeys(map(str, self._numbers), type_of_numbers) | dict.fromkeys(map(str, self._texts), "string")
        with contextlib.suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                content.getvalue(),
                csv.ReadOptions(use_threads=False, column_names=list(map(str, range(self._width)))),
                csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=_NULLS,
                    strings_can_be_null=True,
                    decimal_point=self._decimal,
                ),
            )
            if len(table) == len(lines):
                return table.combine_chunks().to_batches()[0]
        return None

    def _of_full_width(self, number: int, line: str) -> str:
        """A row may lack cells that are not read, or have only its keys. In any other, cells may have shifted."""
        delimiter = self._header.delimiter
        count = line.count(delimiter) + 1 if delimiter else len(line.split())
        if count == self._width and ('"' not in line or line.count('"') % 2):
            return line
        cells = cells_of(line, delimiter)
        has_only_keys = self._is_keyed and self._keys.issuperset(range(len(cells)))
        if any(cells[self._width :]) or (len(cells) <= max(self._numbers + self._texts) and not has_only_keys):
            problem = f"line {number} has {len(cells)} cells, where the others have {self._width}"
            raise BadClip(self._header.path, problem)
        quoted = ['"{}"'.format(cell.replace('"', '""')) for cell in cells + [""] * self._width]
        return self._delimiter.join(quoted[: self._width]) + "\n"

    def _from_words(self, numbered: LineNumbers, table: "pa.RecordBatch") -> Float[np.ndarray, "rows columns"]:
        """This is far slower, but takes odd spellings and can name the line."""
        import pandas as pd

        other_mark = re.escape("." if self._decimal == "," else ",")
        columns = []
        faults = []
        for place in self._numbers:
            cells = _cells(table, place)
            numbers = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), "coerce").astype(float)
            may_be_thousands = cells.str.fullmatch(rf"[-−]?[1-9]\d{{0,2}}{other_mark}\d{{3}}")
            is_wrong = may_be_thousands | (numbers.isna() & ~cells.str.lower().isin(MISSING))
            faults += [(row, cells.iloc[row]) for row in np.flatnonzero(is_wrong)[:1]]
            columns.append(numbers)
        if faults:
            row, cell = min(faults)
            raise BadClip(self._header.path, f"line {numbered[row]} has {cell[:40]!r} where a number belongs")
        return np.column_stack(columns)


def _cells(table: "pa.RecordBatch", place: int) -> "pd.Series":
    return table[str(place)].to_pandas().fillna("").str.strip().str.strip('"')
