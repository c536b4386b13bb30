"""What annotation tools export, as tables like any other."""

import dataclasses
import statistics
from collections import defaultdict

from jaxtd.data.sources import cells
from jaxtd.data.sources.exports import boris
from jaxtd.data.sources.tables.table import Table
from jaxtd.errors import counted

_EVENTS = ("path", "label", "score", "start_frame", "end_frame", "start", "end")


def as_list(table: Table, base: str, points: bool, notes: list[str]) -> Table:
    """`base` is the videos' folder, and `points` whether events without a duration can be used."""
    header = table.header or ()
    if boris.wrote(table):
        return boris.as_list(table, base, points, notes)
    if set(_EVENTS) <= set(header):
        return _events(table, [header.index(name) for name in _EVENTS], notes)
    if {"filepath", "label"} <= set(header) <= {"filepath", "label", "split", "site"}:
        return _zamba(table, header)
    return table


def _zamba(table: Table, header: tuple[str, ...]) -> Table:
    """Its test split is called holdout, and it keeps a camera's site on one side."""
    sites = set(table.column(header.index("site"))) if "site" in header else set()
    rows = [
        tuple("test" if header[n : n + 1] == ("split",) and cell == "holdout" else cell for n, cell in enumerate(row))
        for row in table.rows
    ]
    return dataclasses.replace(table, rows=rows, implied="group=site" if len(sites) > 1 else None)


def _events(table: Table, places: list[int], notes: list[str]) -> Table:
    """The output of `predict --events`, perhaps corrected. A row's frames win over its seconds."""
    path, label, _, first, last, start, end = places
    rows, ends = [], defaultdict(list)
    for place, written in enumerate(table.rows):
        row = [*written, *("" for _ in range(len(written), len(table.header or ())))]
        for column in (path, label):  # written so that a spreadsheet does not run it
            row[column] = row[column][1:] if row[column].startswith(("'=", "'+", "'-", "'@")) else row[column]
        if row[first] or row[last]:
            for frame, time, after in ((row[first], row[start], 0), (row[last], row[end], 1)):
                if frame.isdecimal() and len(frame) < 12 and cells.is_number(time):
                    ends[row[path]].append((place, int(frame) + after, cells.number(time, None)))
            row[start] = row[end] = ""
        rows.append(tuple(row))
    if differing := sorted({place for each in ends.values() for place in _off_the_rate(each)}):
        notes.append(
            f"{table.name}: in {counted(len(differing), 'row')} the seconds do not fit the frames, the first on "
            f"{table.where(differing[0])}. The frames are used: empty them to go by the seconds."
        )
    return dataclasses.replace(table, rows=rows, idle=("score",))


def _off_the_rate(ends: list[tuple[int, int, float]]) -> list[int]:
    rate = statistics.median([frame / time for _, frame, time in ends if time > 0] or [0])
    return [place for place, frame, time in ends if rate and abs(time * rate - frame) > 2 + frame / 1000]
