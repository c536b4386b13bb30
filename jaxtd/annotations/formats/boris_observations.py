"""BORIS's observations, which are the same in a project and in an export. Their times may span several files."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxtd.annotations import clock
from jaxtd.annotations.table import Origin, Period
from jaxtd.errors import JaxtdError, some

_TOLERANCE = 1.0  # seconds for each file, between BORIS's length of an observation and its files'
START_OR_STOP = "START or STOP"  # A project does not say which of them a mark is.


class CodedEvent(NamedTuple):
    origin: Origin
    start: float  # with the observation's offset added, as BORIS records it
    end: float
    subject: str
    behaviour: str
    modifiers: tuple[str, ...]
    status: str  # START, STOP or POINT, while it is a mark at one time
    cells: tuple[str, ...]  # of the coding's other columns
    file: str = ""  # that an export names for it


class Observation(NamedTuple):
    name: str
    origin: Origin
    events: list[CodedEvent]
    files: list[str]  # as BORIS wrote them, in the order that they played
    lengths: list[float]  # of each, or else of all together
    offset: float
    cells: tuple[str, ...]  # of the coding's other columns. Those that describe an event are empty
    interval: Period = Period(0, math.inf)  # that was coded, without the offset
    subjects: Sequence[str] = ()  # that were watched, whether or not they have events
    has_other_players: bool = False  # whose videos played beside these


class Coding(NamedTuple):
    """A project, or a table that was exported from one."""

    observations: list[Observation]
    columns: tuple[str, ...]
    without_video: list[str]  # the names of further observations
    behaviours: Sequence[str] = ()  # of the ethogram
    declared: Sequence[str] = ()  # the project's list of subjects


class Part(NamedTuple):
    """What an observation says of one of its files, on that file's clock."""

    observation: Observation
    path: str
    seconds: float  # 0 if that is not known
    coded: Period  # its end may lie past the file's
    events: list[CodedEvent]


def paired(marks: Iterable[CodedEvent], observation: str) -> list[CodedEvent]:
    """The events in order, with each state from its START to its STOP."""
    events = []
    started: dict[tuple[str, ...], CodedEvent] = {}
    for mark in marks:
        state = (mark.subject, mark.behaviour, *mark.modifiers)
        if mark.status == "POINT":
            events.append(mark)
        elif mark.status in ("START", START_OR_STOP) and state not in started:
            started[state] = mark
        elif mark.status in ("STOP", START_OR_STOP) and state in started and started[state].start <= mark.start:
            events.append(started.pop(state)._replace(end=mark.start))
        else:
            raise unpaired(mark, observation, f"{mark.status or 'the event'} has no partner")
    for mark in started.values():
        raise unpaired(mark, observation)
    return sorted(events, key=lambda event: event.start)


def unpaired(mark: CodedEvent, observation: str, problem: str = "START has no STOP") -> JaxtdError:
    event = " of ".join(filter(None, (mark.behaviour, observation)))
    return mark.origin.error(f"{problem} ({event}). Fix the unpaired events in BORIS.")


def parts_of(observation: Observation, paths: Sequence[str], notes: list[str]) -> list[Part]:
    """`paths` are where its files were found. The file that BORIS names for an event ignores the offset."""
    lengths = _lengths(observation, paths)
    if paths[1:] and not any(lengths):
        notes.append(
            f"{observation.origin.source}: the videos of {observation.name} ({some(paths)}) are not there, so the "
            "times of each count from the start of the observation. For each video's own times, give --data.root."
        )
        return _as_named(observation, paths)
    edges = [*itertools.accumulate([0.0, *lengths[:-1]]), math.inf]
    first, last = observation.interval
    parts = [
        Part(observation, path, length, Period(round(max(first - begins, 0), 3), round(max(last - begins, 0), 3)), [])
        for path, length, begins in zip(paths, lengths, edges)
    ]
    for event in _within_interval(observation):
        for number in range(bisect.bisect(edges, event.start) - 1, bisect.bisect(edges, event.end)):
            begins, ends = edges[number : number + 2]
            start = round(max(event.start, begins) - begins, 3)
            end = round(min(event.end, ends) - begins, 3)
            if start < end or event.start == event.end:
                parts[number].events.append(event._replace(start=start, end=end))
    return parts


def _as_named(observation: Observation, paths: Sequence[str]) -> list[Part]:
    """Without the files' lengths, only BORIS's own word divides the events among them."""
    parts = {name: Part(observation, path, 0, observation.interval, []) for name, path in zip(observation.files, paths)}
    for event in _within_interval(observation):
        if event.file not in parts:
            raise event.origin.error(
                f"without the videos of {observation.name}, its file is not known. Give --data.root."
            )
        parts[event.file].events.append(event)
    return list(parts.values())


def _within_interval(observation: Observation) -> Iterator[CodedEvent]:
    """The events without the offset, and cut to the time that was coded."""
    offset = observation.offset
    for event in observation.events:
        if event.end < offset:
            raise event.origin.error(f"the event ends before the time offset of {offset:g} s, so is in no file.")
        start = max(round(event.start - offset, 3), observation.interval.start)
        end = min(round(event.end - offset, 3), observation.interval.end)
        if start < end or (start == end and event.start == event.end):
            yield event._replace(start=start, end=end)


def _lengths(observation: Observation, paths: Sequence[str]) -> list[float]:
    """Each file's seconds, as BORIS played it."""
    measured = [player.end if (player := clock.of(path)) else 0.0 for path in paths]
    if all(measured) and observation.lengths:
        _check_same_videos(observation, paths, sum(measured))
    if len(observation.lengths) == len(paths):
        return observation.lengths
    if any(measured) and not all(measured):
        raise JaxtdError(
            f"{observation.origin.source}: {paths[measured.index(0)]} cannot be read, so where the other videos of "
            f"{observation.name} begin is not known. Put it back, or give a .boris project that has their lengths."
        )
    return measured


def _check_same_videos(observation: Observation, paths: Sequence[str], measured: float) -> None:
    coded = sum(observation.lengths)
    slack = _TOLERANCE * len(paths)
    # BORIS takes a file's length from its header, which also counts sound that outlasts the picture.
    if abs(coded - measured) > slack and abs(coded - sum(map(clock.stated_seconds, paths))) > slack:
        raise JaxtdError(
            f"{observation.origin.source}: the observation {observation.name} lasts {coded:g} s, but its videos "
            f"({some(paths)}) last {measured:g} s, so its events cannot be placed. Give the folder of the uncut videos "
            "that were coded as --data.root. If these are only some of them, give the .boris project, or an export of "
            "BORIS 8 or later, which list them all. If only their ends were cut, add them to the observation again."
        )
