"""A sweep's best result as one run, so that the sweep's folder predicts, streams and exports."""

import shutil

from jaxtd.config import ensembles, planning
from jaxtd.errors import JaxtdError, counted
from jaxtd.runs.directory import Run, SplitRow
from jaxtd.runs.sweep import SweepFolder
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import say, warn
from jaxtd.sweep import MEAN
from jaxtd.sweep.pooling import Pooled
from jaxtd.sweep.ranking import Ranking

MOST_RUNS = 16  # in one model, since each makes predicting slower
_EARLIEST = ("train", "val", "test")


def write(ranking: Ranking, folder: SweepFolder) -> None:
    """The ranking stands even if this fails."""
    best = next(each for each in ranking.results if each.name != MEAN or len(_usable(each)) == len(each.all_folds))
    if best is not ranking.results[0]:
        say("The recipes differ in their frames or model.temperature, or are too many, for their mean to be one model.")
    runs = _usable(best)
    partial = Run(folder.model.with_suffix(".partial"))
    try:
        shutil.rmtree(partial.path, ignore_errors=True)
        _store(best, runs, partial)
        shutil.rmtree(folder.model, ignore_errors=True)
        partial.path.rename(folder.model)
    except (JaxtdError, OSError) as error:
        warn(f"the sweep's folder cannot be used as a model, though each of its runs can. {error}")
    else:
        say(f"For eval, predict and export, the folder stands for {best.name}, from {counted(len(runs), 'run')}.")


def _usable(result: Pooled) -> list[Run]:
    first = result.all_folds[0].record
    return [
        fold.run
        for fold in result.all_folds
        if fold.record.classes == first.classes and ensembles.fit_together(first.config, fold.record.config)
    ][:MOST_RUNS]


def _store(result: Pooled, runs: list[Run], model: Run) -> None:
    startup.start_on_cpu()
    from jaxtd.training import ensemble, finish

    record, weights = ensemble.joined([ensemble.model_of(run) for run in runs])
    record = record.with_config(planning.without(record.config, ["data.folds", "data.fold"]))
    is_over_folds = result.seeds[0].is_over_folds
    # A clip that any of the runs trained on is no new clip for their mean.
    rows: dict[tuple[str, str], SplitRow] = {}
    for row in (row for run in runs for row in run.split()):
        earliest = min(rows.get((row.name, row.label), row), row, key=lambda row: _EARLIEST.index(row.split))
        rows[row.name, row.label] = earliest._replace(split="train") if is_over_folds else earliest
    finish.store(
        model,
        finish.Trained(record, weights),
        list(rows.values()),
        held_out=result.for_decoding,
        tuned_on=None if is_over_folds else record.tuned_on,
    )
