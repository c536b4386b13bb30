"""The one place where a model, its data and its devices are put together."""

import dataclasses
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd import tasks
from jaxtd.data import examples, folds, timing
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.data.folds import Folds
from jaxtd.data.loader import Batch, FrameInputs, Inputs, Loader
from jaxtd.data.sampling import Sampler
from jaxtd.errors import JaxtdError, counted
from jaxtd.inference import network
from jaxtd.inference.runner import Runner
from jaxtd.models import flops, sequence
from jaxtd.models.model import FEATURES, VideoModel
from jaxtd.models.weights import HostWeights
from jaxtd.profiling.clock import Clock, Timings
from jaxtd.profiling.verdict import Measurements
from jaxtd.runs.checkpoints import Checkpoint
from jaxtd.runs.record import Record
from jaxtd.runtime import host
from jaxtd.runtime.devices import AXIS, Devices
from jaxtd.runtime.terminal import say
from jaxtd.training import optimizer
from jaxtd.training.feature_cache import FeatureCache, caches_features
from jaxtd.training.schedule import Schedule
from jaxtd.training.step import State, Step, shapes_of
from jaxtd.training.trainer import Trainer
from jaxtd.transforms.pixels import ON_DEVICE, Pixels


@dataclass(frozen=True)
class Components:
    """For the top of a command to hand out. No part knows of this record."""

    record: Record
    dataset: Dataset
    schedule: Schedule
    loader: Loader
    trainer: Trainer
    runner: Runner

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
    schedule = Schedule.of(record.config, len(dataset.epoch))
    step = step_of(record, dataset.targets(), devices)
    if step.model.cached and not (record.config.data.tracks or record.config.model.is_from_hub):
        say(
            "The encoder is frozen, so each frame's features are computed once. That leaves jitter in time and "
            "data.speed, but no other augmentation; --model.cache_features false brings it back."
        )
    loader = loader_of(record, inputs_of(record, start.weights, dataset, devices, clock), devices)
    runner = runner_of(record, step.model, loader, devices, clock)
    return Components(record, dataset, schedule, loader, Trainer(step, devices, start), runner)


def inputs_of(record: Record, weights: HostWeights, dataset: Dataset, devices: Devices, clock: Clock) -> Inputs:
    """The frames, or a frozen encoder's features of them."""
    data = record.config.data
    if not caches_features(record.config):
        unused = () if isinstance(dataset.cache.stream, Pixels) and not data.flow_grid else ("flip", *ON_DEVICE)
        for name in filter(lambda name: getattr(data, name), ON_DEVICE if record.preprocessing.body else unused):
            dataset.warn(f"data.{name} is not used, since the model takes no plain pictures.")
        return FrameInputs(dataset.cache)
    for name in filter(lambda name: getattr(data, name), (*ON_DEVICE, "augment")):
        dataset.warn(f"data.{name} is not used, since features are cached. To use it: --model.cache_features false.")
    with clock.phase("encode"):
        return FeatureCache(record, weights, dataset.cache, dataset.examples(), devices)


def loader_of(record: Record, inputs: Inputs, devices: Devices) -> Loader:
    data = record.config.data
    size = record.config.train.batch_size
    data = dataclasses.replace(data, augment=None) if caches_features(record.config) else data
    return Loader(inputs, Sampler(data, record.timing), size, devices.share(size))


def runner_of(record: Record, model: VideoModel, loader: Loader, devices: Devices, clock: Clock) -> Runner:
    program = network.forward(model, devices, _parts(record, devices, loader.size))
    return Runner(program, tasks.of(record), loader, devices, clock)


def epoch_of(record: Record, dataset: Dataset, drawn: Folds | None = None) -> list[Example]:
    """What training draws its batches from."""
    train = record.config.train
    if train.leave_out is None:
        return dataset.epoch
    drawn = drawn or folds.draw(dataset, train.folds)
    if not train.leave_out < drawn.count > 1:
        raise JaxtdError(
            f"train.leave_out is {train.leave_out}, but the clips make {counted(drawn.count, 'fold')}. Unset it."
        )
    return examples.for_training(drawn.without(train.leave_out, dataset.splits["train"]), dataset.task)


def step_of(record: Record, training_targets: np.ndarray, devices: Devices) -> Step:
    config = record.config
    size = record.config.train.batch_size
    accumulate = record.config.train.accumulate
    given = config.train.smoothing
    smoothing = sequence.described(config.model.cell).smoothing if given is None else given
    return Step(
        network.model_on(devices.local[0], record, caches_features(config)),
        tasks.of(record).loss(training_targets).smoothed(smoothing),
        optimizer.build(config.optim, Schedule.of(config, len(training_targets)).steps),
        dataclasses.replace(config.train, accumulate=accumulate * _parts(record, devices, size // accumulate)),
    )


def _parts(record: Record, devices: Devices, clips: int) -> int:
    is_light = caches_features(record.config)
    return 1 if is_light else timing.parts(record.config, record.timing, clips // devices.count)


def shapes_on_a_device(record: Record, step: Step, target: np.ndarray, clips: int) -> tuple[State, Batch[jax.Array]]:
    """The step's arguments for `clips` with targets like this one, without their values."""
    weights = network.weight_shapes(record)

    def blank(weights: dict[str, jax.Array]) -> Batch[jax.Array]:
        inputs, mask = step.model.blank(clips, record.window)
        if step.model.cached:
            width = step.model.run(weights, inputs, mask, method="encode").shape[-1]
            inputs = {FEATURES: jnp.zeros((*mask.shape, width))}
        return Batch(dict(inputs), mask, mask[:, 0], jnp.zeros((clips, *target.shape), target.dtype))

    return shapes_of(weights, step.optimiser.transformation, step.model.config), jax.eval_shape(blank, weights)


def flops_of(record: Record, step: Step, target: np.ndarray, devices: int) -> int:
    """Of one step over all devices, without what `train.remat` repeats."""
    step = dataclasses.replace(step, config=dataclasses.replace(step.config, remat=False))
    shapes = shapes_on_a_device(record, step, target, step.config.batch_size // devices)
    return flops.count(jax.make_jaxpr(step.gradients, axis_env=[(AXIS, devices)])(*shapes).jaxpr) * devices
