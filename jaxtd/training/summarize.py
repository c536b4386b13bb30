"""The end of a run: the final scores, the verdicts on speed and on learning, the summary and the report."""

import dataclasses

import numpy as np

from jaxtd.evaluation.baselines import BaselineScorer
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference.pictures import ReportHeatmaps
from jaxtd.models.weights import Weights
from jaxtd.profiling import verdict
from jaxtd.profiling.clock import Clock
from jaxtd.profiling.profiler import Profiler
from jaxtd.profiling.verdict import Verdict
from jaxtd.reports import pages
from jaxtd.reports.learning import Estimate
from jaxtd.reports.summary import Summary
from jaxtd.runs import fileio
from jaxtd.runs.checkpoints import Progress
from jaxtd.runs.directory import Run
from jaxtd.runtime import cards
from jaxtd.runtime.terminal import say
from jaxtd.training import assessment, best_checkpoint, build
from jaxtd.training.build import Components

HEAT_SHARE = 0.02  # of the loop's time, for heat maps
MOST_TRAINING_SCORED = 200  # clips, or windows


def finish(
    parts: Components, run: Run, profiler: Profiler, progress: Progress, last: np.ndarray | None, is_part: bool
) -> Summary:
    """`last` holds the last step's validation predictions, if the loop has them."""
    dataset, trainer, evaluator, clock = parts.dataset, parts.trainer, parts.evaluator, profiler.clock
    devices, steady, trained = trainer.devices, clock.steady(), clock.read()
    profiler.sampler.close()
    with clock.phase("evaluate"):
        scorer = BaselineScorer(evaluator.task, dataset.splits, dataset.cache)
        reported = best_checkpoint.select(parts, run, progress, last, scorer.groups, tunes=not is_part)
        record, step, weights, validated, notes = reported
        task = scorer.task = evaluator.task
        found = {"val": validated} if validated else {}
        if test := dataset.splits["test"]:
            found["test"] = Predictions.of(test, evaluator.predict(weights, test), scorer.groups)
        assessed = assessment.assess(
            record,
            dataset,
            scorer,
            found,
            lambda: None if is_part else _on_training(parts, weights, scorer, progress.step),
        )
        scores, learning = assessed.scores, assessed.learning
        learning.notes.extend(notes)
    clock.switch("other")
    if devices.is_first:
        run.write_record(record)
    if devices.is_first and is_part and found:
        run.write_answers(list(found.values())[-1].to_arrays())
    elif devices.is_first and not is_part:
        seconds = max(assessment.HEAT_SECONDS, HEAT_SHARE * clock.read().loop)
        assessment.write(run, assessed, dataset, ReportHeatmaps(record, devices.fetch(weights), dataset.cache, seconds))
    target = dataset.epoch[0].usual_target(dataset.cache.sampler)
    flops = 0 if is_part else build.flops_of(parts.record, trainer.step, target, devices.count)
    judged = _verdict(parts, clock)  # last, since it may train on
    tflops = flops * steady.steps / steady.loop / 1e12 if steady and flops else None
    card, precision = devices.local[0].device_kind, trainer.step.model.dtype.name
    peak, account = cards.peak_tflops(card, precision), profiler.account()
    summary = Summary(
        workdir=str(run.path),
        parameters=trainer.parameters,
        trained_parameters=trainer.trained_parameters,
        devices=devices.count,
        device_kind=card,
        precision=precision,
        steps=progress.step,
        scored_step=step,
        best_step=progress.best_step,
        validations_since_best=progress.since_best,
        stopped_early=progress.step < parts.schedule.steps,
        val=scores.get("val"),
        test=scores.get("test"),
        test_groups=dataset.test_groups() if dataset.cache.data.folds else None,
        clips_per_second=verdict.rate(steady, parts.loader.size),
        tflops=tflops,
        model_flop_utilisation=tflops / peak / devices.count if tflops and peak else None,
        verdict=verdict.with_stages(judged, trained, clock.read()),
        learning=learning,
        **account._replace(warnings=dataset.warnings + account.warnings)._asdict(),
    )
    if devices.is_first:
        fileio.write_whole(run.report, pages.one_run(run, summary))
        run.write_summary(summary.to_json())  # last: it marks the run as finished
        say(summary.in_words(task, run))
    devices.barrier()  # a process that leaves early would look dead to the first
    return summary


def _verdict(parts: Components, clock: Clock) -> Verdict:
    steady, devices = clock.steady(), parts.trainer.devices
    if not steady:
        return verdict.judge(None)
    evidence = dataclasses.replace(parts.evidence(steady), whole=clock.read())
    if verdict.judge(evidence).bound == "input" and devices.on_cpu and devices.processes == 1:
        # The loader was taking the step's cores. Now that it has stopped, the step can be timed alone.
        batch = devices.split(parts.loader.training(parts.dataset.epoch, 0, range(1))[0])
        evidence = dataclasses.replace(evidence, step_alone=parts.trainer.time_step(batch, seconds=2))
    return verdict.judge(evidence)


def _on_training(parts: Components, weights: Weights, scorer: BaselineScorer, steps: int) -> Estimate | None:
    """Of a sample that costs little beside the training."""
    task, sample = (
        scorer.task,
        best_checkpoint.training_sample(parts, min(MOST_TRAINING_SCORED, steps * parts.loader.size / 8)),
    )
    if len(sample) < 2:
        return None
    return Predictions.of(sample, parts.evaluator.predict(weights, sample), scorer.groups).estimate(task)
