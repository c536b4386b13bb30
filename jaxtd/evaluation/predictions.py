"""What was predicted for some clips, in the one form that every task can score again, in part or pooled."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxtd.annotations.targets import FrameTimes
from jaxtd.data import measured
from jaxtd.data.examples import Example, rows, verdicts
from jaxtd.evaluation import intervals
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.reports.learning import Baselines, Estimate, known
from jaxtd.runs.record import Learnt
from jaxtd.tasks.results import ScoredClip, Scores, rows_of
from jaxtd.tasks.task import Task

TUNING_FOLDS = 10


@dataclass(frozen=True)
class Predictions:
    """A row is a clip, or one of all the clips' frames."""

    predicted: Float[np.ndarray, "rows names"]  # probabilities, or numbers in their own units
    targets: Shaped[np.ndarray, "rows ..."]
    clips: Sequence[ScoredClip]
    groups: Shaped[np.ndarray, " clips"]
    unmeasured: Bool[np.ndarray, " rows"] | None = None  # None if all were measured. Their targets are unknown

    @classmethod
    def of(cls, examples: Sequence[Example], predicted: np.ndarray, groups: Mapping[str, str]) -> "Predictions":
        """`groups` are by the clips' names."""
        named = np.array([groups[example.clip.media.name] for example in examples])
        unmeasured = verdicts(examples) == measured.UNMEASURED
        scored = [example.scored() for example in examples]
        return cls(predicted, rows(examples), scored, named, unmeasured if unmeasured.any() else None)

    @functools.cached_property
    def answers(self) -> Float[np.ndarray, "rows names"]:
        """As `predict` gives them, with NaN where nothing was measured."""
        return self.predicted if self.unmeasured is None else measured.with_unknown(self.predicted, self.unmeasured)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """Each clip's number of rows."""
        return np.array([len(frames.numbers) if frames else 1 for _, frames, _ in self.clips])

    def with_predicted(self, predicted: np.ndarray) -> "Predictions":
        return dataclasses.replace(self, predicted=predicted)

    def of_clips(self, places: np.ndarray) -> "Predictions":
        ends, lengths = self.lengths.cumsum()[places], self.lengths[places]
        own = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
        clips = [self.clips[n] for n in places]
        unmeasured = None if self.unmeasured is None else self.unmeasured[own]
        return Predictions(self.predicted[own], self.targets[own], clips, self.groups[places], unmeasured)

    def scores(self, task: Task) -> Scores:
        return task.score(self.answers, self.targets, self.clips)

    def metric(self, task: Task) -> float:
        """NaN if the clips leave it undefined."""
        value = task.metric_of(self.answers, self.targets, self.clips)
        return np.nan if value is None else value

    def jackknife(self, task: Task) -> Jackknife:
        return intervals.jackknife(lambda places: self.of_clips(places).metric(task), self.groups)

    def jackknife_by_clip(self, task: Task) -> Jackknife:
        return intervals.jackknife(lambda places: self.of_clips(places).metric(task), np.arange(len(self.groups)))

    def tuned(self, task: Task) -> Learnt:
        return task.decoder.tune(self.answers, self.targets, self.clips) if task.decoder else {}

    def cross_fitted(self, task: Task) -> Task:
        """For scoring the clips that `task` was tuned on: each gets what the other groups alone would choose."""
        folds, without = intervals.units(self.groups) % TUNING_FOLDS, dict[str, Learnt]()
        for fold in np.unique(folds):
            learnt = {**task.learnt, **self.of_clips(np.flatnonzero(folds != fold)).tuned(task)}
            without |= {self.clips[place].path: learnt for place in np.flatnonzero(folds == fold).tolist()}
        return dataclasses.replace(task, learnt_without=without)

    def estimate(self, task: Task, baselines: Baselines = Baselines(), jackknife: Jackknife | None = None) -> Estimate:
        """The score with its interval."""
        jackknife = jackknife or self.jackknife(task)
        if task.metric.is_share:
            interval = jackknife.of_share(self.targets.size, int(intervals.units(self.groups).max()) + 1)
        else:
            interval = jackknife.of_explained()
        return Estimate(known(jackknife.score), interval, len(self.clips), len(set(self.groups)), baselines)

    def table(self, task: Task) -> list[list[object]]:
        """A header, then a row for each clip or frame."""
        names = task.names
        said = [f"predicted {name}" if task.takes.numbers else f"p({name})" for name in names]
        if self.targets.ndim == 1:
            return [["path", "label", "predicted", *said]] + [
                [clip.path, names[label], names[row.argmax()], *(f"{p:.7g}" for p in row)]
                for clip, label, row in zip(self.clips, self.targets, self.predicted)
            ]
        header = ["path", "frame", "time"] if self.clips[0].frames else ["path"]
        table: list[list[object]] = [[*header, *(f"true({n})" if n in header else n for n in names), *said]]
        for (path, frames, original), own in zip(self.clips, rows_of(self.clips)):
            true, predicted = self.targets[own], self.answers[own]
            if frames and original:  # as `predict` does, a frame that was not seen takes the last answer
                predicted = predicted[frames.numbers.searchsorted(original.frames.numbers, "right") - 1]
                frames, true = original
            places = frames.places() if frames else [()]
            table += ([path, *place, *map(_cell, [*a, *b])] for place, a, b in zip(places, true, predicted))
        return table

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"predicted": self.predicted, "targets": self.targets, "groups": self.groups}
        arrays["paths"] = np.array([one.path for one in self.clips])
        if self.unmeasured is not None:
            arrays["unmeasured"] = self.unmeasured
        if every := [frames for _, frames, _ in self.clips if frames]:
            times = [np.full(len(numbers), np.nan) if times is None else times for numbers, times in every]
            arrays |= {"lengths": self.lengths, "times": np.concatenate(times)}
            arrays["frames"] = np.concatenate([numbers for numbers, _ in every])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Predictions":
        every: list[FrameTimes | None] = [None for _ in arrays["paths"]]
        if "lengths" in arrays:
            cut = (np.split(arrays[name], arrays["lengths"].cumsum()[:-1]) for name in ("frames", "times"))
            every = [FrameTimes(numbers, None if np.isnan(times[0]) else times) for numbers, times in zip(*cut)]
        clips = [ScoredClip(path, frames) for path, frames in zip(arrays["paths"].tolist(), every)]
        return cls(arrays["predicted"], arrays["targets"], clips, arrays["groups"], arrays.get("unmeasured"))


def pooled(parts: Sequence[Predictions]) -> Predictions:
    """In the order of their paths."""
    unmeasured = np.concatenate(
        [np.zeros(len(part.predicted), bool) if part.unmeasured is None else part.unmeasured for part in parts]
    )
    whole = Predictions(
        np.concatenate([part.predicted for part in parts]),
        np.concatenate([part.targets for part in parts]),
        [clip for part in parts for clip in part.clips],
        np.concatenate([part.groups for part in parts]),
        unmeasured if unmeasured.any() else None,
    )
    return whole.of_clips(np.argsort([one.path for one in whole.clips], kind="stable"))


def _cell(value: np.floating) -> float | str:
    return "" if np.isnan(value) else float(f"{value:.7g}")
