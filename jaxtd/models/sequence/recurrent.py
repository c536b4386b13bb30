"""A cell run across frames under `nn.scan`. Padding leaves the state as it was."""

import functools
from collections.abc import Callable
from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.models import initializers
from jaxtd.models.sequence.base import SequenceModel
from jaxtd.models.sequence.cells import GRU, LSTM, Cell

Carry = TypeVar("Carry")


class Recurrent(SequenceModel):
    make_cell: Callable[..., nn.Module] = GRU  # given the number of units

    @nn.compact
    def __call__(self, features: Array, mask: Array) -> Array:
        cell = self.make_cell(self.hidden, **dict(self.options), name="cell")
        if isinstance(cell, Cell):
            features = initializers.Dense(cell.gates * cell.hidden, name="inputs")(features)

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
            unroll=self.unroll,
        )
        return scan(cell, cell.initialize_carry(jax.random.key(0), features[:, 0].shape), features, mask)[1]


WITH_LSTM = functools.partial(Recurrent, make_cell=LSTM)
