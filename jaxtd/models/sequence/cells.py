"""The GRU and the LSTM."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxtd.models import initializers
from jaxtd.models.channel_layers import ACTIVATIONS


class Cell(nn.Module):
    """One step in time. As in Flax's cells, `initialize_carry` gives the state, and a call advances it by a frame.

    The frame comes already projected to `gates * hidden` values: one product for all frames, outside the loop.
    """

    hidden: int
    gate: str = "sigmoid"
    activation: str = "tanh"
    gates: ClassVar[int]


class GRU(Cell):
    """Flax's `GRUCell` on inputs that are already projected, in the order update, reset, candidate."""

    reset_after: bool = True  # Keras before 2.4 resets the state before the product instead
    gates = 3

    @nn.compact
    def __call__(self, state: Array, projected: Array) -> tuple[Array, Array]:
        kernel = self.param("kernel", initializers.orthogonal_gates, (self.hidden, 3 * self.hidden))
        for_gates = kernel[:, : 2 * self.hidden]
        for_candidate = kernel[:, 2 * self.hidden :]
        gate = ACTIVATIONS[self.gate]
        activation = ACTIVATIONS[self.activation]
        update, reset = jnp.split(gate(projected[:, : 2 * self.hidden] + state @ for_gates), 2, -1)
        if self.reset_after:
            recalled = reset * (state @ for_candidate + self.param("bias", initializers.zeros, (self.hidden,)))
        else:
            recalled = (reset * state) @ for_candidate
        state = update * state + (1 - update) * activation(projected[:, 2 * self.hidden :] + recalled)
        return state, state

    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.zeros((shape[0], self.hidden))


class LSTM(Cell):
    """An LSTM on inputs that are already projected, in the order input, forget, candidate, output."""

    gates = 4

    @nn.compact
    def __call__(self, carry: tuple[Array, Array], projected: Array) -> tuple[tuple[Array, Array], Array]:
        memory, state = carry
        kernel = self.param("kernel", initializers.orthogonal_gates, (self.hidden, 4 * self.hidden))
        write, forget, candidate, read = jnp.split(projected + state @ kernel, 4, -1)
        gate = ACTIVATIONS[self.gate]
        activation = ACTIVATIONS[self.activation]
        memory = gate(forget) * memory + gate(write) * activation(candidate)
        state = gate(read) * activation(memory)
        return (memory, state), state

    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return jnp.zeros((shape[0], self.hidden)), jnp.zeros((shape[0], self.hidden))
