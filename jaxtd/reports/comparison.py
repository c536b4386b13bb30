"""Many runs, grouped by the settings that differ, with their scores over seeds and folds."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.runs.directory import Run
from jaxtd.runs.fileio import JsonObject
from jaxtd.tasks.results import Metric

_REPEATS = ("train.seed", "data.fold", "data.split_seed")


def metric_of(runs: Sequence[Run]) -> Metric:
    first, *others = dict.fromkeys(tasks.of(run.record()).metric for run in runs)
    if others:
        raise JaxtdError(f"Some runs are scored by {first.title}, and some by {others[0].title}. Report them apart.")
    return first


def compare(runs: Sequence[Run]) -> list[JsonObject]:
    """A row for each group: its settings, then each measure's mean, sample deviation and count."""
    chosen = {run: _settings(run) for run in runs}
    differing = [key for key in chosen[runs[0]] if len({str(each[key]) for each in chosen.values()}) > 1]
    groups: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in runs:
        groups[tuple(chosen[run][key] for key in differing)].append(run)
    rows, score = [], metric_of(runs).key
    for values, members in groups.items():
        summaries = {run: run.summary() for run in members}
        row: JsonObject = {key: "none" if value is None else value for key, value in zip(differing, values)}
        for measure in (f"test_{score}", f"val_{score}", "clips_per_second"):
            found = [value for summary in summaries.values() if (value := measured(summary, measure)) is not None]
            row[f"{measure}_mean"] = statistics.fmean(found) if found else None
            row[f"{measure}_std"] = statistics.stdev(found) if len(found) > 1 else None
            row[f"{measure}_count"] = len(found)
        unfinished = [str(run) for run, summary in summaries.items() if summary is None]
        rows.append(
            row | {"runs": len(members), "unfinished": len(unfinished), "unfinished_runs": " ".join(unfinished)}
        )
    return rows


def measured(summary: JsonObject | None, measure: str) -> float | None:
    split, _, score = measure.partition("_")
    if summary is None or measure in summary:
        return summary and summary[measure]  # type: ignore[return-value]
    return (summary.get(split) or {}).get(score)


def _settings(run: Run) -> JsonObject:
    record = run.record()
    lengths = {key: settings.flatten(record.config)[key] for key in ("train.steps", "train.epochs", "train.patience")}
    chosen = settings.identity(record.config) | lengths | {"init": record.init}
    return {key: value for key, value in chosen.items() if key not in _REPEATS}
