"""How good predictions are as probabilities, and the temperature that makes them best."""

import numpy as np
from jaxtyping import Float

from jaxtd.annotations.targets import one_hot
from jaxtd.evaluation.predictions import Predictions
from jaxtd.tasks.task import Task

# Below 1 sharpens. A few held-out clips that are all right would ask for certainty, so it stops at a half.
TEMPERATURES = 2 ** (np.arange(-4, 21) / 4)


def losses(task: Task, found: Predictions) -> Float[np.ndarray, " rows"]:
    """The cross-entropy, or for numbers the squared error in variances. It is 0 where the target is unknown."""
    true, said = one_hot(found.targets, len(task.names)), found.predicted
    if task.takes.numbers:
        each = (said - true) ** 2 / np.nanvar(true, 0).clip(1e-30) / len(task.names)
    elif task.takes.several:
        each = -np.log(np.abs(1 - true - said).clip(1e-7)) / len(task.names)
    else:
        each = -true * np.log(said.clip(1e-7))
    return np.asarray(np.nansum(each, 1, np.float64))


def loss(task: Task, found: Predictions) -> float:
    known = np.isfinite(found.targets.reshape(len(found.targets), -1)).any(1).sum()
    return float(losses(task, found).sum() / max(known, 1)) if np.isfinite(found.predicted).all() else np.inf


def loss_of_guessing(task: Task, found: Predictions) -> float:
    usual = np.nanmean(one_hot(found.targets, len(task.names)), 0)
    return loss(task, found.with_predicted(np.broadcast_to(np.nan_to_num(usual), found.predicted.shape)))


def calibrated(task: Task, found: Predictions) -> tuple[Predictions, float]:
    """And the temperature that gives them."""
    if task.takes.numbers:
        return found, 1.0
    outputs = task.outputs_for(found.predicted)

    def at(temperature: float) -> Predictions:
        return found.with_predicted(task.activate(outputs / temperature))

    best = min((round(float(each), 3) for each in TEMPERATURES), key=lambda each: loss(task, at(each)))
    return at(best), best
