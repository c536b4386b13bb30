"""The best way to decode. Each way is tried once, so that choosing on any of the recordings only adds up counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxtd.annotations.metrics import EventCounts, are_paired
from jaxtd.runs.record import Learnt
from jaxtd.tasks.frames_to_events import (
    TRANSITIONS,
    VITERBI,
    EventDecoder,
    Probabilities,
    Rule,
    clip_of,
    runs_within,
    starts_of,
    true_classes,
)
from jaxtd.tasks.results import ScoredClip, rows_of

# The first of each wins a tie.
_THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)
_SHORTEST = (0, 0.15, 0.3, 0.45, 0.6)  # as shares of the label's median event
_WEIGHTS = (1.0, 0.5, 2.0, 0.25, 0.0, 4.0)  # of the transitions. With 0, each frame has its likeliest class

Among = Bool[np.ndarray, " clips"]


class _Events(NamedTuple):
    """Of one label, in all recordings."""

    clip: np.ndarray
    length: np.ndarray
    is_paired: np.ndarray


class Tuner:
    def __init__(
        self, decoder: EventDecoder, probabilities: Probabilities, targets: np.ndarray, clips: Sequence[ScoredClip]
    ) -> None:
        self._decoder = decoder
        self._true: dict[int, _Events] = {}
        self._predicted: dict[tuple[int, float], _Events] = {}  # by label and threshold
        starts = starts_of(clips)
        evidence = decoder.evidence(probabilities, np.isfinite(targets))
        for k in decoder.labels:
            true = runs_within(targets[:, k] > 0.5, starts)
            self._true[k] = _Events(clip_of(true, starts), np.diff(true)[:, 0], np.zeros(len(true), bool))
            track = np.ascontiguousarray(evidence[:, k])
            for threshold in _THRESHOLDS:
                predicted = runs_within(track >= threshold, starts)
                self._predicted[k, threshold] = _Events(
                    clip_of(predicted, starts), np.diff(predicted)[:, 0], are_paired(predicted, true)
                )
        self._by_weight = _by_weight(decoder, probabilities, targets, clips) if TRANSITIONS in decoder.rules else []

    def best(self, among: Among) -> Learnt:
        """For each label, the rule with the best event F1. Where a frame has one class, also the best way to decode."""
        decoder = self._decoder
        chosen = {k: self._best_rule(k, among) for k in decoder.labels}
        rules = {decoder.names[k]: rule for k, rule in chosen.items()}
        if not self._by_weight:
            return rules
        merits: dict[tuple[float, ...], float] = {}
        if decoder.labels.start:
            merits[()] = EventCounts.total([self._counts(k, rule, among) for k, rule in chosen.items()]).f1 or 0
        for weight, by_clip in zip(_WEIGHTS, self._by_weight):
            if decoder.labels.start:
                merits[weight,] = EventCounts.total(by_clip[among]).f1 or 0
            else:
                merits[weight,] = np.ma.masked_invalid(by_clip[among]).mean(0).filled(0).sum()
        return {**rules, VITERBI: max(merits, key=merits.__getitem__)}

    def _best_rule(self, label: int, among: Among) -> Rule:
        true = self._true[label]
        if not among[true.clip].any():
            return Rule()
        median = np.median(true.length[among[true.clip]])
        rules = [Rule(threshold, max(1, round(share * median))) for threshold in _THRESHOLDS for share in _SHORTEST]
        return max(rules, key=lambda rule: self._counts(label, rule, among).f1 or 0)

    def _counts(self, label: int, rule: Rule, among: Among) -> EventCounts:
        predicted = self._predicted[label, rule.threshold]
        kept = among[predicted.clip] & (predicted.length >= rule.shortest)
        return EventCounts(predicted.is_paired[kept].sum(), kept.sum(), among[self._true[label].clip].sum())


def _by_weight(
    decoder: EventDecoder, probabilities: Probabilities, targets: np.ndarray, clips: Sequence[ScoredClip]
) -> list[Float[np.ndarray, "clips ..."]]:
    """Each recording's counts of events or, without a background, its scores of segments."""
    decoded = decoder.classes_by_weight(probabilities, clips, _WEIGHTS).T
    if decoder.labels.start:
        names = np.arange(len(decoder.names))
        return [decoder.counts_of(classes[:, None] == names, targets, clips) for classes in decoded]
    recordings = list(zip(rows_of(clips), true_classes(targets, clips), clips))
    by_weight = []
    for classes in decoded.clip(0):
        each = [decoder.segment_scores(classes[rows], [true], [clip]) for rows, true, clip in recordings]
        by_weight.append(np.array([[one.frame_accuracy, one.edit, *one.segment_f1.values()] for one in each], float))
    return by_weight
