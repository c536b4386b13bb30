"""3×3 convolution, ReLU and pooling for the CPU, as Winograd F(4×4, 3×3) in large matrix products.

Maps are held as *tiles*, `[4, 4, rows, columns, images, channels]`: entry `[i, j]` is pixel (i, j) of every
4×4 tile. Each Winograd transform is then a single product with a small constant matrix, pooling is a maximum of
whole planes, and moving a pixel copies one long run of memory. A stack of layers converts to tiles once.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

Layer = tuple[Array, Array]  # kernel [3, 3, in, out] and bias [out]
# From a layer's number, sums and sums of squares as [images, channels], and the pixels in each, to gain and shift.
Affine = Callable[[int, Array, Array, int], tuple[Array, Array]]


def _both_axes(rows: list[list[float]]) -> np.ndarray:
    return np.kron(rows, rows).astype(np.float32)


# Lavin and Gray's transforms for the points 0, ±1, ±2 and infinity.
_INPUT = _both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = _both_axes(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
_OUTPUT = _both_axes([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_TAPS = list(np.ndindex(3, 3))
# A layer transforms about this many bytes at a time, so that they stay in the CPU's cache between the products.
PIECE_BYTES = 8 << 20


def conv(images: Array, kernel: Array) -> Array:
    """Same-padded convolution of `[images, height, width, channels]`."""
    _, height, width, _ = images.shape
    if min(height, width) < 4:
        return _direct(images, kernel).transpose(2, 0, 1, 3)
    return _from_tiles(_first_conv(images, kernel), height, width)


def stack(images: Array, layers: Sequence[Layer], affine: Affine | None = None) -> Array:
    """Convolution, bias (or `affine`) and ReLU for each layer, then a 2×2 max pool."""
    count, height, width, _ = images.shape

    def scaled(number: int, maps: Array) -> tuple[Array, Array]:
        """`maps` of `[..., images, channels]`, and the bias that is still to be added."""
        if affine is None:
            return maps, layers[number][1]
        rows = _blank_outside(maps, height, width, 0).reshape(-1, count * maps.shape[-1])
        gain, shift = affine(number, *(sums.reshape(count, -1) for sums in _moments(rows)), height * width)
        return _times(rows, jnp.tile(gain, count)).reshape(maps.shape), shift

    if min(height, width) < 4:
        for number, (kernel, _) in enumerate(layers):
            images = _bias_relu(*scaled(number, _direct(images, kernel))).transpose(2, 0, 1, 3)
        images = images[:, : height // 2 * 2, : width // 2 * 2]
        return images.reshape(count, height // 2, 2, width // 2, 2, -1).max((2, 4))
    tiles, bias = scaled(0, _first_conv(images, layers[0][0]))
    for number, (kernel, _) in enumerate(layers[1:], 1):
        # ReLU clears what is blanked so, and the layer reads it as padding.
        tiles, bias = scaled(number, _conv_tiles(_blank_outside(tiles, height, width, -jnp.inf), bias, kernel))
    # Bias and ReLU keep the order of values, so they can follow the pool, on a quarter of them.
    return _from_tiles(_bias_relu(_pool(tiles), bias), height // 2, width // 2)


def _first_conv(images: Array, kernel: Array) -> Array:
    """From images to the tiles of their convolution."""
    count, height, width, channels = images.shape
    if channels > 4:
        return _conv_tiles(_to_tiles(images), None, kernel)
    # Transforms do not pay for a few channels. With those first, each of the nine shifts copies whole planes.
    rows, columns = -(-height // 4), -(-width // 4)
    padded = jnp.pad(images, ((0, 0), (1, 4 * rows + 3 - height), (1, 4 * columns + 3 - width), (0, 0)))
    planes = _transpose(padded.reshape(count, rows + 1, 4, columns + 1, 4, channels), (5, 2, 4, 1, 3, 0))
    planes = jnp.concatenate([planes[:, :, :, :-1], planes[:, :2, :, 1:]], 1)
    planes = jnp.concatenate([planes[:, :, :, :, :-1], planes[:, :, :2, :, 1:]], 2).reshape(channels, 6, 6, -1)
    shifted = _unfused(lambda planes: jnp.concatenate([planes[:, i : i + 4, j : j + 4] for i, j in _TAPS]), planes)
    products = _product(shifted.reshape(9 * channels, -1), kernel.reshape(9 * channels, -1))
    return products.reshape(4, 4, rows, columns, count, -1)


def _direct(images: Array, kernel: Array) -> Array:
    """For maps smaller than a tile; the result is `[height, width, images, channels]`."""
    count, height, width, _ = images.shape
    padded = jnp.pad(images.transpose(1, 2, 0, 3), ((1, 1), (1, 1), (0, 0), (0, 0)))
    patches = jnp.concatenate([padded[i : i + height, j : j + width] for i, j in _TAPS], -1)
    products = _product(patches.reshape(-1, patches.shape[-1]).T, kernel.reshape(-1, kernel.shape[-1]))
    return products.reshape(height, width, count, -1)


@jax.custom_vjp
def _product(columns: Array, matrix: Array) -> Array:
    return lax.dot_general(columns, matrix, (((0,), (0,)), ((), ())))


# JAX's own rule would transpose `grad`, by far the larger operand.
_product.defvjp(lambda *pair: (_product(*pair), pair), lambda pair, grad: (pair[1] @ grad.T, pair[0] @ grad))


def _unfused(function: Callable[..., Array], *arguments: Any) -> Array:
    """Compile `function` as a loop of its own. Fused with a neighbouring reshape, a copy of whole rows becomes
    a division for each element, and ten times slower. If XLA ignores the hint, only speed is lost."""
    return set_xla_metadata(jax.jit(function)(*arguments), inlineable="false")


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _transpose(array: Array, order: tuple[int, ...]) -> Array:
    return _unfused(lambda array: array.transpose(order), array)


_transpose.defvjp(
    lambda array, order: (_transpose(array, order), None),
    lambda order, _, grad: (_transpose(grad, tuple(np.argsort(order).tolist())),),
)


def _to_tiles(images: Array) -> Array:
    count, height, width, channels = images.shape
    # Between two stacks, XLA cancels this first transpose against the last one of `_from_tiles`.
    pixels = jnp.pad(images.transpose(1, 2, 0, 3), ((0, -height % 4), (0, -width % 4), (0, 0), (0, 0)))
    tiles = _transpose(pixels.reshape(-(-height // 4), 4, -1, 4, count * channels), (1, 3, 0, 2, 4))
    return tiles.reshape(*tiles.shape[:4], count, channels)


def _from_tiles(tiles: Array, height: int, width: int) -> Array:
    side, _, rows, columns, count, channels = tiles.shape
    pixels = _transpose(tiles.reshape(*tiles.shape[:4], -1), (2, 0, 3, 1, 4))
    return pixels.reshape(rows * side, columns * side, count, channels)[:height, :width].transpose(2, 0, 1, 3)


def _blank_outside(tiles: Array, height: int, width: int, blank: float) -> Array:
    """Fill the part of the last tiles that lies outside the image."""
    if height % 4 == width % 4 == 0 or min(height, width) < 4:
        return tiles
    i, j, row, column, _, _ = np.ogrid[:4, :4, : tiles.shape[2], : tiles.shape[3], :1, :1]
    return jnp.where((4 * row + i < height) & (4 * column + j < width), tiles, blank)


def _transform(matrix: np.ndarray, planes: Array, channels: int) -> Array:
    mixed = jnp.asarray(matrix) @ planes.reshape(matrix.shape[1], -1)
    return mixed.reshape(matrix.shape[0], -1, channels)


def _activated(rows: Array, bias: Array | None) -> Array:
    return rows if bias is None else jnp.maximum(rows + bias, 0)


def _spectrum(tiles: Array, bias: Array | None, first: Any, size: int) -> Array:
    """The transform of the 6×6 pixels around each of `size` tiles, with zeros beyond the image."""
    _, _, rows, columns, count, channels = tiles.shape
    places = np.arange(16 * rows * columns).reshape(4, 4, rows, columns).transpose(2, 0, 3, 1).reshape(4 * rows, -1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(places, 1, constant_values=-1), (6, 6))[::4, ::4]
    source = lax.dynamic_slice_in_dim(windows.reshape(-1, 36).T.astype(np.int32), first, size, 1).ravel()

    def gather(pixels: Array, bias: Array | None, source: Array, inside: Array) -> Array:
        return _activated(pixels.at[source].get(mode="promise_in_bounds", wrap_negative_indices=False), bias) * inside

    inside = (source >= 0)[:, None].astype(tiles.dtype)
    gathered = _unfused(gather, tiles.reshape(-1, count * channels), bias, source.clip(0), inside)
    return _transform(_INPUT, gathered, channels)


def _pieces(tiles: Array, kernel: Array) -> tuple[int, int]:
    """How many pieces a layer is cut into, and the tiles in each. A piece outweighs the kernel that it rereads."""
    _, _, rows, columns, count, _ = tiles.shape
    most = max(PIECE_BYTES // (36 * 4 * count * max(kernel.shape[2:])), 4 * min(kernel.shape[2:]) // count, 1)
    size = max(size for size in range(1, most + 1) if rows * columns % size == 0)
    return rows * columns // size, size


@jax.custom_vjp
def _conv_tiles(tiles: Array, bias: Array | None, kernel: Array) -> Array:
    """The convolution of `tiles`; with a `bias`, of `relu(tiles + bias)`, which is never written to memory."""
    count, out, (pieces, size) = tiles.shape[4], kernel.shape[-1], _pieces(tiles, kernel)
    weights, bias = _transform(_KERNEL, kernel, out), None if bias is None else jnp.tile(bias, count)

    def work(number: Array, result: Array) -> Array:
        piece = _transform(_OUTPUT, _spectrum(tiles, bias, number * size, size) @ weights, count * out)
        return lax.dynamic_update_slice_in_dim(result, piece, number * size, 1)

    # Made from the input: XLA would share one buffer of zeros between the layers, and copy it for each.
    blank = jnp.broadcast_to(tiles.ravel()[0], (16, pieces * size, count * out))
    return lax.fori_loop(0, pieces, work, blank).reshape(*tiles.shape[:-1], out)


def _conv_tiles_backward(saved: tuple[Array, Array | None, Array], grad: Array) -> tuple[Array, Array | None, Array]:
    # The input's gradient is a convolution of `grad` with the mirrored kernel. The kernel's gradient reuses
    # that transformed `grad`, so only the plain input is saved, not its 2.25 times larger transform.
    tiles, bias, kernel = saved
    count, (inputs, out), (pieces, size) = tiles.shape[4], kernel.shape[2:], _pieces(tiles, kernel)
    mirrored, bias = _KERNEL[:, ::-1], None if bias is None else jnp.tile(bias, count)
    weights = _transform(mirrored, kernel, out)

    def read(values: Array, bias: Array | None, first: Array) -> Array:
        return _activated(lax.dynamic_slice_in_dim(values, first, size, 1), bias)

    def work(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        values, for_kernel = carry  # each piece of the input is overwritten with its gradient
        some, spectrum = _unfused(read, values, bias, number * size), _spectrum(grad, None, number * size, size)
        for_kernel += lax.dot_general(_transform(_OUTPUT.T, some, inputs), spectrum, (((1,), (1,)), ((0,), (0,))))
        piece = _transform(_OUTPUT, lax.dot_general(spectrum, weights, (((2,), (2,)), ((0,), (0,)))), count * inputs)
        piece = piece if bias is None else jnp.where(some > 0, piece, 0)
        return lax.dynamic_update_slice_in_dim(values, piece, number * size, 1), for_kernel

    start = tiles.reshape(16, pieces * size, -1), jnp.zeros_like(weights)
    for_tiles, for_kernel = lax.fori_loop(0, pieces, work, start) if pieces > 1 else work(0, start)
    for_bias = None if bias is None else _channel_sums(for_tiles, inputs)
    return for_tiles.reshape(tiles.shape), for_bias, _transform(mirrored.T, for_kernel, out).reshape(kernel.shape)


_conv_tiles.defvjp(lambda *arguments: (_conv_tiles(*arguments), arguments), _conv_tiles_backward)


def _column_sums(rows: Array) -> Array:
    return (jnp.ones((1, len(rows))) @ rows)[0]  # XLA sums columns faster as a product


def _channel_sums(values: Array, channels: int) -> Array:
    return _column_sums(values.reshape(-1, values.shape[-1])).reshape(-1, channels).sum(0)


@jax.custom_vjp
def _moments(rows: Array) -> tuple[Array, Array]:
    return _column_sums(rows), _column_sums(_unfused(jnp.square, rows))


def _moments_backward(rows: Array, grads: tuple[Array, Array]) -> tuple[Array]:
    return (_unfused(lambda rows, of_sums, of_squares: of_sums + 2 * of_squares * rows, rows, *grads),)


_moments.defvjp(lambda rows: (_moments(rows), rows), _moments_backward)


@jax.custom_vjp
def _times(rows: Array, gains: Array) -> Array:
    return _unfused(jnp.multiply, rows, gains)


_times.defvjp(
    lambda *pair: (_times(*pair), pair), lambda pair, grad: (_times(grad, pair[1]), _column_sums(_times(grad, pair[0])))
)


@jax.custom_vjp
def _bias_relu(values: Array, bias: Array) -> Array:
    repeated = jnp.tile(bias, values.shape[-2])
    return _unfused(_activated, values.reshape(-1, len(repeated)), repeated).reshape(values.shape)


def _bias_relu_backward(result: Array, grad: Array) -> tuple[Array, Array]:
    rows = (array.reshape(-1, grad.shape[-2] * grad.shape[-1]) for array in (result, grad))
    passed = _unfused(lambda result, grad: jnp.where(result > 0, grad, 0), *rows)
    return passed.reshape(grad.shape), _channel_sums(passed, grad.shape[-1])


_bias_relu.defvjp(lambda values, bias: (_bias_relu(values, bias),) * 2, _bias_relu_backward)


@jax.custom_vjp
def _pool(tiles: Array) -> Array:
    return _pool_forward(tiles)[0]


def _pool_forward(tiles: Array) -> tuple[Array, Any]:
    def corners(planes: Array) -> list[Array]:
        return [planes[:, i : i + 1, :, j : j + 1] for i, j in np.ndindex(2, 2)]

    def winner(planes: Array, most: Array) -> Array:
        a, b, c, _ = corners(planes)
        return jnp.where(a == most, 0, jnp.where(b == most, 1, jnp.where(c == most, 2, 3))).astype(jnp.int8)

    planes = tiles.reshape(2, 2, 2, 2, -1)
    most = _unfused(lambda planes: functools.reduce(jnp.maximum, corners(planes)), planes)
    return most.reshape(2, 2, *tiles.shape[2:]), _unfused(winner, planes, most)


def _pool_backward(winner: Array, grad: Array) -> tuple[Array]:
    def spread(winner: Array, grad: Array) -> Array:
        return jnp.where(winner == np.arange(4, dtype=np.int8).reshape(1, 2, 1, 2, 1), grad, 0)

    return (_unfused(spread, winner, grad.reshape(winner.shape)).reshape(4, 4, *grad.shape[2:]),)


_pool.defvjp(_pool_forward, _pool_backward)
