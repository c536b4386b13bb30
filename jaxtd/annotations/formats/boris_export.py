"""The tables of events and of aggregated events that BORIS exports."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxtd.annotations.formats.boris_observations import CodedEvent, Coding, Observation, paired, unpaired
from jaxtd.annotations.table import grouped
from jaxtd.annotations.tables import cells, names
from jaxtd.annotations.tables.table import Cells, Column, Table

_FILES = ("mediafilename", "mediafilepath", "mediafile", "source")
_OF_EVENT = ("time", "start", "stop", "observationid", "subject", "behavior")
_PLAYER = re.compile(r"\|?\s*player #\d+:\s*|\|", re.IGNORECASE)
_NOBODY = "No focal subject"  # BORIS's name for an empty subject


class _Row(NamedTuple):
    mark: CodedEvent
    stop: float  # NaN unless the events are aggregated
    observation: str
    source: str  # the files that each player played
    durations: str  # of those files
    offset: str


def is_export(table: Table) -> bool:
    keys = set(map(names.key, table.header or ()))
    return (
        {"subject", "behavior"} <= keys
        and bool(keys & {"status", "behaviortype"})
        and bool(keys & {"time", "start"})
        and bool(keys & set(_FILES))
    )


def read(table: Table) -> Coding:
    header = table.header or ()
    keys = list(map(names.key, header))
    file_key = next(key for key in _FILES if key in keys)
    others = [place for place, key in enumerate(keys) if key not in (*_OF_EVENT, file_key)]
    # BORIS writes what describes the observation before the subject.
    are_of_observation = [place < keys.index("subject") for place in others]
    is_aggregated = "start" in keys and "stop" in keys
    observations = []
    without_video = []
    for name, rows in grouped(_rows(table, others, is_aggregated), lambda row: row.observation).items():
        played, *other_players = list(filter(None, _PLAYER.split(rows[0].source))) or [""]
        if not (files := _files(table, rows, played)):
            without_video.append(name)
            continue
        if timeless := next((row for row in rows if math.isnan(row.mark.start)), None):
            raise timeless.mark.origin.error(
                f"the event has no {'start' if is_aggregated else 'time'}. Fix it in BORIS."
            )
        events = _aggregated(rows) if is_aggregated else paired((row.mark for row in rows), name)
        described = tuple(cell if is_kept else "" for cell, is_kept in zip(events[0].cells, are_of_observation))
        observation = Observation(name, events[0].origin, events, files, _lengths(rows[0]), _offset(rows), described)
        observations.append(observation._replace(has_other_players=bool(other_players)))
    return Coding(observations, tuple(header[place] for place in others), without_video)


def _rows(table: Table, others: Sequence[int], is_aggregated: bool) -> Iterator[_Row]:
    """Each version of BORIS has its own names for the columns."""
    header = table.header or ()
    keys = list(map(names.key, header))

    def column(*wanted: str) -> Cells:
        place = next((keys.index(key) for key in wanted if key in keys), None)
        return table.cells(None if place is None else Column(place, header[place]))

    def in_rows_or_above(key: str) -> list[str]:
        above = "".join(_above(table, key))
        return [cell or above for cell in column(key).texts]

    def by_row(places: Sequence[int]) -> list[tuple[str, ...]]:
        return list(zip(*map(table.column, places))) or [()] * len(table.rows)

    times = (column("start") if is_aggregated else column("time", "start")).parsed(_time)
    statuses = column("behaviortype") if is_aggregated else column("status", "behaviortype")
    marks = map(
        CodedEvent,
        map(table.origin, range(len(table.rows))),
        times,
        times,
        ["" if subject == _NOBODY else subject for subject in column("subject").texts],
        column("behavior").texts,
        by_row([place for place, key in enumerate(keys) if key.startswith("modifier")]),
        map(str.upper, statuses.texts),
        by_row(others),
        column(*_FILES).texts,
    )
    return map(
        _Row,
        marks,
        column("stop").parsed(_time),
        in_rows_or_above("observationid"),
        column("source").texts,
        column("mediaduration", "totallength").texts,
        in_rows_or_above("timeoffset"),
    )


def _files(table: Table, rows: Sequence[_Row], played: str) -> list[str]:
    """Older exports do not list the files that were `played`, so their rows have to."""
    named = (row.mark.file for row in sorted(rows, key=lambda row: row.mark.start))
    by_rows = [path for path in dict.fromkeys(named) if path not in ("", "NA", "Not found")]
    listed = [path.strip() for path in played.split(";") if "." in path] or _above(table, "player1")
    return listed if listed and (played or set(by_rows) <= set(listed)) else by_rows


def _lengths(row: _Row) -> list[float]:
    """Of the first player's files. A spreadsheet may have spelt them in its own way."""
    written = unicodedata.normalize("NFKC", next(filter(None, _PLAYER.split(row.durations)), "")).replace(",", ".")
    return list(map(float, re.findall(r"\d{1,9}(?:\.\d+)?(?:[eE][-+]?\d\d?)?", written)))


def _offset(rows: Sequence[_Row]) -> float:
    offsets = set[float]()
    for row in rows:
        if cells.is_number(row.offset):
            offsets.add(cells.number(row.offset, None))
        elif not cells.is_missing(row.offset):
            raise row.mark.origin.error(f"the time offset is {row.offset!r}. Give it in seconds.")
        if len(offsets) > 1:
            raise row.mark.origin.error("the time offset differs from that of the observation's other rows. Fix it.")
    return max(offsets, default=0.0)


def _aggregated(rows: Sequence[_Row]) -> list[CodedEvent]:
    events = []
    for row in rows:
        if math.isnan(row.stop) and row.mark.status != "POINT":
            raise unpaired(row.mark, row.observation)
        if row.stop < row.mark.start:
            raise row.mark.origin.error(f"the stop ({row.stop:g} s) is before the start ({row.mark.start:g} s).")
        events.append(row.mark if math.isnan(row.stop) else row.mark._replace(end=row.stop))
    return sorted(events, key=lambda event: event.start)


def _above(table: Table, key: str) -> list[str]:
    """What older exports say above their header."""
    return [row[1] for _, row in table.titles if len(row) > 1 and names.key(row[0]) == key]


def _time(cell: str) -> float:
    return math.nan if cells.is_missing(cell) else cells.number(cell, None)
