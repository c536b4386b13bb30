"""The one way to score held-out predictions: for a run's splits, a search's recipes and a sweep's."""

import functools
from dataclasses import dataclass

from jaxtd.evaluation.intervals import Jackknife
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.learning import Baselines, Estimate
from jaxtd.tasks.task import Task


@dataclass(frozen=True, eq=False)
class HeldOut:
    predictions: Predictions
    task: Task  # with a decoding for each clip that the clip did not choose
    baselines: Baselines = Baselines()
    is_over_folds: bool = False

    @classmethod
    def over_folds(cls, predictions: Predictions, task: Task, baselines: Baselines = Baselines()) -> "HeldOut":
        """Each clip was predicted by a model of the other folds, and is decoded as the other groups would choose."""
        return cls(predictions, predictions.cross_fitted(task), baselines, is_over_folds=True)

    @functools.cached_property
    def score(self) -> float:
        """NaN if the clips leave it undefined."""
        return self.predictions.metric(self.task)

    @functools.cached_property
    def jackknife(self) -> Jackknife:
        plain = self.predictions.jackknife(self.task)
        return plain.over_folds() if self.is_over_folds else plain

    def estimate(self) -> Estimate:
        return self.predictions.estimate(self.task, self.baselines, self.jackknife)
