"""The head that is solved, and not trained: features pooled over time, a Gaussian kernel, and a linear layer.

The pooling has no weights, so it is computed once for all folds. `training/solve.py` finds the rest in closed form.
Random convolutions follow MiniRocket (Dempster and others, KDD 2021).
"""

import functools
from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float32

from jaxtd.config.architecture import Layout
from jaxtd.config.schema import ModelConfig
from jaxtd.models import initializers

Values = TypeVar("Values", np.ndarray, Array)
Signals = Float32[Array, "clips time signals"]
Weights = Float32[Array, "clips time 1"]  # 1 for a frame, and 0 for padding

MOST_CENTRES = 768
FURTHEST = 4.0  # standard deviations, at which values are cut off
MOST_SIGNALS = 96  # Beside that many, a head with an answer for each frame takes their principal components.
MANY_SIGNALS = 400  # as an encoder gives, of which fewer statistics are taken
TAPS = 9
DILATIONS = (1, 2, 3, 5)
KERNELS_FOR_CLIPS = 256  # of each dilation
KERNELS_FOR_FRAMES = 48
LAGS = (1, 2, 4, 8)
REACHES = (1, 4, 13, 40)  # frames before and after, over which a frame's statistics are taken
KERNEL_REACHES = (2, 10)


class SolvedHead(nn.Module):
    config: ModelConfig
    outputs: int
    layout: Layout
    per_frame: bool = False
    headless: bool = False  # it gives the pooled features

    @nn.compact
    def __call__(
        self, features: Signals, mask: Bool[Array, "clips time"], keys: Array | None = None
    ) -> Float32[Array, "clips *time outputs"]:
        width = features.shape[-1]
        mean = self.param("signal_mean", initializers.zeros, (width,))
        gain = self.param("signal_gain", initializers.ones, (width,))
        components = None
        if is_projected(width, self.per_frame):
            components = self.param("components", initializers.zeros, (width, MOST_SIGNALS))
        with jax.default_matmul_precision("highest"):
            pooled = jnp.concatenate(pool(features, mask, mean, gain, components, self.per_frame), -1)
            names = ("pooled_mean", "pooled_gain", "pooled_weight")
            scaling = [self.param(name, initializers.ones, pooled.shape[-1:]) for name in names]
            scaled = standardised(pooled, *scaling[:2]) * scaling[2]
            if self.headless:
                return scaled
            centres = self.param("centres", initializers.zeros, (pooled.shape[-1], self.layout.centres))
            return initializers.Dense(self.outputs, name="head")(likeness(scaled, centres)) / self.config.temperature


def is_projected(signals: int, per_frame: bool) -> bool:
    return per_frame and signals > MOST_SIGNALS


def standardised(values: Values, mean: Values, gain: Values) -> Values:
    xp = values.__array_namespace__()
    return xp.minimum(xp.maximum((values - mean) * gain, -FURTHEST), FURTHEST)


def likeness(scaled: Values, centres: Values) -> Values:
    """The Gaussian kernel. Two unrelated clips lie at a squared distance of about 2."""
    distances = (scaled * scaled).sum(-1, keepdims=True) + (centres * centres).sum(0) - 2 * (scaled @ centres)
    return scaled.__array_namespace__().exp(-distances / 3)


def pool(
    features: Signals, mask: Array, mean: Array, gain: Array, components: Array | None, per_frame: bool
) -> tuple[Array, Array]:
    """The statistics and the convolutions' features, for each clip or each frame."""
    weights = mask[..., None].astype(jnp.float32)
    signals = standardised(features, mean, gain) * weights
    if components is not None:
        signals = signals @ components
    if per_frame:
        return _statistics_around(signals, weights), _convolutions_around(signals, weights)
    return _statistics(signals, weights), _convolutions(signals, weights)


def _statistics(signals: Signals, weights: Weights) -> Array:
    mean = _mean(signals, weights)
    centred = signals - mean[:, None]
    statistics = [mean, _log(jnp.sqrt(_mean(jnp.square(centred), weights) + 1e-6)), _highest(signals, weights)]
    # From -1 at the first frame to 1 at the last, so that the order of things counts.
    place = (2 * weights.cumsum(1) - 1) / jnp.maximum(weights.sum(1, keepdims=True), 1) - 1
    statistics.append(_mean(centred * place, weights))
    if signals.shape[-1] >= MANY_SIGNALS:
        return jnp.concatenate(statistics, -1)
    statistics += [_highest(-signals, weights), _mean(centred * jnp.square(place), weights)]
    statistics += [_mean(jnp.tanh(2 * (signals - level)), weights) for level in (-1, 0, 1)]
    for lag in LAGS:
        change = jnp.abs(signals - _shifted(signals, lag))
        statistics.append(_log(_mean(change, weights * _shifted(weights, lag))))
    return jnp.concatenate(statistics, -1)


def _convolutions(signals: Signals, weights: Weights) -> Array:
    """Each response's size, and how often it is high or low for that size."""
    responses = _responses(signals - _mean(signals, weights)[:, None] * weights, KERNELS_FOR_CLIPS)
    size = _mean(jnp.abs(responses), weights)
    relative = responses / (size[:, None] + 0.01)
    shares = [_mean(_step(relative - level), weights) for level in (-0.8, 0.8)]
    return jnp.concatenate([jnp.sqrt(size + 1e-4), *shares], -1)


def _statistics_around(signals: Signals, weights: Weights) -> Array:
    sums = _RunningSums(signals, weights)
    squares = _RunningSums(jnp.square(signals), weights)
    statistics = [signals]
    for reach in REACHES:
        mean = sums.mean(-reach, reach)
        variance = jnp.maximum(squares.mean(-reach, reach) - jnp.square(mean), 0)
        statistics += [mean, jnp.log(variance + 0.01), sums.mean(0, reach) - sums.mean(-reach, 0)]
    return jnp.concatenate(statistics, -1)


def _convolutions_around(signals: Signals, weights: Weights) -> Array:
    responses = _responses(signals, KERNELS_FOR_FRAMES)
    sums = _RunningSums(jnp.maximum(responses, 0) * weights, weights)
    return jnp.concatenate([jnp.sqrt(jnp.maximum(sums.mean(-r, r), 0) + 0.01) for r in KERNEL_REACHES], -1)


class _RunningSums:
    """Means over any stretch around each frame, from one cumulative sum."""

    margin = max(*REACHES, *KERNEL_REACHES) + 1

    def __init__(self, values: Signals, weights: Weights) -> None:
        self._time = values.shape[1]
        self._values = _padded(values, self.margin).cumsum(1)
        self._weights = _padded(weights, self.margin).cumsum(1)

    def mean(self, first: int, last: int) -> Array:
        """Both ends count from the frame, and are included."""

        def total(sums: Array) -> Array:
            return _part(sums, self.margin + last, self._time) - _part(sums, self.margin + first - 1, self._time)

        return total(self._values) / jnp.maximum(total(self._weights), 1)


def _responses(signals: Signals, count: int) -> Array:
    """Of `count` kernels for each dilation, each on a signed sum of a few signals."""
    responses = []
    for dilation in DILATIONS:
        mixing, taps = _kernels(signals.shape[-1], count, dilation)
        mixed = _padded(signals @ mixing, TAPS // 2 * dilation)
        responses.append(sum(tap * _part(mixed, n * dilation, signals.shape[1]) for n, tap in enumerate(taps)))
    return jnp.concatenate(responses, -1)


@functools.cache
def _kernels(signals: int, count: int, dilation: int) -> tuple[np.ndarray, np.ndarray]:
    # NumPy promises that this generator's numbers never change, so stored runs keep their kernels.
    rng = np.random.RandomState(dilation)
    mixing = np.zeros((signals, count), np.float32)
    taps = np.full((TAPS, count), -1, np.float32)
    for kernel in range(count):
        chosen = rng.randint(signals, size=rng.randint(1, 5))
        mixing[chosen, kernel] = rng.choice([-1, 1], len(chosen)) / np.sqrt(len(chosen))
        taps[rng.permutation(TAPS)[:3], kernel] = 2
    return mixing, taps / np.float32(np.sqrt(18))


def _mean(values: Signals, weights: Weights) -> Array:
    return (values * weights).sum(1) / jnp.maximum(weights.sum(1), 1)


def _highest(values: Signals, weights: Weights) -> Array:
    return (values * weights + (weights - 1) * FURTHEST).max(1)


def _log(values: Array) -> Array:
    return jnp.log(values + 0.02)


def _step(values: Array) -> Array:
    """It slopes, so that rounding on another device cannot flip it."""
    return jnp.minimum(jnp.maximum(2 * values, -1), 1)


def _shifted(values: Signals, lag: int) -> Array:
    """What was `lag` frames earlier, and 0 before the first."""
    return _part(_padded(values, lag), 0, values.shape[1])


def _padded(values: Signals, margin: int) -> Array:
    return jnp.pad(values, [(0, 0), (margin, margin), (0, 0)])


def _part(values: Signals, first: int, length: int) -> Array:
    return jax.lax.slice_in_dim(values, first, first + length, axis=1)
