"""A whole task, as a contributor would add it: how many of something a clip shows, by Poisson regression."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxtd.annotations.table import LabelType
from jaxtd.tasks.losses import Loss
from jaxtd.tasks.results import BasePrediction, Metric, Scores
from jaxtd.tasks.task import Task


class Poisson(Loss):
    def losses(self, outputs, targets):
        return (jnp.exp(outputs) - targets * outputs).sum(1)


@dataclass(frozen=True)
class CountScores(Scores):
    exact: float


@dataclass(frozen=True)
class Counted(BasePrediction):
    count: int


class Count(Task):
    takes, metric = LabelType(numbers=True), Metric("exact", "exact counts", ".0%")

    def loss(self, training_targets):
        return Poisson()

    def activate(self, outputs):
        return outputs.__array_namespace__().exp(outputs)

    def score(self, predicted, targets, clips):
        loss = np.mean(predicted - targets * np.log(predicted))
        return CountScores(len(clips), float(loss), float(np.mean(predicted.round() == targets)))

    def prediction(self, predicted):
        return Counted(round(float(predicted[0])))
