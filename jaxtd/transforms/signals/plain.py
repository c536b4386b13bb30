"""Signals in the files' own units: those of sensors, and for data.signals `distances`, those between keypoints."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxtd.config.architecture import Preprocessing
from jaxtd.media.keypoints import Keypoints
from jaxtd.transforms.signals.base import FINITE, Magnitudes, Signals, Values, compressed, scaling, with_reading_before

MOST_PAIRS = 600  # of keypoints, which is all of them for up to 35
_LEAST_DEVIATION = 0.003  # within a frame, as a share of that over the training data
_LEEWAY = 4.0  # People differ by less, and units such as g and m/s² by more.
Features = list[tuple[Values, Values]]  # values, and where they are known


@dataclass(frozen=True)
class _Plain(Signals):
    pool: int

    def fitted(self, windows: Sequence[np.ndarray]) -> Preprocessing:
        with np.errstate(invalid="ignore", over="ignore"):
            return scaling(self._features(window[None].astype(np.float64)) for window in windows)

    def of_frames(self, kept: Values, preprocessing: Preprocessing) -> Values:
        scaled, known = self._scaled(kept, preprocessing)
        if self.pool == 1:
            return compressed(scaled)
        return _pooled(scaled, known).reshape(kept.shape[0], kept.shape[1] - 1, 2 * len(preprocessing.mean))

    def _scaled(self, kept: Values, preprocessing: Preprocessing) -> tuple[Values, Values]:
        """With where they are known. What is unknown gets the training data's mean."""
        values, known = self._features(kept)
        mean, std = (np.array(each, np.float32) for each in (preprocessing.mean, preprocessing.std))
        return kept.__array_namespace__().where(known, (values - mean) / std, 0), known

    def _features(self, kept: Values) -> tuple[Values, Values]:
        """Of each reading but the first frame's. With pooling, each frame's are a row of their own."""
        xp = kept.__array_namespace__()
        kept = with_reading_before(kept) if self.pool > 1 else kept
        known = abs(kept) < FINITE
        values, masks = zip(*self._of_rows(xp.where(known, kept, 0)[:, :, 0], known[:, :, 0], known[:, :, 1]))
        return xp.concatenate(values, -1), xp.concatenate(masks, -1)

    @abstractmethod
    def _of_rows(self, rows: Values, was_known: Values, is_known: Values) -> Features[Values]: ...


@dataclass(frozen=True)
class Sensors(_Plain):
    channels: tuple[str, ...]

    def magnitudes(self, kept: np.ndarray, preprocessing: Preprocessing) -> Magnitudes:
        names = list(self.channels)
        sizes = np.abs(kept[:, -1], dtype=np.float64)
        if len(names) % 3 == 0:  # Any one axis may lie across gravity, so all three tell more.
            names += map("{} to {}".format, self.channels[::3], self.channels[2::3])
            sizes = np.hstack([sizes, np.linalg.norm(sizes.reshape(len(kept), -1, 3), axis=2)])
        return Magnitudes([f"channel {name}" for name in names], sizes, [_LEEWAY] * len(names))

    def _of_rows(self, rows: Values, was_known: Values, is_known: Values) -> Features[Values]:
        if self.pool > 1 and len(self.channels) % 3 == 0:
            rows, was_known, is_known = _with_norms(rows, was_known, is_known)
        change = rows[:, 1:] - rows[:, :-1]
        both = is_known[:, 1:] & was_known[:, :-1]
        return [
            (rows[:, 1:], was_known[:, 1:]),
            (change, both),
            (abs(change), both),
            _always(is_known[:, 1:].astype(rows.dtype)),
        ]


@dataclass(frozen=True)
class Readings(Sensors):
    """Without their changes, which a solved head's convolutions find by themselves."""

    def of_frames(self, kept: Values, preprocessing: Preprocessing) -> Values:
        return super().of_frames(kept, preprocessing) if self.pool > 1 else self._scaled(kept, preprocessing)[0]

    def _of_rows(self, rows: Values, was_known: Values, is_known: Values) -> Features[Values]:
        if len(self.channels) % 3 == 0:
            rows, was_known = _with_norms(rows, was_known)
        return [(rows[:, 1:], was_known[:, 1:])]


@dataclass(frozen=True)
class Distances(_Plain):
    """They depend on the camera's distance and on the animals' order."""

    points: Keypoints

    def _of_rows(self, rows: Values, was_known: Values, is_known: Values) -> Features[Values]:
        xp = rows.__array_namespace__()
        picks = _picks(self.points, rows.shape[-1])
        pairs = _pairs(self.points)
        x, y, likelihood = (rows @ pick for pick in picks)
        placed, seen = (each.astype(rows.dtype) @ picks[0] for each in (was_known, is_known))
        distance = xp.sqrt((x @ pairs) ** 2 + (y @ pairs) ** 2)
        measured = placed @ abs(pairs) > 1.5
        moved = xp.sqrt((x[:, 1:] - x[:, :-1]) ** 2 + (y[:, 1:] - y[:, :-1]) ** 2)
        features = [
            (xp.log(1 + distance[:, 1:]), measured[:, 1:]),
            (xp.log(1 + moved), placed[:, :-1] > 0.5),
            (xp.log(1 + abs(distance[:, 1:] - distance[:, :-1])), measured[:, :-1]),
            _always(seen[:, 1:]),
            _always(abs(likelihood * seen)[:, 1:]),
        ]
        animals = self.points.animals
        between = np.array([animals[ends[0]] != animals[ends[1]] for ends in map(np.flatnonzero, pairs.T)], bool)
        if between.any():  # how near the animals come, with whichever parts
            nearest = xp.where(measured & between, distance, FINITE)[:, 1:].min(-1, keepdims=True)
            features.append((xp.log(1 + nearest), nearest < FINITE / 2))
        return features


def _pooled(scaled: Values, known: Values) -> Values:
    """The mean and the log deviation of each frame's known readings, both near 0. A deviation takes two readings."""
    xp = scaled.__array_namespace__()
    count = known.astype(np.float32).sum(1)
    mean = scaled.sum(1) / xp.maximum(count, 1)
    deviation = xp.sqrt(xp.where(known, (scaled - mean[:, None]) ** 2, 0).sum(1) / xp.maximum(count, 1))
    spread = xp.where(count > 1.5, xp.log(deviation + _LEAST_DEVIATION) / 2 + 1, 0)
    return xp.concatenate([compressed(mean), spread], -1)


def _with_norms(rows: Values, *known: Values) -> list[Values]:
    """The norm of a sensor's three axes does not depend on how it is worn."""
    xp = rows.__array_namespace__()
    triples: np.ndarray = np.eye(rows.shape[-1] // 3, dtype=np.float32).repeat(3, 0)
    added = [xp.sqrt(rows**2 @ triples), *(each.astype(rows.dtype) @ triples > 2.5 for each in known)]
    return [xp.concatenate(pair, -1) for pair in zip((rows, *known), added)]


def _always(values: Values) -> tuple[Values, Values]:
    return values, values >= 0


@functools.cache
def _picks(points: Keypoints, channels: int) -> Float[np.ndarray, "3 channels keypoints"]:
    """The matrices that take x, y and the likelihoods from a row."""
    places = np.array([points.x, points.y, points.likelihood])
    return (np.arange(channels)[:, None] == places[:, None]).astype(np.float32)


def _pairs(points: Keypoints) -> Float[np.ndarray, "keypoints pairs"]:
    """The matrix that takes differences between keypoints."""
    each = np.eye(len(points.names), dtype=np.float32)
    first, second = np.triu_indices(len(each), 1)
    kept = np.linspace(0, len(first) - 1, min(len(first), MOST_PAIRS)).astype(int)
    return each[:, first[kept]] - each[:, second[kept]]
