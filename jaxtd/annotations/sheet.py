"""A sheet of recordings: a row for each, with perhaps the start and end of its session, and any other columns."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jaxtd.annotations import tables
from jaxtd.annotations.formats import rows
from jaxtd.annotations.table import WHOLE, Origin, Span, unused
from jaxtd.annotations.tables import cells, columns, delimited, locating, names, records, remarks, text, times
from jaxtd.annotations.tables.columns import TIMES, Roles
from jaxtd.annotations.tables.table import CLIP_SUFFIXES, Column, Table, is_clip_name
from jaxtd.config import settings
from jaxtd.config.settings import Box
from jaxtd.errors import JaxtdError, some
from jaxtd.media import beside, files, series

SESSION = ("session_start", "session_end")  # the columns in which tables give it, in seconds
SESSION_FRAMES = ("session_start_frame", "session_end_frame")
SUFFIXES = series.TEXT | {".xlsx", ".xlsm", ".xls", ".ods", ".parquet"}
_OF_SESSION = re.compile(r"(?i)^(session|trial|test|window|observation|analysis)[\W_]*|[\W_]+of (the )?session\b")
_RECORDING = re.compile("(recording|tracks?|tracking|trackfile|trackingfile|posefile|dlcfile)(name|id|file|path)?")
_MOST_SESSIONS = 20  # of one recording, in the first lines of a file that may also be tracks


class Session(NamedTuple):
    """One row."""

    origin: Origin
    file: str
    crop: Box | None
    span: Span  # in the recording
    cells: dict[str, str | None]  # of the other columns
    rate: float | None = None  # of tracks that have no clock

    def is_of(self, subject: str) -> bool:
        named = (cell for column, cell in self.cells.items() if cell and names.is_subject(column))
        return cells.plainest(subject) in map(cells.plainest, named)


def read(path: str, root: str | None, notes: list[str]) -> list[Session]:
    """Files are looked for under `root`, or else beside the sheet."""
    path = settings.absolute(path)
    table = _table(path, notes)
    folder = os.path.abspath(root or os.path.dirname(path))
    roles = _roles(table, notes)
    table = remarks.dropped(table, roles, folder, notes)
    written = table.column(roles["path"].place)
    if "" in written:
        raise table.error(written.index(""), f"the {roles['path'].name} is empty. Fill it in, or remove the row.")
    rows.check_width(table)
    located = locating.locate(table, written, folder, notes)
    # A column named frequency or rate may well hold a treatment.
    rates = rows.rates(table, columns.rate(table, roles, (), may_be_target=True), written)
    crops = table.cells(roles.get("crop")).parsed(rows.crop)
    used = {column.place for column in roles.values()}
    others = {
        name: _spelt_alike(table, name, table.column(place), notes)
        for place, name in enumerate(columns.names(table))
        if place not in used and (any(table.column(place)) or (table.header and table.header[place]))
    }
    given = times.spans(table, roles)
    spans = [seconds or frames or WHOLE for seconds, frames in zip(given.seconds, given.frames)]
    if points := [place for place, span in enumerate(spans) if span.is_point]:
        raise table.error(points[0], times.not_after_start(spans[points[0]]))
    lacking = [place for place, span in enumerate(spans) if span.start is None and span != WHOLE]
    if lacking and any(span.start for span in spans):
        raise table.error(lacking[0], "the session has no start. Fill it in, with 0 for the recording's beginning.")
    return [
        Session(
            table.origin(place),
            located[place],
            crops[place],
            span,
            {name: texts[place] or None for name, texts in others.items()},
            rates.get(written[place]),
        )
        for place, span in enumerate(spans)
    ]


def of_subject(sessions: Sequence[Session], subject: str, everyone: Collection[str]) -> list[Session]:
    """Of one recording's. A row that names none of its animals holds for all, since it may give the cage's number."""
    named = [session for session in sessions if session.is_of(subject)]
    return named or [session for session in sessions if not any(map(session.is_of, everyone))]


def shared_cells(sessions: Sequence[Session]) -> dict[str, str | None]:
    """A cell is empty where the rows differ."""
    columns = dict.fromkeys(column for session in sessions for column in session.cells)
    values = {column: {session.cells.get(column) for session in sessions} for column in columns}
    return {column: distinct.pop() if len(distinct) == 1 else None for column, distinct in values.items()}


def is_one(path: str) -> bool:
    """Whether a file is a sheet, and not a file of tracks. Only its first lines are read."""
    if files.suffix(path) not in series.TEXT or not os.path.isfile(path):
        return files.suffix(path) in SUFFIXES - series.TEXT
    with contextlib.suppress(JaxtdError, OSError):
        with open(path, "rb") as file:
            head = file.read(1 << 14)
        lines = head.decode(files.encoding_of(head) or "utf-8", "replace").replace("\ufeff", "").splitlines()
        whole = lines if os.path.getsize(path) == len(head) else lines[:-1]
        table = _with_header(delimited.read(path, "\n".join(whole[:100]), _header_score, [])[0])
        if not table.rows:
            return False
        written = table.column(_roles(table, [])["path"].place)
        folder = os.path.dirname(os.path.abspath(path))
        located = filter(None, locating.locate(table, written, folder, []))
        names_files = 2 * sum(map(_is_recording, located)) > len(written)
        is_tracks = (len(written) > _MOST_SESSIONS and len(set(written)) == 1) or beside.holds_poses(path)
        return names_files and not is_tracks
    return False


def _is_recording(path: str) -> bool:
    return files.suffix(path) in CLIP_SUFFIXES | series.SUFFIXES or os.path.exists(path) or bool(beside.tracks_of(path))


def _table(path: str, notes: list[str]) -> Table:
    try:
        text.check_bytes(path, os.path.getsize(path))
        content = text.read(path, notes) if tables.is_plain_text(path) else ""
        parsed = records.parse(path, notes) if files.suffix(path) in files.JSON else None
        parts = tables.read(path, parsed, content, _header_score, notes)
    except OSError as error:
        raise JaxtdError(f"Cannot read {path}: {error.strerror or error}.") from error
    table = max(parts, key=lambda table: bool(_header_score(table.header or ())))
    notes += unused(path, "some of its lists", (str(other.part) for other in parts if other is not table))
    return _with_header(table)


def _with_header(table: Table) -> Table:
    """Nothing tells the header of a single column from its rows, but for its name."""
    if table.header or not (table.rows[1:] and _is_path_column(" ".join(table.rows[0]))):
        return table
    return dataclasses.replace(table, header=(" ".join(table.rows[0]),), rows=table.rows[1:], numbers=table.numbers[1:])


def _is_path_column(name: str) -> bool:
    return not is_clip_name(name) and (names.role_named(name) == "path" or bool(_RECORDING.fullmatch(names.key(name))))


def _header_score(row: Sequence[str]) -> int:
    named = [name for name in row[:1000] if name]
    return len(named) if named[1:] and any(map(_is_path_column, named)) and not any(map(is_clip_name, named)) else 0


def _roles(table: Table, notes: list[str]) -> Roles:
    """The columns of the path, the crop and the session. Any other is only carried along, whatever it is called."""
    header = columns.names(table)
    if table.header is None and len(table.filled()) == 1:
        return {"path": Column(min(table.filled()), "path")}
    if table.header is None:
        raise table.error(0, "there is no header. Start with a line such as path,start,end,treatment.")

    def plain(name: str) -> str:
        time = _OF_SESSION.sub("", name)
        return time if names.time_named(time) else "movie" if _RECORDING.fullmatch(names.key(name)) else name

    roles = columns.assign(dataclasses.replace(table, header=tuple(map(plain, table.header))), None, [], notes)
    if "path" not in roles:
        raise JaxtdError(f"{table.name} has no column of recordings, but only {some(header, 30)}. Name that one path.")
    return {
        role: column._replace(name=header[column.place])
        for role, column in roles.items()
        if role.removesuffix("_frame") in ("path", "crop", *TIMES)
    }


def _spelt_alike(table: Table, column: str, written: list[str], notes: list[str]) -> list[str]:
    """Saline and saline are one treatment, but AA and Aa are two genotypes."""

    def word(cell: str) -> str:
        is_plain = cell in (cell.lower(), cell.upper(), cell.capitalize(), cell.title())
        return cells.plainest(cell) if is_plain and len(cell) > 2 and not cell.isdecimal() else cell

    tidied = list(map(cells.tidy, written))
    notes += cells.read_as_one(table.name, column, tidied, word)
    spelling = {word(cell): cell for cell in reversed(tidied)}
    return [spelling[word(cell)] for cell in tidied]
