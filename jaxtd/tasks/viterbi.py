"""The likeliest sequence of classes, given each frame's probabilities and how often one class follows another."""

import functools

import numpy as np
from jaxtyping import Float, Int


def transitions(targets: Float[np.ndarray, "frames names"]) -> Float[np.ndarray, "names names"]:
    """The probability of each class after each, from one frame to the next. Unknown frames part recordings."""
    known = np.nan_to_num(targets).astype(np.float64)
    counts = known[:-1].T @ known[1:] + 1 / targets.shape[1]  # what was never seen stays possible
    return counts / counts.sum(1, keepdims=True)


def decoded(
    probabilities: Float[np.ndarray, "frames names"], table: np.ndarray, weight: float
) -> Int[np.ndarray, " frames"]:
    """Frames are far from independent, so the transitions count `weight` times."""
    return _decoded(probabilities.astype(np.float32).tobytes(), tuple(weight * np.log(table).ravel()), len(table))


@functools.lru_cache(maxsize=256)  # tuning and intervals ask about the same recordings many times
def _decoded(probabilities: bytes, costs: tuple[float, ...], count: int) -> np.ndarray:
    logs = np.log(np.nan_to_num(np.frombuffer(probabilities, np.float32)).clip(1e-12)).reshape(-1, count)
    into, best, each = np.reshape(costs, (count, count)).T, logs[0].astype(np.float64), np.arange(count)
    came_from = np.zeros(logs.shape, np.int16)
    for frame in range(1, len(logs)):
        ways = into + best
        came_from[frame] = before = ways.argmax(1)
        best = ways[each, before] + logs[frame]
    path = [int(best.argmax())]
    for row in came_from[:0:-1]:
        path.append(row[path[-1]])
    return np.array(path[::-1], np.int64)
