"""The end of a run: the final scores, the verdicts on speed and on learning, the summary and the report."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from jaxtd import tasks
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.evaluation import findings, mistakes
from jaxtd.evaluation.baselines import BaselineScorer, LookAlike
from jaxtd.evaluation.figures import figures_of
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference.pictures import ReportHeatmaps
from jaxtd.media.spans import Excerpt
from jaxtd.models.weights import Weights
from jaxtd.profiling import verdict
from jaxtd.profiling.clock import Clock
from jaxtd.profiling.profiler import Profiler
from jaxtd.profiling.verdict import Verdict
from jaxtd.reports import contact_sheet, label_picture, pages
from jaxtd.reports.learning import Baselines, Estimate, Finding, Learning
from jaxtd.reports.summary import Summary
from jaxtd.runs import fileio
from jaxtd.runs.checkpoints import Progress
from jaxtd.runs.directory import Run
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime import cards
from jaxtd.runtime.terminal import say
from jaxtd.training import best_checkpoint, build
from jaxtd.training.build import Components

LOOK_ALIKES_SHOWN = 6
HEAT_SECONDS, HEAT_SHARE = 2, 0.02  # for the heat maps after the first: this long, or this share of the loop
MOST_TRAINING_SCORED = 200  # clips, or windows


def finish(parts: Components, run: Run, profiler: Profiler, progress: Progress, last: np.ndarray | None) -> Summary:
    """`last` holds the last step's validation predictions, if the loop has them."""
    dataset, trainer, evaluator, clock = parts.dataset, parts.trainer, parts.evaluator, profiler.clock
    devices, steady, trained = trainer.devices, clock.steady(), clock.read()
    profiler.sampler.close()
    with clock.phase("evaluate"):
        scorer = BaselineScorer(evaluator.task, dataset.splits, dataset.cache)
        record, step, weights, validated, notes = best_checkpoint.select(parts, run, progress, last, scorer.groups)
        task = scorer.task = evaluator.task
        found = {"val": validated} if validated else {}
        if test := dataset.splits["test"]:
            found["test"] = Predictions.of(test, evaluator.predict(weights, test), scorer.groups)
        task_for = {
            split: each.cross_fitted(task) if split == record.tuned_on else task for split, each in found.items()
        }
        scores = {split: each.scores(task_for[split]).to_json() for split, each in found.items()}
        estimates = {split: each.estimate(task_for[split], scorer.baselines(split)) for split, each in found.items()}
        learning, look_alikes = _learning(
            scorer, estimates, dataset.leaks, lambda: _on_training(parts, weights, scorer, progress.step)
        )
        learning.notes.extend(notes)
    clock.switch("other")
    if devices.is_first:
        run.write_record(record)
        _picture_labels(dataset, run)
    if devices.is_first and found:
        split, shown = list(found.items())[-1]
        run.write_figures([figure._asdict() for figure in figures_of(task_for[split], shown)])
        run.write_predictions(shown.table(task))
        run.write_answers(shown.to_arrays())
        heat = ReportHeatmaps(
            record, devices.fetch(weights), dataset.cache, max(HEAT_SECONDS, HEAT_SHARE * clock.read().loop)
        )
        worst = mistakes.worth_showing(mistakes.mistakes_of(task, shown))
        run.write_mistakes(mistakes.pictured(worst, dataset.splits[split], dataset.cache, heat))
        run.write_look_alikes([_pictured_pair(pair, dataset.cache) for pair in look_alikes])
    judged = _verdict(parts, clock)  # last, since it may train on
    flops = build.flops_of(
        parts.record, trainer.step, dataset.epoch[0].usual_target(dataset.cache.sampler), devices.count
    )
    tflops = flops * steady.steps / steady.loop / 1e12 if steady else None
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


def _picture_labels(dataset: Dataset, run: Run) -> None:
    clips, label_type = [example.clip for example in dataset.examples()], tasks.label_type(dataset.task.config)
    if label_type.per_frame or any(isinstance(clip.media, Excerpt) for clip in clips):
        picture = label_picture.draw(clips, dataset.task.names, label_type, dataset.cache.sampler)
        fileio.write_whole(run.label_picture, label_picture.encoded(picture, run.label_picture.suffix))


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


def _learning(
    scorer: BaselineScorer,
    scores: dict[str, Estimate],
    known: Sequence[str],
    on_training: Callable[[], Estimate | None],
) -> tuple[Learning, list[LookAlike]]:
    """`known` are the leaks that the split itself shows."""
    task = scorer.task
    leaks = [leak for split in scores if (leak := scorer.leak(split))]
    found = [
        *(finding for finding, _ in leaks),
        *(Finding("leak", text) for text in known),
        findings.gap(task, scores, bool(leaks or known)),
        findings.chance(task, scores),
        findings.overfit(task, scores, on_training),
        findings.rare_class(task, scorer.parts),
    ]
    baselines = next((held.baselines for held in scores.values()), Baselines())
    # From the closest to the least close, so that the reader can judge them all.
    look_alikes = [pair for _, every in leaks for pair in every[:: -(-len(every) // LOOK_ALIKES_SHOWN)]]
    return Learning(scores, baselines, [finding for finding in found if finding]), look_alikes


def _on_training(parts: Components, weights: Weights, scorer: BaselineScorer, steps: int) -> Estimate | None:
    """Of a sample that costs little beside the training."""
    task, sample = (
        scorer.task,
        best_checkpoint.training_sample(parts, min(MOST_TRAINING_SCORED, steps * parts.loader.size / 8)),
    )
    if len(sample) < 2:
        return None
    return Predictions.of(sample, parts.evaluator.predict(weights, sample), scorer.groups).estimate(task)


def _pictured_pair(pair: LookAlike, cache: FrameCache) -> JsonObject:
    def side(example: Example) -> JsonObject:
        jpeg = contact_sheet.as_base64(example, np.zeros(1, int), cache)
        return {"path": example.clip.media.name, "label": example.clip.label, "jpeg": jpeg}

    return {"held_out": side(pair.held_out), "training": side(pair.training), "similarity": pair.similarity}
