"""Labels in time as spans, so that their size goes with the events and not with frames times classes.

Each class has a lane, and the lanes lie end to end on one axis. So one sorted array holds the spans of all classes.
"""

import numpy as np
from jaxtyping import Bool, Int

from jaxtd.annotations.metrics import Spans, runs

LANE = 2**32  # frames
NO_SPANS: Spans = np.zeros((0, 2), int)


def placed(spans: Spans, classes: Int[np.ndarray, " events"]) -> Spans:
    """Each span in the lane of its class."""
    return spans + LANE * classes[:, None]


def of_columns(marks: Bool[np.ndarray, "pieces classes"], edges: np.ndarray) -> Spans:
    """The runs in each column. Piece n reaches from frame `edges[n]` to before `edges[n + 1]`."""
    classes, pieces = np.nonzero(np.diff(marks.T, prepend=False, append=False))
    return placed(edges[pieces].reshape(-1, 2), classes[::2])


def classes_of(spans: Spans) -> Int[np.ndarray, " events"]:
    return spans[:, 0] // LANE


def frames_of(spans: Spans) -> Spans:
    return spans % LANE


def depth(spans: Spans, positions: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """How many spans cover each position, or the sum of their weights. The positions include all their edges."""
    begin, end = (np.bincount(positions.searchsorted(edge), weights, len(positions)) for edge in spans.T)
    return np.cumsum(begin - end).astype(int)


def covered(*sets: Spans, times: int = 1) -> Spans:
    """What at least so many spans cover, in order. Spans that touch become one."""
    spans = np.concatenate([NO_SPANS, *sets])
    edges = np.unique(spans)
    return edges[runs(depth(spans, edges) >= times)]


def without(positions: np.ndarray, removed: Spans) -> np.ndarray:
    """Where each position lies once the spans of `removed`, which are in order and apart, are cut from the axis."""
    begun = removed[:, 0].searchsorted(positions)
    cut = np.append(0, np.diff(removed).cumsum())[begun]
    overshoot = (np.append(0, removed[:, 1])[begun] - positions).clip(0)
    return positions - cut + overshoot


def total(spans: Spans) -> int:
    return int(np.diff(spans).sum())
