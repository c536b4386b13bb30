"""Many runs, grouped by the settings that differ, with their scores over seeds and folds."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import Run
from jaxtd.tasks.results import Metric

_REPEATS = ("train.seed", "data.fold", "data.split_seed")


class Spread(NamedTuple):
    mean: float | None
    std: float | None  # of the sample
    runs: int  # that have this measure


class Group(NamedTuple):
    """Runs that differ only in their seeds and folds."""

    settings: dict[str, object]  # those in which the groups differ
    measures: dict[str, Spread]
    runs: int
    unfinished: list[str]

    def to_row(self) -> dict[str, object]:
        row = dict(self.settings)
        for measure, spread in self.measures.items():
            row |= {f"{measure}_mean": spread.mean, f"{measure}_std": spread.std, f"{measure}_count": spread.runs}
        unfinished = {"unfinished": len(self.unfinished), "unfinished_runs": " ".join(self.unfinished)}
        return {**row, "runs": self.runs, **unfinished}


def metric_of(runs: Sequence[Run]) -> Metric:
    metrics = [tasks.of(run.record()).metric for run in runs]
    first, *others = {metric.key: metric for metric in metrics}.values()
    if others:
        raise JaxtdError(f"Some runs are scored by {first.title}, and some by {others[0].title}. Report them apart.")
    return first


def compare(runs: Sequence[Run]) -> list[Group]:
    chosen = {run: _settings(run) for run in runs}
    differing = [key for key in chosen[runs[0]] if len({str(each[key]) for each in chosen.values()}) > 1]
    groups: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in runs:
        groups[tuple(chosen[run][key] for key in differing)].append(run)
    score = metric_of(runs).key
    compared = []
    for values, members in groups.items():
        summaries = {run: Summary.of(run) for run in members}
        finished = [summary for summary in summaries.values() if summary]
        own = {key: "none" if value is None else value for key, value in zip(differing, values)}
        measures = {name: _spread(finished, name) for name in (f"test_{score}", f"val_{score}", "clips_per_second")}
        unfinished = [str(run) for run, summary in summaries.items() if summary is None]
        compared.append(Group(own, measures, len(members), unfinished))
    return compared


def _spread(summaries: Sequence[Summary], measure: str) -> Spread:
    values = [value for summary in summaries if (value := summary.measured(measure)) is not None]
    return Spread(
        statistics.fmean(values) if values else None, statistics.stdev(values) if values[1:] else None, len(values)
    )


def _settings(run: Run) -> dict[str, object]:
    record = run.record()
    lengths = {key: settings.flatten(record.config)[key] for key in ("train.steps", "train.epochs", "train.patience")}
    chosen = settings.identity(record.config) | lengths | {"init": record.init}
    return {key: value for key, value in chosen.items() if key not in _REPEATS}
