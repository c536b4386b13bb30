"""First weights, drawn by NumPy. Compiling JAX's random numbers for each shape would take longer than a short run.

An initialiser puts its value in a box that names it, so a model's shapes alone say how to draw each weight.
"""

import functools
import math
from collections.abc import Callable
from typing import Self

import flax.linen as nn
import jax
import numpy as np
from flax import struct
from flax.core import meta

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
Initializer = Callable[..., jax.Array]


class Drawn(struct.PyTreeNode, meta.AxisMetadata[jax.Array]):
    value: jax.Array
    draw: Draw = struct.field(pytree_node=False)

    def unbox(self) -> jax.Array:
        return self.value

    def replace_boxed(self, val: jax.Array) -> Self:  # type: ignore[override]
        return self.replace(value=val)

    def add_axis(self, index: int, params: dict[object, object]) -> Self:
        return self

    def remove_axis(self, index: int, params: dict[object, object]) -> Self:
        return self


def initializer(draw: Draw) -> Initializer:
    def initialize(key: jax.Array, shape: tuple[int, ...], dtype: type = np.float32) -> Drawn:
        def on_host(bits: np.ndarray) -> np.ndarray:
            return draw(np.random.default_rng(np.asarray(bits)), shape).astype(dtype)

        return Drawn(jax.pure_callback(on_host, jax.ShapeDtypeStruct(shape, dtype), jax.random.key_data(key)), draw)

    return initialize  # type: ignore[return-value]  # Flax takes the value out of its box


def constant(value: float) -> Initializer:
    def draw(_: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return np.full(shape, value, np.float32)

    def initialize(key: object, shape: tuple[int, ...], dtype: type = np.float32) -> Drawn:
        return Drawn(jax.numpy.full(shape, value, dtype), draw)

    return initialize  # type: ignore[return-value]


def variance_scaling(variance: float) -> Initializer:
    """Normal, such that a layer multiplies the variance of its input by about this."""
    return initializer(
        lambda rng, shape: rng.standard_normal(shape, np.float32) * math.sqrt(variance / math.prod(shape[:-1]))
    )


@initializer
def orthogonal_gates(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((shape[1] // shape[0], shape[0], shape[0])))
    return np.concatenate(q * np.sign(r.diagonal(0, 1, 2))[:, None], 1)


zeros = constant(0)
ones = constant(1)
he_normal = variance_scaling(2)
Dense = functools.partial(nn.Dense, kernel_init=variance_scaling(1), bias_init=zeros)
