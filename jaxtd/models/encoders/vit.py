"""Vision transformers, laid out as in Hugging Face's transformers so that Google's and DINOv2's weights fit."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import VariableDict
from jax import Array, lax
from jaxtyping import Float

from jaxtd.config.architecture import Preprocessing
from jaxtd.models.encoders.base import Encoder, EncoderEntry
from jaxtd.models.kernels.building import features
from jaxtd.models.time_distributed import over_all_frames

LAYERS_A_BLOCK = 3  # in blocks 2 to 5; the first makes the tokens
NARROW = jnp.bfloat16
TOKENS_AT_ONCE = 1024
_SMALL = nn.initializers.truncated_normal(0.02)
Tokens = Float[Array, "clips tokens channels"]  # the class token, then the patches row by row


@dataclass(frozen=True)
class Design:
    heads: int  # of 64 channels each, at full width
    patch: int
    grid: int  # patches along a side of the images that the positions were learnt on
    epsilon: float
    layer_scale: bool


def bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Resizes as PyTorch does. `jax.image.resize` has another kernel, and treats edges differently."""
    places = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(places).astype(int)[:, None] + np.arange(-1, 3)
    far = np.abs(places[:, None] - taps)
    weights = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    return (weights[..., None] * np.eye(old)[taps.clip(0, old - 1)]).sum(1).astype(np.float32)


class Positions(nn.Module):
    grid: int

    @nn.compact
    def __call__(self, patches: Float[Array, "clips rows columns channels"]) -> Tokens:
        clips, rows, columns, channels = patches.shape
        token = self.param("cls_token", _SMALL, (1, 1, channels))
        learnt = self.param("position_embeddings", _SMALL, (1, 1 + self.grid**2, channels))
        square = learnt[0, 1:].reshape(self.grid, self.grid, channels)
        resized = jnp.einsum(
            "ry,cx,yxd->rcd", bicubic(self.grid, rows), bicubic(self.grid, columns), square, precision="highest"
        )
        first = jnp.broadcast_to(token + learnt[:, :1], (clips, 1, channels))
        return jnp.concatenate([first, (patches + resized).reshape(clips, rows * columns, channels)], 1)


class Embedding(nn.Module):
    design: Design
    channels: int
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, images: Array) -> Tokens:
        side = (self.design.patch,) * 2
        patches = nn.Conv(self.channels, side, side, "VALID", dtype=images.dtype, name="patches")(images)
        return Positions(self.design.grid, name="positions")(patches)


class Scale(nn.Module):
    @nn.compact
    def __call__(self, values: Array) -> Array:
        return values * self.param("lambda1", nn.initializers.ones, values.shape[-1:])


def _narrow_product(subscripts: str, left: Array, right: Array) -> Array:
    return jnp.einsum(subscripts, left.astype(NARROW), right.astype(NARROW), preferred_element_type=np.float32)


def _narrow_dot(values: Array, kernel: Array, *_: object, precision: None) -> Array:
    """For `nn.Dense`. XLA's CPU kernels are fastest on plain matrices."""
    return _narrow_product("ri,io->ro", values.reshape(-1, len(kernel)), kernel).reshape(*values.shape[:-1], -1)


def _narrow_attention(query: Array, key: Array, value: Array) -> Array:
    """Dividing last lets XLA run it all as one kernel on a CPU."""
    scores = _narrow_product("nqhd,nkhd->nhqk", query / math.sqrt(query.shape[-1]), key)
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    attended = _narrow_product("nhqk,nkhd->nhqd", weights, value) / weights.sum(-1, keepdims=True)
    return attended.astype(NARROW).swapaxes(1, 2)


class Layers(nn.Module):
    """Products are in `dtype`. The tokens that they add to stay float32, since a few grow very large."""

    design: Design
    dtype: np.dtype
    narrow: bool  # the products' operands are rounded to NARROW, and nothing else
    is_last: bool
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        design = self.design
        channels = tokens.shape[-1]
        dense = functools.partial(nn.Dense, dtype=self.dtype, kernel_init=_SMALL)
        attention: Callable[[Array, Array, Array], Array] = nn.dot_product_attention
        if self.narrow:
            dense = functools.partial(dense, dot_general=_narrow_dot)
            attention = _narrow_attention
        norm = functools.partial(nn.LayerNorm, design.epsilon, use_fast_variance=False)

        def scaled(values: Array, name: str) -> Array:
            return Scale(name=name)(values) if design.layer_scale else values

        for n in range(LAYERS_A_BLOCK):
            normed = norm(name=f"norm1_{n}")(tokens)
            by_head = (*tokens.shape[:2], design.heads, -1)
            query, key, value = (
                dense(channels, name=f"{part}_{n}")(normed).reshape(by_head) for part in ("query", "key", "value")
            )
            attended = attention(query, key, value).reshape(tokens.shape)
            tokens += scaled(dense(channels, name=f"out_{n}")(attended), f"scale1_{n}")
            wide = dense(4 * channels, name=f"fc1_{n}")(norm(name=f"norm2_{n}")(tokens))
            tokens += scaled(dense(channels, name=f"fc2_{n}")(nn.gelu(wide, approximate=False)), f"scale2_{n}")
        return norm(name="norm")(tokens) if self.is_last else tokens


class ViT(Encoder):
    """Its map has the class token beside each patch's own, so their average is what DINOv2's linear heads take."""

    design: Design = Design(heads=12, patch=16, grid=14, epsilon=1e-12, layer_scale=False)

    def smallest_frame(self) -> int:
        return self.design.patch

    @nn.compact
    def __call__(self, images: Array, mask: Array) -> Array:
        if self.fused:
            return over_all_frames(self._in_groups, (images,), self.variables)[0]
        design = self.design
        clips, height, width, _ = images.shape
        tokens = self.block(Embedding, 1, design, design.heads * self.channels(64))(images)
        for number in range(2, 6):
            tokens = self.block(Layers, number, design, images.dtype, self.narrow, number == 5)(tokens)
        both = jnp.concatenate(jnp.broadcast_arrays(tokens[:, :1], tokens[:, 1:]), -1)
        return both.reshape(clips, height // design.patch, width // design.patch, both.shape[-1])

    @nn.nowrap
    def _in_groups(self, frames: tuple[Array, ...], variables: VariableDict) -> tuple[Array, None]:
        """A few frames at a time, so that their tokens stay in the CPU's cache."""
        (images,) = frames
        count, height, width, _ = images.shape
        most = max(TOKENS_AT_ONCE * self.design.patch**2 // (height * width), 1)
        size = max(size for size in range(1, most + 1) if count % size == 0)
        plain = self.clone(fused=False, parent=None)
        if self.narrow:  # The kernels are rounded once, and not for each group.
            variables = jax.tree.map(lambda array: array.astype(NARROW) if array.ndim == 2 else array, variables)
        groups = images.reshape(-1, size, *images.shape[1:])
        maps = lax.map(lambda group: plain.apply(variables, group, np.ones(size, bool)), groups)
        return lax.collapse(maps, 0, 2), None


_OUTSIDE = {"patches": "embeddings.patch_embeddings.projection", "positions": "embeddings", "norm": "layernorm"}
_ATTENTION = {part: f"attention.attention.{part}" for part in ("query", "key", "value")} | {
    "out": "attention.output.dense"
}
_GOOGLE = {"norm1": "layernorm_before", "norm2": "layernorm_after", "fc1": "intermediate.dense", "fc2": "output.dense"}
_DINOV2 = {"fc1": "mlp.fc1", "fc2": "mlp.fc2", "scale1": "layer_scale1", "scale2": "layer_scale2"}


def _torch_layer(names: dict[str, str], block: int, layer: str) -> str:
    if layer in _OUTSIDE:
        return _OUTSIDE[layer]
    part, number = layer.split("_")
    return f"encoder.layer.{(block - 2) * LAYERS_A_BLOCK + int(number)}.{(_ATTENTION | names).get(part, part)}"


def _cpu_precision() -> str:
    return "bfloat16" if features.get("AVX512BF16") else "float32"


BASE = EncoderEntry(ViT, functools.partial(_torch_layer, _GOOGLE), Preprocessing(), cpu_precision=_cpu_precision)
DINOV2_SMALL = EncoderEntry(
    functools.partial(ViT, design=Design(heads=6, patch=14, grid=37, epsilon=1e-6, layer_scale=True)),
    functools.partial(_torch_layer, _DINOV2),
    cpu_precision=_cpu_precision,
)
