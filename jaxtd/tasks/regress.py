"""Numbers, for a clip or for each frame. The head works in standard deviations, and users see their own units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.runs.fileio import JsonObject
from jaxtd.runs.record import Learnt
from jaxtd.tasks import figures
from jaxtd.tasks.figures import Figure
from jaxtd.tasks.marked import ByName, Marked, MeanOverKnown, by_name_in_words, mean_of_known
from jaxtd.tasks.marks import Wanted
from jaxtd.tasks.tables import Tabled
from jaxtd.tasks.task import PLACES, Measure, Mistake, Placed, Scored, Table

if TYPE_CHECKING:
    from jax import Array


@dataclass(frozen=True)
class NumberScores(Tabled):
    """Of clips, or of frames. A score that they leave undefined is None."""

    count: int  # clips
    loss: float  # the mean squared error, in the training set's standard deviations
    mean_r2: float | None
    r2: ByName
    mae: ByName
    rmse: ByName
    scored: Sequence[Scored] = field(repr=False, compare=False)
    targets: np.ndarray = field(repr=False, compare=False)  # [clips or frames, targets]
    values: np.ndarray = field(repr=False, compare=False)


@dataclass(frozen=True)
class Values(Placed):
    values: dict[str, float]


class Regress(Marked[NumberScores, Values]):
    measure = Measure("mean_r2", "R²", ".3f")
    measure_is_share, usual_answer = False, "mean"
    unmarked = np.nan

    @classmethod
    def wanted(cls, config: Config) -> Wanted:
        return super().wanted(config)._replace(numbers=True)

    def learn_from_training(self, targets: np.ndarray) -> Learnt:
        rows = targets.reshape(-1, len(self.names)).astype(np.float64)
        scales = zip(self.names, np.nanmean(rows, 0).tolist(), np.nanstd(rows, 0).tolist())
        return {name: (mean, deviation or 1.0) for name, mean, deviation in scales}

    @property
    def _scaling(self) -> np.ndarray:
        """The means, and the standard deviations."""
        return np.array([self.learnt.get(name, (0, 1)) for name in self.names], np.float32).T

    def objective(self, training_targets: np.ndarray) -> MeanOverKnown:
        if self.config.train.class_weights != "none":
            raise JaxtdError("train.class_weights is set, but numbers have no classes. Set it to none.")
        if self.config.train.label_smoothing:
            raise JaxtdError("train.label_smoothing is set, but numbers have no classes. Set it to 0.")
        mean, deviation = self._scaling
        return MeanOverKnown(
            lambda outputs, targets: (outputs - (targets - mean) / deviation) ** 2,
            self.config.train.loss,
            self.activate,
        )

    def activate(self, outputs: Array) -> Array:
        mean, deviation = self._scaling
        return outputs * deviation + mean

    def describe(self) -> JsonObject:
        mean, deviation = self._scaling.tolist()
        return super().describe() | {"activation": "linear", "scale": deviation, "offset": mean}

    def score(self, outputs: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> NumberScores:
        mean, deviation = self._scaling
        values = outputs.mean(0) * deviation + mean
        r2: ByName = dict.fromkeys(self.names)
        mae, rmse = r2.copy(), r2.copy()
        for name, true, predicted in zip(self.names, targets.T.astype(np.float64), values.T):
            known = np.isfinite(true)
            if known.any():
                errors, variance = predicted[known] - true[known], true[known].var()
                mae[name], rmse[name] = float(np.abs(errors).mean()), float(np.sqrt((errors**2).mean()))
                r2[name] = float(1 - (errors**2).mean() / variance) if variance else None
        loss = float(np.nanmean(((values - targets) / deviation) ** 2, dtype=np.float64))
        return NumberScores(len(scored), loss, mean_of_known(r2), r2, mae, rmse, scored, targets, values)

    def activated(self, scores: NumberScores) -> np.ndarray:
        return scores.values

    def outputs_for(self, activated: np.ndarray) -> np.ndarray:
        mean, deviation = self._scaling
        return (activated - mean) / deviation

    def scores_in_words(self, scores: NumberScores) -> str:
        table = by_name_in_words("target", {"R²": scores.r2, "MAE": scores.mae, "RMSE": scores.rmse})
        return f"{self.headline(self.scores_to_json(scores))}, loss {scores.loss:.4f}\n\n{table}"

    def scores_to_table(self, scores: NumberScores) -> Table:
        return self.table(scores.scored, scores.targets, scores.values, "predicted {}")

    def mistakes(self, scores: NumberScores) -> list[Mistake]:
        errors = np.nan_to_num(np.abs(scores.values - scores.targets) / self._scaling[1]).max(1)
        return [
            Mistake(clip, self._listed(scores.targets[row]), self._listed(scores.values[row]), None, frame)
            for clip, row, frame in self.worst(errors, scores.scored)[:100]
        ]

    def _listed(self, row: np.ndarray) -> str:
        return self.prediction_in_words(self.prediction(row))

    def figures(self, scores: NumberScores) -> list[Figure]:
        pairs = list(zip(self.names, scores.targets.T, scores.values.T))[: figures.MOST_NAMES]
        found = [figures.scatter(f"{name}: predicted against true", true, values) for name, true, values in pairs]
        name, true, values = pairs[0]
        for path, frames, rows in figures.recordings(scores.scored):
            along, unit = frames.axis()
            series = {"true": (along, true[rows]), "predicted": (along, values[rows])}
            found.append(figures.lines(f"{name} in {figures.short(path)}", unit, series))
        return found

    def prediction(self, activated: np.ndarray) -> Values:
        return Values(dict(zip(self.names, activated.tolist())))

    def prediction_to_json(self, prediction: Values) -> JsonObject:
        return {"values": prediction.values}

    def prediction_to_cells(self, prediction: Values) -> dict[str, object]:
        return {
            f"predicted {name}" if name in PLACES else name: float(f"{value:.6g}")
            for name, value in prediction.values.items()
        }
