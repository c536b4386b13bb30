"""Running a sweep, and concluding it from whatever runs have finished."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import JaxtdError, counted
from jaxtd.reports.summary import Summary
from jaxtd.runs import fileio
from jaxtd.runs.sweep import SweepFolder, failure_of, log_of, write_failure
from jaxtd.runtime.terminal import say, warn
from jaxtd.sweep import model, ranking, report, scheduler
from jaxtd.sweep.grid import Trial
from jaxtd.sweep.pooling import FinishedRun
from jaxtd.sweep.ranking import Ranking
from jaxtd.training import resume


def sweep(every: Sequence[Trial], own: Sequence[Trial], folder: SweepFolder) -> Ranking:
    """Train `own`, which is all or a part of `every`."""
    folder.begin()
    sets = scheduler.card_sets([trial.config for trial in every])[: len(own) or 1]
    say(f"{counted(len(own), 'run')}, {len(sets)} at a time. Each one's messages go to a .log beside its folder.")

    def starting(trial: Trial, cards: str | None) -> None:
        if not trial.run.summary():
            say(f"training {trial.run}" + (f" on GPU {cards}" if cards else ""))

    try:
        with closing(scheduler.Pool(sets)) as pool, closing(pool.train(own, starting)) as ended:
            for done, (trial, failure) in enumerate(ended, 1):
                write_failure(trial.run, failure)
                if failure:
                    warn(f"{trial.run} failed: {failure} Its log is {log_of(trial.run)}")
                else:
                    say(f"{done}/{len(own)} {trial.run}: {_headline(trial)}")
    except KeyboardInterrupt:
        say("Interrupted. Run the same command to resume.")
        raise
    with folder.alone():
        ranked = _ranking(every)
        fileio.write_whole(folder.predictions, fileio.to_csv(ranked.predictions()))
        fileio.write_whole(folder.report, report.page(ranked, folder))
        folder.write_results(ranked.to_json(folder))
        if ranked.results and not ranked.unfinished:
            model.write(ranked, folder)
    return ranked


def _headline(trial: Trial) -> str:
    summary = Summary.of(trial.run)
    scores = summary and (summary.test or summary.val)
    return tasks.of(trial.run.record()).metric.headline(scores) if scores else "no clips were held out"


def _entry(trial: Trial) -> FinishedRun | None:
    """Another part may have made the run, or an earlier command with other settings."""
    if failure := failure_of(trial.run):
        raise JaxtdError(failure)
    if (finished := FinishedRun.of(trial.run)) and not trial.run.record().demonstration:
        stored, config = finished.task.config, settings.anchor(trial.config)
        resume.check_settings(trial.run, config, None)
        if (stored.train.steps, stored.train.epochs) != (config.train.steps, config.train.epochs):
            raise JaxtdError("it was trained for another length. Use that length, or another --workdir.")
    return finished


def _ranking(every: Sequence[Trial]) -> Ranking:
    """A seed counts once all its folds have finished, so that every score is of the same clips."""
    failed, unfinished, runs = {}, [], defaultdict[tuple[str, int], list[FinishedRun | None]](list)
    for trial in every:
        finished = None
        try:
            if not (finished := _entry(trial)):
                unfinished.append(str(trial.run))
        except JaxtdError as error:
            failed[str(trial.run)] = str(error)
        runs[trial.recipe, trial.config.train.seed].append(finished)
    complete = defaultdict(list)
    for (recipe, _), folds in runs.items():
        if all(folds):
            complete[recipe].append([finished for finished in folds if finished])
    return Ranking(ranking.rank(complete), failed, unfinished)
