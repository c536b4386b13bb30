"""From each frame's probabilities to events, by a threshold and a shortest length for each label."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.annotations.metrics import EventCounts, Spans, match_events, runs
from jaxtd.runs.record import Learnt
from jaxtd.tasks.results import ScoredClip, rows_of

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

    def events(self, probabilities: Float[np.ndarray, "frames names"], path: str = "") -> list[FoundEvent]:
        """Of one recording, in order."""
        evidence = self._evidence(probabilities)
        return sorted(
            FoundEvent(first, after, self.names[k], float(probabilities[first:after, k].mean()))
            for k in self.labels
            for first, after in self.rule(k, path).spans(evidence[:, k]).tolist()
        )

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
        lengths, counts = [rows.stop - rows.start + 1 for rows in rows_of(clips)], {}
        for k, evidence, true in self._tracks(probabilities, targets, clips):
            threshold, shortest = np.array([self.rule(k, clip.path) for clip in clips]).repeat(lengths, 0).T
            found = runs(evidence >= threshold.astype(evidence.dtype))
            counts[self.names[k]] = match_events(found[found[:, 1] - found[:, 0] >= shortest[found[:, 0]]], true)
        return counts

    def tune(self, probabilities: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> Learnt:
        """The rule with the best event F1, for each label."""
        return {
            self.names[k]: _best_rule(evidence, true)
            for k, evidence, true in self._tracks(probabilities, targets, clips)
        }

    def _evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """What the thresholds apply to: where events are exclusive, only a frame's likeliest label."""
        if not self.exclusive:
            return probabilities
        likeliest = self.labels.start + probabilities[:, self.labels].argmax(1)
        return np.where(likeliest[:, None] == np.arange(len(self.names)), probabilities, 0)

    def _tracks(
        self, probabilities: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]
    ) -> list[tuple[int, np.ndarray, Spans]]:
        """For each label, its evidence and its true events, with NaN between recordings so that none runs on."""
        ends, known = (
            [rows.stop for rows in rows_of(clips)],
            np.where(np.isfinite(targets), self._evidence(probabilities), np.nan),
        )
        evidence, targets = (np.insert(rows, ends, np.nan, axis=0) for rows in (known, targets))
        return [(k, evidence[:, k], runs(targets[:, k] > 0.5)) for k in self.labels]


def _best_rule(probabilities: np.ndarray, true: Spans) -> Rule:
    if not len(true):
        return Rule()
    lengths = [max(1, round(share * np.median(true[:, 1] - true[:, 0]))) for share in _SHORTEST]
    rules = itertools.starmap(Rule, itertools.product(_THRESHOLDS, lengths))
    return max(rules, key=lambda rule: match_events(rule.spans(probabilities), true).f1 or 0)
