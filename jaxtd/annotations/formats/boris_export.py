"""The tables of events and of aggregated events that BORIS exports."""

import re
from collections.abc import Iterator

from jaxtd.annotations.formats.boris_observations import CodedEvent, Coding, Observation
from jaxtd.annotations.table import grouped
from jaxtd.annotations.tables import cells, names
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.errors import JaxtdError

_FILES = ("mediafilename", "mediafilepath", "mediafile", "source")
_TIMES = ("time", "start", "stop")
_PLAYER = re.compile(r"\|?\s*player #\d+:\s*|\|", re.IGNORECASE)
_NOBODY = "No focal subject"  # BORIS's name for an empty subject


def is_export(table: Table) -> bool:
    keys = set(map(names.key, table.header or ()))
    return (
        {"subject", "behavior"} <= keys
        and bool(keys & {"status", "behaviortype"})
        and bool(keys & {"time", "start"})
        and bool(keys & set(_FILES))
    )


def read(table: Table) -> Coding:
    return _Export(table).coding()


class _Export:
    def __init__(self, table: Table) -> None:
        header = table.header or ()
        self._table = table
        self._column = {names.key(name): Column(place, name) for place, name in reversed(list(enumerate(header)))}
        self._file_key = next(key for key in _FILES if key in self._column)
        self._times = {key: table.cells(self._column[key]).parsed(_time) for key in _TIMES if key in self._column}
        own = (*_TIMES, self._file_key, "observationid", "subject", "behavior")
        self._others = [place for place, name in enumerate(header) if names.key(name) not in own]

    def coding(self) -> Coding:
        rows_of = grouped(range(len(self._table.rows)), lambda row: self._about(row, "observationid"))
        by_name = {name: self._observation(name, rows) for name, rows in rows_of.items()}
        return Coding(
            list(filter(None, by_name.values())),
            tuple((self._table.header or ())[place] for place in self._others),
            subjects=[],
            behaviours=[],
            without_video=[name for name, observation in by_name.items() if not observation],
        )

    def _observation(self, name: str, rows: list[int]) -> Observation | None:
        played, *others = [each for each in _PLAYER.split(self._cell(rows[0], "source")) if each] or [""]
        if not (files := self._files(rows, played)):
            return None
        is_aggregated = {"start", "stop"} <= self._times.keys()
        events = sorted(map(self._aggregated, rows) if is_aggregated else self._paired(rows), key=lambda e: e.start)
        durations = self._cell(rows[0], "mediaduration" if "mediaduration" in self._column else "totallength")
        of_first_player = next(filter(None, _PLAYER.split(durations)), "").replace(",", ".")
        lengths = list(map(float, re.findall(r"\d{1,9}(?:\.\d+)?", of_first_player)))
        # BORIS writes what describes the observation before the subject.
        described = zip(self._others, events[0].cells)
        own_cells = tuple(cell if place < self._column["subject"].place else "" for place, cell in described)
        observation = Observation(name, events[0].origin, events, files, lengths, self._offset(rows), own_cells)
        return observation._replace(has_other_players=bool(others))

    def _files(self, rows: list[int], played: str) -> list[str]:
        """Older exports do not list the files that were `played`, so their rows have to."""
        starts = self._times.get("start") or self._times["time"]
        named = (self._cell(row, self._file_key) for row in sorted(rows, key=lambda row: starts[row] or 0))
        by_rows = [path for path in dict.fromkeys(named) if path not in ("", "NA", "Not found")]
        listed = [path.strip() for path in played.split(";") if "." in path] or self._above("player1")
        return listed if listed and (played or set(by_rows) <= set(listed)) else by_rows

    def _offset(self, rows: list[int]) -> float:
        offsets = set[float]()
        for row in rows:
            if cells.is_number(written := self._about(row, "timeoffset")):
                offsets.add(cells.number(written, None))
            elif not cells.is_missing(written):
                raise self._table.error(row, f"the time offset is {written!r}. Give it in seconds.")
            if len(offsets) > 1:
                raise self._table.error(
                    row, "the time offset differs from that of the observation's other rows. Fix it."
                )
        return max(offsets, default=0.0)

    def _aggregated(self, row: int) -> CodedEvent:
        start, stop = (self._times[key][row] for key in ("start", "stop"))
        if start is None:
            raise self._table.error(row, "the event has no start. Fix it in BORIS.")
        if stop is None and self._cell(row, "behaviortype").upper() != "POINT":
            raise self._unpaired(row, "START has no STOP")
        if stop is not None and stop < start:
            raise self._table.error(row, f"the stop ({stop:g} s) is before the start ({start:g} s).")
        return self._event(row, start, start if stop is None else stop)

    def _paired(self, rows: list[int]) -> Iterator[CodedEvent]:
        """A state's START and STOP are rows of their own."""
        times = self._times.get("time") or self._times["start"]
        identity = [key for key in self._column if key in ("subject", "behavior") or key.startswith("modifier")]
        started: dict[tuple[str, ...], tuple[int, float]] = {}
        for row in rows:
            if (time := times[row]) is None:
                raise self._table.error(row, "the event has no time. Fix it in BORIS.")
            state = tuple(self._cell(row, key) for key in identity)
            status = self._cell(row, "status" if "status" in self._column else "behaviortype").upper()
            if status == "POINT":
                yield self._event(row, time, time)
            elif status == "START" and state not in started:
                started[state] = row, time
            elif status == "STOP" and state in started and started[state][1] <= time:
                yield self._event(*started.pop(state), time)
            else:
                raise self._unpaired(row, f"{status or 'the event'} has no partner")
        for row, _ in started.values():
            raise self._unpaired(row, "START has no STOP")

    def _unpaired(self, row: int, problem: str) -> JaxtdError:
        event = " of ".join(filter(None, (self._cell(row, key) for key in ("behavior", "observationid"))))
        return self._table.error(row, f"{problem} ({event}). Fix the unpaired events in BORIS.")

    def _event(self, row: int, start: float, end: float) -> CodedEvent:
        origin = self._table.origin(row)
        subject = "" if (written := self._cell(row, "subject")) == _NOBODY else written
        others = tuple(self._cell_at(row, place) for place in self._others)
        return CodedEvent(
            origin, start, end, subject, self._cell(row, "behavior"), others, self._cell(row, self._file_key)
        )

    def _cell_at(self, row: int, place: int) -> str:
        return "".join(self._table.rows[row][place : place + 1])

    def _cell(self, row: int, key: str) -> str:
        return self._cell_at(row, self._column[key].place) if key in self._column else ""

    def _above(self, key: str) -> list[str]:
        """What older exports say above their header."""
        return [row[1] for _, row in self._table.titles if len(row) > 1 and names.key(row[0]) == key]

    def _about(self, row: int, key: str) -> str:
        return self._cell(row, key) or "".join(self._above(key))


def _time(cell: str) -> float | None:
    return None if cells.is_missing(cell) else cells.number(cell, None)
