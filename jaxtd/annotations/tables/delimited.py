"""Text with a row on each line: CSV, TSV, and words parted by spaces."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

from jaxtd.annotations.table import unused
from jaxtd.annotations.tables import text
from jaxtd.annotations.tables.table import (
    ROWS_ABOVE_HEADER,
    HeaderScore,
    Numbered,
    Table,
    is_blank,
    is_clip_name,
    is_data,
)
from jaxtd.errors import JaxtdError

_DELIMITERS = ",;\t|"
_LETTER = re.compile(r"[^\W\d_]")
_PADDING = re.compile(r"[^\S\n]")
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


def read(path: str, content: str, score: HeaderScore, notes: list[str]) -> list[Table]:
    head = content[: 1 << 16].split("\n", ROWS_ABOVE_HEADER)[:ROWS_ABOVE_HEADER]
    with_names = [(above, line) for above, line in enumerate(head) if _LETTER.search(line)]
    for delimiters in (_DELIMITERS, " "):
        tried = [
            (score(_cells(line, mark)), above, mark)
            for above, line in with_names
            for mark in delimiters
            if mark in line
        ]
        best, above, delimiter = max(tried, key=lambda each: each[0], default=(0, 0, ""))
        if best:
            break
    else:
        delimiter = _delimiter([line for line in head if not is_blank([line.strip(_DELIMITERS + " ")])])
        above = 0
    table = Table(path, None, delimiter=delimiter)
    table.titles = [(number, _cells(line, delimiter)) for number, line in enumerate(head[:above], 1)]
    if delimiter == " ":
        rows = _spaced(content, above)
    elif '"' in content or _PADDING.search(content.replace(delimiter, "")):
        rows = _records(table, content, above, notes)
    else:  # Each line is a row, and no cell needs work of its own.
        rows = enumerate(
            map(tuple, map(str.split, content.split("\n")[above:], itertools.repeat(delimiter))), above + 1
        )
    first = next((row for row in rows if best or not is_blank(row[1])), None)
    if first and not best and (delimiter == " " or is_data(first[1], path)):
        table.fill([first])
    elif first:
        table.header_at, table.header = first
    text.check_rows(path, content.count("\n") - above - bool(table.header))
    table.fill(rows)
    if first and not (best or table.rows) and any(cell[:1].isdigit() for cell in first[1]):  # a lone row of times
        table.header = None
        table.fill([first])
    if table.header and table.rows and content.startswith('"') and _has_row_names(table, table.header):
        table.header = ("", *table.header)
    if not table.header and table.rows[:1] == [("0", "1")] and any(map(is_clip_name, table.rows[-1])):
        del table.rows[0], table.numbers[0]  # pandas numbers the columns that have no names
    return [table]


def _has_row_names(table: Table, header: tuple[str, ...]) -> bool:
    """R's write.table quotes the names, numbers the rows, and leaves that column out of the header."""
    is_numbered = all(len(row) == len(header) + 1 and row[0].isdecimal() for row in table.rows)
    return is_numbered and any(map(is_clip_name, table.rows[0]))


def _cells(line: str, delimiter: str) -> tuple[str, ...]:
    if delimiter == " ":
        return () if line.startswith("#") or any(mark in line for mark in _DELIMITERS) else _words(line)
    return tuple(map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))


def _delimiter(lines: list[str]) -> str:
    """Of a list without a known header. Names may hold spaces and commas, so a clip's suffix decides first."""
    first = lines[0].strip() if lines else ""
    parting = [mark for mark in _DELIMITERS if len(_cells(first, mark)) > 1]
    if exact := [mark for mark in parting if any(map(_is_whole_clip_name, _cells(first, mark)))]:
        return exact[0]
    if any(map(is_clip_name, _words(first))):
        return " "
    everywhere = [mark for mark in parting if all(mark in line for line in lines[:-1] or lines)]
    if everywhere or (parting and not re.search(r"[^\s,;|] +\d+$", first)):
        # Commas also occur in labels; the other marks hardly do.
        return max(everywhere or parting, key=lambda mark: mark != ",")
    return " "


def _is_whole_clip_name(cell: str) -> bool:
    return is_clip_name(cell) and not any(mark in cell for mark in ";\t|")


def _words(line: str) -> tuple[str, ...]:
    return tuple(quoted or plain for quoted, plain in _WORD.findall(line)) if '"' in line else tuple(line.split())


def _spaced(content: str, above: int) -> Iterator[Numbered]:
    """A path that ends in a clip's suffix stays one cell, with its spaces."""
    for number, line in enumerate(content.split("\n")[above:], above + 1):
        line = line.strip()
        if line and line[0] != "#":
            words = _words(line)
            if not is_clip_name(words[0]) and '"' not in line:
                last = next((place for place, word in enumerate(words) if is_clip_name(word)), 0)
                words = (line.rsplit(None, len(words) - last - 1)[0], *words[last + 1 :])
            yield number, words


def _is_like(line: list[str], row: list[str]) -> bool:
    """Whether a line names a file where the row does, or repeats one of its cells."""
    return any(is_clip_name(cell.strip()) or (cell and cell == other) for cell, other in zip(line, row))


def _records(table: Table, content: str, above: int, notes: list[str]) -> Iterator[Numbered]:
    lines = io.StringIO(content)
    delimiter = str(table.delimiter)
    for _ in range(above):
        lines.readline()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = above + 1
    swallowed = []
    try:
        for cells in reader:
            following = above + reader.line_num + 1
            if following > number + 1 and table.header:
                inside = (line.split(delimiter) for cell in cells for line in cell.split("\n")[1:])
                like_rows = [line for line in inside if len(line) >= len(table.header)]
                if any(_is_like(line, cells) for line in like_rows):
                    raise JaxtdError(
                        f"{table.path}, line {number}: a quoted cell runs over the rows below. Close its quote."
                    )
                swallowed += [f"line {number}"] if like_rows else []
            yield number, tuple(map(str.strip, cells))
            number = following
    except csv.Error as error:
        raise JaxtdError(f"{table.path}, line {number}: {error}. Is a quote left open?") from error
    notes += unused(table.path, "lines inside a quoted cell that look like rows", swallowed, "Is a quote left open?")
