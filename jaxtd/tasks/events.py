"""From each frame's probabilities to events, and the scoring of those."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

OVERLAP = 0.5  # of two events, as intersection over union, for them to pair
Spans = Int[np.ndarray, "events 2"]  # the first frame, and the one after the last
_THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)  # the first wins a tie
_SHORTEST = (0, 0.15, 0.3, 0.45, 0.6)  # as shares of the label's median event


@dataclass(frozen=True)
class Event:
    label: str
    score: float  # the mean probability of its frames
    start_frame: int
    end_frame: int  # included
    start: float | None  # seconds, where there are timestamps
    end: float | None


class Rule(NamedTuple):
    """An event is at least `shortest` frames in a row whose probability reaches `threshold`."""

    threshold: float = 0.5
    shortest: int = 1

    def spans(self, probabilities: Float[np.ndarray, " frames"]) -> Spans:
        found = runs(probabilities >= self.threshold)
        return found[found[:, 1] - found[:, 0] >= self.shortest]


class Rules(NamedTuple):
    """A `Rule` for each frame, where recordings have rules of their own."""

    threshold: np.ndarray
    shortest: np.ndarray

    def spans(self, probabilities: Float[np.ndarray, " frames"]) -> Spans:
        found = runs(probabilities >= self.threshold.astype(probabilities.dtype))
        return found[found[:, 1] - found[:, 0] >= self.shortest[found[:, 0]]]


class Tally(NamedTuple):
    paired: int
    predicted: int
    true: int

    @property
    def f1(self) -> float | None:
        return 2 * self.paired / (self.predicted + self.true) if self.predicted + self.true else None


def runs(present: np.ndarray) -> Spans:
    return np.flatnonzero(np.diff(present, prepend=False, append=False)).reshape(-1, 2)


def tally(predicted: Spans, true: Spans) -> Tally:
    """Events of one side never touch, so none can overlap two others by half: the pairs are one to one."""
    if not (len(predicted) and len(true)):
        return Tally(0, len(predicted), len(true))
    # A partner holds at least half of an event, and so one of its middle frames.
    middles = (predicted.sum(1)[:, None] - [0, 1]) // 2
    near = true[(np.searchsorted(true[:, 0], middles, "right") - 1).clip(0)]
    starts, ends = predicted[:, :1], predicted[:, 1:]
    shared = np.minimum(ends, near[..., 1]) - np.maximum(starts, near[..., 0])
    union = np.maximum(ends, near[..., 1]) - np.minimum(starts, near[..., 0])
    return Tally(int((shared >= OVERLAP * union).any(1).sum()), len(predicted), len(true))


def best_rule(probabilities: np.ndarray, true: Spans) -> Rule:
    if not len(true):
        return Rule()
    lengths = [max(1, round(share * np.median(true[:, 1] - true[:, 0]))) for share in _SHORTEST]
    rules = itertools.starmap(Rule, itertools.product(_THRESHOLDS, lengths))
    return max(rules, key=lambda rule: tally(rule.spans(probabilities), true).f1 or 0)


def apart(rows: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """Recordings' rows with NaN between them, so that no event runs from one into the next."""
    return np.insert(rows, np.cumsum(lengths), np.nan, axis=0)
