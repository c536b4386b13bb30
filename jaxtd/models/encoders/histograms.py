"""Statistics of optical flow, without weights: where it lies, and histograms of its direction and speed.

They are taken around the centre of what moves, so they do not depend on where in the picture that is.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.models.encoders.base import Encoder, EncoderEntry

SPEEDS = (0.25, 0.5, 1.0, 2.0)
_FLOOR = 1e-4


class Histograms(Encoder):
    def __call__(self, flow: Array, mask: Array) -> Array:
        """`flow` has the motion to the right, the motion downwards, and its size."""
        flow = flow.astype(jnp.float32)
        rows, columns = flow.shape[1:3]
        y, x = ((each.ravel().astype(np.float32) + 0.5) / rows for each in np.indices((rows, columns)))
        right, down, speed = (flow[..., channel].reshape(-1, rows * columns) for channel in range(3))
        energy = jnp.square(speed)
        total = energy.mean(-1, keepdims=True)
        shares = (energy + _FLOOR) / (energy + _FLOOR).sum(-1, keepdims=True)
        below = y - (shares * y).sum(-1, keepdims=True)
        beside = x - (shares * x).sum(-1, keepdims=True)
        height = jnp.sqrt((shares * jnp.square(below)).sum(-1, keepdims=True))
        width = jnp.sqrt((shares * jnp.square(beside)).sum(-1, keepdims=True))
        is_lower = (1 + jnp.tanh(2 * below / height)) / 2
        outwards = right * jnp.tanh(2 * beside / width)
        # How much of the motion goes each way, above and below its centre.
        ways = [right, -right, down, -down, outwards, -outwards]
        squared = jnp.stack([jnp.square(jnp.maximum(way, 0)) for way in ways], 1)
        halves = jnp.stack([1 - is_lower, is_lower], -1)
        histogram = (squared @ halves).reshape(-1, 2 * len(ways)) / (rows * columns)
        sideways = histogram[:, 0:2] + histogram[:, 2:4]
        histogram = jnp.concatenate([sideways, jnp.abs(histogram[:, 0:2] - histogram[:, 2:4]), histogram[:, 4:]], -1)
        fast = jnp.stack([(shares * (1 + jnp.tanh(4 * (speed / limit - 1)))).sum(-1) for limit in SPEEDS], -1)
        return jnp.concatenate(
            [
                jnp.log(total + 10 * _FLOOR),
                jnp.log(height),
                jnp.log(width),
                jnp.log(height / width),
                jnp.sqrt(histogram / (total + 10 * _FLOOR) + _FLOOR),
                jnp.sqrt(histogram + _FLOOR),
                fast,
                (shares * right).sum(-1, keepdims=True),
                (shares * down).sum(-1, keepdims=True),
                (shares * down * below / height).sum(-1, keepdims=True),
                (shares * outwards).sum(-1, keepdims=True),
            ],
            -1,
        )


ENTRY = EncoderEntry(Histograms)
