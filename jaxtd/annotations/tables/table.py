"""Rows of cells, and which of them is the header."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from jaxtd.errors import JaxtdError
from jaxtd.media import files

# How many of a row's cells are the names of columns; 0 if the row is no header.
HeaderScore = Callable[[Sequence[str]], int]
Numbered = tuple[int, tuple[str, ...]]
ROWS_ABOVE_HEADER = 100
CLIP_SUFFIXES = files.VIDEO | {".npy", ".tif", ".tiff", ".webp", ".png", ".apng", ".dav", ".dcm", ".h5"}


@dataclass(eq=False)
class Table:
    path: str
    header: tuple[str, ...] | None
    part: str | None = None  # the sheet, or the JSON key
    unit: str = "line"  # what `numbers` count
    delimiter: str | None = None
    implied: str | None = None  # the roles that an annotation tool's format fixes, as `data.columns` would give them
    idle: tuple[str, ...] = ()  # columns of such a format that say nothing about what to learn
    is_from_player: bool = False  # its seconds are those of a player's clock
    has_frame_labels: bool = False  # its spans are runs of labelled frames, and not events
    header_at: int = 0  # the header's number
    rows: list[tuple[str, ...]] = field(default_factory=list)  # a row may stop short of the last column
    titles: list[Numbered] = field(default_factory=list)  # the rows above the header
    numbers: list[int] = field(default_factory=list)  # of each row, in the file

    @property
    def name(self) -> str:
        return self.path if self.part is None else f"{self.path} ({self.part})"

    def column(self, place: int) -> list[str]:
        if place < min(map(len, self.rows), default=0):
            return list(map(operator.itemgetter(place), self.rows))
        return [row[place] if place < len(row) else "" for row in self.rows]

    def filled(self) -> set[int]:
        """The places of the columns that hold anything."""
        return {place for row in self.rows for place, cell in enumerate(row) if cell}

    def where(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def error(self, row: int, problem: str, kind: type[JaxtdError] = JaxtdError) -> JaxtdError:
        return kind(f"{self.name}, {self.where(row)}: {problem}")

    def fill(self, rows: Iterable[Numbered]) -> "Table":
        """Add the rows that say something: no blanks, comments, or the header again where lists were joined."""
        header = [cell.lower() for cell in self.header or () if cell]
        for number, cells in rows:
            first = next(filter(None, cells), "")
            if not first or (first[0] == "#" and is_blank(cells)):
                continue
            if header and first.lower() == header[0] and [cell.lower() for cell in cells if cell] == header:
                continue
            self.rows.append(cells)
            self.numbers.append(number)
        return self

    def fill_with_header(self, rows: Iterable[Numbered], score: HeaderScore) -> "Table":
        """Like `fill`, for rows that may begin with titles and a header."""
        rows = iter(rows)
        head = list(itertools.islice((row for row in rows if not is_blank(row[1])), ROWS_ABOVE_HEADER))
        scores = [score(cells) for _, cells in head]
        if head and (any(scores) or not is_data(head[0][1], self.path)):
            place = scores.index(max(scores))
            self.titles, (self.header_at, self.header), head = head[:place], head[place], head[place + 1 :]
        return self.fill(itertools.chain(head, rows))


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cells) or (cells[0].startswith(("#", "sep=")) and not any(cells[1:]))


def is_clip_name(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in CLIP_SUFFIXES


def is_data(cells: Sequence[str], path: str) -> bool:
    """Whether a first row names a clip, and so is no header."""
    first = cells[0] if cells else ""
    if any(map(is_clip_name, cells)) or first.isdecimal() or "/" in first or "\\" in first:
        return True
    beside = os.path.join(os.path.dirname(path), first)
    return bool(first) and any(os.path.exists(beside + suffix) for suffix in ("", *CLIP_SUFFIXES))
