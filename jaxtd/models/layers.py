"""The weights and the normalisation that the built-in encoders share."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax


class Kernel(nn.Module):
    """A convolution's weights. He initialisation keeps the signal's size through a deep stack of ReLUs."""

    features: int
    side: int = 3

    @nn.compact
    def __call__(self, inputs: int) -> Array:
        shape = (self.side, self.side, inputs, self.features)
        return self.param("kernel", nn.initializers.variance_scaling(2, "fan_in", "normal"), shape)


class BiasedKernel(Kernel):
    @nn.compact
    def __call__(self, inputs: int) -> tuple[Array, Array]:  # type: ignore[override]
        # With a bias of 0, a blank patch would sit on ReLU's kink, where rounding decides the gradient.
        return super().__call__(inputs), self.param("bias", nn.initializers.constant(0.01), (self.features,))


class MaskedBatchNorm(nn.Module):
    """Batch norm over the real frames of all `axes`; with no axes, it applies its running statistics.

    `nn.BatchNorm` averages each frame's mean, which weighs frames wrongly under a mask and is NaN for a frame
    that is padding in every clip. Totals and counts are summed here instead.
    """

    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, real: Array) -> Array:
        channels = maps.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, (channels,))
        running_var = self.variable("batch_stats", "var", jnp.ones, (channels,))
        values = maps.astype(jnp.float32)
        mean, var = running_mean.value, running_var.value
        if self.axes:
            weight = real.astype(jnp.float32)
            rows = values.reshape(len(values), -1, channels)
            totals = (weight @ rows.sum(1), weight @ jnp.square(rows).sum(1), weight.sum() * rows.shape[1])
            total, squares, count = lax.psum(totals, self.axes)
            count = jnp.maximum(count, 1)
            mean = total / count
            var = jnp.maximum(squares / count - mean**2, 0)
            running_mean.value = 0.9 * running_mean.value + 0.1 * mean
            running_var.value = 0.9 * running_var.value + 0.1 * var * count / jnp.maximum(count - 1, 1)
        gain = scale * lax.rsqrt(var + 1e-5)
        return (values * gain + (bias - mean * gain)).astype(maps.dtype)


class Encoder(nn.Module):
    """Blocks named `block1` to `block5`, from `[batch, height, width, 3]` and which frames are real to maps."""

    width: float = 1.0
    axes: tuple[str, ...] = ()  # to share batch statistics over; empty outside training
    frozen: int = 0  # blocks whose batch norm keeps its running statistics
    remat: bool = False

    def channels(self, full: int) -> int:
        return max(1, round(full * self.width))

    def block(self, kind: type[nn.Module], number: int, *fields: object) -> nn.Module:
        axes = self.axes if number > self.frozen else ()
        return (nn.remat(kind) if self.remat else kind)(*fields, axes, name=f"block{number}")  # type: ignore
