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
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import shown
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


class Comparison(NamedTuple):
    metric: Metric
    groups: list[Group]
    summaries: dict[Run, Summary | None]  # of every run

    def in_words(self) -> list[str]:
        spec = self.metric.spec
        lines = []
        for group in self.groups:
            parts = [f"{key}={value}" for key, value in group.settings.items()]
            for split in ("test", "val"):
                mean, deviation, count = group.measures[f"{split}_{self.metric.key}"]
                if count:
                    parts.append(f"{split} {shown(mean, spec)} ± {shown(deviation, spec)} (n = {count})")
            if group.unfinished:
                parts.append(f"unfinished: {' '.join(group.unfinished)}")
            lines.append("  ".join(parts))
        return lines


def compare(runs: Sequence[Run]) -> Comparison:
    records = {run: run.record() for run in runs}
    metrics = [tasks.of(record).metric for record in records.values()]
    metric, *others = {each.key: each for each in metrics}.values()
    if others:
        raise JaxtdError(f"Some runs are scored by {metric.title}, and some by {others[0].title}. Report them apart.")
    chosen = {run: _settings(record) for run, record in records.items()}
    differing = [key for key in chosen[runs[0]] if len({str(each[key]) for each in chosen.values()}) > 1]
    alike: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in runs:
        alike[tuple(chosen[run][key] for key in differing)].append(run)
    summaries = {run: Summary.of(run) for run in runs}
    names = (f"test_{metric.key}", f"val_{metric.key}", "clips_per_second")
    groups = []
    for values, members in alike.items():
        finished = [summary for run in members if (summary := summaries[run])]
        own = {key: "none" if value is None else value for key, value in zip(differing, values)}
        unfinished = [str(run) for run in members if not summaries[run]]
        groups.append(Group(own, {name: _spread(finished, name) for name in names}, len(members), unfinished))
    return Comparison(metric, groups, summaries)


def _spread(summaries: Sequence[Summary], measure: str) -> Spread:
    values = [value for summary in summaries if (value := summary.measured(measure)) is not None]
    return Spread(
        statistics.fmean(values) if values else None, statistics.stdev(values) if values[1:] else None, len(values)
    )


def _settings(record: Record) -> dict[str, object]:
    lengths = {key: settings.flatten(record.config)[key] for key in ("train.steps", "train.epochs", "train.patience")}
    chosen = settings.identity(record.config) | lengths | {"init": record.init}
    return {key: value for key, value in chosen.items() if key not in _REPEATS}
