"""Numbers, for a clip or for each frame. The model works in standard deviations, and users see their own units."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from jaxtd.annotations.table import LabelType
from jaxtd.errors import JaxtdError
from jaxtd.runs.record import Learnt
from jaxtd.tasks.losses import MeanOverKnown, Outputs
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
)
from jaxtd.tasks.task import Task

_PLACES = ("path", "frame", "time", "start", "end", "start_frame", "end_frame", "heatmap")  # predict's own columns


@dataclass(frozen=True)
class Values(BasePrediction):
    values: ByName  # all None where nothing was measured

    def to_cells(self) -> dict[str, object]:
        rounded = {name: None if value is None else float(f"{value:.6g}") for name, value in self.values.items()}
        return {f"predicted {name}" if name in _PLACES else name: value for name, value in rounded.items()}

    def in_words(self) -> str:
        return NOT_MEASURED if None in self.values.values() else super().in_words()


@dataclass(frozen=True)
class NumberScores(Scores):
    """The loss is the mean squared error, in the training set's standard deviations."""

    mean_r2: float | None
    r2: ByName
    mae: ByName
    rmse: ByName
    targets: np.ndarray = field(repr=False, compare=False)  # [clips or frames, targets]
    values: np.ndarray = field(repr=False, compare=False)

    def in_words(self, metric: Metric) -> str:
        table = by_name_in_words("target", {"R²": self.r2, "MAE": self.mae, "RMSE": self.rmse})
        return f"{super().in_words(metric)}\n\n{table}"


class Regress(Task):
    takes = LabelType(numbers=True)
    activation = "linear"
    metric = Metric(
        "mean_r2",
        "R²",
        ".3f",
        is_share=False,
        baseline="mean",
        definition="1 less the ratio of the mean squared error to the variance, averaged over the targets",
    )

    def learn(self, training_targets: np.ndarray) -> Learnt:
        rows = training_targets.reshape(-1, len(self.names)).astype(np.float64)
        scales = zip(self.names, np.nanmean(rows, 0).tolist(), np.nanstd(rows, 0).tolist())
        return {name: (mean, deviation or 1.0) for name, mean, deviation in scales}

    def loss(self, training_targets: np.ndarray) -> MeanOverKnown:
        if self.config.train.label_smoothing:
            raise JaxtdError("train.label_smoothing is set, but numbers have no classes. Set it to 0.")
        mean, deviation = scaling(self)
        return MeanOverKnown(
            lambda outputs, targets: (outputs - (targets - mean) / deviation) ** 2,
            self.config.train.loss,
            self.activate,
        )

    def activate(self, outputs: Outputs) -> Outputs:
        mean, deviation = scaling(self)
        return outputs * deviation + mean

    def outputs_for(self, predicted: Outputs) -> Outputs:
        mean, deviation = scaling(self)
        return (predicted - mean) / deviation

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> NumberScores:
        """By hand, since importing sklearn.metrics would add a second to every run and every `eval`."""
        r2: ByName = dict.fromkeys(self.names)
        mae: ByName = dict.fromkeys(self.names)
        rmse: ByName = dict.fromkeys(self.names)
        for name, true, values in zip(self.names, targets.T.astype(np.float64), predicted.T):
            known = np.isfinite(true)
            if known.any():
                errors = values[known] - true[known]
                squared_error = (errors**2).mean()
                variance = true[known].var()
                mae[name] = float(np.abs(errors).mean())
                rmse[name] = float(np.sqrt(squared_error))
                r2[name] = float(1 - squared_error / variance) if variance else None
        loss = float(np.nanmean(((predicted - targets) / scaling(self)[1]) ** 2, dtype=np.float64))
        return NumberScores(len(clips), loss, mean_of_known(r2), r2, mae, rmse, targets, predicted)

    def prediction(self, predicted: np.ndarray) -> Values:
        return Values(by_name(self.names, predicted))


def scaling(task: Task) -> Float[np.ndarray, "2 names"]:
    """The training targets' means, and their standard deviations."""
    return np.array([task.learnt.get(name, (0, 1)) for name in task.names], np.float32).T
