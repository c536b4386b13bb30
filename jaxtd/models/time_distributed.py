"""One module applied to every frame."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import lax

TIME = "time"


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
    def __call__(self, *inputs: Any, **options: Any) -> Any:
        def apply(module: nn.Module, *frame: Any) -> Any:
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


def over_all_frames(function: Callable[..., jax.Array], images: jax.Array, weights: Any) -> jax.Array:
    """`function(images, weights)`; under `TimeDistributed`, one call with time folded into the batch.

    Mapping a `custom_vjp` would give each frame a weight gradient of its own, to be summed afterwards.
    """
    try:
        lax.axis_size(TIME)
    except NameError:  # unmapped, where a custom_vmap would stay in the program and has no reverse mode
        return function(images, weights)
    folded = jax.custom_batching.custom_vmap(function)

    @folded.def_vmap
    def fold(size: int, mapped: list[Any], images: jax.Array, weights: Any) -> tuple[jax.Array, bool]:
        result = function(images.reshape(-1, *images.shape[2:]), weights)
        return result.reshape(size, images.shape[1], *result.shape[1:]), True

    return folded(images, weights)
