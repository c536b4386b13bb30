"""A whole encoder in one native call, where no gradient is wanted. cpp/frozen.cc runs it."""

import enum
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.models.kernels import native
from jaxtd.models.kernels.building import Library

NONLINEARITIES = (None, "relu", "hard_swish", "hard_sigmoid")
PACKED = "packed"  # the collection of variables that holds what `pack` gave
Size = tuple[int, ...]  # height and width


class Role(enum.IntEnum):
    """Of a layer within its unit, whose input is also its shortcut."""

    PLAIN = 0
    PROJECTION = 1  # changes the shortcut, and leaves the maps alone
    RESIDUAL = 2  # adds the shortcut before its nonlinearity
    SQUEEZE = 3  # takes each channel's mean
    EXCITE = 4  # takes the squeeze's result, and multiplies the maps by its own


class Layer(NamedTuple):
    """nonlinearity(convolution × gain + shift)"""

    kernel: Array
    gain: Array
    shift: Array
    nonlinearity: str | None
    role: Role = Role.PLAIN
    stride: int = 1
    depthwise: bool = False
    pooled: bool = False  # by a 3×3 max pool with a stride of 2

    def kind(self) -> tuple[int, ...]:
        return self.role, self.stride, self.depthwise, self.pooled, NONLINEARITIES.index(self.nonlinearity)

    def result_size(self, size: Size) -> Size:
        """Of the maps that go on to the next layer."""
        stride = self.stride << self.pooled if self.role in (Role.PLAIN, Role.RESIDUAL) else 1
        return tuple(-(-side // stride) for side in size)


Units = Sequence[Sequence[Layer]]


def pack(library: Library, shape: tuple[int, ...], units: Units) -> dict[str, Array]:
    """The kernels as the products read them, for images of that shape, by the layer's number. Not all gain by it."""
    packed = {}
    for number, (layer, kernel, (height, width)) in enumerate(_laid_out(library, shape, units)):
        side, _, inputs, outputs = kernel.shape
        size = library.code.packed_size(height, width, inputs, outputs, side, layer.stride, library.narrow)
        if size and not (layer.depthwise or layer.pooled):
            maps = jnp.zeros((1, height, width, inputs), jnp.float32)
            (packed[str(number)],) = native.call(
                library, "pack", [native.floats(size)], maps, kernel, stride=layer.stride
            )
    return packed


def run(library: Library, images: Array, units: Units, packed: Mapping[str, Array] | None = None) -> Array:
    """What is not among the kernels that `pack` gave is packed anew in each call."""
    table = [(place == 0, *layer.kind()) for unit in units for place, layer in enumerate(unit)]
    arrays = []
    for number, (layer, kernel, size) in enumerate(_laid_out(library, images.shape, units)):
        affine = native.padded(library, jnp.stack([layer.gain, layer.shift]), 1)
        arrays += [kernel, affine, (packed or {}).get(str(number), jnp.zeros(0, jnp.float32))]
        shape = native.floats(len(images), *layer.result_size(size), kernel.shape[-1])
    (maps,) = native.call(library, "frozen", [shape], images.astype(jnp.float32), np.array(table, np.int32), *arrays)
    return maps[..., : layer.kernel.shape[-1]].astype(images.dtype)


def _laid_out(library: Library, shape: tuple[int, ...], units: Units) -> Iterator[tuple[Layer, Array, Size]]:
    """Each layer, its kernel in whole vectors, and the size of the maps that reach it."""
    size = shape[1:3]
    for number, layer in enumerate(itertools.chain.from_iterable(units)):
        yield layer, native.padded(library, layer.kernel, 1 if layer.depthwise or number == 0 else 2), size
        size = layer.result_size(size)
