"""Modules across time, as researchers write them."""

import flax.linen as nn
import jax.numpy as jnp
from flax import nnx


class Heedless(nn.Module):
    """It takes no mask, and has a weight for each frame."""

    heads: int = 2

    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(4, (3,))(x) + self.param("positions", nn.initializers.normal(), (x.shape[1], 4))
        x = nn.Dropout(0.1, deterministic=not train)(nn.BatchNorm(not train, momentum=0.5)(x))
        return x + nn.SelfAttention(self.heads)(nn.LayerNorm()(x)) + x.mean(1, keepdims=True)


class Looping(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, x):
        return nn.RNN(nn.SimpleCell(self.hidden), reverse=True, keep_order=True)(x)


class Stateful(nnx.Module):
    def __init__(self, inputs, hidden, *, rngs, dropout=0.0):
        self.norm = nnx.BatchNorm(inputs, momentum=0.5, rngs=rngs)
        self.layers = nnx.List([nnx.Linear(inputs, hidden, rngs=rngs), nnx.Dropout(dropout, rngs=rngs)])
        self.attention = nnx.MultiHeadAttention(1, hidden, decode=False, rngs=rngs)
        self.calls = nnx.Variable(jnp.int32(0))

    def __call__(self, x, mask):
        self.calls[...] += 1
        x = self.norm(x)
        for layer in self.layers:
            x = layer(x)
        return x + self.attention(x, mask=mask[:, None, None])


class Pooling(nn.Module):
    def __call__(self, x):
        return x.mean(1)
