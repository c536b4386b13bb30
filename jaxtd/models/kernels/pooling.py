"""A max pool that remembers where each maximum was.

XLA's own gradient finds the maxima again, in several passes over the full maps.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

STRIDE = 2


def max_pool(maps: Array, side: int = 2, padding: int = 0) -> Array:
    """The maxima of `[images, height, width, channels]` in square windows, two pixels apart."""
    return _max_pool(maps, side, padding, maps.shape[1:3])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _max_pool(maps: Array, side: int, padding: int, size: tuple[int, int]) -> Array:
    edges = ((0, 0), (padding, padding), (padding, padding), (0, 0))
    return lax.reduce_window(maps, -np.inf, lax.max, (1, side, side, 1), (1, STRIDE, STRIDE, 1), edges)


def _with_winners(maps: Array, side: int, padding: int, size: tuple[int, int]) -> tuple[Array, Array]:
    """Also each maximum's place in its window, row by row. Of equal values the first wins, as in XLA and PyTorch."""
    maps = jnp.pad(maps, ((0, 0), (padding, padding), (padding, padding), (0, 0)), constant_values=-np.inf)
    height, width = (length - side + 1 for length in maps.shape[1:3])
    best, *rivals = (
        lax.slice_in_dim(lax.slice_in_dim(maps, y, y + height, STRIDE, 1), x, x + width, STRIDE, 2)
        for y, x in itertools.product(range(side), repeat=2)
    )
    winners = jnp.zeros(best.shape, jnp.int8)
    for place, rival in enumerate(rivals, 1):
        winners = jnp.where(rival > best, place, winners)
        best = jnp.maximum(best, rival)
    return best, winners


def _to_winners(side: int, padding: int, size: tuple[int, int], winners: Array, gradient: Array) -> tuple[Array]:
    images, height, width, channels = gradient.shape
    places = np.pad(np.arange(side**2, dtype=np.int8).reshape(side, side), (0, -side % STRIDE), constant_values=-1)
    parts = []
    # Windows may overlap, but their 2×2 corners do not: each corner's gradient is one map.
    for y, x in itertools.product(range(0, side, STRIDE), repeat=2):
        won = winners[:, :, None, :, None] == places[y : y + STRIDE, None, x : x + STRIDE, None]
        part = jnp.where(won, gradient[:, :, None, :, None], 0).reshape(
            images, STRIDE * height, STRIDE * width, channels
        )
        edges = [(at - padding, full - has - at + padding, 0) for at, full, has in zip((y, x), size, part.shape[1:3])]
        parts.append(lax.pad(part, jnp.zeros((), part.dtype), [(0, 0, 0), *edges, (0, 0, 0)]))
    return (functools.reduce(jnp.add, parts),)


_max_pool.defvjp(_with_winners, _to_winners)
