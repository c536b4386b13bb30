"""A multi-stage temporal convolutional network, after MS-TCN (Abu Farha and Gall, CVPR 2019).

Each stream has stages of its own, so that a wide one cannot drown a narrow one, and their results are averaged. A stage
hands on its features, and not its probabilities: with few recordings, the next would learn to trust those blindly.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.models import initializers
from jaxtd.models.sequence.base import STAGES, WholeSequenceModel

STAGE_COUNT = 2
LAYERS = 6  # of a stage, which then sees 127 frames
_SMALL = initializers.variance_scaling(1 / LAYERS)  # so that the sum keeps its size


class TCN(WholeSequenceModel):
    @nn.compact
    def __call__(self, features: Array, mask: Array) -> Array:
        streams = jnp.split(
            features, (features.shape[-1] - np.cumsum(self.streams[::-1], dtype=int))[::-1].tolist(), -1
        )
        for number in range(1, STAGE_COUNT + 1):
            streams = [
                Stage(self.hidden, self.both_ways, name=f"stream{n}_stage{number}")(each, mask)
                for n, each in enumerate(streams)
            ]
            if self.answers and (number < STAGE_COUNT or len(streams) > 1):
                answer = initializers.Dense(self.answers, name=f"answer{number}")
                for each in streams:
                    self.sow(STAGES, "outputs", answer(each))
        return jnp.stack(streams).mean(0)


class Stage(nn.Module):
    hidden: int
    both_ways: bool

    @nn.compact
    def __call__(self, features: Array, mask: Array) -> Array:
        values = initializers.Dense(self.hidden, name="inputs")(features)
        time = features.shape[1]
        for layer in range(LAYERS):
            step = 2**layer
            before = 2**layer * (1 if self.both_ways else 2)
            padded = jnp.pad(jnp.where(mask[..., None], values, 0), [(0, 0), (before, 2 * step - before), (0, 0)])
            # As one product, which a CPU computes far faster than a dilated convolution.
            taps = jnp.concatenate([lax.slice_in_dim(padded, n * step, n * step + time, axis=1) for n in range(3)], -1)
            change = nn.relu(initializers.Dense(self.hidden, name=f"conv{layer}")(taps))
            values += initializers.Dense(self.hidden, kernel_init=_SMALL, name=f"mix{layer}")(change)
        return values
