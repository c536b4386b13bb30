"""What every task provides: what a target is, its loss, and its scores."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import LabelType
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.runs.record import Learnt
from jaxtd.tasks.frames_to_events import EventDecoder
from jaxtd.tasks.given_labels import GivenLabel
from jaxtd.tasks.losses import Loss, Outputs
from jaxtd.tasks.results import BasePrediction, Metric, ScoredClip, Scores

if TYPE_CHECKING:
    from jax import Array


@dataclass(frozen=True)
class Task(ABC):
    config: Config
    names: tuple[str, ...]  # of the classes or targets
    learnt: Learnt = field(default_factory=dict)  # scales, or thresholds
    learnt_without: Mapping[str, Learnt] = field(default_factory=dict)  # by path: see `Predictions.cross_fitted`
    as_given: Mapping[str, GivenLabel] = field(default_factory=dict)  # what predictions say in place of a name
    takes: ClassVar[LabelType] = LabelType()
    metric: ClassVar[Metric]
    activation: ClassVar[str] = ""  # Exports record this as the name of `activate`.

    def __post_init__(self) -> None:
        metric = self.metric
        if self.config.task.per_frame:
            metric = metric._replace(noun="recording", batched="windows", row="frame")
        if self.config.data.per_animal is True:  # Several examples then come from one recording.
            metric = metric._replace(noun="animal")
        object.__setattr__(self, "metric", metric)

    @classmethod
    def names_for(cls, names: Sequence[str], clips: Sequence[Clip]) -> tuple[str, ...]:
        """From the names in the clips' annotations. Refuses labels that do not fit."""
        if not names:
            raise JaxtdError("No clip has a label. Name the list's columns to predict: --task.targets NAME,NAME.")
        return tuple(names)

    def without_gaps(self, clips: Sequence[Clip]) -> Task:
        """The task for labels that cover every frame."""
        return self

    @property
    def outputs(self) -> int:
        """The size of the last layer."""
        return len(self.names)

    @property
    def labels(self) -> range:
        """The places of the names that are labels to be found, unlike numbers and the background."""
        return range(0 if self.takes.numbers else len(self.names))

    @property
    def label_names(self) -> list[str]:
        return [self.names[place] for place in self.labels]

    @functools.cached_property
    def given_names(self) -> list[GivenLabel]:
        return [self.as_given.get(name, name) for name in self.names]

    @property
    def has_background(self) -> bool:
        """Whether a frame or a clip may have no label."""
        return bool(self.takes.several or self.labels.start)

    def targets(self, annotated: Float[np.ndarray, "rows names"]) -> Shaped[np.ndarray, "rows ..."]:
        """What the loss compares the outputs with, for a clip's one row or for its frames."""
        return annotated

    def learn(self, training_targets: np.ndarray) -> Learnt:
        return {}

    @abstractmethod
    def loss(self, training_targets: np.ndarray) -> Loss: ...

    @abstractmethod
    def activate(self, outputs: Outputs) -> Outputs:
        """From the last layer's outputs to predictions, such as probabilities.

        It must take NumPy's arrays too, since during training a computation on the devices would wait for the steps.
        """

    def outputs_for(self, predicted: Outputs) -> Outputs:
        """The reverse of `activate`."""
        raise JaxtdError(f"Models of task.kind {self.config.task.kind} cannot be averaged. Use one of them.")

    def pool(self, outputs: Float[np.ndarray, "parts outputs"]) -> Float[np.ndarray, " outputs"]:
        """The outputs for a clip, from those for its parts."""
        return outputs.mean(0)

    def saliency_target(self, outputs: Float[Array, "*frames outputs"]) -> Float[Array, "*frames"]:
        """How strongly the outputs give the answer that they give. A heat map shows what raises it."""
        return abs(outputs).sum(-1)

    @property
    def decoder(self) -> EventDecoder | None:
        """For a task whose frames make events."""
        return None

    def decided(self, predicted: Float[np.ndarray, "rows names"]) -> Bool[np.ndarray, "rows names"]:
        """The labels of each row by itself: its likeliest, or where several may apply, all that are likely."""
        if self.takes.several:
            return predicted >= 0.5
        return predicted.argmax(1)[:, None] == np.arange(len(self.names))

    def present(
        self, predicted: Float[np.ndarray, "rows names"], clips: Sequence[ScoredClip]
    ) -> Bool[np.ndarray, "rows names"]:
        """The labels that a user gets for each row. Those of frames come from the events."""
        return self.decoder.present(predicted, clips) if self.decoder else self.decided(predicted)

    @abstractmethod
    def score(
        self, predicted: Float[np.ndarray, "rows names"], targets: np.ndarray, clips: Sequence[ScoredClip]
    ) -> Scores:
        """A row is a clip, or one of all the clips' frames."""

    def metric_of(self, predicted: np.ndarray, targets: np.ndarray, clips: Sequence[ScoredClip]) -> float | None:
        """The metric alone. An interval takes it up to a hundred times."""
        return self.metric.of(self.score(predicted, targets, clips))

    @abstractmethod
    def prediction(self, predicted: Float[np.ndarray, " names"]) -> BasePrediction: ...
