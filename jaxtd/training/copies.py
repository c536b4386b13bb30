"""Training one copy of a network for each fold. The copies are an axis of the one pmapped step."""

import dataclasses
import functools
from collections.abc import Sequence

import grain
import jax
import numpy as np
from jax import Array, lax

from jaxtd.data.dataset import Dataset
from jaxtd.data.folds import Folds
from jaxtd.data.loader import Batch, HostBatch, Inputs
from jaxtd.inference.runner import Runner
from jaxtd.models.weights import HostWeights, in_encoder, trained
from jaxtd.profiling.clock import AHEAD, Clock
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runs.record import Record
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import progress
from jaxtd.training import build, initialize
from jaxtd.training.schedule import Schedule
from jaxtd.training.step import State, Step, from_checkpoint

TITLE = "step"  # of its progress


def records(record: Record, folds: Folds) -> list[Record]:
    """Each copy's. Trained alone, each gives the same network. Where nothing can be held out, there is one."""
    left_out = range(folds.count) if folds.count > 1 else [None]
    trainings = [dataclasses.replace(record.config.train, leave_out=fold) for fold in left_out]
    return [record.with_config(dataclasses.replace(record.config, train=train)) for train in trainings]


def train(
    record: Record,
    first: HostWeights,
    dataset: Dataset,
    inputs: Inputs,
    folds: Folds,
    devices: Devices,
    clock: Clock,
    learnt: Sequence[HostWeights] = (),
) -> tuple[list[HostWeights], np.ndarray | None]:
    """Each copy's weights, and for each row of the training clips, what the copy that never saw it predicts.

    Every batch is spread over all devices, so their number changes no result. The copies go on from any weights that
    they have `learnt` before.
    """
    step = build.step_of(record, dataset.targets(), devices)
    loader = build.loader_of(record, inputs, devices)
    each = records(record, folds)
    # A frozen encoder that has done its work need not be on the devices, once for each copy.
    unused = {name: array for name, array in first.items() if step.model.cached and in_encoder(name)}
    starts = [first | own for own in learnt] or [initialize.for_fold(own, first) for own in each]
    states = [_first_state(step, own, unused) for own in starts]
    state = devices.replicate(jax.tree.map(lambda *copies: np.stack(copies), *states))
    has_convolutions = any(map(in_encoder, trained(first, step.model.config)))
    advance = devices.map(functools.partial(_advance, step, has_convolutions), donate=(0,))
    steps = range(Schedule.of(record.config, len(dataset.epoch)).steps)
    sources = [loader.training(build.epoch_of(own, dataset, folds), step.config.seed, steps) for own in each]
    together = grain.MapDataset.range(len(steps)).map(lambda number: _stacked([source[number] for source in sources]))
    with loader.ahead(together, devices.split) as batches, progress(TITLE, len(steps)) as update:
        for number in steps:
            with clock.phase("input"):
                batch = next(batches)
            with clock.phase("other" if number else "compile"):
                state, loss = advance(state, batch)
                clock.sent(loss)
            clock.wait(AHEAD)  # sync, on an earlier step
            update(number + 1)
    clock.wait()  # sync
    stacked = devices.fetch(state.weights)
    weights = [{name: array[number] for name, array in stacked.items()} for number in range(len(each))]
    runner = build.runner_of(record, step.model, loader, devices, clock)
    with clock.phase("evaluate"):
        out_of_fold = _out_of_fold(runner, weights, dataset, folds, devices) if folds.count > 1 else None
    return [unused | own for own in weights], out_of_fold


def _out_of_fold(
    runner: Runner, weights: Sequence[HostWeights], dataset: Dataset, folds: Folds, devices: Devices
) -> np.ndarray:
    training = dataset.splits["train"]
    fold_of = folds.fold_of.repeat([len(example.target) if example.frames else 1 for example in training])
    predicted = np.zeros((len(fold_of), len(dataset.task.names)), np.float32)
    for fold, own in enumerate(weights):
        predicted[fold_of == fold] = runner.predict(devices.replicate(own), folds.within(fold, training))
    return predicted


def _first_state(step: Step, weights: HostWeights, unused: HostWeights) -> State:
    used = {name: array for name, array in weights.items() if name not in unused}
    return from_checkpoint(Checkpoint(Progress(), used, {}), step.optimiser.transformation, step.model.config)


def _stacked(batches: Sequence[HostBatch]) -> HostBatch:
    """The clips stay the first axis, which the devices share."""
    return jax.tree.map(lambda *copies: np.stack(copies, 1), *batches)


def _advance(step: Step, has_convolutions: bool, state: State, batch: Batch[Array]) -> tuple[State, Array]:
    batch = jax.tree.map(lambda rows: rows.swapaxes(0, 1), batch)
    if has_convolutions:  # These fill a device by themselves, and their kernels take one set of weights.
        state, metrics = lax.map(lambda own: step.train(*own), (state, batch))
    else:
        state, metrics = jax.vmap(step.train)(state, batch)
    return state, metrics.loss
