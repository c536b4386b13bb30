"""An imported network's layers that act on the last axis, in its encoder or around its cell."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtd.config.layers import Activation, BatchNorm, ChannelLayer, Dense, Rescale
from jaxtd.models import initializers
from jaxtd.models.kernels.batch_norm import MaskedBatchNorm, batch_statistics, moments

ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "linear": lambda x: x,
    "relu": nn.relu,
    "relu6": nn.relu6,
    "leaky_relu": nn.leaky_relu,
    "elu": nn.elu,
    "selu": nn.selu,
    "gelu": functools.partial(nn.gelu, approximate=False),
    "silu": nn.silu,
    "hard_silu": nn.hard_silu,
    "mish": jax.nn.mish,
    "softplus": nn.softplus,
    "softsign": nn.soft_sign,
    "tanh": jnp.tanh,
    "sigmoid": nn.sigmoid,
    "hard_sigmoid": nn.hard_sigmoid,
    "keras2_hard_sigmoid": lambda x: jnp.clip(0.2 * x + 0.5, 0, 1),
}
WITH_ALPHA = ("leaky_relu", "elu")


class KerasBatchNorm(MaskedBatchNorm):
    """With a layer's own epsilon and momentum, for values whose first axes are those of the mask."""

    layer: BatchNorm

    def __call__(self, values: Array, mask: Array) -> Array:
        norm = self.read(values.shape[-1])
        mean = norm.mean
        var = norm.var
        if self.axes:
            rows = values.reshape(mask.size, -1, values.shape[-1])
            mean, var, _ = batch_statistics(*moments(rows), mask.ravel(), self.axes)
            rate = 1 - self.layer.momentum
            self.keep(norm._replace(mean=norm.mean + rate * (mean - norm.mean), var=norm.var + rate * (var - norm.var)))
        gain = norm.scale * lax.rsqrt(var + self.layer.epsilon)
        return ((values.astype(jnp.float32) - mean) * gain + norm.bias).astype(values.dtype)


def apply(layer: ChannelLayer, name: str, values: Array, mask: Array, axes: tuple[str, ...]) -> Array:
    """Inside a compact module. `axes` are those to share batch statistics over, and empty outside training."""
    match layer:
        case Dense(units):
            return initializers.Dense(units, dtype=values.dtype, name=name)(values)
        case BatchNorm():
            return KerasBatchNorm(axes, layer, name=name)(values, mask)
        case Rescale(scale, offset):
            return (values * jnp.array(scale) + jnp.array(offset)).astype(values.dtype)
        case Activation(function, alpha, ceiling):
            values = ACTIVATIONS[function](values, alpha) if function in WITH_ALPHA else ACTIVATIONS[function](values)
            return values if ceiling is None else jnp.minimum(values, ceiling)
