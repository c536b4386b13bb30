"""One class, or several labels, for each frame. Their frames make events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.metrics import EventCounts
from jaxtd.annotations.table import BACKGROUND
from jaxtd.errors import JaxtdError, counted
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.classify import Prediction
from jaxtd.tasks.frames_to_events import EventDecoder
from jaxtd.tasks.losses import MeanOverKnown, Outputs, class_weights, log_probabilities
from jaxtd.tasks.multilabel import LabelScores, Multilabel, label_scores, strongest
from jaxtd.tasks.results import ByName, Metric, ScoredClip, by_name_in_words
from jaxtd.tasks.task import Task

if TYPE_CHECKING:
    from jax import Array

EVENT_F1 = Metric("event_f1", "event F1", ".3f")


@dataclass(frozen=True)
class EventScores(LabelScores):
    frames: int  # that are known
    frame_f1: float | None
    event_f1: float | None  # over the events of all labels
    event_f1_by_label: ByName

    @classmethod
    def of(cls, by_frame: LabelScores, decoder: EventDecoder, clips: Sequence[ScoredClip]) -> EventScores:
        counts = decoder.match(by_frame.probabilities, by_frame.targets, clips)
        return cls(
            **vars(by_frame),
            frames=int(np.isfinite(by_frame.targets).any(1).sum()),
            frame_f1=by_frame.macro_f1,
            event_f1=EventCounts(*map(sum, zip(*counts.values()))).f1,
            event_f1_by_label={name: each.f1 for name, each in counts.items()},
        )

    def in_words(self, metric: Metric) -> str:
        frames = f"frame F1 {shown(self.frame_f1, '.3f')} on {counted(self.frames, 'frame')}"
        table = by_name_in_words(
            "label", {"frame AP": self.ap, "frame F1": self.f1, "event F1": self.event_f1_by_label}
        )
        return f"{metric.headline(self.to_json())}, {frames}, loss {self.loss:.4f}\n\n{table}"


class FrameLabels(Multilabel):
    metric = EVENT_F1

    @property
    def decoder(self) -> EventDecoder:
        return EventDecoder(self.names, self.labels, False, self.learnt, self.learnt_without)

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> EventScores:
        return EventScores.of(super().score(predicted, targets, clips), self.decoder, clips)


class FrameClasses(Task):
    """What no row covers is background."""

    metric, activation = EVENT_F1, "softmax"

    @classmethod
    def names_for(cls, found: Sequence[str], clips: Sequence[Clip]) -> tuple[str, ...]:
        return BACKGROUND, *(name for name in super().names_for(found, clips) if name != BACKGROUND)

    @property
    def labels(self) -> range:
        return range(1, len(self.names))

    def targets(self, annotated: np.ndarray) -> np.ndarray:
        present = annotated[:, 1:] > 0
        shared = present.sum(1) > 1
        # People let one span end on the frame where the next begins. Such a frame is unknown; more is a contradiction.
        if len(twice := np.flatnonzero(shared[1:] & shared[:-1])):
            names = " and ".join(self.names[1 + k] for k in np.flatnonzero(present[twice[0]]))
            raise JaxtdError(
                f"frame {twice[0]:,} is marked as both {names}, but a frame has one class. For behaviours that "
                "overlap, use --task.kind multilabel."
            )
        unknown = shared | (np.isnan(annotated).any(1) & ~(annotated > 0).any(1))
        return np.where(unknown[:, None], np.nan, np.column_stack([~present.any(1), present])).astype(np.float32)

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

        return MeanOverKnown(each, self.config.train.loss)

    def activate(self, outputs: Outputs) -> Outputs:
        if isinstance(outputs, np.ndarray):
            return np.exp(log_probabilities(outputs))
        import jax

        return jax.nn.softmax(outputs)

    def saliency_target(self, outputs: Array) -> Array:
        return strongest(outputs[..., 1:].max(-1, keepdims=True) - outputs[..., :1])

    @property
    def decoder(self) -> EventDecoder:
        return EventDecoder(self.names, self.labels, True, self.learnt, self.learnt_without)

    def score(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> EventScores:
        loss = -float(np.nanmean((targets * np.log(predicted.clip(1e-30))).sum(1), dtype=np.float64))
        decided = predicted.argmax(1)[:, None] == np.arange(len(self.names))
        return EventScores.of(label_scores(self, predicted, decided, targets, len(clips), loss), self.decoder, clips)

    def prediction(self, predicted: np.ndarray) -> Prediction:
        return Prediction.of(self.names, predicted)
