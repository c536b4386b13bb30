"""What a step carries to the next, and its form in a checkpoint."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from jaxtd.config.schema import ModelConfig
from jaxtd.errors import JaxtdError
from jaxtd.models.classifier import Weights, is_trained
from jaxtd.runs.checkpoints import Checkpoint, Progress


class State(NamedTuple):
    step: Any  # steps taken
    weights: Weights
    optimiser: Any
    loss_scale: Any  # used in float16 only
    good_steps: Any  # since the loss scale last changed


def trained(weights: Weights, config: ModelConfig) -> Weights:
    return {name: array for name, array in weights.items() if is_trained(name, config)}


def from_checkpoint(checkpoint: Checkpoint, optimiser: optax.GradientTransformation, config: ModelConfig) -> State:
    """On the host. Without a training state in `checkpoint`, the optimiser starts afresh."""
    shapes = jax.eval_shape(optimiser.init, trained(checkpoint.weights, config))
    zeros = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    fresh = State(np.int32(checkpoint.progress.step), {}, zeros, np.float32(2**15), np.int32(0))

    def stored(path: Any, blank: np.ndarray) -> np.ndarray:
        array = checkpoint.training.get(_name(path))
        if array is None or array.shape != blank.shape:
            raise JaxtdError(f"The checkpoint's {_name(path)} does not fit this model. Use --init in a new --workdir.")
        return array

    state = jax.tree.map_with_path(stored, fresh) if checkpoint.training else fresh
    return state._replace(weights=checkpoint.weights)


def to_checkpoint(state: State, progress: Progress) -> Checkpoint:
    training = {_name(path): array for path, array in jax.tree.leaves_with_path(state._replace(weights={}))}
    return Checkpoint(progress, state.weights, training)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
