"""A whole encoder, as a contributor would add it."""

import flax.linen as nn

from jaxtd.models.encoders.base import Encoder, EncoderEntry


class Patches(Encoder):
    @nn.compact
    def __call__(self, images, mask):
        return nn.tanh(nn.Dense(self.channels(4), name="block1")(nn.avg_pool(images, (8, 8), (8, 8))))


ENTRY = EncoderEntry(Patches)
