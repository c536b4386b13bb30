"""A video's own label file that has a row for each frame. Frames that say the same become one annotation."""

import dataclasses
import itertools
import operator
import os
import re
from collections.abc import Sequence

from jaxtd.annotations.formats import clocks, rows
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import Layout
from jaxtd.annotations.table import BACKGROUND, Annotations, Asked, LabelType, Span
from jaxtd.annotations.tables import cells, columns, targets, text, times
from jaxtd.annotations.tables.columns import Roles
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.annotations.tables.targets import Targets
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.media.opening import media_of

_SIMBA_TARGET = re.compile(r"^target_name_\d+ *= *(.+)$", re.MULTILINE)
_MANY_COLUMNS = 10
_SEVERAL_LABELS = Asked((LabelType(several=True, per_frame=True),))


def read(file: LabelFile, table: Table, roles: Roles) -> Annotations:
    header = columns.names(table)
    is_indexed = (table.header or ("",))[0] in ("", "Unnamed: 0", "index")
    index = roles.get("frame") or (Column(0, header[0]) if is_indexed else None)
    used = {role: column for role, column in roles.items() if role in ("coder", "label")}
    taken = {column.place for column in (*used.values(), index) if column}
    free = [Column(place, header[place]) for place in range(is_indexed, len(header)) if place not in taken]
    if not columns.rules_out(file.data.columns, ("start", "end")):
        times.refuse_ranges(table, [column for column in free if column.name not in file.asked.columns])
    predicted = _targets(file, table, used, free)
    return read_runs(file, table, Layout(used, predicted), _frame_numbers(table, index) if index else None)


def read_runs(file: LabelFile, table: Table, layout: Layout, frames: Sequence[int] | None = None) -> Annotations:
    """Without `frames`, the rows count them."""
    if not table.rows:
        return Annotations()
    frames = frames or _counted(file, table)
    places = [column.place for column in (*layout.roles.values(), *layout.targets.columns)]
    # Within a run, the frame and the row count up together.
    said = list(zip(map(operator.sub, frames, itertools.count()), *map(table.column, places)))
    firsts = [0, *itertools.compress(itertools.count(1), map(operator.ne, said, said[1:]))]
    spans = [Span(frames[first], frames[after - 1], True) for first, after in zip(firsts, [*firsts[1:], len(said)])]
    runs = dataclasses.replace(table, is_of_runs=True)
    runs.rows = [table.rows[first] for first in firsts]
    runs.numbers = [table.numbers[first] for first in firsts]
    runs.idle = tuple(columns.names(table))
    paths = [str(file.video)] * len(spans)
    from_zero = list(filter(None, clocks.counted_from_zero(table.name, spans, paths, file.notes)))
    media = clocks.recordings(paths, {}, file.data)
    annotations = rows.annotate(runs, layout._replace(are_frame_labels=True), media, from_zero, file)
    annotations.rows = clocks.on_own_clocks(annotations.rows, file)
    return annotations


def _counted(file: LabelFile, table: Table) -> list[int]:
    """A blank row is a frame without a label, unless the other rows are already as many as the frames."""
    frames = [number - table.header_at - 1 for number in table.numbers]
    if not frames or not (blank := frames[-1] + 1 - len(frames)):
        return frames
    try:
        if len(media_of(str(file.video)).timeline().keys) == len(frames):
            return list(range(len(frames)))
    except BadClip:  # reported when the clips are examined
        return frames
    file.notes.append(f"{file.path}: each blank row is a frame whose label is unknown ({counted(blank, 'row')}).")
    return frames


def _frame_numbers(table: Table, column: Column) -> list[int]:
    written = table.column(column.place)
    if all(map(str.isdecimal, written)) and max(map(len, written)) < 12:
        return list(map(int, written))
    frames = table.cells(column).parsed(lambda cell: cells.time(cell, "frames", None))
    if None in frames:
        raise table.error(frames.index(None), "the frame's number is missing. Fill it in, or remove the row.")
    return [int(frame or 0) for frame in frames]


def _targets(file: LabelFile, table: Table, roles: Roles, free: list[Column]) -> Targets:
    """As in a list. But all files must be read alike, so 0 and 1 are labels here unless numbers are asked for."""
    header = columns.names(table)
    asked = file.asked if file.asked.simplest.numbers else _SEVERAL_LABELS
    if wanted := file.wanted or [name for name in _simba_targets(file.path) if name in header]:
        named = [Column(column.place, header[column.place]) for column in columns.named(table, wanted)]
        return targets.named(table, roles, named, asked)
    candidates = free
    if "label" not in roles:
        candidates = [] if asked.simplest.numbers else _flag_columns(table, free)
        if len(free) == 1 and not candidates:
            roles["label"] = free[0]
    predicted = targets.guessed(table, roles, candidates or free, asked, of_frames=True)
    if "label" in roles or predicted.are_numbers:
        return predicted
    if not predicted.columns:
        raise JaxtdError(
            f"{file.path} has no label column, and none of 0 and 1; its columns are {some(header, 20)}. Choose one "
            "with --data.columns label=COLUMN. For spans, name two columns start and end."
        )
    flags = predicted.columns
    others = (column.name for column in free if column not in flags)
    file.leave_out("columns other than those of 0 and 1", others, "To use one, name it in --task.targets.")
    return Targets([column for column in flags if column.name.lower() not in (BACKGROUND, "none")] or flags)


def _flag_columns(table: Table, free: list[Column]) -> list[Column]:
    """SimBA puts its labels after hundreds of measurements, some of which are 0 or 1 by chance."""
    flags: list[Column] = []
    for column in reversed(free):
        if not column.name.lower().startswith("low_prob") and columns.holds_flags(table, column.place):
            flags.insert(0, column)
        elif flags and len(free) - len(flags) > _MANY_COLUMNS:
            break
    return flags


def _simba_targets(path: str) -> list[str]:
    """The labels that the project of project_folder/csv/targets_inserted/NAME.csv has."""
    config = os.path.normpath(os.path.join(path, "../../../project_config.ini"))
    return list(map(str.strip, _SIMBA_TARGET.findall(text.read(config, [])))) if os.path.isfile(config) else []
