"""DeepLabCut's CSV, and plain series: a column for each channel, with or without a header and a column of times."""

import contextlib
import csv
import datetime
import io
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip, some
from jaxtd.media import files, keypoints
from jaxtd.media.series.hdf5 import BLOCK, MOST_CHANNELS, channel_names
from jaxtd.media.timeline import Timeline

_HEAD = 100  # lines, among which the header and the first rows are
_TIME = re.compile(r"(t|time|timestamps?|seconds|elapsed(.?time)?)[\W_]*(?P<unit>s|secs?|seconds|ms|us|µs|ns)?\W*")
_PER_SECOND = {"ms": 1e3, "us": 1e6, "µs": 1e6, "ns": 1e9}
_FRAME = re.compile(r"|unnamed: 0|frames?([\W_]?(idx|index|number|num|no|id))?")
_COUNTER = re.compile(f"{_FRAME.pattern}|index|idx|id|sample")
# Such a column may have words anywhere, so it is not read. `data.label_channels` finds the labels among the others.
LABEL_WORDS = ("label", "labels", "class", "target", "activity", "behavior", "behaviour", "gesture", "annotation")
_LABEL = re.compile(rf"(.*[\W_])?({'|'.join(LABEL_WORDS)}|subject)([\W_]?id)?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!)")
_MISSING = frozenset(["", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a"])


class _Layout(NamedTuple):
    above: int  # lines before the first row
    delimiter: str | None  # None is any white space
    width: int
    places: list[int]  # of the channels
    channels: tuple[str, ...]
    time: int | None = None
    per_second: float = 1.0
    note: str = ""
    counter: int | None = None  # the place of the frames' numbers


def timeline(path: str) -> Timeline:
    layout, stamps, count, first = _layout(path), list[float](), 0, ""
    for number, line in _rows(path, layout):
        count, first = count + 1, first or line
        if layout.time is not None:
            stamps.append(_time(path, number, _cell(line, layout, layout.time)))
    if count and layout.counter is not None and layout.time is None:
        low, high = (_number(_cell(each, layout, layout.counter)) for each in (first, line))
        if low is not None and high is not None and (low > 1 or high - low + 1 != count):
            raise BadClip(
                path,
                f"its {count:,} rows are numbered from {low:g} to {high:g}, so frames are left out and labels would "
                "shift; give every frame a row, with empty cells for what is missing",
            )
    times = (np.array(stamps) - stamps[0]) / layout.per_second if stamps else None
    if times is not None and count > 1 and ((np.diff(times) < 0).any() or np.median(np.diff(times)) <= 0):
        raise BadClip(path, "its times do not rise from row to row; sort it, or remove that column and give data.rate")
    return Timeline(np.arange(count), times, note=layout.note, channels=layout.channels)


def blocks(path: str) -> Iterator[np.ndarray]:
    layout = _layout(path)
    rows = _rows(path, layout)
    while block := list(itertools.islice(rows, BLOCK)):
        lines = [line for _, line in block]
        if layout.delimiter:
            mark, text = re.escape(layout.delimiter), "".join(lines)
            text = text if layout.delimiter == "," else text.replace(",", ".")
            lines = re.sub(f"(?m)(?<={mark})(?={mark}|$)|^(?={mark})", "nan", text).splitlines()
        try:
            yield np.loadtxt(lines, np.float32, None, layout.delimiter, usecols=layout.places, ndmin=2, quotechar='"')
        except ValueError:  # cell by cell is far slower, but takes NA and can name the line
            yield np.array([_values(path, number, line, layout) for number, line in block], np.float32)


@contextlib.contextmanager
def _lines(path: str) -> Iterator[Iterator[tuple[int, str]]]:
    files.stamp(path, path)
    with files.reading(path), open(path, "rb") as file:
        if not (encoding := files.encoding_of(file.read(1 << 16))):
            raise BadClip(path, "it is not text")
        file.seek(0)
        yield enumerate(io.TextIOWrapper(file, encoding, "replace"), 1)


def _rows(path: str, layout: _Layout) -> Iterator[tuple[int, str]]:
    blanks = []
    with _lines(path) as lines:
        for number, line in itertools.islice(lines, layout.above, None):
            if not line.strip():
                blanks += [(number, "nan\n")] if layout.width == 1 else []  # a lone cell that is empty
            elif not _is_comment(line):
                yield from (*blanks, (number, line))
                blanks = []


def _is_comment(line: str) -> bool:
    return line[0] == "#" and not _SPREADSHEET_ERROR.match(line)


def _is_spoilt_row(cells: list[str]) -> bool:
    """Whether cells that stand above numbers, and are not all numbers, are measurements and not names."""
    if any(map(_SPREADSHEET_ERROR.match, cells)):
        return True
    words = [cell.lower() for cell in cells if _number(cell) is None]
    if all(_TIME.fullmatch(word) or _COUNTER.fullmatch(word) or _LABEL.fullmatch(word) for word in words):
        return False  # Channels may be named by numbers, such as wavelengths.
    numbers = [number for cell in cells if (number := _number(cell)) is not None and not math.isnan(number)]
    are_numbered = len(numbers) > 1 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return len(numbers) >= len(words) and not (are_numbered and _number(cells[0]) is None and words[0].isalpha())


def _cell(line: str, layout: _Layout, place: int) -> str:
    return "".join(_cells(line, layout.delimiter)[place : place + 1])


def _cells(line: str, delimiter: str | None) -> list[str]:
    line = line.strip("\n\ufeff")
    if delimiter and '"' in line:
        with contextlib.suppress(csv.Error):
            return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(delimiter)]


def _number(cell: str) -> float | None:
    try:
        return math.nan if cell.lower() in _MISSING else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _values(path: str, number: int, line: str, layout: _Layout) -> list[float]:
    cells = _cells(line, layout.delimiter)
    if len(cells) <= layout.places[-1]:
        raise BadClip(path, f"line {number} has {len(cells)} cells, where the others have {layout.width}")
    values = [_number(cells[place]) for place in layout.places]
    if None in values:
        raise BadClip(
            path, f"line {number} has {cells[layout.places[values.index(None)]][:40]!r} where a number belongs"
        )
    return [value or 0.0 for value in values]


def _time(path: str, number: int, cell: str) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        if "-" in cell[1:] and ":" in cell:
            return datetime.datetime.fromisoformat(cell).timestamp()
        parts = cell.replace(",", ".").split(":")
        if math.isfinite(time := sum(float(part) * 60**n for n, part in enumerate(reversed(parts[-3:])))):
            return time
    raise BadClip(path, f"line {number} has {cell[:40]!r} where a time belongs")


def _layout(path: str) -> _Layout:
    with _lines(path) as lines:
        head = [
            (number, line) for number, line in itertools.islice(lines, _HEAD) if line.strip() and not _is_comment(line)
        ]
    # Beside semicolons or tabs, a comma marks decimals.
    delimiter = next((mark for mark in "\t;," if 2 * sum(mark in line for _, line in head) > len(head)), None)
    rows = [_cells(line, delimiter) for _, line in head]
    width = int(np.median([len(row) for row in rows] or [0]))
    if width > MOST_CHANNELS:
        raise BadClip(path, f"it is past the limit of {MOST_CHANNELS:,} columns")
    firsts = [row[0].lower() for row in rows]
    if "bodyparts" in firsts and "coords" in firsts:
        last = firsts.index("coords")
        levels = [
            row[1:] for row, first in zip(rows[: last + 1], firsts) if first in ("individuals", "bodyparts", "coords")
        ]
        columns = [column for column in zip(*levels) if column[-1]]
        return _Layout(
            head[last][0], delimiter, width, list(range(1, len(columns) + 1)), channel_names(columns), counter=0
        )
    full = [n for n, row in enumerate(rows) if len(row) >= width]
    # A row of names has words above numbers. pandas numbers the columns that have no names.
    numeric = [place for place, cell in enumerate(rows[full[-1]]) if _number(cell) is not None] if full else []
    is_numbered = width > 2 and rows[0] in (list(map(str, range(width))), ["", *map(str, range(width - 1))])
    worded = [n for n in full if any(_number("".join(rows[n][k : k + 1])) is None for k in numeric) or n < is_numbered]
    read = next((n for n in full if n not in worded and any(rows[n])), len(rows))
    above = [n for n in worded if n < read]
    while above and _is_spoilt_row(["".join(rows[above[-1]][k : k + 1]) for k in numeric]):
        above.pop()
    if not numeric:
        raise BadClip(path, "it has no rows of numbers, so it holds no tracks")
    named = max(above, key=lambda n: len(set(rows[n]) - {""}), default=None)
    header = list(map(str, range(width))) if named is None else rows[named][:width]
    skipped = head[above[-1]][0] if above else head[full[0]][0] - 1
    body = [row for (number, _), row in zip(head, rows) if number > skipped]
    return _plain(path, header, body)._replace(above=skipped, delimiter=delimiter, width=width)


def _plain(path: str, header: list[str], rows: list[list[str]]) -> _Layout:
    keys = [name.lower() for name in header]
    if {"track", "frame_idx"} <= set(keys):
        raise BadClip(path, "it is SLEAP's CSV, with a row for each animal that was seen; export its analysis HDF5")
    time = next(((place, found) for place, key in enumerate(keys) if (found := _TIME.fullmatch(key))), None)
    others = [n for n, key in enumerate(keys) if not (_TIME.fullmatch(key) or _COUNTER.fullmatch(key))]
    places = [
        place
        for place in others
        if not _LABEL.fullmatch(keys[place])
        and 2 * sum(_number("".join(row[place : place + 1])) is None for row in rows) < len(rows)
    ]
    ignored = [header[place] for place in others if place not in places]
    note = f"these columns hold labels or words, so the model does not see them: {some(ignored, 10)}" if ignored else ""
    layout = _Layout(0, None, len(header), places, keypoints.named([header[place] for place in places]), note=note)
    layout = layout._replace(counter=next((n for n, key in enumerate(keys) if _FRAME.fullmatch(key)), None))
    if not time:
        return layout
    steps = np.diff([_number("".join(row[time[0] :][:1])) or 0 for row in rows])
    if not time[1]["unit"] and len(steps) and (steps == 1).all():  # it counts the rows
        return layout
    if not time[1]["unit"] and len(steps) and np.median(steps) > 1:
        name = header[time[0]]
        raise BadClip(
            path, f"its {name} may be in seconds or milliseconds; name that column time_s, time_ms or time_ns"
        )
    return layout._replace(time=time[0], per_second=_PER_SECOND.get(time[1]["unit"], 1.0))
