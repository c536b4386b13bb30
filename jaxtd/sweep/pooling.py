"""A recipe's predictions from its runs: pooled over the folds, each clip once, for each seed."""

import csv
import functools
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd import tasks
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.evaluation.predictions import Predictions, pooled
from jaxtd.media import focal
from jaxtd.reports.learning import Baselines, Estimate, Learning
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import Run
from jaxtd.selection import blending
from jaxtd.tasks.task import Task


def learning_of(run: Run) -> Learning:
    """Of a finished run. Its stored predictions are for the last of its scores."""
    summary = Summary.of(run)
    if not (summary and summary.learning and summary.learning.scores):
        raise JaxtdError("no clips were held out to score it on. Give --data.folds, or raise --data.val_share.")
    return summary.learning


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
    folds: Mapping[int, Sequence[Run]]  # by seed
    found: Mapping[int, Predictions]  # by seed

    @classmethod
    def of(cls, name: str, folds: Mapping[int, Sequence[Run]]) -> "Pooled":
        found = {seed: pooled([Predictions.from_arrays(run.answers()) for run in own]) for seed, own in folds.items()}
        return cls(name, folds, found)

    @classmethod
    def mean(cls, name: str, recipes: Sequence["Pooled"]) -> "Pooled":
        """Of the predictions, seed by seed. Recipes that were given different seeds pair up in order."""
        shared = set.intersection(*(set(recipe.found) for recipe in recipes))
        folds = {}
        found = {}
        for seeds in zip(*(sorted(shared) or recipe.found for recipe in recipes)):
            folds[seeds[0]] = [run for recipe, seed in zip(recipes, seeds) for run in recipe.folds[seed]]
            found[seeds[0]] = blending.evenly([recipe.found[seed] for recipe, seed in zip(recipes, seeds)])
        return cls(name, folds, found)

    @property
    def runs(self) -> list[Run]:
        return [run for own in self.folds.values() for run in own]

    @property
    def first(self) -> Predictions:
        return next(iter(self.found.values()))

    @functools.cached_property
    def is_over_folds(self) -> bool:
        return len({run.record().config.data.fold for run in self.runs}) > 1

    @functools.cached_property
    def chooses_decoding(self) -> bool:
        """Whether the model that is made of these runs gets its thresholds from these predictions."""
        run = self.runs[0]
        return self.is_over_folds or run.record().tuned_on == list(learning_of(run).scores)[-1]

    @functools.cached_property
    def tasks(self) -> list[Task]:
        """For each seed, with the decoding that a model made of its runs would have."""
        own = [tasks.of(runs[0].record()) for runs in self.folds.values()]
        if self.chooses_decoding:
            return [found.cross_fitted(task) for found, task in zip(self.found.values(), own)]
        return own

    @property
    def task(self) -> Task:
        return self.tasks[0]

    @functools.cached_property
    def by_seed(self) -> list[Jackknife]:
        return [found.jackknife(task) for found, task in zip(self.found.values(), self.tasks)]

    @property
    def jackknife(self) -> Jackknife:
        mean = Jackknife.mean(self.by_seed)
        return mean.over_folds() if self.is_over_folds else mean

    @functools.cached_property
    def by_clip(self) -> Jackknife:
        return Jackknife.mean([found.jackknife_by_clip(task) for found, task in zip(self.found.values(), self.tasks)])

    @functools.cached_property
    def estimate(self) -> Estimate:
        held = [list(learning_of(run).scores.values())[-1] for run in self.runs]
        baselines = Baselines.mean([each.baselines for each in held], [each.count for each in held])
        return self.first.estimate(self.task, baselines, self.jackknife)

    def rank(self) -> tuple[float, float]:
        """The lowest is the best. Between equal scores, the loss decides, as it does in a search."""
        losses = [blending.best(self.task, [found.predicted], found.targets).loss for found in self.found.values()]
        return -float(np.nan_to_num(self.jackknife.score, nan=-np.inf)), float(np.mean(losses))

    def shares_rows(self, other: "Pooled") -> bool:
        return self.task.names == other.task.names and self.first.shares_rows(other.first)

    def predictions(self) -> Iterator[dict[str, object]]:
        for seed, found in self.found.items():
            fold_of: dict[str, int] = {}
            for run in self.folds[seed] if self.runs[0].record().config.data.folds else ():
                paths = [focal.split_name(name)[0] for name in run.answers()["paths"].tolist()]
                fold_of |= dict.fromkeys(paths, run.record().config.data.fold)
            rows = csv.reader(io.StringIO(found.to_csv(self.task)))
            header = [f"true({name})" if name in ("recipe", "seed", "fold") else name for name in next(rows)]
            for row in rows:
                yield {"recipe": self.name, "seed": seed, "fold": fold_of.get(row[0]), **dict(zip(header, row))}
