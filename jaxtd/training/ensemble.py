"""Training each model of model.ensemble as a run of its own, and joining runs into one."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

import numpy as np

from jaxtd import tasks, transforms
from jaxtd.annotations.clips import without_test
from jaxtd.config import ensembles, settings
from jaxtd.config.loading import given_decoding
from jaxtd.data import dataset as datasets
from jaxtd.data import examples
from jaxtd.data.cache import together
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.data.loader import FrameInputs, Inputs, Loader
from jaxtd.data.splits import sides_of
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.evaluation.baselines import BaselineScorer
from jaxtd.evaluation.evaluator import Evaluator
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference import batches, network
from jaxtd.inference.pictures import ReportHeatmaps
from jaxtd.models.ensemble import weights_together
from jaxtd.models.weights import HostWeights, in_encoder
from jaxtd.profiling.clock import Clock
from jaxtd.reports import pages
from jaxtd.reports.summary import Summary
from jaxtd.runs import checkpoints, fileio
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runs.directory import Run
from jaxtd.runs.fileio import JsonObject
from jaxtd.runs.record import Member, Record
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import say
from jaxtd.training import assessment, resume
from jaxtd.training.plan import Plan

MOST_TUNED = 50  # training recordings that thresholds are chosen on, where there is no validation
_ENCODING = ("encoder", "width", "features", "focus", "centre")


def joined(runs: Sequence[Run]) -> tuple[Record, Checkpoint]:
    """Of finished runs that fit together. The thresholds are the first one's."""
    records, weights, keys, steps = [], list[HostWeights](), [], []
    for run in runs:
        found = checkpoints.load(run.checkpoints, run.reported_checkpoint())
        record = run.record().at_step(found.progress.step)
        if record.members:
            raise JaxtdError(f"{run} is an ensemble already, and cannot be part of another.")
        transform, model = transforms.of(record.config), record.config.model
        encoder = checkpoints.checksum({name: array for name, array in found.weights.items() if in_encoder(name)})
        seen = type(transform), transform.cache_key, record.preprocessing, record.layout.frame
        keys.append((encoder, seen, [getattr(model, name) for name in _ENCODING]))
        records.append(record)
        weights.append(found.weights)
        steps.append(found.progress.step)
    first = dataclasses.replace(records[0], tuned={})
    if not records[1:]:
        return first, Checkpoint(Progress(steps[0]), weights[0], {})
    members = tuple(Member(r.preprocessing, r.layout, r.learnt, keys.index(key)) for r, key in zip(records, keys))
    timing = min(records, key=lambda record: record.window).timing
    config = ensembles.joined([record.config for record in records])
    whole = dataclasses.replace(first, config=config, members=members, timing=timing)
    return whole, Checkpoint(Progress(steps[0]), weights_together(weights, [each.encoder for each in members]), {})


def fit(started: float, plan: Plan, run: Run, fit_one: Callable[[Plan, Run], JsonObject]) -> JsonObject:
    configs = ensembles.members(plan.config)
    runs = [run.member(number) for number in range(len(configs))]
    with run.claimed():
        if run.exists() and len(run.record().members) != len(configs):
            raise JaxtdError(f"{run.path} was made with other settings. Choose another --workdir.")
        before, decoding = [each.summary() for each in runs], time.perf_counter()
        if plan.pairs is None:
            config, listing = datasets.listed(configs[0])
            shared = {"data.fps": config.data.fps, "data.channels": config.data.channels}
            together.prepare([settings.override(each, shared) for each in configs], [c.media for c in listing.clips])
        decoding = time.perf_counter() - decoding
        for config, own in zip(configs, runs):
            # The test clips are scored once, by the whole.
            part = dataclasses.replace(plan, config=config, is_part=True, choose=without_test)
            fit_one(part, own)
        whole = {"model.temperature": plan.config.model.temperature, "task.decoding": plan.config.task.decoding}
        is_same = run.exists() and whole.items() <= settings.flatten(run.record().config).items()
        if not (is_same and run.summary() and before == [each.summary() for each in runs]):
            _conclude(plan, run, runs, whole, started, decoding)
        if summary := Summary.of(run):
            say(summary.in_words(tasks.of(run.record()), run))
        return run.summary() or {}


def _conclude(
    plan: Plan, run: Run, runs: Sequence[Run], whole: Mapping[str, object], started: float, decoding: float
) -> None:
    scoring, first = time.perf_counter(), runs[0].record()
    if not all(ensembles.fit_together(first.config, each.record().config) for each in runs):
        raise JaxtdError("The models of model.ensemble chose different frames. Give data.fps and data.frames.")
    record, checkpoint = joined(runs)
    record = record.with_config(settings.override(record.config, whole))
    begun = dataclasses.replace(first, timing=record.timing)
    dataset = datasets.load(first.config, plan.pairs, sides_of(runs[0].split()), begun=begun)
    task, cache, weights = tasks.of(record), dataset.cache, plan.devices.replicate(checkpoint.weights)
    scorer, held_out = BaselineScorer(task, dataset.splits, cache), dataset.splits
    precision = startup.precision(record.config.train.precision, plan.devices.local[0])

    def predict(chosen: Sequence[Example]) -> Predictions:
        size = batches.batch_size(record, len(examples.for_evaluation(chosen, cache.sampler)), plan.devices.count)
        loader = Loader(_inputs(record, cache, chosen), cache.sampler, size)
        with closing(Clock()) as clock:
            evaluator = Evaluator(network.whole_model(record, precision), task, loader, plan.devices, clock)
            return Predictions.of(chosen, evaluator.predict(weights, chosen), scorer.groups)

    found = {split: predict(held_out[split]) for split in scorer.held_out}
    if task.decoder:
        rules, split = given_decoding(record.config), None
        if not record.config.task.decoding:
            split = "val" if len(held_out["val"]) > 1 else "train"
            sample = held_out["train"][:: -(-len(held_out["train"]) // MOST_TUNED)]
            rules = dict((found.get(split) or predict(sample)).tuned(task))  # type: ignore[arg-type]
        record = dataclasses.replace(record, learnt={**record.learnt, **rules}, tuned_on=split)
        scorer.task = tasks.of(record)
    assessed = assessment.assess(record, dataset, scorer, found, lambda: None)
    run.write_summary(None)
    run.write_record(record)
    run.write_code(record)
    run.write_split(resume.split_rows(dataset))
    run.write_problems(dataset.problems)
    checkpoints.save(run.checkpoints, checkpoint)
    fileio.write_whole(run.metrics, runs[0].metrics.read_bytes())
    heat = ReportHeatmaps(first, checkpoints.load(runs[0].checkpoints).weights, cache, assessment.HEAT_SECONDS)
    assessment.write(run, assessed, dataset, heat)
    parts = [summary for summary in map(Summary.of, runs) if summary]
    more = {"decoding": decoding, "scoring": time.perf_counter() - scoring}
    summary = dataclasses.replace(
        parts[0].with_time_of(parts[1:], more, time.perf_counter() - started),
        workdir=str(run.path),
        parameters=sum(array.size for name, array in checkpoint.weights.items() if "/params/" in name),
        trained_parameters=sum(each.trained_parameters or 0 for each in parts),
        val=assessed.scores.get("val"),
        test=assessed.scores.get("test"),
        learning=assessed.learning,
        warnings=dataset.warnings,
    )
    fileio.write_whole(run.report, pages.one_run(run, summary))
    run.write_summary(summary.to_json())  # last: it marks the run as finished


def _inputs(record: Record, cache: FrameCache, chosen: Sequence[Example]) -> Inputs:
    return _JoinedInputs(record, chosen) if transforms.of(record.config).parts[1:] else FrameInputs(cache)


class _JoinedInputs:
    """An ensemble's frames, from the caches that its models have filled."""

    dtype: type = np.uint8

    def __init__(self, record: Record, chosen: Sequence[Example]) -> None:
        self._transform, media = transforms.of(record.config), [example.clip.media for example in chosen]
        self.shape, names = self._transform.shape, [each.name for each in media]
        caches = [FrameCache(part.config, timing=record.timing) for part in self._transform.parts]
        self._parts = [(cache, dict(zip(names, cache.prepare(media)))) for cache in caches]

    def fill(self, out: np.ndarray, example: Example, numbers: np.ndarray, where: tuple[float, float]) -> None:
        for cache, infos in self._parts:
            if isinstance(info := infos[example.clip.media.name], BadClip):
                raise info
            cache.fill(self._transform.of_part(cache.transform, out), example.clip.media, info, numbers, where)
