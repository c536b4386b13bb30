"""The two steps from the kept frames of tracks to what the model sees."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from jaxtd.config.architecture import Preprocessing

if TYPE_CHECKING:
    from jax import Array

Values = TypeVar("Values", np.ndarray, "Array")
FINITE = 1e30


class Magnitudes(NamedTuple):
    """Positive quantities that the model relies on, by which a recording in other units can be told."""

    names: Sequence[str] = ()
    values: Float[np.ndarray, "frames names"] = np.zeros((0, 0))  # NaN is unknown
    leeways: Sequence[float] = ()  # the factors by which they may lie outside what training showed
    strays: float = 0.0  # the share of training's values at either end that is taken for slips


class Signals(ABC):
    @abstractmethod
    def fitted(self, windows: Sequence[np.ndarray]) -> Preprocessing:
        """How to scale them, given the kept frames of some windows of the training clips."""

    @abstractmethod
    def of_frames(self, kept: Values, preprocessing: Preprocessing) -> Values:
        """`[clips, time, features]` for each frame but the first, from that frame and the one before."""

    def in_window(self, features: Values, mask: Values, preprocessing: Preprocessing) -> Values:
        """The step that needs the whole window."""
        return features

    def magnitudes(self, kept: np.ndarray, preprocessing: Preprocessing) -> Magnitudes:
        return Magnitudes()


def with_reading_before(kept: Values) -> Values:
    """`[frames, pool + 1, 2, channels]`: each frame but a clip's first, after the last reading of the one before."""
    joined = kept.__array_namespace__().concatenate([kept[:, :-1, -2:], kept[:, 1:]], 2)
    return joined.reshape(-1, kept.shape[2] // 2 + 1, 2, kept.shape[3])


def compressed(values: Values) -> Values:
    """A tracker's slips lie far out."""
    xp = values.__array_namespace__()
    return xp.sign(values) * xp.log(1 + abs(values))


def scaling(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Preprocessing:
    """The mean and deviation of each last column, from values and where they are known. A constant keeps its scale."""
    count = total = squares = np.zeros(1)
    for values, known in parts:
        rows = np.where(known, values, 0).reshape(-1, values.shape[-1]).astype(np.float64)
        count = count + known.reshape(rows.shape).sum(0)
        total = total + rows.sum(0)
        squares = squares + (rows**2).sum(0)
    mean = total / count.clip(1)
    deviation = np.sqrt((squares / count.clip(1) - mean**2).clip(0))
    return Preprocessing(tuple(mean.tolist()), tuple(np.where(deviation > 1e-6 * np.abs(mean), deviation, 1).tolist()))
