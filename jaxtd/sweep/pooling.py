"""A recipe's predictions from its runs: pooled over the folds, each clip once, for each seed."""

import csv
import functools
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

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


@dataclass(frozen=True)
class Pooled:
    name: str
    folds: Mapping[int, Sequence[Fold]]  # by seed
    predictions: Mapping[int, Predictions]  # by seed
    tuning: Mapping[int, Predictions] = field(default_factory=dict)  # of the validation, where those are of one test

    @classmethod
    def of(cls, name: str, folds: Mapping[int, Sequence[Fold]]) -> "Pooled":
        predictions = {
            seed: pooled([Predictions.from_arrays(fold.run.answers()) for fold in own]) for seed, own in folds.items()
        }
        runs = {seed: own[0].run for seed, own in folds.items()}
        if not all(len(own) == 1 and own[0].run.has_answers(TUNING) for own in folds.values()):
            return cls(name, folds, predictions)
        return cls(name, folds, predictions, {seed: Predictions.stored(run, TUNING) for seed, run in runs.items()})

    @classmethod
    def mean(cls, name: str, recipes: Sequence["Pooled"]) -> "Pooled":
        """Of the predictions, seed by seed. Recipes that were given different seeds pair up in order."""
        shared = set.intersection(*(set(recipe.folds) for recipe in recipes))
        folds = {}
        predictions = {}
        tuning = {}
        for seeds in zip(*(sorted(shared) or recipe.folds for recipe in recipes)):
            folds[seeds[0]] = [fold for recipe, seed in zip(recipes, seeds) for fold in recipe.folds[seed]]
            predictions[seeds[0]] = blending.evenly([recipe.predictions[seed] for recipe, seed in zip(recipes, seeds)])
            each = [recipe.tuning[seed] for recipe, seed in zip(recipes, seeds) if recipe.tuning]
            if len(each) == len(recipes) and all(map(each[0].shares_rows, each)):
                tuning[seeds[0]] = blending.evenly(each)
        return cls(name, folds, predictions, tuning if tuning.keys() == folds.keys() else {})

    @property
    def all_folds(self) -> list[Fold]:
        return [fold for own in self.folds.values() for fold in own]

    @property
    def first(self) -> Predictions:
        return next(iter(self.predictions.values()))

    @property
    def is_over_folds(self) -> bool:
        return len({fold.record.config.data.fold for fold in self.all_folds}) > 1

    @property
    def chooses_decoding(self) -> bool:
        """Whether the model that is made of these runs gets its thresholds from these predictions."""
        return self.is_over_folds or self.all_folds[0].record.tuned_on == self.all_folds[0].split

    @functools.cached_property
    def with_tasks(self) -> list[tuple[Predictions, Task]]:
        """For each seed, with the decoding that a model made of its runs would have."""
        return [(self.predictions[seed], self._task_of(seed)) for seed in self.folds]

    def _task_of(self, seed: int) -> Task:
        task = tasks.of(self.folds[seed][0].record)
        if self.chooses_decoding:
            return self.predictions[seed].cross_fitted(task)
        return replace(task, learnt={**task.learnt, **self.tuning[seed].tuned(task)}) if self.tuning else task

    @property
    def for_decoding(self) -> Predictions | None:
        """What the model that is made of these runs chooses its thresholds on: their mean, and never of a test."""
        each = list((self.predictions if self.chooses_decoding else self.tuning).values())
        return blending.evenly([own for own in each if own.shares_rows(each[0])]) if each else None

    @property
    def task(self) -> Task:
        return self.with_tasks[0][1]

    @functools.cached_property
    def by_seed(self) -> list[Jackknife]:
        return [predictions.jackknife(task) for predictions, task in self.with_tasks]

    @property
    def jackknife(self) -> Jackknife:
        mean = Jackknife.mean(self.by_seed)
        return mean.over_folds() if self.is_over_folds else mean

    @functools.cached_property
    def by_clip(self) -> Jackknife:
        return Jackknife.mean([predictions.jackknife_by_clip(task) for predictions, task in self.with_tasks])

    @functools.cached_property
    def estimate(self) -> Estimate:
        estimates = [fold.estimate for fold in self.all_folds]
        baselines = Baselines.mean([each.baselines for each in estimates], [each.count for each in estimates])
        return self.first.estimate(self.task, baselines, self.jackknife)

    def rank(self) -> tuple[float, float]:
        """The lowest is the best. Between equal scores, the loss decides."""
        losses = [blending.best(self.task, [each.predicted], each.targets).loss for each in self.predictions.values()]
        return -float(np.nan_to_num(self.jackknife.score, nan=-np.inf)), float(np.mean(losses))

    def shares_rows(self, other: "Pooled") -> bool:
        return self.task.names == other.task.names and self.first.shares_rows(other.first)

    def rows(self) -> Iterator[dict[str, object]]:
        """Of the sweep's predictions.csv."""
        for seed, predictions in self.predictions.items():
            fold_of = {
                focal.split_name(name)[0]: fold.record.config.data.fold
                for fold in self.folds[seed]
                if fold.record.config.data.folds
                for name in fold.run.answers()["paths"].tolist()
            }
            rows = csv.reader(io.StringIO(predictions.to_csv(self.task)))
            header = [f"true({name})" if name in ("recipe", "seed", "fold") else name for name in next(rows)]
            for row in rows:
                yield {"recipe": self.name, "seed": seed, "fold": fold_of.get(row[0]), **dict(zip(header, row))}
