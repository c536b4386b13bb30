"""From a ridge's solutions to one last layer: the best penalty, and for labels, a scale and biases that give logits."""

import numpy as np
from jaxtyping import Float

from jaxtd.tasks.losses import class_weights
from jaxtd.tasks.task import Task
from jaxtd.training.ridge import Linear, Targets

USUAL_PENALTY = 3  # its place, where there are no folds to choose by
SCALES = 2.0 ** np.arange(-2, 5)  # of logits whose standard deviation is 1
PRIOR = 0.03  # It holds the biases near those that the labels' shares give, since folds differ in their labels.


def tuned(
    task: Task, solution: Linear, held_out: Float[np.ndarray, "penalties rows names"], targets: Targets
) -> Linear:
    """`held_out` are outputs for `targets` from solutions that had not seen them."""
    if task.takes.numbers:
        return solution.at(int(np.nansum(np.square(held_out - targets), (1, 2)).argmin()))
    labels = _Labels(task, targets)
    spreads = held_out.std((1, 2)) + 1e-9
    losses = [
        [labels.loss(scale / spread * own + labels.usual)[0] for scale in SCALES]
        for own, spread in zip(held_out, spreads)
    ]
    best = int(np.argmin([_lowest(each) for each in losses]))
    return labels.calibrated(solution.at(best), held_out[best])


def untuned(task: Task, solution: Linear, rows: np.ndarray, targets: Targets) -> Linear:
    """From the training rows themselves, where nothing can be held out."""
    chosen = solution.at(USUAL_PENALTY)
    return chosen if task.takes.numbers else _Labels(task, targets).calibrated(chosen, chosen(rows))


def for_class_weights(task: Task, targets: Targets) -> np.ndarray:
    """What the logits gain. Weighting a class in the loss multiplies its odds by as much."""
    if task.takes.numbers:
        return np.zeros(targets.shape[1], np.float32)
    weights = class_weights(task.config, task.names, np.exp(-_Labels(task, targets).usual))
    return np.log(weights.clip(1e-9)).astype(np.float32)


def _lowest(losses: list[float]) -> float:
    """Of the parabola through the lowest and its neighbours."""
    place = int(np.argmin(losses))
    if place in (0, len(losses) - 1):
        return losses[place]
    before, own, after = losses[place - 1 : place + 2]
    return own - (after - before) ** 2 / (8 * (before - 2 * own + after) + 1e-12)


class _Labels:
    def __init__(self, task: Task, targets: Targets) -> None:
        self._several = task.takes.several
        self._is_known = np.isfinite(targets)
        self._count = max(int(self._is_known.any(1).sum()), 1)
        # A few clips that are all right must not ask for certainty (Platt, 1999).
        guess = 1 / (2 if self._several else targets.shape[1])
        self._true = (np.nan_to_num(targets) * self._count + guess) / (self._count + 1)
        shares = ((self._true * self._is_known).sum(0) + guess) / (self._is_known.sum(0) + 1)
        self.usual = np.log(shares / (1 - shares) if self._several else shares).astype(np.float32)

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """And its gradient."""
        if self._several:
            normaliser = np.logaddexp(0, logits)
            each = normaliser - self._true * logits
        else:
            highest = logits.max(1, keepdims=True)
            normaliser = highest + np.log(np.exp(logits - highest).sum(1, keepdims=True))
            each = self._true * (normaliser - logits)
        gradient = (np.exp(logits - normaliser) - self._true) * self._is_known / self._count
        return float((each * self._is_known).sum() / self._count), gradient

    def calibrated(self, solution: Linear, outputs: np.ndarray) -> Linear:
        from scipy import optimize

        spread = float(outputs.std()) + 1e-9
        scaled = outputs.astype(np.float64) / spread

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            shift = values[1:]
            own, gradient = self.loss(values[0] * scaled + self.usual + shift)
            return own + PRIOR * shift @ shift / 2, np.append(
                (gradient * scaled).sum(), gradient.sum(0) + PRIOR * shift
            )

        names = outputs.shape[1]
        bounds = [(1e-3, SCALES[-1]), *[(None, None)] * names]
        start = np.append(1.0, np.zeros(names))
        best = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 50, "ftol": 1e-6}).x
        scale = best[0] / spread
        return solution._replace(kernel=scale * solution.kernel, bias=scale * solution.bias + self.usual + best[1:])
