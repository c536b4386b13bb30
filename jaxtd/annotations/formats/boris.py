"""BORIS's events and aggregated events. Their times are an observation's, which may run over several files."""

import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations
from jaxtd.annotations.tables import cells, locating, names
from jaxtd.annotations.tables.columns import Column
from jaxtd.annotations.tables.rows import Row, values
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.media.opening import seconds_of

_FILES = ("mediafilename", "mediafilepath", "mediafile")
# These only describe the observation, or repeat other columns.
_IDLE = re.compile(
    "observation.*|description|source|total.*|(coding|media)?duration|fps|timeoffset|behaviortype|status|image.*"
)
_TOLERANCE = 1.0  # seconds, between BORIS's length of an observation and its files'


class _Event(NamedTuple):
    place: int
    start: float
    end: float


def read(file: LabelFile) -> Annotations | None:
    if not all(map(_wrote, file.tables)):
        return None
    annotations = Annotations()
    for table in file.tables:  # a workbook has a sheet for each observation
        annotations.extend(lists.read_table(_as_list(table, file.videos, file.label_type.per_frame, file.notes), file))
    return annotations


def _wrote(table: Table) -> bool:
    keys = set(map(names.key, table.header or ()))
    return (
        {"subject", "behavior"} <= keys
        and bool(keys & {"status", "behaviortype"})
        and bool(keys & {"time", "start"})
        and bool(keys & set(_FILES))
    )


def _as_list(table: Table, base: str, points: bool, notes: list[str]) -> Table:
    """A row for each event and file that it lies in, with seconds of that file."""
    header = table.header or ()
    column = {names.key(name): Column(place, name) for place, name in reversed(list(enumerate(header)))}
    file = next(column[key] for key in _FILES if key in column)
    written = table.column(file.place)
    located = locating.locate(table, [Row(place, path, "") for place, path in enumerate(written)], base, [])
    observations = defaultdict(list)
    for event in _aggregated(table, column) if "stop" in column and "start" in column else _paired(table, column):
        observations[_cell(table, event.place, column, "observationid")].append(event)
    kept = [place for place in range(len(header)) if names.key(header[place]) not in ("time", "start", "stop")]
    times = [column[key].name if key in column else f"{key.title()} (s)" for key in ("start", "stop")]
    implied = f"path={file.name},label={column['behavior'].name},start={times[0]},end={times[1]},group=none"
    idle = tuple(name for name in header if _IDLE.fullmatch(names.key(name)))
    found = Table(table.path, (*times, *(header[place] for place in kept)), table.part, table.unit, None, implied, idle)
    instants = []
    for events in observations.values():
        for event, where in _in_files(table, column, sorted(events, key=lambda event: event.start), located, notes):
            if event.start == event.end and not points:
                instants.append(_cell(table, event.place, column, "behavior"))
                continue
            row = dict(enumerate(table.rows[event.place])) | {file.place: written[where]}
            found.rows.append((f"{event.start:.3f}", f"{event.end:.3f}", *(row.get(place, "") for place in kept)))
            found.numbers.append(table.numbers[event.place])
    if instants:
        notes.append(
            f"{table.name}: left out, for lack of a duration: {counted(len(instants), 'point event')} "
            f"({some(sorted(set(instants)))}). With --task.per_frame true, points are used."
        )
    return found


def _cell(table: Table, place: int, column: dict[str, Column], key: str) -> str:
    return "".join(table.rows[place][column[key].place :][:1]) if key in column else ""


def _times(table: Table, column: Column) -> list[float]:
    times = values(table, column, functools.partial(cells.number, delimiter=None))
    return [time or 0.0 for time in times]


def _aggregated(table: Table, column: dict[str, Column]) -> Iterator[_Event]:
    for place, (start, end) in enumerate(zip(_times(table, column["start"]), _times(table, column["stop"]))):
        if end < start:
            raise table.error(place, f"the stop ({end:g} s) is before the start ({start:g} s).")
        yield _Event(place, start, end)


def _paired(table: Table, column: dict[str, Column]) -> Iterator[_Event]:
    """A state's START and STOP are rows of their own."""
    started: dict[tuple[str, ...], _Event] = {}
    identity = [key for key in column if key in ("observationid", "subject", "behavior") or key.startswith("modifier")]
    for place, time in enumerate(_times(table, column.get("time") or column["start"])):
        state = tuple(_cell(table, place, column, key) for key in identity)
        status = _cell(table, place, column, "status" if "status" in column else "behaviortype").upper()
        if status == "POINT":
            yield _Event(place, time, time)
        elif status == "START" and state not in started:
            started[state] = _Event(place, time, time)
        elif status == "STOP" and state in started and started[state].start <= time:
            yield started.pop(state)._replace(end=time)
        else:
            raise table.error(place, f"{status or 'the event'} has no partner. Fix the unpaired events in BORIS.")
    for event in started.values():
        raise table.error(event.place, "START has no STOP. Fix the unpaired events in BORIS.")


def _in_files(
    table: Table, column: dict[str, Column], events: list[_Event], located: list[str], notes: list[str]
) -> Iterator[tuple[_Event, int]]:
    """One observation's events in their files' own time, each with a row that names the file."""
    above = next((row[1] for _, row in table.titles if len(row) > 1 and names.key(row[0]) == "timeoffset"), "")
    offset = _cell(table, events[0].place, column, "timeoffset") or above
    if not (cells.is_missing(offset) or cells.is_number(offset)):
        raise table.error(events[0].place, f"the time offset is {offset!r}. Give it in seconds.")
    origin = 0.0 if cells.is_missing(offset) else cells.number(offset, None)  # BORIS adds it to every time
    order: dict[str, int] = {}
    for event in events:
        order.setdefault(located[event.place], event.place)
    lengths = [seconds_of(file) for file in order]
    listed = _cell(table, events[0].place, column, "mediaduration" if "mediaduration" in column else "totallength")
    totals = list(itertools.accumulate(map(float, re.findall(r"[0-9]+(?:\.[0-9]+)?", listed.replace(",", ".")))))
    if all(lengths) and totals and all(abs(total - sum(lengths)) > _TOLERANCE for total in totals):
        problem = (
            f"{table.name}: an observation lasts {totals[-1]:g} s, but the files that have its events "
            f"({some(list(order))}) last {sum(lengths):g} s. If a file without events comes before one of them, their "
            "times are shifted: code each file as an observation of its own."
        )
        if len(order) > 1:
            raise JaxtdError(problem)
        notes.append(problem)
    if not all(lengths):  # missing files are reported when the clips are examined
        yield from ((event._replace(start=max(event.start, 0), end=max(event.end, 0)), event.place) for event in events)
        return
    edges = [*itertools.accumulate([origin, *lengths[:-1]]), math.inf]
    for event in events:
        if event.end < origin:
            raise table.error(event.place, f"the event ends before the time offset of {origin:g} s, so is in no file.")
        for where, begins, ends in zip(order.values(), edges, edges[1:]):
            start, end = round(max(event.start, begins) - begins, 3), round(min(event.end, ends) - begins, 3)
            if start < end or (event.start == event.end and begins <= event.start < ends):
                yield _Event(event.place, start, end), where
