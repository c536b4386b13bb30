"""From each frame's probabilities to events: by thresholds, by Viterbi, or by each frame's likeliest class."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.annotations import segmentation
from jaxtd.annotations.metrics import EventCounts, Spans, match_events, runs
from jaxtd.runs.record import Learnt
from jaxtd.tasks import viterbi
from jaxtd.tasks.results import ScoredClip, rows_of

_THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)  # the first wins a tie
_SHORTEST = (0, 0.15, 0.3, 0.45, 0.6)  # as shares of the label's median event
_WEIGHTS = (1.0, 0.5, 2.0, 0.25, 0.0, 4.0)  # of the transitions. With 0, each frame has its likeliest class
# Beside the labels' rules, a run stores how often one class follows another, and the weight that was chosen for that.
TRANSITIONS, VITERBI = "(transitions)", "(viterbi)"


@dataclass(frozen=True)
class Event:
    label: str  # NA for a stretch that was not measured
    score: float | None  # the mean probability of its frames; None for NA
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


class FoundEvent(NamedTuple):
    """Among the frames that the model sees."""

    first: int
    after: int
    label: str
    score: float


@dataclass(frozen=True)
class EventDecoder:
    names: tuple[str, ...]
    labels: range  # the places of the names that make events
    exclusive: bool  # a frame has one class, so events do not overlap
    rules: Learnt  # by label
    rules_by_path: Mapping[str, Learnt]  # for recordings that have rules of their own

    def rule(self, label: int, path: str = "") -> Rule:
        threshold, shortest = self.rules_by_path.get(path, self.rules).get(self.names[label], Rule())
        return Rule(threshold, int(shortest))

    def weight(self, path: str = "") -> float | None:
        """Of the transitions, or None where thresholds decide. Those would leave holes if there is no background."""
        chosen = self.rules_by_path.get(path, self.rules).get(VITERBI)
        return chosen[0] if chosen else 0.0 if self.exclusive and not self.labels.start else None

    def method(self) -> str:
        weight = self.weight()
        return "thresholds" if weight is None else "viterbi" if weight else "argmax"

    def events(self, probabilities: Float[np.ndarray, "frames names"], path: str = "") -> list[FoundEvent]:
        """Of one recording, in order. None reaches into frames whose probabilities are NaN."""
        return sorted(
            FoundEvent(first, after, self.names[k], float(probabilities[first:after, k].mean()))
            for k, spans in self._spans(probabilities, path).items()
            for first, after in spans.tolist()
        )

    def classes(self, probabilities: np.ndarray, path: str = "") -> segmentation.Classes:
        """Of one recording's frames, where events are exclusive."""
        classes = np.zeros(len(probabilities), int)
        for k, spans in self._spans(probabilities, path).items():
            for first, after in spans.tolist():
                classes[first:after] = k
        return classes

    def segment_scores(
        self, probabilities: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]
    ) -> segmentation.SegmentScores:
        """Over each recording's own frames. One that the model did not see has the class of the last that it did."""
        pairs = []
        for (path, seen, original), rows in zip(clips, rows_of(clips)):
            true, predicted = targets[rows], self.classes(probabilities[rows], path)
            if seen and original:
                true, predicted = (
                    original.targets,
                    predicted[seen.numbers.searchsorted(original.frames.numbers, "right") - 1],
                )
            pairs.append((np.where(np.isfinite(true[:, 0]), true.argmax(1), segmentation.UNKNOWN), predicted))
        return segmentation.score(pairs, len(self.names), 0 if self.labels.start else None)

    def _spans(self, probabilities: np.ndarray, path: str) -> dict[int, Spans]:
        if (weight := self.weight(path)) is None:
            evidence = self._evidence(probabilities)
            return {k: self.rule(k, path).spans(evidence[:, k]) for k in self.labels}
        is_known = ~np.isnan(probabilities[:, 0])
        classes = np.where(is_known, probabilities.argmax(1), -1)
        if weight:
            table = np.reshape(self.rules[TRANSITIONS], (len(self.names), -1))
            for first, after in runs(is_known).tolist():
                classes[first:after] = viterbi.decoded(probabilities[first:after], table, weight)
        return {k: runs(classes == k) for k in self.labels}

    def as_frames(self, probabilities: np.ndarray, clips: Sequence[ScoredClip]) -> np.ndarray:
        """1 within each event and 0 elsewhere, which gives the same events under any threshold."""
        frames = np.zeros_like(probabilities)
        for clip, rows in zip(clips, rows_of(clips)):
            for first, after, label, _ in self.events(probabilities[rows], clip.path):
                frames[rows][first:after, self.names.index(label)] = 1
        frames[:, : self.labels.start] = ~frames.any(1, keepdims=True)  # the background, if there is one
        return frames

    def match(
        self, probabilities: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]
    ) -> dict[str, EventCounts]:
        """By label, over all recordings."""
        rules = np.array([[self.rule(k, clip.path) for k in range(len(self.names))] for clip in clips])
        evidence, lengths, counts = self._evidence(probabilities).copy(), [], {}
        for clip, rows, own in zip(clips, rows_of(clips), rules):
            lengths.append(rows.stop - rows.start + 1)
            if self.weight(clip.path) is not None:
                evidence[rows] = self.classes(probabilities[rows], clip.path)[:, None] == np.arange(len(self.names))
                own[:] = Rule()
        for k, track, true in self._tracks(evidence, targets, clips):
            threshold, shortest = rules[:, k].repeat(lengths, 0).T
            found = runs(track >= threshold.astype(track.dtype))
            counts[self.names[k]] = match_events(found[found[:, 1] - found[:, 0] >= shortest[found[:, 0]]], true)
        return counts

    def tune(self, probabilities: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> Learnt:
        """For each label, the rule with the best event F1. Where a frame has one class, also the best way to decode."""
        tracks = self._tracks(self._evidence(probabilities), targets, clips)
        rules = {self.names[k]: _best_rule(evidence, true) for k, evidence, true in tracks}
        if TRANSITIONS not in self.rules:
            return rules

        def merit(weight: tuple[float, ...]) -> float:
            trial = dataclasses.replace(self, rules={**self.rules, **rules, VITERBI: weight}, rules_by_path={})
            if self.labels.start:
                return EventCounts(*map(sum, zip(*trial.match(probabilities, targets, clips).values()))).f1 or 0
            scores = trial.segment_scores(probabilities, targets, clips)
            return sum(filter(None, [scores.frame_accuracy, scores.edit, *scores.segment_f1.values()]))

        by_thresholds: list[tuple[float, ...]] = [()] if self.labels.start else []
        return {**rules, VITERBI: max([*by_thresholds, *((weight,) for weight in _WEIGHTS)], key=merit)}

    def _evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """What the thresholds apply to: where events are exclusive, only a frame's likeliest label."""
        if not self.exclusive:
            return probabilities
        likeliest = self.labels.start + probabilities[:, self.labels].argmax(1)
        return np.where(likeliest[:, None] == np.arange(len(self.names)), probabilities, 0)

    def _tracks(
        self, evidence: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]
    ) -> list[tuple[int, np.ndarray, Spans]]:
        """For each label, its evidence and its true events, with NaN between recordings so that none runs on."""
        ends, known = (
            [rows.stop for rows in rows_of(clips)],
            np.where(np.isfinite(targets), evidence, np.nan),
        )
        evidence, targets = (np.insert(rows, ends, np.nan, axis=0) for rows in (known, targets))
        return [(k, evidence[:, k], runs(targets[:, k] > 0.5)) for k in self.labels]


def _best_rule(probabilities: np.ndarray, true: Spans) -> Rule:
    if not len(true):
        return Rule()
    lengths = [max(1, round(share * np.median(true[:, 1] - true[:, 0]))) for share in _SHORTEST]
    rules = itertools.starmap(Rule, itertools.product(_THRESHOLDS, lengths))
    return max(rules, key=lambda rule: match_events(rule.spans(probabilities), true).f1 or 0)
