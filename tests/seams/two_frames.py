"""A whole sequence model, as a contributor would add it: a dense layer on each frame and the one before."""

import flax.linen as nn
import jax.numpy as jnp

from jaxtd.models.sequence.base import SequenceModel


class TwoFrames(SequenceModel):
    @nn.compact
    def __call__(self, features, mask):
        before = jnp.concatenate([features[:, :1], features[:, :-1]], 1)
        return nn.tanh(nn.Dense(self.hidden)(jnp.concatenate([features, features - before], -1)))
