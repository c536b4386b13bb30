"""The form in which `y` had its labels, and answers in that form."""

import functools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.runs.record import LabelForm
from jaxtd.tasks import given_labels
from jaxtd.tasks.given_labels import GivenLabel
from jaxtd.tasks.task import Task


def form_of(labels: Iterable[object], has_columns: bool = False) -> LabelForm:
    values = [value for value in _distinct(labels) if not pd.isna(value)]
    if all(isinstance(value, int | float | np.number | np.bool_) for value in values) and values:
        return LabelForm(np.result_type(*map(type, values)).name, has_columns)
    texts = {unicodedata.normalize("NFC", value): str(value) for value in values if isinstance(value, str)}
    return LabelForm("str", has_columns, {name: text for name, text in texts.items() if name != text})


def _distinct(labels: object) -> Iterator[object]:
    """The values within any nesting, nearly without repeats."""
    if isinstance(labels, np.ndarray) and labels.dtype != object:
        yield from np.unique(labels)
    elif isinstance(labels, Iterable) and not isinstance(labels, str | bytes):
        for inner in labels.values() if isinstance(labels, Mapping) else labels:
            yield from _distinct(inner)
    else:
        yield labels


@dataclass(frozen=True)
class Answers:
    """From a task's rows, whose columns are in the run's order, to what the estimators give."""

    task: Task
    form: LabelForm

    @functools.cached_property
    def order(self) -> list[int]:
        """Of the run's names. scikit-learn's scorers take classes to be sorted."""
        places = range(len(self.task.names))
        if self.form.has_columns or self.task.takes.numbers:
            return list(places)
        values = list(self._by_name.values())
        return sorted(places, key=lambda place: (isinstance(values[place], str), values[place]))

    @functools.cached_property
    def classes(self) -> np.ndarray:
        values = [self.label(self.task.names[place]) for place in self.order]
        if self.form.has_columns:
            return np.array(values)
        is_mixed = len({isinstance(value, str) for value in values}) > 1  # as where gaps became background
        return np.array(values, object if is_mixed else self.form.dtype)

    @functools.cached_property
    def _by_name(self) -> dict[str, GivenLabel]:
        return given_labels.of(self.task.names, self.form)

    def label(self, name: str) -> GivenLabel:
        return self._by_name.get(name, name)

    def probabilities(self, rows: Float[np.ndarray, "rows names"]) -> np.ndarray:
        return rows[:, self.order]

    def decided(
        self, rows: Float[np.ndarray, "rows names"], present: Bool[np.ndarray, "rows names"] | None = None
    ) -> np.ndarray:
        """`present` is what the decoding into events has found. Time that was not measured gets no class's label."""
        if self.task.takes.numbers:
            return (rows[:, 0] if rows.shape[1] == 1 and not self.form.has_columns else rows).astype(float)
        present = self.task.decided(rows) if present is None else present
        if self.task.takes.several:
            labels = present[:, self.order].astype(self.form.dtype if self.form.has_columns else int)
        else:  # Where no label is present, that is the background, which comes first.
            labels = self.classes[np.argsort(self.order)[present.argmax(1)]]
        is_unknown = np.isnan(rows) if self.task.takes.several else np.isnan(rows).any(1)
        if not is_unknown.any():
            return labels
        if labels.dtype.kind in "OU":
            return np.where(is_unknown, NOT_KNOWN, labels)
        lowest = 0 if self.task.takes.several else min(int(self.classes.min()), 0)
        return np.where(is_unknown, lowest - 1, labels.astype(int) if labels.dtype.kind in "bu" else labels)
