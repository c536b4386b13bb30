"""A recipe's predictions from its runs: pooled over the folds, each clip once, for each seed."""

import csv
import functools
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxtd import tasks
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.evaluation.predictions import Predictions, pooled
from jaxtd.media import focal
from jaxtd.reports.learning import Baselines, Estimate, Learning
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import TUNING, Run
from jaxtd.runs.record import Record
from jaxtd.selection import blending
from jaxtd.tasks.task import Task
from jaxtd.training.held_out import HeldOut


@dataclass(frozen=True, eq=False)
class Fold:
    """A finished run of the sweep, which is read once. Without data.folds, it is the only one of its seed."""

    run: Run
    record: Record
    learning: Learning
    warnings: Sequence[str]

    @classmethod
    def of(cls, run: Run, summary: Summary) -> "Fold":
        if not (summary.learning and summary.learning.scores):
            raise JaxtdError("no clips were held out to score it on. Give --data.folds, or raise --data.val_share.")
        return cls(run, run.record(), summary.learning, summary.warnings)

    @property
    def split(self) -> str:
        """That its stored predictions are for."""
        return list(self.learning.scores)[-1]

    @property
    def estimate(self) -> Estimate:
        return self.learning.scores[self.split]


def check_folds(folds: Sequence[Run]) -> None:
    """Runs that were made at different times may have divided the clips in different ways."""
    splits = [run.split() for run in folds]
    tested = Counter(name for rows in splits for name in {row.name for row in rows if row.split == "test"})
    # Validation clips that the data names are never tested.
    every = {row.name for rows in splits for row in rows if row.split != "val"}
    if folds[1:] and (wrong := sorted(name for name in every if tested[name] != 1)):
        raise JaxtdError(
            f"its folds do not divide the clips alike, so {counted(len(wrong), 'clip')} would be scored twice or "
            f"never ({some(wrong)}). The data or jaxtd has changed between them. Delete {some(list(map(str, folds)))}."
        )


@dataclass(frozen=True, eq=False)
class Seed:
    """The runs of a recipe with one seed, which predict each clip once."""

    number: int
    folds: Sequence[Fold]
    predictions: Predictions
    tuning: Predictions | None = None  # of the validation clips, where `predictions` are of one test

    @classmethod
    def of(cls, number: int, folds: Sequence[Fold]) -> "Seed":
        runs = [fold.run for fold in folds]
        check_folds(runs)
        tuning = Predictions.stored(runs[0], TUNING) if len(runs) == 1 and runs[0].has_answers(TUNING) else None
        return cls(number, folds, pooled(list(map(Predictions.stored, runs))), tuning)

    @classmethod
    def mean(cls, seeds: Sequence["Seed"]) -> "Seed":
        tunings = [seed.tuning for seed in seeds if seed.tuning]
        can_tune = len(tunings) == len(seeds) and all(map(tunings[0].shares_rows, tunings))
        return cls(
            seeds[0].number,
            [fold for seed in seeds for fold in seed.folds],
            blending.evenly([seed.predictions for seed in seeds]),
            blending.evenly(tunings) if can_tune else None,
        )

    @property
    def is_over_folds(self) -> bool:
        return len({fold.record.config.data.fold for fold in self.folds}) > 1

    @property
    def for_decoding(self) -> Predictions | None:
        """What a model that is made of its runs chooses its thresholds on. That is never a single test."""
        first = self.folds[0]
        return self.predictions if self.is_over_folds or first.record.tuned_on == first.split else self.tuning

    @functools.cached_property
    def held_out(self) -> HeldOut:
        task = tasks.of(self.folds[0].record)
        if self.for_decoding is self.predictions:
            task = self.predictions.cross_fitted(task)
        elif self.tuning:
            task = replace(task, learnt={**task.learnt, **self.tuning.tuned(task)})
        return HeldOut(self.predictions, task, is_over_folds=self.is_over_folds)


@dataclass(frozen=True)
class Pooled:
    """A recipe, or the mean of all. Its score is the mean of its seeds' scores."""

    name: str
    seeds: Sequence[Seed]

    @classmethod
    def mean(cls, name: str, recipes: Sequence["Pooled"]) -> "Pooled":
        """Of the predictions, seed by seed. Recipes that were given different seeds pair up in order."""
        shared = set.intersection(*({seed.number for seed in recipe.seeds} for recipe in recipes))
        paired = ([seed for seed in recipe.seeds if seed.number in shared] or recipe.seeds for recipe in recipes)
        return cls(name, list(map(Seed.mean, zip(*paired))))

    @property
    def all_folds(self) -> list[Fold]:
        return [fold for seed in self.seeds for fold in seed.folds]

    @property
    def first(self) -> Predictions:
        return self.seeds[0].predictions

    @property
    def task(self) -> Task:
        return self.seeds[0].held_out.task

    @property
    def for_decoding(self) -> Predictions | None:
        each = [seed.for_decoding for seed in self.seeds if seed.for_decoding]
        if len(each) < len(self.seeds):
            return None
        return blending.evenly(list(filter(each[0].shares_rows, each)))

    @property
    def scores(self) -> list[float]:
        return [seed.held_out.jackknife.score for seed in self.seeds]

    @property
    def jackknife(self) -> Jackknife:
        return Jackknife.mean([seed.held_out.jackknife for seed in self.seeds])

    @functools.cached_property
    def by_clip(self) -> Jackknife:
        return Jackknife.mean([seed.predictions.jackknife_by_clip(seed.held_out.task) for seed in self.seeds])

    @functools.cached_property
    def estimate(self) -> Estimate:
        estimates = [fold.estimate for fold in self.all_folds]
        baselines = Baselines.mean([each.baselines for each in estimates], [each.count for each in estimates])
        return self.first.estimate(self.task, baselines, self.jackknife)

    def rank(self) -> tuple[float, float]:
        """The lowest is the best. Between equal scores, the loss decides."""
        each = [seed.predictions for seed in self.seeds]
        losses = [blending.best(self.task, [own.predicted], own.targets).loss for own in each]
        return -float(np.nan_to_num(self.jackknife.score, nan=-np.inf)), float(np.mean(losses))

    def shares_rows(self, other: "Pooled") -> bool:
        return self.task.names == other.task.names and self.first.shares_rows(other.first)

    def rows(self) -> Iterator[dict[str, object]]:
        """Of the sweep's predictions.csv."""
        for seed in self.seeds:
            fold_of = {
                focal.split_name(name)[0]: fold.record.config.data.fold
                for fold in seed.folds
                if fold.record.config.data.folds
                for name in fold.run.answers()["paths"].tolist()
            }
            rows = csv.reader(io.StringIO(seed.predictions.to_csv(self.task)))
            header = [f"true({name})" if name in ("recipe", "seed", "fold") else name for name in next(rows)]
            for row in rows:
                yield {"recipe": self.name, "seed": seed.number, "fold": fold_of.get(row[0]), **dict(zip(header, row))}
