"""The one place where a model, its data and its devices are put together."""

import dataclasses
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd import tasks
from jaxtd.data import timing
from jaxtd.data.dataset import Dataset
from jaxtd.data.loader import Batch, FrameInputs, Inputs, Loader
from jaxtd.data.sampling import Sampler
from jaxtd.evaluation.evaluator import Evaluator
from jaxtd.inference import network
from jaxtd.models import flops
from jaxtd.profiling.clock import Clock, Timings
from jaxtd.profiling.verdict import Measurements
from jaxtd.runs.checkpoints import Checkpoint
from jaxtd.runs.record import Record
from jaxtd.runtime import host, startup
from jaxtd.runtime.devices import AXIS, Devices
from jaxtd.training import optimizer
from jaxtd.training.feature_cache import FeatureCache, caches_features
from jaxtd.training.schedule import Schedule
from jaxtd.training.step import State, Step, shapes_of
from jaxtd.training.trainer import Trainer
from jaxtd.transforms.augment import ON_DEVICE


@dataclass(frozen=True)
class Components:
    """For the top of a command to hand out. No part knows of this record."""

    record: Record
    dataset: Dataset
    schedule: Schedule
    loader: Loader
    trainer: Trainer
    evaluator: Evaluator

    def evidence(self, steady: Timings) -> Measurements:
        return Measurements(
            steady,
            self.loader.size,
            self.record.config.data,
            self.loader.costs(),
            self.loader.workers,
            host.cores(),
            cacheable=self.dataset.splits["train"][0].clip.media.stamp() is not None,
            on_cpu=self.trainer.devices.on_cpu,
            eval_every=self.schedule.eval_every,
            checkpoint_every=self.schedule.checkpoint_every or self.schedule.eval_every,
        )


def components(record: Record, start: Checkpoint, dataset: Dataset, devices: Devices, clock: Clock) -> Components:
    config, data, size = record.config, record.config.data, record.config.train.batch_size
    schedule = Schedule.of(config, len(dataset.epoch))
    step = step_of(record, dataset.targets(), devices)
    inputs: Inputs = FrameInputs(dataset.cache)
    if step.model.cached:
        with clock.phase("encode"):
            inputs = FeatureCache(record, start.weights, dataset.cache, dataset.examples(), devices)
        for name in (*ON_DEVICE, "augment"):
            if getattr(data, name):
                dataset.warn(
                    f"data.{name} is not used, since features are cached. To use it: --model.cache_features false."
                )
        data = dataclasses.replace(data, augment=None)
    elif not step.model.transform.is_picture:
        for name in filter(lambda name: getattr(data, name), ("flip", *ON_DEVICE)):
            dataset.warn(f"data.{name} is not used, since the model takes no plain pictures.")
    loader = Loader(inputs, Sampler(data, record.timing), size, devices.share(size))
    evaluator = Evaluator(step.model, tasks.of(record), loader, devices, clock, _parts(record, devices, size))
    return Components(record, dataset, schedule, loader, Trainer(step, devices, start), evaluator)


def step_of(record: Record, training_targets: np.ndarray, devices: Devices) -> Step:
    config, size, accumulate = record.config, record.config.train.batch_size, record.config.train.accumulate
    precision = startup.precision(config.train.precision, devices.local[0])
    return Step(
        network.model_of(record, precision, caches_features(config)),
        tasks.of(record).loss(training_targets),
        optimizer.build(config.optim, Schedule.of(config, len(training_targets)).steps),
        dataclasses.replace(config.train, accumulate=accumulate * _parts(record, devices, size // accumulate)),
    )


def _parts(record: Record, devices: Devices, clips: int) -> int:
    is_light = caches_features(record.config)
    return 1 if is_light else timing.parts(record.config, record.timing, clips // devices.count)


def shapes_on_a_device(record: Record, step: Step, target: np.ndarray, clips: int) -> tuple[State, Batch[jax.Array]]:
    """The step's arguments for `clips` with targets like this one, without their values."""
    transform, weights = step.model.transform, network.weight_shapes(record)

    def blank(weights: dict[str, jax.Array]) -> Batch[jax.Array]:
        inputs, mask = (
            jnp.zeros((clips, record.window, *transform.shape), transform.dtype),
            jnp.ones((clips, record.window), bool),
        )
        if step.model.cached:
            inputs = jnp.zeros((*mask.shape, step.model.run(weights, inputs, mask, method="encode").shape[-1]))
        return Batch(inputs, mask, mask[:, 0], jnp.zeros((clips, *target.shape), target.dtype))

    return shapes_of(weights, step.optimiser.transformation, step.model.config), jax.eval_shape(blank, weights)


def flops_of(record: Record, step: Step, target: np.ndarray, devices: int) -> int:
    """Of one step over all devices, without what `train.remat` repeats."""
    step = dataclasses.replace(step, config=dataclasses.replace(step.config, remat=False))
    shapes = shapes_on_a_device(record, step, target, step.config.batch_size // devices)
    return flops.count(jax.make_jaxpr(step.gradients, axis_env=[(AXIS, devices)])(*shapes).jaxpr) * devices
