"""ResNet-18 and ResNet-50, padded and strided as in torchvision and timm so that their weights fit."""

import functools

import flax.linen as nn
from jax import Array

from jaxtd.models.encoders.base import Encoder, EncoderEntry, Kernel
from jaxtd.models.kernels import convolution
from jaxtd.models.kernels.batch_norm import MaskedBatchNorm
from jaxtd.models.kernels.plain import add_bias, relu
from jaxtd.models.kernels.pooling import max_pool


def _conv_norm(
    maps: Array, mask: Array, name: str, features: int, side: int, stride: int, axes: tuple[str, ...]
) -> Array:
    kernel = Kernel(features, side, name=f"conv{name}")(maps.shape[-1])
    return MaskedBatchNorm(axes, name=f"norm{name}")(convolution.conv(maps, kernel, stride), mask)


class Stem(nn.Module):
    features: int
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        # ReLU keeps the order of values, so it can follow the pool, on a quarter of the pixels.
        if self.axes:
            return relu(max_pool(_conv_norm(maps, mask, "1", self.features, 7, 2, self.axes), side=3, padding=1))
        # So can the shift of a norm with fixed statistics, once its gain is in the kernel.
        kernel = Kernel(self.features, 7, name="conv1")(maps.shape[-1])
        norm = MaskedBatchNorm((), name="norm1").read(self.features)
        gain, shift = norm.affine(norm.mean, norm.var)
        return relu(add_bias(max_pool(convolution.conv(maps, kernel * gain, 2), side=3, padding=1), shift))


class Stage(nn.Module):
    features: int
    units: int
    stride: int
    bottleneck: bool
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        for unit in range(self.units):
            stride, inner = self.stride if unit == 0 else 1, self.features
            basic = [(inner, 3, stride), (inner, 3, 1)]
            layers = [(inner, 1, 1), (inner, 3, stride), (4 * inner, 1, 1)] if self.bottleneck else basic
            shortcut = maps
            for n, layer in enumerate(layers, 1):
                maps = _conv_norm(relu(maps) if n > 1 else maps, mask, f"{unit}_{n}", *layer, self.axes)
            if stride != 1 or shortcut.shape[-1] != maps.shape[-1]:
                shortcut = _conv_norm(shortcut, mask, f"{unit}_skip", maps.shape[-1], 1, stride, self.axes)
            maps = relu(maps + shortcut)
        return maps


class ResNet(Encoder):
    units: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False

    def stride(self) -> int:
        return 32

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        maps = self.block(Stem, 1, self.channels(64))(maps, mask)
        for n, units in enumerate(self.units):
            stage = self.block(Stage, n + 2, self.channels(64 << n), units, 2 if n else 1, self.bottleneck)
            maps = stage(maps, mask)
        return maps


def _torch_layer(block: int, layer: str) -> str:
    kind = "bn" if layer.startswith("norm") else "conv"
    if block == 1:
        return f"{kind}1"
    unit, part = layer[4:].split("_")
    inner = f"downsample.{1 if kind == 'bn' else 0}" if part == "skip" else f"{kind}{part}"
    return f"layer{block - 1}.{unit}.{inner}"


RESNET18 = EncoderEntry(ResNet, _torch_layer)
RESNET50 = EncoderEntry(functools.partial(ResNet, units=(3, 4, 6, 3), bottleneck=True), _torch_layer)
