"""One class for a clip."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from jaxtd.annotations import metrics
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.errors import JaxtdError, some
from jaxtd.runtime.notebook import Rows
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.given_labels import GivenLabel
from jaxtd.tasks.losses import CrossEntropy, Outputs, class_weights, log_probabilities, safe_log
from jaxtd.tasks.results import (
    NOT_MEASURED,
    BasePrediction,
    Metric,
    ScoredClip,
    Scores,
    by_name,
    probability_cells,
)
from jaxtd.tasks.task import Task

if TYPE_CHECKING:
    from jax import Array

MOST_CLASSES = 24  # for a notebook to show the confusion matrix


@dataclass(frozen=True)
class Prediction(BasePrediction):
    label: GivenLabel  # NA where nothing was measured
    probabilities: dict[GivenLabel, float | None]  # by class, in the run's order; all None for NA

    @classmethod
    def of(cls, names: Sequence[GivenLabel], probabilities: np.ndarray) -> Prediction:
        named = by_name(names, probabilities)
        return cls(NOT_KNOWN if None in named.values() else names[int(probabilities.argmax())], named)

    def to_cells(self) -> dict[str, object]:
        return {"label": self.label} | probability_cells(self.probabilities)

    def in_words(self) -> str:
        probability = self.probabilities.get(self.label)
        return NOT_MEASURED if probability is None else f"{self.label} ({probability:.1%})"


@dataclass(frozen=True)
class Evaluation(Scores):
    """Equal to scikit-learn's. Shares are from 0 to 1, and the loss is the cross-entropy without class weights."""

    accuracy: float
    top5: float
    mean_class_accuracy: float
    macro_f1: float
    auc: float | None  # each class against the rest, averaged
    classes: list[str]
    precision: dict[str, float | None]
    recall: dict[str, float | None]
    confusion: list[list[int]] = field(repr=False)  # [true][predicted]
    paths: list[str] = field(repr=False, compare=False)
    labels: np.ndarray = field(repr=False, compare=False)  # indices into `classes`
    probabilities: np.ndarray = field(repr=False, compare=False)  # [clips, classes]

    def _tables(self) -> list[Rows]:
        header = ["true \\ predicted", *self.classes]
        confusion: Rows = [header, *([name, *row] for name, row in zip(self.classes, self.confusion))]
        return super()._tables() + ([confusion] if len(self.classes) <= MOST_CLASSES else [])

    def in_words(self, metric: Metric) -> str:
        width = max(map(len, ["class", *self.classes]))
        few = len(self.classes) <= 12
        top5 = f"top-5 {self.top5:.1%}, " if len(self.classes) > 5 else ""
        lines = [
            super().in_words(metric),
            f"{top5}mean class accuracy {self.mean_class_accuracy:.1%}, "
            f"macro-F1 {self.macro_f1:.3f}, AUC {shown(self.auc, '.3f')}",
            "",
            f"{'class':{width}}  clips  precision  recall{'  predicted as each class' if few else ''}",
        ]
        for name, row in zip(self.classes, self.confusion):
            shares = f"{shown(self.precision[name], '.1%'):>9}  {shown(self.recall[name], '.1%'):>6}"
            counts = "".join(f" {count:5}" for count in row) if few else ""
            lines.append(f"{name:{width}}  {sum(row):5}  {shares}{counts}")
        return "\n".join(lines)


class Classify(Task):
    metric = Metric("accuracy", "accuracy", ".1%", definition="the share of clips that were given their own label")

    @classmethod
    def names_for(cls, names: Sequence[str], clips: Sequence[Clip]) -> tuple[str, ...]:
        if len(names) < 2:
            raise JaxtdError(
                f"The data has only one class ({some(names)}), and a classifier needs two or more. "
                "Give a folder that holds a folder for each class, or a list with several labels."
            )
        if _are_measurements(len(clips), names):
            raise JaxtdError(
                f"The labels are {len(names):,} different numbers for {len(clips):,} clips ({some(names)}), "
                "and each would become a class. If they are measurements, use --task.kind regress; if the wrong "
                "column was read, name the right one: --data.columns label=NAME."
            )
        return tuple(names)

    @property
    def outputs(self) -> int:
        return 1 if len(self.names) == 2 else len(self.names)

    def targets(self, annotated: np.ndarray) -> Int[np.ndarray, " rows"]:
        return annotated.argmax(1).astype(np.int32)

    def loss(self, training_targets: np.ndarray) -> CrossEntropy:
        train = self.config.train
        counts = np.bincount(training_targets, minlength=len(self.names))
        weights = class_weights(self.config, self.names, 1 / np.maximum(counts, 1))
        shares = counts * weights / (counts @ weights)
        return CrossEntropy(self.names, weights, shares, train.loss, train.label_smoothing)

    def activate(self, outputs: Outputs) -> Outputs:
        return outputs.__array_namespace__().exp(log_probabilities(outputs))

    def outputs_for(self, predicted: Outputs) -> Outputs:
        logs = safe_log(predicted)
        return logs[..., 1:] - logs[..., :1] if self.outputs == 1 else logs

    def saliency_target(self, outputs: Array) -> Array:
        logs = log_probabilities(outputs)
        return logs.max(-1) - logs.mean(-1)

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> Evaluation:
        # Normalised again, since a probability near 1 has lost the digits that the others keep.
        logs = log_probabilities(np.log(predicted.clip(1e-37)))
        return _evaluation(logs, targets, list(self.names), [clip.path for clip in clips])

    def metric_of(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> float:
        return float((predicted.argmax(1) == targets).mean())

    def prediction(self, predicted: np.ndarray) -> Prediction:
        return Prediction.of(self.given_names, predicted)


def _evaluation(log_probabilities: np.ndarray, labels: np.ndarray, classes: list[str], paths: list[str]) -> Evaluation:
    """By hand, since importing sklearn.metrics would add a second to every run and every `eval`."""
    count, kinds = log_probabilities.shape
    predicted = log_probabilities.argmax(1)
    confusion = np.bincount(labels * kinds + predicted, minlength=kinds**2).reshape(kinds, kinds)
    right = confusion.diagonal()
    true = confusion.sum(1)
    called = confusion.sum(0)
    of_label = log_probabilities[np.arange(count), labels]
    seen = true + called > 0
    areas = [metrics.auc(log_probabilities[:, k], labels == k) for k in range(kinds) if 0 < true[k] < count]
    return Evaluation(
        count=count,
        accuracy=float(right.sum() / count),
        loss=float(-of_label.mean(dtype=np.float64)),
        top5=float((np.argsort(-log_probabilities, 1, kind="stable")[:, :5] == labels[:, None]).any(1).mean()),
        mean_class_accuracy=float((right[true > 0] / true[true > 0]).mean()),
        macro_f1=float((2 * right[seen] / (true + called)[seen]).mean()),
        auc=float(np.mean(areas)) if areas else None,
        classes=classes,
        precision={name: float(r / n) if n else None for name, r, n in zip(classes, right, called)},
        recall={name: float(r / n) if n else None for name, r, n in zip(classes, right, true)},
        confusion=confusion.tolist(),
        paths=paths,
        labels=labels,
        probabilities=np.exp(log_probabilities),
    )


def _are_measurements(clips: int, distinct: Sequence[str]) -> bool:
    """Numbers that never repeat, or fractions that seldom do."""
    try:
        whole = all([float(label).is_integer() for label in distinct])
    except ValueError:
        return False
    return len(distinct) > 4 and (len(distinct) == clips or (not whole and len(distinct) > clips / 2))
