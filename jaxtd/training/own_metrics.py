"""train.metrics: the user's own scores of held-out predictions."""

import math

import numpy as np

from jaxtd.config import custom
from jaxtd.errors import JaxtdError
from jaxtd.tasks.losses import safe_log
from jaxtd.tasks.task import Task


def of(task: Task, predicted: np.ndarray, targets: np.ndarray) -> dict[str, float | None]:
    """By name. A row is a clip or a frame, and one without any target is left out."""
    metrics = task.config.train.metrics
    if not metrics:
        return {}
    known = np.isfinite(targets).reshape(len(targets), -1).any(1)
    if not known.any():
        return dict.fromkeys(metrics)
    outputs = predicted[known]
    targets = targets[known]
    if task.takes.several and not task.takes.numbers:
        outputs = task.outputs_for(outputs)
    elif not task.takes.numbers:
        outputs = safe_log(outputs)  # Two classes get a column each too, so that argmax finds the answer.
        targets = targets.argmax(1) if targets.ndim > 1 else targets
    return {name: _value(name, custom.resolve(code), outputs, targets) for name, code in metrics.items()}


def _value(name: str, metric: custom.UsersCode, outputs: np.ndarray, targets: np.ndarray) -> float | None:
    try:
        value = float(np.mean(np.asarray(metric(outputs.copy(), targets.copy()), np.float64)))
    except Exception as error:
        raise JaxtdError(
            f"train.metrics {name} failed on outputs of the shape {outputs.shape} and targets of the shape "
            f"{targets.shape}: {error!r}. It must return a number, or one for each row."
        ) from error
    return value if math.isfinite(value) else None
