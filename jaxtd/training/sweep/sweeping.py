"""Running a sweep, and concluding it from whatever runs have finished."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import JaxtdError, counted
from jaxtd.reports import pages, ranking
from jaxtd.reports.pooling import Entry
from jaxtd.reports.ranking import Ranking
from jaxtd.reports.summary import Summary
from jaxtd.runs import fileio
from jaxtd.runs.sweep import SweepFolder, failure_of, log_of, write_failure
from jaxtd.runtime.terminal import say, warn
from jaxtd.training import resuming
from jaxtd.training.sweep import workers
from jaxtd.training.sweep.grid import Trial


def sweep(every: Sequence[Trial], own: Sequence[Trial], folder: SweepFolder) -> Ranking:
    """Train `own`, which is all or a part of `every`."""
    folder.begin()
    sets = workers.card_sets(every)
    say(f"{counted(len(own), 'run')}, {len(sets)} at a time. Each one's messages go to a .log beside its folder.")

    def starting(trial: Trial, cards: str | None) -> None:
        if not trial.run.summary():
            say(f"training {trial.run}" + (f" on GPU {cards}" if cards else ""))

    try:
        with closing(workers.train(own, sets, starting)) as ended:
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
        fileio.write_whole(folder.report, pages.sweep(ranked, folder))
        folder.write_results(ranked.to_json(folder))
    return ranked


def _headline(trial: Trial) -> str:
    summary = Summary.of(trial.run)
    scores = summary and (summary.test or summary.val)
    return tasks.of(trial.run.record()).headline(scores) if scores else "no clips were held out"


def _entry(trial: Trial) -> Entry | None:
    """Another part may have made the run, or an earlier command with other settings."""
    if failure := failure_of(trial.run):
        raise JaxtdError(failure)
    if (entry := Entry.of(trial.run)) and not trial.run.record().demonstration:
        stored, config = entry.task.config, settings.anchor(trial.config)
        resuming.check_settings(trial.run, config, None)
        if (stored.train.steps, stored.train.epochs) != (config.train.steps, config.train.epochs):
            raise JaxtdError("it was trained for another length. Use that length, or another --workdir.")
    return entry


def _ranking(every: Sequence[Trial]) -> Ranking:
    """A seed counts once all its folds have finished, so that every score is of the same clips."""
    failed, unfinished, entries = {}, [], defaultdict[tuple[str, int], list[Entry | None]](list)
    for trial in every:
        entry = None
        try:
            if not (entry := _entry(trial)):
                unfinished.append(str(trial.run))
        except JaxtdError as error:
            failed[str(trial.run)] = str(error)
        entries[trial.recipe, trial.config.train.seed].append(entry)
    complete = defaultdict(list)
    for (recipe, _), folds in entries.items():
        if all(folds):
            complete[recipe].append([entry for entry in folds if entry])
    return Ranking(ranking.rank(complete), failed, unfinished)
