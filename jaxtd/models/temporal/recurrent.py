"""A cell run across frames under `nn.scan`, and the readout. Padding leaves the state as it was."""

from collections.abc import Callable
from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float32

from jaxtd.models.temporal.cell import Cell

Carry = TypeVar("Carry")


class Recurrent(nn.Module):
    make_cell: Callable[..., nn.Module]
    readout: str = "last"  # mean, max, or all: the output at each frame
    reverse: bool = False

    @nn.compact
    def __call__(
        self, features: Float32[Array, "clips time features"], mask: Bool[Array, "clips time"]
    ) -> Float32[Array, "clips *time hidden"]:
        cell = self.make_cell(name="cell")
        if isinstance(cell, Cell):
            features = nn.Dense(cell.gates * cell.hidden, name="inputs")(features)

        def advance(cell: nn.Module, carry: Carry, frame: Array, is_frame: Array) -> tuple[Carry, Array]:
            advanced, output = cell(carry, frame)
            return jax.tree.map(lambda new, old: jnp.where(is_frame[:, None], new, old), advanced, carry), output

        scan = nn.scan(
            advance,
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=1,
            out_axes=1,
            reverse=self.reverse,
        )
        _, outputs = scan(cell, cell.initialize_carry(jax.random.key(0), features[:, 0].shape), features, mask)
        outputs, count = jnp.where(mask[..., None], outputs, 0), jnp.maximum(mask.sum(1), 1)
        if self.readout == "all":
            return outputs
        if self.readout == "mean":
            return outputs.sum(1) / count[:, None]
        if self.readout == "max":
            return jnp.where(mask[..., None], outputs, outputs[:, :1]).max(1)
        # Padding only ever follows the frames.
        return outputs[:, 0] if self.reverse else jnp.take_along_axis(outputs, count[:, None, None] - 1, 1)[:, 0]
