"""The scores that work on action segmentation reports, as Lea and others defined them (CVPR 2017)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from rapidfuzz.distance import Levenshtein

from jaxtd.annotations import lanes
from jaxtd.annotations.metrics import Spans

OVERLAPS = (10, 25, 50)  # percent
UNKNOWN = -1
Classes = Int[np.ndarray, " frames"]


@dataclass(frozen=True)
class SegmentScores:
    """Shares of 1. Accuracy, edit and F1 are means over recordings; kappa and the confusion are of all frames.

    A recording with no segment on either side has no edit score and no F1.
    """

    frame_accuracy: float | None
    edit: float | None
    segment_f1: dict[str, float | None]  # by overlap
    kappa: float | None
    confusion: list[list[int]] = field(repr=False)  # [true][predicted], of the frames with one class on each side

    def segments_in_words(self) -> str:
        def percent(share: float | None) -> str:
            return "n/a" if share is None else f"{100 * share:.1f}"

        f1 = ", ".join(f"F1@{overlap} {percent(share)}" for overlap, share in self.segment_f1.items())
        kappa = "n/a" if self.kappa is None else f"{self.kappa:.3f}"
        accuracy = "n/a" if self.frame_accuracy is None else f"{percent(self.frame_accuracy)}%"
        return f"frame accuracy {accuracy}, edit {percent(self.edit)}, {f1}, kappa {kappa}"


class Pair(NamedTuple):
    """Two codings of one recording, in lanes. Every known frame has at least one class on each side."""

    true: Spans
    predicted: Spans
    unknown: Spans  # to either side
    length: int


class FrameCounts(NamedTuple):
    """For each class, the frames in which it is known, and of those, the frames that have it."""

    known: Float[np.ndarray, " classes"]
    true: Float[np.ndarray, " classes"]
    predicted: Float[np.ndarray, " classes"]
    both: Float[np.ndarray, " classes"]

    @classmethod
    def of_coders(cls, pairs: Sequence["FrameCounts"]) -> "FrameCounts":
        """From those of every pair. With more than two coders, chance goes by their joint shares, as Fleiss has it."""
        if len(pairs) == 1:
            return pairs[0]
        known, true, predicted, both = np.sum(pairs, 0)
        mean = (true + predicted) / 2
        return cls(known, mean, mean, both)

    def kappa(self, classes: int | slice = slice(None)) -> float | None:
        """1 less the ratio of the disagreement to that of chance, both summed over the classes.

        Where frames have one class, this is Cohen's kappa. It is None where chance would never disagree.
        """
        known, true, predicted, both = (counts[classes] for counts in self)
        observed = np.sum(true + predicted - 2 * both)
        by_chance = np.sum((true * (known - predicted) + predicted * (known - true)) / np.maximum(known, 1))
        return float(1 - observed / by_chance) if by_chance else None


def score(recordings: Sequence[tuple[Classes, Classes]], count: int, background: int | None) -> SegmentScores:
    """From each recording's true and predicted classes. Unknown frames are left out. Background is no segment."""
    pairs = []
    for true, predicted in recordings:
        known = (true != UNKNOWN) & (predicted != UNKNOWN)
        pairs.append(Pair(_in_lanes(true[known]), _in_lanes(predicted[known]), lanes.NO_SPANS, int(known.sum())))
    return score_spans(pairs, count, background)[0]


def score_spans(pairs: Iterable[Pair], count: int, background: int | None) -> tuple[SegmentScores, FrameCounts]:
    """Classes may overlap. Kappa takes each class where it is known; the other scores need all of them known."""
    confusion = np.zeros((count, count), int)
    counts = np.zeros((len(FrameCounts._fields), count))
    accuracies = list[float]()
    edits = list[float]()
    f1s = {overlap: list[float]() for overlap in OVERLAPS}
    for pair in pairs:
        counts += _frame_counts(pair, count)
        unknown = lanes.covered(lanes.frames_of(pair.unknown))
        true, predicted = (_without(spans, unknown) for spans in (pair.true, pair.predicted))
        if length := pair.length - lanes.total(unknown):
            accuracies.append(_tally(true, predicted, confusion) / length)
        true, predicted = (spans[lanes.classes_of(spans) != background] for spans in (true, predicted))
        if segments := len(true) + len(predicted):
            edits.append(Levenshtein.normalized_similarity(_order(true), _order(predicted)))
            best = _best_overlaps(true, predicted)
            for overlap, each in f1s.items():
                each.append(2 * (best >= overlap / 100).sum() / segments)
    frames = FrameCounts(*counts)
    f1 = {str(overlap): _mean(each) for overlap, each in f1s.items()}
    return SegmentScores(_mean(accuracies), _mean(edits), f1, frames.kappa(), confusion.tolist()), frames


def _mean(scores: Sequence[float]) -> float | None:
    return float(np.mean(scores)) if scores else None


def _in_lanes(classes: Classes) -> Spans:
    edges = np.flatnonzero(np.diff(classes, prepend=UNKNOWN, append=UNKNOWN))
    return lanes.covered(lanes.placed(np.column_stack([edges[:-1], edges[1:]]), classes[edges[:-1]]))


def _frame_counts(pair: Pair, count: int) -> FrameCounts:
    def known_frames(spans: Spans) -> np.ndarray:
        return np.bincount(lanes.classes_of(spans), np.diff(lanes.without(spans, pair.unknown))[:, 0], count)

    whole = lanes.placed(np.array([[0, pair.length]]), np.arange(count))
    both = lanes.covered(pair.true, pair.predicted, times=2)
    return FrameCounts(*map(known_frames, (whole, pair.true, pair.predicted, both)))


def _without(spans: Spans, frames: Spans) -> Spans:
    """With those frames cut from every lane. A segment that they interrupted is one."""
    return lanes.covered(lanes.placed(lanes.without(lanes.frames_of(spans), frames), lanes.classes_of(spans)))


def _tally(true: Spans, predicted: Spans, confusion: np.ndarray) -> int:
    """Adds to `confusion`, and returns the number of frames that have the same classes on both sides."""
    both = lanes.covered(true, predicted, times=2)
    edges = np.unique(lanes.frames_of(np.concatenate([true, predicted])))
    lengths = np.diff(edges, append=edges[-1:])
    in_true, in_predicted, in_both = (lanes.depth(lanes.frames_of(each), edges) for each in (true, predicted, both))
    single = (in_true == 1) & (in_predicted == 1)
    # Where there is one class, the sum of the classes is that class.
    row, column = (lanes.depth(lanes.frames_of(each), edges, lanes.classes_of(each)) for each in (true, predicted))
    np.add.at(confusion, (row[single], column[single]), lengths[single])
    return int(lengths[(in_true == in_both) & (in_predicted == in_both)].sum())


def _order(segments: Spans) -> list[int]:
    """Their classes, in the order in which they begin."""
    return lanes.classes_of(segments)[lanes.frames_of(segments)[:, 0].argsort(kind="stable")].tolist()


def _best_overlaps(true: Spans, predicted: Spans) -> Float[np.ndarray, " true"]:
    """Each predicted segment goes to the true one that it overlaps most. Of several there, the best counts."""
    firsts = true[:, 1].searchsorted(predicted[:, 0], "right")
    met = true[:, 0].searchsorted(predicted[:, 1]) - firsts
    offsets = met.cumsum() - met
    # There is an entry for each two segments that meet.
    of_predicted = np.arange(len(predicted)).repeat(met)
    of_true = np.arange(met.sum()) + (firsts - offsets).repeat(met)
    edges = np.sort(np.column_stack([true[of_true], predicted[of_predicted]]))
    overlaps = (edges[:, 2] - edges[:, 1]) / (edges[:, 3] - edges[:, 0])
    chosen = np.lexsort((-overlaps, of_predicted))[offsets[met > 0]]
    best = np.zeros(len(true))
    np.maximum.at(best, of_true[chosen], overlaps[chosen])
    return best
