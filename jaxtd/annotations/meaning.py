"""What a source's rows mean for a task, and which tasks they are meant for. No file is read here."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from jaxtd.annotations.table import (
    BACKGROUND,
    NOT_KNOWN,
    SPLITS,
    UNKNOWN,
    WHOLE,
    Annotation,
    Annotations,
    Cell,
    LabelType,
    Origin,
    Value,
    blanks,
    unused,
)
from jaxtd.annotations.tables import cells, columns, names, reviewed, times, values
from jaxtd.annotations.tables.table import Cells
from jaxtd.errors import JaxtdError, counted, some

Rows = list[Annotation]
_Firsts = Mapping[Cell, Annotation]  # the first row that has each cell, in order
_UNNAMED = "label"  # a number that stands in no column
_MOST_LEVELS = 20  # of a quantity whose values are classes, such as a dose
_NO_TARGETS = re.compile("start|begin|onset|end|stop|offset|time|timestamp|frame|id|index|number")
_LIST_AS_PRINTED = re.compile(r"\d+([ ,]+\d+)+|\[[^],]*,.*\]|[(\[{]'.*',? '.*'[)\]}]")


def for_task(annotations: Annotations, label_type: LabelType, are_corrections: bool = False) -> Annotations:
    """With the values and spans that the task takes. Refuses labels that it cannot take."""
    notes = list(annotations.notes)
    classes = annotations.classes
    if label_type.per_frame and annotations.why_not_per_frame:
        raise JaxtdError(annotations.why_not_per_frame)
    rows = annotations.rows if label_type.per_frame else _of_clips(annotations.rows, notes)
    _check_columns(annotations, label_type)
    if label_type.numbers:
        rows = _as_numbers(rows, annotations, label_type, notes)
        classes = classes if annotations.has_numbers else list(dict.fromkeys(cell.column for cell in _firsts(rows)))
    elif label_type.is_one_class and not are_corrections:
        rows = _as_classes(rows, notes)
    else:
        rows = _as_labels(rows, label_type, notes)
    if are_corrections:
        empty = [row.origin for row in rows if row.cell and not row.cell.text and row.span != WHOLE]
        notes += blanks("label", empty, "That makes a span unknown. If nothing happens there, write background.")
    if label_type.per_frame:
        rows = [row._replace(is_for_the_rest=True) if _is_unknown_throughout(row) else row for row in rows]
    return dataclasses.replace(annotations, rows=rows, classes=classes, notes=notes)


def suggested(annotations: Annotations, label_type: LabelType) -> LabelType | None:
    """The label type, with the columns that it takes, if the rows look as if they were meant for it."""
    rows = annotations.rows
    written = {value for of_row in {row.values for row in rows} for value in of_row if value.name}
    if not written:
        return None
    if all(row.span == WHOLE for row in rows) if label_type.per_frame else any(row.is_frame_label for row in rows):
        return None
    # Values with a unit may be a few levels that recur, such as doses. Those are classes.
    quantities = cells.without_unit({name for name, _ in written})
    if rows[0].cell and len(quantities) > min(max(len(rows) / 2, 2), _MOST_LEVELS):
        return label_type._replace(columns=_columns_of_numbers(annotations)) if label_type.numbers else None
    if label_type.numbers:
        targets = label_type.columns or _columns_of_numbers(annotations)
        are_measured = not any(_NO_TARGETS.fullmatch(word) for name in targets for word in names.words(name))
        return (
            label_type._replace(columns=targets) if are_measured and _has_measurements(annotations, written) else None
        )
    if annotations.has_numbers or annotations.has_flags:
        # Columns of 0 and 1 are several labels, even if no two meet yet.
        return label_type if label_type.several and not annotations.has_numbers else None
    if any(cells.is_number(name) and not name.lstrip("-").isdecimal() and "," not in name for name, _ in written):
        return None
    return None if _have_decimal_commas(annotations.rows) else label_type


def holds_several(annotations: Annotations) -> bool:
    """Whether some cell can only be a list of labels."""
    return _first_with_several(_names_in(_firsts(annotations.rows))) is not None


def _columns_of_numbers(annotations: Annotations) -> tuple[str, ...]:
    """As task.targets would name them. In a tool's file, it would choose a tier or a control."""
    if annotations.has_numbers:
        return tuple(annotations.classes) if annotations.columns else ()
    named = (row.cell.column if row.cell else _UNNAMED for row in annotations.rows if not row.is_from_player)
    return tuple(dict.fromkeys(named))[:1]


def _has_measurements(annotations: Annotations, written: Iterable[Value]) -> bool:
    if annotations.has_numbers:
        numbers = {value for _, value in written}
    elif annotations.has_flags or not all(cells.is_number(name) for name, _ in written):
        return False
    else:
        numbers = {cells.number(name, None) for name, _ in written}
    return any(number not in (0, 1, -1) and not math.isnan(number) for number in numbers)


def _have_decimal_commas(rows: Rows) -> bool:
    """A table that is parted by semicolons, or has one column, comes from where 1,5 is a number."""
    written = [cell for cell in _firsts(rows) if not cells.is_missing(cell.text)]
    has_commas = any("," in cells.tidy(cell.text) and cell.delimiter in (";", " ") for cell in written)
    return has_commas and all(cells.is_number(cell.text) for cell in written)


def _firsts(rows: Sequence[Annotation]) -> _Firsts:
    firsts: dict[Cell, Annotation] = {}
    for row in rows:
        if row.cell and row.cell not in firsts:
            firsts[row.cell] = row
    return firsts


def _is_unknown_throughout(row: Annotation) -> bool:
    return row.span.end is None and not row.span.start and row.cell is not None and row.is_unknown


def _of_clips(rows: Rows, notes: list[str]) -> Rows:
    """Each span is then a clip, so it needs a duration."""
    timed = [row for row in rows if row.span != WHOLE and not row.only_says_what_was_watched]
    if of_frame := next((row for row in timed if row.is_frame_label), None):
        raise of_frame.origin.error("there is a label for each frame, but the task has one for a clip.")
    points = [row for row in timed if row.span.is_point]
    if typed := next((row for row in points if not row.is_from_player), None):
        raise typed.origin.error(times.not_after_start(typed.span))
    kept = [row for row in rows if not row.only_says_what_was_watched]
    if points:
        kept = [row for row in kept if not row.span.is_point]
        source = points[0].origin.source
        labels = sorted({value.name for row in points for value in row.values})
        named = f"{counted(len(points), 'point event')} ({some(labels)})"
        if not kept:
            raise JaxtdError(f"{source} has only {named}, and a clip needs a duration.")
        notes += unused(source, "rows without a duration", [named], "For those, give --task.per_frame true.")
    if rows and not kept:
        raise JaxtdError(f"There are no clips in {rows[0].origin.source}: it only says that nothing happened.")
    return kept


def _check_columns(annotations: Annotations, label_type: LabelType) -> None:
    """Refuses columns of 0 and 1, or of numbers, that the task cannot take."""
    if not annotations.columns:  # Labels from Python have been checked by their shapes.
        return
    if label_type.numbers:
        fit = not annotations.has_flags and (
            bool(label_type.columns) or not (annotations.has_numbers and annotations.classes[1:])
        )
    else:
        fit = not (annotations.has_numbers or (annotations.has_flags and label_type.is_one_class))
    if fit or not annotations.rows:
        return
    if not label_type.columns:
        raise columns.lacking(annotations.rows[0].origin.source, list(annotations.columns), ["label"])
    for row in annotations.rows if not label_type.is_one_class else ():
        for name, value in row.values:
            if value not in (0, 1, -1) and not math.isnan(value):
                raise row.origin.error(f"{value:g} is neither 0 nor 1. (The column is {name}.)")
    raise JaxtdError(
        f"task.targets names {counted(len(label_type.columns), 'column')} of values, but a class is a name."
    )


def _as_numbers(rows: Rows, annotations: Annotations, label_type: LabelType, notes: list[str]) -> Rows:
    """A class's name may be a number too, as a folder's is."""
    rows = list(rows)
    places_in: dict[tuple[str, str | None], list[int]] = defaultdict(list)  # by column and delimiter
    for place, row in enumerate(rows):
        if row.cell and not row.only_says_what_was_watched:
            places_in[row.cell.column, row.cell.delimiter].append(place)
        elif row.values and not (annotations.has_numbers or row.is_unknown):
            if not cells.is_number(name := row.values[0].name):
                raise JaxtdError(
                    f"{row.media.name} is of the class {name}, which is no number. Give a list with a column of "
                    "numbers."
                )
            rows[place] = row._replace(values=(Value((*label_type.columns, _UNNAMED)[0], cells.number(name, None)),))
    for (column, delimiter), places in places_in.items():
        origins = [rows[place].origin for place in places]
        texts = [cell.text for place in places if (cell := rows[place].cell)]
        written = Cells(column, texts, delimiter, origins.__getitem__)
        numbers = values.numbers(written)
        notes += values.note_on_gaps(origins[0].source, [written], [numbers], not rows[places[0]].is_frame_label)
        for place, number in zip(places, numbers):
            rows[place] = rows[place]._replace(values=(number,))
    return rows


def _as_classes(rows: Rows, notes: list[str]) -> Rows:
    """The rows that have a label, each with the name of its one class."""
    # Where a clip must have a class, a review's word for no label is one.
    rows = [row if row.values or row.cell else row._replace(values=(Value(reviewed.NOTHING),)) for row in rows]
    firsts = _firsts(rows)
    name_of = _names_in(firsts)
    if any(cell.text == "+" for cell in firsts):
        name_of |= {cell: "-" for cell in firsts if cell.text == "-"}
    if unlabelled := [cell for cell in firsts if cell not in name_of]:
        origin = firsts[unlabelled[0]].origin
        counts = Counter(row.cell for row in rows)
        if not (name_of or counts[None]):
            raise origin.error(f"the label is {unlabelled[0].text or 'empty'}, and no row has one. Fill them in.")
        each = [f"{cell.text or 'empty'} ({counts[cell]:,}, from {firsts[cell].origin.place})" for cell in unlabelled]
        advice = "Fill them in; if such a mark is the name of a class, spell it out."
        notes += unused(origin.source, "unlabelled rows", each, advice)
        rows = [row for row in rows if not row.cell or row.cell in name_of]
    _refuse_several(name_of, firsts)
    return _with_values(rows, firsts, {cell: (Value(name),) for cell, name in name_of.items()}, notes)


def _as_labels(rows: Rows, label_type: LabelType, notes: list[str]) -> Rows:
    """For a task in which no label may apply, or a label may be unknown."""
    firsts = _firsts(rows)
    name_of = _names_in(firsts)
    if label_type.per_frame:
        name_of = {cell: name for cell, name in name_of.items() if name not in ("-1", "-1.0")}
    if not firsts:
        return rows
    source = next(iter(firsts.values())).origin.source
    fractions = list(filter(cells.is_fraction, name_of.values()))
    if len(fractions) > max(len(name_of) / 2, 2):
        raise JaxtdError(f"{source}: the labels are numbers, such as {some(fractions)}.")
    values_of: dict[Cell, tuple[Value, ...]]
    if label_type.several:
        values_of = _several(name_of, firsts, notes)
    else:
        _refuse_several(name_of, firsts)
        values_of = {cell: (Value(name),) for cell, name in name_of.items()}
    unknown = [cell for cell in firsts if cell.text and cell not in name_of]
    rows = _with_values(rows, firsts, values_of | dict.fromkeys(unknown, (UNKNOWN,)), notes)
    if marked := [cell for cell in unknown if cell.text != NOT_KNOWN]:
        marks = some(list(dict.fromkeys(cell.text for cell in marked)))
        notes.append(
            f"{firsts[marked[0]].origin.source}: rows labelled {marks} count as unknown. If that is a label, spell "
            "it out."
        )
    if label_type.several and not label_type.per_frame:
        empty = [row.origin for row in rows if row.cell and not row.values]
        notes += blanks("label", empty, "That says that no label applies. If it is unknown, write NA.")
    return rows


def _several(name_of: Mapping[Cell, str], firsts: _Firsts, notes: list[str]) -> dict[Cell, tuple[Value, ...]]:
    """Where any cell parts its labels with semicolons or bars, a comma belongs to a name."""
    lists = {cell: name for cell, name in name_of.items() if not cell.is_one_label}
    commas = not re.search("[;|]", "".join(lists.values()))
    parts = {cell: cells.labels(name, commas) if cell in lists else [name] for cell, name in name_of.items()}
    uses = Counter(part for labels in parts.values() for part in labels)
    if whole := [
        cell for cell, labels in parts.items() if commas and labels[1:] and max(map(uses.__getitem__, labels)) == 1
    ]:
        notes.append(
            f"{firsts[whole[0]].origin.source}: {some([cell.text for cell in whole])} is read as several labels. If it "
            "is one, write it without a comma."
        )
    widths = {len(labels) for labels in parts.values()}
    if len(widths) == 1 and widths.pop() > 1 and {"0", "1"}.issuperset(uses):
        return {
            cell: tuple(Value(str(n), int(flag)) for n, flag in enumerate(labels)) for cell, labels in parts.items()
        }
    return {
        cell: tuple(Value(name) for name in dict.fromkeys(labels) if name.lower() != BACKGROUND or not cell.is_of_run)
        for cell, labels in parts.items()
    }


def _names_in(firsts: _Firsts) -> dict[Cell, str]:
    """Of the cells that hold a label."""
    labelled = [cell for cell in firsts if not cells.is_unlabelled(cell.text)]
    tidied = cells.tidied({cell.text for cell in labelled})
    return {cell: tidied[cell.text] for cell in labelled}


def _first_with_several(name_of: Mapping[Cell, str]) -> Cell | None:
    texts = {cell.text for cell in name_of}
    for cell, name in name_of.items():
        # A comma may belong to a name, as in "Pushing something, then stopping".
        joins_others = "," in name and any(part.strip() in texts for part in name.split(","))
        if not cell.is_one_label and (joins_others or re.search("[;|]", name) or _LIST_AS_PRINTED.fullmatch(name)):
            return cell
    return None


def _refuse_several(name_of: Mapping[Cell, str], firsts: _Firsts) -> None:
    if cell := _first_with_several(name_of):
        raise firsts[cell].origin.error(f"{cell.text!r} looks like several labels. Keep one.")


def _with_values(rows: Rows, firsts: _Firsts, values_of: Mapping[Cell, tuple[Value, ...]], notes: list[str]) -> Rows:
    origins: dict[str, Origin] = {}
    for cell, row in firsts.items():
        for name, _ in values_of.get(cell, ()):
            origins.setdefault(name, row.origin)
    origins.pop(UNKNOWN.name, None)
    _check_names(origins, notes)
    changed = {cell: meant for cell, meant in values_of.items() if meant != firsts[cell].values}
    if not changed:
        return rows
    return [row._replace(values=changed[row.cell]) if row.cell in changed else row for row in rows]


def _check_names(origins: Mapping[str, Origin], notes: list[str]) -> None:
    """`origins` says where each name first stands."""
    if not origins:
        return
    spellings: dict[str, str] = {}
    for name, origin in origins.items():
        if (earlier := spellings.setdefault(name.casefold(), name)) != name:
            raise origin.error(f"the labels {name!r} and {earlier!r} differ only in case. Spell them alike, or apart.")
    source = next(iter(origins.values())).source
    if len({SPLITS.get(name.lower()) for name in origins}) > 1 and all(name.lower() in SPLITS for name in origins):
        raise JaxtdError(
            f"{source}: the labels ({some(sorted(origins))}) are the names of splits. Add a column of labels, under a "
            "header such as path,label,split."
        )
    notes += [f"{source}: {doubt}" for doubt in cells.doubts(list(origins))]
