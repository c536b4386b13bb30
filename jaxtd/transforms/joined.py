"""For an ensemble whose models take a frame in different ways. A kept frame is one row: each way's bytes in turn."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd.config.schema import Config
from jaxtd.transforms.transform import Inputs, Keep, Transform


@dataclass(frozen=True)
class Joined(Transform):
    ways: tuple[Transform, ...]

    @classmethod
    def applies(cls, config: Config) -> bool:
        return False

    @property
    def extra_frames(self) -> int:  # type: ignore[override]
        return max(part.extra_frames for part in self.ways)

    @property
    def history(self) -> int:  # type: ignore[override]
        return max(part.history for part in self.ways)

    @property
    def parts(self) -> Sequence[Transform]:
        return self.ways

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._edges[-1],)

    @property
    def cache_key(self) -> tuple[object, ...]:
        return tuple(part.cache_key for part in self.ways)

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        keeps = [(part, part.start_clip()) for part in self.ways]
        return lambda frame: np.concatenate([part.crop(keep(frame)).ravel() for part, keep in keeps])

    def of_part(self, part: Transform, inputs: Inputs) -> Inputs:
        """An export gives a list, with each part's own."""
        number = [each.cache_key for each in self.ways].index(part.cache_key)
        if isinstance(inputs, list):
            return inputs[number]
        return inputs[..., self._edges[number] : self._edges[number + 1]].reshape(*inputs.shape[:-1], *part.shape)

    def picture(self, kept: np.ndarray) -> np.ndarray:
        return self.ways[0].picture(self.of_part(self.ways[0], kept))

    @functools.cached_property
    def _edges(self) -> list[int]:
        return np.cumsum([0, *(math.prod(part.shape) for part in self.ways)]).tolist()
