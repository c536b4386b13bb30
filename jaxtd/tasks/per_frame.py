"""One class, or several labels, for each frame. Their frames make events."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.metrics import EventCounts
from jaxtd.annotations.segmentation import SegmentScores
from jaxtd.annotations.table import BACKGROUND
from jaxtd.errors import counted
from jaxtd.runs.record import Learnt
from jaxtd.runtime.terminal import shown
from jaxtd.tasks import viterbi
from jaxtd.tasks.classify import Prediction
from jaxtd.tasks.frames_to_events import TRANSITIONS, EventDecoder, true_classes
from jaxtd.tasks.losses import MeanOverKnown, Outputs, class_weights, log_probabilities, safe_log
from jaxtd.tasks.multilabel import LabelScores, Multilabel, binary_loss, f1_by_label, label_scores, strongest
from jaxtd.tasks.results import ByName, Metric, ScoredClip, by_name_in_words, mean_of_known, on_own_frames, own_targets
from jaxtd.tasks.task import Task

if TYPE_CHECKING:
    from jax import Array

EVENT_F1 = Metric(
    "event_f1",
    "event F1",
    ".3f",
    definition="the harmonic mean of the precision and the recall of bouts, where a predicted bout is right if it "
    "overlaps a labelled one by at least half of their union",
)


@dataclass(frozen=True)
class EventScores(LabelScores):
    frames: int  # that are known
    frame_f1: float | None
    event_f1: float | None  # over the events of all labels
    event_f1_by_label: ByName

    def in_words(self, metric: Metric) -> str:
        frames = f"frame F1 {shown(self.frame_f1, '.3f')} on {counted(self.frames, 'frame')}"
        table = by_name_in_words(
            "label", {"frame AP": self.ap, "frame F1": self.f1, "event F1": self.event_f1_by_label}
        )
        segments = f"\n{self.segments_in_words()}" if isinstance(self, SegmentScores) else ""
        return f"{metric.headline_of(self)}, {frames}, loss {self.loss:.4f}{segments}\n\n{table}"


@dataclass(frozen=True)
class ClassScores(SegmentScores, EventScores):
    """Where a frame has one class."""


class FrameLabels(Multilabel):
    metric = EVENT_F1

    def loss(self, training_targets: np.ndarray) -> MeanOverKnown:
        import jax

        return dataclasses.replace(super().loss(training_targets), frame_logs=jax.nn.log_sigmoid)

    @property
    def decoder(self) -> EventDecoder:
        return EventDecoder(self.names, self.labels, False, self.learnt, self.learnt_without)

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> EventScores:
        present = self.present(predicted, clips)
        return _event_scores(self, predicted, present, targets, clips, binary_loss(predicted, targets))


class FrameClasses(Task):
    """What no row covers is background, if that is the first name, and otherwise unknown."""

    metric = EVENT_F1
    activation = "softmax"

    @classmethod
    def names_for(cls, names: Sequence[str], clips: Sequence[Clip]) -> tuple[str, ...]:
        return BACKGROUND, *(name for name in super().names_for(names, clips) if name != BACKGROUND)

    def without_gaps(self, clips: Sequence[Clip]) -> Task:
        is_labelled = any(value.name == BACKGROUND for clip in clips for value in clip.values)
        return self if is_labelled or len(self.names) < 3 else dataclasses.replace(self, names=self.names[1:])

    @property
    def labels(self) -> range:
        return range(self.names[0] == BACKGROUND, len(self.names))

    def targets(self, annotated: np.ndarray) -> np.ndarray:
        present = annotated[:, self.labels] > 0
        shared = present.sum(1) > 1  # as when two rows are rounded to one frame
        unknown = shared | (np.isnan(annotated).any(1) & ~(annotated > 0).any(1))
        if self.labels.start:
            present = np.column_stack([~present.any(1), present])
        return np.where((unknown | ~present.any(1))[:, None], np.nan, present).astype(np.float32)

    def learn(self, training_targets: np.ndarray) -> Learnt:
        return {TRANSITIONS: viterbi.transitions(training_targets).ravel().tolist()}

    def loss(self, training_targets: np.ndarray) -> MeanOverKnown:
        import jax
        import optax

        share = np.nanmean(training_targets.reshape(-1, len(self.names)), 0)
        weights = class_weights(self.config, self.names, 1 / share.clip(1e-4))
        # Scaled so that the mean over a frame's outputs is its cross-entropy.
        scale = (len(self.names) * weights / (share @ weights)).astype(np.float32)

        def each(outputs: Array, true: Array) -> Array:
            smoothed = optax.smooth_labels(true, self.config.train.label_smoothing)
            return -(scale * true).sum(-1, keepdims=True) * smoothed * jax.nn.log_softmax(outputs)

        return MeanOverKnown(each, self.config.train.loss, frame_logs=jax.nn.log_softmax)

    def activate(self, outputs: Outputs) -> Outputs:
        if isinstance(outputs, np.ndarray):
            return np.exp(log_probabilities(outputs))
        import jax

        return jax.nn.softmax(outputs)

    def outputs_for(self, predicted: Outputs) -> Outputs:
        return safe_log(predicted)

    def saliency_target(self, outputs: Array) -> Array:
        if not self.labels.start:
            return outputs.max(-1) - outputs.mean(-1)
        return strongest(outputs[..., 1:].max(-1, keepdims=True) - outputs[..., :1])

    @property
    def decoder(self) -> EventDecoder:
        return EventDecoder(self.names, self.labels, True, self.learnt, self.learnt_without)

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> ClassScores:
        loss = -float(np.nanmean((targets * np.log(predicted.clip(1e-30))).sum(1), dtype=np.float64))
        present = self.present(predicted, clips)
        events = _event_scores(self, predicted, present, targets, clips, loss)
        segments = self.decoder.segment_scores(present.argmax(1), true_classes(targets, clips), clips)
        return ClassScores(**vars(events), **vars(segments))

    def prediction(self, predicted: np.ndarray) -> Prediction:
        return Prediction.of(self.given_names, predicted)


def _event_scores(
    task: FrameLabels | FrameClasses,
    predicted: np.ndarray,
    present: np.ndarray,
    targets: np.ndarray,
    clips: Sequence[ScoredClip],
    loss: float,
) -> EventScores:
    """Frame F1 is that of the events, over each recording's own frames, like the confusion and the recall."""
    f1 = f1_by_label(task, np.concatenate(on_own_frames(present, clips)), np.concatenate(own_targets(targets, clips)))
    counts = task.decoder.counts(predicted, targets, clips)
    return EventScores(
        **vars(label_scores(task, predicted, targets, len(clips), loss, f1)),
        frames=int(np.isfinite(targets).any(1).sum()),
        frame_f1=mean_of_known(f1),
        event_f1=EventCounts.total(counts).f1,
        event_f1_by_label={name: EventCounts.total(counts[:, place]).f1 for place, name in enumerate(f1)},
    )
