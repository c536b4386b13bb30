"""What each row of a list says to predict: one class, several labels, or numbers."""

import functools
import math
import re
from collections import Counter, defaultdict

from jaxtd.annotations.table import ALL_NUMBERS, BACKGROUND, NOT_KNOWN, SPLITS, UNKNOWN, LabelType, Value, WrongTask
from jaxtd.annotations.tables import cells, columns, names
from jaxtd.annotations.tables.columns import Column
from jaxtd.annotations.tables.rows import Row, check_decimals, values
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import JaxtdError, counted, some

_CODES = (-999, -9999, -99999)  # that statistics programs write for a number that is missing


def target_columns(table: Table, roles: dict[str, Column], named: list[Column], label_type: LabelType) -> list[Column]:
    """The columns of numbers or of 0 and 1 to predict. None are if `roles` has, or gets, a column of labels."""
    if (
        len(named) == 1
        and not label_type.numbers
        and not (label_type.several and columns.holds(table, named[0].place, cells.is_flag))
    ):
        roles["label"] = named[0]
        return []
    if named:
        if label_type.is_one_class:
            raise WrongTask(f"task.targets names {len(named)} columns, but a class is in one.")
        roles.pop("label", None)
        return named
    label = roles.get("label")
    if label and label_type.numbers:
        return [roles.pop("label")]
    # A column named `gesture` may be one of many that hold 0 and 1.
    if label and (
        not (label_type.several or names.key(label.name) == "y")
        or names.key(label.name) == "label"
        or not columns.holds(table, label.place, cells.is_flag)
    ):
        return []
    used = {column.place for role, column in roles.items() if role != "label"}
    header = columns.names(table)
    free = [
        Column(place, header[place]) for place in sorted(table.filled() - used) if table.header and place < len(header)
    ]
    free = [column for column in free if not (names.is_position(column.name) or column.name.startswith("column "))]
    flags = [column for column in free if columns.holds(table, column.place, cells.is_flag)]
    numbers = [column for column in free if columns.holds(table, column.place, cells.is_number)]
    if label and not label_type.several:
        # For whole clips, y is the usual name of the class, unless it is one letter among others.
        if not any(flag != label and (label_type.per_frame or len(flag.name) == 1) for flag in flags):
            return []
        del roles["label"]
    if flags and not (label_type.numbers or label_type.is_one_class):
        roles.pop("label", None)
        return flags
    if label_type.numbers and (len(numbers) == 1 or (numbers and label_type.columns == ALL_NUMBERS)):
        return numbers
    columns.need(table, roles, ("path", "label"))
    return []


def with_values(
    table: Table, rows: list[Row], targets: list[Column], label_type: LabelType, notes: list[str]
) -> list[Row]:
    if label_type.is_one_class and not label_type.are_corrections:
        return _of_classes(table, rows, notes)
    each = _of_columns(table, targets, label_type, notes) if targets else _of_labels(table, rows, label_type, notes)
    return [row._replace(values=found) for row, found in zip(rows, each)]


def _of_classes(table: Table, rows: list[Row], notes: list[str]) -> list[Row]:
    """The rows that have a label, each with the name of its one class."""
    counts = Counter(row.label for row in rows)
    first = {row.label: row.place for row in reversed(rows)}
    unlabelled = [label for label in counts if cells.is_unlabelled(label) and not (label == "-" and "+" in counts)]
    if len(unlabelled) == len(counts) > 0:
        one = unlabelled[0]
        raise table.error(first[one], f"the label is {one or 'empty'}, and no row has one. Fill them in.")
    if unlabelled:
        each = [f"{label or 'empty'} ({counts[label]:,}, from {table.where(first[label])})" for label in unlabelled]
        notes.append(
            f"{table.name}: unlabelled rows are left out: {some(each, 10)}. Fill them in; if such a mark is the name "
            "of a class, spell it out."
        )
    classes = cells.tidied([label for label in counts if label not in unlabelled])
    _refuse_several(table, classes, first)
    _check_names(table, {classes[label]: first[label] for label in reversed(classes)}, notes)
    found = {label: (Value(name),) for label, name in classes.items()}
    return [row._replace(label=classes[row.label], values=found[row.label]) for row in rows if row.label in classes]


def _of_labels(table: Table, rows: list[Row], label_type: LabelType, notes: list[str]) -> list[tuple[Value, ...]]:
    """Each row's values, from its cell of labels."""
    first = {row.label: row.place for row in reversed(rows)}
    known = cells.tidied([label for label in first if not cells.is_unlabelled(label)])
    known = {label: name for label, name in known.items() if not (label_type.per_frame and name in ("-1", "-1.0"))}
    fractions = [name for name in known.values() if re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", name)]
    if len(fractions) > max(len(known) / 2, 2):
        raise WrongTask(f"{table.name}: the labels are numbers, such as {some(fractions)}.")
    if not label_type.several:
        _refuse_several(table, known, first)
    commas = not re.search("[;|]", "".join(known))
    parts = {label: cells.labels(name, commas) if label_type.several else [name] for label, name in known.items()}
    uses = Counter(part for each in parts.values() for part in each)
    if whole := [name for name, each in parts.items() if commas and each[1:] and max(map(uses.__getitem__, each)) == 1]:
        notes.append(f"{table.name}: {some(whole)} is read as several labels. If it is one, write it without a comma.")
    widths = {len(each) for each in parts.values()}
    found = {label: tuple(map(Value, dict.fromkeys(each))) for label, each in parts.items()}
    if len(widths) == 1 and widths.pop() > 1 and all({"0", "1"}.issuperset(each) for each in parts.values()):
        found = {label: tuple(Value(str(n), int(x)) for n, x in enumerate(each)) for label, each in parts.items()}
    if label_type.several and table.has_frame_labels:
        found = {label: tuple(one for one in each if one.name.lower() != BACKGROUND) for label, each in found.items()}
    _check_names(table, {one.name: first[label] for label in found for one in found[label]}, notes)
    if unknown := [label for label in first if label not in ("", NOT_KNOWN) and label not in known]:
        notes.append(f"{table.name}: rows labelled {some(unknown)} count as unknown. If that is a label, spell it out.")
    if label_type.are_corrections and (
        blank := [row.place for row in rows if not row.label and (row.seconds or row.frames)]
    ):
        notes.append(
            f"{table.name}, {table.where(blank[0])}: an empty label makes its span unknown. If nothing happens there, "
            "write background."
        )
    bare = [row.place for row in rows if not (row.label or row.seconds or row.frames)]
    if bare and label_type.several and not label_type.per_frame:
        notes.append(
            f"{table.name}: an empty label says that no label applies, in {counted(len(bare), 'row')}, the first on "
            f"{table.where(bare[0])}. If it is unknown, write NA."
        )
    return [found.get(row.label, (UNKNOWN,) if row.label or row.seconds or row.frames else ()) for row in rows]


def _of_columns(
    table: Table, targets: list[Column], label_type: LabelType, notes: list[str]
) -> list[tuple[Value, ...]]:
    """Each row's values, one for each column. An empty cell is NaN."""
    parse = functools.partial(cells.number, delimiter=table.delimiter) if label_type.numbers else cells.flag
    found = [values(table, column, functools.partial(_value, column.name, parse), WrongTask) for column in targets]
    written = set() if label_type.numbers else {cell for column in targets for cell in table.column(column.place)}
    if {"-1", "1"} == set(map(cells.tidy, written)) - {""} and not table.has_frame_labels:
        raise JaxtdError(
            f"{table.name}: the labels' columns hold 1 and -1, but no 0. Write 0 where a label is absent, since -1 "
            "means that nobody looked."
        )
    marks = ["empty cells", *(["-1"] if any(cell.startswith("-1") for cell in written) else [])]
    for column, each in zip(targets, found):
        check_decimals(table, column)
        if codes := _codes_for_unknown({one.value for one in each if one}):
            each[:] = [Value(column.name, math.nan) if one and one.value in codes else one for one in each]
            marks += [f"{code:g}" for code in codes]
    gaps = {
        column.name: count
        for column, each in zip(targets, found)
        if (count := sum(1 for one in each if one and math.isnan(one.value)))
    }
    if gaps:
        unknown = " and ".join(dict.fromkeys(marks))
        counts = [name if table.has_frame_labels else f"{name} ({count:,})" for name, count in gaps.items()]
        notes.append(f"{table.name}: {unknown} count as unknown, not as 0: {some(counts, 10)}.")
    return [tuple(filter(None, row)) for row in zip(*found)]


def _codes_for_unknown(numbers: set[float]) -> list[float]:
    """Those of the usual codes that lie far below all the other numbers."""
    lowest = min((number for number in numbers.difference(_CODES) if not math.isnan(number)), default=0)
    return [code for code in _CODES if code in numbers and code < 2 * lowest]


def _value(name: str, parse: cells.Parse, cell: str) -> Value:
    return Value(name, math.nan if cells.is_missing(cell) else parse(cell))


def _refuse_several(table: Table, classes: dict[str, str], first: dict[str, int]) -> None:
    for label, name in classes.items():
        parts = [part.strip() for part in re.split("[,;|]", name)]
        numbers = re.fullmatch(r"\d+([ ,]+\d+)+|\[[^],]*,.*\]|[(\[{]'.*',? '.*'[)\]}]", name)
        # A comma may belong to a name, as in "Pushing something, then stopping".
        if numbers or re.search("[;|]", name) or (len(parts) > 1 and any(part in classes for part in parts)):
            raise table.error(first[label], f"{label!r} looks like several labels. Keep one.", WrongTask)


def _check_names(table: Table, first: dict[str, int], notes: list[str]) -> None:
    spellings = defaultdict(list)
    for name in sorted(first, key=first.__getitem__):
        spellings[name.casefold()].append(name)
    for earlier, later, *_ in (each for each in spellings.values() if len(each) > 1):
        problem = f"the labels {later!r} and {earlier!r} differ only in case. Spell them alike, or apart."
        raise table.error(first[later], problem)
    if len({SPLITS.get(name.lower()) for name in first}) > 1 and all(name.lower() in SPLITS for name in first):
        raise JaxtdError(
            f"{table.name}: the labels ({some(sorted(first))}) are the names of splits. Add a column of labels, under "
            "a header such as path,label,split."
        )
    notes += [f"{table.name}: {doubt}" for doubt in cells.doubts(sorted(first, key=first.__getitem__))]
