"""What the work on a model took, and what limited its speed, as a summary that still lacks its scores."""

import dataclasses

from jaxtd.inference import network
from jaxtd.models.ensemble import weights_of
from jaxtd.models.weights import HostWeights, trained
from jaxtd.profiling import verdict
from jaxtd.profiling.clock import Clock, Timings
from jaxtd.profiling.profiler import Profiler
from jaxtd.profiling.verdict import Verdict
from jaxtd.reports.summary import Summary
from jaxtd.runs.checkpoints import Progress
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime import cards
from jaxtd.runtime.devices import Devices
from jaxtd.training import best_checkpoint, build
from jaxtd.training.build import Components


def of_loop(
    parts: Components, run: Run, profiler: Profiler, progress: Progress, ended: Timings, counts_flops: bool
) -> Summary:
    """`ended` is the clock at the end of the loop."""
    dataset = parts.dataset
    trainer = parts.trainer
    devices = trainer.devices
    clock = profiler.clock
    clock.switch("other")
    steady = clock.steady()
    target = dataset.epoch[0].usual_target(dataset.cache.sampler)
    flops = build.flops_of(parts.record, trainer.step, target, devices.count) if counts_flops else 0
    judged = _verdict(parts, clock)  # It is last, since it may train on.
    tflops = flops * steady.steps / steady.loop / 1e12 if steady and flops else None
    card = devices.local[0].device_kind
    precision = trainer.step.model.dtype.name
    peak = cards.peak_tflops(card, precision)
    return Summary(
        workdir=str(run.path),
        parameters=trainer.parameters,
        trained_parameters=trainer.trained_parameters,
        devices=devices.count,
        device_kind=card,
        precision=precision,
        steps=progress.step,
        scored_step=best_checkpoint.reported_step(parts.record.config.train, progress),
        best_step=progress.best_step,
        validations_since_best=progress.since_best,
        stopped_early=progress.step < parts.schedule.steps,
        clips_per_second=verdict.rate(steady, parts.loader.size),
        tflops=tflops,
        model_flop_utilisation=tflops / peak / devices.count if tflops and peak else None,
        verdict=verdict.with_stages(judged, ended, clock.read()),
        **profiler.account()._asdict(),
    )


def of_stages(record: Record, weights: HostWeights, run: Run, profiler: Profiler, devices: Devices) -> Summary:
    """For a model that no single loop made."""
    members = record.models()
    own = [weights_of(n, each.encoder, weights) for n, each in enumerate(record.members)] or [weights]
    learnt = [array for member, arrays in zip(members, own) for array in trained(arrays, member.config.model).values()]
    return Summary(
        workdir=str(run.path),
        parameters=sum(array.size for name, array in weights.items() if "params/" in name),
        trained_parameters=sum(array.size for array in learnt),
        devices=devices.count,
        device_kind=devices.local[0].device_kind,
        precision=network.model_on(devices.local[0], record).dtype.name,
        steps=profiler.clock.read().steps,
        verdict=verdict.of_stages(profiler.clock.read()),
        **profiler.account()._asdict(),
    )


def _verdict(parts: Components, clock: Clock) -> Verdict:
    steady = clock.steady()
    devices = parts.trainer.devices
    if not steady:
        return verdict.judge(None)
    evidence = dataclasses.replace(parts.evidence(steady), whole=clock.read())
    if verdict.judge(evidence).bound == "input" and devices.on_cpu and devices.processes == 1:
        # The loader was taking the step's cores. Now that it has stopped, the step can be timed alone.
        batch = devices.split(parts.loader.training(parts.dataset.epoch, 0, range(1))[0])
        evidence = dataclasses.replace(evidence, step_alone=parts.trainer.time_step(batch, seconds=2))
    return verdict.judge(evidence)
