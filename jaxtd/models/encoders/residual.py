"""Encoders that are a list of residual units. Flax runs the list layer by layer, and the CPU's kernels all at once."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from flax.typing import VariableDict
from jax import Array

from jaxtd.models.encoders.base import BiasedKernel, Encoder, Kernel
from jaxtd.models.kernels import building, convolution, frozen
from jaxtd.models.kernels.batch_norm import MaskedBatchNorm, Norm
from jaxtd.models.kernels.frozen import Role
from jaxtd.models.kernels.plain import add_bias, plain_conv, relu
from jaxtd.models.kernels.pooling import max_pool
from jaxtd.models.time_distributed import over_all_frames


class Conv(NamedTuple):
    """A convolution and its batch norm."""

    name: str
    features: int
    side: int = 1
    stride: int = 1
    nonlinearity: str | None = "relu"
    depthwise: bool = False
    pooled: bool = False  # by a 3×3 max pool with a stride of 2
    squeeze: int = 0  # the hidden size of a squeeze and excitation that follows


class Unit(NamedTuple):
    layers: tuple[Conv, ...]
    residual: bool = False  # its input is added before the last nonlinearity
    projection: Conv | None = None  # that the input goes through for that


def _hard_sigmoid(values: Array) -> Array:
    return jnp.minimum(jnp.maximum(values / 6 + 0.5, 0), 1)


_NONLINEARITIES: dict[str | None, Callable[[Array], Array]] = {
    None: lambda values: values,
    "relu": relu,
    "hard_swish": lambda values: values * _hard_sigmoid(values),
}


class Block(nn.Module):
    units: tuple[Unit, ...]
    narrow: bool
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        for layers, residual, projection in self.units:
            shortcut = maps
            for layer in layers:
                maps = self._normalised(layer, maps, mask)
                if residual and layer is layers[-1]:
                    maps += self._normalised(projection, shortcut, mask) if projection else shortcut
                maps = _NONLINEARITIES[layer.nonlinearity](maps)
                maps = self._excited(layer, maps) if layer.squeeze else maps
        return maps

    @nn.nowrap
    def _normalised(self, layer: Conv, maps: Array, mask: Array) -> Array:
        kernel = Kernel(layer.features, layer.side, name=f"conv{layer.name}")(1 if layer.depthwise else maps.shape[-1])
        conv = plain_conv if layer.depthwise else functools.partial(convolution.conv, narrow=self.narrow)
        norm = MaskedBatchNorm(self.axes, name=f"norm{layer.name}")
        if self.axes or not layer.pooled:
            maps = norm(conv(maps, kernel, layer.stride), mask)
            # ReLU keeps the order of values, so it can follow the pool, on a quarter of the pixels.
            return max_pool(maps, side=3, padding=1) if layer.pooled else maps
        # So can the shift of a norm with fixed statistics, once its gain is in the kernel.
        fixed = norm.read(layer.features)
        gain, shift = fixed.affine(fixed.mean, fixed.var)
        return add_bias(max_pool(conv(maps, kernel * gain, layer.stride), side=3, padding=1), shift)

    @nn.nowrap
    def _excited(self, layer: Conv, maps: Array) -> Array:
        def dense(name: str, values: Array, features: int) -> Array:
            kernel, bias = BiasedKernel(features, 1, name=name + layer.name)(values.shape[-1])
            return values @ kernel.reshape(-1, features) + bias

        hidden = relu(dense("squeeze", maps.astype(jnp.float32).mean((1, 2)), layer.squeeze))
        gates = _hard_sigmoid(dense("excite", hidden, layer.features))
        return maps * gates[:, None, None].astype(maps.dtype)


class ResidualEncoder(Encoder):
    def blocks(self) -> list[tuple[Unit, ...]]:
        raise NotImplementedError

    def stride(self) -> int:
        return 32

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        if self.fused and (library := building.library(self.narrow)):
            if self.is_mutable_collection(frozen.PACKED):  # The caller wants only those.
                packed = frozen.pack(library, maps.shape, frozen_units(self.blocks(), self.variables))
                self.put_variable(frozen.PACKED, "kernels", packed)
                return maps

            def run(frames: tuple[Array, ...], variables: VariableDict) -> tuple[Array, None]:
                packed = variables.get(frozen.PACKED, {}).get("kernels")
                return frozen.run(library, frames[0], frozen_units(self.blocks(), variables), packed), None

            return over_all_frames(run, (maps,), self.variables)[0]
        for number, units in enumerate(self.blocks(), 1):
            maps = self.block(Block, number, units, self.narrow)(maps, mask)
        return maps


def frozen_units(blocks: list[tuple[Unit, ...]], variables: VariableDict) -> list[list[frozen.Layer]]:
    return [list(_frozen(unit, variables, f"block{n}")) for n, units in enumerate(blocks, 1) for unit in units]


def _frozen(unit: Unit, variables: VariableDict, block: str) -> Iterator[frozen.Layer]:
    params = variables["params"][block]
    statistics = variables["batch_stats"][block]
    roles = [Role.PLAIN] * (len(unit.layers) - 1) + [Role.RESIDUAL if unit.residual else Role.PLAIN]
    for layer, role in [*([(unit.projection, Role.PROJECTION)] if unit.projection else []), *zip(unit.layers, roles)]:
        norm = Norm(**params[f"norm{layer.name}"], **statistics[f"norm{layer.name}"])
        weights = params[f"conv{layer.name}"]["kernel"], *norm.affine(norm.mean, norm.var)
        yield frozen.Layer(*weights, layer.nonlinearity, role, layer.stride, layer.depthwise, layer.pooled)
        for part, nonlinearity in ((Role.SQUEEZE, "relu"), (Role.EXCITE, "hard_sigmoid")) if layer.squeeze else ():
            dense = params[part.name.lower() + layer.name]
            yield frozen.Layer(dense["kernel"], jnp.ones_like(dense["bias"]), dense["bias"], nonlinearity, part)
