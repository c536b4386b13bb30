"""Vision transformers, laid out as in Hugging Face's transformers so that Google's and DINOv2's weights fit."""

import functools
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxtd.config.architecture import Preprocessing
from jaxtd.models.encoders.base import Encoder, EncoderEntry

LAYERS_A_BLOCK = 3  # in blocks 2 to 5; the first makes the tokens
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


class Layers(nn.Module):
    """Products are in `dtype`. The tokens that they add to stay float32, since a few grow very large."""

    design: Design
    dtype: np.dtype
    is_last: bool
    axes: tuple[str, ...]

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        design, channels = self.design, tokens.shape[-1]
        dense = functools.partial(nn.Dense, dtype=self.dtype, kernel_init=_SMALL)
        norm = functools.partial(nn.LayerNorm, design.epsilon, use_fast_variance=False)

        def scaled(values: Array, name: str) -> Array:
            return Scale(name=name)(values) if design.layer_scale else values

        for n in range(LAYERS_A_BLOCK):
            normed, by_head = norm(name=f"norm1_{n}")(tokens), (*tokens.shape[:2], design.heads, -1)
            query, key, value = (
                dense(channels, name=f"{part}_{n}")(normed).reshape(by_head) for part in ("query", "key", "value")
            )
            attended = nn.dot_product_attention(query, key, value).reshape(tokens.shape)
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
        design, (clips, height, width, _) = self.design, images.shape
        tokens = self.block(Embedding, 1, design, design.heads * self.channels(64))(images)
        for number in range(2, 6):
            tokens = self.block(Layers, number, design, images.dtype, number == 5)(tokens)
        both = jnp.concatenate(jnp.broadcast_arrays(tokens[:, :1], tokens[:, 1:]), -1)
        return both.reshape(clips, height // design.patch, width // design.patch, both.shape[-1])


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


BASE = EncoderEntry(ViT, functools.partial(_torch_layer, _GOOGLE), Preprocessing())
DINOV2_SMALL = EncoderEntry(
    functools.partial(ViT, design=Design(heads=6, patch=14, grid=37, epsilon=1e-6, layer_scale=True)),
    functools.partial(_torch_layer, _DINOV2),
)
