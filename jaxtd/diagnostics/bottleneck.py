"""`doctor`'s measurements: the loader alone, the step alone, and the two together."""

import dataclasses
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from jaxtd.config.schema import Config
from jaxtd.data import dataset as datasets
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.data.loader import FrameInputs, Loader
from jaxtd.diagnostics.step_memory import Memory, MemoryEstimator, limit_of
from jaxtd.errors import counted
from jaxtd.profiling import verdict
from jaxtd.profiling.clock import AHEAD, Clock, Timings
from jaxtd.runtime import host, startup
from jaxtd.runtime.terminal import say
from jaxtd.training import build, initialize
from jaxtd.training.plan import make_plan
from jaxtd.training.trainer import Trainer

CLIPS = 48  # a sample, so that a large data set takes no longer
SECONDS = 5.0  # for each probe, which also takes at least a few batches
_ENDLESS = range(10**9)


class Rates(NamedTuple):
    """Clips a second."""

    loader: float
    device: float
    end_to_end: float | None


class Predicted(NamedTuple):
    with_cache: float | None
    with_more_workers: float
    workers: int


class Measured(NamedTuple):
    rates: Rates
    batch_seconds: dict[str, float]
    workers: int
    devices_fed: float
    predicted: Predicted
    memory: Memory
    verdict: verdict.Verdict


def measure(config: Config) -> Measured:
    plan = make_plan(config)
    config = plan.config
    devices = plan.devices
    size = plan.config.train.batch_size
    dataset = datasets.sample(config, CLIPS)
    examples = dataset.epoch
    with startup.explaining_failures(), closing(Clock()) as clock:
        parts = build.components(*initialize.first_checkpoint(plan, dataset), dataset, devices, clock)
        loader = parts.loader
        trainer = parts.trainer
        say(f"Timing the loader on {counted(len(examples), 'clip')}, then the step on {devices}, then both.")
        alone = _loader_rate(loader, examples)
        costs = loader.costs()
        on_host = loader.training(examples, 0, range(1))[0]
        transfer = min(_timed(lambda: devices.split(on_host)) for _ in range(3))
        batch = devices.split(on_host)
        memory = MemoryEstimator(parts.record, dataset.targets(), devices).memory(limit_of(devices))
        step = trainer.time_step(batch, SECONDS, least=1)
        steady = _together(trainer, loader, examples, clock)
    evidence = dataclasses.replace(parts.evidence(steady), step_alone=step)
    can_cache = evidence.cacheable and config.data.cache == "off" and not trainer.step.model.cached
    workers = max(loader.workers, 1)
    # Reading waits, so it overlaps freely; the rest needs a core.
    more = max(host.cores(), 2 * workers)
    with_more = size / max(
        (costs["read"] + costs["decode"] + costs["augment"]) / more,
        (costs["decode"] + costs["augment"]) / host.cores(),
    )
    with_cache = min(size / step, _cached_rate(dataset, size)) if can_cache else None
    return Measured(
        Rates(alone, size / step, verdict.rate(steady, size)),
        costs | {"transfer": transfer, "step": step},
        loader.workers,
        alone * step / size * devices.count,
        Predicted(with_cache, min(size / step, max(with_more, alone)), more),
        memory,
        verdict.judge(evidence),
    )


def _timed(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def _loader_rate(loader: Loader, examples: list[Example], seconds: float = SECONDS) -> float:
    """Workers finish in waves, so whole waves are timed."""
    wave = max(loader.workers, 1)
    started = time.perf_counter()
    with loader.ahead(loader.training(examples, 0, _ENDLESS), lambda batch: batch) as batches:
        for count, _ in enumerate(batches, 1):
            if count % wave == 0 and (spent := time.perf_counter() - started) > seconds:
                break
    return count * loader.size / spent


def _cached_rate(dataset: Dataset, size: int) -> float:
    """The loader's rate on a few clips in a temporary cache."""
    examples = dataset.epoch[:8]
    with tempfile.TemporaryDirectory(prefix="jaxtd-") as folder:
        data = dataclasses.replace(dataset.cache.data, cache=folder, cache_format="raw")
        config = dataclasses.replace(dataset.cache.config, data=data)
        cache = FrameCache(config, timing=dataset.cache.timing)
        cached = [example._replace(info=cache.make(example.clip.media, example.info.levels)) for example in examples]
        return _loader_rate(Loader(FrameInputs(cache), cache.sampler, size), cached, SECONDS / 5)


def _together(trainer: Trainer, loader: Loader, examples: list[Example], clock: Clock) -> Timings:
    with loader.ahead(loader.training(examples, 0, _ENDLESS), trainer.devices.split) as batches:
        clock.switch("other")
        while True:
            with clock.phase("input"):
                batch = next(batches)
            clock.sent(trainer.advance(batch).loss)
            clock.wait(AHEAD)
            if (steady := clock.steady()) and steady.loop > 2 * SECONDS:
                break
        clock.wait()
        return clock.steady() or steady
