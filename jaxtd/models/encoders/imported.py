"""The layers that an imported network applies to each frame."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.config.layers import Conv, FrameLayer, GlobalPool, Pad, Pool, blocks, named
from jaxtd.errors import JaxtdError
from jaxtd.models import channel_layers
from jaxtd.models.encoders.base import Encoder, EncoderEntry
from jaxtd.models.kernels import convolution
from jaxtd.models.kernels.plain import add_bias
from jaxtd.models.kernels.pooling import max_pool


class Convolution(nn.Module):
    layer: Conv

    @nn.compact
    def __call__(self, maps: Array) -> Array:
        layer = self.layer
        shape = (*layer.window, maps.shape[-1] // layer.groups, layer.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        if layer == Conv(layer.features, (3, 3)):
            maps = convolution.conv(maps, kernel)
        else:
            maps = lax.conv_general_dilated(
                maps,
                kernel.astype(maps.dtype),
                layer.strides,
                layer.padding.upper(),
                rhs_dilation=layer.dilation,
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
                feature_group_count=layer.groups,
            )
        return add_bias(maps, self.param("bias", nn.initializers.zeros, (layer.features,)))


def _pool(layer: Pool, maps: Array) -> Array:
    if layer == Pool("max", (2, 2), (2, 2)):
        return max_pool(maps)
    window = layer.window, layer.strides, layer.padding.upper()
    if layer.reduction == "max":
        return nn.max_pool(maps, *window)
    return nn.avg_pool(maps, *window, count_include_pad=False).astype(maps.dtype)


class Block(nn.Module):
    layers: tuple[FrameLayer, ...]
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        for name, layer in named(self.layers, "layer"):
            match layer:
                case Conv():
                    maps = Convolution(layer, name=name)(maps)
                case Pool():
                    maps = _pool(layer, maps)
                case GlobalPool(reduction):
                    maps = (jnp.max if reduction == "max" else jnp.mean)(maps, (1, 2), keepdims=True)
                case Pad(rows, columns):
                    maps = lax.pad(maps, np.zeros((), maps.dtype), [(0, 0, 0), (*rows, 0), (*columns, 0), (0, 0, 0)])
                case _:
                    maps = channel_layers.apply(layer, name, maps, mask, self.axes)
            if 0 in maps.shape[1:]:
                raise JaxtdError(f"The frames are too small for the imported layer {layer}. Raise data.size.")
        return maps


class Imported(Encoder):
    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        if not self.layout.frame:
            raise JaxtdError("model.encoder is imported, but there are no such layers. Give --init an imported run.")
        if self.width != 1:
            raise JaxtdError("An imported encoder has the channels that it was saved with. Leave model.width at 1.")
        for number, layers in enumerate(blocks(self.layout.frame), 1):
            maps = self.block(Block, number, layers)(maps, mask)
        return maps


ENTRY = EncoderEntry(Imported)
