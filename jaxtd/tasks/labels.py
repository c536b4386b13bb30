"""Labels that are present or absent: several for a clip or a frame, or one class for each frame."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.runs.fileio import JsonObject
from jaxtd.runs.record import Learnt
from jaxtd.runtime.terminal import shown
from jaxtd.tasks import events, figures, label_scores
from jaxtd.tasks.events import Rule, Rules, Spans, Tally
from jaxtd.tasks.figures import Figure
from jaxtd.tasks.marked import ByName, Marked, MeanOverKnown, by_name_in_words, mean_of_known
from jaxtd.tasks.marks import Frames, Labelled, Mark, Wanted, rows_of
from jaxtd.tasks.tables import Tabled
from jaxtd.tasks.task import Answer, Measure, Mistake, Placed, Scored, Table

if TYPE_CHECKING:
    from jax import Array

_FEWEST_SAMPLES = 8  # evenly spaced rows, for them to count as samples and not as point events


@dataclass(frozen=True)
class LabelScores(Tabled):
    """Of clips, or of frames. A score that they leave undefined is None."""

    count: int  # clips
    loss: float
    classes: list[str]
    map: float | None  # the mean of `ap`
    macro_f1: float | None  # the mean of `f1`
    ap: ByName  # average precision
    f1: ByName
    scored: Sequence[Scored] = field(repr=False, compare=False)
    targets: np.ndarray = field(repr=False, compare=False)  # [clips or frames, classes]
    probabilities: np.ndarray = field(repr=False, compare=False)


@dataclass(frozen=True)
class EventScores(LabelScores):
    frames: int
    frame_f1: float | None
    event_f1: float | None  # over the events of all labels
    event_f1_by_label: ByName


@dataclass(frozen=True)
class Labels(Placed):
    labels: list[str]  # whose probability is at least a half
    probabilities: dict[str, float]


def strongest(logits: Array) -> Array:
    """Summed over the labels that are present. Where no frame has any, the nearest miss stands in."""
    return (logits * (logits >= logits.max().clip(max=0))).sum(-1)


class Presence(Marked[LabelScores, Answer]):
    """What `Multilabel` and `FrameClasses` share."""

    unmarked = 0.0

    @property
    def measure(self) -> Measure:
        return Measure("event_f1", "event F1", ".3f") if self.per_frame else Measure("map", "mAP", ".3f")

    @property
    def columns(self) -> range:
        """Of the labels that are scored."""
        return range(len(self.names))

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """`activate` in NumPy, since a computation on the devices would queue behind the steps."""
        return np.exp(-np.logaddexp(0, -outputs))

    def decided(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= 0.5

    def mean_loss(self, probabilities: np.ndarray, targets: np.ndarray) -> float:
        return -float(np.nanmean(np.log(np.abs(1 - targets - probabilities).clip(1e-7)), dtype=np.float64))

    def frame_targets(self, clip: Labelled, frames: Frames) -> np.ndarray:
        """Where a list has a row for every n-th frame, each row holds until the next."""
        targets, rows = super().frame_targets(clip, frames), [frames.within(mark) for mark in clip.marks]
        if len(rows) < _FEWEST_SAMPLES or any(row.start is None or row.stop - row.start > 1 for row in rows):
            return targets
        listed = np.unique([row.start for row in rows if row.stop > row.start])
        gaps = np.diff(listed)
        if len(listed) < _FEWEST_SAMPLES or np.ptp(gaps) > 1 or listed[-1] - listed[0] < len(targets) / 2:
            return targets
        every = np.arange(len(targets))
        before = listed[(listed.searchsorted(every, "right") - 1).clip(0)]
        return targets[np.where(np.abs(every - before) < gaps.max(), before, every)]

    def of_seen(self, targets: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """An event that falls between two seen frames goes to the earlier, or it would be lost."""
        seen = targets[positions]
        for k in self.columns:
            spans = events.runs(targets[:, k] > 0)
            following, ending = positions.searchsorted(spans.T)
            for first, place in zip(spans[following == ending, 0], following[following == ending] - 1):
                seen[place] = targets[first]
        return seen

    def occurring(self, targets: np.ndarray) -> np.ndarray:
        return np.count_nonzero(targets[:, self.columns] > 0, axis=0) > 0

    def check_splits(self, targets: Mapping[str, np.ndarray]) -> list[str]:
        warnings = super().check_splits(targets)
        for split, outcome in (("train", "cannot be learnt"), ("val", "is never validated")):
            absent = [self.names[k] for k, found in zip(self.columns, self.occurring(targets[split])) if not found]
            if absent and len(targets[split]):
                warnings.append(f"{some(absent)} never occurs in the {split} split, so it {outcome}.")
        return warnings

    def label_weights(self, balanced: np.ndarray) -> np.ndarray:
        given = self.config.train.class_weights
        if isinstance(given, str):
            return balanced if given == "balanced" else np.ones(len(self.names))
        if len(given) != len(self.names):
            raise JaxtdError(f"train.class_weights needs a weight for each of {some(self.names, 10)}.")
        return np.array(given)

    def score(self, outputs: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> LabelScores:
        probabilities = self.probabilities(outputs).mean(0)
        decided, ap, f1 = self.decided(probabilities), {}, {}
        for k in self.columns:
            known = np.isfinite(targets[:, k])
            true = targets[known, k] > 0.5
            ap[self.names[k]] = label_scores.average_precision(probabilities[known, k], true)
            f1[self.names[k]] = label_scores.f1(decided[known, k], true)
        loss, means = self.mean_loss(probabilities, targets), (mean_of_known(ap), mean_of_known(f1))
        scores = LabelScores(len(scored), loss, list(self.names), *means, ap, f1, scored, targets, probabilities)
        if not self.per_frame:
            return scores
        tallies = {
            self.names[k]: events.tally(self._rules(k, scored).spans(evidence), true)
            for k, evidence, true in self._tracks(probabilities, targets, scored)
        }
        return EventScores(
            **vars(scores),
            frames=len(targets),
            frame_f1=scores.macro_f1,
            event_f1=Tally(*map(sum, zip(*tallies.values()))).f1,
            event_f1_by_label={name: tally.f1 for name, tally in tallies.items()},
        )

    def activated(self, scores: LabelScores) -> np.ndarray:
        return scores.probabilities

    def outputs_for(self, activated: np.ndarray) -> np.ndarray:
        return special.logit(activated.astype(np.float64)).clip(-100, 100)

    def settled(self, activated: np.ndarray, scored: Sequence[Scored]) -> np.ndarray:
        """For frames: 1 within each event, and 0 elsewhere."""
        if not self.per_frame:
            return activated
        painted = np.zeros_like(activated)
        for one, rows in zip(scored, rows_of(scored)):
            for first, after, label, _ in self.events(activated[rows], one.path):
                painted[rows][first:after, self.names.index(label)] = 1
        painted[:, : self.columns.start] = ~painted.any(1, keepdims=True)  # the background, if there is one
        return painted

    def occurrences(self, targets: np.ndarray) -> dict[str, int]:
        present = {self.names[k]: targets[:, k] > 0.5 for k in self.columns}
        return {name: len(events.runs(row)) if self.per_frame else int(row.sum()) for name, row in present.items()}

    def mistakes(self, scores: LabelScores) -> list[Mistake]:
        true, said = scores.targets, scores.probabilities
        errors = np.nan_to_num(np.abs(true - said)).max(1)
        return [
            Mistake(clip, self._listed(true[row]), self._listed(said[row]), float(errors[row]), frame)
            for clip, row, frame in self.worst(np.where(errors > 0.5, errors, 0), scores.scored)
            if errors[row] > 0.5 and self._listed(true[row]) != self._listed(said[row])
        ]

    def _listed(self, row: np.ndarray) -> str:
        return ", ".join(itertools.compress(self.names, self.decided(row[None])[0])) or "nothing"

    @property
    def is_tuned(self) -> bool:
        return self.per_frame

    def tune(self, activated: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> Learnt:
        tracks = self._tracks(activated, targets, scored)
        return {self.names[k]: events.best_rule(evidence, true) for k, evidence, true in tracks}

    def events(self, activated: np.ndarray, path: str = "") -> list[tuple[int, int, str, float]]:
        evidence = self.evidence(activated)
        return sorted(
            (first, after, self.names[k], float(activated[first:after, k].mean()))
            for k in self.columns
            for first, after in self._rule(k, path).spans(evidence[:, k]).tolist()
        )

    def describe(self) -> JsonObject:
        rules = {self.names[k]: self._rule(k)._asdict() for k in self.columns}
        return super().describe() | ({"events": rules} if self.per_frame else {})

    def evidence(self, probabilities: np.ndarray) -> np.ndarray:
        """What the thresholds apply to."""
        return probabilities

    def _rule(self, column: int, path: str = "") -> Rule:
        threshold, shortest = self.learnt_without.get(path, self.learnt).get(self.names[column], Rule())
        return Rule(threshold, int(shortest))

    def _rules(self, column: int, scored: Sequence[Scored]) -> Rules:
        """For the rows of `_tracks`."""
        each = np.array([self._rule(column, one.path) for one in scored])
        return Rules(*each.repeat([len(one.frames.numbers) + 1 for one in scored if one.frames], 0).T)

    def _tracks(
        self, activated: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]
    ) -> list[tuple[int, np.ndarray, Spans]]:
        """For each label, its evidence over all recordings and its true events."""
        lengths = [len(one.frames.numbers) for one in scored if one.frames]
        known = np.where(np.isfinite(targets), self.evidence(activated), np.nan)
        evidence, targets = events.apart(known, lengths), events.apart(targets, lengths)
        return [(k, evidence[:, k], events.runs(targets[:, k] > 0.5)) for k in self.columns]

    def scores_in_words(self, scores: LabelScores) -> str:
        columns, means = {"AP": scores.ap, "F1": scores.f1}, f"macro-F1 {shown(scores.macro_f1, '.3f')}"
        if isinstance(scores, EventScores):
            columns = {"frame AP": scores.ap, "frame F1": scores.f1, "event F1": scores.event_f1_by_label}
            means = f"frame F1 {shown(scores.frame_f1, '.3f')} on {counted(scores.frames, 'frame')}"
        headline = f"{self.headline(self.scores_to_json(scores))}, {means}, loss {scores.loss:.4f}"
        return f"{headline}\n\n{by_name_in_words('label', columns)}"

    def scores_to_table(self, scores: LabelScores) -> Table:
        return self.table(scores.scored, scores.targets, scores.probabilities, "p({})")

    def figures(self, scores: LabelScores) -> list[Figure]:
        curves = {}
        for k in self.columns:
            known = np.isfinite(scores.targets[:, k])
            if (true := scores.targets[known, k] > 0.5).any():
                curves[self.names[k]] = label_scores.precision_recall(scores.probabilities[known, k], true)[::-1]
        found = [figures.lines("Precision against recall", "recall", curves)]
        for path, frames, rows in figures.recordings(scores.scored):
            true_spans = [
                (first, after, self.names[k])
                for k in self.columns
                for first, after in events.runs(scores.targets[rows, k] > 0.5).tolist()
            ]
            predicted = [event[:3] for event in self.events(scores.probabilities[rows], path)]
            names = [self.names[k] for k in self.columns]
            found.append(figures.timeline(path, frames, names, {"true": true_spans, "predicted": predicted}))
        return found


class Multilabel(Presence[Labels]):
    @classmethod
    def wanted(cls, config: Config) -> Wanted:
        return super().wanted(config)._replace(several=True)

    def painted(self, marks: Sequence[Mark], frames: Frames) -> np.ndarray:
        """Marks that say "absent" come from a column for each label, and then a label without one is unknown."""
        unnamed = set(self.names) - {mark.name for mark in marks} if any(mark.value == 0 for mark in marks) else ()
        return super().painted([*marks, *(Mark(name, np.nan) for name in unnamed)], frames)

    def objective(self, training_targets: np.ndarray) -> MeanOverKnown:
        import optax

        share = np.nanmean(training_targets.reshape(-1, len(self.names)), 0).clip(1e-3, 1 - 1e-3)
        weights = self.label_weights((1 - share) / share).astype(np.float32)  # of a label's presence

        def each(outputs: Array, targets: Array) -> Array:
            smoothed = targets + self.config.train.label_smoothing * (0.5 - targets)
            return optax.sigmoid_binary_cross_entropy(outputs, smoothed) * (1 + (weights - 1) * targets)

        return MeanOverKnown(each, self.config.train.loss)

    def activate(self, outputs: Array) -> Array:
        import jax

        return jax.nn.sigmoid(outputs)

    def pooled(self, outputs: np.ndarray) -> np.ndarray:
        """A label applies to a clip if it does to any part of it."""
        return outputs.max(0)

    def conviction(self, outputs: Array) -> Array:
        return strongest(outputs)

    def describe(self) -> JsonObject:
        return super().describe() | {"activation": "sigmoid"}

    def prediction(self, activated: np.ndarray) -> Labels:
        probabilities = dict(zip(self.names, activated.tolist()))
        return Labels([name for name, p in probabilities.items() if p >= 0.5], probabilities)

    def prediction_to_json(self, prediction: Labels) -> JsonObject:
        return {"labels": prediction.labels, "probabilities": prediction.probabilities}

    def prediction_to_cells(self, prediction: Labels) -> dict[str, object]:
        shares = {f"p({name})": f"{p:.6g}" for name, p in prediction.probabilities.items()}
        return {"labels": ";".join(prediction.labels), **shares}

    def prediction_in_words(self, prediction: Labels) -> str:
        return ", ".join(f"{name} ({prediction.probabilities[name]:.1%})" for name in prediction.labels) or "no label"
