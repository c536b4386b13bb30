"""Cropping a picture of motion to where the motion is, so that people far from the camera fill the encoder's view.

Each picture decides its own crop, so features can be cached and streamed. Resampling is two products with matrices,
which every device and ONNX runtime does well.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

_GRID = 32  # motion is located on so many cells a side, which averages grain away
_DEVIATIONS = 4  # of the motion's spread, across the crop
_LEAST = 1 / 3  # of each side


def cropped(pictures: Float[Array, "clips time height width channels"], side: int) -> Array:
    """Squares of `side` pixels."""
    top, left, size = window(pictures)
    height, width = pictures.shape[2:4]
    return _resampled(pictures, _weights(top, size, height, side), _weights(left, size, width, side))


def uncropped(shares: Float[Array, "clips time rows columns"], pictures: Array) -> Array:
    """Shares of the crops, at their places in the whole pictures. Their sums stay."""
    top, left, size = window(pictures)
    rows = _weights(top, size, _GRID, shares.shape[2])
    columns = _weights(left, size, _GRID, shares.shape[3])
    return _resampled(shares[..., None], rows.mT, columns.mT)[..., 0]


def window(pictures: Array) -> tuple[Array, Array, Array]:
    """Top, left and size, as shares of the sides. Where nothing moves, it is the whole picture."""
    height, width = pictures.shape[2:4]
    start = np.zeros((), np.float32)
    whole = np.ones((), np.float32)
    energy = jnp.einsum("ih,cthw->ctiw", _weights(start, whole, height, _GRID), jnp.abs(pictures).mean(-1))
    energy = jnp.einsum("jw,ctiw->ctij", _weights(start, whole, width, _GRID), energy)
    energy = jnp.square(jnp.maximum(energy - 2 * energy.mean((2, 3), keepdims=True), 0)) + 1e-9
    energy /= energy.sum((2, 3), keepdims=True)
    (row, down) = _moments(energy.sum(3))
    (column, across) = _moments(energy.sum(2))
    size = _between(_DEVIATIONS * jnp.sqrt(jnp.maximum(down, across)), _LEAST, 1)
    return _between(row - size / 2, 0, 1 - size), _between(column - size / 2, 0, 1 - size), size


def _moments(shares: Array) -> tuple[Array, Array]:
    places = _centres(_GRID)
    mean = (shares * places).sum(-1)
    return mean, (shares * jnp.square(places - mean[..., None])).sum(-1)


def _weights(start: Array | np.ndarray, size: Array | np.ndarray, old: int, new: int) -> Float[Array, "*batch new old"]:
    """Linear interpolation of `new` pixels from that stretch of `old` ones, smoothed where it shrinks."""
    start = start[..., None, None]
    size = size[..., None, None]
    distance = jnp.abs(start + size * _centres(new)[:, None] - _centres(old))
    weights = jnp.maximum(1 - distance / jnp.maximum(size / new, 1 / old), 0)
    return weights / weights.sum(-1, keepdims=True)


def _resampled(pictures: Array, rows: Array, columns: Array) -> Array:
    return jnp.einsum("ctjw,ctiwk->ctijk", columns, jnp.einsum("ctih,cthwk->ctiwk", rows, pictures))


def _centres(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def _between(values: Array, low: float, high: Array | float) -> Array:
    return jnp.minimum(jnp.maximum(values, low), high)
