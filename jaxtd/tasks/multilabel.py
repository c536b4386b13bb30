"""Labels that are each present or absent, for a clip."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.annotations import metrics
from jaxtd.annotations.table import NOT_KNOWN, LabelType
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.given_labels import GivenLabel
from jaxtd.tasks.losses import MeanOverKnown, Outputs, class_weights, safe_log
from jaxtd.tasks.results import (
    NOT_MEASURED,
    BasePrediction,
    ByName,
    Metric,
    ScoredClip,
    Scores,
    by_name,
    by_name_in_words,
    mean_of_known,
    probability_cells,
)
from jaxtd.tasks.task import Task

if TYPE_CHECKING:
    from jax import Array


@dataclass(frozen=True)
class Labels(BasePrediction):
    labels: list[GivenLabel]  # whose probability is at least a half; only NA where nothing was measured
    probabilities: dict[GivenLabel, float | None]  # all None for NA

    def to_cells(self) -> dict[str, object]:
        return {"labels": ";".join(map(str, self.labels))} | probability_cells(self.probabilities)

    def in_words(self) -> str:
        if None in self.probabilities.values():
            return NOT_MEASURED
        return ", ".join(f"{name} ({self.probabilities[name]:.1%})" for name in self.labels) or "no label"


@dataclass(frozen=True)
class LabelScores(Scores):
    classes: list[str]
    map: float | None  # the mean of `ap`
    macro_f1: float | None  # the mean of `f1`
    ap: ByName  # average precision
    f1: ByName
    targets: np.ndarray = field(repr=False, compare=False)  # [clips or frames, classes]
    probabilities: np.ndarray = field(repr=False, compare=False)

    def in_words(self, metric: Metric) -> str:
        headline = f"{metric.headline_of(self)}, macro-F1 {shown(self.macro_f1, '.3f')}, loss {self.loss:.4f}"
        return f"{headline}\n\n{by_name_in_words('label', {'AP': self.ap, 'F1': self.f1})}"


class Multilabel(Task):
    takes = LabelType(several=True)
    metric = Metric("map", "mAP", ".3f", definition="the mean over the labels of their average precision")
    activation = "sigmoid"

    def loss(self, training_targets: np.ndarray) -> MeanOverKnown:
        import optax

        share = np.nanmean(training_targets.reshape(-1, len(self.names)), 0).clip(1e-3, 1 - 1e-3)
        weights = class_weights(self.config, self.names, (1 - share) / share).astype(np.float32)  # of presence

        def each(outputs: Array, targets: Array) -> Array:
            smoothed = targets + self.config.train.label_smoothing * (0.5 - targets)
            return optax.sigmoid_binary_cross_entropy(outputs, smoothed) * (1 + (weights - 1) * targets)

        return MeanOverKnown(each, self.config.train.loss)

    def activate(self, outputs: Outputs) -> Outputs:
        if isinstance(outputs, np.ndarray):
            return np.exp(-np.logaddexp(0, -outputs))
        import jax

        return jax.nn.sigmoid(outputs)

    def outputs_for(self, predicted: Outputs) -> Outputs:
        # Near 1, float32 has few digits left, and an export would round them in another way.
        return safe_log(predicted, 1e-4) - safe_log(1 - predicted, 1e-4)

    def pool(self, outputs: np.ndarray) -> np.ndarray:
        """A label applies to a clip if it does to any part of it."""
        return outputs.max(0)

    def saliency_target(self, outputs: Array) -> Array:
        return strongest(outputs)

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> LabelScores:
        f1 = f1_by_label(self, self.decided(predicted), targets)
        return label_scores(self, predicted, targets, len(clips), binary_loss(predicted, targets), f1)

    def prediction(self, predicted: np.ndarray) -> Labels:
        names = self.given_names
        present = list(itertools.compress(names, self.decided(predicted[None])[0]))
        return Labels([NOT_KNOWN] if np.isnan(predicted).any() else present, by_name(names, predicted))


def binary_loss(probabilities: np.ndarray, targets: np.ndarray) -> float:
    return -float(np.nanmean(np.log(np.abs(1 - targets - probabilities).clip(1e-7)), dtype=np.float64))


def _by_label(
    score: Callable[[np.ndarray, np.ndarray], float | None], task: Task, said: np.ndarray, targets: np.ndarray
) -> ByName:
    """Over the rows in which each is known."""
    known = np.isfinite(targets)
    return {task.names[k]: score(said[known[:, k], k], targets[known[:, k], k] > 0.5) for k in task.labels}


def f1_by_label(task: Task, present: np.ndarray, targets: np.ndarray) -> ByName:
    return _by_label(metrics.f1, task, present, targets)


def label_scores(
    task: Task, probabilities: np.ndarray, targets: np.ndarray, count: int, loss: float, f1: ByName
) -> LabelScores:
    ap = _by_label(metrics.average_precision, task, probabilities, targets)
    return LabelScores(
        count, loss, list(task.names), mean_of_known(ap), mean_of_known(f1), ap, f1, targets, probabilities
    )


def strongest(logits: Array) -> Array:
    """Summed over the labels that are present. Where no frame has any, the nearest miss stands in."""
    return (logits * (logits >= logits.max().clip(max=0))).sum(-1)
