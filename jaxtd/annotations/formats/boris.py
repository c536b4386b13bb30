"""BORIS's projects, events and aggregated events. Their times are an observation's, which may span several files."""

import bisect
import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jaxtd.annotations import clock
from jaxtd.annotations.formats import boris_project, lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations, WrongTask
from jaxtd.annotations.tables import cells, locating, names
from jaxtd.annotations.tables.columns import Column
from jaxtd.annotations.tables.rows import Row, values
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import JaxtdError, counted, some

_FILES = ("mediafilename", "mediafilepath", "mediafile", "source")
# These only describe the observation, or repeat other columns.
_IDLE = re.compile(
    "observation.*|description|source|total.*|(coding|media)?duration|fps|timeoffset|behaviortype|status|image.*"
)
_PLAYER = re.compile(r"\|?\s*player #\d+:\s*|\|", re.IGNORECASE)
_TOLERANCE = 1.0  # seconds, between BORIS's length of an observation and its files'


class _Event(NamedTuple):
    place: int
    start: float
    end: float


class _Observation(NamedTuple):
    name: str
    events: list[_Event]
    files: list[str]  # as BORIS wrote them, in the order that they played
    lengths: list[float]  # of each, or else of all together


def read(file: LabelFile) -> Annotations | None:
    project = boris_project.table_of(file)
    if not (project or all(map(_wrote, file.tables))):
        return None
    annotations = Annotations()
    for table in [project] if project else file.tables:  # a workbook has a sheet for each observation
        annotations.extend(lists.read_table(_as_list(table, file), file))
    return annotations


def _wrote(table: Table) -> bool:
    keys = set(map(names.key, table.header or ()))
    return (
        {"subject", "behavior"} <= keys
        and bool(keys & {"status", "behaviortype"})
        and bool(keys & {"time", "start"})
        and bool(keys & set(_FILES))
    )


def _as_list(table: Table, file: LabelFile) -> Table:
    """A row for each event and file that it lies in, with seconds of that file."""
    header, per_frame = table.header or (), file.label_type.per_frame
    column = {names.key(name): Column(place, name) for place, name in reversed(list(enumerate(header)))}
    observations = _observations(table, column, file.notes)
    written = {path: each.events[0].place for each in observations for path in each.files}
    rows = [Row(place, path, "") for path, place in written.items()]
    located = dict(zip(written, locating.locate(table, rows, file.videos, file.notes)))
    if file.video and len(located) == 1 and not clock.of(*located.values()):
        located = dict.fromkeys(located, file.video)
    media = next(column[key] for key in _FILES if key in column)
    kept = [
        n
        for n, name in enumerate(header)
        if n != media.place and names.key(name) not in ("time", "start", "stop", "observationid")
    ]
    times = [column[key].name if key in column else f"{key.title()} (s)" for key in ("start", "stop")]
    found = dataclasses.replace(
        table,
        header=(*times, media.name, "Observation id", *(header[place] for place in kept)),
        implied=f"start=1,end=2,path=3,coder=4,label={column['behavior'].name},group=none,split=none",
        idle=tuple(
            name for n, name in enumerate(header) if _IDLE.fullmatch(names.key(name)) or len(set(table.column(n))) < 2
        ),
        is_from_player=True,
        delimiter=None,
        rows=[],
        titles=[],
        numbers=[],
    )
    instants = []
    for observation in observations:
        quiet = dict.fromkeys(located[path] for path in observation.files)
        for event, path in _in_files(table, column, observation, located, file.notes):
            quiet.pop(path, None)
            if event.start == event.end and not per_frame:
                instants.append(_cell(table, event.place, column, "behavior"))
                continue
            others = ("".join(table.rows[event.place][place : place + 1]) for place in kept)
            found.rows.append((f"{event.start:.3f}", f"{event.end:.3f}", path, observation.name, *others))
            found.numbers.append(table.numbers[event.place])
        for path in quiet if per_frame else ():  # it was watched, and nothing happened
            found.rows.append(("", "", path, observation.name))
            found.numbers.append(table.numbers[observation.events[0].place])
    if instants:
        points = f"{counted(len(instants), 'point event')} ({some(sorted(set(instants)))})"
        if not found.rows:
            raise WrongTask(f"{table.name} has only {points}, and a clip needs a duration.")
        file.notes.append(
            f"{table.name}: left out, for lack of a duration: {points}. With --task.per_frame true, points are used."
        )
    return found


def _observations(table: Table, column: dict[str, Column], notes: list[str]) -> list[_Observation]:
    """Those that have videos. Older exports do not list an observation's files, so its rows have to."""
    places = defaultdict(list)
    for place in range(len(table.rows)):
        places[_cell(table, place, column, "observationid") or "".join(_above(table, "observationid"))].append(place)
    times: dict[str, list[float | None]] = {
        key: _times(table, column[key]) for key in ("time", "start", "stop") if key in column
    }
    found, without = [], []
    for name, rows in places.items():
        source = _cell(table, rows[0], column, "source")
        first, *others = [each for each in _PLAYER.split(source) if each] or [""]
        named = (_cell(table, place, column, next(key for key in _FILES if key in column)) for place in rows)
        by_rows = [path for path in dict.fromkeys(named) if path not in ("", "NA", "Not found")]
        listed = [path.strip() for path in first.split(";") if "." in path] or _above(table, "player1")
        if not (listed and (source or set(by_rows) <= set(listed))):
            listed = by_rows
        if not listed:
            without.append(name)
            continue
        if others:
            notes.append(f"{table.name}: only the videos of player 1 are used, and not those that played beside them.")
        durations = _cell(table, rows[0], column, "mediaduration" if "mediaduration" in column else "totallength")
        own = next(filter(None, _PLAYER.split(durations)), "").replace(",", ".")
        events = (
            _aggregated(table, times, rows)
            if "stop" in times and "start" in times
            else _paired(table, column, times, rows)
        )
        ordered = sorted(events, key=lambda event: event.start)
        if listed is by_rows:
            at = (_cell(table, event.place, column, next(key for key in _FILES if key in column)) for event in ordered)
            listed = [path for path in dict.fromkeys(at) if path in by_rows] or by_rows
        found.append(_Observation(name, ordered, listed, list(map(float, re.findall(r"\d{1,9}(?:\.\d+)?", own)))))
    if without:
        notes.append(f"{table.name}: observations without a video are left out: {some(without)}.")
    return found


def _above(table: Table, key: str) -> list[str]:
    """What older exports say above their header."""
    return [row[1] for _, row in table.titles if len(row) > 1 and names.key(row[0]) == key]


def _cell(table: Table, place: int, column: dict[str, Column], key: str) -> str:
    return "".join(table.rows[place][column[key].place :][:1]) if key in column else ""


def _times(table: Table, column: Column) -> list[float | None]:
    return values(table, column, lambda cell: None if cells.is_missing(cell) else cells.number(cell, None))


def _aggregated(table: Table, times: Mapping[str, list[float | None]], rows: list[int]) -> Iterator[_Event]:
    for place in rows:
        if (start := times["start"][place]) is None:
            raise table.error(place, "the event has no start. Fix it in BORIS.")
        if (end := start if (stop := times["stop"][place]) is None else stop) < start:
            raise table.error(place, f"the stop ({end:g} s) is before the start ({start:g} s).")
        yield _Event(place, start, end)


def _paired(
    table: Table, column: dict[str, Column], times: Mapping[str, list[float | None]], rows: list[int]
) -> Iterator[_Event]:
    """A state's START and STOP are rows of their own."""
    started: dict[tuple[str, ...], _Event] = {}
    identity = [key for key in column if key in ("subject", "behavior") or key.startswith("modifier")]

    def unpaired(place: int, problem: str) -> JaxtdError:
        event = " of ".join(filter(None, (_cell(table, place, column, key) for key in ("behavior", "observationid"))))
        return table.error(place, f"{problem} ({event}). Fix the unpaired events in BORIS.")

    for place in rows:
        if (time := (times.get("time") or times["start"])[place]) is None:
            raise table.error(place, "the event has no time. Fix it in BORIS.")
        state = tuple(_cell(table, place, column, key) for key in identity)
        status = _cell(table, place, column, "status" if "status" in column else "behaviortype").upper()
        if status == "POINT":
            yield _Event(place, time, time)
        elif status == "START" and state not in started:
            started[state] = _Event(place, time, time)
        elif status == "STOP" and state in started and started[state].start <= time:
            yield started.pop(state)._replace(end=time)
        else:
            raise unpaired(place, f"{status or 'the event'} has no partner")
    for event in started.values():
        raise unpaired(event.place, "START has no STOP")


def _in_files(
    table: Table, column: dict[str, Column], observation: _Observation, located: Mapping[str, str], notes: list[str]
) -> Iterator[tuple[_Event, str]]:
    """An observation's events, each on the clock of the file that it lies in. BORIS's own choice ignores the offset."""
    first = observation.events[0].place
    offset = _cell(table, first, column, "timeoffset") or "".join(_above(table, "timeoffset"))
    if not (cells.is_missing(offset) or cells.is_number(offset)):
        raise table.error(first, f"the time offset is {offset!r}. Give it in seconds.")
    origin = 0.0 if cells.is_missing(offset) else cells.number(offset, None)  # BORIS adds it to every time
    paths = [located[path] for path in observation.files]
    edges = [*itertools.accumulate([origin, *_lengths(table, observation, paths, notes)[:-1]]), math.inf]
    for event in observation.events:
        if event.end < origin:
            raise table.error(event.place, f"the event ends before the time offset of {origin:g} s, so is in no file.")
        for number in range(max(bisect.bisect(edges, event.start) - 1, 0), bisect.bisect(edges, event.end)):
            begins, ends = edges[number : number + 2]
            start, end = round(max(event.start, begins) - begins, 3), round(min(event.end, ends) - begins, 3)
            if start < end or event.start == event.end:
                yield _Event(event.place, start, end), paths[number]


def _lengths(table: Table, observation: _Observation, paths: list[str], notes: list[str]) -> list[float]:
    """Each file's seconds, as BORIS played it."""
    listed, measured = observation.lengths, [own.end if (own := clock.of(path)) else 0.0 for path in paths]
    differs = all(measured) and listed and abs(sum(listed) - sum(measured)) > _TOLERANCE * len(paths)
    problem = (
        f"{table.name}: the observation {observation.name} lasts {sum(listed):g} s, but its videos ({some(paths)}) "
        f"last {sum(measured):g} s. If they are not all of those that were coded, the times are shifted"
    )
    if len(listed) == len(paths):
        notes += [f"{problem}."] if differs else []
        return listed
    if any(measured) and not all(measured):
        raise JaxtdError(
            f"{table.name}: {paths[measured.index(0)]} cannot be read, so where the other videos of {observation.name} "
            "begin is not known. Put it back, or give the .boris project."
        )
    if differs:
        raise JaxtdError(f"{problem}. Give the .boris project, or an export of BORIS 8 or later, which list them all.")
    return measured
