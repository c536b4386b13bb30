"""The top of a table of text: how its cells are parted, its titles, its columns' names and their units."""

import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.series import naming
from jaxtd.media.series.record import MOST_CHANNELS

NOT_AVAILABLE = ("#n/a", "#na", "#nv", "#n/d", "#n/b", "#н/д")  # as spreadsheets write it, in several languages
SPREADSHEET_ERROR = re.compile(r"#[^\sa-z,;]+[!?]")  # in capitals, such as #DIV/0!, #WERT! or #¿NOMBRE?
MISSING = frozenset(["", "na", "n/a", "nan", "-nan", "null", "none", "-", "--", "?", *NOT_AVAILABLE])
_DELIMITERS = "\t;|,"  # Beside semicolons or tabs, a comma marks decimals.
_HEAD = 250  # lines, among which the header and the first rows are
_SAMPLE = 100  # rows
_MOST_IN_A_ROW = 50  # lines
_OPEN_CELL = re.compile(r'(^|[,;\t| ])"([^"]|"")*$')
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+−]?\d+)?|inf(inity)?)", re.IGNORECASE)
_DATE_OR_TIME = re.compile(r"\d:\d\d|\d([-/.])\w+\1\d|^\d{8}[T_ ]\d")
_ERROR_CELL = re.compile(
    rf"({'|'.join(NOT_AVAILABLE).upper()})(?!\w)|{SPREADSHEET_ERROR.pattern}(?=[,;\t|]|\s*$|\s+[-\d#])"
)
_ARROW = re.compile(r"(?m)^([\d:.]+) -> ")
_LAST_SEMICOLON = re.compile(r"(?m);$")
_KEY = re.compile(r"(?i)t|time.*|frames?.*|index|idx|id|sample|label|class")
_AXES = frozenset(["x", "y", "z", "likelihood", "score", "confidence", "visibility"])


class Header(NamedTuple):
    path: str
    encoding: str
    above: int  # lines before the first row
    delimiter: str | None  # None is any white space
    names: list[str]
    units: list[str]
    titles: list[str]
    cells: list[list[str]]  # the first of each column that are not missing
    is_trackers: bool  # DeepLabCut's rows of names, which Lightning Pose and SimBA write too

    def holds_numbers(self, place: int) -> bool:
        """Most are enough, so that a stray word is named and does not hide its column."""
        cells = self.cells[place][:20]
        return 2 * sum(is_number(cell.strip("()-")) for cell in cells) > len(cells) or not cells

    def holds_dates_or_times(self, place: int) -> bool:
        cells = self.cells[place][:20]
        return 2 * sum(bool(_DATE_OR_TIME.search(cell)) for cell in cells) > len(cells)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_comment(line: str) -> bool:
    return line[0] == "#" and not _ERROR_CELL.match(line)


@contextlib.contextmanager
def lines_of(path: str, encoding: str) -> Iterator[Iterator[str]]:
    with files.reading(path), open(path, encoding=encoding, errors="replace") as text:
        yield _with_whole_rows(text)


def _with_whole_rows(lines: Iterator[str]) -> Iterator[str]:
    """A spreadsheet's cell may hold line breaks. Its row is then given as one line."""
    for line in lines:
        if '"' in line and _is_open(line) and not is_comment(line):
            row = [line]
            for following in itertools.islice(lines, _MOST_IN_A_ROW):
                row.append(following)
                if "".join(row).count('"') % 2 == 0:
                    break
            yield from _as_one_line(row)
        else:
            yield line


def _is_open(line: str) -> bool:
    return line.count('"') % 2 == 1 and bool(_OPEN_CELL.search(line))


def _as_one_line(row: list[str]) -> list[str]:
    """Empty comments follow it, so that later lines keep their numbers. Stray quotes must not swallow a whole row."""
    parts = " ".join(line.rstrip("\n") for line in row).split('"')
    outside = "".join(parts[::2])
    delimiter = next((mark for mark in _DELIMITERS if mark in outside), " ")
    if len(parts) % 2 == 0 or any(cell.count(delimiter) >= outside.count(delimiter) for cell in parts[1::2]):
        return row
    return ['"'.join(parts) + "\n", *["#\n"] * (len(row) - 1)]


def _encoding(path: str) -> str:
    files.stamp(path, path)
    with files.reading(path), open(path, "rb") as file:
        if not (encoding := files.encoding_of(file.read(1 << 16))):
            raise BadClip(path, "it is not text")
    return encoding


def tidied(lines: str, delimiter: str | None) -> str:
    """Arduino's serial monitor puts an arrow after its time, and some loggers end each row with a semicolon."""
    if ">" in lines:
        lines = _ARROW.sub(rf"\1{delimiter or ' '}", lines)
    return _LAST_SEMICOLON.sub("", lines) if delimiter == "," and ";" in lines else lines


def cells_of(line: str, delimiter: str | None) -> list[str]:
    line = tidied(line, delimiter).strip("\n\ufeff")
    if not delimiter:  # A unit in brackets belongs to the name before it.
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?: [(\[]\S*[)\]])?', line)]
    if '"' in line and not _is_open(line):
        with contextlib.suppress(csv.Error):
            return list(map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
    return list(map(str.strip, line.split(delimiter)))


def read(path: str) -> Header:
    encoding = _encoding(path)
    with lines_of(path, encoding) as lines:
        head = [(number, line) for number, line in enumerate(itertools.islice(lines, _HEAD), 1) if line.strip()]
    comments = [(number, line.lstrip("# ")) for number, line in head if is_comment(line)]
    numbers = [number for number, line in head if not is_comment(line)]
    texts = [line for _, line in head if not is_comment(line)]
    usual = [mark for mark in _DELIMITERS if 2 * sum(mark in line for line in texts) > len(texts)]
    ends_rows = usual == [";", ","] and all(";" not in line.rstrip()[:-1] for line in texts) and "." in texts[-1]
    delimiter = "," if ends_rows else next(iter(usual), None)
    rows = [cells_of(line, delimiter) for line in texts]
    width = statistics.median_low([len(row) for row in rows[len(rows) // 2 :]] or [0])
    if width > MOST_CHANNELS:
        raise BadClip(path, f"it is past the limit of {MOST_CHANNELS:,} columns")
    count = _rows_of_names(path, rows, width)
    top = rows[:count]
    above = numbers[count - 1] if count else numbers[0] - 1
    remarks = [line for number, line in comments if number < numbers[min(count, len(numbers) - 1)]]
    if not top and remarks and len(commented := cells_of(remarks[-1], delimiter)) == width > 1:
        top = [commented]  # as NumPy writes names
    sample = rows[count : count + _SAMPLE]
    names, units, is_trackers = _names(top, sample, width)
    columns = itertools.islice(itertools.zip_longest([""] * width, *sample, fillvalue=""), width)
    cells = [[cell for cell in column if cell.lower() not in MISSING] for column in columns]
    return Header(path, encoding, above, delimiter, names, units, [*remarks, *texts[:count]], cells, is_trackers)


def _rows_of_names(path: str, rows: list[list[str]], width: int) -> int:
    """How many rows stand above the readings. Such a row has words where the others have numbers or times."""
    full = [n for n, row in enumerate(rows) if len(row) >= width]
    last = rows[next((n for n in reversed(full) if any(map(is_number, rows[n]))), full[-1])] if full else []
    numeric = [place for place, cell in enumerate(last[:width]) if _is_reading(cell)]
    timed = [place for place, cell in enumerate(last[:width]) if _DATE_OR_TIME.search(cell)]
    if not numeric:
        raise BadClip(path, "it has no rows of numbers, so it holds no tracks")
    # A column that is empty in the last row may hold words elsewhere.
    numeric = [place for place in numeric if last[place]] or numeric

    def is_worded(row: list[str]) -> bool:
        return not all(_is_reading(row[place]) for place in numeric) or any(
            row[place] and not _DATE_OR_TIME.search(row[place]) for place in timed
        )

    # pandas numbers the columns that have no names.
    is_numbered = width > 2 and rows[0] in (list(map(str, range(width))), ["", *map(str, range(width - 1))])
    readings = (n for n in full if n >= is_numbered and any(map(is_number, rows[n])) and not is_worded(rows[n]))
    first = next(readings, len(rows))
    above = [n for n in range(first) if any(rows[n]) and (n < is_numbered or n not in full or is_worded(rows[n]))]
    while above and above[-1] in full and _is_spoilt([rows[above[-1]][place] for place in numeric]):
        if above == [0] and is_numbered:
            break
        above.pop()
    # Below the names, a short row of numbers is no title. A tracker that saw nothing may write only the frame.
    named = next((n for n in reversed(above) if n in full), len(rows))
    while above and above[-1] > named and all(map(is_number, rows[above[-1]])):
        above.pop()
    count = above[-1] + 1 if above else 0
    dashed = [n for n, row in enumerate(rows) if "-" in row]
    if count and dashed[-1:] == [count] and set(rows[count]) <= {"-", ""}:
        return count + 1  # These are units, since the file has no other reading of that kind.
    # Empatica's first rows repeat the time of the start, and then the rate.
    is_empatica = not count and len(rows) > 2 and len(set(rows[0])) == len(set(rows[1])) == 1
    return 2 if is_empatica and re.fullmatch(r"1\d{9}\.0+,\d{1,2}\.0+", f"{rows[0][0]},{rows[1][0]}") else count


def _is_reading(cell: str) -> bool:
    return is_number(cell) or cell.lower() in MISSING


def _is_spoilt(cells: list[str]) -> bool:
    """Whether cells that stand above numbers, and are not all numbers, are measurements and not names."""
    if any(map(_ERROR_CELL.match, cells)):
        return True
    words = [cell for cell in cells if not _is_reading(cell)]
    if all(map(_KEY.fullmatch, words)):
        return False  # Channels may be named by numbers, such as wavelengths.
    numbers = list(filter(is_number, cells))
    counts = (list(map(str, range(first, first + len(numbers)))) for first in (0, 1))
    are_numbered = len(numbers) > 1 and numbers in counts and cells[0].isalpha()
    return len(numbers) >= len(words) and not are_numbered


def _names(top: list[list[str]], sample: list[list[str]], width: int) -> tuple[list[str], list[str], bool]:
    """The columns' names and units, and whether they are in a tracker's rows."""
    # Either each row ends with a delimiter, or R has left out the name of the rows' numbers.
    ends_empty = not any(row[-1] for row in sample)
    rows = [row if len(row) != width - 1 else [*row, ""] if ends_empty else ["", *row] for row in top if len(row) > 1]
    rows = [row[:width] for row in (rows if width > 1 else top) if len(row) >= width and any(row)]
    nothing = [""] * width
    firsts = [row[0].lower() for row in rows]
    if "coords" in firsts:
        levels = [row for row, first in zip(rows, firsts) if first in ("individuals", "bodyparts")]
        # SimBA has whole names in the last row, and a spreadsheet may have merged the cells of the others.
        columns = list(zip(*map(_filled, levels), rows[firsts.index("coords")]))[1:]
        names = [name if column[-1] else "" for name, column in zip(naming.of_levels(columns), columns)]
        return ["", *names], nothing, True
    axes = next((n for n, row in enumerate(rows) if n and _are_axes(row)), None)
    if axes is not None:
        names = ["_".join(filter(None, pair)) for pair in zip(_filled(rows[axes - 1]), rows[axes])]
        return names, nothing, False
    worded = [n for n, row in enumerate(rows) if len(set(row)) > 1 or not is_number(row[0])]
    named = max(worded, key=lambda n: len(set(rows[n]) - {""}), default=None)
    if named is None:
        return list(map(str, range(width))), nothing, False
    return rows[named], rows[named + 1] if rows[named + 1 :] else nothing, False


def _are_axes(row: list[str]) -> bool:
    cells = [cell.lower() for cell in row]
    return cells.count("x") == cells.count("y") > 1 and sum(cell not in _AXES for cell in cells) < 3


def _filled(row: list[str]) -> list[str]:
    filled = row[:1]
    for cell in row[1:]:
        filled.append(cell or filled[-1])
    return filled
