"""A video's own label file that has a row for each frame. Frames that say the same become one annotation."""

import dataclasses
import itertools
import operator
import os
import re
from collections.abc import Sequence

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import ALL_NUMBERS, BACKGROUND, Annotations, WrongTask
from jaxtd.annotations.tables import cells, columns, names, text
from jaxtd.annotations.tables.columns import Column
from jaxtd.annotations.tables.rows import values
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import BadClip, counted, some
from jaxtd.media.opening import media_of

VIDEO = "the file's name"  # as a column's name
_SIMBA_TARGET = re.compile(r"^target_name_\d+ *= *(.+)$", re.MULTILINE)
_MANY_COLUMNS = 10


def read(file: LabelFile, table: Table, roles: dict[str, Column]) -> Annotations:
    header = columns.names(table)
    is_indexed = (table.header or ("",))[0] in ("", "Unnamed: 0", "index")
    index = roles["frame"].place if "frame" in roles else 0 if is_indexed else None
    taken = (index, roles["coder"].place if "coder" in roles else None)
    places, are_flags = _label_columns(
        file, table, [n for n in range(is_indexed, len(header)) if n not in taken], roles
    )
    frames = None if index is None else _frame_numbers(table, Column(index, header[index]))
    chosen = dataclasses.replace(table, header=tuple(header[place] for place in places))
    coders = table.column(roles["coder"].place) if "coder" in roles else None
    return read_cells(file, chosen, [table.column(place) for place in places], are_flags, frames, coders)


def read_cells(
    file: LabelFile,
    table: Table,
    cells_of: Sequence[list[str]],
    are_flags: bool,
    frames: list[int] | None = None,
    coders: list[str] | None = None,
) -> Annotations:
    """`cells_of` has the cells of each column in the table's header. Without `frames`, the rows count them."""
    if not file.label_type.per_frame:
        raise WrongTask(f"{file.path} has a label for each frame, but the task has one for a clip.")
    frames, header = frames or _counted(file, table), table.header or ()
    label = 4 if len(header) == 1 and not are_flags else "none"
    implied = f"path=1,start_frame=2,end_frame=3,label={label},group=none,split=none,duration=none"
    if coders:
        header, cells_of = (*header, "coder"), [*cells_of, coders]
    implied += f",coder={3 + len(header) if coders else 'none'}"
    found = Table(file.path, (VIDEO, "first frame", "last frame", *header), table.part, table.unit, None, implied)
    found.has_frame_labels, row = True, 0
    # Within a run, the frame and the row count up together.
    for (shared, _), same in itertools.groupby(zip(zip(*cells_of), map(operator.sub, frames, itertools.count()))):
        count = len(list(same))
        found.rows.append((str(file.video), str(frames[row]), str(frames[row + count - 1]), *shared))
        found.numbers.append(table.numbers[row])
        row += count
    converted = file.converted()
    if file.label_type.numbers and file.label_type.columns:
        converted.label_type = converted.label_type._replace(columns=ALL_NUMBERS)
    return lists.read_table(found, converted)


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
    found = values(table, column, lambda cell: cells.time(cell, "frames", None))
    if None in found:
        raise table.error(found.index(None), "the frame's number is missing. Fill it in, or remove the row.")
    return [int(frame or 0) for frame in found]


def _label_columns(file: LabelFile, table: Table, free: list[int], roles: dict[str, Column]) -> tuple[list[int], bool]:
    """Their places, and whether they hold 0 and 1."""
    header, label = columns.names(table), roles.get("label")
    if wanted := file.wanted or [name for name in _simba_targets(file.path) if name in header]:
        places = [column.place for column in columns.named(table, wanted)]
        return places, all(_holds_flags(table, place) for place in places)
    is_coordinate = label and names.key(label.name) == "y" and "x" in map(names.key, header)
    if label and not is_coordinate and (names.key(label.name) == "label" or not _holds_flags(table, label.place)):
        return [label.place], False
    if file.label_type.numbers and (numbers := [n for n in free if columns.holds(table, n, cells.is_number)]):
        return numbers, False
    # SimBA puts its labels after hundreds of measurements, some of which are 0 or 1 by chance.
    flags: list[int] = []
    for place in reversed(free):
        if not header[place].lower().startswith("low_prob") and _holds_flags(table, place):
            flags.insert(0, place)
        elif flags and len(free) - len(flags) > _MANY_COLUMNS:
            break
    if not flags and len(free) != 1:
        raise WrongTask(
            f"{file.path} has no label column, and none of 0 and 1; its columns are {some(header, 20)}. Choose one "
            "with --data.columns label=COLUMN. For spans, name two columns start and end."
        )
    if flags and (others := [header[place] for place in free if place not in flags]):
        ignored = some(others, _MANY_COLUMNS)
        file.notes.append(f"{file.path}: these columns are ignored: {ignored}. To use one, name it in --task.targets.")
    named = [place for place in flags if header[place].lower() not in (BACKGROUND, "none")]
    return named or flags or free, bool(flags)


def _holds_flags(table: Table, place: int) -> bool:
    """A stray word among them is then refused, and does not hide the column."""
    written = {cell for cell in set(table.column(place)) if not cells.is_missing(cell)}
    others = [cell for cell in written if not cells.is_flag(cell)]
    return len(written) > 2 * len(others) and not any(map(cells.is_number, others))


def _simba_targets(path: str) -> list[str]:
    """The labels that the project of project_folder/csv/targets_inserted/NAME.csv has."""
    config = os.path.normpath(os.path.join(path, "../../../project_config.ini"))
    return list(map(str.strip, _SIMBA_TARGET.findall(text.read(config, [])))) if os.path.isfile(config) else []
