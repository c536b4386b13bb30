"""A recipe's score from its runs: pooled over the folds, each clip once, and then averaged over the seeds."""

import csv
import dataclasses
import functools
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.errors import JaxtdError
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.evaluation.predictions import Predictions, pooled
from jaxtd.reports.learning import Baselines, Estimate, Learning
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import Run
from jaxtd.tasks.results import Scores
from jaxtd.tasks.task import Task


class FinishedRun(NamedTuple):
    """A finished run."""

    run: Run
    task: Task
    found: Predictions
    learning: Learning
    warnings: list[str]

    @classmethod
    def of(cls, run: Run) -> "FinishedRun | None":
        if not (summary := Summary.of(run)):
            return None
        if not (summary.learning and summary.learning.scores):
            raise JaxtdError("no clips were held out to score it on. Give --data.folds, or raise --data.val_share.")
        found = Predictions.from_arrays(run.answers())
        task = tasks.of(record := run.record())
        if record.tuned_on == "val" and "test" not in summary.learning.scores:
            task = found.cross_fitted(task)
        return cls(run, task, found, summary.learning, summary.warnings)

    @property
    def split(self) -> str:
        """The one that `found` are for."""
        return list(self.learning.scores)[-1]


class SeedPredictions(NamedTuple):
    """One seed's prediction for every clip."""

    seed: int
    found: Predictions
    decided: np.ndarray  # events as 0 and 1, so that folds with thresholds of their own can be pooled
    folds: dict[str, int | None]  # by path

    @classmethod
    def of(cls, folds: Sequence[FinishedRun]) -> "SeedPredictions":
        decided = [e.found.with_predicted(_decided(e.task, e.found)) for e in folds]
        held = ((path, finished.task.config.data) for finished in folds for path, _, _ in finished.found.clips)
        fold_of = {path: data.fold if data.folds else None for path, data in held}
        found = pooled([finished.found for finished in folds])
        return cls(folds[0].task.config.train.seed, found, pooled(decided).predicted, fold_of)


@dataclass(frozen=True)
class Result:
    name: str
    runs: list[FinishedRun]
    repeats: list[SeedPredictions]

    @classmethod
    def of(cls, name: str, seeds: Sequence[Sequence[FinishedRun]]) -> "Result":
        return cls(
            name, [finished for folds in seeds for finished in folds], [SeedPredictions.of(folds) for folds in seeds]
        )

    @classmethod
    def mean(cls, name: str, results: Sequence["Result"]) -> "Result":
        """Of the predictions, seed by seed."""
        seeds = set.intersection(*({each.seed for each in result.repeats} for result in results))
        # Recipes that were given different seeds pair up in order.
        shared = [[each for each in result.repeats if each.seed in seeds] or result.repeats for result in results]
        repeats = [
            same[0]._replace(
                found=same[0].found.with_predicted(np.mean([each.found.predicted for each in same], 0)),
                decided=np.mean([each.decided for each in same], 0),
            )
            for same in zip(*shared)
        ]
        return cls(name, [finished for result in results for finished in result.runs], repeats)

    @functools.cached_property
    def task(self) -> Task:
        return dataclasses.replace(self.runs[0].task, learnt={}, learnt_without={})

    @functools.cached_property
    def by_seed(self) -> list[Jackknife]:
        return [each.found.with_predicted(each.decided).jackknife(self.task) for each in self.repeats]

    @property
    def jackknife(self) -> Jackknife:
        return _mean(self.by_seed)

    @functools.cached_property
    def by_clip(self) -> Jackknife:
        return _mean([each.found.with_predicted(each.decided).jackknife_by_clip(self.task) for each in self.repeats])

    @property
    def baselines(self) -> Baselines:
        held = [finished.learning.scores[finished.split] for finished in self.runs]
        each = np.array([dataclasses.astuple(one.baselines) for one in held], float)
        return Baselines(*np.ma.average(np.ma.masked_invalid(each), 0, [one.count for one in held]).tolist())

    @functools.cached_property
    def estimate(self) -> Estimate:
        return self.repeats[0].found.estimate(self.task, self.baselines, self.jackknife)

    @functools.cached_property
    def scores(self) -> Scores:
        """The task's own, for the first seed."""
        return self.repeats[0].found.scores(self.task)

    def shares_groups(self, other: "Result") -> bool:
        """Whether the two scores are of the same clips, in the same groups."""
        one, two = (result.repeats[0].found for result in (self, other))
        return [clip.path for clip in one.clips] == [clip.path for clip in two.clips] and bool(
            (one.groups == two.groups).all()
        )

    def shares_rows(self, other: "Result") -> bool:
        """Whether their predictions are also of the same frames and names."""
        one, two = (result.repeats[0].found for result in (self, other))
        same = self.shares_groups(other) and self.task.names == other.task.names
        return same and np.array_equal(one.targets, two.targets, equal_nan=True)

    def predictions(self) -> Iterator[dict[object, object]]:
        for seed, found, _, folds in self.repeats:
            header, *rows = csv.reader(io.StringIO(found.to_csv(self.task)))
            header = [f"true({name})" if name in ("recipe", "seed", "fold") else name for name in header]
            lengths = [len(c.original.targets) if c.original else n for c, n in zip(found.clips, found.lengths)]
            paths = np.repeat([one.path for one in found.clips], lengths).tolist()
            for path, row in zip(paths, rows):
                yield {"recipe": self.name, "seed": seed, "fold": folds[path], **dict(zip(header, row))}


def _decided(task: Task, found: Predictions) -> np.ndarray:
    if not task.decoder:
        return found.predicted
    present = task.decoder.present(found.answers, found.clips)
    present[:, : task.labels.start] = ~present.any(1, keepdims=True)
    return present.astype(np.float32)


def _mean(seeds: Sequence[Jackknife]) -> Jackknife:
    scores, without = zip(*seeds)
    return Jackknife(float(np.mean(scores)), np.mean(without, 0))
