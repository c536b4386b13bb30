"""The rows of a table of text. pandas parses them, a block at a time."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.series import header as headers
from jaxtd.media.series.dates import Dates
from jaxtd.media.series.header import Header
from jaxtd.media.series.kinds import DATE, PICTURES_NAME, Kinds, key
from jaxtd.media.series.record import MOST_FRAMES, VALUES_AT_ONCE, Values

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = re.compile(r'(?i)"?(total|sum|average)"?[,;\t]')  # a spreadsheet's last row
_MISSING = [spell(cell) for cell in headers.MISSING for spell in (str.lower, str.upper, str.title)] + ["NaN"]


class Words(NamedTuple):
    """A column of few different cells."""

    codes: np.ndarray  # each row's place among them
    cells: list[str]  # in the order in which they first appear. A missing one is empty


class Table:
    """`values` has a column for each of the header's. Clocks and counters are also kept `exact`."""

    def __init__(self, header: Header, kinds: Kinds) -> None:
        self.header = header
        self.kinds = kinds
        exact = [*kinds.counters, *kinds.clocks, *kinds.may_be_clocks]
        words = kinds.words
        dates = Dates(kinds.dates, {place for place, name in enumerate(header.names) if DATE.fullmatch(key(name))})
        self.numbers = sorted({*kinds.readings, *kinds.unused, *kinds.rates, *exact} - {*kinds.pictures})
        self._texts = sorted({*words, *kinds.dates, *kinds.pictures})
        self._keys = {*kinds.counters, *kinds.clocks, *self._texts}
        self._is_keyed = bool(kinds.counters or kinds.clocks or kinds.dates)
        written = " ".join(cell for place in self.numbers for row in header.sample for cell in row[place : place + 1])
        self._decimal = "," if "," in written and "." not in written else "."
        lines: list[np.ndarray] = [np.zeros(0, np.int32)]
        precise: dict[int, list[np.ndarray]] = {place: [np.zeros(0)] for place in exact}
        coded: dict[int, list[np.ndarray]] = {place: [np.zeros(0, np.int32)] for place in words}
        codes: dict[int, dict[str, int]] = {place: {} for place in words}

        def blocks() -> Iterator[np.ndarray]:
            for numbered, texts in self._lines():
                frame = self._parsed(numbered, texts)
                lines.append(numbered)
                dates.add(frame)
                for place in kinds.pictures:
                    frame[place] = (
                        frame[place].str.strip().str.extract(f"{PICTURES_NAME.pattern}$")["number"].astype(float)
                    )
                for place in exact:
                    precise[place].append(frame[place].to_numpy(np.float64, copy=True))
                for place, known in codes.items():
                    own, cells = frame[place].fillna("").str.strip().factorize()
                    coded[place].append(np.array([known.setdefault(cell, len(known)) for cell in cells], np.int32)[own])
                block = np.full((len(texts), len(header.names)), np.nan, np.float32)
                with np.errstate(over="ignore"):
                    block[:, self.numbers] = frame[self.numbers].to_numpy(np.float32)
                yield block

        with files.reading(header.path):
            self.values = Values(blocks())
        self.lines = np.concatenate(lines)  # of each row, from 1
        self.exact = {place: np.concatenate(parts) for place, parts in precise.items()}
        self.words = {place: Words(np.concatenate(parts), list(codes[place])) for place, parts in coded.items()}
        self.dates = dates

    def fault(self, row: int, problem: str) -> BadClip:
        return BadClip(self.header.path, f"line {self.lines[row]} {problem}")

    def _lines(self) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Blocks of the lines that are rows, with their numbers."""
        header = self.header
        with headers.lines_of(header.path) as lines:
            rows = self._rows(itertools.islice(enumerate(lines, 1), header.above, None))
            size = min(VALUES_AT_ONCE // len(header.names), 8192)
            while block := list(itertools.islice(rows, size)):
                if 1 < len(block) < size and _SUMMARY.match(block[-1][1]):
                    block.pop()
                numbers, texts = zip(*block)
                if numbers[-1] > MOST_FRAMES:
                    raise BadClip(header.path, f"it is past the limit of {MOST_FRAMES:,} frames")
                yield np.array(numbers, np.int32), list(texts)

    def _rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """A row of empty cells is a frame that is missing, unless rows say their frames or it comes last."""
        header = self.header
        delimiter = header.delimiter or " "
        blank = f' \t\n"{delimiter}'
        missing = delimiter.join(["nan"] * len(header.names)) + "\n"
        waiting: list[tuple[int, str]] = []
        for number, line in lines:
            if line[0] in blank and not line.strip(blank):
                is_row = len(header.names) == 1 or bool(header.delimiter and delimiter in line)
                waiting += [(number, missing)] * (is_row and not self._is_keyed)
            elif line[0] != "#" or not headers.is_comment(line):
                if waiting:
                    yield from waiting
                    waiting = []
                yield number, line

    def _parsed(self, numbers: np.ndarray, lines: list[str]) -> "pd.DataFrame":
        import pandas as pd

        header = self.header
        self._check_widths(numbers, lines)
        # A first row of full width tells pandas how many columns there are.
        text = (header.delimiter or " ").join(["nan"] * len(header.names)) + "\n"
        text += headers.tidied("".join(lines), header.delimiter)

        def read(kind: type) -> pd.DataFrame:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=header.delimiter or r"\s+",
                header=None,
                usecols=[*self.numbers, *self._texts],
                dtype=dict.fromkeys(self.numbers, kind) | dict.fromkeys(self._texts, str),
                na_values=_MISSING,
                decimal=self._decimal,
                skipinitialspace=True,
                low_memory=False,
            )
            if len(frame) != len(lines) + 1:
                raise pd.errors.ParserError
            return frame[1:]

        try:
            try:
                return read(np.float64)
            except ValueError:  # Reading cells as text is far slower, but takes odd spellings and can name the line.
                return self._as_numbers(numbers, read(str))
        except pd.errors.ParserError:
            odd = next((number for number, line in zip(numbers, lines) if line.count('"') % 2), numbers[0])
            raise BadClip(header.path, f"line {odd} has a quote that is not closed") from None

    def _check_widths(self, numbers: np.ndarray, lines: list[str]) -> None:
        """pandas would fill a short row and cut a long one, though their cells may have shifted."""
        delimiter = self.header.delimiter
        width = len(self.header.names)
        needed = max([*self.numbers, *self._texts]) + 1
        counts = [line.count(delimiter) + 1 for line in lines] if delimiter else [len(line.split()) for line in lines]
        for row in np.flatnonzero(np.array(counts) != width).tolist():
            cells = headers.cells_of(lines[row], delimiter)
            has_only_keys = self._is_keyed and self._keys.issuperset(range(len(cells)))
            if any(cells[width:]) or (len(cells) < needed and not has_only_keys):
                problem = f"line {numbers[row]} has {len(cells)} cells, where the others have {width}"
                raise BadClip(self.header.path, problem)

    def _as_numbers(self, numbers: np.ndarray, frame: "pd.DataFrame") -> "pd.DataFrame":
        import pandas as pd

        other_mark = re.escape("." if self._decimal == "," else ",")
        faults = []
        for place in self.numbers:
            cells = frame[place].fillna("").str.strip()
            frame[place] = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), "coerce").astype(float)
            may_be_thousands = cells.str.fullmatch(rf"[-−]?[1-9]\d{{0,2}}{other_mark}\d{{3}}")
            is_wrong = may_be_thousands | (frame[place].isna() & ~cells.str.lower().isin(headers.MISSING))
            faults += [(row, cells.iloc[row]) for row in np.flatnonzero(is_wrong)[:1]]
        if faults:
            row, cell = min(faults)
            raise BadClip(self.header.path, f"line {numbers[row]} has {cell[:40]!r} where a number belongs")
        return frame
