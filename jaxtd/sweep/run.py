"""Running a sweep, and concluding it from whatever runs have finished."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import JaxtdError, counted
from jaxtd.reports.summary import Summary, headline
from jaxtd.runs import fileio
from jaxtd.runs.directory import Run
from jaxtd.runs.sweep import SweepFolder, failure_of, log_of, write_failure
from jaxtd.runtime.terminal import say, warn
from jaxtd.sweep import model, pooling, ranking, report, scheduler
from jaxtd.sweep.grid import GridPoint
from jaxtd.sweep.ranking import Ranking
from jaxtd.training import resume


def sweep(every: Sequence[GridPoint], own: Sequence[GridPoint], folder: SweepFolder) -> Ranking:
    """Train `own`, which is all or a part of `every`."""
    folder.begin()
    sets = scheduler.card_sets([trial.config for trial in every])[: len(own) or 1]
    say(f"{counted(len(own), 'run')}, {len(sets)} at a time. Each one's messages go to a .log beside its folder.")

    def starting(trial: GridPoint, cards: str | None) -> None:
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


def _headline(trial: GridPoint) -> str:
    summary = Summary.of(trial.run)
    scores = summary and (summary.test or summary.val)
    return headline(tasks.of(trial.run.record()).metric, scores) if scores else "no clips were held out"


def _is_finished(trial: GridPoint) -> bool:
    """Another part may have made the run, or an earlier command with other settings."""
    if failure := failure_of(trial.run):
        raise JaxtdError(failure)
    if not trial.run.summary():
        return False
    pooling.learning_of(trial.run)
    if not trial.run.record().demonstration:
        stored, config = trial.run.record().config, settings.anchor(trial.config)
        resume.check_settings(trial.run, config, None)
        if (stored.train.steps, stored.train.epochs) != (config.train.steps, config.train.epochs):
            raise JaxtdError("it was trained for another length. Use that length, or another --workdir.")
    return True


def _ranking(every: Sequence[GridPoint]) -> Ranking:
    """A seed counts once all its folds have finished, so that every score is of the same clips."""
    failed: dict[str, str] = {}
    unfinished = []
    seeds = defaultdict[tuple[str, int], list[Run]](list)
    for trial in every:
        seeds[trial.recipe, trial.config.train.seed].append(trial.run)
        try:
            if not _is_finished(trial):
                unfinished.append(str(trial.run))
        except JaxtdError as error:
            failed[str(trial.run)] = str(error)
    complete = defaultdict[str, dict[int, list[Run]]](dict)
    for (recipe, seed), folds in seeds.items():
        if any(str(run) in failed or str(run) in unfinished for run in folds):
            continue
        try:
            pooling.check_folds(folds)
            complete[recipe][seed] = folds
        except JaxtdError as error:
            failed |= dict.fromkeys(map(str, folds), str(error))
    return Ranking(ranking.rank(complete), failed, unfinished)
