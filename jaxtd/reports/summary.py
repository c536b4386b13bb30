"""What a finished run says of itself: summary.json, and the same in words."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

import msgspec

from jaxtd.annotations.segmentation import SegmentScores
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.profiling import verdict
from jaxtd.profiling.history import CardLoad, Load, card_in_words
from jaxtd.profiling.verdict import Verdict
from jaxtd.reports import answer_in_words
from jaxtd.reports.answer import Answer
from jaxtd.reports.choice import Choice
from jaxtd.reports.learning import SPLITS, Learning
from jaxtd.runs.directory import Run
from jaxtd.runs.fileio import to_json
from jaxtd.runs.record import FORMAT
from jaxtd.tasks.results import Metric
from jaxtd.tasks.task import Task


class SummaryDict(TypedDict, total=False):
    """A `Summary` as summary.json holds it, and as `fit` returns it. An earlier version's may lack some keys."""

    format: int
    workdir: str
    parameters: int
    trained_parameters: int | None
    devices: int
    device_kind: str
    precision: str
    steps: int
    scored_step: int | None
    best_step: int | None
    validations_since_best: int
    stopped_early: bool
    val: dict[str, object] | None
    test: dict[str, object]
    test_groups: list[str] | None
    clips_per_second: float | None
    tflops: float | None
    model_flop_utilisation: float | None
    verdict: dict[str, object]
    learning: dict[str, object] | None
    answer: dict[str, object] | None
    search: dict[str, object] | None
    wall_seconds: float
    time: dict[str, float]
    gpus: Load | None
    warnings: list[str]


def as_stored(run: Run) -> SummaryDict:
    return cast(SummaryDict, run.summary() or {})


def headline(metric: Metric, scores: Mapping[str, object]) -> str:
    """Of a summary's `val` or `test`."""
    return metric.headline(_number(scores[metric.key]), msgspec.convert(scores["count"], int))


def segments_of(scores: Mapping[str, object] | None) -> SegmentScores | None:
    """Of a summary's `val` or `test`. Only a task that gives each frame one class has them."""
    return msgspec.convert(scores, SegmentScores) if scores and "segment_f1" in scores else None


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


@dataclass(frozen=True, kw_only=True)
class Summary:
    workdir: str
    parameters: int
    trained_parameters: int | None = None  # a run of format 1 does not say
    devices: int
    device_kind: str
    precision: str
    steps: int
    scored_step: int | None = None  # of the checkpoint that `val` and `test` are for, if not the last
    best_step: int | None = None
    validations_since_best: int = 0
    stopped_early: bool = False
    val: dict[str, object] | None = None  # the task's scores, whose names depend on it
    test: dict[str, object] | None = None
    test_groups: list[str] | None = None  # that its fold held out
    clips_per_second: float | None = None
    tflops: float | None = None
    model_flop_utilisation: float | None = None
    verdict: Verdict
    learning: Learning | None = None  # an earlier version's run has none
    answer: Answer | None = None  # a member of an ensemble has none
    search: Choice | None = None  # how the recipe was chosen, if it was
    wall_seconds: float
    time: dict[str, float]
    gpus: Load | None
    warnings: list[str]

    @classmethod
    def of(cls, run: Run) -> "Summary | None":
        """None until the run has finished."""
        try:
            return msgspec.convert(run.summary(), cls | None)  # type: ignore[arg-type]
        except msgspec.ValidationError as error:
            raise JaxtdError(f"The summary.json of {run} is damaged ({error}). Restore it, or delete it.") from error

    def to_json(self) -> SummaryDict:
        fields = dataclasses.asdict(self)
        if self.test is None:
            del fields["test"]
        return json.loads(to_json({"format": FORMAT, **fields}))  # as it reads back: lists, and null for NaN

    def with_time_of(self, others: Sequence["Summary"], more: Mapping[str, float], wall: float) -> "Summary":
        """For a command that also made `others`, and spent `more` seconds by stage."""
        every = (self, *others)
        rest = max(wall - sum(more.values()) - sum(each.wall_seconds for each in every), 0)
        stages = {stage: sum(each.verdict.stages.get(stage, 0) for each in every) for stage in verdict.CLOCK_KEYS}
        time = {key: sum(each.time[key] for each in every) for key in self.time}
        for stage, seconds in [*more.items(), ("start-up", rest)]:
            stages[stage] += seconds
            time[verdict.CLOCK_KEYS[stage]] += seconds
        judged = dataclasses.replace(self.verdict, stages=stages, largest=max(stages, key=stages.__getitem__))
        return dataclasses.replace(self, verdict=judged, time=time, wall_seconds=sum(time.values()))

    def measured(self, measure: str) -> float | None:
        """`clips_per_second`, or a split's score such as `val_accuracy`."""
        if measure == "clips_per_second":
            return self.clips_per_second
        split, _, score = measure.partition("_")
        scores = self.test if split == "test" else self.val
        return _number(scores.get(score)) if scores else None

    def cards(self) -> list[CardLoad]:
        return self.gpus["cards"] if self.gpus else []

    def in_words(self, task: Task, run: Run) -> str:
        lines = [f"Stopped early: no better validation since step {self.best_step}."] if self.stopped_early else []
        lines += self.search.explanation if self.search else []
        if self.search and self.learning and (crossed := self.learning.scores.get("val")):
            lines.append(crossed.expectation_in_words(task, len(self.search.scored) > 1))
        for split, scores in (("val", None if self.search else self.val), ("test", self.test)):
            if scores:
                lines += self._scores_in_words(task, split, scores)
        lines += [f"  held out: {some(self.test_groups, 20)}"] if self.test_groups else []
        spent = ", ".join(f"{key} {seconds:.1f}" for key, seconds in self.time.items() if seconds >= 0.05)
        lines.append(f"{self.wall_seconds:.1f} s on {counted(self.devices, 'device')}")
        lines.append(verdict.stages_in_words(self.verdict) or f"time: {spent}")
        if self.tflops:
            share = f"; model FLOP utilisation {self.model_flop_utilisation:.0%}" if self.model_flop_utilisation else ""
            lines.append(f"{self.tflops:.3g} TFLOP/s{share}")
        lines += map(card_in_words, self.cards())
        lines += self.learning.in_words(task) if self.learning else []
        lines += ["", *answer_in_words.for_terminal(self.answer, task.metric.noun), ""] if self.answer else []
        lines.append(verdict.in_words(self.verdict, self.clips_per_second, task.metric.batched))
        return "\n".join([*lines, f"report: {run}/{run.report.name}"])

    def _scores_in_words(self, task: Task, split: str, scores: Mapping[str, object]) -> Iterator[str]:
        at = f", at step {self.scored_step or self.steps:,}" if self.steps and not self.search else ""
        yield f"{SPLITS[split]} {headline(task.metric, scores)}{at}"
        if segments := segments_of(scores):
            yield f"  {segments.segments_in_words()}"
        if self.learning and (held := self.learning.scores.get(split)):
            yield f"  {held.context_in_words(task)}"
