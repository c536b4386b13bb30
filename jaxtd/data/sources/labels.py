"""Labels that are given as Python values or arrays."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from jaxtd.data.clips import Clip, Media
from jaxtd.data.sources import cells
from jaxtd.data.sources.targets import SEVERAL, UNKNOWN, label_of
from jaxtd.errors import JaxtdError, counted
from jaxtd.tasks.marks import Mark, Wanted

Label: TypeAlias = "ArrayLike | Mapping[str, ArrayLike] | Iterable[Label] | None"


def name_of(label: Label, where: str) -> str:
    """For text, a whole number or a one-hot row."""
    values = _array(label, where).ravel()
    if values.size > 1 and values.dtype.kind in "buif" and np.count_nonzero(values) == 1 and values.max() == 1:
        return str(values.argmax())
    if values.size != 1:
        raise JaxtdError(
            f"{where} has several labels, or none. Give each clip one, as a name, a number or one-hot; or set "
            "task.kind to multilabel or regress, or task.per_frame to true."
        )
    value = values.tolist()[0]
    if isinstance(value, bytes | str):
        return unicodedata.normalize("NFC", value.decode(errors="replace") if isinstance(value, bytes) else value)
    if not (isinstance(value, int | float) and float(value).is_integer()):
        raise JaxtdError(
            f"{where} has the label {value!r}. Give classes as names or whole numbers, or set task.kind to regress."
        )
    return str(int(value))


class Labeller:
    """Makes clips of media and labels, and checks that rows of numbers are all as long."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted, self.names = wanted, list(wanted.columns)

    def clip(self, media: Media, label: Label, where: str, frames: int | None) -> Clip:
        """`frames` is how many the clip has, if that is known without decoding it."""
        if not self.wanted.marks:
            return Clip(media, name_of(label, where))
        if self.wanted.per_frame and (_is_sequence(label) or isinstance(label, Mapping)):
            marks = tuple(self._of_frames(label, where, frames))
        else:
            marks = self._marks(label, where)
        return Clip(media, label_of(marks, self.wanted), marks=marks)

    def _of_frames(self, label: Label, where: str, frames: int | None) -> Iterable[Mark]:
        columns = label.items() if isinstance(label, Mapping) else [(None, label)]
        for name, column in columns:
            each = _items(column) if _is_sequence(column) else []
            if not each or frames not in (None, len(each)):
                raise JaxtdError(
                    f"{where} has {counted(len(each), 'label')}, but task.per_frame needs one for each of its frames."
                )
            start = 0
            # Frames that say the same share their marks.
            for marks, run in itertools.groupby(self._marks(x if name is None else {name: x}, where) for x in each):
                end = start + len(list(run)) - 1
                yield from (Mark(mark.name, mark.value, start, end, True) for mark in marks)
                start = end + 1

    def _marks(self, label: Label, where: str) -> tuple[Mark, ...]:
        if isinstance(label, Mapping):
            self.names += [str(name) for name in label if not self.wanted.columns and str(name) not in self.names]
            chosen = {name: label.get(name) for name in self.wanted.columns} or label
            return tuple(Mark(str(name), self._value(value, where)) for name, value in chosen.items())
        if label is None:
            return (UNKNOWN,)
        values = _array(sorted(label, key=str) if isinstance(label, set | frozenset) else label, where)
        if values.ndim > 1 and values.size not in values.shape:
            raise JaxtdError(
                f"{where} has labels of shape {values.shape}. For a row a frame, set task.per_frame to true."
            )
        items = values.ravel().tolist()
        numeric = values.dtype.kind not in "US" and not isinstance(label, set | frozenset)
        if self.wanted.numbers or (numeric and len(items) > (0 if self.wanted.several and values.ndim else 1)):
            self.names = self.names or list(map(str, range(len(items))))
            if len(items) != len(self.names):
                raise JaxtdError(
                    f"{where} has {len(items)} values, but there are {len(self.names)} targets. Give each clip a row "
                    "as long; for a value a frame, set task.per_frame to true."
                )
            return tuple(Mark(name, self._value(item, where)) for name, item in zip(self.names, items))
        names = ["nan" if item != item or item is None else name_of(item, where) for item in items]
        if self.wanted.several:
            names = [part for name in names for part in name.split(";") if part]
        if len(names) > 1 and not self.wanted.several:
            raise JaxtdError(f"{where} has several labels at once. {SEVERAL}")
        return tuple(UNKNOWN if cells.is_unlabelled(name) else Mark(name) for name in dict.fromkeys(names))

    def _value(self, value: Label, where: str) -> float:
        try:
            number = math.nan if value is None else float(_array(value, where).item())
        except (TypeError, ValueError):
            number = math.inf
        if math.isinf(number):
            raise JaxtdError(f"{where} has {value!r} where a number belongs. For names, set task.kind to classify.")
        if not (self.wanted.numbers or number in (0, 1) or math.isnan(number)):
            raise JaxtdError(
                f"{where} has {number:g} where 0 or 1 belongs. Give a list of names or a row of 0 and 1, or set "
                "task.kind to regress."
            )
        return number


def count(label: Label) -> int | None:
    """How many frames it has labels for; None if it is one for the whole clip."""
    columns = label.values() if isinstance(label, Mapping) else [label]
    return min((len(_items(column)) for column in columns if _is_sequence(column)), default=None)


def _is_sequence(label: Label) -> bool:
    return not isinstance(label, str | bytes) and (isinstance(label, Sequence) or getattr(label, "ndim", 0) > 0)


def _items(label: Label) -> "list[Label]":
    return list(label) if isinstance(label, Sequence) else np.asarray(label).tolist()


def _array(label: object, where: str) -> np.ndarray:
    try:
        return np.asarray(label)
    except ValueError as error:
        raise JaxtdError(f"{where} has lists of labels. For a list a frame, set task.per_frame to true.") from error
