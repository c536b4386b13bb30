"""VGG16's convolutions, with or without batch norm."""

import flax.linen as nn
from jax import Array

from jaxtd.models import convolution
from jaxtd.models.layers import BiasedKernel, Encoder, MaskedBatchNorm

VGG16 = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class Group(nn.Module):
    """Convolutions with ReLU, then a max pool."""

    channels: tuple[int, ...]
    batch_norm: bool
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, real: Array) -> Array:
        shapes = zip((maps.shape[-1], *self.channels), self.channels)
        layers = [BiasedKernel(out, name=f"conv{n}")(inputs) for n, (inputs, out) in enumerate(shapes, 1)]
        if not self.batch_norm:
            return convolution.stack(maps, layers)
        for n, (kernel, bias) in enumerate(layers, 1):
            maps = convolution.conv(maps, kernel) + bias.astype(maps.dtype)
            maps = nn.relu(MaskedBatchNorm(self.axes, name=f"norm{n}")(maps, real))
        return nn.max_pool(maps, (2, 2), (2, 2))


class VGG(Encoder):
    batch_norm: bool = False
    groups: tuple[tuple[int, ...], ...] = VGG16

    @nn.compact
    def __call__(self, maps: Array, real: Array) -> Array:
        for number, group in enumerate(self.groups, 1):
            maps = self.block(Group, number, tuple(map(self.channels, group)), self.batch_norm)(maps, real)
        return maps
