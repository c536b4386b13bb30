"""The whole network: the streams, an encoder on each frame, and the head."""

import dataclasses
import math
import sys
from collections.abc import Collection, Mapping
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.core import meta
from jax import Array
from jaxtyping import Bool, Float32, Key, Shaped

from jaxtd.config import custom
from jaxtd.config.architecture import Layout, Preprocessing
from jaxtd.config.schema import ModelConfig
from jaxtd.errors import JaxtdError
from jaxtd.models import encoders, focus
from jaxtd.models.encoders.base import Encoder
from jaxtd.models.encoders.residual import ResidualEncoder
from jaxtd.models.initializers import Drawn
from jaxtd.models.kernels.frozen import PACKED
from jaxtd.models.sequence.base import STAGES
from jaxtd.models.solved import SolvedHead
from jaxtd.models.temporal import TemporalModel
from jaxtd.models.time_distributed import TIME, TimeDistributed
from jaxtd.models.weights import HostWeights, Shapes, Weights, flat, nested
from jaxtd.transforms.pixels import Differences, Pixels
from jaxtd.transforms.stream import InputStream

FEATURES = "features"  # the name of the stream that a frozen encoder has made
# A cell's kernels are so small that launching them takes longer. Those of neighbouring frames fuse once unrolled.
UNROLL_ON_A_GPU = 8
Inputs = Mapping[str, Shaped[Array, "clips time ..."]]  # each stream by its name
Features = Float32[Array, "clips time features"]
Mask = Bool[Array, "clips time"]  # false for the padding of short clips
_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
_traced: dict[str, Shapes] = {}


class VideoModel(nn.Module):
    config: ModelConfig
    outputs: int
    streams: tuple[InputStream, ...]  # the encoder sees the first
    preprocessing: Preprocessing
    layout: Layout
    dtype: np.dtype = np.dtype(np.float32)  # of the encoder's arithmetic
    narrow: bool = False  # only the products that gain by it are in `dtype`, and all else is float32
    per_frame: bool = False  # outputs for each frame
    cached: bool = False  # a frozen encoder's features come in place of frames
    window: int = 2  # the frames that it takes at once
    remat: bool = False
    fused: bool = False  # it runs on the CPU, and no gradient is wanted
    headless: bool = False  # it gives what the last layer would see
    train_axis: str | None = None  # the axis of devices while training, and None otherwise
    on_gpu: bool = False

    @property
    def extra_frames(self) -> int:
        return self.streams[0].extra_frames

    def setup(self) -> None:
        self.encoder = self._encoder()
        self.temporal = self._head()
        nn.share_scope(self, self.temporal)

    def __call__(
        self, inputs: Inputs, mask: Mask, keys: Key[Array, " clips"] | None = None
    ) -> Float32[Array, "clips *time outputs"]:
        """`keys` turn dropout on."""
        # Cached features have a row for each frame, and those of the extra frames are fillers.
        steps = mask.shape[1] - self.extra_frames
        return self.read(inputs[FEATURES][:, :steps] if self.cached else self.encode(inputs, mask), mask, keys)

    @nn.compact
    def encode(self, frames: Inputs, mask: Mask) -> Features:
        """Shorter in time than `frames` by `extra_frames`."""
        images, bypass = self.seen(frames)
        crop = []
        if self.config.focus:
            crop.append(jnp.stack(focus.window(images), -1))
            images = focus.cropped(images, self.config.focus)
        if self.config.features == "moments" and images.ndim == 5 and isinstance(self.encoder, Encoder):
            factor = -(-2 * self.encoder.stride() // min(images.shape[2:4]))  # a map of one place says nothing of where
            images = images.repeat(factor, 2).repeat(factor, 3) if factor > 1 else images
        masks = [mask[:, self.extra_frames :]] if isinstance(self.encoder, Encoder) else []
        is_float32 = self.config.encoder == "none" or self.config.is_from_hub or self.narrow
        dtype = np.float32 if is_float32 else self.dtype
        maps = TimeDistributed(self.encoder)(images.astype(dtype), *masks).astype(jnp.float32)
        places = tuple(range(2, maps.ndim - 1))
        if self.config.features == "average":
            maps = maps.mean(places)
        elif self.config.features == "max":
            maps = maps.max(places)
        elif self.config.features == "moments":
            maps = jnp.concatenate([*_moments(maps), *crop], -1)
        features = maps.reshape(*maps.shape[:2], -1)
        return jnp.concatenate([features, *bypass], -1)

    @nn.nowrap
    def seen(self, frames: Inputs) -> tuple[Array, list[Array]]:
        """What the encoder sees, and the numbers for each frame that bypass it."""
        images, *bypass = (stream.scaled(frames[stream.name], self.preprocessing) for stream in self.streams)
        if self.config.centre and isinstance(self.streams[0], Pixels):
            means = images.mean((2, 3, 4))  # the level may be the signal, so the sequence model gets it
            images = images - means[..., None, None, None]
            bypass.insert(0, means[..., None])
        if isinstance(self.streams[0], Differences):
            return images[:, 1:] - images[:, :-1], [each[:, 1:] for each in bypass]
        return images, bypass

    @nn.nowrap
    def blank(self, clips: int, frames: int) -> tuple[Inputs, Mask]:
        inputs = {stream.name: jnp.zeros((clips, frames, *stream.shape), stream.dtype) for stream in self.streams}
        return inputs, jnp.ones((clips, frames), bool)

    def read(self, features: Features, mask: Mask, keys: Array | None = None) -> Array:
        """The outputs for what `encode` gave. `mask` is that of the frames."""
        mask = mask[:, self.extra_frames :]
        return self.for_every_frame(self.temporal(self.in_window(features, mask), mask, keys))

    @nn.nowrap
    def in_window(self, features: Features, mask: Mask) -> Features:
        """What the head takes. `mask` is that of the features."""
        return self.streams[0].in_window(features, mask, self.preprocessing)

    @nn.nowrap
    def for_every_frame(self, outputs: Array) -> Array:
        """The first frame has no change leading to it, and takes the answer of the second."""
        return jnp.concatenate([outputs[:, : self.extra_frames], outputs], 1) if self.per_frame else outputs

    @nn.nowrap
    def run(self, weights: Mapping[str, object], *inputs: object, method: str = "__call__") -> Array:
        """`apply` outside training, on weights with flat names."""
        return cast(Array, self.apply(nested(weights), *inputs, method=method))

    @nn.nowrap
    def packed(self, weights: Mapping[str, object]) -> Weights:
        """More weights, made from these, which spare a fused encoder the rounding of its kernels in each call."""
        if not (self.fused and self.narrow and isinstance(self._encoder(), ResidualEncoder)):
            return {}

        def pack(weights: Mapping[str, object]) -> Weights:
            return flat(self.apply(nested(weights), *self.blank(1, 2), method="encode", mutable=PACKED)[1])

        return jax.jit(pack)(weights)

    @nn.nowrap
    def shapes(self) -> Shapes:
        return meta.unbox(self._boxed_shapes())

    @nn.nowrap
    def new_weights(self, seed: int, taken: Collection[str] = ()) -> HostWeights:
        """All but those that are `taken` from elsewhere. Only a module with Flax's own initialisers needs a program."""
        weights = {}
        left = []
        for name, box in self._boxed_shapes().items():
            if name not in taken and isinstance(box, Drawn):
                rng = np.random.default_rng([seed, *name.encode()])
                weights[name] = box.draw(rng, box.value.shape).astype(np.float32, copy=False)
            elif name not in taken:
                left.append(name)

        def draw(bits: Array) -> Weights:
            """XLA drops the drawing of the rest."""
            every = meta.unbox(self._boxed(bits))
            return {name: every[name] for name in left}

        return weights | (jax.device_get(jax.jit(draw)(np.array([0, seed], np.uint32))) if left else {})

    @nn.nowrap
    def _boxed_shapes(self) -> Shapes:
        """Tracing takes long, so the folds and seeds of a model share it. Custom code can change under its name."""
        data = self.streams[0].config.data
        is_custom = any(map(custom.is_code, (self.config.encoder, self.config.cell)))
        inputs = list(map(type, self.streams)), dataclasses.replace(data, fold=0), self.preprocessing.order
        key = repr((self.config, self.outputs, self.layout, self.per_frame, self.cached, inputs))
        if is_custom or key not in _traced:
            _traced[key] = jax.eval_shape(self._boxed, _KEY)
        return _traced[key]

    @nn.nowrap
    def _boxed(self, key: Array) -> Weights:
        data = self.streams[0].config.data
        if not custom.is_code(self.config.encoder):
            smallest = encoders.entry(self.config.encoder).module(layout=self.layout, parent=None).smallest_frame()
            size = self.config.focus or data.size
            if np.min(size) < smallest:
                setting = "model.focus" if self.config.focus else "data.size"
                raise JaxtdError(f"{setting} is {size}, but {self.config.encoder} needs at least {smallest}. Raise it.")
        inputs, mask = self.blank(1, min(data.frames, 2))
        return flat(
            self.clone(cached=False, fused=False).init(
                jax.random.wrap_key_data(key, impl="threefry2x32"),
                inputs,
                mask,
                mutable=nn.DenyList(("intermediates", STAGES)),
            )
        )

    @nn.nowrap
    def _head(self) -> SolvedHead | TemporalModel:
        if self.config.is_solved:
            return SolvedHead(self.config, self.outputs, self.layout, self.per_frame, self.headless)
        return TemporalModel(
            self.config,
            self.outputs,
            self.layout,
            axes=(self.train_axis,) if self.train_axis else (),
            per_frame=self.per_frame,
            streams=tuple(math.prod(stream.shape) for stream in self.streams[1:]),
            headless=self.headless,
            window=self.window - self.extra_frames,
            unroll=UNROLL_ON_A_GPU if self.on_gpu else 1,
        )

    @nn.nowrap
    def _encoder(self) -> nn.Module:
        config = self.config
        training = self.train_axis is not None
        if not custom.is_code(config.encoder):
            axes = (TIME, self.train_axis) if training else ()
            frozen = {"none": 0, "all": sys.maxsize}.get(str(config.freeze), config.freeze)
            return encoders.entry(config.encoder).module(
                config.width, axes, frozen, self.remat, self.layout, self.fused, self.narrow
            )
        kind = custom.resolve(config.encoder)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise JaxtdError(f"model.encoder is {config.encoder}, which is no subclass of flax.linen.Module.")
        offered = {"train": training and config.freeze != "all", "dtype": self.dtype, "width": config.width}
        fields = {f.name: offered[f.name] for f in dataclasses.fields(kind) if f.name in offered}
        return (nn.remat(kind) if self.remat else kind)(**fields)


def _moments(maps: Array) -> list[Array]:
    """Each channel's mean, and for each axis of the map, its mean weighted by place, from -1 at one edge to 1."""
    places = tuple(range(2, maps.ndim - 1))
    moments = [maps.mean(places)]
    for axis in places:
        ramp = (2 * np.arange(maps.shape[axis], dtype=np.float32) + 1) / maps.shape[axis] - 1
        moments.append((maps * ramp.reshape(-1, *[1] * (maps.ndim - 1 - axis))).mean(places))
    return moments
