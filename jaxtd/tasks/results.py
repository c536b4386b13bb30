"""What all scores and predictions share: their forms as JSON and as words."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.annotations.targets import FrameTimes
from jaxtd.errors import counted
from jaxtd.runtime.notebook import HtmlTables
from jaxtd.runtime.terminal import aligned, shown
from jaxtd.tasks.given_labels import GivenLabel

ByName = dict[str, float | None]  # a number for each label or target; None where it is undefined or unknown
Name = TypeVar("Name", bound=GivenLabel)
NOT_MEASURED = f"{NOT_KNOWN} (not measured)"


class Metric(NamedTuple):
    """The score that a task is known by."""

    key: str  # in its scores' JSON
    title: str
    spec: str  # its format
    is_share: bool = True  # from 0 to 1. Otherwise it is 1 minus a ratio of errors
    baseline: str = "majority"  # what the mean of the training targets is called
    definition: str = ""  # for a paper's methods
    # `Task` fills these in from its config.
    noun: str = "clip"  # what is scored
    row: str = "clip"  # what has a target
    batched: str = "clips"  # what a batch holds, and a speed counts

    def headline(self, score: float | None, clips: int) -> str:
        return f"{self.title} {shown(score, self.spec)} on {counted(clips, self.noun)}"

    def of(self, scores: "Scores") -> float | None:
        return getattr(scores, self.key)

    def headline_of(self, scores: "Scores") -> str:
        return self.headline(self.of(scores), scores.count)


class Original(NamedTuple):
    """All of a recording's own frames, with their targets."""

    frames: FrameTimes
    targets: np.ndarray


class ScoredClip(NamedTuple):
    path: str
    frames: FrameTimes | None = None  # where each has a target
    original: Original | None = None  # where those are at another rate than the recording's

    def last_seen(self) -> np.ndarray | slice:
        """For each of the recording's own frames, the row that answers for it: the last that the model saw."""
        if not (self.frames and self.original):
            return slice(None)
        return self.frames.numbers.searchsorted(self.original.frames.numbers, "right") - 1


def rows_of(clips: Sequence[ScoredClip]) -> list[slice]:
    """Each clip's, among the rows of all. A row is a clip, or one of its frames."""
    ends = np.cumsum([len(clip.frames.numbers) if clip.frames else 1 for clip in clips]).tolist()
    return list(map(slice, [0, *ends], ends))


def on_own_frames(answers: np.ndarray, clips: Sequence[ScoredClip]) -> list[np.ndarray]:
    """For each recording, an answer for each of its own frames."""
    return [answers[rows][clip.last_seen()] for clip, rows in zip(clips, rows_of(clips))]


def own_targets(targets: np.ndarray, clips: Sequence[ScoredClip]) -> list[np.ndarray]:
    """For each recording, those of its own frames."""
    return [clip.original.targets if clip.original else targets[rows] for clip, rows in zip(clips, rows_of(clips))]


@dataclass(frozen=True)
class Scores(HtmlTables):
    """Of clips, or of their frames. A score that they leave undefined is None."""

    count: int  # clips
    loss: float

    def to_json(self) -> dict[str, object]:
        """Without the fields that hold something for each clip, which are declared with `compare=False`."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.compare}

    def in_words(self, metric: Metric) -> str:
        return f"{metric.headline_of(self)}, loss {self.loss:.4f}"


@dataclass(frozen=True, kw_only=True)
class BasePrediction(HtmlTables):
    """Where in a recording a prediction lies. Times are in seconds, and None without timestamps."""

    # Of a window: its first and last frames.
    start: float | None = field(default=None, repr=False)
    end: float | None = field(default=None, repr=False)
    start_frame: int | None = field(default=None, repr=False)
    end_frame: int | None = field(default=None, repr=False)
    # Of a single frame.
    frame: int | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False)
    subject: str | None = field(default=None, repr=False)  # the animal, from a run that answers for each

    def _shows(self, field: dataclasses.Field[object]) -> bool:
        return getattr(self, field.name) is not None

    def to_json(self) -> dict[str, object]:
        """What was predicted, without where."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.repr}

    def to_cells(self) -> dict[str, object]:
        """By the headers of a CSV."""
        return self.to_json()

    def in_words(self) -> str:
        return ", ".join(f"{header} {cell}" for header, cell in self.to_cells().items())


def by_name(names: Sequence[Name], predicted: np.ndarray) -> dict[Name, float | None]:
    return {name: None if math.isnan(value) else value for name, value in zip(names, predicted.tolist())}


def probability_cells(probabilities: Mapping[GivenLabel, float | None]) -> dict[str, object]:
    return {f"p({name})": None if p is None else f"{p:.6g}" for name, p in probabilities.items()}


def mean_of_known(values: Mapping[str, float | None]) -> float | None:
    known = [value for value in values.values() if value is not None]
    return float(np.mean(known)) if known else None


def by_name_in_words(title: str, columns: Mapping[str, Mapping[str, float | None]]) -> str:
    names = list(next(iter(columns.values())))
    rows = [
        (title, *columns),
        *((name, *(shown(column[name], ".4g") for column in columns.values())) for name in names),
    ]
    return "\n".join(aligned(rows, are_figures=True))
