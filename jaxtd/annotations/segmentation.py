"""The scores that work on action segmentation reports, as Lea and others defined them (CVPR 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

OVERLAPS = (10, 25, 50)  # percent
UNKNOWN = -1
Classes = Int[np.ndarray, " frames"]


@dataclass(frozen=True)
class SegmentScores:
    """Shares of 1. Accuracy, edit and F1 are means over recordings; kappa and the confusion are of all frames."""

    frame_accuracy: float | None
    edit: float | None
    segment_f1: dict[str, float | None]  # by overlap
    kappa: float | None
    confusion: list[list[int]] = field(repr=False)  # [true][predicted]

    def segments_in_words(self) -> str:
        def percent(share: float | None) -> str:
            return "n/a" if share is None else f"{100 * share:.1f}"

        f1 = ", ".join(f"F1@{overlap} {percent(share)}" for overlap, share in self.segment_f1.items())
        kappa = "n/a" if self.kappa is None else f"{self.kappa:.3f}"
        return f"frame accuracy {percent(self.frame_accuracy)}%, edit {percent(self.edit)}, {f1}, kappa {kappa}"


class _Segments(NamedTuple):
    classes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray  # not included


def score(recordings: Sequence[tuple[Classes, Classes]], count: int, background: int | None) -> SegmentScores:
    """From each recording's true and predicted classes. Unknown frames are left out. Background is no segment."""
    confusion, rows = np.zeros((count, count), int), []
    for true, predicted in recordings:
        known = (true != UNKNOWN) & (predicted != UNKNOWN)
        if known.any():
            true, predicted = true[known], predicted[known]
            confusion += np.bincount(true * count + predicted, minlength=count**2).reshape(count, count)
            ours, theirs = _segments(predicted, background), _segments(true, background)
            rows.append([(true == predicted).mean(), _edit(ours.classes, theirs.classes), *_f1s(ours, theirs)])
    accuracy, edit, *f1s = np.mean(rows, 0).tolist() if rows else [None] * (2 + len(OVERLAPS))
    return SegmentScores(accuracy, edit, dict(zip(map(str, OVERLAPS), f1s)), _kappa(confusion), confusion.tolist())


def _segments(classes: Classes, background: int | None) -> _Segments:
    starts = np.flatnonzero(np.diff(classes, prepend=UNKNOWN))
    kept = classes[starts] != background
    return _Segments(classes[starts][kept], starts[kept], np.append(starts[1:], len(classes))[kept])


def _edit(one: np.ndarray, other: np.ndarray) -> float:
    """1 less the Levenshtein distance between the orders of segments, as a share of the longer."""
    one, other = sorted((one, other), key=len)
    steps = row = np.arange(len(other) + 1)
    for number, each in enumerate(one, 1):
        best = np.append(number, np.minimum(row[1:] + 1, row[:-1] + (other != each)))
        row = np.minimum.accumulate(best - steps) + steps  # with any number of insertions
    return 1 - row[-1] / max(len(other), 1)


def _f1s(predicted: _Segments, true: _Segments) -> list[float]:
    """A predicted segment is right if it is the first to overlap a true one of its class by enough."""
    best = np.zeros(len(true.classes))
    firsts, afters = true.ends.searchsorted(predicted.starts, "right"), true.starts.searchsorted(predicted.ends)
    for (label, start, end), first, after in zip(zip(*predicted), firsts, afters):
        if first < after:
            classes, starts, ends = (column[first:after] for column in true)
            shared, union = (
                np.minimum(end, ends) - np.maximum(start, starts),
                np.maximum(end, ends) - np.minimum(start, starts),
            )
            overlaps = shared / union * (classes == label)
            best[first + overlaps.argmax()] = max(best[first + overlaps.argmax()], overlaps.max())
    total = len(predicted.classes) + len(true.classes)
    return [2 * (best >= overlap / 100).sum() / total if total else 1.0 for overlap in OVERLAPS]


def _kappa(confusion: np.ndarray) -> float | None:
    """Cohen's. None where both sides have one and the same class throughout."""
    shares = confusion / max(confusion.sum(), 1)
    chance = shares.sum(0) @ shares.sum(1)
    return float((shares.trace() - chance) / (1 - chance)) if confusion.any() and chance < 1 else None
