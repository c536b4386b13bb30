"""Convolutions as XLA computes them: on accelerators, and in exports."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.models.kernels.batch_norm import moments
from jaxtd.models.kernels.pooling import max_pool

Layer = tuple[Array, Array]  # kernel [3, 3, in, out] and bias [out]
# From a layer's number, sums and sums of squares as [images, channels], and the pixels in each, to gain and shift.
Affine = Callable[[int, Array, Array, int], tuple[Array, Array]]


def plain_conv(images: Array, kernel: Array, stride: int = 1) -> Array:
    """A kernel with one input is depthwise."""
    return lax.conv_general_dilated(
        images,
        kernel.astype(images.dtype),
        (stride, stride),
        padding=[(len(kernel) // 2, len(kernel) // 2)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=images.shape[-1] // kernel.shape[2],
    )


def plain_stack(images: Array, layers: Sequence[Layer], affine: Affine | None = None) -> Array:
    for number, (kernel, bias) in enumerate(layers):
        maps = plain_conv(images, kernel)
        is_last = number == len(layers) - 1
        if affine:
            gain, shift = affine(number, *moments(maps))
            maps = (maps.astype(jnp.float32) * gain + shift).astype(maps.dtype)
            images = relu(max_pool(maps) if is_last else maps)
        else:
            # Bias and ReLU keep the order of values, so they can follow the pool, on a quarter of the pixels.
            images = relu(add_bias(max_pool(maps) if is_last else maps, bias))
    return images


@jax.custom_jvp
def relu(maps: Array) -> Array:
    """Its gradient needs only its output, which the next convolution keeps anyway."""
    return jnp.maximum(maps, 0)


# XLA would turn `output > 0` into a test of the input, keep both, and leave ReLU out of cuDNN's convolution.
relu.defjvps(lambda tangent, output, _: jnp.where(output == 0, 0, tangent))


@jax.custom_jvp
def add_bias(maps: Array, bias: Array) -> Array:
    """In the type of `maps`, with the bias's gradient summed in float32: a half type would round it, or overflow."""
    return maps + bias.astype(maps.dtype)


add_bias.defjvps(
    lambda tangent, *_: tangent,
    lambda tangent, output, *_: jnp.broadcast_to(tangent, output.shape).astype(output.dtype),
)
