"""The output of `predict --events`, perhaps corrected."""

import dataclasses
import statistics
from collections import defaultdict

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations
from jaxtd.annotations.tables import cells
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import counted

_COLUMNS = ("path", "label", "score", "start_frame", "end_frame", "start", "end")


def read(file: LabelFile) -> Annotations | None:
    if not all(set(_COLUMNS) <= set(table.header or ()) for table in file.tables):
        return None
    rates: list[float] = []
    for table in file.tables:
        _by_frames(table, [], rates)
    rate = round(statistics.median(rates), 3) if rates and max(rates) < 1.001 * min(rates) else None
    if rate and file.data.rate and abs(file.data.rate / rate - 1) > 0.01:
        file.notes.append(f"{file.path} was written at {rate:g} frames a second, and data.rate is {file.data.rate:g}.")
    # For tracks, rows that have only seconds need the rate of the others.
    file = file if file.data.own_rate else dataclasses.replace(file, data=dataclasses.replace(file.data, rate=rate))
    return dataclasses.replace(lists.read(file, lambda table: _by_frames(table, file.notes, [])), rate=rate)


def _by_frames(table: Table, notes: list[str], rates: list[float]) -> Table:
    """A row's frames win over its seconds. `rates` gains the frames a second that each recording's rows imply."""
    path, label, _, first, last, start, end = map((table.header or ()).index, _COLUMNS)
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
    rates += [frame / time for _, frame, time in (max(each, key=lambda end: end[2]) for each in ends.values()) if time]
    if differing := sorted({place for each in ends.values() for place in _off_the_rate(each)}):
        notes.append(
            f"{table.name}: in {counted(len(differing), 'row')} the seconds do not fit the frames, the first on "
            f"{table.where(differing[0])}. The frames are used: empty them to go by the seconds."
        )
    return dataclasses.replace(table, rows=rows, idle=("score",))


def _off_the_rate(ends: list[tuple[int, int, float]]) -> list[int]:
    rate = statistics.median([frame / time for _, frame, time in ends if time > 0] or [0])
    return [place for place, frame, time in ends if rate and abs(time * rate - frame) > 2 + frame / 1000]
