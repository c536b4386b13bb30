"""A label file that is named after its video: spans, a label on each line, or a row for each frame.

This is how DeepEthogram, SimBA and most segmentation benchmarks keep labels.
"""

import dataclasses
import itertools
import operator
import os
import re
from collections.abc import Sequence

from jaxtd.annotations import clock, pairing, tables
from jaxtd.annotations.formats import clocks, frame_rows, lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import Layout, annotate
from jaxtd.annotations.table import WHOLE, Annotation, Annotations, Guess, Origin
from jaxtd.annotations.tables import cells, columns, names
from jaxtd.annotations.tables.columns import Roles
from jaxtd.annotations.tables.table import ROWS_ABOVE_HEADER, Column, Table, is_clip_name
from jaxtd.annotations.tables.targets import Targets
from jaxtd.media.opening import media_of

_TIME = re.compile(r"\d[\d.,:]*([eE][-+]\d+)?")
_SEVERAL_CELLS = re.compile(r'[,\t"]|^-?[\d.:]+(e\+\d+)?[\s;|-]+\S|[;|] *-?[\d.:]+ *($|[;|])| [\d.:]+ +[\d.:]+$')
_SAY_THE_UNIT = (
    "Say which they are by the columns' numbers, as in --data.columns start_frame=1,end_frame=2,label=3 or "
    "start=1,end=2,label=3."
)
_VIDEO = "the file's name"  # as a column's name
_GUESSED = ("start (no header)", "end (no header)")


def read_lines(file: LabelFile) -> Annotations | None:
    if not file.video or not tables.is_plain_text(file.path):
        return None
    lines = file.text.rstrip().split("\n")
    top = next((n for n, line in enumerate(lines) if not line.startswith(("#", "sep="))), len(lines))
    first = _bare(lines[top]) if top < len(lines) else ""
    parts = [part.strip('" ') for part in re.split(r"[,;\t|]" if re.search(r"[,;\t|]", first) else " ", first)]
    names_times = sum(bool(names.time_named(name)) for name in parts) > 1
    is_tabular = names_times or any(
        len(line) > 300 or _SEVERAL_CELLS.search(line) for line in map(_bare, set(lines[top:]))
    )
    if len(lines) <= top + 1 and (not first or (is_tabular and not any(map(_is_data, parts)))):
        return _without_rows(file, parts)
    if is_tabular or any(map(is_clip_name, parts)):
        return None
    if len(lines) == top + 1:  # one label for all of it
        table = Table(file.path, ("label",), rows=[(first,)], numbers=[top + 1])
        layout = Layout({"label": Column(0, "label")})
        media = clocks.recordings([file.video], {}, file.data)
        return annotate(table, layout, media, [WHOLE], file)
    clean = {line: _bare(line) for line in set(lines[top:])}
    rest = {clean[line] for line in set(lines[top + 1 :])} - {""}
    names_label = names.role_named(first) == "label" and first not in rest
    names_flags = bool(rest and first) and all(map(cells.is_flag, rest)) and not (names_label or _is_data(first))
    header = first if names_label or names_flags or first in file.asked.columns else None
    top += bool(header)
    column = Column(0, header or "label")
    table = Table(file.path, (column.name,), delimiter=" ", header_at=top)
    row_of = {line: (label,) for line, label in clean.items() if label}
    each_line = list(map(row_of.get, lines[top:]))
    table.rows = list(filter(None, each_line))
    table.numbers = list(itertools.compress(itertools.count(top + 1), each_line))
    are_flags = names_flags and not file.asked.simplest.numbers
    return frame_rows.read_runs(file, table, Layout({}, Targets([column])) if are_flags else Layout({"label": column}))


def _bare(line: str) -> str:
    """Without what a spreadsheet puts around a row's only cell."""
    return re.sub(r'^"([^",]*)"$', r"\1", line.strip().rstrip(",;\t"))


def read_table(file: LabelFile) -> Annotations | None:
    if not file.video or file.tables[1:] or _names_files(table := file.tables[0], file):
        return None
    if not (table := _with_header(table, file)).rows:
        return _without_rows(file, table.header or ())
    if (
        table.delimiter == " "
        and len(table.rows[0]) == 1
        and "," in table.rows[0][0]
        and not _has_decimals(table, file)
    ):
        raise table.error(0, "the cells are parted by commas here, but not in the first line. Begin with the header.")
    without_path = dataclasses.replace(table, implied="path=none")
    roles = columns.assign(without_path, file.data.columns, [], [])
    roles |= columns.position(without_path, file.data.columns, roles, [])
    # A column of 0 and 1 may be named for a behaviour, such as stop.
    timed = [column for role, column in roles.items() if role.startswith(("start", "end", "time"))]
    if len(timed) > 1 or table.implied or any(not columns.holds(table, each.place, cells.is_flag) for each in timed):
        return _of_spans(file, table, roles)
    return frame_rows.read(file, table, roles)


def _has_decimals(table: Table, file: LabelFile) -> bool:
    return any(each.numbers for each in file.asked.label_types) and columns.holds(table, 0, cells.is_number)


def _without_rows(file: LabelFile, header: Sequence[str]) -> Annotations:
    if sum(bool(names.time_named(name)) for name in header) > 1:
        row = Annotation(media_of(str(file.video)), (), Origin(file.path, "line", 1), split=file.split)
        return Annotations([row._replace(only_says_what_was_watched=True)])
    file.notes.append(
        f"{file.path} has no rows, so its video counts as not labelled yet. To say that nothing happens, give it just "
        "the header start,end,label."
    )
    return Annotations()


def _names_files(table: Table, file: LabelFile) -> bool:
    """Whether it is an ordinary list, which only happens to be named after a video."""
    stem = os.path.splitext(os.path.basename(str(file.video)))[0]
    header = table.header or ()
    paths = [cell for name, cell in zip(header, table.rows[0]) if names.role_named(name) == "path"]
    is_named = any(map(is_clip_name, [*header, *table.rows[0]])) or (stem in paths and not stem.isdecimal())
    return is_named or bool(columns.given(file.data.columns, "path"))


def _is_data(cell: str) -> bool:
    return cells.is_flag(cell) or cells.is_number(cell) or bool(re.fullmatch(r"\d[\d.,:-]*", cell))


def _with_header(table: Table, file: LabelFile) -> Table:
    """Of the rows above the first with numbers, the one with the most names is the header."""
    rows = ([table.header] if table.header else []) + table.rows
    numbers = ([table.header_at] if table.header else []) + table.numbers
    # pandas leaves its index unnamed, and may number the other columns. x and y are names here, and not flags.
    is_named = bool(table.header) and (
        not rows[0][0] or (all(cell.isalpha() for cell in rows[0]) and not all(map(cells.is_flag, rows[0])))
    )
    above = next((n for n, row in enumerate(rows[:ROWS_ABOVE_HEADER]) if n >= is_named and any(map(_is_data, row))), 1)
    place = max(range(above), key=lambda n: len(set(rows[n]) - {""}), default=None)
    if (
        place is not None
        and len(rows[place]) >= min(max(map(len, rows)), 3)
        and (len(set(rows[place]) - {""}) > 1 or len(rows[place]) < 3)
    ):
        below = slice(place + 1, None)
        return dataclasses.replace(
            table, header=rows[place], header_at=numbers[place], rows=rows[below], numbers=numbers[below]
        )
    rows = rows[above:]
    numbers = numbers[above:]
    if all(re.fullmatch(r"\d+-\d+", row[0]) for row in rows):
        rows = [(*row[0].split("-"), *row[1:]) for row in rows]
    table = dataclasses.replace(table, header=None, header_at=min(numbers, default=1) - 1, rows=rows, numbers=numbers)
    return _named_by_cells(table, file) if rows else table


def _named_by_cells(table: Table, file: LabelFile) -> Table:
    """Without a header, the cells show what the columns are."""
    width = max(map(len, table.rows))
    wanted = file.asked.columns
    times = [n for n in range(min(width, 3)) if columns.holds(table, n, lambda cell: bool(_TIME.fullmatch(cell)))]
    header = [f"column {place + 1}" for place in range(width)]
    if all(columns.holds(table, place, cells.is_flag) for place in range(width)):
        header = list(wanted) if len(wanted) == width else list(map(str, range(width)))
    elif file.data.columns:
        pass
    elif (first := _first_time(table, width, times)) is not None:
        words = [n for n in range(width) if n not in times]
        label = words[0] if words else 2 if first == 0 else 0
        if table.delimiter == " " and label > first:  # a label may have several words
            table.rows = [(*row[:label], " ".join(row[label:])) for row in table.rows]
            header = header[: label + 1]
        header[label] = "label"
        header[first : first + 2] = _GUESSED
        unit = "frame" if _are_frames(table, first + 1, str(file.video)) else "s"
        table.implied = f"start_{unit}={first + 1},end_{unit}={first + 2}"
    elif width == 2 and times[:1] == [0] and not (times == [0, 1] and _rise_together(table)):
        header = ["frame" if columns.holds(table, 0, str.isdecimal) else "time", "label"]
    else:
        raise table.error(0, "there is no header. Start with one, such as start,end,label or frame,label.")
    return dataclasses.replace(table, header=tuple(header))


def _first_time(table: Table, width: int, times: list[int]) -> int | None:
    """The place of the starts, where only one pair of columns can be spans: in order, and each of some length."""

    def are_spans(place: int) -> bool:
        if not columns.are_in_order(table, Column(place, ""), Column(place + 1, ""), operator.le):
            return False
        starts = [cells.time(cell, "seconds", None) or 0 for cell in table.column(place)]
        return len(times) < 3 or starts == sorted(starts)

    pairs = [place for place in times if place + 1 in times and width > 2 and (len(times) == 2 or are_spans(place))]
    if len(table.rows) > 1:  # or it is a frame's number with its labels
        pairs = [place for place in pairs if not columns.holds(table, place + 1, cells.is_flag)]
    # Before a label in words, a row may begin with its own number.
    return pairs[-1] if len(pairs) == 1 or (pairs and len(times) < width) else None


def _rise_together(table: Table) -> bool:
    """As the starts and ends of spans without labels do, and frames with numbered classes do not."""
    return len(set(table.column(1))) == len(table.rows)


def _are_frames(table: Table, place: int, video: str) -> bool:
    ends = table.column(place)
    if not all(cell.isdecimal() and len(cell) < 12 for cell in (*table.column(place - 1), *ends)):
        return False
    return not (own := clock.of(video)) or max(map(int, ends)) > own.end + 2


def _fit_both_units(annotations: Annotations, file: LabelFile) -> bool:
    """Whole numbers are seconds if they fill much of the video, or if as frames they would last only an instant."""
    spans = [row.span for row in annotations.rows if row.span.end is not None]
    if not spans or any(time % 1 for span in spans for time in span[:2] if time):
        return False
    if not (own := clock.of(str(file.video))):
        return spans[0].in_frames and not os.path.exists(str(file.video))
    longest = max((span.end or 0) - (span.start or 0) for span in spans)
    return not spans[0].in_frames and 2 * max(span.end or 0 for span in spans) < own.end and 2 * longest >= own.rate


def _of_spans(file: LabelFile, table: Table, roles: Roles) -> Annotations:
    header = table.header or ()
    width = len(header)
    guessed = table.implied
    implied = [*filter(None, [guessed]), f"path={width + 1}"]
    # The only column of words holds the labels, even if it is named phase or type.
    taken = {column.place for role, column in roles.items() if role != "split"}
    words = [n for n in range(width) if n not in taken and columns.holds(table, n, lambda cell: not _is_data(cell))]
    if "label" not in roles and len(words) == 1:
        implied.append(f"label={words[0] + 1}")
    added = {_VIDEO: str(file.video)}
    if len(roles) == width and "label" not in roles and (name := pairing.label_in_name(file.path, str(file.video))):
        added["label"] = name
    rows = [(*row[:width], *[""] * (width - len(row)), *added.values(), *row[width:]) for row in table.rows]
    table = dataclasses.replace(table, header=(*header, *added), implied=",".join(implied), rows=rows)
    annotations = lists.read_table(table, file)
    if guessed:
        reading = f"times that look like {'frames' if 'frame' in guessed else 'seconds'}"
        doubt = "has no header, and its times may be frames or seconds" if _fit_both_units(annotations, file) else ""
        annotations.guesses[_SAY_THE_UNIT] = Guess(reading, file.path, doubt)
    return annotations
