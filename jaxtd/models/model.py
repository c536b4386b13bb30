"""The whole network: normalise, encode each frame, run the cell, and give the task's outputs."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import cast

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float32, Key, UInt8

from jaxtd.config import custom
from jaxtd.config.architecture import STILL, InputKind, Layout, Preprocessing
from jaxtd.config.schema import DataConfig, ModelConfig
from jaxtd.errors import JaxtdError
from jaxtd.models import encoders, focus
from jaxtd.models.encoders.layers import Encoder
from jaxtd.models.temporal.head import Head
from jaxtd.models.time_distributed import TIME, TimeDistributed
from jaxtd.models.weights import Weights, flat, nested

Frames = UInt8[Array, "clips time height width 3"]
Features = Float32[Array, "clips time features"]
Mask = Bool[Array, "clips time"]  # false for the padding of short clips


class VideoModel(nn.Module):
    config: ModelConfig
    outputs: int
    takes: InputKind
    preprocessing: Preprocessing
    layout: Layout
    dtype: np.dtype = np.dtype(np.float32)  # of the encoder's arithmetic
    per_frame: bool = False  # outputs for each frame
    remat: bool = False
    train_axis: str | None = None  # the axis of devices while training, and None otherwise

    def setup(self) -> None:
        self.encoder = self._encoder()
        axes = (self.train_axis,) if self.train_axis else ()
        self.temporal = Head(self.config, self.outputs, self.layout, axes, self.per_frame)
        nn.share_scope(self, self.temporal)

    def __call__(
        self, inputs: Frames | Features, mask: Mask, keys: Key[Array, " clips"] | None = None
    ) -> Float32[Array, "clips *time outputs"]:
        """`keys` turn dropout on."""
        # Cached features have a row for each frame, and those of the extra frames are fillers.
        steps = inputs.shape[1] - self.takes.extra_frames
        return self.read(inputs[:, :steps] if self.takes.cached else self.encode(inputs, mask), mask, keys)

    @nn.compact
    def encode(self, frames: Frames, mask: Mask) -> Features:
        """Shorter in time than `frames` by `takes.extra_frames`."""
        images, levels = self.images(frames)
        crop = jnp.stack(focus.window(images), -1) if self.config.focus else None
        if self.config.focus:
            images = focus.cropped(images, self.config.focus)
        if self.config.features == "moments" and isinstance(self.encoder, Encoder):
            factor = -(-2 * self.encoder.stride() // min(images.shape[2:4]))  # a map of one place says nothing of where
            images = images.repeat(factor, 2).repeat(factor, 3) if factor > 1 else images
        masks = [mask[:, self.takes.extra_frames :]] if isinstance(self.encoder, Encoder) else []
        maps = TimeDistributed(self.encoder)(images.astype(self.dtype), *masks).astype(jnp.float32)
        places = tuple(range(2, maps.ndim - 1))
        if self.config.features == "average":
            maps = maps.mean(places)
        elif self.config.features == "max":
            maps = maps.max(places)
        elif self.config.features == "moments":
            maps = jnp.concatenate([*_moments(maps), *([] if crop is None else [crop])], -1)
        features = maps.reshape(*maps.shape[:2], -1)
        if self.config.centre:  # the level may be the signal, so the cell gets it
            return jnp.concatenate([features, levels[..., None]], -1)
        return features

    @nn.nowrap
    def images(self, frames: Frames) -> tuple[Array, Array]:
        """What the encoder sees, before `focus` crops it, and the frames' mean levels."""
        images = _motion(frames[:, 1:]) if self.takes.flow else _normalised(frames, self.preprocessing)
        levels = images.mean((2, 3, 4))
        if self.config.centre:
            images -= levels[..., None, None, None]
        if self.takes.differences:
            return images[:, 1:] - images[:, :-1], levels[:, 1:]
        return images, levels

    def read(self, features: Features, mask: Mask, keys: Array | None = None) -> Array:
        """The outputs for what `encode` gave. `mask` is that of the frames."""
        extra = self.takes.extra_frames
        outputs = self.temporal(features, mask[:, extra:], keys)
        # The first frame has no change leading to it, and takes the answer of the second.
        return jnp.concatenate([outputs[:, :extra], outputs], 1) if self.per_frame else outputs

    @nn.nowrap
    def run(self, weights: Mapping[str, object], *inputs: object, method: str = "__call__") -> Array:
        """`apply` outside training, on weights with flat names."""
        return cast(Array, self.apply(nested(weights), *inputs, method=method))

    @nn.nowrap
    def new_weights(self, key: Array, data: DataConfig) -> Weights:
        if not custom.is_code(self.config.encoder):
            smallest = encoders.entry(self.config.encoder).module(layout=self.layout, parent=None).smallest_frame()
            setting, size = ("model.focus", self.config.focus) if self.config.focus else ("data.size", data.size)
            if np.min(size) < smallest:
                raise JaxtdError(f"{setting} is {size}, but {self.config.encoder} needs at least {smallest}. Raise it.")
        shape = (1, min(data.frames, 2), *data.shape, 3)
        return flat(self.init(key, jnp.zeros(shape, jnp.uint8), jnp.ones(shape[:2], bool)))

    @nn.nowrap
    def _encoder(self) -> nn.Module:
        config, training = self.config, self.train_axis is not None
        if not custom.is_code(config.encoder):
            axes = (TIME, self.train_axis) if training else ()
            frozen = {"none": 0, "all": sys.maxsize}.get(str(config.freeze), config.freeze)
            return encoders.entry(config.encoder).module(config.width, axes, frozen, self.remat, self.layout)
        kind = custom.resolve(config.encoder)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise JaxtdError(f"model.encoder is {config.encoder}, which is no subclass of flax.linen.Module.")
        offered = {"train": training and config.freeze != "all", "dtype": self.dtype, "width": config.width}
        fields = {f.name: offered[f.name] for f in dataclasses.fields(kind) if f.name in offered}
        return (nn.remat(kind) if self.remat else kind)(**fields)


def _moments(maps: Array) -> list[Array]:
    """Each channel's mean, and for each axis of the map, its mean weighted by place, from -1 at one edge to 1."""
    places = tuple(range(2, maps.ndim - 1))
    found = [maps.mean(places)]
    for axis in places:
        ramp = (2 * np.arange(maps.shape[axis], dtype=np.float32) + 1) / maps.shape[axis] - 1
        found.append((maps * ramp.reshape(-1, *[1] * (maps.ndim - 1 - axis))).mean(places))
    return found


def _motion(flow: Frames) -> Array:
    """To the right, downwards, and its size, so that an encoder of images fits."""
    field = (flow[..., :2].astype(jnp.float32) - STILL) / 32
    return jnp.concatenate([field, jnp.linalg.norm(field, axis=-1, keepdims=True)], -1)


def _normalised(frames: Frames, preprocessing: Preprocessing) -> Array:
    mean, std = (np.array(values, np.float32) for values in (preprocessing.mean, preprocessing.std))
    return (_in_order(frames, preprocessing.order).astype(jnp.float32) - mean) / std


def _in_order(frames: Frames, order: str) -> Array:
    if order == "grey":  # in whole numbers, so that equal channels give their own value
        return ((frames * np.array([299, 587, 114], np.int32)).sum(-1, keepdims=True) + 500) // 1000
    return frames[..., ::-1] if order == "bgr" else frames
