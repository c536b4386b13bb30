"""What was predicted for some clips, in the one form that every task can score again, in part or pooled."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Shaped

from jaxtd.runs.record import Learnt
from jaxtd.tasks import intervals
from jaxtd.tasks.intervals import Interval, Jackknife
from jaxtd.tasks.marks import Frames, Scored
from jaxtd.tasks.task import AnyTask

TUNING_FOLDS = 10


@dataclass(frozen=True)
class Answers:
    """A row is a clip, or one of all the clips' frames."""

    predicted: Float[np.ndarray, "rows names"]  # probabilities, or numbers in their own units
    targets: Shaped[np.ndarray, "rows ..."]
    scored: Sequence[Scored]
    groups: Shaped[np.ndarray, " clips"]

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """Each clip's number of rows."""
        return np.array([len(frames.numbers) if frames else 1 for _, frames, _ in self.scored])

    def saying(self, predicted: np.ndarray) -> "Answers":
        return dataclasses.replace(self, predicted=predicted)

    def of_clips(self, places: np.ndarray) -> "Answers":
        ends, lengths = self.lengths.cumsum()[places], self.lengths[places]
        rows = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
        return Answers(self.predicted[rows], self.targets[rows], [self.scored[n] for n in places], self.groups[places])

    def scores(self, task: AnyTask) -> object:
        return task.score(task.outputs_for(self.predicted)[None], self.targets, self.scored)

    def measured(self, task: AnyTask) -> float:
        """NaN if the clips leave it undefined."""
        value = task.measured(self.predicted, self.targets, self.scored)
        return np.nan if value is None else value

    def jackknife(self, task: AnyTask) -> Jackknife:
        return intervals.jackknife(lambda places: self.of_clips(places).measured(task), self.groups)

    def jackknife_by_clip(self, task: AnyTask) -> Jackknife:
        return intervals.jackknife(lambda places: self.of_clips(places).measured(task), np.arange(len(self.groups)))

    def tuned(self, task: AnyTask) -> Learnt:
        return task.tune(self.predicted, self.targets, self.scored)

    def cross_fitted(self, task: AnyTask) -> AnyTask:
        """For scoring the clips that `task` was tuned on: each gets what the other groups alone would choose."""
        folds, without = intervals.units(self.groups) % TUNING_FOLDS, dict[str, Learnt]()
        for fold in np.unique(folds):
            learnt = {**task.learnt, **self.of_clips(np.flatnonzero(folds != fold)).tuned(task)}
            without |= {self.scored[place].path: learnt for place in np.flatnonzero(folds == fold).tolist()}
        return dataclasses.replace(task, learnt_without=without)

    def interval(self, task: AnyTask, jackknife: Jackknife) -> Interval | None:
        if task.measure_is_share:
            return jackknife.of_share(self.targets.size, int(intervals.units(self.groups).max()) + 1)
        return jackknife.of_explained()

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"predicted": self.predicted, "targets": self.targets, "groups": self.groups}
        arrays["paths"] = np.array([one.path for one in self.scored])
        if every := [frames for _, frames, _ in self.scored if frames]:
            times = [np.full(len(numbers), np.nan) if times is None else times for numbers, times in every]
            arrays |= {"lengths": self.lengths, "times": np.concatenate(times)}
            arrays["frames"] = np.concatenate([numbers for numbers, _ in every])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Answers":
        every: list[Frames | None] = [None for _ in arrays["paths"]]
        if "lengths" in arrays:
            cut = (np.split(arrays[name], arrays["lengths"].cumsum()[:-1]) for name in ("frames", "times"))
            every = [Frames(numbers, None if np.isnan(times[0]) else times) for numbers, times in zip(*cut)]
        scored = [Scored(path, frames) for path, frames in zip(arrays["paths"].tolist(), every)]
        return cls(arrays["predicted"], arrays["targets"], scored, arrays["groups"])


def pooled(parts: Sequence[Answers]) -> Answers:
    """In the order of their paths."""
    whole = Answers(
        np.concatenate([part.predicted for part in parts]),
        np.concatenate([part.targets for part in parts]),
        [scored for part in parts for scored in part.scored],
        np.concatenate([part.groups for part in parts]),
    )
    return whole.of_clips(np.argsort([one.path for one in whole.scored], kind="stable"))
