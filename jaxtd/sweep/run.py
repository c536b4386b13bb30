"""Running a sweep, and concluding it from whatever runs have finished."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import JaxtdError, counted
from jaxtd.reports.summary import Summary, headline
from jaxtd.runs import fileio
from jaxtd.runs.sweep import SweepFolder, failure_of, log_of, write_failure
from jaxtd.runtime.terminal import say, warn
from jaxtd.sweep import model, ranking, report, scheduler
from jaxtd.sweep.grid import GridPoint
from jaxtd.sweep.pooling import Fold, Seed
from jaxtd.sweep.ranking import Ranking
from jaxtd.training import resume


def sweep(every: Sequence[GridPoint], own: Sequence[GridPoint], folder: SweepFolder) -> Ranking:
    """Train `own`, which is all or a part of `every`."""
    folder.begin()
    sets = scheduler.card_sets([point.config for point in every])[: len(own) or 1]
    say(f"{counted(len(own), 'run')}, {len(sets)} at a time. Each one's messages go to a .log beside its folder.")

    def starting(point: GridPoint, cards: str | None) -> None:
        if not point.run.summary():
            say(f"training {point.run}" + (f" on GPU {cards}" if cards else ""))

    try:
        with closing(scheduler.train(own, sets, starting)) as ended:
            for done, (point, failure) in enumerate(ended, 1):
                write_failure(point.run, failure)
                if failure:
                    warn(f"{point.run} failed: {failure} Its log is {log_of(point.run)}")
                else:
                    say(f"{done}/{len(own)} {point.run}: {_headline(point)}")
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


def _headline(point: GridPoint) -> str:
    summary = Summary.of(point.run)
    scores = summary and (summary.test or summary.val)
    return headline(tasks.of(point.run.record()).metric, scores) if scores else "no clips were held out"


def _finished(point: GridPoint) -> Fold | None:
    """Another part may have made the run, or an earlier command with other settings."""
    if failure := failure_of(point.run):
        raise JaxtdError(failure)
    if not (summary := Summary.of(point.run)):
        return None
    fold = Fold.of(point.run, summary)
    if not fold.record.demonstration:
        resume.check_settings(point.run, settings.anchor(point.config), None)
        stored = fold.record.config.train
        if (stored.steps, stored.epochs) != (point.config.train.steps, point.config.train.epochs):
            raise JaxtdError("it was trained for another length. Use that length, or another --workdir.")
    return fold


def _ranking(every: Sequence[GridPoint]) -> Ranking:
    """A seed counts once all its folds have finished, so that every score is of the same clips."""
    failed: dict[str, str] = {}
    unfinished = []
    seeds = defaultdict[tuple[str, int], list[Fold | None]](list)
    for point in every:
        fold = None
        try:
            if not (fold := _finished(point)):
                unfinished.append(str(point.run))
        except JaxtdError as error:
            failed[str(point.run)] = str(error)
        seeds[point.recipe, point.config.train.seed].append(fold)
    complete = defaultdict[str, list[Seed]](list)
    for (recipe, seed), wanted in seeds.items():
        folds = list(filter(None, wanted))
        if len(folds) < len(wanted):
            continue
        try:
            complete[recipe].append(Seed.of(seed, folds))
        except JaxtdError as error:
            failed |= {str(fold.run): str(error) for fold in folds}
    return Ranking(ranking.rank(complete), failed, unfinished)
