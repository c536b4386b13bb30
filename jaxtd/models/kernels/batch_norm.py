"""Batch norm that is shared across frames and devices, and ignores padding."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.models import initializers


class Norm(NamedTuple):
    """One layer's weights and running statistics."""

    scale: Array
    bias: Array
    mean: Array
    var: Array

    def affine(self, mean: Array, var: Array) -> tuple[Array, Array]:
        """The gain and shift for values with these statistics."""
        gain = self.scale * lax.rsqrt(var + 1e-5)
        return gain, self.bias - mean * gain

    def updated(self, mean: Array, var: Array, count: Array) -> "Norm":
        unbiased = var * count / jnp.maximum(count - 1, 1)
        return self._replace(mean=0.9 * self.mean + 0.1 * mean, var=0.9 * self.var + 0.1 * unbiased)


def moments(maps: Array) -> tuple[Array, Array, int]:
    """Sums and sums of squares as `[images, channels]`, and the number of pixels in each."""
    rows = maps.astype(jnp.float32).reshape(maps.shape[0], -1, maps.shape[-1])
    return rows.sum(1), jnp.square(rows).sum(1), rows.shape[1]


def batch_statistics(
    sums: Array, squares: Array, pixels: int, mask: Array, axes: tuple[str, ...]
) -> tuple[Array, Array, Array]:
    """Mean, variance and count over the real images of all `axes`.

    `nn.BatchNorm` averages each frame's mean, which weighs frames wrongly under a mask and is NaN for a frame
    that is padding in every clip. Totals and counts are summed here instead.
    """
    weight = mask.astype(jnp.float32)[:, None]
    total, squares, count = lax.psum(((weight * sums).sum(0), (weight * squares).sum(0), weight.sum() * pixels), axes)
    count = jnp.maximum(count, 1)
    mean = total / count
    return mean, jnp.maximum(squares / count - mean**2, 0), count


class MaskedBatchNorm(nn.Module):
    """Batch norm over the real frames of all `axes`; with no axes, it applies its running statistics."""

    axes: tuple[str, ...]

    def __call__(self, maps: Array, mask: Array) -> Array:
        norm = self.read(maps.shape[-1])
        mean = norm.mean
        var = norm.var
        if self.axes:
            mean, var, count = batch_statistics(*moments(maps), mask, self.axes)
            self.keep(norm.updated(mean, var, count))
        gain, shift = norm.affine(mean, var)
        return (maps.astype(jnp.float32) * gain + shift).astype(maps.dtype)

    @nn.compact
    def read(self, channels: int) -> Norm:
        return Norm(
            self.param("scale", initializers.ones, (channels,)),
            self.param("bias", initializers.zeros, (channels,)),
            self.variable("batch_stats", "mean", initializers.zeros, None, (channels,)).value,
            self.variable("batch_stats", "var", initializers.ones, None, (channels,)).value,
        )

    def keep(self, norm: Norm) -> None:
        if self.axes:
            self.put_variable("batch_stats", "mean", norm.mean)
            self.put_variable("batch_stats", "var", norm.var)
