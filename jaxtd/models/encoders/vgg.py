"""VGG16's convolutions, with or without batch norm."""

import functools

import flax.linen as nn
from jax import Array

from jaxtd.models.encoders.base import BiasedKernel, Encoder, EncoderEntry
from jaxtd.models.kernels import building, convolution
from jaxtd.models.kernels.batch_norm import MaskedBatchNorm

VGG16 = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class Group(nn.Module):
    """Convolutions with ReLU, then a max pool."""

    channels: tuple[int, ...]
    batch_norm: bool
    narrow: bool
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        shapes = zip((maps.shape[-1], *self.channels), self.channels)
        layers = [BiasedKernel(out, name=f"conv{n}")(inputs) for n, (inputs, out) in enumerate(shapes, 1)]
        if not self.batch_norm:
            return convolution.stack(maps, layers, self.narrow)
        modules = [MaskedBatchNorm(self.axes, name=f"norm{n + 1}") for n in range(len(layers))]
        norms = [module.read(out) for module, out in zip(modules, self.channels)]
        maps, norms = convolution.normalised_stack(maps, mask, layers, norms, self.axes, self.narrow)
        for module, norm in zip(modules, norms):
            module.keep(norm)
        return maps


class VGG(Encoder):
    batch_norm: bool = False

    def smallest_frame(self) -> int:
        return 2 ** len(self.layout.groups or VGG16)

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        for number, group in enumerate(self.layout.groups or VGG16, 1):
            maps = self.block(Group, number, tuple(map(self.channels, group)), self.batch_norm, self.narrow)(maps, mask)
        return maps


def _torch_layer(modules_each: int, block: int, layer: str) -> str:
    """`features` is a flat list of convolution, (batch norm,) ReLU, with a pool after each group."""
    convolutions = sum(map(len, VGG16[: block - 1])) + int(layer[4:]) - 1
    return f"features.{convolutions * modules_each + block - 1 + layer.startswith('norm')}"


PLAIN = EncoderEntry(VGG, functools.partial(_torch_layer, 2), reads_keras_vgg=True, cpu_precision=building.precision)
WITH_BATCH_NORM = EncoderEntry(
    functools.partial(VGG, batch_norm=True), functools.partial(_torch_layer, 3), cpu_precision=building.precision
)
