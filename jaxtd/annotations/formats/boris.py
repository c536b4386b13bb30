"""BORIS's projects and exports: from their observations to the rows of each file."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from jaxtd.annotations import clock, coders
from jaxtd.annotations.formats import boris_export, boris_project, events
from jaxtd.annotations.formats.boris_observations import Coding, Part, parts_of
from jaxtd.annotations.formats.events import ToolRow
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import Layout
from jaxtd.annotations.table import Annotations, Span, gaps, grouped
from jaxtd.annotations.tables import columns, names, targets
from jaxtd.annotations.tables.table import Column, Table

_OWN = {"label": "Behavior", "path": "Media file name", "coder": "Observation id", "subject": "Subject"}
# These only describe the observation, or repeat other columns.
_IDLE = re.compile(
    "observation.*|description|source|total.*|(coding|media)?duration|fps|timeoffset|behaviortype|status|image.*"
)


def read(file: LabelFile) -> Annotations | None:
    if project := boris_project.read(file):
        return _annotations(project, Table(file.path, None, unit="event"), file)
    if not all(map(boris_export.is_export, file.tables)):
        return None
    annotations = Annotations()
    for table in file.tables:  # a workbook has a sheet for each observation
        annotations.extend(_annotations(boris_export.read(table), table, file))
    return annotations


def _annotations(coding: Coding, source: Table, file: LabelFile) -> Annotations:
    joined = _joined(_parts(coding, file), file.data.coder)
    coded = [row for coder, parts in joined for row in _rows(coder, parts)]
    table = events.table_of(coded, (*_OWN.values(), *coding.columns), source)
    table.idle = tuple(
        name
        for place, name in enumerate(table.header or ())
        if _IDLE.fullmatch(names.key(name)) or _is_constant(table, place)
    )
    layout = _layout(table, file)
    annotations = events.annotate(coded, table, layout, file)
    annotations.subjects = list(coding.declared)
    if layout.single_labels:
        annotations.classes = events.declared_classes(coding.behaviours)
    return annotations


def _layout(table: Table, file: LabelFile) -> Layout:
    """The settings may give any column a role, such as a modifier that of the label."""
    given = {role: Column(place, name) for place, (role, name) in enumerate(_OWN.items())}
    roles = columns.chosen_among(table, file.data.columns, given)
    named = columns.named(table, file.asked.columns)
    predicted = targets.named(table, roles, named, file.asked) if named else targets.Targets()
    subject = roles.pop("subject", None)
    behaviours = set(table.cells(given["label"]).texts) if roles.get("label") == given["label"] else set()
    return Layout(roles, predicted, subject, names_all_subjects=subject == given["subject"], single_labels=behaviours)


def _parts(coding: Coding, file: LabelFile) -> list[Part]:
    file.leave_out("observations without a video", coding.without_video)
    beside = (each.name for each in coding.observations if each.has_other_players)
    file.leave_out("the videos beside those of player 1", beside)
    written = [path for observation in coding.observations for path in observation.files]
    located = dict(zip(written, file.locate(written)))
    if file.video and len(located) == 1 and not clock.of(*located.values()):
        located = dict.fromkeys(located, file.video)
    parts = []
    for observation in coding.observations:
        parts += parts_of(observation, [located[path] for path in observation.files], file.notes)
    return parts


def _is_constant(table: Table, place: int) -> bool:
    """The empty cells of a row that is no event do not count."""
    return len({cell for cell, behaviour in zip(table.column(place), table.column(0)) if cell or behaviour}) < 2


def _joined(parts: Sequence[Part], setting: str | None) -> Iterator[tuple[str, list[Part]]]:
    """Observations that take turns on a file are no rivals, and share a name unless the setting chooses among them."""
    for of_file in grouped(parts, lambda part: part.path).values():
        observations = list(dict.fromkeys(part.observation.name for part in of_file))
        pairs = itertools.pairwise(sorted(part.coded for part in of_file))
        take_turns = all(earlier.end <= later.start for earlier, later in pairs)
        if take_turns and (setting == "*" or not coders.chosen(observations, setting)):
            yield " and ".join(observations), of_file
        else:
            yield from ((part.observation.name, [part]) for part in of_file)


def _rows(coder: str, parts: Sequence[Part]) -> Iterator[ToolRow]:
    """Of one file."""
    path = parts[0].path
    observation = parts[0].observation
    coded = [event for part in parts for event in part.events]
    for event in coded:
        texts = (event.behaviour, path, coder, event.subject, *event.cells)
        yield ToolRow(event.origin.number, path, texts, Span(event.start, event.end))
    for subject in events.silent(observation.subjects, {event.subject for event in coded}):
        texts = ("", path, coder, subject, *observation.cells)
        yield ToolRow(observation.origin.number, path, texts, only_says_what_was_watched=True)
    for period in gaps((part.coded for part in parts), _length(parts)):
        texts = ("", path, coder, "", *observation.cells)
        yield ToolRow(observation.origin.number, path, texts, Span(*period), only_says_what_was_watched=True)


def _length(parts: Sequence[Part]) -> float:
    """Of one file, to the millisecond. If that is not known, it lasts until its last interval begins."""
    measured = player.end if (player := clock.of(parts[0].path)) else 0
    length = math.ceil(1000 * max(measured, parts[0].seconds) - 1e-3) / 1000
    return length or max(part.coded.start for part in parts)
