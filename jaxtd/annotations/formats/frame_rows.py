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
from jaxtd.annotations.table import BACKGROUND, Annotations, Span
from jaxtd.annotations.tables import cells, columns, names, text, values
from jaxtd.annotations.tables.columns import Roles
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.annotations.tables.values import Targets
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.media.opening import media_of

_SIMBA_TARGET = re.compile(r"^target_name_\d+ *= *(.+)$", re.MULTILINE)
_MANY_COLUMNS = 10


def read(file: LabelFile, table: Table, roles: Roles) -> Annotations:
    header = columns.names(table)
    is_indexed = (table.header or ("",))[0] in ("", "Unnamed: 0", "index")
    index = roles["frame"].place if "frame" in roles else 0 if is_indexed else None
    used = {role: column for role, column in roles.items() if role == "coder"}
    taken = {index, *(column.place for column in used.values())}
    free = [Column(place, header[place]) for place in range(is_indexed, len(header)) if place not in taken]
    chosen = _label_columns(file, table, free, roles.get("label"))
    layout = Layout(used | {"label": chosen}) if isinstance(chosen, Column) else Layout(used, chosen)
    frames = None if index is None else _frame_numbers(table, Column(index, header[index]))
    return read_runs(file, table, layout, frames)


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


def _label_columns(file: LabelFile, table: Table, free: list[Column], label: Column | None) -> Column | Targets:
    """The one that names each frame's label, or else a column for each value."""
    header = columns.names(table)
    wants_numbers = file.asked.simplest.numbers
    if wanted := file.wanted or [name for name in _simba_targets(file.path) if name in header]:
        named = [Column(column.place, header[column.place]) for column in columns.named(table, wanted)]
        if not wants_numbers and all(columns.holds_flags(table, column.place) for column in named):
            return Targets(named)
        return values.named_targets(table, {}, named, file.asked) if named[1:] else named[0]
    is_coordinate = label and names.key(label.name) == "y" and "x" in map(names.key, header)
    if (
        label
        and not is_coordinate
        and (names.key(label.name) == "label" or not columns.holds_flags(table, label.place))
    ):
        return label
    flags = _flag_columns(table, free)
    if len(free) == 1 and (wants_numbers or not flags):
        return free[0]
    candidates = free if wants_numbers or not flags else []
    numbers = [column for column in candidates if columns.holds(table, column.place, cells.is_number)]
    if numbers and (not flags or values.are_numbers_meant(numbers, flags, file.asked)):
        return Targets(numbers, are_numbers=True)
    if not flags:
        raise JaxtdError(
            f"{file.path} has no label column, and none of 0 and 1; its columns are {some(header, 20)}. Choose one "
            "with --data.columns label=COLUMN. For spans, name two columns start and end."
        )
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
