"""What every sequence model provides."""

import flax.linen as nn
from jax import Array
from jaxtyping import Bool, Float32

from jaxtd.config.layers import CellOptions


class SequenceModel(nn.Module):
    hidden: int
    reverse: bool = False  # it reads from the last frame to the first
    options: CellOptions = ()  # of an imported layer

    def __call__(
        self, features: Float32[Array, "clips time features"], mask: Bool[Array, "clips time"]
    ) -> Float32[Array, "clips time hidden"]:
        """Padding follows a clip's frames, and must not change their outputs. Its own outputs are not used."""
        raise NotImplementedError


class Identity(SequenceModel):
    """Each frame's features go to the readout as they are, which leaves a linear model."""

    def __call__(self, features: Array, mask: Array) -> Array:
        return features
