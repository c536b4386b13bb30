"""From each frame's probabilities to events: by thresholds, by Viterbi, or by each frame's likeliest class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxtd.annotations import segmentation
from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.metrics import Spans, are_paired, runs
from jaxtd.runs.record import Learnt
from jaxtd.tasks import viterbi
from jaxtd.tasks.results import ScoredClip, on_own_frames, own_targets, rows_of

# Beside the labels' rules, a run stores how often one class follows another, and the weight that was chosen for that.
TRANSITIONS = "(transitions)"
VITERBI = "(viterbi)"

Probabilities = Float[np.ndarray, "rows names"]  # of all the clips' frames. NaN where nothing was measured
Present = Bool[np.ndarray, "rows names"]
Counts = Int[np.ndarray, "clips labels 3"]  # of events, as in `EventCounts`


class Rule(NamedTuple):
    """An event is at least `shortest` frames in a row whose probability reaches `threshold`."""

    threshold: float = 0.5
    shortest: int = 1

    def present(self, probabilities: Float[np.ndarray, " frames"]) -> Bool[np.ndarray, " frames"]:
        reached = probabilities >= self.threshold
        lengths = np.diff(runs(reached))[:, 0]
        reached[reached] = (lengths >= self.shortest).repeat(lengths)
        return reached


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

    def present(
        self, probabilities: Probabilities, clips: Sequence[ScoredClip], known: Present | None = None
    ) -> Present:
        """The frames of each label's events. Thresholds see only what is `known`, and none reaches into NaN."""
        present = np.zeros(probabilities.shape, bool)
        evidence = self.evidence(probabilities, known)
        weights = sorted({weight for clip in clips if (weight := self.weight(clip.path)) is not None})
        classes = self.classes_by_weight(probabilities, clips, weights)
        for clip, rows in zip(clips, rows_of(clips)):
            if (weight := self.weight(clip.path)) is not None:
                present[rows, self.labels] = classes[rows, weights.index(weight), None] == self.labels
                continue
            for k in self.labels:
                present[rows, k] = self.rule(k, clip.path).present(evidence[rows, k])
        return present

    def classes_by_weight(
        self, probabilities: Probabilities, clips: Sequence[ScoredClip], weights: Sequence[float]
    ) -> Int[np.ndarray, "rows weights"]:
        """It is -1 where nothing was measured."""
        is_measured = ~np.isnan(probabilities[:, 0])
        classes = np.where(is_measured, probabilities.argmax(1), -1)[:, None].repeat(len(weights), 1)
        if len(weighted := np.flatnonzero(weights)):
            table = np.reshape(self.rules[TRANSITIONS], (len(self.names), -1))
            stretches = runs_within(is_measured, starts_of(clips))
            classes[:, weighted] = viterbi.decoded(probabilities, stretches, table, list(filter(None, weights)))
        return classes

    def evidence(self, probabilities: Probabilities, known: Present | None = None) -> Probabilities:
        """What the thresholds apply to: where events are exclusive, only a frame's likeliest label."""
        if self.exclusive:
            likeliest = self.labels.start + probabilities[:, self.labels].argmax(1)
            probabilities = np.where(likeliest[:, None] == np.arange(len(self.names)), probabilities, 0)
        return probabilities if known is None else np.where(known, probabilities, np.nan)

    def events(self, probabilities: Probabilities, present: Present) -> list[LabelledSpan]:
        """Of one recording, in order. Their frames are counted among those that the model sees."""
        events = [
            LabelledSpan(self.names[k], float(probabilities[first:after, k].mean()), first, after - 1)
            for k in self.labels
            for first, after in runs(present[:, k]).tolist()
        ]
        return sorted(events, key=lambda event: (event.start_frame, event.end_frame, event.label))

    def counts(self, probabilities: Probabilities, targets: np.ndarray, clips: Sequence[ScoredClip]) -> Counts:
        return self.counts_of(self.present(probabilities, clips, np.isfinite(targets)), targets, clips)

    def counts_of(self, present: Present, targets: np.ndarray, clips: Sequence[ScoredClip]) -> Counts:
        starts = starts_of(clips)
        counts = np.zeros((len(clips), len(self.labels), 3), int)
        for place, k in enumerate(self.labels):
            predicted = runs_within(present[:, k] & np.isfinite(targets[:, k]), starts)
            true = runs_within(targets[:, k] > 0.5, starts)
            for column, spans in enumerate([predicted[are_paired(predicted, true)], predicted, true]):
                counts[:, place, column] = np.bincount(clip_of(spans, starts), minlength=len(clips))
        return counts

    def segment_scores(
        self, classes: Int[np.ndarray, " rows"], true: Sequence[segmentation.Classes], clips: Sequence[ScoredClip]
    ) -> segmentation.SegmentScores:
        """Over each recording's own frames, which `true_classes` gives."""
        predicted = on_own_frames(classes, clips)
        return segmentation.score(list(zip(true, predicted)), len(self.names), 0 if self.labels.start else None)


def true_classes(targets: np.ndarray, clips: Sequence[ScoredClip]) -> list[segmentation.Classes]:
    each = own_targets(targets, clips)
    return [np.where(np.isfinite(true[:, 0]), true.argmax(1), segmentation.UNKNOWN) for true in each]


def starts_of(clips: Sequence[ScoredClip]) -> Int[np.ndarray, " clips"]:
    return np.array([rows.start for rows in rows_of(clips)])


def runs_within(present: Bool[np.ndarray, " rows"], starts: np.ndarray) -> Spans:
    """None runs on from one recording into the next."""
    cuts = starts[1:][present[starts[1:]] & present[starts[1:] - 1]]
    return np.sort(np.concatenate([runs(present).ravel(), cuts, cuts])).reshape(-1, 2)


def clip_of(spans: Spans, starts: np.ndarray) -> Int[np.ndarray, " events"]:
    return starts.searchsorted(spans[:, 0], "right") - 1
