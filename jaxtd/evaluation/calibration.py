"""How good predictions are as probabilities, and the temperature that makes them best."""

import functools

import numpy as np
from jaxtyping import Float

from jaxtd.annotations.targets import one_hot
from jaxtd.tasks.task import Task

# Below 1 sharpens. A few held-out clips that are all right would ask for certainty, so it stops at a half.
TEMPERATURES = (2 ** (np.arange(-4, 21) / 4)).round(3).tolist()


def losses(task: Task, predicted: np.ndarray, targets: np.ndarray) -> Float[np.ndarray, " rows"]:
    """The cross-entropy, or for numbers the squared error in variances. It is 0 where the target is unknown."""
    true = one_hot(targets, len(task.names))
    if task.takes.numbers:
        each = (predicted - true) ** 2 / np.nanvar(true, 0).clip(1e-30) / len(task.names)
    elif task.takes.several:
        each = -np.log(np.abs(1 - true - predicted).clip(1e-7)) / len(task.names)
    else:
        each = -true * np.log(predicted.clip(1e-7))
    return np.asarray(np.nansum(each, 1, np.float64))


def loss(task: Task, predicted: np.ndarray, targets: np.ndarray) -> float:
    return _mean_over_known(losses(task, predicted, targets), predicted, targets)


def squared_error(task: Task, predicted: np.ndarray, targets: np.ndarray) -> float:
    """For labels it is Brier's score, which one wrong label cannot raise by much. For numbers it is the loss."""
    if task.takes.numbers:
        return loss(task, predicted, targets)
    return _mean_over_known(np.square(predicted - one_hot(targets, len(task.names))), predicted, targets)


def _mean_over_known(errors: np.ndarray, predicted: np.ndarray, targets: np.ndarray) -> float:
    """Over the rows that have a target. It is infinite if one of those has no prediction, as after diverging."""
    is_known = np.isfinite(targets.reshape(len(targets), -1)).any(1)
    if not np.isfinite(predicted[is_known]).all():
        return np.inf
    return float(np.nansum(errors, dtype=np.float64) / max(is_known.sum(), 1))


def gain(task: Task, predicted: np.ndarray, targets: np.ndarray) -> float:
    """The share of the way from guessing to a loss of 0."""
    usual = np.nan_to_num(np.nanmean(one_hot(targets, len(task.names)), 0))
    return 1 - loss(task, predicted, targets) / max(loss(task, np.broadcast_to(usual, predicted.shape), targets), 1e-12)


def tempered(task: Task, predicted: np.ndarray, temperature: float) -> np.ndarray:
    return predicted if temperature == 1 else task.activate(task.outputs_for(predicted) / temperature)


def best_temperature(task: Task, predicted: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """And the loss under it. The loss has one minimum, so going downhill from 1 finds it."""

    @functools.cache
    def loss_at(place: int) -> float:
        return loss(task, tempered(task, predicted, TEMPERATURES[place]), targets)

    place = TEMPERATURES.index(1)
    for step in () if task.takes.numbers else (1, -1):
        while 0 <= place + step < len(TEMPERATURES) and loss_at(place + step) < loss_at(place):
            place += step
    return TEMPERATURES[place], loss_at(place)
