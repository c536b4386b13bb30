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
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import DISTANCES, READINGS, Config
from jaxtd.errors import BadClip, some
from jaxtd.media import focal, keypoints
from jaxtd.media.faults import Fault
from jaxtd.media.keypoints import LIKELY, Keypoints
from jaxtd.media.timeline import Media, Timeline
from jaxtd.transforms.gaps import Bridge
from jaxtd.transforms.signals.base import FINITE, Signals, Values
from jaxtd.transforms.signals.body import BodySignals
from jaxtd.transforms.signals.plain import Distances, Readings, Sensors
from jaxtd.transforms.stream import InputStream, Keep, Kept

if TYPE_CHECKING:
    from jax import Array

_READINGS_AT_ONCE = 4096
_NO_READING = (-999, -9999)  # as loggers write it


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
        return "tracks", self.channels, LIKELY, self.pool, bool(self._points), self._mends

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        """It takes the readings of one frame."""
        keep = self._keeping()
        return lambda readings: keep(readings)[0]

    def start_checking(self) -> Callable[[np.ndarray], Fault]:
        check = self._checking()
        return lambda readings: Fault(check(readings)[0])

    def readings(self, kept: np.ndarray) -> np.ndarray:
        return kept[..., 1::2, :] if self.pool > 1 else kept[..., 1, :]

    def from_readings(self, readings: Array) -> Array:
        """As `start_clip` does, looking twice as far back in each round."""
        import jax.numpy as jnp

        rows = readings.reshape(readings.shape[0], -1, readings.shape[-1])
        held = own = jnp.where(self._is_known(rows), rows, np.nan)
        for step in (2**power for power in range(11 + self.pool.bit_length())):
            earlier = jnp.pad(held, [(0, 0), (step, 0), (0, 0)], constant_values=np.nan)[:, :-step]
            held = jnp.where(jnp.abs(held) < FINITE, held, earlier)
        return jnp.stack([held, own], -2).reshape(*readings.shape[:2], *self.shape)

    def kept_frames(self, media: Media, wanted: Timeline) -> Iterator[Kept]:
        """Many readings are worked on at once, since each alone is too small to be worth a call."""
        places = self.places(media.name, wanted.channels)
        keys = leading_up(np.append(wanted.keys[0], wanted.keys[:-1]), wanted.keys, self.pool)
        distinct, counts = np.unique(keys, return_counts=True)
        keep = self._keeping()
        check = self._checking()
        in_order = distinct.repeat(counts)
        may_bridge = wanted.row_step or (self._mends and self._points)
        rate = self.config.data.own_rate
        bridge = functools.cache(lambda: Bridge(media, wanted, rate, lambda rows: self._known(_chosen(rows, places))))
        with closing(media.frames(dataclasses.replace(wanted, keys=distinct))) as rows:
            readings = itertools.chain.from_iterable(map(itertools.repeat, rows, counts.tolist()))
            step = _READINGS_AT_ONCE // self.pool * self.pool
            for first in itertools.count(0, step):
                if not (some := list(itertools.islice(readings, step))):
                    break
                chosen = _chosen(np.array(some), places)
                if may_bridge and len(empty := np.flatnonzero(np.isnan(self._known(chosen)).all(1))):
                    bridged = bridge().rows_at(in_order[first + empty])
                    is_bridged = ~np.isnan(bridged).all(1)
                    chosen[empty[is_bridged]] = bridged[is_bridged]
                for frame, fault in zip(keep(chosen), map(Fault, check(chosen).tolist())):
                    yield Kept({self.name: frame}, (1, len(wanted.channels)), fault)

    def kept_together(self, readings: np.ndarray, places: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The frames that a whole clip's readings fill, and their faults. One that may need mending has a fault."""
        chosen = _chosen(readings, places)
        needs_context = ~self._stand_alone(chosen).reshape(-1, self.pool).all(1)
        return self._keeping()(chosen), np.where(needs_context, Fault.NO_READING, self._checking()(chosen))

    def _known(self, rows: np.ndarray) -> np.ndarray:
        rows = self._unmarking()(rows)
        with np.errstate(invalid="ignore"):
            return np.where(self._is_known(rows), rows, np.float32(np.nan))

    @property
    def _mends(self) -> bool:
        """Runs on distances learnt from the readings as they were written."""
        return self.config.data.signals != DISTANCES

    def places(self, name: str, own: Sequence[str]) -> list[int]:
        """Of the run's channels among a file's `own`. A likelihood that the file lacks is -1, and counts as 1."""
        if not own:
            raise BadClip(name, "it holds pictures, but the run takes tracks; give the tracker's file for it")
        # A keypoint such as tail.base is read as tail_base, and either may be the run's name for it.
        runs = {_without_dots(channel): channel for channel in self.channels}
        exact = set(self.channels)
        own = [name if name in exact else runs.get(_without_dots(keypoints.spelt(name)), name) for name in own]
        own = self._renamed(own)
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

    def unused_animals(self, own: Sequence[str]) -> list[str]:
        """Of a file with those channels."""
        used = focal.animals_in(self.channels)
        if not used or self.config.data.per_animal:
            return []
        return [animal for animal in focal.animals_in(self._renamed(own)) if animal not in used]

    def _renamed(self, own: Sequence[str]) -> Sequence[str]:
        names_count = {"identity", DISTANCES} & {*split_channels(self.config.data.signals)}
        return own if names_count else with_animals_of(self.channels, own)

    @functools.cached_property
    def signals(self) -> Signals:
        data = self.config.data
        if not self._points:
            return (Readings if data.signals == READINGS else Sensors)(self.pool, self.channels)
        if data.signals == DISTANCES:
            return Distances(self.pool, self._points)
        chosen = frozenset(split_channels(data.signals))
        return BodySignals(self._points, self.pool, chosen, first_only=bool(data.per_animal), has_sides=not data.flip)

    def scaled(self, inputs: Array, preprocessing: Preprocessing) -> Array:
        import jax

        with jax.default_matmul_precision("highest"):
            features = self.signals.of_frames(inputs, preprocessing)
        if self.config.model.encoder == "none":
            return features
        # A user's encoder takes one frame at a time, so for it each frame is a window of its own.
        frames = features.reshape(-1, 1, features.shape[-1])
        finished = self.signals.in_window(frames, jax.numpy.ones(frames.shape[:2], bool), preprocessing)
        return finished.reshape(*features.shape[:2], finished.shape[-1])

    def in_window(self, features: Array, mask: Array, preprocessing: Preprocessing) -> Array:
        is_finished = self.config.model.encoder != "none"
        return features if is_finished else self.signals.in_window(features, mask, preprocessing)

    def plain(self, inputs: np.ndarray) -> np.ndarray:
        """The last known values, with a frame's readings side by side."""
        return np.nan_to_num(inputs[:, :, ::2]).reshape(*inputs.shape[:2], -1)

    def picture(self, kept: np.ndarray) -> np.ndarray:
        return keypoints.pictures(kept[:, -1], self.channels)

    def _keeping(self) -> Callable[[np.ndarray], np.ndarray]:
        """From the next readings of a clip to the kept frames that they fill."""
        last = np.full((1, len(self.channels)), np.nan, np.float32)
        unmarked = self._unmarking()

        def keep(readings: np.ndarray) -> np.ndarray:
            rows = unmarked(readings.reshape(-1, len(self.channels)))
            with np.errstate(invalid="ignore"):
                is_known = self._is_known(rows)
            newest = np.maximum.accumulate(is_known * np.arange(1, len(rows) + 1)[:, None])
            held = np.take_along_axis(np.concatenate([last, rows], dtype=np.float32), newest, 0)
            last[:] = held[-1]
            return np.stack([held, np.where(is_known, rows, np.float32(np.nan))], 1).reshape(-1, *self.shape)

        return keep

    def _checking(self) -> Callable[[np.ndarray], np.ndarray]:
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
        unmarked = self._unmarking()

        def check(readings: np.ndarray) -> np.ndarray:
            rows = unmarked(readings.reshape(-1, len(names)))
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
            return np.select(list(faults.values()), list(faults), Fault.NONE)

        return check

    def _unmarking(self) -> Callable[[np.ndarray], np.ndarray]:
        """To the same rows with NaN for a sensor's -999 or -9999, unless it has yet read half as low a value."""
        lowest = np.zeros((1, len(self.channels)), np.float32)

        def unmarked(rows: np.ndarray) -> np.ndarray:
            is_marked = (rows == _NO_READING[0]) | (rows == _NO_READING[1])
            if not is_marked.any():
                lowest[:] = np.fmin(lowest, np.fmin.reduce(rows))
                return rows
            so_far = np.fmin(lowest, np.fmin.accumulate(np.where(is_marked, 0, rows)))
            lowest[:] = so_far[-1]
            return np.where(is_marked & (so_far > rows / 2), np.float32(np.nan), rows)

        return unmarked if self._mends and not self._points else lambda rows: rows

    def _stand_alone(self, rows: np.ndarray) -> np.ndarray:
        """Which rows are kept the same, whatever lies before and after them."""
        if self._points:
            return ~np.isnan(self._known(rows)).all(1)
        return np.isin(rows, _NO_READING).sum(1) == 0

    def _is_known(self, rows: Values) -> Values:
        """A keypoint is known if it has all its coordinates, and is likely."""
        is_finite = abs(rows) < FINITE
        if not (points := self._points):
            return is_finite
        # A part that the tracker does not give is read from x, which changes nothing.
        x, y, z, likelihood = (np.where(np.array(part) < 0, points.x, part) for part in points[1:])
        is_likely = (rows[..., likelihood] >= LIKELY) | ~is_finite[..., likelihood] | (likelihood == x)
        is_seen = is_finite[..., x] & is_finite[..., y] & is_finite[..., z] & is_likely
        point_of = np.zeros(rows.shape[-1], int)
        point_of[np.array([x, y, z, likelihood])] = np.arange(len(x))
        return is_finite & is_seen[..., point_of]

    @functools.cached_property
    def _points(self) -> Keypoints | None:
        """Distances are of a plane, so for them points with a depth count as sensors."""
        points = keypoints.of(self.channels)
        signals = self.config.data.signals
        return None if signals == READINGS or (signals == DISTANCES and points and points.has_depth) else points


def _chosen(rows: np.ndarray, places: Sequence[int]) -> np.ndarray:
    return np.column_stack([rows, np.ones(len(rows), np.float32)])[:, places]


def _without_dots(channel: str) -> str:
    """It keeps the one before a keypoint's part."""
    point, dot, part = channel.rpartition(".")
    return point.replace(".", "_") + dot + part


def split_channels(setting: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (setting or "").split(",") if name.strip())


def with_animals_of(model: Sequence[str], channels: Sequence[str]) -> Sequence[str]:
    """`channels` with the names that the animals have in `model`, if there are as many."""
    wanted, found = map(focal.animals_in, (model, channels))
    if len(wanted) != len(found) or set(wanted) == set(found):
        return channels
    name_of = dict(zip([each for each in found if each not in wanted], [each for each in wanted if each not in found]))

    def renamed(channel: str) -> str:
        keypoint, _, axis = keypoints.spelt(channel).rpartition(".")
        animal, _, part = keypoint.rpartition(".")
        return ".".join(filter(None, [name_of[animal], part, axis])) if keypoint and animal in name_of else channel

    return list(map(renamed, channels))


def keypoint_of(channel: str) -> str:
    name, _, part = channel.rpartition(".")
    return name if part in keypoints.PARTS else channel


def leading_up(before: np.ndarray | int, rows: np.ndarray | int, count: int) -> np.ndarray:
    """For each of `rows`, `count` that are evenly spread since the one `before` it, and end with itself."""
    return np.expand_dims(rows, -1) - np.multiply.outer(rows - before, np.arange(count)[::-1]) // count
