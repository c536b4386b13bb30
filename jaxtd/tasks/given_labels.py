"""A run knows its classes by names. This is the way back to the labels as Python gave them, such as 7 for "7"."""

from collections.abc import Sequence

from jaxtd.annotations.tables import cells
from jaxtd.runs.record import LabelForm

GivenLabel = str | int | float | bool


def of(names: Sequence[str], form: LabelForm) -> dict[str, GivenLabel]:
    """By name."""
    if form.has_columns:
        are_numbered = list(names) == list(map(str, range(len(names))))
        return {name: int(name) if are_numbered else name for name in names}
    return {name: _label(name, form) for name in names}


def _label(name: str, form: LabelForm) -> GivenLabel:
    if form.dtype == "bool" and name in ("0", "1", "False", "True"):
        return name in ("1", "True")
    if form.dtype != "str" and cells.is_number(name):
        return int(name) if name.lstrip("-").isdecimal() else float(name)
    return form.spellings.get(name, name)
