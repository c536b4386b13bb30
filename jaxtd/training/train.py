"""`fit`: from a config to a finished run directory."""

import dataclasses
import functools
import os
import time
from contextlib import ExitStack, closing, nullcontext

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.read import Data
from jaxtd.config import settings
from jaxtd.config.loading import validate
from jaxtd.config.planning import Facts, planned
from jaxtd.config.schema import Config
from jaxtd.data import dataset as datasets
from jaxtd.data import folds, splits
from jaxtd.data.dataset import Dataset
from jaxtd.errors import Interrupted, JaxtdError, counted, some
from jaxtd.inference import network
from jaxtd.profiling.profiler import Profiler
from jaxtd.reports.summary import Summary, SummaryDict, as_stored
from jaxtd.runs import checkpoints
from jaxtd.runs.checkpoints import Checkpoint, Progress, Saver
from jaxtd.runs.directory import Run
from jaxtd.runs.metrics import MetricsLog
from jaxtd.runs.record import Record
from jaxtd.runtime import compilation, startup
from jaxtd.runtime.terminal import progress, say
from jaxtd.training import (
    best_checkpoint,
    build,
    callbacks,
    ensemble,
    finish,
    going_on,
    initialize,
    loop,
    resume,
    solve,
    summarize,
)
from jaxtd.training.assessment import HEAT_SECONDS
from jaxtd.training.best_checkpoint import Validator
from jaxtd.training.build import Components
from jaxtd.training.callbacks import Callback, MetricsLogger
from jaxtd.training.finish import Trained
from jaxtd.training.going_on import Remembered, Source
from jaxtd.training.plan import Plan, default_run, make_plan
from jaxtd.training.schedule import Schedule

HEAT_SHARE = 0.02  # of the loop's time, for heat maps


def fit(
    config: Config,
    workdir: str | os.PathLike[str] | None = None,
    data: Data | None = None,
    *,
    init: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
    on_metrics: Callback | None = None,
) -> SummaryDict:
    """Train, or resume the run in `workdir`, and return what its summary.json holds.

    `data` is a path, a data frame or a sequence of (clip, label), in place of `config.data.path`. `init` is a run
    to start from; `trust_code` allows that model to be custom code. `on_metrics` is called with each line of
    metrics.jsonl, as a dictionary, on a thread of its own.

    Example:
        fit(load_config("vgg_gru"), "runs/a", data="videos")["val"]["accuracy"]
    """
    settings.check_is_new(validate(config))
    with callbacks.relay(on_metrics) as tell, startup.explaining_failures():
        return fit_since(time.perf_counter(), make_plan(config, data, init, trust_code), workdir, tell)


def fit_since(
    started: float, plan: Plan, workdir: str | os.PathLike[str] | None, tell: Callback = callbacks.ignore
) -> SummaryDict:
    """`fit`, with the wall time counted from `started`."""
    run = Run(workdir) if workdir else default_run(plan)
    devices = plan.devices
    if run.has_search():
        raise JaxtdError(f"{run} holds a search. Resume it without --config or --init, or use another --workdir.")

    def fit_member(part: Plan, member: Run) -> SummaryDict:
        return fit_since(time.perf_counter(), part, member.path, tell)

    if plan.config.model.ensemble:
        return ensemble.fit(started, plan, run, fit_member)
    with (
        run.claimed() if devices.is_first else nullcontext(),
        closing(Profiler(devices.local, started)) as profiler,
        compilation.reported_to(profiler.on_compilation),
    ):
        with profiler.clock.phase("decode"):
            dataset = _dataset(plan, _resumed(plan, run) if run.exists() else plan.config, run)
        config = dataset.cache.config
        finished = Summary.of(run)
        schedule = Schedule.of(config, len(dataset.epoch))
        is_solved = config.model.is_solved
        if finished and (is_solved or schedule.is_over(finished.steps, finished.validations_since_best)):
            say(
                f"{run} has finished. For more, raise --train.steps or --train.epochs; to start "
                "afresh, delete it or give another --workdir."
            )
            say(finished.in_words(tasks.of(run.record()), run))
            return as_stored(run)
        if is_solved:
            return _solve(plan, dataset, run, profiler)
        record, start = _start(plan, dataset, run)
        parts = build.components(record, start, dataset, devices, profiler.clock)
        reached = start.progress
        validation = None
        del start  # its arrays are on the devices
        # This waits, so every process has read the run before the first one writes to it.
        if len(steps := set(devices.from_each_process(reached.step))) > 1:
            raise JaxtdError(
                f"The processes found different checkpoints in {run.path}, of steps {sorted(steps)}. Keep the run on "
                "a disk that they all share, and start the job again."
            )
        if devices.is_first:
            earlier = run.record().learnt if run.exists() else {}  # predictions need it until the run ends again
            run.write_record(dataclasses.replace(record, learnt={**earlier, **record.learnt}))
            run.write_code(record)
            run.write_split(resume.split_rows(dataset), run.inherited() or going_on.seen_before(plan.init))
            run.write_problems(dataset.problems)
            run.write_summary(None)
        _announce(parts, run, reached)
        if not schedule.is_over(reached.step, reached.since_best):
            reached, validation = _train(parts, run, profiler, reached, tell)
        return _finish(parts, run, profiler, reached, validation, plan.is_part)


def _finish(
    parts: Components, run: Run, profiler: Profiler, reached: Progress, validation: np.ndarray | None, is_part: bool
) -> SummaryDict:
    devices = parts.trainer.devices
    ended = profiler.clock.read()
    profiler.sampler.close()
    profiler.clock.switch("evaluate")
    fitted = best_checkpoint.fitted(parts, run, reached, validation, max(HEAT_SECONDS, HEAT_SHARE * ended.loop))
    describe = functools.partial(summarize.of_loop, parts, run, profiler, reached, ended, not is_part)
    summary = finish.finish(run, fitted, parts.dataset, describe, is_part, writes=devices.is_first)
    if devices.is_first:
        say(summary.in_words(parts.runner.task, run))
    devices.barrier()  # A process that leaves early would look dead to the first.
    return summary.to_json()


def _solve(plan: Plan, dataset: Dataset, run: Run, profiler: Profiler) -> SummaryDict:
    record, first = initialize.first_checkpoint(plan, dataset)
    inputs = build.inputs_of(record, first.weights, dataset, plan.devices, profiler.clock)
    with profiler.clock.phase("compute"):
        drawn = folds.draw(dataset, record.config.train.folds)
        source = plan.init and Source.of(plan.init, record.config, plan.is_part, plan.trust_code)
        remembered = Remembered.of(source, record, first.weights) if source else None
        weights = solve.solve(record, first.weights, dataset, inputs, [drawn], plan.devices, remembered)[0].weights
    layout = dataclasses.replace(record.layout, centres=weights["params/centres"].shape[1])
    profiler.clock.switch("evaluate")
    model = Trained(dataclasses.replace(record, layout=layout), weights)
    record = finish.store(run, model, resume.split_rows(dataset), going_on.seen_before(plan.init))
    fitted = ensemble.fitted(record, weights, dataset, plan.devices, profiler.clock)
    describe = functools.partial(summarize.of_stages, record, weights, run, profiler, plan.devices)
    summary = finish.finish(run, fitted, dataset, describe, plan.is_part)
    say(summary.in_words(dataset.task, run))
    return summary.to_json()


def _resumed(plan: Plan, run: Run) -> Config:
    resume.check_settings(run, plan.config, plan.init)
    if kept := resume.kept_settings(run.record(), plan.config):
        flags = ", ".join(f"{key} {value!s:.40}" for key, value in kept.items())
        say(f"{run} keeps the settings that it began with ({flags}). To choose them anew, give another --workdir.")
    return planned(plan.config, Facts(kept=kept))


def _dataset(plan: Plan, config: Config, run: Run) -> Dataset:
    inherited = going_on.seen_before(plan.init)
    begun = run.record() if run.exists() else None
    # Folds say for themselves which clips are held out, of those that were never trained on.
    earlier = [row for row in inherited if row.split == "train"]
    earlier += plan.init.split() if plan.init and not config.data.folds else []
    if before := resume.before_corrections(run, config, plan.init):
        # With the same split and plan, the two runs' scores can be compared, and the cache holds all that is needed.
        earlier += before.split()
        config = planned(config, Facts(kept=resume.kept_settings(before.record(), config)))
    sides = splits.sides_of(run.split() or earlier)
    process = (plan.devices.process, plan.devices.processes)
    dataset = resume.in_stored_splits(run, datasets.load(config, plan.pairs, sides, process, begun, plan.choose))
    going_on.check_held_out(plan.init, dataset)
    finish.check_decoding(config.task.decoding or plan.decoding_of_whole, dataset.task)
    if config.train.patience and not dataset.splits["val"]:
        raise JaxtdError("train.patience needs validation clips. Raise data.val_share, or unset it.")
    return dataset


def _start(plan: Plan, dataset: Dataset, run: Run) -> tuple[Record, Checkpoint]:
    if not (run.exists() and checkpoints.steps(run.checkpoints)):
        record, first = initialize.first_checkpoint(plan, dataset)
        if record.config.model.readout != plan.config.model.readout:
            say("The clips are long, so the answer rests on the strongest moment of each (model.readout max).")
        return record, first
    if not run.split():
        raise JaxtdError(
            f"{run.path} holds an imported model. Train on from it with --init {run.path} and another --workdir."
        )
    record = run.record().with_config(dataset.cache.config)
    start = checkpoints.load(run.checkpoints, training=True)
    network.check_weights(record, start.weights, run.path)
    # Without what the run's end added, so that validation goes on as in an unbroken run.
    return dataclasses.replace(record, learnt=dataset.learnt()), start


def _train(
    parts: Components, run: Run, profiler: Profiler, start: Progress, tell: Callback
) -> tuple[Progress, np.ndarray | None]:
    """Returns where the loop ended, and its last validation."""
    schedule = parts.schedule
    loader = parts.loader
    trainer = parts.trainer
    val = parts.dataset.splits["val"]
    is_first = trainer.devices.is_first
    place = trainer.devices.split
    with ExitStack() as stack:
        saver = stack.enter_context(closing(Saver(run.checkpoints))) if is_first else None
        epoch = build.epoch_of(parts.record, parts.dataset)
        training = loader.training(epoch, trainer.step.config.seed, range(start.step, schedule.steps))
        batches = stack.enter_context(loader.ahead(training, place))
        validations = parts.runner.batches(val).repeat(schedule.validations_after(start.step))
        held_out = stack.enter_context(loader.ahead(validations, place)) if val else iter(())
        show = stack.enter_context(progress("step", schedule.steps, start.step))
        log = MetricsLog(run, start.step, tell) if is_first else None
        metric = parts.runner.task.metric
        logger = MetricsLogger(schedule, trainer.step.loss_function, metric, loader.size, profiler, log, show)
        validator = Validator(trainer, parts.runner, val, held_out, saver, logger, start)
        caught = loop.train(trainer, batches, schedule, validator, logger, profiler, run.tensorboard)
    if not schedule.is_over(validator.progress.step, validator.progress.since_best):
        say(f"Interrupted, with a checkpoint of step {validator.saved} in {run.path}. Run the same command to resume.")
        trainer.devices.barrier()  # the checkpoint is written before any process goes on
        raise Interrupted(caught)
    return validator.progress, validator.predicted


def _announce(parts: Components, run: Run, start: Progress) -> None:
    trainer = parts.trainer
    steps = parts.schedule.steps
    sizes = ", ".join(f"{len(examples):,} {split}" for split, examples in parts.dataset.splits.items() if examples)
    say(f"Predicting {some(parts.record.classes, 5)}; clips: {sizes}. Writing to {run}")
    if (data := parts.record.config.data).folds and (groups := parts.dataset.test_groups()):
        say(f"Fold {data.fold} of {data.folds} holds out: {some(groups, 20)}.")
    frozen = trainer.parameters - trainer.trained_parameters
    say(
        f"{f'Resuming at step {start.step:,}:' if start.step else 'Training'} {trainer.trained_parameters:,} parameters"
        f"{f' ({frozen:,} more are frozen)' if frozen else ''} on {trainer.devices} in {trainer.step.model.dtype}, "
        f"{counted(steps, 'step')} of {counted(parts.loader.size, 'clip')}."
    )
