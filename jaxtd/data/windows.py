"""Overlapping windows along a recording, and blending their outputs into one for each frame."""

from collections.abc import Iterable, Iterator

import numpy as np


def overlapping_starts(frames: int, length: int) -> list[int]:
    """Of windows that cover a recording twice over."""
    last = max(frames - length, 0)
    return [*range(0, last, hop(length)), last]


def hop(length: int) -> int:
    return max(length // 2, 1)


def window_weights(length: int) -> np.ndarray:
    """How much a window counts at each of its frames."""
    return np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)).astype(np.float32)


def blended(windows: Iterable[np.ndarray], frames: int, length: int) -> Iterator[np.ndarray]:
    """One output for each frame, a few at a time. A window's weight fades towards its edges, which leaves no seam."""
    starts = overlapping_starts(frames, length)
    weights = window_weights(length)[:, None]
    total = weight = np.zeros((length, 1), np.float32)
    for start, after, outputs in zip(starts, [*starts[1:], frames], windows):
        done = after - start  # frames that no later window holds
        total = total + weights * outputs
        weight = weight + weights
        yield total[:done] / weight[:done]
        total, weight = (np.pad(rest[done:], [(0, done), (0, 0)]) for rest in (total, weight))
