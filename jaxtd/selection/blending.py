"""The best weighted mean of some models' predictions on clips that they had not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.evaluation import calibration
from jaxtd.evaluation.predictions import Predictions
from jaxtd.tasks.task import Task

PICKS = 6
PRICE_OF_A_MODEL = 0.01  # the share by which each further model must lower the squared error
MOST_ROWS = 8000  # that a blend is chosen on

Predicted = Float[np.ndarray, "rows names"]


class Blend(NamedTuple):
    shares: Float[np.ndarray, "models names"]  # They add up to 1. Labels share one column.
    temperature: float
    loss: float
    price: float  # the squared error, and more for each model, since each costs time and may fit noise

    def of(self, task: Task, each: Sequence[Predicted]) -> Predicted:
        return calibration.tempered(task, _mean(self.shares, each), self.temperature)


def best(task: Task, each: Sequence[Predicted], targets: np.ndarray, temperature: float | None = None) -> Blend:
    """The squared error decides. A count of hits needs far more clips, and the loss is ruled by a few wrong labels."""
    if not task.takes.numbers:
        return _picked(task, each, targets, temperature)
    # One model may be the best for an angle, and another for a speed.
    columns = [[name] for name in range(targets.shape[1])]
    blends = [_picked(task, [predicted[:, own] for predicted in each], targets[:, own]) for own in columns]
    shares = np.concatenate([blend.shares for blend in blends], 1)
    return Blend(shares, 1.0, sum(blend.loss for blend in blends), sum(blend.price for blend in blends))


def _picked(task: Task, each: Sequence[Predicted], targets: np.ndarray, given: float | None = None) -> Blend:
    """Greedily, with replacement (Caruana and others, ICML 2004). A temperature that is `given` is not tuned."""
    known = np.flatnonzero(np.isfinite(targets.reshape(len(targets), -1)).any(1))
    rows = known[:: -(-len(known) // MOST_ROWS) or 1]
    each = [predicted[rows] for predicted in each]

    def blend(picks: np.ndarray) -> Blend:
        shares = picks[:, None] / picks.sum()
        mean = _mean(shares, each)
        temperature = given or calibration.best_temperature(task, mean, targets[rows])[0]
        tempered = calibration.tempered(task, mean, temperature)
        loss = calibration.loss(task, tempered, targets[rows])
        error = calibration.squared_error(task, tempered, targets[rows])
        return Blend(shares, temperature, loss, error * (1 + PRICE_OF_A_MODEL * (np.count_nonzero(picks) - 1)))

    picks = np.zeros(len(each))
    blends = []
    for count in range(1, PICKS + 1 if each[1:] else 2):
        blends.append(min((blend(picks + one) for one in np.eye(len(each))), key=lambda option: option.price))
        picks = (blends[-1].shares[:, 0] * count).round()
    return min(blends, key=lambda option: option.price)


def cross_fitted(
    task: Task, each: Sequence[Predicted], like: Predictions, fold_of: np.ndarray, temperature: float | None = None
) -> Predictions:
    """Each fold under the blend that the other folds choose, so that its score allows for all of the choosing."""
    fold_of = fold_of.repeat(like.lengths)
    predicted = np.zeros_like(each[0])
    for fold in np.unique(fold_of):
        own = fold_of == fold
        chosen = best(task, [other[~own] for other in each], like.targets[~own], temperature)
        predicted[own] = chosen.of(task, [other[own] for other in each])
    return like.with_predicted(predicted)


def evenly(each: Sequence[Predictions]) -> Predictions:
    """The plain mean of predictions for the same rows."""
    return each[0].with_predicted(_mean(np.full((len(each), 1), 1 / len(each)), [own.predicted for own in each]))


def _mean(shares: np.ndarray, each: Sequence[Predicted]) -> Predicted:
    return np.sum([share.astype(np.float32) * own for share, own in zip(shares, each) if share.any()], 0)
