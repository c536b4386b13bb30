"""From a table whose columns have roles to rows of values."""

import dataclasses
import functools
import itertools
import shlex
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from jaxtd.annotations.table import BACKGROUND, Value, WrongTask
from jaxtd.annotations.tables import cells, names
from jaxtd.annotations.tables.columns import TIMES, Column
from jaxtd.annotations.tables.table import Table
from jaxtd.config import settings
from jaxtd.config.settings import Box
from jaxtd.errors import JaxtdError, counted

T = TypeVar("T")
_NOTHING = {BACKGROUND, "none", "other", "nothing", "idle", "0"}  # labels that no event has
Bounds = tuple[float | None, float | None]
_Spans = tuple[list[Bounds | None], list[Bounds | None]]  # each row's in seconds, and in frames


class Row(NamedTuple):
    place: int  # in its table
    path: str
    label: str
    split: str | None = None
    group: str | None = None
    seconds: Bounds | None = None
    frames: Bounds | None = None  # from 0, both included
    coder: str = ""
    crop: Box | None = None
    values: tuple[Value, ...] = ()  # what its label, or its columns of targets, say
    subject: str = ""


def read(table: Table, roles: dict[str, Column], points: bool, notes: list[str]) -> list[Row]:
    """Every row, with its label as it is written. With `points`, a span may end where it starts."""
    for role, column in roles.items():
        if "\n" in "".join(written := table.column(column.place)):
            place = next(place for place, cell in enumerate(written) if "\n" in cell)
            raise table.error(place, f"the {role} runs over several lines. Is a quote left open?")
    check_width(table)
    paths = table.column(roles["path"].place)
    if "" in paths:
        raise table.error(paths.index(""), "the path is empty. Fill it in, or remove the row.")
    splits = values(table, roles.get("split"), cells.split)
    groups = values(table, roles.get("group"), lambda cell: None if cells.is_missing(cell) else cell)
    for role, given, outcome in (("split", splits, "count as training clips"), ("group", groups, "are in none")):
        # A recording's rows share what one of them gives.
        settled = {path for path, cell in zip(paths, given) if cell and points}
        if any(given) and (lacking := [n for n, cell in enumerate(given) if not cell and paths[n] not in settled]):
            notes.append(
                f"{table.name}: there is no {roles[role].name} in {counted(len(lacking), 'row')}, the first on "
                f"{table.where(lacking[0])}. Such rows {outcome}."
            )
    if alike := cells.alike(filter(None, groups)):
        notes.append(f"{table.name}: these spellings are read as one group: {alike}. If they differ, rename one.")
    labels = table.column(roles["label"].place) if "label" in roles else ["" for _ in paths]
    coders = table.column(roles["coder"].place) if "coder" in roles else ["" for _ in paths]
    if position := roles.get("frame") or roles.get("time"):
        seconds, frames = _positions(_as_typed(table, roles), position, paths)
    else:
        seconds, frames = spans(table, roles, points, notes)
        seconds, frames = _only_whole_spans(table, roles, (seconds, frames), points, notes)
    return list(
        map(
            Row,
            range(len(paths)),
            paths,
            labels,
            splits,
            groups,
            seconds,
            frames,
            coders,
            values(table, roles.get("crop"), crop),
        )
    )


def with_subjects(table: Table, rows: list[Row], column: Column, are_all_given: bool) -> list[Row]:
    """Each subject has one spelling. `are_all_given`: an empty cell means nobody in particular."""
    written = [cell if not cells.is_missing(cell) else "" for cell in table.column(column.place)]
    spelling = {cells.plainest(cell): cells.tidy(cell) for cell in sorted(set(written), reverse=True)}
    subject_of = {cell: spelling[cells.plainest(cell)] for cell in set(written)}
    rows = [row._replace(subject=subject_of[written[row.place]]) for row in rows]
    named = {(row.path, row.crop, row.subject) for row in rows if row.subject}
    only = {(path, crop): subject for path, crop, subject in named}
    if are_all_given or len(only) < len(named):
        return rows
    # Where each recording has one subject, people often name it in only the first row.
    return [row._replace(subject=only.get((row.path, row.crop), "")) if row.label else row for row in rows]


def rates(table: Table, column: Column, rows: Sequence[Row]) -> dict[str, float]:
    """By path. A file's rows share what one of them gives."""

    def parse(cell: str) -> float | None:
        if cells.is_missing(cell):
            return None
        if not 1e-3 <= (rate := cells.number(cell, table.delimiter)) <= 1e6:
            raise ValueError(f"{cell} is no rate. Give the file's frames or readings a second.")
        return rate

    given = values(table, column, parse)
    found: dict[str, float] = {}
    for row in rows:
        if (rate := given[row.place]) and found.setdefault(row.path, rate) != rate:
            raise table.error(
                row.place, f"the {column.name} is {rate:g}, but {found[row.path]:g} in an earlier row. Keep one."
            )
    return found


def crop(cell: str) -> Box | None:
    try:
        return None if cells.is_missing(cell) else settings.to_config({"data.crop": cell}).data.crop
    except JaxtdError:
        raise ValueError(
            f"{cell!r} is not a crop. Give x,y,width,height in pixels, in quotes or with spaces."
        ) from None


def values(
    table: Table, column: Column | None, parse: Callable[[str], T], kind: type[JaxtdError] = JaxtdError
) -> list[T | None]:
    """A column's cells, each different one parsed once."""
    if column is None:
        return [None for _ in table.rows]
    written, parsed = table.column(column.place), {}
    for cell in dict.fromkeys(written):
        try:
            parsed[cell] = parse(cell)
        except ValueError as error:
            raise table.error(written.index(cell), f"{error} (The column is {column.name}.)", kind) from None
    return [parsed[cell] for cell in written]


def check_decimals(table: Table, column: Column) -> None:
    written = table.column(column.place)
    # Between commas, a number with a comma is checked by itself.
    if table.delimiter != "," and (cell := cells.in_thousands(dict.fromkeys(written))):
        raise table.error(
            written.index(cell),
            f"the mark in {cell} could be for decimals or thousands, since the rest of {column.name} has another for "
            "decimals. Write it like the rest, without a mark for thousands.",
        )


def check_width(table: Table) -> None:
    if table.header is None or max(map(len, table.rows)) <= len(table.header):
        return
    for place, row in enumerate(table.rows):
        if any(row[len(table.header) :]):
            quote = f"Quote a cell that holds {table.delimiter!r}, give" if table.delimiter else "Give"
            raise table.error(
                place,
                f"there are more cells than the {len(table.header)} columns. {quote} each clip one label, and name "
                "every column in a header.",
            )


def _positions(table: Table, column: Column, paths: list[str]) -> _Spans:
    """For a list with a row for each frame."""
    unit = column.unit or "seconds"
    times = values(table, column, functools.partial(cells.time, unit=unit, delimiter=table.delimiter))
    if None in times:
        raise table.error(times.index(None), f"the {column.name} is empty. Fill it in, or remove the row.")
    points: list[Bounds | None] = [(time, time) for time in times]
    return ([None for _ in paths], points) if unit == "frames" else (points, [None for _ in paths])


def are_frame_labels(
    table: Table, rows: Sequence[Row], roles: dict[str, Column], is_whole: bool, notes: list[str]
) -> bool:
    """Whether rows with a frame or a time say what their frames show. Otherwise they are point events.

    `is_whole`: the table has all of the source's labels, and not just one video's.
    """
    if not (position := roles.get("frame") or roles.get("time")):
        return table.has_frame_labels
    pairs = itertools.pairwise(sorted({(row.path, (row.frames or row.seconds or (0,))[0] or 0) for row in rows}))
    steps = [later - time for (path, time), (same, later) in pairs if path == same] or [0]
    frame = 1 if "frame" in roles else 0.15  # a frame's length, at most
    labels = {row.label.lower() for row in rows}
    if "time" in roles and "label" in roles and not labels & _NOTHING:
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


def _as_typed(table: Table, roles: dict[str, Column]) -> Table:
    times = [roles[role] for role in sorted(roles.keys() & {*TIMES, "time"})]
    for column in times:
        check_decimals(table, column)
    places = [column.place for column in times]
    if not (typed := cells.as_typed({cell for place in places for cell in table.column(place)})):
        return table
    rows = [tuple(typed.get(cell, cell) if n in places else cell for n, cell in enumerate(row)) for row in table.rows]
    return dataclasses.replace(table, rows=rows)


def spans(table: Table, roles: dict[str, Column], points: bool, notes: list[str]) -> _Spans:
    table = _as_typed(table, roles)
    duration = roles.get("duration")
    counted = duration is not None and duration.unit == "frames"
    seconds = (roles.get("start"), roles.get("end"), None if counted else duration)
    frames = (roles.get("start_frame"), roles.get("end_frame"), duration if counted else None)
    given = ", ".join(column.name for column in (*seconds, *frames) if column)
    if any(seconds) and any(frames) and not (seconds[0] and frames[0]):
        raise JaxtdError(
            f"{table.name}: the columns {given} mix frames and seconds. Give both ends in one unit, or choose columns "
            "with --data.columns."
        )
    found = _bounds(table, seconds, points), _bounds(table, frames, points)
    if any(frames) and any(map(all, zip(*found))):
        notes.append(f"{table.name}: of {given}, videos go by the times, and other clips by the frames.")
    return found


def _only_whole_spans(table: Table, roles: dict[str, Column], spans: _Spans, points: bool, notes: list[str]) -> _Spans:
    """Refuses a label whose start or end was left out. Only an empty end has a meaning: it lasts to the file's end."""
    times = {role: column for role, column in roles.items() if role.removesuffix("_frame") in TIMES}
    if not times:
        return spans
    paths = table.column(roles["path"].place)
    labels = table.column(roles["label"].place) if "label" in roles else ["a label" for _ in paths]
    # Of two units, one that has both ends is enough.
    seconds = [None if _is_whole(other) and not _is_whole(own) else own for own, other in zip(*spans)]
    frames = [None if _is_whole(other) and not _is_whole(own) else own for other, own in zip(*spans)]
    bounds = [one or other for one, other in zip(seconds, frames)]
    if len(times) == 1:
        (column,) = times.values()
        _refuse_one_time_for_each(table, column, [path for path, own in zip(paths, bounds) if own])
        return seconds, frames
    written = {role: table.column(column.place) for role, column in times.items()}
    timed_paths = {path for path, own in zip(paths, bounds) if own}
    timed_labels = {label for label, own in zip(labels, bounds) if own}
    holds_events = points or len(timed_paths) < sum(map(bool, bounds))
    open_ended = []
    for place, own in enumerate(bounds):
        if _is_whole(own) or cells.is_unlabelled(labels[place]):
            continue
        marked = [role for role in times if written[role][place] and cells.is_missing(written[role][place])]
        if own is None:
            is_event = labels[place] in timed_labels and labels[place].lower() not in _NOTHING
            if not (is_event and (paths[place] in timed_paths or (holds_events and marked))):
                continue  # It labels the whole file.
        if own is None or own[0] is None:
            lacking = next((role for role in times if role.startswith("start")), None)
            fix = "Fill it in, with 0 for the file's beginning, or remove the row."
        elif ends := [role for role in times if role == "duration" or (role in marked and role.startswith("end"))]:
            lacking = ends[0]
            fix = "Fill it in, or remove the row. An empty end lasts until the file ends."
        else:
            open_ended.append(place)
            continue
        if lacking:
            raise table.error(place, f"the {times[lacking].name} is {written[lacking][place] or 'empty'}. {fix}")
    if open_ended and points:
        _refuse_forgotten_ends(table, roles, bounds, open_ended)
    if open_ended:
        notes.append(
            f"{table.name}: there is no end in {counted(len(open_ended), 'row')}, the first on "
            f"{table.where(open_ended[0])}. Such rows last until their file ends."
        )
    return seconds, frames


def _refuse_forgotten_ends(
    table: Table, roles: dict[str, Column], bounds: list[Bounds | None], open_ended: list[int]
) -> None:
    """A bout that lasted until its file ends could not begin again."""
    if "label" not in roles:
        return
    places = [roles[role].place for role in ("path", "label", "coder", "crop") if role in roles]
    places += [place for place, name in enumerate(table.header or ()) if names.is_subject(name)]
    kinds = list(zip(*map(table.column, places)))
    starts = [own[0] or 0 if own else 0 for own in bounds]
    latest = {kinds[place]: place for place in sorted(range(len(kinds)), key=starts.__getitem__)}
    for place in open_ended:
        if starts[later := latest[kinds[place]]] > starts[place]:
            raise table.error(
                place,
                f"the end is empty, but {kinds[place][1]} begins again on {table.where(later)}. Fill it in, or remove "
                "the row.",
            )


def _is_whole(bounds: Bounds | None) -> bool:
    return bounds is not None and None not in bounds


def _refuse_one_time_for_each(table: Table, column: Column, paths: list[str]) -> None:
    """Rows with one time each may be points, or last until the next row."""
    if len(set(paths)) < len(paths):
        setting = shlex.quote(f"start={column.name},end={column.name}")
        raise JaxtdError(
            f"{table.name} has only {column.name}, so it does not say how long each row lasts. Give both a start and "
            f"an end, or for point events, --data.columns {setting}."
        )


def _bounds(table: Table, columns: tuple[Column | None, ...], points: bool) -> list[Bounds | None]:
    unit = next((column.unit for column in columns if column), None)
    if unit is None:
        return [None for _ in table.rows]
    times = (
        values(
            table,
            column,
            functools.partial(cells.time, unit=(column and column.unit) or unit, delimiter=table.delimiter),
        )
        for column in columns
    )
    last, mark = (1, "") if unit == "frames" else (0, " s")  # the last frame is included
    found: list[Bounds | None] = []
    for place, (start, end, duration) in enumerate(zip(*times)):
        if duration is not None:
            end = round((start or 0) + duration - last, 9)
        if end is not None and end + last <= (start or 0) and not (points and end == start):
            raise table.error(
                place,
                f"the end ({end:g}{mark}) is not after the start ({start or 0:g}{mark}).",
                WrongTask if end == start else JaxtdError,
            )
        found.append(None if start is None and end is None else (start, end))
    return found
