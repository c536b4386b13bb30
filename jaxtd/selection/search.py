"""The search from start to end. It is the place to start reading this package."""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash

from jaxtd import tasks
from jaxtd.annotations.clips import without_test
from jaxtd.annotations.read import Labels
from jaxtd.annotations.table import BACKGROUND
from jaxtd.config import settings
from jaxtd.config.schema import Config
from jaxtd.data import dataset as datasets
from jaxtd.data import folds, splits
from jaxtd.data.cache import frames
from jaxtd.data.dataset import Dataset
from jaxtd.errors import JaxtdError
from jaxtd.evaluation import baselines
from jaxtd.evaluation.predictions import Predictions
from jaxtd.profiling.profiler import Profiler
from jaxtd.reports.summary import Summary
from jaxtd.runs import corrections, fileio
from jaxtd.runs.directory import OUT_OF_FOLD, Run
from jaxtd.runs.search import SearchFolder
from jaxtd.runtime import compilation, startup
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import say
from jaxtd.selection import again, explanation, recipes, resuming
from jaxtd.selection import job as jobs
from jaxtd.selection.cross_validation import CrossValidated, CrossValidator, Start, seen_by
from jaxtd.selection.downloads import Downloads
from jaxtd.selection.job import Job
from jaxtd.selection.leaderboard import Entry, Leaderboard, Outcome
from jaxtd.selection.pace import Pace, TooSlow
from jaxtd.selection.recipe import Trait, on_all_clips, traits_of, with_steps
from jaxtd.selection.recipes import Planned
from jaxtd.training import copies, ensemble, finish, resume, signals, summarize
from jaxtd.training.finish import Trained
from jaxtd.training.held_out import HeldOut

FIRST_PASS = 0.5  # of the time, for decoding the clips
SHORTEST = 1 / 3  # of its steps, below which a network is not worth training beside other models
PATIENCE = 2  # trained recipes in a row that add nothing
ENDING = 3  # The scores and the report take about as long as compiling and scoring so many recipes.
MOST_MISSED = 0.45  # of the clips
DOWNLOADING = 1 / 8  # of the time that is left


def search(
    given: Mapping[str, object], minutes: float, workdir: str | None, started: float, data: Labels | None = None
) -> Summary:
    """Or resume it. `started` is the `time.perf_counter()` from which the minutes count.

    `data` are the labels, if they have been read already. Those from Python need a `workdir`.
    """
    config = settings.anchor(settings.to_config(given))
    given = {key: value for key, value in settings.flatten(config).items() if key in given}
    identity = {key: str(value) for key, value in given.items() if key not in settings.OF_THE_MACHINE}
    run = Run(workdir) if workdir else _default_run(identity).for_corrections(config.data.corrections)
    SearchFolder(run).check(identity)
    job = jobs.read(given, data)
    if summary := Summary.of(run):
        _check_data(run, job)
        say(
            f"{run} has finished. To search again, as for longer, give another --workdir. The cache makes that quicker."
        )
    else:
        devices = Devices(startup.start(config.devices))
        has_gpu = devices.local[0].platform == "gpu"
        job = dataclasses.replace(job, devices=devices.count * config.train.accumulate, has_gpu=has_gpu)
        pace = Pace(started, 60 * minutes)
        try:
            with (
                run.claimed(),
                closing(Profiler(devices.local, started)) as profiler,
                compilation.reported_to(profiler.on_compilation),
                pace.shown(),
            ):
                earlier = again.find(run, identity, job)
                summary = _Search(run, identity, devices, profiler, pace, earlier).carry_out(job)
        except KeyboardInterrupt:
            kept = f"{run} holds the best model so far. " if run.exists() else ""
            say(f"Interrupted. {kept}Run the same command to resume.")
            raise
    say(summary.in_words(tasks.of(run.record()), run))
    say(f"settings: {run}/{run.chosen_config.name}")
    return summary


@dataclass
class _Search:
    run: Run
    identity: Mapping[str, str]
    devices: Devices
    profiler: Profiler
    pace: Pace
    earlier: again.Earlier | None = None  # the search whose labels are now corrected
    downloads: Downloads = field(default_factory=Downloads)
    notes: list[str] = field(default_factory=list)
    first_pass_seconds: float = 0.0
    best: tuple[Trained, Predictions | None] | None = None  # as the run holds it

    @functools.cached_property
    def folder(self) -> SearchFolder:
        return SearchFolder(self.run)

    def carry_out(self, job: Job) -> Summary:
        self.profiler.sampler.start()
        job, dataset = self._first_pass(self.earlier.seeing_alike(job) if self.earlier else job)
        self.first_pass_seconds = self.profiler.clock.read().seconds["decode"]
        say("\n".join(job.in_words()))
        finish.check_decoding(job.shared.task.decoding, dataset.task)
        planned, ruled_out = recipes.for_job(job)
        self.notes += [f"The recipe {name} is not tried. {reason}" for name, reason in ruled_out.items()]
        if Trait.LARGE | Trait.NO_FLOW in traits_of(job):
            self.notes.append("Optical flow, which often wins, is not tried without its extra: pip install '.[flow]'")
        drawn = folds.draw(dataset, planned[0].config.train.folds)
        if self.earlier:
            planned = self.earlier.recipes(planned)
            drawn = self.earlier.folds(drawn, dataset)
            self.notes.append(f"Training goes on from {self.earlier.run}, with the recipes that were chosen there.")
            say(self.notes[-1])
        temperature = job.shared.model.temperature if "model.temperature" in job.given else None
        board = Leaderboard(CrossValidator(dataset, drawn, self.devices, self.profiler.clock), temperature)
        self.folder.begin(self.identity, resuming.digest(board.validator), job.fps)
        self._try_all(planned, board, job)
        self._train_on_all(board, job)
        if not self.best:
            raise JaxtdError(next(entry.reason for entry in board.entries if entry.reason))
        summary = self._finish(board, job, *self.best)
        networks = [entry.recipe.name for entry, _ in board.chosen if not entry.recipe.config.model.is_solved]
        for recipe in planned:
            if recipe.name not in networks:  # A search with corrections goes on from those.
                self.folder.remove_recipe(recipe.name)
        return summary

    def _first_pass(self, job: Job) -> tuple[Job, Dataset]:
        """Decode the training clips for the first stage, at a lower rate if the time demands."""
        if self.folder.fps and self.folder.fps != job.fps:
            job = job.at_rate(self.folder.fps)
        while True:
            planned = recipes.for_job(job)[0]
            first = [recipe for recipe in planned if recipe.stage == planned[0].stage]
            self.downloads.begin(recipe.download for recipe in first)
            try:
                with (
                    self.pace.within(FIRST_PASS * self.pace.left(), "reading the clips"),
                    self.profiler.clock.phase("decode"),
                ):
                    frames.prepare([recipe.config for recipe in first], [clip.media for clip in job.training])
                break
            except TooSlow:
                slower = None if self.folder.fps else job.slower()
                if not slower:
                    first = first[:1]  # There must be a model, so the cheapest recipe goes on alone.
                    break
                job = slower
        with self.pace.within(math.inf, "reading the clips"), self.profiler.clock.phase("decode"):
            # Video that is not 8-bit has only been measured so far. All recipes of tracks have the same stream.
            beside = [recipe.config for recipe in first[1:] if job.shape]
            dataset = datasets.load(first[0].config, job.listing, choose=without_test, beside=beside)
        # What the data has settled holds for every recipe.
        data = dataset.cache.data
        settled: jobs.Settings = {f"data.{name}": getattr(data, name) for name in ("range", "channels", "per_animal")}
        seen = job.shared.data.signals or job.signals or signals.helpful(dataset)
        job = dataclasses.replace(job, signals=seen)
        if (decoder := dataset.task.decoder) and decoder.exclusive:
            settled["task.background"] = BACKGROUND in dataset.task.names
        return job.with_settings(settled), dataset

    def _try_all(self, planned: Sequence[Planned], board: Leaderboard, job: Job) -> None:
        misses = 0
        for recipe in planned:
            if finished := self._finished_before(recipe, board.validator):
                entry = Entry(recipe, finished)
            elif (misses >= PATIENCE and not recipe.config.model.is_solved) or not board.can_improve():
                entry = Entry(recipe, outcome=Outcome.NOT_NEEDED)
            elif not (recipe.config.model.is_solved or recipe.config.data.flow) and board.pictures_mislead():
                entry = Entry(recipe, outcome=Outcome.WOULD_KNOW_SCENES)
            else:
                entry = self._try(recipe, planned, board, job)
                if entry.validated.models:
                    self.folder.write_recipe(recipe.name, resuming.to_stored(entry.validated, board.validator))
            if board.add(entry):
                self._keep(board, job)
                misses = 0
            elif entry.validated.models and not recipe.config.model.is_solved:
                misses += 1

    def _finished_before(self, recipe: Planned, validator: CrossValidator) -> CrossValidated | None:
        stored = self.folder.recipe(recipe.name, on_all=True) or self.folder.recipe(recipe.name)
        finished = resuming.from_stored(stored, recipe.config, validator) if stored else None
        if stored and not finished:
            say(f"What {self.run} kept of the recipe {recipe.name} does not fit it or the clips, so it is not used.")
            self.folder.remove_recipe(recipe.name)
        return finished

    def _train_on_all(self, board: Leaderboard, job: Job) -> None:
        """The folds' networks stand for one that has learnt from all clips, unless one of them missed too many."""
        validator = board.validator
        if np.bincount(validator.folds.fold_of).max() < MOST_MISSED * len(validator.folds.fold_of):
            return
        for entry, _ in board.chosen:
            if not entry.validated.models[1:]:
                continue
            config = entry.recipe.config
            if not job.has_given_length:
                config = on_all_clips(config)
            try:
                with (
                    self.pace.within(self._spare(board, job), f"{entry.recipe.name} on all clips"),
                    startup.explaining_failures(),
                ):
                    start = self._start(entry.recipe, config, validator, on_all=True)
                    validated = dataclasses.replace(entry.validated, models=validator.on_all(config, start))
            except TooSlow:
                return
            except JaxtdError as error:
                self.notes.append(
                    f"The recipe {entry.recipe.name} stays as the folds trained it. On all clips: {error}"
                )
                continue
            self.folder.write_recipe(entry.recipe.name, resuming.to_stored(validated, validator), on_all=True)
            entry.validated = validated
            say(f"The recipe {entry.recipe.name} has now learnt from all clips.")
            self._keep(board, job)

    def _start(self, recipe: Planned, config: Config, validator: CrossValidator, on_all: bool = False) -> Start | None:
        return self.earlier.start(recipe.name, config, validator, on_all) if self.earlier else None

    def _spare(self, board: Leaderboard, job: Job) -> float:
        """The seconds that another recipe may take. The first has all that it needs."""
        if not board.finished:
            return math.inf
        tests = len(job.listing.clips) / len(job.training) - 1
        for_tests = tests * (self.first_pass_seconds + sum(entry.seconds_for_new_clips for entry, _ in board.chosen))
        return self.pace.left() - for_tests - ENDING * self._overhead(board)

    def _overhead(self, board: Leaderboard) -> float:
        """The seconds that a recipe has taken for compiling and scoring, which no limit can cut short."""
        spent = self.profiler.clock.read().seconds
        return (spent["compile"] + spent["evaluate"]) / max(len(board.finished), 1)

    def _try(self, recipe: Planned, planned: Sequence[Planned], board: Leaderboard, job: Job) -> Entry:
        seconds = self._spare(board, job)
        stage = [each for each in planned if each.stage == recipe.stage]
        if seconds <= self._overhead(board):
            return Entry(recipe, outcome=Outcome.TOO_SLOW)
        if reason := self.downloads.failure(recipe.download, DOWNLOADING * max(self.pace.left(), 60)):
            return Entry(recipe, outcome=Outcome.FAILED, reason=reason)
        before = self.profiler.clock.read()
        try:
            with self.pace.within(seconds, recipe.name), startup.explaining_failures():
                if recipe is stage[0] and board.finished:
                    board.validator.decode([each.config for each in stage])
                start = self._start(recipe, recipe.config, board.validator)
                validated = _within_time(recipe.config, board.validator, start, job)
        except TooSlow:
            return Entry(recipe, outcome=Outcome.TOO_SLOW)
        except JaxtdError as error:
            return Entry(recipe, outcome=Outcome.FAILED, reason=str(error))
        spent = (self.profiler.clock.read() - before).seconds
        return Entry(recipe, validated, seconds_for_new_clips=spent["decode"] + spent["encode"])

    def _keep(self, board: Leaderboard, job: Job) -> None:
        with self.profiler.clock.phase("evaluate"):
            out_of_fold = board.out_of_fold()
            model = board.model(job.given)
            record = finish.store(self.run, model, resume.split_rows(board.validator.dataset), held_out=out_of_fold)
            self.best = model._replace(record=record), out_of_fold
            say(explanation.so_far(board, tasks.of(record), out_of_fold))

    def _finish(self, board: Leaderboard, job: Job, best: Trained, out_of_fold: Predictions | None) -> Summary:
        validator = board.validator
        clock = self.profiler.clock
        with self.pace.within(math.inf, "scoring"):
            clock.switch("evaluate")
            record = best.record
            if out_of_fold and len(board.finished) > 1:  # Recipes that were not chosen also gave chances to choose.
                out_of_fold = board.out_of_fold()
            dataset = seen_by(record.models()[0].config, validator.dataset, record.timing)
            dataset = datasets.with_test(dataset, job.listing)
            self.run.write_split(resume.split_rows(dataset))
            fitted = ensemble.fitted(record, best.weights, dataset, self.devices, clock)
            if out_of_fold:
                self.run.write_answers(out_of_fold.to_arrays(), OUT_OF_FOLD)
                record = finish.tuned(record, out_of_fold)
                task = tasks.of(record)
                held_out = HeldOut.over_folds(out_of_fold, task, baselines.over_folds(task, dataset, validator.folds))
                fitted = dataclasses.replace(fitted, out_of_fold=held_out)
            fileio.write_whole(self.run.chosen_config, explanation.config_file(record, self.run))
            choice = explanation.of(board, tasks.of(record), self.notes)

            def describe() -> Summary:
                summary = summarize.of_stages(record, best.weights, self.run, self.profiler, self.devices)
                return dataclasses.replace(summary, search=choice)

            return finish.finish(self.run, fitted, dataset, describe)


def _within_time(config: Config, validator: CrossValidator, start: Start | None, job: Job) -> CrossValidated:
    """A network whose length is not the user's takes fewer steps, if that many fit."""
    try:
        return validator.cross_validate(config, start)
    except TooSlow as slow:
        is_fixed = config.model.is_solved or job.has_given_length
        if is_fixed or start or slow.title != copies.TITLE or slow.share < SHORTEST:
            raise
        steps = max(round(0.9 * slow.share * (config.train.steps or 0)), 1)
    return validator.cross_validate(with_steps(config, steps))


def _default_run(identity: Mapping[str, str]) -> Run:
    """Its own, or the one that it had before its data moved."""
    run = Run(f"runs/auto-{xxhash.xxh32_hexdigest(json.dumps(identity, sort_keys=True).encode())}")
    others = [] if run.path.exists() else map(Run, sorted(Path("runs").glob("auto-*")))
    firsts = (other for other in others if not corrections.copy_in(other.path))
    return next((other for other in firsts if SearchFolder(other).is_moved_from(identity)), run)


def _check_data(run: Run, job: Job) -> None:
    """That a finished run is of these clips and labels."""
    record = run.record()
    dataset = datasets.load(record.models()[0].config, job.listing, splits.sides_of(run.split()), begun=record)
    resume.in_stored_splits(run, dataset)
