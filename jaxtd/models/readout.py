"""From a sequence model's outputs to one vector for the clip, or one for each frame."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float32

EACH_FRAME = "frames"


class Readout(nn.Module):
    kind: str  # last, mean, max, or EACH_FRAME
    reverse: bool = False  # the sequence model ended on the first frame

    def __call__(
        self, states: Float32[Array, "clips time hidden"], mask: Bool[Array, "clips time"]
    ) -> Float32[Array, "clips *time hidden"]:
        states = jnp.where(mask[..., None], states, 0)
        count = jnp.maximum(mask.sum(1), 1)
        if self.kind == "mean":
            return states.sum(1) / count[:, None]
        if self.kind == "last" and not self.reverse:
            return jnp.take_along_axis(states, count[:, None, None] - 1, 1)[:, 0]
        return self.unpadded(jnp.where(mask[..., None], states, states[:, :1]) if self.kind == "max" else states)

    def unpadded(self, states: Array) -> Array:
        """The same for clips that have no padding."""
        if self.kind == "mean":
            return states.mean(1)
        if self.kind == "max":
            return states.max(1)
        return lax.index_in_dim(states, 0 if self.reverse else -1, 1, keepdims=False) if self.kind == "last" else states
