"""One module applied to every frame."""

from collections.abc import Callable
from typing import TypeVar

import flax.linen as nn
import jax
from jax import lax
from jaxtyping import PyTree

TIME = "time"
Weights = TypeVar("Weights")
Shared = TypeVar("Shared")


class TimeDistributed(nn.Module):
    """Apply `module`, with one set of weights, to each frame of `[batch, time, ...]` inputs.

    Positional arguments are all mapped over time; keyword arguments reach every frame as they are.
    Dropout differs between frames. The mapped axis is named "time", so `nn.BatchNorm(axis_name="time")`
    takes its statistics over all frames; without that, each frame has its own, and running ones are averaged.

    Example:
        features = TimeDistributed(nn.Conv(8, (3, 3)))(clips)  # [batch, time, height, width, 8]
    """

    module: nn.Module

    @nn.compact
    def __call__(self, *inputs: PyTree, **options: object) -> PyTree:
        def apply(module: nn.Module, *frame: PyTree) -> PyTree:
            return module(*frame, **options)

        if self.is_mutable_collection("batch_stats") and not self.is_initializing():
            apply = nn.map_variables(apply, "batch_stats", trans_out_fn=lambda s: lax.pmean(s, TIME), mutable=True)
        return nn.vmap(
            apply,
            in_axes=1,
            out_axes=1,
            axis_name=TIME,
            variable_axes={"intermediates": 1, True: None},
            split_rngs={"params": False, True: True},
        )(self.module, *inputs)


def over_all_frames(
    function: Callable[[tuple[jax.Array, ...], Weights], tuple[jax.Array, Shared]],
    frames: tuple[jax.Array, ...],
    weights: Weights,
) -> tuple[jax.Array, Shared]:
    """`function(frames, weights)` as one call, with the time that `TimeDistributed` maps folded into the batch.

    It returns a result for each frame, and one that they share. Mapping a `custom_vjp` would give each frame a weight
    gradient of its own, to be summed afterwards. Unmapped it runs too, but has no gradient.
    """
    folded = jax.custom_batching.custom_vmap(function)

    @folded.def_vmap
    def fold(size: int, mapped: object, frames: tuple[jax.Array, ...], weights: Weights) -> tuple[object, object]:
        each, shared = function(tuple(array.reshape(-1, *array.shape[2:]) for array in frames), weights)
        return (each.reshape(size, -1, *each.shape[1:]), shared), (True, jax.tree.map(lambda _: False, shared))

    return folded(frames, weights)
