"""A whole input stream, as a contributor would add it: four floats for a frame, and so no picture at all."""

import flax.linen as nn
import numpy as np

from jaxtd.models.encoders.base import Encoder, EncoderEntry
from jaxtd.transforms.stream import InputStream


class RowMeans(InputStream):
    dtype, shape, cache_key = np.float32, (4,), ("row means",)

    @classmethod
    def applies(cls, config):
        return config.model.encoder == "dense"

    def start_clip(self, kept_shape=None):
        return lambda frame: np.array([band.mean() / 128 - 1 for band in np.array_split(frame, 4)], np.float32)


class Dense(Encoder):
    @nn.compact
    def __call__(self, values, mask):
        return nn.tanh(nn.Dense(4, name="block1")(values))


ENTRY = EncoderEntry(Dense)
