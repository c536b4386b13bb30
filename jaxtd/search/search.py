"""The search from start to end. It is the place to start reading this package."""

import dataclasses
import json
import time
from collections.abc import Callable, Mapping
from contextlib import closing

import xxhash

from jaxtd import tasks
from jaxtd.config import ensembles, settings
from jaxtd.config.loading import load_config
from jaxtd.config.schema import Config
from jaxtd.data.dataset import Dataset
from jaxtd.errors import JaxtdError
from jaxtd.evaluation import findings
from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.storing import write_predictions
from jaxtd.reports import pages
from jaxtd.reports.learning import Learning
from jaxtd.reports.summary import Summary
from jaxtd.runs import fileio
from jaxtd.runs.directory import OUT_OF_FOLD, Run
from jaxtd.runs.fileio import JsonObject
from jaxtd.runs.search import SearchFolder
from jaxtd.runtime.terminal import overall, say, warn
from jaxtd.search import choosing, explanation, folds, preparing, recipes
from jaxtd.search import job as jobs
from jaxtd.search.job import Job
from jaxtd.search.race import Race
from jaxtd.search.recipes import Recipe
from jaxtd.sweep import scheduler
from jaxtd.sweep.grid import Trial
from jaxtd.sweep.scheduler import Pool


def search(given: Mapping[str, object], minutes: float, workdir: str | None, started: float) -> JsonObject:
    """Or resume it. `started` is the `time.perf_counter()` from which the minutes count."""
    anchored = settings.flatten(settings.anchor(settings.override(Config(), given)))
    given = {key: anchored[key] for key in given}
    identity = {key: str(value) for key, value in given.items() if not _is_free(key)}
    run = Run(workdir or f"runs/auto-{xxhash.xxh32_hexdigest(json.dumps(identity, sort_keys=True).encode())}")
    (folder := SearchFolder(run)).check(identity)
    job = jobs.read(given, folder.state.get("minutes", minutes), folder.state.get("power", jobs.power()))
    say("\n".join(job.in_words()))
    try:
        with Run(folder.path).claimed(), overall(started, 60 * minutes) as show:
            found, notes, per_clip = _recipes(job, minutes, started, show)
            show("decoding")
            decoding = time.perf_counter()
            found, dataset = preparing.decode(job, found)
            decoding = time.perf_counter() - decoding
            _check_data(run, folder, job, dataset)
            if (summary := Summary.of(run)) and summary.search:
                say(f"{run} has finished. To search again, delete it or give another --workdir.")
            else:
                folder.note(**{"given": identity, "minutes": minutes, "power": jobs.power(), **folder.state})
                deadline = started + 60 * minutes - per_clip * (len(job.listing.clips) - len(job.training))
                with closing(Pool(scheduler.card_sets([recipe.config for recipe in found]))) as pool:
                    if "choice" not in folder.state:
                        _choose(run, folder, job, found, dataset, pool, deadline, minutes, show, notes)
                    _train_final(run, folder, given, pool, show)
                summary = _conclude(run, folder, dataset, decoding, started)
    except KeyboardInterrupt:
        say("Interrupted. Run the same command to resume.")
        raise
    say(summary.in_words(tasks.of(run.record()), run))
    say(f"settings: {run}/{run.chosen_config.name}")
    return summary.to_json()


def _is_free(key: str) -> bool:
    return settings.FIELDS[key].metadata["free"] and not key.startswith("train.")


def _recipes(
    job: Job, minutes: float, started: float, show: Callable[[str], None]
) -> tuple[list[Recipe], list[str], float]:
    """Those that can run here, what is to be said of the others, and the seconds that a clip takes to decode."""
    found, notes, clips = recipes.for_job(job), [], len(job.listing.clips)
    per_clip = preparing.decoding_seconds(job, found)
    if per_clip * clips > 60 * minutes / 3 and (plain := [each for each in found if not each.config.data.flow]):
        found, per_clip = plain, preparing.decoding_seconds(job, plain)
        notes.append("Optical flow is not tried, since decoding takes much of the time. A larger --minutes would.")
    preparing.check_time(minutes, started + 60 * minutes - time.perf_counter(), per_clip * clips)
    show("getting pretrained weights")
    found, reason = preparing.downloadable(found, 60 * minutes / 8)
    if not found:
        raise JaxtdError(reason)
    if reason:
        notes.append(f"Only recipes that need no download are tried. {reason}")
    if recipes.lacks_flow(job):
        notes.append("Optical flow, which often wins, is not tried without its extra: pip install '.[flow]'")
    for note in notes:
        warn(note)
    return found, notes, per_clip


def _check_data(run: Run, folder: SearchFolder, job: Job, dataset: Dataset) -> None:
    rows = [(e.clip.media.name, e.info.digest, e.stored_label(), e.clip.group) for e in dataset.examples()]
    tests = [
        (c.media.name, [(r.span, r.values) for r in c.annotations]) for c in job.listing.clips if c.split == "test"
    ]
    digest = xxhash.xxh3_128_hexdigest(json.dumps([rows, tests], default=float).encode())
    if folder.state.setdefault("data", digest) != digest:
        raise JaxtdError(f"The data has changed or moved since {run} began. Put it back, or use another --workdir.")


def _choose(
    run: Run,
    folder: SearchFolder,
    job: Job,
    found: list[Recipe],
    dataset: Dataset,
    pool: Pool,
    deadline: float,
    minutes: float,
    show: Callable[[str], None],
    notes: list[str],
) -> None:
    """Write the winner's config file, and all that is to be said of it."""
    show("drawing folds")
    wanted = found[0].config.data.folds or (3 if job.per_frame or folder.state["minutes"] < 4 else 5)
    drawn = folds.draw(dataset, wanted)
    if drawn.count < 2:
        fileio.write_whole(run.chosen_config, explanation.config_file(found[0].config))
        reason = f"Nothing can be held out, since {drawn.basis}. So {found[0].about} is trained, and has no score."
        folder.note(choice={"explanation": [reason, *notes], "tried": []})
        return
    race = Race(job, drawn, folder, pool, deadline, jobs.power(), show)
    race.run(found)
    race.settle()
    if not race.options:
        failures = [each.outcome for each in race.candidates if each.outcome.startswith("failed: ")]
        fix = f"Run the same command again, or with a larger --minutes than {minutes:g}; the cache keeps what was done."
        raise JaxtdError(failures[0].removeprefix("failed: ") if failures else f"No recipe finished in time. {fix}")
    leader, half = race.options[0].members[0], race.halved()
    more = list(recipes.variations(job, leader.recipe, minutes * jobs.power()))
    race.run(preparing.downloadable(more, max(race.left() / 8, 0))[0])
    winner = next(
        (each for each in race.options if race.final_seconds(each.members) <= race.left() + 3 * minutes), None
    )
    winner = winner or min(race.options, key=lambda option: (len(option.members), option.loss))
    scoring = winner.scoring_task()
    expected, gain = choosing.expected(winner, scoring, race.options)
    rows = explanation.tried(race.candidates, winner, drawn)
    lines = explanation.lines(rows, winner, drawn, expected, gain)
    lines += [explanation.learning_curve(winner, leader, half, drawn), *race.notes, *notes]
    fileio.write_whole(run.chosen_config, explanation.config_file(_final_config(winner, job)))
    run.write_answers(winner.found.to_arrays(), OUT_OF_FOLD)
    choice = {"explanation": lines, "tried": rows, "chosen": [member.recipe.name for member in winner.members]}
    folder.note(choice=choice, expected=dataclasses.asdict(expected), scores=winner.found.scores(scoring).to_json())


def _final_config(winner: choosing.Option, job: Job) -> Config:
    """As its folds ran, with what they chose from the data, but for all the steps."""
    configs = []
    for member in winner.members:
        train = member.recipe.config.train
        ran = next(iter(member.runs.values())).task.config
        configs.append(settings.override(ran, {"train.steps": train.steps, "train.epochs": train.epochs}))
    rules = winner.found.tuned(winner.task)
    whole = {"model.temperature": winner.temperature, "task.decoding": json.dumps(rules) if rules else None}
    return settings.override(ensembles.joined(configs), {key: job.settings.get(key, whole[key]) for key in whole})


def _train_final(
    run: Run, folder: SearchFolder, given: Mapping[str, object], pool: Pool, show: Callable[[str], None]
) -> None:
    here = {key: value for key, value in given.items() if _is_free(key)}
    config = load_config(run.chosen_config, {**here, "data.folds": None})
    final = Trial("final", config, run, log=folder.final_log)
    for _, failure in pool.train([] if run.summary() else [final], watch=lambda _: show("training on all clips")):
        if failure:
            raise JaxtdError(f"{failure} The log is {folder.final_log}")


def _conclude(run: Run, folder: SearchFolder, dataset: Dataset, decoding: float, started: float) -> Summary:
    """The last run's summary and report, with the cross-validation in the place of a validation."""
    summary, state, task = Summary.of(run), folder.state, tasks.of(run.record())
    assert summary and summary.learning
    for warning in summary.warnings:  # The last run wrote them only to its log.
        if warning not in dataset.warnings:
            warn(warning)
    learning, trials = summary.learning, map(Summary.of, folder.runs())
    if "expected" in state:
        stored = {"scores": {"val": state["expected"]}, "baselines": state["expected"]["baselines"], "findings": []}
        crossed = Learning.from_json(stored)
        scores = {**learning.scores, **crossed.scores}
        scores = {split: scores[split] for split in ("val", "test") if split in scores}
        found = [finding for finding in learning.findings if finding.kind not in ("chance", "gap")]
        found += filter(None, [findings.chance(task, scores), findings.gap(task, scores, False)])
        learning = Learning(scores, crossed.baselines, found, learning.notes)
        if not (summary.test or summary.val):
            shown = Predictions.from_arrays(run.answers(OUT_OF_FOLD))
            by_name = {example.clip.media.name: example for example in dataset.examples()}
            write_predictions(run, task, shown, [by_name[clip.path] for clip in shown.clips], dataset.cache)
        summary = dataclasses.replace(summary, val=state["scores"])
    summary = summary.with_time_of(list(filter(None, trials)), {"decoding": decoding}, time.perf_counter() - started)
    summary = dataclasses.replace(summary, learning=learning, search=state["choice"])
    fileio.write_whole(run.report, pages.one_run(run, summary))
    run.write_summary(summary.to_json())
    return summary
