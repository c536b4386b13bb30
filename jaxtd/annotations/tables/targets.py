"""Which columns of a plain table say what to predict."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from jaxtd.annotations.table import Asked
from jaxtd.annotations.tables import cells, columns, names
from jaxtd.annotations.tables.columns import Roles
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.errors import JaxtdError, some


class Targets(NamedTuple):
    """A column for each value. There are none where one column holds the labels."""

    columns: Sequence[Column] = ()
    are_numbers: bool = False  # or else they hold 0 and 1


def named(table: Table, roles: Roles, given: Sequence[Column], asked: Asked) -> Targets:
    """From the columns that the settings name. A single one joins `roles`, as the column of labels."""
    if len(given) == 1 and not (asked.simplest.several and columns.holds_flags(table, given[0].place)):
        roles["label"] = given[0]
        return Targets()
    roles.pop("label", None)
    written = {cell for column in given for cell in table.column(column.place)}
    return Targets(given, asked.simplest.numbers or any(map(cells.is_measurement, written)))


def guessed(table: Table, roles: Roles, free: Sequence[Column], asked: Asked, of_frames: bool) -> Targets:
    """The column of labels, which stays in `roles`, or else those of the `free` ones that hold 0 and 1, or numbers."""
    task = asked.simplest
    if label := roles.get("label"):
        is_named = names.is_the_label(label.name) and not _is_vague(table, label)
        if is_named or not table.header or columns.given(table.implied, "label"):
            return Targets()
        # A column named gesture may be one of many that hold 0 and 1.
        if not (task.several and columns.holds_flags(table, label.place)):
            _refuse_other_labels(table, label, free)
            return Targets()
        free = sorted([*free, roles.pop("label")])
    free = [column for column in free if not names.is_position(column.name)]
    flags = [column for column in free if columns.holds_flags(table, column.place)]
    numeric = [column for column in free if columns.holds_mostly(table, column.place, cells.is_number)]
    numbers = sorted(set(numeric).difference(flags))
    if task.numbers and (of_frames if numbers else len(numeric) == 1):  # A measurement may happen to be 0 or 1.
        numbers = numeric
    # A task leaves nothing in doubt, unless it is one class for a clip, which no such column gives.
    is_decided = not task.is_one_class and all(each.numbers == task.numbers for each in asked.label_types)
    if (flags or numbers) and not is_decided:
        return _beyond_doubt(table, free, flags, numbers, of_frames)
    if numbers and (task.numbers or not flags):
        return Targets(_without_bookkeeping(numbers), are_numbers=True)
    return Targets(flags)


def _beyond_doubt(
    table: Table, free: Sequence[Column], flags: list[Column], numbers: list[Column], of_frames: bool
) -> Targets:
    """Where neither a name nor the task decides, only a layout does, or there being no other candidate."""
    candidates = _without_bookkeeping(sorted([*flags, *numbers]))
    candidates = [column for column in candidates if len(_classes(table, column)) > 1] or candidates
    outcomes = [column for column in candidates if names.may_be_outcome(column.name)]
    measured = sorted(set(outcomes).difference(flags))
    marked = len(outcomes) - len(measured)
    # A few measurements may stand beside many labels, and any number of them beside the labels of frames.
    if marked > (0 if of_frames else max(1, 2 * len(measured))):
        return Targets(flags)
    if len(measured) > 1 and not marked:
        return Targets(measured, are_numbers=True)
    words = [column for column in set(free).difference(flags, numbers) if names.may_be_outcome(column.name)]
    rivals = [column for column in words if _holds_classes(table, column) or _has_unit(table, column) or not outcomes]
    if marked and not rivals and outcomes == [column for column in candidates if column in flags]:
        return Targets(flags)  # The numbers beside it only describe the subject.
    if len(candidates) + len(rivals) > 1:
        raise _in_doubt(table, sorted([*candidates, *rivals]), "--task.targets {}, with commas between several")
    return Targets(flags) if candidates[0] in flags else Targets(candidates, are_numbers=True)


def _refuse_other_labels(table: Table, label: Column, free: Sequence[Column]) -> None:
    """Of a behaviour and a category, either may be meant. A class's name and its number say the same."""
    for other in (column for column in free if names.role_named(column.name) == "label"):
        if _is_vague(table, other) and not _is_vague(table, label):
            continue
        pairs = set(zip(table.column(label.place), table.column(other.place)))
        are_alike = len(pairs) == len(dict(pairs)) == len({cell for _, cell in pairs})
        if _holds_classes(table, other) and not are_alike:
            raise _in_doubt(table, sorted([label, other]), "--data.columns label={}")


def _is_vague(table: Table, column: Column) -> bool:
    """A target that holds classes' numbers is what machine learning means by the word."""
    is_numbered = names.is_the_label(column.name) and columns.holds_mostly(table, column.place, cells.is_number)
    return names.is_vague(column.name) and not is_numbered


def _has_unit(table: Table, column: Column) -> bool:
    return bool(cells.without_unit(_classes(table, column)))


def _in_doubt(table: Table, candidates: Sequence[Column], setting: str) -> JaxtdError:
    example = next((column for column in candidates if names.may_be_outcome(column.name)), candidates[0])
    return JaxtdError(
        f"{table.name}: several columns could hold the labels: {some([column.name for column in candidates], 20)}. "
        f"Choose, as in {setting.format(shlex.quote(example.name))}, or name that column label."
    )


def _without_bookkeeping(candidates: list[Column]) -> list[Column]:
    return [column for column in candidates if not names.is_bookkeeping(column.name)] or candidates


def _classes(table: Table, column: Column) -> set[str]:
    return {cell for cell in set(table.column(column.place)) if not cells.is_missing(cell)}


def _holds_classes(table: Table, column: Column) -> bool:
    """Classes recur, and most rows have one. Remarks do neither."""
    classes = _classes(table, column)
    labelled = sum(map(classes.__contains__, table.column(column.place)))
    return 1 < len(classes) < labelled and 2 * labelled > len(table.rows)
