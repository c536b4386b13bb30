"""BORIS's projects and exports: from their observations to the rows of each file."""

import dataclasses
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from jaxtd.annotations import clock, coders
from jaxtd.annotations.formats import boris_export, boris_project, lists
from jaxtd.annotations.formats.boris_observations import Coding, Part, Period, parts_of
from jaxtd.annotations.formats.declared import as_cell, declared_classes
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations, WrongTask
from jaxtd.annotations.tables import columns, locating, names
from jaxtd.annotations.tables.rows import Row
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import counted, some

_HEADER = ("Start (s)", "Stop (s)", "Media file name", "Observation id", "Behavior", "Subject")
_ROLES = "start=1,end=2,path=3,coder=4,label=5,subject=6,group=none,split=none"
# These only describe the observation, or repeat other columns.
_IDLE = re.compile(
    "observation.*|description|source|total.*|(coding|media)?duration|fps|timeoffset|behaviortype|status|image.*"
)
_NO_EVENT = 0  # the number of a row that marks time outside an observation's interval


def read(file: LabelFile) -> Annotations | None:
    if project := boris_project.read(file):
        return _annotations(project, Table(file.path, None, unit="event"), file)
    if not all(map(boris_export.is_export, file.tables)):
        return None
    annotations = Annotations()
    for table in file.tables:  # a workbook has a sheet for each observation
        annotations.extend(_annotations(boris_export.read(table, file.notes), table, file))
    return annotations


def _annotations(coding: Coding, source: Table, file: LabelFile) -> Annotations:
    parts = _parts(coding, source, file)
    if not file.label_type.per_frame:
        parts = _without_points(parts, source, file.notes)
    annotations = lists.read_table(_as_list(coding, parts, source, file), file)
    annotations.rows = [row._replace(is_outside_interval=row.origin.number == _NO_EVENT) for row in annotations.rows]
    if not columns.given(file.data.columns, "subject"):
        # In a list, a recording's only subject holds for all its rows. In BORIS, an event may be nobody's.
        nobodys = {event.origin.number for part in parts for event in part.events if not event.subject}
        annotations.rows = [
            row._replace(subject="") if row.values and row.origin.number in nobodys else row for row in annotations.rows
        ]
    annotations.subjects = list(coding.declared)
    if annotations.columns.get("Behavior") == "label":
        annotations.classes = declared_classes(coding.behaviours, file.label_type)
    return annotations


def _parts(coding: Coding, source: Table, file: LabelFile) -> list[Part]:
    number_of = {path: each.origin.number for each in coding.observations for path in each.files}
    written = [Row(place, path, "") for place, path in enumerate(number_of)]
    places = dataclasses.replace(source, numbers=list(number_of.values()))
    located = dict(zip(number_of, locating.locate(places, written, file.videos, file.notes)))
    if file.video and len(located) == 1 and not clock.of(*located.values()):
        located = dict.fromkeys(located, file.video)
    parts = []
    for observation in coding.observations:
        parts += parts_of(observation, [located[path] for path in observation.files], file.notes)
    return parts


def _without_points(parts: Sequence[Part], source: Table, notes: list[str]) -> list[Part]:
    instants = [event.behaviour for part in parts for event in part.events if event.start == event.end]
    lasting = [part._replace(events=[event for event in part.events if event.start < event.end]) for part in parts]
    if instants:
        points = f"{counted(len(instants), 'point event')} ({some(sorted(set(instants)))})"
        if not any(part.events for part in lasting):
            raise WrongTask(f"{source.name} has only {points}, and a clip needs a duration.")
        notes.append(
            f"{source.name}: left out, for lack of a duration: {points}. With --task.per_frame true, points are used."
        )
    return lasting


def _as_list(coding: Coding, parts: Sequence[Part], source: Table, file: LabelFile) -> Table:
    """The settings may give any column a role, such as a modifier that of the label."""
    table = Table(source.path, (*_HEADER, *coding.columns), source.part, source.unit, None, _ROLES, is_from_player=True)
    for coder, together in _joined(parts, file.data.coder):
        for number, row in _rows(coder, together, coding.subjects, file):
            table.numbers.append(number)
            table.rows.append(row)
    table.idle = tuple(
        name
        for place, name in enumerate(table.header or ())
        if _IDLE.fullmatch(names.key(name)) or _is_constant(table, place)
    )
    return table


def _is_constant(table: Table, place: int) -> bool:
    """The empty cells of a row that is no event do not count."""
    behaviours = table.column(_HEADER.index("Behavior"))
    return len({cell for cell, behaviour in zip(table.column(place), behaviours) if cell or behaviour}) < 2


def _joined(parts: Sequence[Part], setting: str | None) -> Iterator[tuple[str, list[Part]]]:
    """Observations that take turns on a file are no rivals, and share a name unless the setting chooses among them."""
    of_file: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        of_file[part.path].append(part)
    for own in of_file.values():
        observations = list(dict.fromkeys(part.observation.name for part in own))
        pairs = itertools.pairwise(sorted(part.coded for part in own))
        take_turns = all(earlier.end <= later.start for earlier, later in pairs)
        if take_turns and (setting == "*" or not coders.chosen(observations, setting)):
            yield " and ".join(observations), own
        else:
            yield from ((part.observation.name, [part]) for part in own)


def _rows(
    coder: str, parts: Sequence[Part], subjects: Sequence[str], file: LabelFile
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Of one file, each with its number."""
    path = parts[0].path
    observation = parts[0].observation
    events = [event for part in parts for event in part.events]
    for event in events:
        times = f"{event.start:.3f}", f"{event.end:.3f}"
        behaviour = as_cell(event.behaviour, file.label_type)
        yield event.origin.number, (*times, path, coder, behaviour, event.subject, *event.cells)
    if not file.label_type.per_frame:
        return
    active = {event.subject for event in events}
    idle = [subject for subject in observation.subjects or subjects if subject not in active]
    # A row without a label says that the animal, or the recording, was watched and nothing happened.
    for subject in idle if idle or events else [""]:
        yield observation.origin.number, ("", "", path, coder, "", subject, *observation.cells)
    for start, end in _not_coded(parts):
        yield _NO_EVENT, (f"{start:.3f}", f"{end:.3f}", path, coder, "", "", *observation.cells)


def _not_coded(parts: Sequence[Part]) -> Iterator[Period]:
    """The time of one file that lies in no part's interval."""
    measured = own.end if (own := clock.of(parts[0].path)) else 0
    length = math.ceil(1000 * max(measured, parts[0].seconds) - 1e-3) / 1000
    reached = 0.0
    for start, end in [*sorted(part.coded for part in parts), Period(length, length)]:
        if reached < (start := min(start, length or start)):
            yield Period(reached, start)
        reached = max(reached, end)
