"""Signals of keypoints that survive the camera: those of `kinematics.py`, pooled and in units of the body's size.

That size is the mean over the window that the model sees. So live input and an export, which know nothing of the rest
of a recording, have the same. Until the window is there, lengths stay in the file's units.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd.config.architecture import Body, Preprocessing
from jaxtd.media.keypoints import Keypoints
from jaxtd.transforms.signals import geometry
from jaxtd.transforms.signals.base import Magnitudes, Signals, Values, compressed, scaling, with_reading_before
from jaxtd.transforms.signals.geometry import TINY, length, number
from jaxtd.transforms.signals.kinematics import Kinematics

_LEAST_DEVIATION = 0.01  # below which a feature shows only rounding
_READINGS_AT_ONCE = 4096
_WINDOWS_FOR_THE_SHAPE = 48
_READINGS_FOR_THE_SHAPE = 64  # of each
_LEEWAYS = {"size": 1.25, "place": 2.0}
_SLIPS = 0.02  # of the time, in which a tracker may be far off
_LEAST_WEIGHT = 0.07  # against the window's mean
_DEVIATION_KNEE = 0.01


@dataclass(frozen=True)
class BodySignals(Signals):
    keypoints: Keypoints
    pool: int
    chosen: frozenset[str]  # data.signals
    first_only: bool  # The answer is for the first animal.
    has_sides: bool = True  # Otherwise left and right look the same.

    @functools.cached_property
    def kinematics(self) -> Kinematics:
        return Kinematics(self.keypoints, self.chosen, self.first_only)

    def fitted(self, windows: Sequence[np.ndarray]) -> Preprocessing:
        some = [_thinned(window) for window in windows[:: -(-len(windows) // _WINDOWS_FOR_THE_SHAPE)]]
        body = geometry.usual_body([self.kinematics.poses(each) for each in some], self.kinematics.own_points)
        scales = scaling(self._relative(*batch, body) for batch in self._batches(windows, body))
        return Preprocessing(scales.mean, tuple(np.maximum(scales.std, _LEAST_DEVIATION).tolist()), body=body)

    def of_frames(self, kept: Values, preprocessing: Preprocessing) -> Values:
        assert preprocessing.body
        return self._measures(kept, preprocessing.body)

    def in_window(self, features: Values, mask: Values, preprocessing: Preprocessing) -> Values:
        """What is unknown gets the training data's mean, and other features say that it is unknown."""
        assert preprocessing.body
        xp = features.__array_namespace__()
        values, is_known = self._relative(features, mask, preprocessing.body)
        mean, std = (np.array(each, np.float32) for each in (preprocessing.mean, preprocessing.std))
        scaled = xp.where(is_known, compressed((values - mean) / std), 0)
        each = [scaled[:, :, animal] for animal in range(scaled.shape[2])]
        if each[1:] and "identity" not in self.chosen:  # These are the same for any order of the animals.
            highest, lowest = (functools.reduce(extreme, each) for extreme in (xp.maximum, xp.minimum))
            each = [(highest + lowest) / 2, (highest - lowest) / 2]
        return xp.concatenate(each, -1)

    def magnitudes(self, kept: np.ndarray, preprocessing: Preprocessing) -> Magnitudes:
        body = preprocessing.body
        assert body
        chosen = [name for name in _LEEWAYS if self.chosen & {name, "pixels"}]
        if not chosen:
            return Magnitudes()
        frame = geometry.frame_of(self.kinematics.poses(kept[:, None, -2:]), body)
        is_measured = (frame.points_seen > 1.5) & (frame.size > 0)
        counts = np.where(is_measured.any(0), is_measured.sum(0), np.nan)
        size, centre = ((each * is_measured).sum(0, keepdims=True) / counts for each in (frame.size, frame.centre))
        away = length(centre / size - np.reshape(body.place, (-1, 1, 1, 1)))
        quantities = {"size": ("the body", size), "place": ("the way from the usual place", 1 + away)}
        values = np.column_stack([quantities[name][1].ravel() for name in chosen])
        return Magnitudes([quantities[name][0] for name in chosen], values, [_LEEWAYS[name] for name in chosen], _SLIPS)

    def seen_in(self, windows: Sequence[np.ndarray], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
        """For each window's kept frames, what the model sees, computed on the host."""
        assert preprocessing.body
        for features, mask in self._batches(windows, preprocessing.body):
            yield from (own[real] for own, real in zip(self.in_window(features, mask, preprocessing), mask))

    def signal_of_each(self, body: Body) -> list[str]:
        """Its name in data.signals, for each feature of one animal. The model sees that many, or a multiple."""
        size, *others = (kind.signal for kind in self.kinematics.kinds(body))
        return [*([size] if "size" in self.chosen else []), *others * min(self.pool, 2)]

    def _batches(self, windows: Sequence[np.ndarray], body: Body) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Their measures and masks."""
        longest = max(2, *map(len, windows))
        count = -(-_READINGS_AT_ONCE // (longest * self.pool))
        for some in (windows[first : first + count] for first in range(0, len(windows), count)):
            kept = np.stack([np.pad(each, [(0, longest - len(each)), (0, 0), (0, 0)], "edge") for each in some])
            yield self._measures(kept, body), np.arange(1, longest) < np.array([[max(len(e), 2)] for e in some])

    def _measures(self, kept: Values, body: Body) -> Values:
        """For each animal and signal: its weight, its mean over the frame's readings, and any deviation."""
        xp = kept.__array_namespace__()
        signals = self.kinematics.signals(self.kinematics.poses(with_reading_before(kept)), body)
        values = xp.concatenate([_in_rows(each.values) for each in signals], 1)
        weights = xp.concatenate([_in_rows(xp.broadcast_to(each.weights, each.values.shape)) for each in signals], 1)
        total = weights.sum(2)
        mean = (values * weights).sum(2) / xp.maximum(total, TINY)
        pooled = [total, mean]
        if self.pool > 1:
            squares = (xp.square(values - mean[:, :, None]) * weights).sum(2)
            pooled.append(xp.sqrt(squares / xp.maximum(total, TINY)))
        columns = xp.concatenate(pooled, 1)
        width = columns.shape[0] * columns.shape[1]
        return columns.reshape(width, -1).T.reshape(kept.shape[0], kept.shape[1] - 1, width)

    def _relative(self, features: Values, mask: Values, body: Body) -> tuple[Values, Values]:
        """`[clips, time, animals, features]` in units of the window's body size, and where they are known."""
        xp = features.__array_namespace__()
        kinds = self.kinematics.kinds(body)
        count = len(kinds)
        measures = features.reshape(*features.shape[:2], -1, count * (3 if self.pool > 1 else 2))
        is_real = number(mask)[..., None, None]
        weights = measures[..., :1] * is_real
        total = weights.sum((1, 2), keepdims=True)
        log_size = (measures[..., count : count + 1] * weights).sum((1, 2), keepdims=True) / xp.maximum(total, TINY)
        usual = (measures[..., 1:count] * is_real).sum(1, keepdims=True) / xp.maximum(is_real.sum(1, keepdims=True), 1)
        unit = xp.where(np.array([kind.is_length for kind in kinds[1:]]), body.size * xp.exp(log_size), 1)
        is_known = measures[..., 1:count] > _LEAST_WEIGHT * usual
        mean = measures[..., count + 1 : 2 * count] / (unit * np.array([kind.knee for kind in kinds[1:]], np.float32))
        keeps_sign = np.array([self.has_sides or not kind.has_side for kind in kinds[1:]])
        parts = [(compressed(xp.where(keeps_sign, mean, abs(mean))), is_known)]
        if self.pool > 1:
            parts.append((xp.log(1 + measures[..., 2 * count + 1 :] / (unit * _DEVIATION_KNEE)), is_known))
        if "size" in self.chosen:
            parts.insert(0, (xp.broadcast_to(log_size, weights.shape), xp.broadcast_to(total > 0, weights.shape)))
        values, masks = zip(*parts)
        return xp.concatenate(values, -1), xp.concatenate(masks, -1)


def _thinned(window: np.ndarray) -> np.ndarray:
    """Some of its frames, as `[frames, 2 readings, 2, channels]`."""
    readings = with_reading_before(np.concatenate([window[:1], window])[None])
    return readings[:: -(-len(readings) // _READINGS_FOR_THE_SHAPE), -2:]


def _in_rows(values: Values) -> Values:
    """With the axes and the points as one."""
    animals, axes, points, *rest = values.shape
    return values.reshape(animals, axes * points, *rest)
