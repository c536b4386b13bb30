"""What every task provides. Nothing outside this package asks which kind it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Shaped

from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, counted
from jaxtd.runs.fileio import JsonObject
from jaxtd.runs.record import Learnt
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.figures import Figure
from jaxtd.tasks.marks import Frames, Labelled, Scored, Wanted
from jaxtd.tasks.tables import Tabled

if TYPE_CHECKING:
    from jax import Array

Scores = TypeVar("Scores")  # what `evaluate` returns
Answer = TypeVar("Answer")  # what `predict` returns
Table = list[list[object]]  # a header, then rows
PLACES = ("path", "frame", "time", "start", "end", "start_frame", "end_frame", "heatmap")  # predict's own columns


@dataclass(frozen=True, kw_only=True)
class Placed(Tabled):
    """Where in a recording a prediction lies. Times are in seconds, and None without timestamps."""

    # Of a window: its first and last frames.
    start: float | None = field(default=None, repr=False)
    end: float | None = field(default=None, repr=False)
    start_frame: int | None = field(default=None, repr=False)
    end_frame: int | None = field(default=None, repr=False)
    # Of a single frame.
    frame: int | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False)

    def _shows(self, field: Field[object]) -> bool:
        return getattr(self, field.name) is not None


class Measure(NamedTuple):
    """The score that a task is known by."""

    key: str  # in its scores' JSON, which also has `count` and `loss`
    title: str
    spec: str  # its format


class Mistake(NamedTuple):
    clip: int  # its place among those scored
    label: str
    predicted: str
    probability: float | None
    frame: int | None = None  # where each has a target: its place among the clip's


class Objective(ABC):
    """What training minimises. Its methods run on each device, for that device's clips."""

    @abstractmethod
    def losses(self, outputs: Float[Array, "clips ..."], targets: Shaped[Array, "clips ..."]) -> Float[Array, " clips"]:
        """For each clip."""

    def weights(self, targets: Shaped[Array, "clips ..."]) -> Float[Array, " clips"]:
        """Of the clips' losses, in their mean."""
        import jax.numpy as jnp

        return jnp.ones(len(targets))

    def metrics(self, outputs: Array, targets: Array) -> dict[str, Array]:
        """Means over the clips. Those that are single numbers are logged."""
        return {}

    def alarms(self, recent: Mapping[str, np.ndarray], steps: int) -> dict[str, str]:
        """Warnings by kind, from the means of the loss and the metrics over the last `steps`. Runs on the host."""
        return {}


@dataclass(frozen=True)
class Task(ABC, Generic[Scores, Answer]):
    config: Config
    names: tuple[str, ...]  # of the classes or targets
    learnt: Learnt = field(default_factory=dict)
    learnt_without: Mapping[str, Learnt] = field(default_factory=dict)  # by path: see `cross_fitted`
    measure_is_share: ClassVar[bool] = True  # from 0 to 1. Otherwise it is 1 minus a ratio of errors
    usual_answer: ClassVar[str] = "majority"  # what the mean of the training targets is called, as a baseline

    @classmethod
    def wanted(cls, config: Config) -> Wanted:
        return Wanted(per_frame=config.task.per_frame, columns=config.task.columns)

    @property
    def per_frame(self) -> bool:
        return self.config.task.per_frame

    @property
    @abstractmethod
    def measure(self) -> Measure: ...

    @classmethod
    @abstractmethod
    def names_in(
        cls, config: Config, clips: Sequence[Labelled], order: Callable[[set[str]], list[str]]
    ) -> tuple[str, ...]:
        """The names in a data set's labels, in the `order` that it gives. Refuses labels that do not fit."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The size of the head."""

    @abstractmethod
    def targets(self, clips: Sequence[Labelled]) -> Shaped[np.ndarray, "clips ..."]:
        """What the loss compares the outputs with."""

    def frame_targets(self, clip: Labelled, frames: Frames) -> Float[np.ndarray, "frames names"]:
        """With NaN for what is not known."""
        raise JaxtdError(f"task.kind {self.config.task.kind} has no answer for each frame. Unset task.per_frame.")

    def of_seen(self, targets: Float[np.ndarray, "frames names"], positions: np.ndarray) -> np.ndarray:
        """The targets of the frames that the model sees, at data.fps."""
        return targets[positions]

    def occurring(self, targets: Float[np.ndarray, "frames names"]) -> np.ndarray:
        """Which labels a window holds, so that training can dwell on rare ones."""
        return np.zeros(0, bool)

    def learn_from_training(self, targets: np.ndarray) -> Learnt:
        return {}

    @property
    def is_tuned(self) -> bool:
        """Whether `tune` has something to choose."""
        return False

    def tune(self, activated: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> Learnt:
        """What is chosen from a checkpoint's predictions, such as thresholds."""
        return {}

    def pooled(self, outputs: Float[np.ndarray, "windows outputs"]) -> Float[np.ndarray, " outputs"]:
        """The outputs for a clip that takes several windows."""
        return outputs.mean(0)

    def check_splits(self, targets: Mapping[str, np.ndarray]) -> list[str]:
        """Warnings about the targets of train, val and test. Refuses those that nothing can be learnt from."""
        return []

    @abstractmethod
    def objective(self, training_targets: np.ndarray) -> Objective: ...

    @abstractmethod
    def activate(self, outputs: Array) -> Array:
        """From the head's outputs to what a user reads, such as probabilities."""

    def conviction(self, outputs: Float[Array, "*frames outputs"]) -> Float[Array, "*frames"]:
        """How strongly the outputs give the answer that they give. A heat map shows what raises it."""
        return abs(outputs).sum(-1)

    @abstractmethod
    def score(
        self, outputs: Float[np.ndarray, "views rows ..."], targets: np.ndarray, scored: Sequence[Scored]
    ) -> Scores:
        """A row is a clip, or one of all the clips' frames."""

    @abstractmethod
    def activated(self, scores: Scores) -> Float[np.ndarray, "rows names"]:
        """What was predicted for the rows that were scored."""

    @abstractmethod
    def outputs_for(self, activated: Float[np.ndarray, "rows names"]) -> np.ndarray:
        """The inverse of `activate`, in NumPy, so that pooled predictions and baselines can be scored."""

    def ideal(self, targets: np.ndarray) -> Float[np.ndarray, "rows names"]:
        """What a perfect model would predict."""
        return targets

    def settled(self, activated: np.ndarray, scored: Sequence[Scored]) -> Float[np.ndarray, "rows names"]:
        """Predictions that have the same measure under a task that has learnt nothing, so that runs can be pooled."""
        return activated

    def measured(self, activated: np.ndarray, targets: np.ndarray, scored: Sequence[Scored]) -> float | None:
        """The measure alone. An interval takes it up to a hundred times."""
        return self.scores_to_json(self.score(self.outputs_for(activated)[None], targets, scored))[self.measure.key]

    def occurrences(self, targets: np.ndarray) -> dict[str, int]:
        """How many examples of each label these rows hold."""
        return {}

    @abstractmethod
    def scores_to_json(self, scores: Scores) -> JsonObject: ...

    @abstractmethod
    def scores_to_table(self, scores: Scores) -> Table:
        """A row for each clip or frame."""

    def scores_in_words(self, scores: Scores) -> str:
        return self.headline(self.scores_to_json(scores))

    def headline(self, scores: JsonObject) -> str:
        key, title, spec = self.measure
        return f"{title} {shown(scores[key], spec)} on {counted(scores['count'], 'clip')}"

    def rank(self, scores: JsonObject) -> tuple[float, ...]:
        """The checkpoint with the highest is the best."""
        return scores[self.measure.key] or 0, -scores["loss"]

    def mistakes(self, scores: Scores) -> list[Mistake]:
        """The worst first."""
        return []

    def figures(self, scores: Scores) -> list[Figure]:
        return []

    def events(self, activated: Float[np.ndarray, "frames names"]) -> list[tuple[int, int, str, float]]:
        """In order: each one's first frame, the frame after its last, its label and its score."""
        raise JaxtdError(f"A run of task.kind {self.config.task.kind} predicts no events, since it has no labels.")

    def describe(self) -> JsonObject:
        """For an export: how its outputs are to be read."""
        return {"kind": self.config.task.kind, "per_frame": self.per_frame}

    @abstractmethod
    def prediction(self, activated: np.ndarray) -> Answer: ...

    @abstractmethod
    def prediction_to_json(self, prediction: Answer) -> JsonObject: ...

    @abstractmethod
    def prediction_to_cells(self, prediction: Answer) -> dict[str, object]:
        """By the headers of a CSV."""

    def prediction_in_words(self, prediction: Answer) -> str:
        return ", ".join(f"{header} {cell}" for header, cell in self.prediction_to_cells(prediction).items())


def checked_losses(losses: Array, clips: int) -> Float[Array, " clips"]:
    """What a user's own loss returned."""
    import jax.numpy as jnp

    if jnp.shape(losses) not in ((clips,), (clips, 1)):
        raise JaxtdError(
            f"train.loss returned shape {jnp.shape(losses)}, but must return a loss for each of {clips} clips."
        )
    return losses.reshape(clips)


AnyTask = Task[Any, Any]  # callers only hand a task's scores and answers back to it, or on to the user
