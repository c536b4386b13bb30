"""3×3 convolutions by the fastest route: XLA's own on accelerators, `winograd` on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.models import winograd
from jaxtd.models.time_distributed import over_all_frames


def conv(images: Array, kernel: Array) -> Array:
    """Same-padded convolution of `[images, height, width, channels]`, in the type of `images`."""
    return _by_platform(winograd.conv, plain_conv, images, kernel)


def stack(images: Array, layers: Sequence[winograd.Layer]) -> Array:
    """Convolution, bias and ReLU for each layer, then a 2×2 max pool."""
    return _by_platform(winograd.stack, plain_stack, images, layers)


def plain_conv(images: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(images, kernel.astype(images.dtype), (1, 1), "SAME", dimension_numbers=layout)


def plain_stack(images: Array, layers: Sequence[winograd.Layer]) -> Array:
    for kernel, bias in layers:
        images = nn.relu(plain_conv(images, kernel) + bias.astype(images.dtype))
    return nn.max_pool(images, (2, 2), (2, 2))


def _by_platform(tuned: Callable[..., Array], plain: Callable[..., Array], images: Array, weights: Any) -> Array:
    if jax.export.is_symbolic_dim(images.shape[0]):  # an export with a free batch size
        return plain(images, weights)

    def on_cpu(images: Array, weights: Any) -> Array:
        # The transforms need float32's digits, and CPUs compute half types no faster.
        return tuned(images.astype(jnp.float32), weights).astype(images.dtype)

    def choose(images: Array, weights: Any) -> Array:
        # Decided when lowering, so a program made here for a GPU gets the GPU's route.
        return lax.platform_dependent(images, weights, cpu=on_cpu, default=plain)

    return over_all_frames(choose, images, weights)
