"""What each device runs in training, and the state that one step hands to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float32, Int32

from jaxtd.config import custom
from jaxtd.config.schema import ModelConfig, TrainConfig
from jaxtd.data.loader import Batch
from jaxtd.errors import JaxtdError
from jaxtd.models.model import VideoModel
from jaxtd.models.sequence.base import STAGES
from jaxtd.models.weights import HostWeights, Shapes, Weights, flat, nested, trained
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runtime.devices import AXIS
from jaxtd.runtime.programs import argument
from jaxtd.tasks.losses import Loss
from jaxtd.training.optimizer import Optimizer
from jaxtd.transforms.pixels import Pixels


class State(NamedTuple):
    """Its fields' names go into checkpoints."""

    step: Int32[Array, ""]  # steps taken
    weights: Weights
    optimiser: optax.OptState
    loss_scale: Float32[Array, ""]  # used in float16 only
    good_steps: Int32[Array, ""]  # since the loss scale last changed


def shapes_of(weights: Shapes | HostWeights, optimiser: optax.GradientTransformation, config: ModelConfig) -> State:
    def blank(weights: Weights) -> State:
        return State(jnp.int32(0), weights, optimiser.init(trained(weights, config)), jnp.float32(0), jnp.int32(0))

    return jax.eval_shape(blank, weights)


def from_checkpoint(checkpoint: Checkpoint, optimiser: optax.GradientTransformation, config: ModelConfig) -> State:
    """On the host. Without a training state in `checkpoint`, the optimiser starts afresh."""
    first = optimiser.init(trained(checkpoint.weights, config))
    fresh = jax.device_get(State._make([np.int32(checkpoint.progress.step), {}, first, np.float32(2**15), np.int32(0)]))

    def stored(path: jax.tree_util.KeyPath, blank: np.ndarray) -> np.ndarray:
        array = checkpoint.training.get(_name(path))
        if array is None or array.shape != blank.shape:
            raise JaxtdError(f"The checkpoint's {_name(path)} does not fit this model. Use --init in a new --workdir.")
        return array

    state = jax.tree.map_with_path(stored, fresh) if checkpoint.training else fresh
    return state._replace(weights=checkpoint.weights)


def to_checkpoint(state: State, progress: Progress) -> Checkpoint:
    training = {_name(path): array for path, array in jax.tree.leaves_with_path(state._replace(weights={}))}
    return Checkpoint(progress, jax.device_get(state.weights), training)


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


GROW_SCALE_AFTER = 2000  # steps without an overflow
LARGEST_SCALE = 2**24


class Metrics(NamedTuple):
    loss: Array
    grad_norm: Array  # before clipping; not finite if the update was skipped
    lr: Array
    task: Mapping[str, Array]


class Gradients(NamedTuple):
    """Of the whole batch."""

    loss: Array
    task: Mapping[str, Array]
    grads: Weights
    statistics: Weights  # all state but the parameters, such as batch norm's, updated


class Microbatch(NamedTuple):
    batch: Batch[Array]
    weights: Array  # of the clips' losses
    keys: Array


@dataclass(frozen=True)
class Step:
    model: VideoModel
    loss_function: Loss
    optimiser: Optimizer
    config: TrainConfig

    def train(self, state: State, batch: Batch[Array]) -> tuple[State, Metrics]:
        scaled = self.model.dtype == jnp.float16
        loss, task_metrics, grads, statistics = self.gradients(state, batch, state.loss_scale if scaled else 1.0)

        # A gradient that is not finite changes nothing; in float16, it also halves the loss scale. Flax's
        # DynamicScale cannot do this: it takes the gradient itself, in one pass, which rules out microbatches.
        norm = optax.tree.norm(grads)
        finite = jnp.isfinite(norm) & jnp.isfinite(loss)
        changed, optimiser = self._update_if(finite, state, loss, grads, statistics)
        good_steps = jnp.where(finite, state.good_steps + 1, 0)
        factor = jnp.where(finite, jnp.where(good_steps == GROW_SCALE_AFTER, 2, 1), 0.5) if scaled else 1
        loss_scale = jnp.clip(state.loss_scale * factor, 1, LARGEST_SCALE)

        metrics = Metrics(loss, norm, self.optimiser.rate(state.optimiser), task_metrics)
        state = State(state.step + 1, state.weights | changed, optimiser, loss_scale, good_steps % GROW_SCALE_AFTER)
        return state, metrics

    def _update_if(
        self, finite: Array, state: State, loss: Array, grads: Weights, statistics: Weights
    ) -> tuple[Weights, optax.OptState]:
        params = trained(state.weights, self.model.config)
        before = {name: state.weights[name] for name in params | statistics}, state.optimiser

        def after() -> tuple[Weights, optax.OptState]:
            updates, optimiser = self.optimiser.transformation.update(grads, state.optimiser, params, value=loss)
            return optax.apply_updates(params, updates) | statistics, optimiser

        # In a branch, the CPU updates in place, where it would copy every array. A GPU would stall at a branch.
        return lax.platform_dependent(
            cpu=lambda: lax.cond(finite, after, lambda: before),
            default=lambda: optax.tree.where(finite, after(), before),
        )

    def gradients(self, state: State, batch: Batch[Array], scale: Array | float = 1.0) -> Gradients:
        clips = len(batch.mask)
        count = self.config.accumulate
        # Keys follow the step and the clip's place in the whole batch, so the devices do not matter.
        key = jax.random.fold_in(jax.random.key(argument(self.config.seed, np.uint32)), state.step)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, lax.axis_index(AXIS) * clips + jnp.arange(clips))
        weights = self.loss_function.weights(batch.target)
        whole = Microbatch(batch, weights / jnp.maximum(lax.psum(weights.sum(), AXIS), 1e-30), keys)
        params = trained(state.weights, self.model.config)

        def loss_of(params: Weights, statistics: Weights, micro: Microbatch) -> tuple[Array, Gradients]:
            outputs, earlier, statistics = self._forward(state.weights | params | statistics, micro.batch, micro.keys)
            loss = (micro.weights * self.loss_function.losses(outputs, micro.batch.target)).sum()
            for stage in earlier:
                loss += (micro.weights * self.loss_function.losses(stage, micro.batch.target)).sum()
            loss = loss / (1 + len(earlier)) if earlier else loss
            return loss * scale, Gradients(
                loss, self.loss_function.metrics(outputs, micro.batch.target), {}, statistics
            )

        def add(carry: tuple[Weights, Weights], micro: Microbatch) -> tuple[tuple[Weights, Weights], Gradients]:
            grads, result = jax.grad(loss_of, has_aux=True)(params, carry[1], micro)
            return (optax.tree.add(carry[0], grads), result.statistics), result._replace(statistics={})

        statistics = {name: array for name, array in state.weights.items() if not name.startswith("params/")}
        if count == 1:
            (grads, statistics), result = add((optax.tree.zeros_like(params), statistics), whole)
        else:
            # Every count-th clip, so that those which share batch statistics do not depend on the devices.
            micros = jax.tree.map(lambda rows: rows.reshape(-1, count, *rows.shape[1:]).swapaxes(0, 1), whole)
            (grads, statistics), each = lax.scan(add, (optax.tree.zeros_like(params), statistics), micros)
            result = each._replace(task=jax.tree.map(lambda means: means.mean(0), each.task))
        loss = result.loss.sum()
        task_metrics = result.task
        if lax.axis_size(AXIS) > 1:  # over one device, the sum would still copy the gradients
            loss, task_metrics, grads = lax.psum((loss, task_metrics, grads), AXIS)
        if any(map(custom.is_code, (self.model.config.encoder, self.model.config.cell))):
            statistics = jax.tree.map(_shared, statistics)  # The built-in parts share theirs themselves.
        task_metrics = optax.tree.scale(1 / lax.axis_size(AXIS), task_metrics)
        return Gradients(loss, task_metrics, optax.tree.scale(1 / scale, grads), statistics)

    def _forward(self, weights: Weights, batch: Batch[Array], keys: Array) -> tuple[Array, list[Array], Weights]:
        """The outputs, those of any earlier stages, and batch norm's new statistics."""
        model = self.model.clone(train_axis=AXIS, remat=self.config.remat)
        inputs = batch.inputs
        encoded, *beside = model.streams
        if isinstance(encoded, Pixels) and not (model.cached or beside):  # Other streams would not move with it.
            inputs = {encoded.name: encoded.augment(inputs[encoded.name], batch.flip, keys)}
        variables = nested(weights)
        states = [name for name in variables if name != "params"]
        outputs, changed = model.apply(
            variables, inputs, batch.mask, keys, mutable=[*states, STAGES], rngs={"dropout": keys[0]}
        )
        earlier = jax.tree.leaves(changed.get(STAGES))
        return (
            outputs,
            [model.for_every_frame(stage) for stage in earlier],
            flat({name: changed[name] for name in states}),
        )


def _shared(state: Array) -> Array:
    """One value for all devices. A count has no mean."""
    return lax.pmean(state, AXIS) if jnp.issubdtype(state.dtype, jnp.floating) else lax.pmax(state, AXIS)
