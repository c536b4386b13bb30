"""From the recipes' out-of-fold predictions to the winner, and to what can be expected of it."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.metrics import Interval
from jaxtd.config import ensembles
from jaxtd.evaluation import calibration, intervals
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.learning import Estimate
from jaxtd.search.folds import Folds
from jaxtd.search.recipes import Recipe
from jaxtd.sweep.pooling import FinishedRun, Result
from jaxtd.tasks.task import Task

MOST_AVERAGED, MOST_COMBINED = 3, 5
PRICE_OF_A_MEMBER = 0.01  # the share by which each further model must lower the loss
RESAMPLES = 100


@dataclass
class Candidate:
    recipe: Recipe
    runs: dict[int, FinishedRun] = field(default_factory=dict)  # by fold
    seconds: float = 0.0  # that a fold takes once its frames are encoded and its programs compiled
    encoding: float = 0.0  # seconds, for the training clips
    outcome: str = ""  # why it went no further

    def result(self, folds: Sequence[int]) -> Result:
        return Result.of(self.recipe.name, [[self.runs[fold] for fold in folds]])


class Option(NamedTuple):
    """One recipe, or the mean of several."""

    members: tuple[Candidate, ...]
    result: Result
    found: Predictions  # calibrated
    temperature: float
    loss: float

    @classmethod
    def of(cls, members: Sequence[Candidate], folds: Sequence[int], drawn: Folds) -> "Option":
        results = [member.result(folds) for member in members]
        result = Result.mean("mean", results) if results[1:] else results[0]
        found = result.repeats[0].found
        found = dataclasses.replace(found, groups=np.array([drawn.group_of[clip.path] for clip in found.clips]))
        found, temperature = calibration.calibrated(result.task, found)
        return cls(tuple(members), result, found, temperature, calibration.loss(result.task, found))

    @property
    def task(self) -> Task:
        return self.result.runs[0].task

    @property
    def price(self) -> float:
        return 1 + PRICE_OF_A_MEMBER * (len(self.members) - 1)

    @property
    def gain(self) -> float:
        """The share of the way from guessing to a loss of 0."""
        return 1 - self.loss / max(calibration.loss_of_guessing(self.task, self.found), 1e-12)

    def tuned(self) -> Task:
        return dataclasses.replace(self.task, learnt={**self.task.learnt, **self.found.tuned(self.task)})

    def scoring_task(self) -> Task:
        """Each clip gets the thresholds that the other groups would choose."""
        return self.found.cross_fitted(self.task) if self.task.decoder else self.task


def options(candidates: Sequence[Candidate], folds: Sequence[int], drawn: Folds) -> list[Option]:
    """The best first. The loss decides, since it tells recipes apart on far fewer clips than a count of hits does."""
    alone = sorted((Option.of([each], folds, drawn) for each in candidates), key=lambda option: option.loss)
    found = list(alone)
    for size in range(2, MOST_AVERAGED + 1):
        for first, *others in itertools.combinations(alone[:MOST_COMBINED], size):
            configs = [option.task.config for option in (first, *others)]
            if all(ensembles.fit_together(configs[0], each) for each in configs) and all(
                first.result.shares_rows(other.result) for other in others
            ):
                found.append(Option.of([option.members[0] for option in (first, *others)], folds, drawn))
    found = [option for option in found if not _gives_up_a_target(option, alone)]
    return sorted(found, key=lambda option: option.loss * option.price)


def _gives_up_a_target(option: Option, alone: Sequence[Option]) -> bool:
    """Mirroring may help with a speed and spoil an angle, and the user may care only for the angle."""

    def errors(each: Option) -> np.ndarray:
        return np.nanmean((each.found.predicted - each.found.targets) ** 2, 0)

    varied = {member.recipe.varies for member in option.members}
    plain = [each for each in alone if each.members[0].recipe.name in varied and each.result.shares_rows(option.result)]
    is_several = option.task.takes.numbers and len(option.task.names) > 1
    return is_several and any((errors(option) > errors(each)).any() for each in plain)


def expected(winner: Option, task: Task, every: Sequence[Option]) -> tuple[Estimate, float]:
    """The winner's score less the gain from having been picked, and that gain. The interval reaches down by it too."""
    estimate, gain = winner.found.estimate(task, winner.result.baselines), _gain_from_picking(winner, every)
    floor, plain = 0 if task.metric.is_share else -np.inf, estimate.interval
    interval = plain and Interval(max(plain.low - gain, floor), plain.high)
    score = None if estimate.score is None else estimate.score - gain
    return dataclasses.replace(estimate, score=score, interval=interval), gain


def _gain_from_picking(winner: Option, every: Sequence[Option]) -> float:
    """Pick again on resampled groups, and score that pick on the others (Tsamardinos and others, 2018)."""
    rivals = [option for option in every if option.result.shares_rows(winner.result)]
    units, task, rng = intervals.units(winner.found.groups), winner.tuned(), np.random.RandomState(0)
    count, rows = units.max() + 1, units.repeat(winner.found.lengths)
    losses = np.array([np.bincount(rows, calibration.losses(task, each.found), count) * each.price for each in rivals])
    gains = []
    for _ in range(RESAMPLES):
        drawn = np.bincount(rng.randint(count, size=count), minlength=count)
        picked, others = rivals[int((losses @ drawn).argmin())], np.flatnonzero(drawn[units] == 0)
        if picked is winner:
            gains.append(0.0)
        elif len(others):
            gains.append(winner.found.of_clips(others).metric(task) - picked.found.of_clips(others).metric(task))
    known = [gain for gain in gains if np.isfinite(gain)]
    return max(float(np.mean(known)), 0.0) if known else 0.0
