"""The output of `predict --events` or `review`, perhaps corrected. Its rows give each span in frames and in seconds."""

import dataclasses
import math
import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations import clock
from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations
from jaxtd.annotations.tables import cells, locating, names, remarks
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.media import beside
from jaxtd.media.opening import media_of

_COLUMNS = ("path", "label", "score", "start_frame", "end_frame", "start", "end")
_SIDES = ("start", "end")
_WRITTEN_WITHIN = 6e-4  # seconds, of the frame's time that they were rounded from
_SHOWN_WITHIN = 5.1e-3  # the same, once a spreadsheet has saved them with two decimals
# A recording that is not there may have had an uneven rate. Its edges may be off by so many times the usual error,
# up to so many frames.
_USUAL_ERRORS = 6
_MOST_UNEVEN = 2


class _Edge(NamedTuple):
    """A row's start or end."""

    place: int
    side: str
    frame: int | None  # the first, or the one after the last
    time: float | None


class _Clock(NamedTuple):
    """When a recording's frames begin: by its own timestamps, or else at the rate that its rows imply."""

    rate: float
    times: np.ndarray | None = None  # and when the last one ends
    measured_at: float = math.inf  # the time that gave the rate. Beyond it, its rounding adds up
    slack: float = 0  # in frames
    is_missing: bool = False

    def time_of(self, frame: int) -> float:
        if self.times is None:
            return frame / self.rate
        last = min(frame, len(self.times) - 1)
        return float(self.times[last]) + (frame - last) / self.rate

    def fits(self, side: str, frame: int, time: float) -> bool:
        slack = max(0.5, self.slack) / self.rate
        latest = self.time_of(frame)
        # Before a pause, an event ends with its last frame, and not when the next begins.
        earliest = min(self.time_of(max(frame - 1, 0)) + 1 / self.rate, latest) if side == "end" else latest
        return earliest - slack < time < latest + slack

    def is_a_frames_time(self, time: float) -> bool:
        if self.times is None:
            nearest = round(time * self.rate) / self.rate
            return abs(time - nearest) < _WRITTEN_WITHIN * (1 + time / self.measured_at)
        return bool(np.abs(np.append(self.times, self.times + 1 / self.rate) - time).min() < _WRITTEN_WITHIN)


def read(file: LabelFile) -> Annotations | None:
    if not all(map(_is_predicted, file.tables)):
        return None
    rates: list[float] = []
    tables = [_in_one_unit(table, file, rates) for table in file.tables]
    rate = round(statistics.median(rates), 3) if rates and max(rates) < 1.001 * min(rates) else None
    if rate and file.data.rate and abs(file.data.rate / rate - 1) > 0.01:
        file.notes.append(f"{file.path} was written at {rate:g} frames a second, and data.rate is {file.data.rate:g}.")
    # For tracks, rows that have only seconds need the rate of the others.
    file = file if file.data.own_rate else dataclasses.replace(file, data=dataclasses.replace(file.data, rate=rate))
    return dataclasses.replace(lists.read_tables(tables, file), rate=rate)


def _is_predicted(table: Table) -> bool:
    """Without its scores, a list is known by the order of the other columns."""
    header = list(map(_plain, table.header or ()))
    return set(_COLUMNS) <= set(header) or header == [name for name in _COLUMNS if name != "score"]


def _plain(name: str) -> str:
    return next((column for column in _COLUMNS if names.key(column) == names.key(name) and "(" not in name), name)


def _in_one_unit(table: Table, file: LabelFile, rates: list[float]) -> Table:
    """Each row keeps its frames, or its seconds if only those can be right. `rates` gains each recording's."""
    header = table.header or ()
    column = {_plain(name): Column(place, name) for place, name in enumerate(header)}
    table = remarks.dropped(table, {name: column[name] for name in _COLUMNS if name in column}, file.videos, file.notes)
    written = [[*row, *("" for _ in range(len(row), len(header)))] for row in table.rows]
    texts = [column[name].place for name in ("path", "label", "subject") if name in column]
    for row in written:
        for place in texts:  # written so that a spreadsheet does not run it
            row[place] = row[place][1:] if row[place].startswith(("'=", "'+", "'-", "'@")) else row[place]
    path_of = locating.locate(table, [row[column["path"].place] for row in written], file.videos, [])
    # Recordings without timestamps or a video were all predicted at one rate, so they check one another.
    there = filter(os.path.exists, set(path_of))
    untimed = sorted(path for path in there if not (clock.of(path) or beside.video_of(path)))
    same_clock = dict.fromkeys(untimed, min(untimed, default=""))
    by_clock: dict[str, list[_Edge]] = defaultdict(list)
    for edge in _edges(table, column):
        path = path_of[edge.place]
        by_clock[same_clock.get(path, path)].append(edge)
    for path, edges in by_clock.items():
        both = [(edge.frame, edge.time) for edge in edges if edge.frame is not None and edge.time is not None]
        own = _clock_of(path, both) if path and both else None
        rates += [own.rate] if own else []
        edges = _corrected(table, edges, own) if own else edges
        in_seconds = {edge.place for edge in edges if edge.frame is None and edge.time is not None}
        for edge in edges:
            row = written[edge.place]
            if edge.place not in in_seconds and edge.frame is not None:
                row[column[edge.side].place] = ""
            elif edge.time is not None:
                row[column[f"{edge.side}_frame"].place] = ""
            elif own and edge.frame is not None:
                row[column[f"{edge.side}_frame"].place] = ""
                row[column[edge.side].place] = f"{own.time_of(edge.frame):.4f}"
    idle = (*(name for name in header if _plain(name) == "score"), "kind", "predicted")
    return dataclasses.replace(table, rows=list(map(tuple, written)), idle=idle)


def _edges(table: Table, column: dict[str, Column]) -> list[_Edge]:
    def parsed(name: str, unit: str) -> list[float | None]:
        return table.cells(column[name]).parsed(lambda cell: cells.time(cell, unit, table.delimiter))

    return [
        _Edge(place, side, None if frame is None else int(frame) + (side == "end"), time)
        for side in _SIDES
        for place, (frame, time) in enumerate(zip(parsed(f"{side}_frame", "frames"), parsed(side, "seconds")))
    ]


def _clock_of(path: str, edges: Sequence[tuple[int, float]]) -> _Clock | None:
    """`edges` are frames with their times."""
    if (player := clock.of(path)) and (timeline := media_of(path).timeline()).shown is not None:
        return _Clock(player.rate, np.append(timeline.shown, timeline.duration.seconds or 0))
    later = [(frame, time) for frame, time in edges if frame and time]
    if not later:
        return None
    usual_frame, usual_time = sorted(later, key=lambda edge: edge[0] / edge[1])[(len(later) - 1) // 2]
    rounding = _SHOWN_WITHIN if all(round(time, 2) == time for _, time in later) else _WRITTEN_WITHIN
    alike = [
        (frame, time)
        for frame, time in later
        if abs(time - frame * usual_time / usual_frame) < rounding * (1 + frame / usual_frame)
    ]
    last_frame, last_time = max(alike)  # which has lost least to rounding
    rate = last_frame / last_time
    if os.path.exists(path):
        return _Clock(rate, measured_at=last_time)
    usual_error = sorted(abs(time * rate - frame) for frame, time in later)[(len(later) - 1) // 3]
    return _Clock(rate, None, last_time, min(_USUAL_ERRORS * usual_error, _MOST_UNEVEN), is_missing=True)


def _corrected(table: Table, edges: Sequence[_Edge], own: _Clock) -> list[_Edge]:
    """Without the frames of edges whose seconds were changed. jaxtd writes only times at which frames begin."""
    both = [(edge, edge.frame, edge.time) for edge in edges if edge.frame is not None and edge.time is not None]
    changed = {edge: time for edge, frame, time in both if not own.fits(edge.side, frame, time)}
    if not changed:
        return list(edges)
    kept = [time for edge, _, time in both if edge not in changed]
    # A spreadsheet may have rounded all times, and one edge alone cannot confirm a rate.
    are_exact = all(map(own.is_a_frames_time, kept)) and sum(map(bool, kept)) > (own.times is None)
    for edge, time in sorted(changed.items(), key=lambda each: each[0].place):
        if own.is_a_frames_time(time) or not are_exact:
            frame = edge.frame or 0
            raise table.error(
                edge.place,
                f"the frames and seconds disagree: {edge.side} is {time:g} s, but {edge.side}_frame "
                f"{frame - (edge.side == 'end')} means {own.time_of(frame):.4f} s. Empty the cell that is wrong, or "
                "correct both." + " If the recording's rate varies, give its folder as --data.root." * own.is_missing,
            )
    return [edge._replace(frame=None) if edge in changed else edge for edge in edges]
