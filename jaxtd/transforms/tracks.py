"""Tracks and sensors. The device derives features from the kept frames.

A kept frame has data.pool readings, which lead up to it. Each has two rows: each channel's last known value, and the
reading's own, with NaN where that is missing. A hidden keypoint is most likely still where it was last seen, and the
second row tells the model that it is hidden.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from jaxtyping import Float

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config
from jaxtd.errors import BadClip, some
from jaxtd.media import focal, keypoints
from jaxtd.media.faults import Fault
from jaxtd.media.keypoints import LIKELY, Keypoints
from jaxtd.media.timeline import Media, Timeline
from jaxtd.transforms.stream import InputStream, Keep, Kept

if TYPE_CHECKING:
    from jax import Array

MOST_PAIRS = 600  # of keypoints, which is all of them for up to 35
_FINITE = 1e30
_LEAST_DEVIATION = 0.003  # within a frame, as a share of that over the training data
_READINGS_AT_ONCE = 4096
Inputs = TypeVar("Inputs", np.ndarray, "Array")
Features = list[tuple[Inputs, Inputs]]  # values, and where they are known


class Tracks(InputStream):
    dtype = np.float32
    extra_frames = 1
    history = sys.maxsize

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.data.tracks

    @functools.cached_property
    def channels(self) -> tuple[str, ...]:
        return split_channels(self.config.data.channels)

    @property
    def pool(self) -> int:
        return self.config.data.pool

    @property
    def shape(self) -> tuple[int, ...]:
        return 2 * self.pool, len(self.channels)

    @property
    def cache_key(self) -> tuple[object, ...]:
        return "tracks", self.channels, LIKELY, *([self.pool] if self.pool > 1 else [])

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        """It takes the readings of one frame."""
        keep = self._keeping()
        return lambda readings: keep(readings)[0]

    def start_checking(self) -> Callable[[np.ndarray], Fault]:
        check = self._checking()
        return lambda readings: check(readings)[0]

    def readings(self, kept: np.ndarray) -> np.ndarray:
        return kept[..., 1::2, :] if self.pool > 1 else kept[..., 1, :]

    def from_readings(self, readings: Array) -> Array:
        """As `start_clip` does, looking twice as far back in each round."""
        import jax.numpy as jnp

        rows = readings.reshape(readings.shape[0], -1, readings.shape[-1])
        held = own = jnp.where(self._is_known(rows), rows, np.nan)
        for step in (2**power for power in range(11 + self.pool.bit_length())):
            earlier = jnp.pad(held, [(0, 0), (step, 0), (0, 0)], constant_values=np.nan)[:, :-step]
            held = jnp.where(jnp.abs(held) < _FINITE, held, earlier)
        return jnp.stack([held, own], -2).reshape(*readings.shape[:2], *self.shape)

    def kept_frames(self, media: Media, wanted: Timeline) -> Iterator[Kept]:
        """Many readings are worked on at once, since each alone is too small to be worth a call."""
        places = self.places(media.name, wanted.channels)
        keys = leading_up(np.append(wanted.keys[0], wanted.keys[:-1]), wanted.keys, self.pool)
        distinct, counts = np.unique(keys, return_counts=True)
        keep = self._keeping()
        check = self._checking()
        with closing(media.frames(dataclasses.replace(wanted, keys=distinct))) as rows:
            readings = itertools.chain.from_iterable(map(itertools.repeat, rows, counts.tolist()))
            while some := list(itertools.islice(readings, _READINGS_AT_ONCE // self.pool * self.pool)):
                chosen = np.column_stack([np.array(some), np.ones(len(some), np.float32)])[:, places]
                for frame, fault in zip(keep(chosen), check(chosen)):
                    yield Kept({self.name: frame}, (1, len(wanted.channels)), fault)

    def places(self, name: str, own: Sequence[str]) -> list[int]:
        """Of the run's channels among a file's `own`. A likelihood that the file lacks is -1, and counts as 1."""
        if not own:
            raise BadClip(name, "it holds pictures, but the run takes tracks; give the tracker's file for it")
        # Beside another column, such as one of labels, a file's keypoints keep their own spelling.
        place = {channel: number for names in (map(keypoints.spelt, own), own) for number, channel in enumerate(names)}
        if all(map(str.isdecimal, own)) and len(own) == len(self.channels) and not place.keys() >= set(self.channels):
            return list(range(len(own)))  # an array has no names, so its order counts
        if missing := [each for each in self.channels if each not in place and not each.endswith(".likelihood")]:
            lacks, has = (list(dict.fromkeys(map(keypoint_of, names))) for names in (missing, own))
            raise BadClip(
                name, f"it lacks {some(lacks, 6)}; it has {some(has, 12)}. data.channels chooses which are used"
            )
        return [place.get(channel, -1) for channel in self.channels]

    def fitted(self, windows: Iterable[np.ndarray]) -> Preprocessing:
        """How to scale the features, given some stretches of the training clips."""
        count = total = squares = np.zeros(1)
        for window in windows:
            with np.errstate(invalid="ignore", over="ignore"):
                values, known = self._features(window[None].astype(np.float64))
            values = np.where(known, values, 0).reshape(-1, values.shape[-1])
            count, total, squares = count + known.sum((0, 1)), total + values.sum(0), squares + (values**2).sum(0)
        mean = total / count.clip(1)
        deviation = np.sqrt((squares / count.clip(1) - mean**2).clip(0))
        return Preprocessing(
            tuple(mean.tolist()), tuple(np.where(deviation > 1e-6 * np.abs(mean), deviation, 1).tolist())
        )

    def scaled(self, inputs: Array, preprocessing: Preprocessing) -> Array:
        """What is unknown gets the training data's mean, and other features say that it is unknown."""
        import jax
        import jax.numpy as jnp

        with jax.default_matmul_precision("highest"):
            values, known = self._features(inputs)
        mean, std = (np.array(each, np.float32) for each in (preprocessing.mean, preprocessing.std))
        scaled = jnp.where(known, (values - mean) / std, 0)
        if self.pool == 1:
            return _compressed(scaled)
        return _pooled(scaled, known).reshape(inputs.shape[0], inputs.shape[1] - 1, 2 * len(mean))

    def plain(self, inputs: np.ndarray) -> np.ndarray:
        """The last known values, with a frame's readings side by side."""
        return np.nan_to_num(inputs[:, :, ::2]).reshape(*inputs.shape[:2], -1)

    def picture(self, kept: np.ndarray) -> np.ndarray:
        return keypoints.pictures(kept[:, -1], self.channels)

    def _keeping(self) -> Callable[[np.ndarray], np.ndarray]:
        """From the next readings of a clip to the kept frames that they fill."""
        last = np.full((1, len(self.channels)), np.nan, np.float32)

        def keep(readings: np.ndarray) -> np.ndarray:
            rows = readings.reshape(-1, len(self.channels))
            with np.errstate(invalid="ignore"):
                is_known = self._is_known(rows)
            newest = np.maximum.accumulate(is_known * np.arange(1, len(rows) + 1)[:, None])
            held = np.take_along_axis(np.concatenate([last, rows], dtype=np.float32), newest, 0)
            last[:] = held[-1]
            return np.stack([held, np.where(is_known, rows, np.float32(np.nan))], 1).reshape(-1, *self.shape)

        return keep

    def _checking(self) -> Callable[[np.ndarray], list[Fault]]:
        """From the same to those frames' faults."""
        names = np.array([keypoint_of(name).rpartition(".")[0] if self._points else "" for name in self.channels])
        # A tracker gives a likelihood even where it saw nothing.
        is_reading = np.array([not name.endswith(".likelihood") for name in self.channels])
        if self.config.data.per_animal:  # The others may come and go.
            is_reading &= names == focal.SUBJECT
        animals = (names[:, None] == np.unique(names[is_reading])) & is_reading[:, None]
        was_seen = np.zeros(animals.shape[1], bool)
        last = np.full((1, len(names)), np.nan)
        counts = animals.sum(0)
        # Keypoints are often hidden, and a few still show a pose. Each of a sensor's channels tells something else.
        too_few = counts / 3 if self._points else (counts - 1) / 2

        def check(readings: np.ndarray) -> list[Fault]:
            rows = readings.reshape(-1, len(names))
            with np.errstate(invalid="ignore"):
                is_known = self._is_known(rows).reshape(-1, self.pool, len(names))
            known = is_known.any(1).astype(int) @ animals
            so_far = np.logical_or.accumulate(known > 0) | was_seen
            was_seen[:] = so_far[-1]
            # A tracker may rightly repeat itself for a still animal, but not with all points in the corner.
            repeats = rows == (0 if self._points else np.concatenate([last, rows[:-1]]))
            last[:] = rows[-1]
            stuck = (repeats.reshape(is_known.shape).all(1) & is_reading).sum(1)
            faults = {
                Fault.NO_READING: ~known.any(1),
                Fault.STUCK: stuck == counts.sum() if self._points else stuck > counts.sum() / 2,
                Fault.MOST_MISSING: (known <= too_few).all(1),
                Fault.SOME_MISSING: (known < counts).any(1) & (not self._points),
                Fault.NO_ANIMAL: ~so_far.all(1),
            }
            return list(map(Fault, np.select(list(faults.values()), list(faults), Fault.NONE).tolist()))

        return check

    def _is_known(self, rows: Inputs) -> Inputs:
        """A keypoint is known if it has both coordinates, and is likely."""
        xp, is_finite = rows.__array_namespace__(), abs(rows) < _FINITE
        if not (points := self._points):
            return is_finite
        picks, finite = _picks(points, rows.shape[-1]), is_finite.astype(np.float32)
        # Where the tracker gives no likelihood, the point counts as likely.
        is_unlikely = (is_finite & (rows < LIKELY)).astype(np.float32) @ picks[2]
        is_seen = finite @ (picks[0] + picks[1]) - is_unlikely > 1.5
        return is_finite & (xp.where(is_seen, np.float32(1), np.float32(0)) @ picks.sum(0).T > 0.5)

    def _features(self, kept: Inputs) -> tuple[Inputs, Inputs]:
        """Of each reading but the first frame's. With pooling, each frame's are a row of their own."""
        xp = kept.__array_namespace__()
        if self.pool > 1:  # Each frame begins with the last reading of the one before.
            kept = xp.concatenate([kept[:, :-1, -2:], kept[:, 1:]], 2).reshape(-1, self.pool + 1, 2, kept.shape[-1])
        known = abs(kept) < _FINITE
        rows, was_known, is_known = xp.where(known, kept, 0)[:, :, 0], known[:, :, 0], known[:, :, 1]
        if self.pool > 1 and not self._points and len(self.channels) % 3 == 0:
            rows, was_known, is_known = _with_norms(rows, was_known, is_known)
        found = (
            _of_keypoints(rows, was_known, is_known, self._points)
            if self._points
            else _of_sensors(rows, was_known, is_known)
        )
        values, masks = zip(*found)
        return xp.concatenate(values, -1), xp.concatenate(masks, -1)

    @functools.cached_property
    def _points(self) -> Keypoints | None:
        """These features are of a plane, so points with a depth count as sensors."""
        points = keypoints.of(self.channels)
        return None if points and points.has_depth else points


def split_channels(setting: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (setting or "").split(",") if name.strip())


def keypoint_of(channel: str) -> str:
    name, _, part = channel.rpartition(".")
    return name if part in ("x", "y", "likelihood") else channel


def leading_up(before: np.ndarray | int, rows: np.ndarray | int, count: int) -> np.ndarray:
    """For each of `rows`, `count` that are evenly spread since the one `before` it, and end with itself."""
    return np.expand_dims(rows, -1) - np.multiply.outer(rows - before, np.arange(count)[::-1]) // count


def _compressed(scaled: Array) -> Array:
    """A tracker's slips lie far out."""
    xp = scaled.__array_namespace__()
    return xp.sign(scaled) * xp.log(1 + abs(scaled))


def _pooled(scaled: Float[Array, "frames readings features"], known: Array) -> Float[Array, "frames 2*features"]:
    """The mean and the log deviation of what is known, each near 0. It takes two readings to know a deviation."""
    xp = scaled.__array_namespace__()
    count = known.astype(np.float32).sum(1)
    mean = scaled.sum(1) / xp.maximum(count, 1)
    deviation = xp.sqrt(xp.where(known, (scaled - mean[:, None]) ** 2, 0).sum(1) / xp.maximum(count, 1))
    spread = xp.where(count > 1.5, xp.log(deviation + _LEAST_DEVIATION) / 2 + 1, 0)
    return xp.concatenate([_compressed(mean), spread], -1)


def _with_norms(rows: Inputs, *known: Inputs) -> list[Inputs]:
    """The norm of a sensor's three axes does not depend on how it is worn."""
    xp = rows.__array_namespace__()
    triples: np.ndarray = np.eye(rows.shape[-1] // 3, dtype=np.float32).repeat(3, 0)
    added = [xp.sqrt(rows**2 @ triples), *(each.astype(rows.dtype) @ triples > 2.5 for each in known)]
    return [xp.concatenate(pair, -1) for pair in zip((rows, *known), added)]


def _of_sensors(rows: Inputs, was_known: Inputs, is_known: Inputs) -> Features[Inputs]:
    change, both = rows[:, 1:] - rows[:, :-1], is_known[:, 1:] & was_known[:, :-1]
    return [
        (rows[:, 1:], was_known[:, 1:]),
        (change, both),
        (abs(change), both),
        _always(is_known[:, 1:].astype(rows.dtype)),
    ]


def _of_keypoints(rows: Inputs, was_known: Inputs, is_known: Inputs, points: Keypoints) -> Features[Inputs]:
    """None depends on where the animals are, or on which way they face."""
    xp, picks, pairs = rows.__array_namespace__(), _picks(points, rows.shape[-1]), _pairs(points)
    x, y, likelihood = (rows @ pick for pick in picks)
    placed, seen = (each.astype(rows.dtype) @ picks[0] for each in (was_known, is_known))
    distance, measured = xp.sqrt((x @ pairs) ** 2 + (y @ pairs) ** 2), placed @ abs(pairs) > 1.5
    moved = xp.sqrt((x[:, 1:] - x[:, :-1]) ** 2 + (y[:, 1:] - y[:, :-1]) ** 2)
    found = [
        (xp.log(1 + distance[:, 1:]), measured[:, 1:]),
        (xp.log(1 + moved), placed[:, :-1] > 0.5),
        (xp.log(1 + abs(distance[:, 1:] - distance[:, :-1])), measured[:, :-1]),
        _always(seen[:, 1:]),
        _always(abs(likelihood * seen)[:, 1:]),
    ]
    animals = np.unique([name.rpartition(".")[0] for name in points.names], return_inverse=True)[1]
    between = np.array([animals[ends[0]] != animals[ends[1]] for ends in map(np.flatnonzero, pairs.T)], bool)
    if between.any():  # how near the animals come, with whichever parts
        nearest = xp.where(measured & between, distance, _FINITE)[:, 1:].min(-1, keepdims=True)
        found.append((xp.log(1 + nearest), nearest < _FINITE / 2))
    return found


def _always(values: Inputs) -> tuple[Inputs, Inputs]:
    return values, values >= 0


@functools.cache
def _picks(points: Keypoints, channels: int) -> Float[np.ndarray, "3 channels keypoints"]:
    """The matrices that take x, y and the likelihoods from a row."""
    return (np.arange(channels)[:, None] == np.array([points.x, points.y, points.likelihood])[:, None]).astype(
        np.float32
    )


def _pairs(points: Keypoints) -> Float[np.ndarray, "keypoints pairs"]:
    """The matrix that takes differences between keypoints."""
    each = np.eye(len(points.names), dtype=np.float32)
    first, second = np.triu_indices(len(each), 1)
    kept = np.linspace(0, len(first) - 1, min(len(first), MOST_PAIRS)).astype(int)
    return each[:, first[kept]] - each[:, second[kept]]
