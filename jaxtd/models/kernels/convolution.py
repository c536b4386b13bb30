"""Convolutions by the fastest route: `native` on the CPU, and `plain` on accelerators and in exports.

They are for use under `TimeDistributed`: see `over_all_frames`. With `narrow`, the CPU may multiply in integers.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Concatenate, TypeVar

import jax
from jax import Array, lax

from jaxtd.models.kernels import building, native
from jaxtd.models.kernels.batch_norm import Norm, batch_statistics
from jaxtd.models.kernels.plain import Layer, plain_conv, plain_stack
from jaxtd.models.time_distributed import TIME, over_all_frames

Route = Callable[..., Array]
Weights = TypeVar("Weights")
Shared = TypeVar("Shared")


def conv(images: Array, kernel: Array, stride: int = 1, narrow: bool = False) -> Array:
    """Of `[images, height, width, channels]`, padded by half of the kernel's odd side, in the type of `images`."""

    def run(route: Route, frames: tuple[Array, ...], kernel: Array) -> tuple[Array, None]:
        return route(*frames, kernel, stride), None

    return _by_platform(run, native.conv, plain_conv, (images,), kernel, narrow)[0]


def stack(images: Array, layers: Sequence[Layer], narrow: bool = False) -> Array:
    """3×3 convolution, bias and ReLU for each layer, then a 2×2 max pool."""

    def run(route: Route, frames: tuple[Array, ...], layers: Sequence[Layer]) -> tuple[Array, None]:
        return route(*frames, layers), None

    return _by_platform(run, native.stack, plain_stack, (images,), layers, narrow)[0]


def normalised_stack(
    images: Array,
    mask: Array,
    layers: Sequence[Layer],
    norms: Sequence[Norm],
    axes: tuple[str, ...],
    narrow: bool = False,
) -> tuple[Array, list[Norm]]:
    """`stack` with batch norm before each ReLU, as `MaskedBatchNorm` does it. Also returns the updated norms."""
    devices = tuple(axis for axis in axes if axis != TIME) if axes else None  # time is folded into the batch

    def run(
        route: Route, frames: tuple[Array, ...], weights: tuple[Sequence[Layer], Sequence[Norm]]
    ) -> tuple[Array, list[Norm]]:
        images, mask = frames
        layers = weights[0]
        norms = list(weights[1])

        def affine(number: int, sums: Array, squares: Array, pixels: int) -> tuple[Array, Array]:
            bias = layers[number][1]
            if devices is None:
                return norms[number].affine(norms[number].mean - bias, norms[number].var)
            mean, var, count = batch_statistics(sums, squares, pixels, mask, devices)
            norms[number] = norms[number].updated(mean + bias, var, count)
            return norms[number].affine(mean, var)

        return route(images, layers, affine), norms

    tuned = native.stack_in_pairs if axes else native.stack
    return _by_platform(run, tuned, plain_stack, (images, mask), (layers, norms), narrow)


def _by_platform(
    run: Callable[[Route, tuple[Array, ...], Weights], tuple[Array, Shared]],
    tuned: Callable[Concatenate[building.Library, ...], Array],
    plain: Route,
    frames: tuple[Array, ...],
    weights: Weights,
    narrow: bool,
) -> tuple[Array, Shared]:
    """`run(route, frames, weights)`, which gives maps and something that all frames share."""
    if any(map(jax.export.is_symbolic_dim, frames[0].shape)):  # an export
        return run(plain, frames, weights)
    library = building.library(narrow) if jax.default_backend() == "cpu" else None
    if library is None:
        return over_all_frames(functools.partial(run, plain), frames, weights)

    def on_cpu(images: Array, *rest: object) -> Array:
        # Maps stay in float32, since the transforms need the digits.
        return tuned(library, images, *rest).astype(images.dtype)

    def choose(frames: tuple[Array, ...], weights: Weights) -> tuple[Array, Shared]:
        # Decided when lowering, so a program made here for a GPU gets the GPU's route.
        routes = {"cpu": functools.partial(run, on_cpu), "default": functools.partial(run, plain)}
        return lax.platform_dependent(frames, weights, **routes)

    return over_all_frames(choose, frames, weights)
