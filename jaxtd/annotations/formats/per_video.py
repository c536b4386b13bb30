"""A label file that is named after its video: spans, a label on each line, or a row for each frame.

This is how DeepEthogram, SimBA and most segmentation benchmarks keep labels.
"""

import dataclasses
import itertools
import operator
import os
import re
from collections.abc import Iterable, Sequence

from jaxtd.annotations import clock, tables
from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import ALL_NUMBERS, BACKGROUND, Annotation, Annotations, Origin, WrongTask
from jaxtd.annotations.tables import cells, columns, names, text
from jaxtd.annotations.tables.rows import values
from jaxtd.annotations.tables.table import Table, is_clip_name
from jaxtd.errors import JaxtdError, some
from jaxtd.media.opening import media_of

_TIME = re.compile(r"\d[\d.,:]*")
_CELLS = re.compile(r"^-?[\d.:]+[\s,;|-]+\S|[,;\t|]\s*-?[\d.:]+$|\s[\d.:]+\s+[\d.:]+$")
_SIMBA_TARGET = re.compile(r"^target_name_\d+ *= *(.+?) *$", re.MULTILINE)
_GUESSED = ("start (no header)", "end (no header)")
Run = tuple[int, int, int, tuple[str, ...]]  # the line, the first and last frame, and the cells that they share


def read_lines(file: LabelFile) -> Annotations | None:
    if not file.video or not tables.is_plain_text(file.path):
        return None
    lines = file.text.rstrip().split("\n")
    clean = {line: line.strip().rstrip(",;\t").strip('"') for line in set(lines)}
    top = next((n for n, line in enumerate(lines) if not line.startswith(("#", "sep="))), len(lines))
    head = re.split("[,;\t|]", clean[lines[top]]) if top < len(lines) else [""]
    is_header = len(head) > 1 and any(names.role_named(name) or names.time_named(name) for name in head)
    if len(lines) <= top + 1 and (is_header or head == [""]):
        return _without_rows(file, head)
    if is_header or any(map(is_clip_name, head)) or any(map(_CELLS.search, clean.values())):
        return None
    rest = {clean[line] for line in set(lines[top + 1 :])} - {""}
    names_flags = (
        bool(rest) and all(map(cells.is_flag, rest)) and not (cells.is_flag(head[0]) or cells.is_number(head[0]))
    )
    names_label = names.role_named(head[0]) == "label" and head[0] not in rest
    name = head[0] if names_flags or names_label or head[0] in file.label_type.columns else "label"
    top += name == head[0]
    if len(lines) == 1:  # one label for all of it
        table = Table(
            file.path, ("path", "label"), implied="path=1,label=2", rows=[(file.video, clean[lines[0]])], numbers=[1]
        )
        return lists.read_table(table, file.converted())
    runs, frame = [], 0
    for line, same in itertools.groupby(lines[top:]):
        count = len(list(same))
        runs.append((top + frame + 1, frame, frame + count - 1, (clean[line],)))
        frame += count
    return _of_runs(file, Table(file.path, None), [name], runs, names_flags and not names_label)


def _without_rows(file: LabelFile, header: Sequence[str]) -> Annotations:
    if sum(bool(names.time_named(name)) for name in header) > 1 and file.label_type.per_frame:
        return Annotations([Annotation(media_of(str(file.video)), (), Origin(file.path, "line", 1), split=file.split)])
    file.notes.append(
        f"{file.path} is empty, so its video counts as not labelled yet. For no events, write start,end,label."
    )
    return Annotations()


def read_table(file: LabelFile) -> Annotations | None:
    if not file.video or file.tables[1:] or _names_files(table := file.tables[0], file):
        return None
    if not (table := _with_header(table, file)).rows:
        return _without_rows(file, table.header or ())
    roles = columns.assign(dataclasses.replace(table, implied="path=none"), file.data.columns, [], True, [])
    timed = [column for role, column in roles.items() if role.startswith(("start", "end", "time"))]
    if any(not _holds(table, column.place, cells.is_flag) for column in timed) or (
        len(timed) > 1 and len(table.rows) < 3
    ):
        return _of_spans(file, table, roles)
    return _of_frames(file, table, roles)


def check_same_unit(file: LabelFile, found: Annotations, before: Annotations) -> None:
    """A unit that was told from the size of the numbers must be the same in all files."""
    role = found.columns.get(_GUESSED[0])
    if role and before.columns.get(_GUESSED[0], role) != role:
        raise JaxtdError(
            f"{file.path} has no header, and its times look like {'frames' if 'frame' in role else 'seconds'}, unlike "
            "those of the files before it. Say which they are by the columns' numbers, as in --data.columns "
            "start_frame=1,end_frame=2,label=3 or start=1,end=2,label=3."
        )


def _names_files(table: Table, file: LabelFile) -> bool:
    stem = os.path.splitext(os.path.basename(str(file.video)))[0]
    first = [*(table.header or ()), *table.rows[0]]
    return bool(columns.given(file.data.columns, "path")) or any(
        is_clip_name(cell) or (cell == stem != "" and not stem.isdecimal()) for cell in first
    )


def _holds(table: Table, place: int, fits: cells.Test) -> bool:
    written = [cell for cell in set(table.column(place)) if not cells.is_missing(cell)]
    return bool(written) and all(map(fits, written))


def _with_header(table: Table, file: LabelFile) -> Table:
    """A first row without numbers is the header. Where there is none, the cells show what the columns are."""
    rows = ([table.header] if table.header else []) + table.rows
    numbers = ([table.header_at] if table.header else []) + table.numbers
    if not rows[0][0] or not any(re.fullmatch(r"-?\d[\d.,:-]*", cell) for cell in rows[0]):
        return dataclasses.replace(table, header=rows[0], header_at=numbers[0], rows=rows[1:], numbers=numbers[1:])
    if all(re.fullmatch(r"\d+-\d+", row[0]) for row in rows):
        rows = [(*row[0].split("-"), *row[1:]) for row in rows]
    table = dataclasses.replace(table, header=None, header_at=numbers[0] - 1, rows=rows, numbers=numbers)
    width = max(map(len, rows))
    times = [n for n in range(min(width, 3)) if _holds(table, n, lambda cell: bool(_TIME.fullmatch(cell)))]
    header = [f"column {place + 1}" for place in range(width)]
    if all(_holds(table, place, cells.is_flag) for place in range(width)):
        header = (
            list(file.label_type.columns) if len(file.label_type.columns) == width else list(map(str, range(width)))
        )
    elif file.data.columns:
        pass
    elif width > 2 and times[:2] in ([0, 1], [1, 2]) and _are_spans(table, times[0]):
        label = 2 if times[0] == 0 else 0
        if table.delimiter == " " and label:  # a label may have several words
            table.rows, header = [(*row[:2], " ".join(row[2:])) for row in rows], header[:3]
        header[label], header[times[0] : times[0] + 2] = "label", _GUESSED
        unit = "_frame" if _are_frames(table, times[1], str(file.video)) else "_s"
        table.implied = f"start{unit}={times[0] + 1},end{unit}={times[0] + 2}"
        file.notes.append(
            f"{file.path} has no header. Its times are read as {'seconds' if unit == '_s' else 'frames from 0'}."
        )
    elif width == 2 and times[:1] == [0]:
        header = ["frame" if _holds(table, 0, str.isdecimal) else "time", "label"]
    else:
        raise table.error(0, "there is no header. Start with one, such as start,end,label or frame,label.")
    return dataclasses.replace(table, header=tuple(header))


def _are_spans(table: Table, place: int) -> bool:
    """And not a frame's number with its labels."""
    return not _holds(table, place + 1, cells.is_flag) or len(table.rows) < 2


def _are_frames(table: Table, place: int, video: str) -> bool:
    ends = table.column(place)
    if not all(cell.isdecimal() and len(cell) < 12 for cell in (*table.column(place - 1), *ends)):
        return False
    return not (own := clock.of(video)) or max(map(int, ends)) > own.end + 2


def _of_spans(file: LabelFile, table: Table, roles: dict[str, columns.Column]) -> Annotations:
    header = table.header or ()
    implied = [*filter(None, [table.implied]), f"path={len(header) + 1}"]
    taken = {
        column.place
        for role, column in roles.items()
        if role not in ("split", "group") or names.key(column.name) == role
    }
    words = [
        n for n in range(len(header)) if n not in taken and _holds(table, n, lambda cell: not cells.is_number(cell))
    ]
    if "label" not in roles and len(words) == 1 and not _holds(table, words[0], cells.is_flag):
        implied.append(f"label={words[0] + 1}")
    rows = [
        (*row[: len(header)], *[""] * (len(header) - len(row)), str(file.video), *row[len(header) :])
        for row in table.rows
    ]
    table = dataclasses.replace(table, header=(*header, "the file's name"), implied=",".join(implied), rows=rows)
    return lists.read_table(table, file)


def _of_frames(file: LabelFile, table: Table, roles: dict[str, columns.Column]) -> Annotations:
    header = columns.names(table)
    is_indexed = (table.header or ("",))[0] in ("", "Unnamed: 0", "index")
    index = roles["frame"].place if "frame" in roles else 0 if is_indexed else None
    places, are_flags = _label_columns(file, table, [n for n in range(is_indexed, len(header)) if n != index], roles)
    if index is None:
        frames = [number - table.header_at - 1 for number in table.numbers]
    else:
        frames = _frame_numbers(table, columns.Column(index, header[index]))
        if min(frames) == 1:
            file.notes.append(f"{file.path}: its frames start at 1, but are counted from 0 here.")
    said = zip(*(table.column(place) for place in places))
    # Within a run, the frame and the row count up together.
    keys = zip(said, map(operator.sub, frames, itertools.count()))
    runs, row = [], 0
    for (shared, _), same in itertools.groupby(keys):
        count = len(list(same))
        runs.append((table.numbers[row], frames[row], frames[row + count - 1], shared))
        row += count
    return _of_runs(file, table, [header[place] for place in places], runs, are_flags)


def _frame_numbers(table: Table, column: columns.Column) -> list[int]:
    written = table.column(column.place)
    if all(map(str.isdecimal, written)) and max(map(len, written)) < 12:
        return list(map(int, written))
    found = values(table, column, lambda cell: cells.time(cell or "empty", "frames", None))
    return [int(frame or 0) for frame in found]


def _label_columns(
    file: LabelFile, table: Table, free: list[int], roles: dict[str, columns.Column]
) -> tuple[list[int], bool]:
    """Their places, and whether they hold 0 and 1."""
    header, label = columns.names(table), roles.get("label")
    if wanted := file.wanted or [name for name in _simba_targets(file.path) if name in header]:
        places = [column.place for column in columns.named(table, wanted)]
        return places, all(_holds(table, place, cells.is_flag) for place in places)
    if label and (names.key(label.name) == "label" or not _holds(table, label.place, cells.is_flag)):
        return [label.place], False
    if file.label_type.numbers:
        return [place for place in free if _holds(table, place, cells.is_number)] or free, False
    # SimBA puts its labels after hundreds of measurements, some of which are 0 or 1 by chance.
    flags: list[int] = []
    for place in reversed(free):
        if _holds(table, place, cells.is_flag) and not header[place].lower().startswith("low_prob"):
            flags.insert(0, place)
        elif flags and _holds(table, place, cells.is_number) and len(free) - len(flags) > 10:
            break
    if not flags and len(free) != 1:
        raise WrongTask(
            f"{file.path} has no label column, and none of 0 and 1; its columns are {some(header, 20)}. Choose one "
            "with --data.columns label=COLUMN. For spans, name two columns start and end."
        )
    if flags and (others := [header[place] for place in free if place not in flags]):
        file.notes.append(
            f"{file.path}: these columns are ignored: {some(others, 10)}. To use one, name it in --task.targets."
        )
    named = [place for place in flags if header[place].lower() not in (BACKGROUND, "none")]
    return named or flags or free, bool(flags)


def _simba_targets(path: str) -> list[str]:
    """The labels that the project of project_folder/csv/targets_inserted/NAME.csv has."""
    config = os.path.normpath(os.path.join(path, "../../../project_config.ini"))
    return _SIMBA_TARGET.findall(text.read(config, [])) if os.path.isfile(config) else []


def _of_runs(file: LabelFile, table: Table, header: Sequence[str], runs: Iterable[Run], are_flags: bool) -> Annotations:
    if not file.label_type.per_frame:
        raise WrongTask(f"{file.path} has a label for each frame, but the task has one for a clip.")
    is_label = len(header) == 1 and not are_flags
    roles = f"path=1,start_frame=2,end_frame=3,label={4 if is_label else 'none'},group=none,split=none,coder=none"
    found = Table(file.path, ("the file's name", "first frame", "last frame", *header), table.part, table.unit)
    found.implied, found.has_frame_labels = f"{roles},duration=none", True
    for number, first, last, shared in runs:
        found.rows.append((str(file.video), str(first), str(last), *shared))
        found.numbers.append(number)
    converted = file.converted()
    if file.label_type.numbers and file.label_type.columns:
        converted.label_type = converted.label_type._replace(columns=ALL_NUMBERS)
    return lists.read_table(found, converted)
