"""The verdict on learning, as the summary stores it, and in words."""

import enum
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from jaxtd.annotations.metrics import Interval
from jaxtd.errors import counted
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.task import Task

SPLITS = {"train": "training", "val": "validation", "test": "test"}


class FindingKind(enum.StrEnum):
    LEAK = "leak"
    GAP = "gap"
    CHANCE = "chance"
    OVERFIT = "overfit"
    RARE_CLASS = "rare_class"


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    text: str  # the evidence, then what to change


@dataclass(frozen=True)
class Baselines:
    majority: float | None = None  # the score of always giving the training set's commonest class, or its mean
    thumbnail: float | None = None  # of giving the label of the training clip that looks most alike

    @classmethod
    def mean(cls, each: Sequence["Baselines"], clips: Sequence[int]) -> "Baselines":
        """Of folds, which count by their clips."""
        scores = np.ma.masked_invalid(np.array([astuple(one) for one in each], float))
        return cls(*np.ma.average(scores, 0, np.array(clips)).tolist())


@dataclass(frozen=True)
class Estimate:
    """A split's score, and what to hold it against."""

    score: float | None
    interval: Interval | None
    count: int
    groups: int
    baselines: Baselines = Baselines()

    def score_in_words(self, task: Task) -> str:
        return f"{shown(self.score, task.metric.spec)} ({interval_in_words(self.interval, task.metric.spec)})"

    def clips_in_words(self, task: Task) -> str:
        clips = counted(self.count, task.metric.noun)
        return clips if self.groups == self.count else f"{clips} of {counted(self.groups, 'group')}"

    def basis(self, task: Task) -> str:
        """What the interval resamples."""
        if self.groups == 1:
            return f"{task.metric.noun}s of one group"
        return counted(self.groups, task.metric.noun if self.groups == self.count else "group")

    def baselines_in_words(self, task: Task) -> str:
        majority, thumbnail = (shown(score, task.metric.spec) for score in astuple(self.baselines))
        return f"baselines: {task.metric.baseline} {majority}, {most_alike(task)} {thumbnail}"

    def expectation_in_words(self, task: Task, was_chosen: bool) -> str:
        """For a score over folds, each of which had the model that the others chose."""
        spec = task.metric.spec
        interval = f"a 95% interval of {interval_in_words(self.interval, spec)}"
        return (
            f"On new data, expect {task.metric.title} {shown(self.score, spec)}, with "
            f"{interval if self.interval else _too_few(task)}. That is from {self.clips_in_words(task)}"
            f"{', and allows for the choosing' if was_chosen else ''}; {self.baselines_in_words(task)}."
        )

    def context_in_words(self, task: Task) -> str:
        interval = f"95% interval {interval_in_words(self.interval, task.metric.spec)}, over {self.basis(task)}"
        return f"{interval if self.interval else _too_few(task)}; {self.baselines_in_words(task)}"


def most_alike(task: Task) -> str:
    """The name of the baseline that copies a label from training."""
    return f"most alike training {task.metric.row}"


def _too_few(task: Task) -> str:
    return f"too few {task.metric.noun}s for an interval"


@dataclass(frozen=True)
class Learning:
    scores: dict[str, Estimate]  # by held-out split
    baselines: Baselines  # those of the first
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)  # on which clips the checkpoint and the thresholds were chosen

    def has_finding(self, kind: FindingKind) -> bool:
        return any(finding.kind == kind for finding in self.findings)

    def is_mostly_right(self) -> bool:
        """Whether the last score is at least half way from the usual answer's to a perfect one."""
        if not self.scores or self.has_finding(FindingKind.CHANCE):
            return False
        held = list(self.scores.values())[-1]
        return (held.score or 0) >= (1 + max(held.baselines.majority or 0, 0)) / 2

    def all_clear(self, task: Task) -> str:
        """For a run without findings."""
        clips = f"{task.metric.noun}s"
        if not self.scores:
            return f"no {clips} were held out, so nothing shows what was learnt. Set --data.val_share, or --data.folds."
        if not all(estimate.interval for estimate in self.scores.values()):
            return f"a split holds too few {clips} to judge chance, a gap or overfitting. Use more, or --data.folds."
        return "no sign of a leak, a gap, chance, overfitting or a rare class."

    def in_words(self, task: Task) -> list[str]:
        findings = [f"learning, {finding.kind}: {finding.text}" for finding in self.findings]
        return [*self.notes, *(findings or [f"learning: {self.all_clear(task)}"])]


def known(score: float) -> float | None:
    return None if math.isnan(score) else score


def interval_in_words(interval: Interval | None, spec: str) -> str:
    if interval is None:
        return "no interval"
    # Two or three groups can put R²'s lower end astronomically far down.
    return (
        f"{interval.low:{spec}} to {interval.high:{spec}}"
        if interval.low > -10
        else f"far below 0 to {interval.high:{spec}}"
    )
