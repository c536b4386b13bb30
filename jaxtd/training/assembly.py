"""The one place where a model, its data and its devices are put together."""

import dataclasses
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd import tasks
from jaxtd.config.architecture import InputKind
from jaxtd.data import timing
from jaxtd.data.dataset import Dataset
from jaxtd.data.loader import Batch, Inputs, Loader, Pixels
from jaxtd.data.sampling import Sampler
from jaxtd.inference import network
from jaxtd.inference.evaluator import Evaluator
from jaxtd.runs.checkpoints import Checkpoint
from jaxtd.runs.record import Record
from jaxtd.runtime import host, startup
from jaxtd.runtime.devices import AXIS, Devices
from jaxtd.telemetry.clock import Clock, Reading
from jaxtd.telemetry.verdict import Evidence
from jaxtd.training import flops, optimiser, state
from jaxtd.training.augmenting import ON_DEVICE, Augmentation
from jaxtd.training.features import Features
from jaxtd.training.state import State
from jaxtd.training.step import Step
from jaxtd.training.timetable import Timetable
from jaxtd.training.trainer import Trainer


@dataclass(frozen=True)
class Parts:
    """For the top of a command to hand out. No part knows of this record."""

    record: Record
    dataset: Dataset
    timetable: Timetable
    loader: Loader
    trainer: Trainer
    evaluator: Evaluator

    def evidence(self, steady: Reading) -> Evidence:
        return Evidence(
            steady,
            self.loader.size,
            self.record.config.data,
            self.loader.costs(),
            self.loader.workers,
            host.cores(),
            cacheable=self.dataset.splits["train"][0].clip.media.stamp() is not None,
            on_cpu=self.trainer.devices.on_cpu,
            eval_every=self.timetable.eval_every,
            checkpoint_every=self.timetable.checkpoint_every or self.timetable.eval_every,
        )


def assemble(record: Record, start: Checkpoint, dataset: Dataset, devices: Devices, clock: Clock) -> Parts:
    config, data, size = record.config, record.config.data, record.config.train.batch_size
    timetable = Timetable.of(config, len(dataset.epoch))
    step = step_of(record, dataset.targets(), devices)
    inputs: Inputs = Pixels(dataset.cache)
    if step.model.takes.cached:
        with clock.phase("encode"):
            inputs = Features(record, start.weights, dataset.cache, dataset.examples(), devices)
        for name in (*ON_DEVICE, "augment"):
            if getattr(data, name):
                dataset.warn(
                    f"data.{name} is not used, since features are cached. To use it: --model.cache_features false."
                )
        data = dataclasses.replace(data, augment=None)
    loader = Loader(inputs, Sampler(data, record.timing), size, devices.share(size))
    evaluator = Evaluator(step.model, tasks.of(record), loader, devices, clock, _parts(record, devices, size))
    return Parts(record, dataset, timetable, loader, Trainer(step, devices, start), evaluator)


def step_of(record: Record, training_targets: np.ndarray, devices: Devices) -> Step:
    config, size, accumulate = record.config, record.config.train.batch_size, record.config.train.accumulate
    precision = startup.precision(config.train.precision, devices.local[0])
    return Step(
        network.model_of(record, precision, InputKind.for_training(config)),
        tasks.of(record).objective(training_targets),
        optimiser.build(config.optim, Timetable.of(config, len(training_targets)).steps),
        dataclasses.replace(config.train, accumulate=accumulate * _parts(record, devices, size // accumulate)),
        Augmentation(config.data),
    )


def _parts(record: Record, devices: Devices, clips: int) -> int:
    is_light = InputKind.for_training(record.config).cached
    return 1 if is_light else timing.parts(record.config, record.timing, clips // devices.count)


def shapes_on_a_device(record: Record, step: Step, target: np.ndarray, clips: int) -> tuple[State, Batch[jax.Array]]:
    """The step's arguments for `clips` with targets like this one, without their values."""
    data, weights = record.config.data, network.weight_shapes(record)

    def blank(weights: dict[str, jax.Array]) -> Batch[jax.Array]:
        inputs, mask = (
            jnp.zeros((clips, record.window, *data.shape, 3), np.uint8),
            jnp.ones((clips, record.window), bool),
        )
        if step.model.takes.cached:
            inputs = jnp.zeros((*mask.shape, step.model.run(weights, inputs, mask, method="encode").shape[-1]))
        return Batch(inputs, mask, mask[:, 0], jnp.zeros((clips, *target.shape), target.dtype))

    return state.shapes_of(weights, step.optimiser.transformation, step.model.config), jax.eval_shape(blank, weights)


def flops_of(record: Record, step: Step, target: np.ndarray, devices: int) -> int:
    """Of one step over all devices, without what `train.remat` repeats."""
    step = dataclasses.replace(step, config=dataclasses.replace(step.config, remat=False))
    shapes = shapes_on_a_device(record, step, target, step.config.batch_size // devices)
    return flops.count(jax.make_jaxpr(step.gradients, axis_env=[(AXIS, devices)])(*shapes).jaxpr) * devices
