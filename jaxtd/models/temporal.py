"""Everything after the encoder: the sequence model, the readout, and the layers around them."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float32, Key

from jaxtd.config.architecture import Layout
from jaxtd.config.layers import BatchNorm, CellOptions, HeadLayer, Recurrence, named
from jaxtd.config.schema import Code, ModelConfig
from jaxtd.models import channel_layers, initializers, sequence
from jaxtd.models.readout import EACH_FRAME, Readout
from jaxtd.models.sequence.base import SequenceModel, WholeSequenceModel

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
    streams: tuple[int, ...] = ()  # how many of the last features belong to each stream beside the encoder's
    headless: bool = False  # it gives what the last layer would see
    window: int = 1  # the frames that it takes at once
    unroll: int = 1  # the frames for each turn of a loop over time

    @nn.compact
    def __call__(
        self,
        features: Float32[Array, "clips time features"],
        mask: Bool[Array, "clips time"],
        keys: Key[Array, " clips"] | None,
    ) -> Float32[Array, "clips *time outputs"]:
        config = self.config
        features, sides = self._beside_the_encoder(features, mask)
        features = _with_differences(features, config.differences)
        if config.standardise is True:
            features = self._standardised("standardise", features, mask)
        readout = EACH_FRAME if self.per_frame else config.readout
        answered = mask if self.per_frame else mask.any(1)
        looks = []
        if config.differences == "signed" and config.cell != "none":
            # A cell would soon learn a few clips by their scenes, so it gets the change, and the head the looks.
            own, features = jnp.split(features, [features.shape[-1] // 3], -1)
            looks = [Readout(readout)(own, mask)]
        streams = [features, *sides]
        if config.instance_norm:
            streams = [
                jnp.concatenate([each, _within_window(each, mask, config.bidirectional)], -1) for each in streams
            ]
        features = jnp.concatenate(streams, -1)
        # Newer cards would multiply float32 in TF32's 10 bits, whose error a recurrence compounds.
        with jax.default_matmul_precision("highest"):
            features = self._layers(self.layout.before_cell, "before_cell", features, mask)
            features = self._drop(features, keys, 0)
            features = _dropped(features, keys, 2, config.channel_dropout, (1, features.shape[-1]))
            states = self._states(features, mask, readout, tuple(side.shape[-1] for side in streams[1:]))
            state = jnp.concatenate([MERGES[self.layout.merge](states), *looks], -1)
            if config.standardise == "readout":
                state = self._standardised("standardise", state, answered)
            state = self._drop(state, keys, 1)
            state = self._layers(self.layout.after_cell, "after_cell", state, answered)
            if self.headless:
                return state
            outputs = initializers.Dense(self.outputs, name="head")(state)
            return outputs if self.axes or config.temperature == 1 else outputs / config.temperature

    def _beside_the_encoder(self, features: Array, mask: Array) -> tuple[Array, list[Array]]:
        """The encoder's features, and each other stream's, which are standardised since they may have any scale."""
        sides: list[Array] = []
        for number, width in reversed(list(enumerate(self.streams))):
            features, side = jnp.split(features, [features.shape[-1] - width], -1)
            sides.insert(0, self._standardised(f"standardise_stream{number}", side, mask))
        return features, sides

    def _standardised(self, name: str, values: Array, mask: Array) -> Array:
        return channel_layers.apply(_STANDARDISE, name, values, mask, self.axes)

    def _states(self, features: Array, mask: Array, readout: str, streams: tuple[int, ...]) -> list[Array]:
        """What the readout makes of the sequence model's outputs, for each direction that it runs in."""
        both = self.config.bidirectional
        make = self._maker(self.config.cell, self.config.hidden, self.layout.cell_options)
        if isinstance(make.func, type) and issubclass(make.func, WholeSequenceModel):
            answers = self.outputs if self.per_frame else 0
            whole = functools.partial(
                make, both_ways=both, streams=streams, answers=answers, window=self.window, axes=self.axes
            )
            return _directions(whole, readout, False, "", features, mask)
        return _directions(make, readout, both, "", features, mask)

    @nn.nowrap
    def _maker(self, cell: Code, hidden: int, options: CellOptions) -> functools.partial[SequenceModel]:
        return functools.partial(sequence.named(cell, hidden), options=options, unroll=self.unroll)

    def _layers(self, layers: tuple[HeadLayer, ...], prefix: str, values: Array, mask: Array) -> Array:
        for name, layer in named(layers, prefix):
            if isinstance(layer, Recurrence):
                make = self._maker(layer.cell, layer.hidden, layer.options)
                values = MERGES[layer.merge](
                    _directions(make, EACH_FRAME, layer.bidirectional, f"{name}_", values, mask)
                )
            else:
                values = channel_layers.apply(layer, name, values, mask, self.axes)
        return values

    def _drop(self, values: Array, keys: Array | None, site: int) -> Array:
        return _dropped(values, keys, site, self.config.dropout, values.shape[1:])


def _with_differences(features: Array, differences: str) -> Array:
    if differences not in ("features", "both", "signed"):
        return features
    change = jnp.diff(features, axis=1, prepend=features[:, :1])
    parts = [features, jnp.abs(change)]
    if differences == "signed":
        parts.append(change)
    return jnp.concatenate(parts, -1)


def _dropped(values: Array, keys: Array | None, site: int, share: float, shape: tuple[int, ...]) -> Array:
    """Dropout with a key for each clip, so that it does not depend on the devices."""
    if keys is None or not share:
        return values
    kept = jax.vmap(lambda key: jax.random.bernoulli(jax.random.fold_in(key, site), 1 - share, shape))(keys)
    return jnp.where(kept, values / (1 - share), 0)


def _within_window(features: Array, mask: Array, both_ways: bool) -> Array:
    """Each feature standardised over the window, or without `both_ways`, over its frames so far."""
    weights = mask[..., None].astype(features.dtype)

    def total(values: Array) -> Array:
        return values.sum(1, keepdims=True) if both_ways else values.cumsum(1)

    def mean(values: Array) -> Array:
        return total(values * weights) / jnp.maximum(total(weights), 1)

    centred = features - mean(features)
    return centred * jax.lax.rsqrt(mean(centred * centred) + 0.01)


def _directions(
    make: Callable[..., SequenceModel], readout: str, both: bool, prefix: str, features: Array, mask: Array
) -> list[Array]:
    directions = {"forward": False, "backward": True} if both else {"forward": False}
    return [
        Readout(readout, reverse)(make(reverse=reverse, name=prefix + name)(features, mask), mask)
        for name, reverse in directions.items()
    ]
