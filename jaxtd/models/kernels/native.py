"""The CPU's convolutions as JAX functions with gradients. The arithmetic is in cpp/; start at layers.h.

The C++ takes channels in whole vectors, so kernels are padded with zeros here. A stack stores each convolution's
result as it is: gain, shift and ReLU, the two rows of an `activation`, are applied by whatever reads it next.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jaxtd.models.kernels.building import Library
from jaxtd.models.kernels.plain import Affine, Layer

FEW_CHANNELS = 6  # up to here, Winograd's transforms cost more than they save


def conv(library: Library, images: Array, kernel: Array, stride: int = 1) -> Array:
    """A convolution of any odd side, padded by half of that."""
    return _first_conv(library, images, kernel, stride)[..., : kernel.shape[-1]]


def stack(library: Library, images: Array, layers: Sequence[Layer], affine: Affine | None = None) -> Array:
    """Convolution, bias (or `affine`) and ReLU for each layer, then a 2×2 max pool."""

    def activation(number: int, maps: Array) -> Array:
        shift = layers[number][1]
        gain = jnp.ones_like(shift)
        if affine:
            sums, squares = (totals[:, : len(shift)] for totals in _moments(library, maps))
            gain, shift = affine(number, sums, squares, maps.shape[1] * maps.shape[2])
        return padded(library, jnp.stack([gain, shift]), 1)

    maps = _first_conv(library, images, layers[0][0], 1)
    for number, (kernel, _) in enumerate(layers[1:]):
        maps = _winograd(library, maps, padded(library, kernel, 2), activation(number, maps))
    pooled = _pool(library, affine is not None, maps, activation(len(layers) - 1, maps))
    return pooled[..., : layers[-1][0].shape[-1]]


def stack_in_pairs(library: Library, images: Array, layers: Sequence[Layer], affine: Affine) -> Array:
    """`stack`, with two frames side by side where one would leave half of each vector empty.

    NaN in one frame then reaches the other, so this is only for frames that share their statistics anyway.
    """
    if len(images) % 2 or any(2 * len(bias) > library.lanes for _, bias in layers):
        return stack(library, images, layers, affine)

    def apart(pairs: Array) -> Array:
        return jnp.concatenate(jnp.split(pairs, 2, -1))

    def for_both(number: int, sums: Array, squares: Array, pixels: int) -> tuple[Array, Array]:
        gain, shift = affine(number, apart(sums), apart(squares), pixels)
        return jnp.tile(gain, 2), jnp.tile(shift, 2)

    doubled = [(jnp.kron(np.eye(2, dtype=np.float32), kernel), jnp.tile(bias, 2)) for kernel, bias in layers]
    return apart(stack(library, jnp.concatenate(jnp.split(images, 2), -1), doubled, for_both))


def _first_conv(library: Library, images: Array, kernel: Array, stride: int) -> Array:
    if (len(kernel), stride) == (3, 1) and images.shape[-1] > FEW_CHANNELS:
        no_activation = jnp.zeros(0, np.float32)  # an empty NumPy constant crashes JAX 0.11 on several devices
        return _winograd(library, padded(library, images, 1), padded(library, kernel, 2), no_activation)
    return _direct(library, stride, images.astype(jnp.float32), padded(library, kernel, 1))


def padded(library: Library, array: Array, axes: int) -> Array:
    """As float32, with its last `axes` in whole vectors."""
    widths = [(0, -size % library.lanes if n >= array.ndim - axes else 0, 0) for n, size in enumerate(array.shape)]
    return lax.pad(array.astype(jnp.float32), np.float32(0), widths)


def call(
    library: Library, function: str, shapes: Sequence[ShapeDtypeStruct], *arrays: Array | np.ndarray, stride: int = 1
) -> Sequence[Array]:
    return jax.ffi.ffi_call(library.target(function), shapes, vmap_method="sequential")(
        *arrays, stride=np.int64(stride), narrow=library.narrow
    )


def floats(*shape: int) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(shape, np.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _winograd(library: Library, maps: Array, kernel: Array, activation: Array) -> Array:
    return call(library, "winograd", [floats(*maps.shape[:3], kernel.shape[3])], maps, kernel, activation)[0]


def _winograd_backward(library: Library, saved: tuple[Array, ...], grad: Array) -> tuple[Array, ...]:
    return tuple(call(library, "winograd_backward", [floats(*array.shape) for array in saved], *saved, grad))


_winograd.defvjp(lambda library, *arrays: (_winograd(library, *arrays), arrays), _winograd_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _direct(library: Library, stride: int, maps: Array, kernel: Array) -> Array:
    count, height, width, _ = maps.shape
    shape = floats(count, -(-height // stride), -(-width // stride), kernel.shape[3])
    return call(library, "direct", [shape], maps, kernel, stride=stride)[0]


def _direct_backward(library: Library, stride: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    maps, kernel = saved
    side = len(kernel)
    # Each tap sends a share of the gradient to every `stride`th pixel. A first layer needs none of this.
    shares = jnp.einsum("nyxo,abio->abnyxi", grad, kernel)
    for_maps = jnp.zeros_like(maps)
    for taps in np.ndindex(side, side):
        spans = zip(taps, maps.shape[1:3], grad.shape[1:3])
        widths = [
            (tap - side // 2, size - 1 - (out - 1) * stride - tap + side // 2, stride - 1) for tap, size, out in spans
        ]
        for_maps += lax.pad(shares[taps], np.float32(0), [(0, 0, 0), *widths, (0, 0, 0)])
    return for_maps, call(library, "direct_backward", [floats(*kernel.shape)], maps, grad, stride=stride)[0]


_direct.defvjp(lambda library, stride, *arrays: (_direct(library, stride, *arrays), arrays), _direct_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _pool(library: Library, has_gain: bool, maps: Array, activation: Array) -> Array:
    return _pool_forward(library, has_gain, maps, activation)[0]


def _pool_forward(library: Library, has_gain: bool, maps: Array, activation: Array) -> tuple[Array, tuple[Array, ...]]:
    count, height, width, channels = maps.shape
    shapes = [ShapeDtypeStruct((count, height // 2, width // 2, channels), kind) for kind in (np.float32, np.uint8)]
    pooled, winners = call(library, "pool", shapes, maps, activation)
    # Only a gain's gradient needs the maps. Otherwise their size is enough, and their memory is free at once.
    return pooled, (maps if has_gain else jnp.zeros((0, height, width, channels), np.float32), activation, winners)


def _pool_backward(library: Library, has_gain: bool, saved: tuple[Array, ...], grad: Array) -> tuple[Array, ...]:
    maps, activation, _ = saved
    shapes = [floats(len(grad), *maps.shape[1:]), floats(*activation.shape)]
    return tuple(call(library, "pool_backward", shapes, *saved, grad))


_pool.defvjp(_pool_forward, _pool_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _moments(library: Library, maps: Array) -> tuple[Array, ...]:
    return tuple(call(library, "moments", [floats(len(maps), maps.shape[3])] * 2, maps))


def _moments_backward(library: Library, maps: Array, grads: tuple[Array, ...]) -> tuple[Array]:
    for_sums, for_squares = (grad[:, None, None] for grad in grads)
    return (for_sums + 2 * for_squares * maps,)


_moments.defvjp(lambda library, maps: (_moments(library, maps), maps), _moments_backward)
