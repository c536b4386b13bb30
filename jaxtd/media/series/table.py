"""A table of text, with each column in the form that its kind needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.series import header as headers
from jaxtd.media.series import kinds as column_kinds
from jaxtd.media.series.dates import Dates
from jaxtd.media.series.header import Header
from jaxtd.media.series.kinds import DATE, PICTURES_NAME, Kinds, key
from jaxtd.media.series.record import Values
from jaxtd.media.series.rows import Rows


class Words(NamedTuple):
    """A column of few different cells."""

    codes: np.ndarray  # each row's place among them
    cells: list[str]  # in the order in which they first appear. A missing one is empty


class Table:
    """`values` has a column for each of the header's. Clocks and counters are also kept `exact`."""

    def __init__(self, header: Header, kinds: Kinds) -> None:
        self.header = header
        self.kinds = kinds
        dates = Dates(kinds.dates, {place for place, name in enumerate(header.names) if DATE.fullmatch(key(name))})
        lines: list[np.ndarray] = [np.zeros(0, np.int32)]
        exact = {place: [np.zeros(0)] for place in (*kinds.counters, *kinds.clocks, *kinds.may_be_clocks)}
        coded: dict[int, list[np.ndarray]] = {place: [np.zeros(0, np.int32)] for place in kinds.words}
        codes: dict[int, dict[str, int]] = {place: {} for place in kinds.words}

        def blocks() -> Iterator[np.ndarray]:
            for block in Rows(header, kinds):
                lines.append(block.lines)
                dates.add(block.texts)
                numbers = dict(zip(kinds.numbers, block.numbers.T))
                for place in kinds.pictures:
                    numbers[place] = block.texts[place].str.extract(f"{PICTURES_NAME.pattern}$")["number"]
                for place, parts in exact.items():
                    parts.append(np.array(numbers[place], np.float64))
                for place, known in codes.items():
                    own, cells = block.texts[place].factorize()
                    coded[place].append(np.array([known.setdefault(cell, len(known)) for cell in cells], np.int32)[own])
                values = np.full((len(block.lines), len(header.names)), np.nan, np.float32)
                with np.errstate(over="ignore"):
                    values[:, kinds.numbers] = block.numbers
                yield values

        with files.reading(header.path):
            self.values = Values(blocks())
        self.lines = np.concatenate(lines)  # of each row, from 1
        self.exact = {place: np.concatenate(parts) for place, parts in exact.items()}
        self.words = {place: Words(np.concatenate(parts), list(codes[place])) for place, parts in coded.items()}
        self.dates = dates.seconds()  # for each column that has dates or times

    def fault(self, row: int, problem: str) -> BadClip:
        return BadClip(self.header.path, f"line {self.lines[row]} {problem}")


class TracksFile:
    """What the layouts are asked about. Those that take it as a table share one reading."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._table: Table | None = None

    @property
    def table(self) -> Table:
        # With `cached_property`, threads would wait for each other's files in Python 3.11.
        self._table = self._table or self._read()
        return self._table

    def _read(self) -> Table:
        header = headers.read(self.path)
        kinds = column_kinds.of(header)
        if not kinds.readings:
            raise BadClip(self.path, "it has no columns of numbers, so it holds no tracks")
        table = Table(header, kinds)
        if not len(table.lines):
            raise BadClip(self.path, "empty: it has no frames")
        return table
