"""Training each model of model.ensemble as a run of its own, and joining runs into one."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

import numpy as np

from jaxtd import tasks, transforms
from jaxtd.annotations.clips import without_test
from jaxtd.config import ensembles, planning, settings
from jaxtd.config.planning import Facts
from jaxtd.data import dataset as datasets
from jaxtd.data.cache import frames
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.data.splits import sides_of
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.inference import network, runner
from jaxtd.inference.heatmaps import ReportHeatmaps
from jaxtd.models.ensemble import weights_together
from jaxtd.models.weights import HostWeights, in_encoder
from jaxtd.profiling.clock import Clock
from jaxtd.reports.summary import Summary, SummaryDict, as_stored
from jaxtd.runs import checkpoints, fileio
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Member, Record
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import say
from jaxtd.training import finish, going_on, resume
from jaxtd.training.assessment import HEAT_SECONDS
from jaxtd.training.finish import Fitted, Trained
from jaxtd.training.plan import Plan

_ENCODING = ("encoder", "width", "features", "focus", "centre")


def model_of(run: Run) -> Trained:
    checkpoint = checkpoints.load(run.checkpoints, run.reported_checkpoint())
    record = run.record().at_step(checkpoint.progress.step)
    if record.members:
        raise JaxtdError(f"{run} is an ensemble already, and cannot be part of another.")
    return Trained(record, checkpoint.weights)


def joined(models: Sequence[Trained]) -> Trained:
    """Of models that fit together. The thresholds are the first one's."""
    records = [model.record for model in models]
    first = dataclasses.replace(records[0], tuned={}, step=None)
    if not models[1:]:
        return Trained(first, models[0].weights)
    keys = [_encoding_of(model) for model in models]
    members = tuple(Member(r.preprocessing, r.layout, r.learnt, keys.index(key)) for r, key in zip(records, keys))
    timing = min(records, key=lambda record: record.window).timing
    config = ensembles.joined([record.config for record in records])
    weights = weights_together([model.weights for model in models], [each.encoder for each in members])
    return Trained(dataclasses.replace(first, config=config, members=members, timing=timing), weights)


def _encoding_of(model: Trained) -> tuple[object, ...]:
    """Equal for models that make the same features of a frame."""
    record = model.record
    streams = [(type(stream), stream.cache_key) for stream in transforms.of(record.config).values()]
    encoder = checkpoints.checksum({name: array for name, array in model.weights.items() if in_encoder(name)})
    seen = streams, record.preprocessing, record.layout.frame
    return encoder, seen, [getattr(record.config.model, name) for name in _ENCODING]


def fitted(record: Record, weights: HostWeights, dataset: Dataset, devices: Devices, clock: Clock) -> Fitted:
    """A stored model, which may be an ensemble. `dataset` has the frames of its first member."""
    cache = dataset.cache
    has_more = len(transforms.of(record.config)) > len(cache.streams)
    whole = FrameCache(record.config, timing=cache.timing) if has_more else cache
    model = network.Network(record, weights, devices.local)

    def predict(chosen: Sequence[Example]) -> np.ndarray:
        return runner.of_examples(model, whole, in_cache(whole, chosen) if has_more else chosen, clock)

    step = record.step or 0
    return Fitted(record, step, {step: predict}, lambda: ReportHeatmaps(record, weights, cache, HEAT_SECONDS))


def fit(started: float, plan: Plan, run: Run, fit_one: Callable[[Plan, Run], SummaryDict]) -> SummaryDict:
    configs = ensembles.members(plan.config)
    runs = [run.member(number) for number in range(len(configs))]
    with run.claimed():
        if run.exists() and len(run.record().members) != len(configs):
            raise JaxtdError(f"{run.path} was made with other settings. Choose another --workdir.")
        before = [each.summary() for each in runs]
        decoding_began = time.perf_counter()
        if plan.pairs is None:
            config, listing = datasets.listed(configs[0])
            shared = {f"data.{name}": getattr(config.data, name) for name in ("fps", "channels", "per_animal", "pool")}
            frames.prepare(
                [planning.planned(each, Facts(kept=shared)) for each in configs], [c.media for c in listing.clips]
            )
        decoding_seconds = time.perf_counter() - decoding_began
        # The test clips are scored once, by the whole.
        part = dataclasses.replace(plan, is_part=True, choose=without_test, decoding_of_whole=plan.config.task.decoding)
        for config, own in zip(configs, runs):
            fit_one(dataclasses.replace(part, config=config), own)
        whole = {"model.temperature": plan.config.model.temperature, "task.decoding": plan.config.task.decoding}
        is_same = run.exists() and whole.items() <= settings.flatten(run.record().config).items()
        if not (is_same and run.summary() and before == [each.summary() for each in runs]):
            _join_runs(plan, run, runs, whole, started, decoding_seconds)
        if summary := Summary.of(run):
            say(summary.in_words(tasks.of(run.record()), run))
        return as_stored(run)


def _join_runs(
    plan: Plan, run: Run, runs: Sequence[Run], whole: Mapping[str, object], started: float, decoding_seconds: float
) -> None:
    scoring_began = time.perf_counter()
    first = runs[0].record()
    if not all(ensembles.fit_together(first.config, each.record().config) for each in runs):
        raise JaxtdError("The models of model.ensemble chose different frames. Give data.fps and data.frames.")
    record, weights = joined([model_of(each) for each in runs])
    record = going_on.with_shares_by_name(record.with_settled(whole), plan.init)
    begun = dataclasses.replace(first, timing=record.timing)
    dataset = datasets.load(first.config, plan.pairs, sides_of(runs[0].split()), begun=begun)
    going_on.check_held_out(plan.init, dataset)
    record = finish.store(run, Trained(record, weights), resume.split_rows(dataset), going_on.seen_before(plan.init))
    logs = [each.metrics for each in runs if each.metrics.exists()]
    fileio.write_whole(run.metrics, logs[0].read_bytes() if logs else b"")
    parts = [summary for summary in map(Summary.of, runs) if summary]

    def describe() -> Summary:
        more = {"decoding": decoding_seconds, "scoring": time.perf_counter() - scoring_began}
        return dataclasses.replace(
            parts[0].with_time_of(parts[1:], more, time.perf_counter() - started),
            workdir=str(run.path),
            parameters=sum(array.size for name, array in weights.items() if "/params/" in name),
            trained_parameters=sum(each.trained_parameters or 0 for each in parts),
            warnings=[],
        )

    with closing(Clock()) as clock:
        finish.finish(run, fitted(record, weights, dataset, plan.devices, clock), dataset, describe)


def in_cache(cache: FrameCache, chosen: Sequence[Example]) -> list[Example]:
    """The same clips, with the frames that `cache` keeps of them."""
    examples = []
    for example, info in zip(chosen, cache.prepare([example.clip.media for example in chosen])):
        if isinstance(info, BadClip):
            raise info
        examples.append(example._replace(info=info))
    return examples
