"""Trying recipes on the folds within the time, and dropping those that fall behind."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.reports.summary import Summary
from jaxtd.runs import metrics
from jaxtd.runs.directory import Run
from jaxtd.runs.search import SearchFolder
from jaxtd.search import choosing
from jaxtd.search.choosing import Candidate, Option
from jaxtd.search.folds import Folds
from jaxtd.search.job import Job
from jaxtd.search.recipes import Recipe
from jaxtd.sweep.grid import Trial
from jaxtd.sweep.pooling import FinishedRun
from jaxtd.sweep.scheduler import Pool

ENDING_SECONDS = 20.0  # for the last run's scores, pictures and report
FIRST_SECONDS = 10.0  # that a new recipe takes to compile
LEAST_GAIN, KEEPS_UP = 0.02, 0.35  # of the way from guessing to perfect; and of the leader's gain
SOLVED = 0.97  # a gain beyond which no recipe could be told to be better
MOST_HALVED = 3  # folds, for the learning curve
SHORTEST = 1 / 3  # of its steps, below which a recipe is not worth trying beside others
_OUT_OF_TIME, _TOO_SLOW = "the time ran out", "too slow for the time"


@dataclass
class Race:
    job: Job
    drawn: Folds
    folder: SearchFolder
    pool: Pool
    deadline: float  # by time.perf_counter, less what the test clips take to decode
    power: float
    show: Callable[[str], None]
    candidates: list[Candidate] = field(default_factory=list)
    folds: list[int] = field(default_factory=list)  # that every finisher has run
    options: list[Option] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def run(self, recipes: Iterable[Recipe]) -> None:
        for recipe in itertools.takewhile(lambda _: not self.is_solved, recipes):
            self.candidates.append(candidate := Candidate(self._as_shortened(recipe)))
            candidate.outcome = self._try(candidate)
            self._rank()

    def settle(self) -> None:
        """If no recipe beat guessing at first sight, the least bad one still finishes, so that there is a score."""
        begun = [each for each in self.candidates if each.runs]
        if begun and not self.options:
            best = max(begun, key=lambda each: Option.of([each], list(each.runs), self.drawn).gain)
            best.outcome = self._finish(best)
            self._rank()

    def halved(self) -> Candidate:
        """The leading recipe on half of the training clips, for as many folds as there is time for."""
        leader = self.options[0].members[0]
        half = Candidate(leader.recipe._replace(name=f"{leader.recipe.name}-half"), seconds=leader.seconds)
        for fold in self.folds[: 1 if self.is_solved else MOST_HALVED]:
            if self._is_done(half, fold) or self._spare() > leader.seconds:
                self._train(half, [fold], halved=True)
        return half

    def final_seconds(self, members: Sequence[Candidate]) -> float:
        tests = len(self.job.listing.clips) / len(self.job.training) - 1
        return ENDING_SECONDS + sum(each.seconds / self._share + each.encoding * tests for each in members)

    @property
    def is_solved(self) -> bool:
        return bool(self.options) and self.options[0].gain > SOLVED

    def left(self) -> float:
        return self.deadline - time.perf_counter()

    @property
    def _share(self) -> float:
        """Of the clips that a fold trains on, and so of the steps that it takes."""
        return 1 - 1 / self.drawn.count

    def _spare(self, also: Sequence[Candidate] = ()) -> float:
        return self.left() - self.final_seconds([*(self.options[0].members if self.options else ()), *also])

    def _try(self, candidate: Candidate) -> str:
        first = (self.folds or list(range(self.drawn.count)))[: 2 if self.drawn.count > 3 else 1]
        if not self._is_done(candidate, first[0]) and self._guess(candidate) > self._spare():
            return _TOO_SLOW
        if failure := self._train(candidate, first):
            return failure
        own = Option.of([candidate], first, self.drawn).gain
        rivals = [Option.of([each], first, self.drawn).gain for each in self._finishers() if each is not candidate]
        if own < LEAST_GAIN and self.left() > self.final_seconds([candidate]) + 8 * candidate.seconds:
            return "dropped early: no better than guessing"
        if own < KEEPS_UP * max(rivals, default=-1):
            return "dropped early: far behind"
        return self._finish(candidate)

    def _finish(self, candidate: Candidate) -> str:
        """The first to finish may do fewer folds, if the time demands. The others then do the same."""
        waiting = [fold for fold in self.folds or range(self.drawn.count) if fold not in candidate.runs]
        while some := waiting[: self.pool.size]:
            rounds = -(-len(waiting) // self.pool.size) if self.folds else 1
            if not self._is_done(candidate, some[0]) and rounds * candidate.seconds > self._spare([candidate]):
                break
            if (failure := self._train(candidate, some)) and self.folds:
                return failure
            if failure.startswith("failed"):
                self.notes.append(f"The score leaves out fold {some[0] + 1} and those after it, since it {failure}")
            waiting = [] if failure else waiting[len(some) :]
        self.folds = self.folds or sorted(candidate.runs)
        return "" if candidate.runs.keys() >= set(self.folds) else _OUT_OF_TIME

    def _finishers(self) -> list[Candidate]:
        return [each for each in self.candidates if self.folds and each.runs.keys() >= set(self.folds)]

    def _rank(self) -> None:
        self.options = choosing.options(self._finishers(), self.folds, self.drawn)

    def _guess(self, candidate: Candidate) -> float:
        """The least that trying it could take."""
        recipe, config, frames = candidate.recipe, candidate.recipe.config, self.job.frames
        if config.model.freeze != "all" and config.model.weights:
            frames = config.data.frames if self.job.per_frame else frames
            passes = 2 * (config.train.steps or 0) * config.train.batch_size * frames * len(self.folds or [0])
            return recipe.encoding_seconds(passes, self.power)
        if not (self.options or config.model.weights):  # It may be the only one that there is time for.
            return -float("inf")
        alike = [
            e for e in self.candidates if e.runs and bool(e.recipe.config.model.weights) == bool(config.model.weights)
        ]
        fit = min((each.seconds for each in alike), default=FIRST_SECONDS)
        encoding = recipe.encoding_seconds(frames * len(self.job.listing.clips), self.power)
        return FIRST_SECONDS + encoding + (len(self.folds) / self.pool.size + 1) * fit * 0.75

    def _as_shortened(self, recipe: Recipe) -> Recipe:
        steps = self.folder.steps(recipe.name)
        return recipe._replace(config=settings.override(recipe.config, {"train.steps": steps})) if steps else recipe

    def _trial(self, candidate: Candidate, fold: int, halved: bool = False) -> Trial:
        name, config = candidate.recipe.name, candidate.recipe.config
        own: dict[str, object] = {"data.folds": None}
        if config.train.steps and "train.steps" not in self.job.settings:
            own["train.steps"] = max(round(config.train.steps * self._share), 1)
        return Trial(name, settings.override(config, own), self.folder.run(name, fold), self.drawn.sides(fold, halved))

    def _is_done(self, candidate: Candidate, fold: int) -> bool:
        return bool(self.folder.run(candidate.recipe.name, fold).summary())

    def _train(self, candidate: Candidate, folds: Sequence[int], halved: bool = False) -> str:
        """Returns why they could not all be trained, or nothing."""
        rates: deque[float] = deque(maxlen=1)

        def watch(trial: Trial) -> str | None:
            self.show(f"{candidate.recipe.name}, fold {len(candidate.runs) + 1} of {self.drawn.count}")
            if self._spare() < 0 and (candidate.runs or any(each.runs for each in self.candidates) or self.left() < 0):
                return _OUT_OF_TIME
            is_open = not (candidate.runs or halved or (self._is_fixed(candidate) and not self.options))
            if is_open and (seconds := _projected(trial)) > 1.15 * self._allowance() > 0:
                rates.append(self._allowance() / seconds)
                return _TOO_SLOW
            return None

        trials = [self._trial(candidate, fold, halved) for fold in folds if not self._is_done(candidate, fold)]
        # The first goes alone, since the others will use its features, and its speed may shorten them.
        for some in filter(None, [trials] if candidate.runs else [trials[:1], trials[1:]]):
            for trial in some:
                trial.run.metrics.unlink(missing_ok=True)  # An earlier attempt's rate would mislead.
            failures = [failure for _, failure in self.pool.train(some, watch=watch) if failure]
            self._collect(candidate, folds)
            if rates and self._shorten(candidate, rates[0]):
                return self._train(candidate, folds, halved)
            if failures:
                return failures[0] if failures[0] in (_OUT_OF_TIME, _TOO_SLOW) else f"failed: {failures[0]}"
        self._collect(candidate, folds)
        return ""

    def _allowance(self) -> float:
        """Seconds for the steps of one fold, such that its folds and the last run fit. The first may do with two."""
        folds = -(-len(self.folds or [0, 1]) // self.pool.size)
        return max(self._spare() / (folds + 1 / self._share) - 2, 2)

    def _is_fixed(self, candidate: Candidate) -> bool:
        """Whether its length is the user's, or has been shortened already."""
        return bool(
            self.job.settings.keys() & {"train.steps", "train.epochs"} or self.folder.steps(candidate.recipe.name)
        )

    def _shorten(self, candidate: Candidate, share: float) -> bool:
        name, config = candidate.recipe.name, candidate.recipe.config
        if self._is_fixed(candidate) or (share < SHORTEST and self.options):
            return False
        self.folder.shorten(name, max(round(0.9 * share * (config.train.steps or 0)), 10))
        candidate.recipe = self._as_shortened(candidate.recipe)
        return True

    def _collect(self, candidate: Candidate, folds: Sequence[int]) -> None:
        for fold in folds:
            run = self.folder.run(candidate.recipe.name, fold)
            if fold not in candidate.runs and (summary := Summary.of(run)):
                stages = summary.verdict.stages
                once = stages["decoding"] + stages["encoding"] + max(stages["compiling"] - 1, 0)
                candidate.seconds = max(summary.wall_seconds - once, 0.1)
                candidate.encoding = max(candidate.encoding, stages["encoding"])
                candidate.runs[fold] = _finished(run)


def _finished(run: Run) -> FinishedRun:
    if not (finished := FinishedRun.of(run)):
        raise JaxtdError(f"{run} has changed. Run the same command again.")
    return finished


def _projected(trial: Trial) -> float:
    """The seconds that its steps will take, once a few have shown their rate."""
    rates = [line["clips_per_second"] for line in metrics.read(trial.run)[1:] if line.get("clips_per_second")]
    train = trial.config.train
    seconds = [train.log_every * train.batch_size / rate for rate in rates]
    return (train.steps or 0) / train.log_every * sum(seconds) / len(seconds) if sum(seconds) > 2 else 0.0
