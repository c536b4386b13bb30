"""No encoder: for tracks and sensors, whose features go straight to the sequence model."""

from jax import Array

from jaxtd.models.encoders.base import Encoder, EncoderEntry


class Unchanged(Encoder):
    def __call__(self, values: Array, mask: Array) -> Array:
        return values


ENTRY = EncoderEntry(Unchanged)
