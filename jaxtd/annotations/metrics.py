"""Scores of labels against labels. Those that scikit-learn has are equal to its."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

OVERLAP = 0.5  # of two events, as intersection over union, for them to pair
Spans = Int[np.ndarray, "events 2"]  # the first frame, and the one after the last


class Interval(NamedTuple):
    low: float
    high: float


def f1(predicted: np.ndarray, true: np.ndarray) -> float | None:
    """None if the label is neither ever true nor ever predicted."""
    total = predicted.sum() + true.sum()
    return float(2 * (predicted & true).sum() / total) if total else None


def precision_recall(scores: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each distinct score as the threshold, from the highest down."""
    right, called = _counts(scores, true)
    return right / called, right / right[-1]


def roc(scores: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rates, from 0 to 1."""
    right, called = (np.append(0, counts) for counts in _counts(scores, true))
    return (called - right) / (called - right)[-1], right / right[-1]


def _counts(scores: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-scores, kind="stable")
    last_of_ties = np.append(np.diff(scores[order]) != 0, True)
    return np.cumsum(true[order])[last_of_ties], np.flatnonzero(last_of_ties) + 1


def average_precision(scores: np.ndarray, true: np.ndarray) -> float | None:
    if not true.any():
        return None
    precision, recall = precision_recall(scores, true)
    return float(np.diff(recall, prepend=0) @ precision)


def auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties counted half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(negatives, scores[positive], "right")
    return float(below.mean() / 2 / len(negatives))


class Agreement(NamedTuple):
    """Of a measure that two coders took of the same recordings."""

    mean: float  # the first coder's
    bias: float  # by which the second's is higher
    limits: Interval | None  # Bland and Altman's, within which 95% of the differences lie
    concordance: float | None  # Lin's: 1 only if the two are equal

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> "Agreement":
        bias = float((second - first).mean())
        spread = first.var() + second.var()
        if len(first) < 3:
            return cls(float(first.mean()), bias, None, None)
        reach = 1.96 * float((second - first).std(ddof=1))
        concordance = float(2 * np.cov(first, second, bias=True)[0, 1] / (spread + bias**2)) if spread else None
        return cls(float(first.mean()), bias, Interval(bias - reach, bias + reach), concordance)


class EventCounts(NamedTuple):
    paired: int
    predicted: int
    true: int

    @classmethod
    def total(cls, counts: "np.ndarray | Sequence[EventCounts]") -> "EventCounts":
        return cls(*np.reshape(counts, (-1, 3)).sum(0).tolist())

    @property
    def f1(self) -> float | None:
        return 2 * self.paired / (self.predicted + self.true) if self.predicted + self.true else None


def runs(present: np.ndarray) -> Spans:
    return np.flatnonzero(np.diff(present, prepend=False, append=False)).reshape(-1, 2)


def are_paired(predicted: Spans, true: Spans) -> Bool[np.ndarray, " predicted"]:
    """Events of one side never touch, so none can overlap two others by half: the pairs are one to one."""
    if not len(true):
        return np.zeros(len(predicted), bool)
    # A partner holds at least half of an event, and so one of its middle frames.
    middles = (predicted.sum(1)[:, None] - [0, 1]) // 2
    near = true[(np.searchsorted(true[:, 0], middles, "right") - 1).clip(0)]
    starts = predicted[:, :1]
    ends = predicted[:, 1:]
    shared = np.minimum(ends, near[..., 1]) - np.maximum(starts, near[..., 0])
    union = np.maximum(ends, near[..., 1]) - np.minimum(starts, near[..., 0])
    return np.asarray((shared >= OVERLAP * union).any(1))
