"""The end of a run: the final scores, the verdicts on speed and on learning, the summary and the report."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.inference import pictures
from jaxtd.models.weights import Weights
from jaxtd.reports import pages, sheet
from jaxtd.reports.learning import Baselines, Finding, Learning, Standing
from jaxtd.reports.summary import Summary
from jaxtd.runs import fileio
from jaxtd.runs.checkpoints import Progress
from jaxtd.runs.directory import Run
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime import cards
from jaxtd.runtime.terminal import say
from jaxtd.tasks.task import Mistake
from jaxtd.telemetry import verdict
from jaxtd.telemetry.clock import Clock
from jaxtd.telemetry.verdict import Verdict
from jaxtd.training import assembly, findings, tuning
from jaxtd.training.assembly import Parts
from jaxtd.training.baselines import Twin, Yardstick
from jaxtd.training.instruments import Instruments

WORST_SHOWN, CONFUSIONS_SHOWN, TWINS_SHOWN = 8, 3, 6
FRAMES_AROUND = 4  # a frame that was mistaken, in its picture
HEAT_SECONDS, HEAT_SHARE = 10, 0.02  # for heat maps: this long, or this share of the loop
MOST_TRAINING_SCORED = 200  # clips, or windows


def conclude(parts: Parts, run: Run, instruments: Instruments, progress: Progress, validation: object) -> Summary:
    """`validation` holds the last step's scores, if the loop has them."""
    dataset, trainer, evaluator, clock = parts.dataset, parts.trainer, parts.evaluator, instruments.clock
    devices, steady = trainer.devices, clock.steady()
    instruments.sampler.close()
    with clock.phase("evaluate"):
        yardstick = Yardstick(evaluator.task, dataset.splits, dataset.cache)
        record, step, weights, validated, notes = tuning.reported(parts, run, progress, validation, yardstick)
        task = yardstick.task = evaluator.task
        answers = {"val": validated} if validated else {}
        if test := dataset.splits["test"]:
            answers["test"] = yardstick.answers(test, task.activated(evaluator.score(weights, test)))
        judges = {
            split: held.cross_fitted(task) if split == record.tuned_on else task for split, held in answers.items()
        }
        scores = {split: held.scores(judges[split]) for split, held in answers.items()}
        standings = {split: Standing.of(judges[split], answers[split], yardstick.baselines(split)) for split in answers}
        learning, twins = _learning(
            yardstick, standings, dataset.leaks, lambda: _on_training(parts, weights, yardstick, progress.step)
        )
        learning.notes.extend(notes)
    clock.switch("other")
    if devices.is_first:
        run.write_record(record)
    if devices.is_first and scores:
        name = list(scores)[-1]
        run.write_figures([figure._asdict() for figure in judges[name].figures(scores[name])])
        run.write_predictions(task.scores_to_table(scores[name]))
        run.write_answers(answers[name].to_arrays())
        heat = pictures.ForReport(
            record, devices.fetch(weights), dataset.cache, max(HEAT_SECONDS, HEAT_SHARE * clock.read().loop)
        )
        worst = _worth_showing(task.mistakes(scores[name]))
        run.write_mistakes(_pictured(worst, dataset.splits[name], dataset.cache, heat))
        run.write_twins([_pictured_twin(twin, dataset.cache) for twin in twins])
    judged = _verdict(parts, clock)  # last, since it may train on
    flops = assembly.flops_of(
        parts.record, trainer.step, dataset.epoch[0].usual_target(dataset.cache.sampler), devices.count
    )
    tflops = flops * steady.steps / steady.loop / 1e12 if steady else None
    card, precision = devices.local[0].device_kind, trainer.step.model.dtype.name
    peak, account = cards.peak_tflops(card, precision), instruments.account()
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
        stopped_early=progress.step < parts.timetable.steps,
        val=task.scores_to_json(scores["val"]) if "val" in scores else None,
        test=task.scores_to_json(scores["test"]) if "test" in scores else None,
        clips_per_second=verdict.rate(steady, parts.loader.size),
        tflops=tflops,
        model_flop_utilisation=tflops / peak / devices.count if tflops and peak else None,
        verdict=judged,
        learning=learning,
        **account._replace(warnings=dataset.warnings + account.warnings)._asdict(),
    )
    if devices.is_first:
        fileio.write_whole(run.report, pages.one_run(run, summary))
        run.write_summary(summary.to_json())  # last: it marks the run as finished
        say(summary.in_words(task, run))
    devices.barrier()  # a process that leaves early would look dead to the first
    return summary


def _verdict(parts: Parts, clock: Clock) -> Verdict:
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
    yardstick: Yardstick, scores: dict[str, Standing], known: Sequence[str], on_training: Callable[[], Standing | None]
) -> tuple[Learning, list[Twin]]:
    """`known` are the leaks that the split itself shows."""
    task = yardstick.task
    leaks = [leak for split in scores if (leak := yardstick.leak(split))]
    found = [
        *(finding for finding, _ in leaks),
        *(Finding("leak", text) for text in known),
        findings.gap(task, scores, bool(leaks or known)),
        findings.chance(task, scores),
        findings.overfit(task, scores, on_training),
        findings.rare_class(task, yardstick.parts),
    ]
    baselines = next((held.baselines for held in scores.values()), Baselines())
    # From the closest to the least close, so that the reader can judge them all.
    twins = [twin for _, every in leaks for twin in every[:: -(-len(every) // TWINS_SHOWN)]]
    return Learning(scores, baselines, [finding for finding in found if finding]), twins


def _on_training(parts: Parts, weights: Weights, yardstick: Yardstick, steps: int) -> Standing | None:
    """Of a sample that costs little beside the training."""
    task, sample = (
        yardstick.task,
        tuning.training_sample(parts, min(MOST_TRAINING_SCORED, steps * parts.loader.size / 8)),
    )
    if len(sample) < 2:
        return None
    return Standing.of(task, yardstick.answers(sample, task.activated(parts.evaluator.score(weights, sample))))


def _worth_showing(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """The worst, and among them the worst of each of the commonest confusions."""
    pairs = [(mistake.label, mistake.predicted) for mistake in mistakes]
    common = [pairs.index(pair) for pair, _ in Counter(pairs).most_common(CONFUSIONS_SHOWN)]
    places = list(dict.fromkeys([*common, *range(len(mistakes))]))[:WORST_SHOWN]
    return [mistakes[place] for place in sorted(places)]


def _pictured(
    mistakes: Sequence[Mistake], examples: Sequence[Example], cache: FrameCache, heat: pictures.ForReport
) -> list[JsonObject]:
    """With the frames that the model saw, and where it looked."""
    pictured = []
    for clip, label, predicted, probability, place in mistakes:
        example, frame = examples[clip], None
        if example.frames and place is not None:
            first, frame = max(place - FRAMES_AROUND, 0), int(example.frames.numbers[place])
            numbers = np.arange(first, min(place + FRAMES_AROUND + 1, example.info.kept))
        else:
            numbers = example.sample(cache.sampler)
        said = {"label": label, "predicted": predicted, "probability": probability, "frame": frame}
        jpeg = heat.as_base64(example, place) or sheet.as_base64(example, numbers, cache)
        pictured.append({"path": example.clip.media.name, **said, "jpeg": jpeg})
    return pictured


def _pictured_twin(twin: Twin, cache: FrameCache) -> JsonObject:
    def side(example: Example) -> JsonObject:
        jpeg = sheet.as_base64(example, np.zeros(1, int), cache)
        return {"path": example.clip.media.name, "label": example.clip.label, "jpeg": jpeg}

    return {"held_out": side(twin.held_out), "training": side(twin.training), "similarity": twin.similarity}
