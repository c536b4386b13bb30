"""Rows of cells, and which of them is the header."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from jaxtd.annotations.table import Origin
from jaxtd.errors import JaxtdError
from jaxtd.media import files

T = TypeVar("T")
# How many of a row's cells are the names of columns; 0 if the row is no header.
HeaderScore = Callable[[Sequence[str]], int]
Numbered = tuple[int, tuple[str, ...]]
ROWS_ABOVE_HEADER = 100
CLIP_SUFFIXES = files.VIDEO | {".npy", ".tif", ".tiff", ".webp", ".png", ".apng", ".dav", ".dcm", ".h5"}


class Column(NamedTuple):
    place: int
    name: str
    unit: str | None = None  # of a time, where the header gives one


class Cells(NamedTuple):
    """Those of one column."""

    column: str
    texts: list[str]
    delimiter: str | None
    origin_of: Callable[[int], Origin]  # by a cell's place

    def parsed(self, parse: Callable[[str], T]) -> list[T]:
        """Each different one is parsed once. A `ValueError` from `parse` says what is wrong with it."""
        meanings = {}
        for text in dict.fromkeys(self.texts):
            try:
                meanings[text] = parse(text)
            except ValueError as error:
                raise self.error(text, f"{error} (The column is {self.column}.)") from None
        return list(map(meanings.__getitem__, self.texts))

    def error(self, text: str, problem: str) -> JaxtdError:
        return self.origin_of(self.texts.index(text)).error(problem)


@dataclass(eq=False)
class Table:
    path: str
    header: tuple[str, ...] | None
    part: str | None = None  # the sheet, or the JSON key
    unit: str = "line"  # what `numbers` count
    delimiter: str | None = None
    implied: str | None = None  # the roles that its format fixes, as `data.columns` would give them
    idle: tuple[str, ...] = ()  # columns of such a format that say nothing about what to learn
    is_of_runs: bool = False  # each row stands for a run of one video's frames
    header_at: int = 0  # the header's number
    rows: list[tuple[str, ...]] = field(default_factory=list)  # a row may stop short of the last column
    titles: list[Numbered] = field(default_factory=list)  # the rows above the header
    numbers: list[int] = field(default_factory=list)  # of each row, in the file

    @property
    def name(self) -> str:
        return self.path if self.part is None else f"{self.path} ({self.part})"

    def column(self, place: int) -> list[str]:
        try:
            return list(map(operator.itemgetter(place), self.rows))
        except IndexError:
            return [row[place] if place < len(row) else "" for row in self.rows]

    def cells(self, column: Column | None) -> Cells:
        """Without a column, they are all empty."""
        texts = self.column(column.place) if column else [""] * len(self.rows)
        return Cells(column.name if column else "", texts, self.delimiter, self.origin)

    def filled(self) -> set[int]:
        """The places of the columns that hold anything."""
        width = max(map(len, self.rows), default=0)
        return {place for place in range(width) if any(row[place] for row in self.rows if place < len(row))}

    def where(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def origin(self, row: int) -> Origin:
        return Origin(self.name, self.unit, self.numbers[row])

    def error(self, row: int, problem: str) -> JaxtdError:
        return self.origin(row).error(problem)

    def fill(self, rows: Iterable[Numbered]) -> "Table":
        """Add the rows that say something: no blanks, comments, or the header again where lists were joined."""
        header = [cell.lower() for cell in self.header or () if cell]
        initials = "#-" + "".join(name[0] + name[0].upper() for name in header[:1])

        def says_something(cells: tuple[str, ...]) -> bool:
            return not is_blank(cells) and [cell.lower() for cell in cells if cell] != header

        # A list may have millions of rows, and the first letter clears nearly all.
        kept = [row for row in rows if (row[1] and row[1][0][:1] not in initials) or says_something(row[1])]
        self.numbers += map(operator.itemgetter(0), kept)
        self.rows += map(operator.itemgetter(1), kept)
        return self

    def fill_with_header(self, rows: Iterable[Numbered], score: HeaderScore) -> "Table":
        """Like `fill`, for rows that may begin with titles and a header."""
        rows = iter(rows)
        head = list(itertools.islice((row for row in rows if not is_blank(row[1])), ROWS_ABOVE_HEADER))
        scores = [score(cells) for _, cells in head]
        if head and (any(scores) or not is_data(head[0][1], self.path)):
            place = scores.index(max(scores))
            self.titles = head[:place]
            self.header_at, self.header = head[place]
            head = head[place + 1 :]
        return self.fill(itertools.chain(head, rows))


def is_blank(cells: Sequence[str]) -> bool:
    """Whether a row is empty, a comment, or a line that is drawn with dashes."""
    is_drawn = all("---" in cell and not cell.strip("-:") for cell in cells if cell)
    return is_drawn or (cells[0].startswith(("#", "sep=")) and not any(cells[1:]))


def is_clip_name(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in CLIP_SUFFIXES


def is_data(cells: Sequence[str], path: str) -> bool:
    """Whether a first row names a clip, and so is no header."""
    first = cells[0] if cells else ""
    if any(map(is_clip_name, cells)) or first.isdecimal() or "/" in first or "\\" in first:
        return True
    beside = os.path.join(os.path.dirname(path), first)
    return bool(first) and any(os.path.exists(beside + suffix) for suffix in ("", *CLIP_SUFFIXES))
