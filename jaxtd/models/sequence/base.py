"""What every sequence model provides."""

import flax.linen as nn
from jax import Array
from jaxtyping import Bool, Float32

from jaxtd.config.layers import CellOptions

STAGES = "stages"


class SequenceModel(nn.Module):
    hidden: int
    reverse: bool = False  # it reads from the last frame to the first
    options: CellOptions = ()  # of an imported layer
    unroll: int = 1  # the frames for each turn of a loop over time

    def __call__(
        self, features: Float32[Array, "clips time features"], mask: Bool[Array, "clips time"]
    ) -> Float32[Array, "clips time hidden"]:
        """Padding follows a clip's frames, and must not change their outputs. Its own outputs are not used."""
        raise NotImplementedError


class WholeSequenceModel(SequenceModel):
    """One that is not run twice to see both ways, and that may answer in stages.

    It sows each earlier stage's outputs into `STAGES`, and training gives them the same loss as the last.
    """

    both_ways: bool = False
    streams: tuple[int, ...] = ()  # how many of the last features belong to each stream beside the encoder's
    answers: int = 0  # the outputs for each frame; 0 if a clip has one answer
    window: int = 1  # the frames that it takes at once
    axes: tuple[str, ...] = ()  # of the devices, while it is trained


class Identity(SequenceModel):
    """Each frame's features go to the readout as they are, which leaves a linear model."""

    def __call__(self, features: Array, mask: Array) -> Array:
        return features
