"""A small transformer across frames. It is a plain Flax module, such as a user could give as model.cell."""

import functools
import math

import flax.linen as nn
import numpy as np
from jax import Array
from jaxtyping import Bool, Float32

from jaxtd.models import initializers

BLOCKS = 2
MOST_HEADS = 4
_SMALL = initializers.variance_scaling(1 / (2 * BLOCKS))  # so that the sum keeps its size
_LayerNorm = functools.partial(nn.LayerNorm, scale_init=initializers.ones, bias_init=initializers.zeros)


class Attention(nn.Module):
    hidden: int
    bidirectional: bool = False

    @nn.compact
    def __call__(
        self, features: Float32[Array, "clips time features"], mask: Bool[Array, "clips time"]
    ) -> Float32[Array, "clips time hidden"]:
        heads = math.gcd(self.hidden, MOST_HEADS)
        frames = np.arange(mask.shape[1])
        ages = frames[:, None] - frames
        visible = mask[:, None, None] & (self.bidirectional | (ages >= 0))
        # Each head prefers near frames by its own slope (Press et al., ICLR 2022), which few clips would not teach.
        nearness = (-(4.0 ** -np.arange(heads))[:, None, None] * np.abs(ages)).astype(np.float32)
        values = initializers.Dense(self.hidden, name="inputs")(features) + _positions(frames, self.hidden)
        for block in range(BLOCKS):
            normed = _LayerNorm(name=f"attention_norm{block}")(values)
            query, key, value = (
                initializers.Dense(self.hidden, name=f"{role}{block}")(normed).reshape(*mask.shape, heads, -1)
                for role in ("query", "key", "value")
            )
            seen = nn.dot_product_attention(query, key, value, nearness, visible).reshape(values.shape)
            values += initializers.Dense(self.hidden, kernel_init=_SMALL, name=f"mix{block}")(seen)
            normed = _LayerNorm(name=f"dense_norm{block}")(values)
            wide = nn.gelu(initializers.Dense(2 * self.hidden, name=f"widen{block}")(normed))
            values += initializers.Dense(self.hidden, kernel_init=_SMALL, name=f"narrow{block}")(wide)
        return _LayerNorm(name="norm")(values)


def _positions(frames: np.ndarray, width: int) -> np.ndarray:
    """Sines and cosines in turn, from quick to slow."""
    channels = np.arange(width)
    angles = frames[:, None] / 1000 ** (channels // 2 * 2 / width)
    return np.sin(angles + channels % 2 * np.pi / 2).astype(np.float32)
