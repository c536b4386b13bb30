"""Everything after the encoder: the sequence model, the readout, and the layers around them."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float32, Key

from jaxtd.config.architecture import Layout
from jaxtd.config.layers import BatchNorm, HeadLayer, Recurrence, named
from jaxtd.config.schema import ModelConfig
from jaxtd.models import channel_layers, sequence
from jaxtd.models.readout import EACH_FRAME, Readout
from jaxtd.models.sequence.base import SequenceModel

_STANDARDISE = BatchNorm(epsilon=1e-3, momentum=0.9)
MERGES: dict[str, Callable[[list[Array]], Array]] = {
    "concat": lambda each: jnp.concatenate(each, -1),
    "sum": lambda each: jnp.stack(each).sum(0),
    "ave": lambda each: jnp.stack(each).mean(0),
    "mul": lambda each: jnp.stack(each).prod(0),
}


class TemporalModel(nn.Module):
    config: ModelConfig
    outputs: int
    layout: Layout
    axes: tuple[str, ...] = ()  # to share batch statistics over; empty outside training
    per_frame: bool = False

    @nn.compact
    def __call__(
        self,
        features: Float32[Array, "clips time features"],
        mask: Bool[Array, "clips time"],
        keys: Key[Array, " clips"] | None,
    ) -> Float32[Array, "clips *time outputs"]:
        config, layout = self.config, self.layout
        if config.differences in ("features", "signed"):
            change = jnp.diff(features, axis=1, prepend=features[:, :1])
            features = jnp.concatenate(
                [features, jnp.abs(change), *([change] if config.differences == "signed" else [])], -1
            )
        if config.standardise:
            features = channel_layers.apply(_STANDARDISE, "standardise", features, mask, self.axes)
        readout, read = (EACH_FRAME, mask) if self.per_frame else (config.readout, mask.any(1))
        looks = []
        if config.differences == "signed" and config.cell != "none":
            # A cell would soon learn a few clips by their scenes, so it gets the change, and the head the looks.
            own, features = jnp.split(features, [features.shape[-1] // 3], -1)
            looks = [Readout(readout)(own, mask)]
        # Newer cards would multiply float32 in TF32's 10 bits, whose error a recurrence compounds.
        with jax.default_matmul_precision("highest"):
            features = self._drop(self._layers(layout.before_cell, "before_cell", features, mask), keys, 0)
            make = functools.partial(sequence.named(config.cell), config.hidden, options=layout.cell_options)
            states = _directions(make, readout, config.bidirectional, "", features, mask)
            state = self._drop(jnp.concatenate([MERGES[layout.merge](states), *looks], -1), keys, 1)
            state = self._layers(layout.after_cell, "after_cell", state, read)
            return nn.Dense(self.outputs, name="head")(state)

    def _layers(self, layers: tuple[HeadLayer, ...], prefix: str, values: Array, mask: Array) -> Array:
        for name, layer in named(layers, prefix):
            if isinstance(layer, Recurrence):
                make = functools.partial(sequence.named(layer.cell), layer.hidden, options=layer.options)
                values = MERGES[layer.merge](
                    _directions(make, EACH_FRAME, layer.bidirectional, f"{name}_", values, mask)
                )
            else:
                values = channel_layers.apply(layer, name, values, mask, self.axes)
        return values

    def _drop(self, values: Array, keys: Array | None, site: int) -> Array:
        """Dropout with a key for each clip, so that it does not depend on the devices."""
        if keys is None or not self.config.dropout:
            return values
        keep = 1 - self.config.dropout
        kept = jax.vmap(lambda key: jax.random.bernoulli(jax.random.fold_in(key, site), keep, values.shape[1:]))(keys)
        return jnp.where(kept, values / keep, 0)


def _directions(
    make: Callable[..., SequenceModel], readout: str, both: bool, prefix: str, features: Array, mask: Array
) -> list[Array]:
    directions = {"forward": False, "backward": True} if both else {"forward": False}
    return [
        Readout(readout, reverse)(make(reverse=reverse, name=prefix + name)(features, mask), mask)
        for name, reverse in directions.items()
    ]
