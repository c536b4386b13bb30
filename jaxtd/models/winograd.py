"""3×3 convolution, ReLU and pooling for the CPU, as Winograd F(4×4, 3×3) in large matrix products.

Maps are held as *tiles*, `[4, 4, images, rows, columns, channels]`: entry `[i, j]` is pixel (i, j) of every
4×4 tile. Each Winograd transform is then a single product with a small constant matrix, and pooling is a
maximum of whole planes. A stack of layers converts to tiles once.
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
# A stack takes about this many bytes of large maps at a time, which bounds its scratch memory. Pieces small enough
# for the CPU's caches were slower: the loop copies what it saves for the backward pass.
PIECE_BYTES = 96 << 20


def conv(images: Array, kernel: Array) -> Array:
    """Same-padded convolution of `[images, height, width, channels]`."""
    _, height, width, _ = images.shape
    if min(height, width) < 4:
        return _direct(images, kernel)
    return _from_tiles(_first_conv(images, kernel))[:, :height, :width]


def stack(images: Array, layers: Sequence[Layer]) -> Array:
    """Convolution, bias and ReLU for each layer, then a 2×2 max pool."""
    count, height, width, _ = images.shape
    if min(height, width) < 4:
        for kernel, bias in layers:
            images = _bias_relu(_direct(images, kernel), bias)
        images = images[:, : height // 2 * 2, : width // 2 * 2]
        return images.reshape(count, height // 2, 2, width // 2, 2, -1).max((2, 4))
    most = max(1, PIECE_BYTES // (4 * height * width * layers[-1][1].size))
    piece = max(size for size in range(1, most + 1) if count % size == 0)
    if piece == count or height * width < 16 * layers[-1][1].size:  # each piece transforms the kernels anew
        return _tiled_stack(images, layers)
    pooled = lax.map(lambda some: _tiled_stack(some, layers), images.reshape(-1, piece, *images.shape[1:]))
    return pooled.reshape(count, *pooled.shape[2:])


def _tiled_stack(images: Array, layers: Sequence[Layer]) -> Array:
    _, height, width, _ = images.shape
    kernel, bias = layers[0]
    tiles = _first_conv(images, kernel)
    for kernel, next_bias in layers[1:]:
        tiles = _conv_tiles(_zero_outside(_bias_relu(tiles, bias), height, width), kernel)
        bias = next_bias
    # Bias and ReLU keep the order of values, so they can follow the pool, on a quarter of them.
    return _from_tiles(_bias_relu(_pool(tiles), bias))[:, : height // 2, : width // 2]


def _first_conv(images: Array, kernel: Array) -> Array:
    """From images to the tiles of their convolution. Transforms do not pay for a few channels."""
    if images.shape[-1] > 4:
        return _conv_tiles(_to_tiles(images), kernel)
    return _product(_to_tiles(_patches(images)), kernel.reshape(-1, kernel.shape[-1]))


def _direct(images: Array, kernel: Array) -> Array:
    return _product(_patches(images), kernel.reshape(-1, kernel.shape[-1]))


def _patches(images: Array) -> Array:
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return jnp.concatenate([padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)], -1)


@jax.custom_vjp
def _product(rows: Array, matrix: Array) -> Array:
    return rows @ matrix


def _product_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    rows, matrix = saved
    # JAX's own rule would transpose `grad`, by far the larger operand.
    return grad @ matrix.T, rows.reshape(-1, rows.shape[-1]).T @ grad.reshape(-1, grad.shape[-1])


_product.defvjp(lambda rows, matrix: (rows @ matrix, (rows, matrix)), _product_backward)


def _unfused(function: Callable[..., Array], *arguments: Array) -> Array:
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
    padded = jnp.pad(images, ((0, 0), (0, -height % 4), (0, -width % 4), (0, 0)))
    return _transpose(padded.reshape(count, -(-height // 4), 4, -1, 4, channels), (2, 4, 0, 1, 3, 5))


def _from_tiles(tiles: Array) -> Array:
    side, _, count, rows, columns, channels = tiles.shape
    return _transpose(tiles, (2, 3, 0, 4, 1, 5)).reshape(count, rows * side, columns * side, channels)


def _zero_outside(tiles: Array, height: int, width: int) -> Array:
    """Clear the part of the last tiles that lies outside the image: the next layer reads it as padding."""
    if height % 4 == width % 4 == 0:
        return tiles
    i, j, _, row, column, _ = np.ogrid[:4, :4, :1, : tiles.shape[3], : tiles.shape[4], :1]
    return jnp.where((4 * row + i < height) & (4 * column + j < width), tiles, 0)


def _transform(matrix: np.ndarray, planes: Array) -> Array:
    mixed = jnp.asarray(matrix) @ planes.reshape(matrix.shape[1], -1)
    return mixed.reshape(matrix.shape[0], -1, planes.shape[-1])


@jax.jit
def _with_border(tiles: Array) -> Array:
    """The 6×6 pixels around each tile, as `[36 × tiles, channels]`, with zeros beyond the image."""
    _, _, count, rows, columns, channels = tiles.shape
    total = count * rows * columns
    pixel, tile = jnp.arange(36)[:, None], jnp.arange(total)
    (down, i), (right, j) = divmod(pixel // 6 - 1, 4), divmod(pixel % 6 - 1, 4)
    row, column = tile // columns % rows + down, tile % columns + right
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    source = jnp.where(inside, (4 * i + j) * total + tile + down * columns + right, 0)

    def gather(pixels: Array, source: Array, inside: Array) -> Array:
        return pixels.at[source].get(mode="promise_in_bounds", wrap_negative_indices=False) * inside

    return _unfused(gather, tiles.reshape(-1, channels), source.ravel(), inside.reshape(-1, 1).astype(tiles.dtype))


@jax.custom_vjp
def _conv_tiles(tiles: Array, kernel: Array) -> Array:
    products = _transform(_INPUT, _with_border(tiles)) @ _transform(_KERNEL, kernel)
    return _transform(_OUTPUT, products).reshape(*tiles.shape[:-1], -1)


def _conv_tiles_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # The input's gradient is a convolution of `grad` with the mirrored kernel. The kernel's gradient reuses
    # that transformed `grad`, so only the plain input is saved, not its 2.25 times larger transform.
    tiles, kernel = saved
    mirrored = _KERNEL[:, ::-1]
    spectrum = _transform(_INPUT, _with_border(grad))
    for_tiles = lax.dot_general(spectrum, _transform(mirrored, kernel), (((2,), (2,)), ((0,), (0,))))
    for_kernel = lax.dot_general(_transform(_OUTPUT.T, tiles), spectrum, (((1,), (1,)), ((0,), (0,))))
    return _transform(_OUTPUT, for_tiles).reshape(tiles.shape), _transform(mirrored.T, for_kernel).reshape(kernel.shape)


_conv_tiles.defvjp(lambda tiles, kernel: (_conv_tiles(tiles, kernel), (tiles, kernel)), _conv_tiles_backward)


@jax.custom_vjp
def _bias_relu(values: Array, bias: Array) -> Array:
    return jnp.maximum(values + bias, 0)


def _bias_relu_backward(result: Array, grad: Array) -> tuple[Array, Array]:
    grad = jnp.where(result > 0, grad, 0)
    rows = grad.reshape(-1, grad.shape[-1])
    return grad, (jnp.ones((1, len(rows))) @ rows)[0]  # XLA sums columns faster as a product


_bias_relu.defvjp(lambda values, bias: (_bias_relu(values, bias),) * 2, _bias_relu_backward)


@jax.custom_vjp
def _pool(tiles: Array) -> Array:
    return _pool_forward(tiles)[0]


def _pool_forward(tiles: Array) -> tuple[Array, Any]:
    planes = tiles.reshape(2, 2, 2, 2, -1)
    a, b, c, d = (planes[:, i, :, j] for i in range(2) for j in range(2))
    largest = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    winner = jnp.where(a == largest, 0, jnp.where(b == largest, 1, jnp.where(c == largest, 2, 3)))
    return largest.reshape(2, 2, *tiles.shape[2:]), winner.astype(jnp.int8)


def _pool_backward(winner: Array, grad: Array) -> tuple[Array]:
    won = winner[:, None, :, None] == np.arange(4, dtype=np.int8).reshape(1, 2, 1, 2, 1)
    return (jnp.where(won, grad.reshape(2, 1, 2, 1, -1), 0).reshape(4, 4, *grad.shape[2:]),)


_pool.defvjp(_pool_forward, _pool_backward)
