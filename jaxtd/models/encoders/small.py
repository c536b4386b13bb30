"""Five convolutions with batch norm: for frames as small as 8 pixels, and for learning from scratch on a CPU."""

import flax.linen as nn
from jax import Array

from jaxtd.models.encoders.base import Encoder, EncoderEntry
from jaxtd.models.encoders.vgg import Group

GROUPS = ((16,), (32, 32), (64, 64))


class Small(Encoder):
    def smallest_frame(self) -> int:
        return 2 ** len(GROUPS)

    @nn.compact
    def __call__(self, maps: Array, mask: Array) -> Array:
        for number, group in enumerate(GROUPS, 1):
            maps = self.block(Group, number, tuple(map(self.channels, group)), True, self.narrow)(maps, mask)
        return maps


ENTRY = EncoderEntry(Small)
