"""The likeliest sequence of classes, given each frame's probabilities and how often one class follows another."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from jaxtd.annotations.metrics import Spans

_MOST_AT_ONCE = 2**18  # ways from one class to another, of all the stretches that take a step together


def transitions(targets: Float[np.ndarray, "frames names"]) -> Float[np.ndarray, "names names"]:
    """The probability of each class after each, from one frame to the next. Unknown frames part recordings."""
    known = np.nan_to_num(targets).astype(np.float64)
    counts = known[:-1].T @ known[1:] + 1 / targets.shape[1]  # what was never seen stays possible
    return counts / counts.sum(1, keepdims=True)


def decoded(
    probabilities: Float[np.ndarray, "frames names"], stretches: Spans, table: np.ndarray, weights: Sequence[float]
) -> Int[np.ndarray, "frames weights"]:
    """Each stretch by itself, and -1 outside them. Frames are far from independent, so transitions have a weight."""
    logs = np.log(np.nan_to_num(probabilities.astype(np.float32)).clip(1e-12))
    into = np.multiply.outer(weights, np.log(table).T)
    classes = np.full((len(logs), len(weights)), -1)
    longest_first = stretches[np.argsort(stretches[:, 0] - stretches[:, 1])]
    size = max(_MOST_AT_ONCE // into.size, 1)
    for start in range(0, len(stretches), size):
        _decode_together(logs, longest_first[start : start + size], into, classes)
    return classes


def _decode_together(
    logs: np.ndarray, longest_first: Spans, into: Float[np.ndarray, "weights next last"], classes: np.ndarray
) -> None:
    firsts = longest_first[:, 0]
    lengths = longest_first[:, 1] - firsts
    still_going = (-lengths).searchsorted(-np.arange(lengths[0])).tolist()
    best = logs[firsts, None].repeat(len(into), 1).astype(np.float64)
    cells = np.arange(best.size).reshape(best.shape)
    ways_into = cells * best.shape[2]
    came_from = []
    for step, count in enumerate(still_going[1:], 1):
        ways = into + best[:count, :, None]
        before = ways.argmax(3)
        best[:count] = ways.take(ways_into[:count] + before) + logs[firsts[:count] + step, None]
        came_from.append(before.astype(np.int16))
    current = best.argmax(2)
    for step, count in reversed(list(enumerate(still_going))):
        classes[firsts[:count] + step] = current[:count]
        if step:
            current[:count] = came_from.pop().take(cells[:count, :, 0] + current[:count])
