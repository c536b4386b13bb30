"""A recipe's score from its runs: pooled over the folds, each clip once, and then averaged over the seeds."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.errors import JaxtdError
from jaxtd.reports.learning import Baselines, Learning, Standing
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import Run
from jaxtd.tasks.answers import Answers, pooled
from jaxtd.tasks.intervals import Jackknife
from jaxtd.tasks.task import AnyTask


class Entry(NamedTuple):
    """A finished run."""

    run: Run
    task: AnyTask
    answers: Answers
    learning: Learning
    warnings: list[str]

    @classmethod
    def of(cls, run: Run) -> "Entry | None":
        if not (summary := Summary.of(run)):
            return None
        if not (summary.learning and summary.learning.scores):
            raise JaxtdError("no clips were held out to score it on. Give --data.folds, or raise --data.val_share.")
        answers = Answers.from_arrays(run.answers())
        task = tasks.of(record := run.record())
        if record.tuned_on == "val" and "test" not in summary.learning.scores:
            task = answers.cross_fitted(task)
        return cls(run, task, answers, summary.learning, summary.warnings)

    @property
    def split(self) -> str:
        """The one that `answers` are for."""
        return list(self.learning.scores)[-1]


class Pass(NamedTuple):
    """One seed's prediction for every clip."""

    seed: int
    answers: Answers
    settled: np.ndarray  # see `Task.settled`
    folds: dict[str, int | None]  # by path

    @classmethod
    def of(cls, folds: Sequence[Entry]) -> "Pass":
        settled = [e.answers.saying(e.task.settled(e.answers.predicted, e.answers.scored)) for e in folds]
        held = ((path, entry.task.config.data) for entry in folds for path, _, _ in entry.answers.scored)
        fold_of = {path: data.fold if data.folds else None for path, data in held}
        answers = pooled([entry.answers for entry in folds])
        return cls(folds[0].task.config.train.seed, answers, pooled(settled).predicted, fold_of)


@dataclass(frozen=True)
class Result:
    name: str
    entries: list[Entry]
    passes: list[Pass]

    @classmethod
    def of(cls, name: str, seeds: Sequence[Sequence[Entry]]) -> "Result":
        return cls(name, [entry for folds in seeds for entry in folds], [Pass.of(folds) for folds in seeds])

    @classmethod
    def mean(cls, name: str, results: Sequence["Result"]) -> "Result":
        """Of the predictions, seed by seed."""
        seeds = set.intersection(*({each.seed for each in result.passes} for result in results))
        # Recipes that were given different seeds pair up in order.
        shared = [[each for each in result.passes if each.seed in seeds] or result.passes for result in results]
        passes = [
            same[0]._replace(
                answers=same[0].answers.saying(np.mean([each.answers.predicted for each in same], 0)),
                settled=np.mean([each.settled for each in same], 0),
            )
            for same in zip(*shared)
        ]
        return cls(name, [entry for result in results for entry in result.entries], passes)

    @functools.cached_property
    def task(self) -> AnyTask:
        return dataclasses.replace(self.entries[0].task, learnt={}, learnt_without={})

    @functools.cached_property
    def by_seed(self) -> list[Jackknife]:
        return [each.answers.saying(each.settled).jackknife(self.task) for each in self.passes]

    @property
    def jackknife(self) -> Jackknife:
        return _mean(self.by_seed)

    @functools.cached_property
    def by_clip(self) -> Jackknife:
        return _mean([each.answers.saying(each.settled).jackknife_by_clip(self.task) for each in self.passes])

    @functools.cached_property
    def standing(self) -> Standing:
        held = [entry.learning.scores[entry.split] for entry in self.entries]
        each = np.array([dataclasses.astuple(one.baselines) for one in held], float)
        means = np.ma.average(np.ma.masked_invalid(each), 0, [one.count for one in held]).tolist()
        return Standing.of(self.task, self.passes[0].answers, Baselines(*means), self.jackknife)

    @functools.cached_property
    def scores(self) -> object:
        """The task's own, for the first seed."""
        return self.passes[0].answers.scores(self.task)

    def shares_groups(self, other: "Result") -> bool:
        """Whether the two scores are of the same clips, in the same groups."""
        one, two = (result.passes[0].answers for result in (self, other))
        return [clip.path for clip in one.scored] == [clip.path for clip in two.scored] and bool(
            (one.groups == two.groups).all()
        )

    def shares_rows(self, other: "Result") -> bool:
        """Whether their predictions are also of the same frames and names."""
        one, two = (result.passes[0].answers for result in (self, other))
        same = self.shares_groups(other) and self.task.names == other.task.names
        return same and np.array_equal(one.targets, two.targets, equal_nan=True)

    def predictions(self) -> Iterator[dict[object, object]]:
        for seed, answers, _, folds in self.passes:
            header, *rows = self.task.scores_to_table(answers.scores(self.task))
            header = [f"true({name})" if name in ("recipe", "seed", "fold") else name for name in header]
            paths = np.repeat([one.path for one in answers.scored], answers.lengths).tolist()
            for path, row in zip(paths, rows):
                yield {"recipe": self.name, "seed": seed, "fold": folds[path], **dict(zip(header, row))}


def _mean(seeds: Sequence[Jackknife]) -> Jackknife:
    scores, without = zip(*seeds)
    return Jackknife(float(np.mean(scores)), np.mean(without, 0))
