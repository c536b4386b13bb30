"""A whole encoder in one native call, where no gradient is wanted. cpp/frozen.cc runs it."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.models.kernels import native
from jaxtd.models.kernels.building import Library

NONLINEARITIES = (None, "relu", "hard_swish", "hard_sigmoid")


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


def run(library: Library, images: Array, units: Sequence[Sequence[Layer]]) -> Array:
    table, arrays, (count, height, width, _) = [], list[Array](), images.shape
    for place, layer in (pair for unit in units for pair in enumerate(unit)):
        kind = layer.role, layer.stride, layer.depthwise, layer.pooled, NONLINEARITIES.index(layer.nonlinearity)
        table.append((place == 0, *kind))
        kernel = native.padded(library, layer.kernel, 1 if layer.depthwise or not arrays else 2)
        arrays += [kernel, native.padded(library, jnp.stack([layer.gain, layer.shift]), 1)]
        if layer.role in (Role.PLAIN, Role.RESIDUAL):
            height, width = (-(-side // (layer.stride << layer.pooled)) for side in (height, width))
    shape = native.floats(count, height, width, kernel.shape[-1])
    (maps,) = native.call(library, "frozen", [shape], images.astype(jnp.float32), np.array(table, np.int32), *arrays)
    return maps[..., : layer.kernel.shape[-1]].astype(images.dtype)
