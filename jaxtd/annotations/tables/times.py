"""When each row of a plain table holds: over a span, at one frame, or throughout its file."""

import dataclasses
import functools
import itertools
import re
import shlex
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from jaxtd.annotations.table import BACKGROUND, Span, blanks
from jaxtd.annotations.tables import cells, columns, names, values
from jaxtd.annotations.tables.columns import TIMES, Roles
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.errors import JaxtdError

Spans = list[Span | None]  # of each row
_NOTHING = {BACKGROUND, "none", "other", "nothing", "idle", "0"}  # labels that no event has
_RANGES = re.compile(
    r"(?>[(\[]?\d[\d:.,]* ?(s|secs?)? ?([-–—~]|-+>|to|bis|à) ?\d[\d:.,]* ?(s|secs?)?[)\]]?([;,]? |;|$))+"
)
_FEW_ROWS = 10  # among which all spans may overlap by chance
_LONGEST_FRAME = 0.15  # seconds


class Times(NamedTuple):
    """A table may give a row's span in both units."""

    seconds: Spans
    frames: Spans
    why_not_per_frame: str = ""


def read(table: Table, roles: Roles, notes: list[str]) -> Times:
    if position := roles.get("frame") or roles.get("time"):
        return _positions(_as_typed(table, roles), position)
    return _only_whole_spans(table, roles, spans(table, roles), notes)


def holds_positions(table: Table, column: Column) -> bool:
    def is_time(cell: str) -> bool:
        try:
            return cells.time(cell, column.unit or "seconds", None) is not None
        except ValueError:
            return False

    return columns.holds_mostly(table, column.place, is_time)


def refuse_unnamed_spans(table: Table, roles: Roles, free: Sequence[Column], has_labels: bool) -> None:
    """Refuses what looks like a start and an end, in one column or two, if the list would be read without it."""
    timed = [column for role, column in roles.items() if role in columns.WHEN]
    if timed[1:] or roles.keys() & {*columns.POSITIONS, "duration"}:
        return
    refuse_ranges(table, free)
    paths = table.column(roles["path"].place)
    if not timed and len(set(paths)) == len(paths):
        return
    candidates = sorted([*timed, *(column for column in free if names.may_be_outcome(column.name))])
    for start, end in itertools.pairwise(candidates):
        if end.place != start.place + 1 or not columns.are_in_order(table, start, end):
            continue
        if not has_labels and {start, end}.issuperset(free):  # Nothing else could be predicted.
            continue
        if {start, end} & set(timed) if timed else _are_like_events(table, roles, start, end):
            setting = shlex.quote(f"start={start.name},end={end.name}")
            raise JaxtdError(
                f"{table.name}: {start.name} and {end.name} may be when each label starts and ends. If so, give "
                f"--data.columns {setting}. If not, give --data.columns {'start' if end in timed else 'end'}=none."
            )


def _are_like_events(table: Table, roles: Roles, start: Column, end: Column) -> bool:
    """Among many events, some begin after another has ended. Two measurements may merely differ in size."""
    pairs = set(filter(all, zip(table.column(start.place), table.column(end.place))))
    starts, ends = ([cells.time(cell, "seconds", None) or 0 for cell in side] for side in zip(*pairs))
    are_apart = len(table.rows) > _FEW_ROWS and max(starts) < min(ends)
    return columns.differs_within_a_file(table, roles, start) and not are_apart


def refuse_ranges(table: Table, free: Sequence[Column]) -> None:
    """Such as 0:01-0:03. Without a clock or a unit, 20-30 may be an age, so the column's name must say it."""
    numeric = {place for place, cell in enumerate(table.rows[0]) if cells.is_number(cell)}  # nearly all of a tracker's
    for column in free:
        if column.place in numeric or not (names.is_span(column.name) or names.may_be_outcome(column.name)):
            continue
        if not columns.holds_mostly(table, column.place, lambda cell: bool(_RANGES.fullmatch(cell))):
            continue
        written = table.cells(column)
        first = next(filter(_RANGES.fullmatch, written.texts))
        if names.is_span(column.name) or re.search(r":|\d ?s", first):
            raise written.error(
                first,
                f"the {column.name} is {first!r}. If that is when the label holds, give it as two columns, start and "
                "end, with a row for each span. If not, give --data.columns start=none.",
            )


def spans(table: Table, roles: Roles) -> Times:
    table = _as_typed(table, roles)
    duration = roles.get("duration")
    counts_frames = duration is not None and duration.unit == "frames"
    seconds = (roles.get("start"), roles.get("end"), None if counts_frames else duration)
    frames = (roles.get("start_frame"), roles.get("end_frame"), duration if counts_frames else None)
    if any(seconds) and any(frames) and not (seconds[0] and frames[0]):
        given = ", ".join(column.name for column in (*seconds, *frames) if column)
        raise JaxtdError(
            f"{table.name}: the columns {given} mix frames and seconds. Give both ends in one unit, or choose columns "
            "with --data.columns."
        )
    return Times(_spans_in(table, seconds), _spans_in(table, frames))


def not_after_start(span: Span) -> str:
    unit = "" if span.in_frames else " s"
    return f"the end ({span.end:g}{unit}) is not after the start ({span.start or 0:g}{unit})."


def are_frame_labels(table: Table, roles: Roles, times: Times, is_whole: bool, notes: list[str]) -> bool:
    """Whether rows with a frame or a time say what their frames show. Otherwise they are point events.

    `is_whole`: the table has all of the source's labels, and not just one video's.
    """
    if not (position := roles.get("frame") or roles.get("time")):
        return False
    starts = (span.start or 0 for span in (*times.seconds, *times.frames) if span)
    pairs = itertools.pairwise(sorted(set(zip(table.cells(roles["path"]).texts, starts))))
    steps = [later - time for (path, time), (same, later) in pairs if path == same] or [0]
    frame = 1 if "frame" in roles else _LONGEST_FRAME
    labels = set(map(str.lower, table.cells(roles.get("label")).texts))
    if "time" in roles and "label" in roles and not labels & _NOTHING and not _are_measurements(labels):
        is_even = len(steps) >= 3 and max(steps) - min(steps) <= frame
        if (len(labels) == 1 and is_whole) or not (is_even or statistics.median_low(steps) <= frame):
            notes.append(f"{table.name}: each row is read as a point event, with nothing happening between them.")
            return False
    if max(steps) > frame:
        start, end = ("start_frame", "end_frame") if "frame" in roles else ("start", "end")
        notes.append(
            f"{table.name}: each row labels one frame, and the frames between rows are unknown. If a label lasts, give "
            "it a start and an end. If rows are point events, with nothing between them, give --data.columns "
            f"{shlex.quote(f'{start}={position.name},{end}={position.name}')}."
        )
    return True


def _are_measurements(labels: set[str]) -> bool:
    return any(map(cells.is_fraction, labels))


def _times_in(table: Table, column: Column | None, unit: str) -> list[float | None]:
    return table.cells(column).parsed(functools.partial(cells.time, unit=unit, delimiter=table.delimiter))


def _positions(table: Table, column: Column) -> Times:
    unit = column.unit or "seconds"
    times = _times_in(table, column, unit)
    if None in times:
        raise table.error(times.index(None), f"the {column.name} is empty. Fill it in, or remove the row.")
    points: Spans = [Span(time, time, unit == "frames") for time in times]
    absent: Spans = [None] * len(times)
    return Times(absent, points) if unit == "frames" else Times(points, absent)


def _as_typed(table: Table, roles: Roles) -> Table:
    times = [roles[role] for role in sorted(roles.keys() & {*TIMES, "time"})]
    for column in times:
        values.check_decimals(table.cells(column))
    places = [column.place for column in times]
    if not (typed := cells.as_typed({cell for place in places for cell in table.column(place)})):
        return table
    rows = [tuple(typed.get(cell, cell) if n in places else cell for n, cell in enumerate(row)) for row in table.rows]
    return dataclasses.replace(table, rows=rows)


def _spans_in(table: Table, ends: Sequence[Column | None]) -> Spans:
    """From the columns of the start, the end and the duration."""
    unit = next((column.unit for column in ends if column), None)
    if unit is None:
        return [None] * len(table.rows)
    in_frames = unit == "frames"
    times = (_times_in(table, column, (column and column.unit) or unit) for column in ends)
    spans: Spans = []
    for place, (start, end, duration) in enumerate(zip(*times)):
        if duration is not None:
            end = round((start or 0) + duration - in_frames, 9)  # The last frame is included.
        span = Span(start, end, in_frames)
        if end is not None and end + in_frames <= (start or 0) and end != start:
            raise table.error(place, not_after_start(span))
        spans.append(None if start is None and end is None else span)
    return spans


def _has_both_ends(span: Span | None) -> bool:
    return span is not None and span.start is not None and span.end is not None


def _only_whole_spans(table: Table, roles: Roles, times: Times, notes: list[str]) -> Times:
    """Refuses a label whose start or end was left out. Only an empty end has a meaning: it lasts to the file's end."""
    ends = {role: table.cells(column) for role, column in roles.items() if role.removesuffix("_frame") in TIMES}
    if not ends:
        return times
    paths = table.column(roles["path"].place)
    labels = table.column(roles["label"].place) if "label" in roles else ["a label"] * len(paths)

    def unless_outdone(own: Span | None, in_other_unit: Span | None) -> Span | None:
        return None if _has_both_ends(in_other_unit) and not _has_both_ends(own) else own

    if any(times.seconds) and any(times.frames):
        seconds = list(map(unless_outdone, times.seconds, times.frames))
        times = Times(seconds, list(map(unless_outdone, times.frames, times.seconds)))
    spans = [seconds or frames for seconds, frames in zip(times.seconds, times.frames)]
    timed_paths = set(itertools.compress(paths, spans))
    repeats_files = len(timed_paths) < sum(map(bool, spans))
    if len(ends) == 1:
        if repeats_files:
            raise _one_time_for_each(table, next(iter(ends.values())).column)
        return times
    timed_labels = set(itertools.compress(labels, spans))
    open_ended = []
    faults = []  # of events, and not of clips
    for place, span in enumerate(spans):
        if _has_both_ends(span) or cells.is_unlabelled(labels[place]):
            continue
        marked = [role for role, own in ends.items() if own.texts[place] and cells.is_missing(own.texts[place])]
        is_event = labels[place] in timed_labels and labels[place].lower() not in _NOTHING
        if span is None and not (is_event and (paths[place] in timed_paths or marked)):
            continue  # It labels the whole file.
        if span is None or span.start is None:
            lacking = [role for role in ends if role.startswith("start")]
            fix = "Fill it in, with 0 for the file's beginning, or remove the row."
        else:
            lacking = [role for role in ends if role == "duration" or (role in marked and role.startswith("end"))]
            fix = "Fill it in, or remove the row. An empty end lasts until the file ends."
            open_ended.append(place)
        if lacking:
            empty = ends[lacking[0]]
            error = table.error(place, f"the {empty.column} is {empty.texts[place] or 'empty'}. {fix}")
            if span or paths[place] in timed_paths or repeats_files:
                raise error
            faults.append(error)
    if open_ended:
        faults += _forgotten_ends(table, roles, spans, open_ended)
        notes += blanks("end", list(map(table.origin, open_ended)), "Such rows last until their file ends.")
    return times._replace(why_not_per_frame=str(faults[0]) if faults else "")


def _forgotten_ends(table: Table, roles: Roles, spans: Spans, open_ended: list[int]) -> list[JaxtdError]:
    """A bout that lasted until its file ends could not begin again."""
    if "label" not in roles:
        return []
    places = [roles[role].place for role in ("path", "label", "coder", "crop") if role in roles]
    places += [place for place, name in enumerate(table.header or ()) if names.is_subject(name)]
    kinds = list(zip(*map(table.column, places)))
    starts = [span.start or 0 if span else 0 for span in spans]
    latest = {kinds[place]: place for place in sorted(range(len(kinds)), key=starts.__getitem__)}
    return [
        table.error(
            place,
            f"the end is empty, but {kinds[place][1]} begins again on {table.where(later)}. Fill it in, or remove the "
            "row.",
        )
        for place in open_ended
        if starts[later := latest[kinds[place]]] > starts[place]
    ]


def _one_time_for_each(table: Table, column: str) -> JaxtdError:
    """Rows with one time each may be points, or last until the next row."""
    setting = shlex.quote(f"start={column},end={column}")
    return JaxtdError(
        f"{table.name} has only {column}, so it does not say how long each row lasts. Give both a start and an end, or "
        f"for point events, --data.columns {setting}."
    )
