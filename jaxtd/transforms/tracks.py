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
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import DISTANCES, READINGS, Config
from jaxtd.errors import BadClip, some
from jaxtd.media import focal, keypoints
from jaxtd.media.faults import Fault
from jaxtd.media.keypoints import LIKELY, Keypoints, keypoint_of, split_channels
from jaxtd.media.timeline import Media, Timeline
from jaxtd.transforms.gaps import Bridge
from jaxtd.transforms.readings import NO_READING, ReadingKeeper, ReadingRules
from jaxtd.transforms.signals.base import FINITE, Signals
from jaxtd.transforms.signals.body import BodySignals
from jaxtd.transforms.signals.plain import Distances, Readings, Sensors
from jaxtd.transforms.stream import InputStream, Keep, Kept

if TYPE_CHECKING:
    from jax import Array

_READINGS_AT_ONCE = 4096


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
        keeper = ReadingKeeper(self._rules)
        return lambda readings: keeper.frames(*keeper.judged(readings))[0]

    def start_checking(self) -> Callable[[np.ndarray], Fault]:
        keeper = ReadingKeeper(self._rules)
        return lambda readings: Fault(keeper.faults(*keeper.judged(readings))[0])

    def readings(self, kept: np.ndarray) -> np.ndarray:
        return kept[..., 1::2, :] if self.pool > 1 else kept[..., 1, :]

    def from_readings(self, readings: Array) -> Array:
        """As `start_clip` does, looking twice as far back in each round."""
        import jax.numpy as jnp

        rows = readings.reshape(readings.shape[0], -1, readings.shape[-1])
        held = own = jnp.where(self._rules.is_known(rows), rows, np.nan)
        for step in (2**power for power in range(11 + self.pool.bit_length())):
            earlier = jnp.pad(held, [(0, 0), (step, 0), (0, 0)], constant_values=np.nan)[:, :-step]
            held = jnp.where(jnp.abs(held) < FINITE, held, earlier)
        return jnp.stack([held, own], -2).reshape(*readings.shape[:2], *self.shape)

    def kept_blocks(self, media: Media, wanted: Timeline) -> Iterator[Kept]:
        rules = self._rules
        places = self.places(media.name, wanted.channels)
        keys = leading_up(np.append(wanted.keys[0], wanted.keys[:-1]), wanted.keys, self.pool).ravel()
        keep = ReadingKeeper(rules)
        may_bridge = wanted.row_step or (self._mends and self._points)
        bridge = None
        step = _READINGS_AT_ONCE // self.pool * self.pool
        blocks = media.frames(dataclasses.replace(wanted, keys=keys, rows_at_once=step))
        for first, block in zip(itertools.count(0, step), blocks):
            chosen = _chosen(block, places)
            if may_bridge and len(empty := np.flatnonzero(np.isnan(rules.known(chosen)).all(1))):
                rate = self.config.data.own_rate
                bridge = bridge or Bridge(media, wanted, rate, lambda rows: rules.known(_chosen(rows, places)))
                bridged = bridge.rows_at(keys[first + empty])
                is_bridged = ~np.isnan(bridged).all(1)
                chosen[empty[is_bridged]] = bridged[is_bridged]
            frames, faults = keep(chosen)
            yield Kept({self.name: frames}, (1, len(wanted.channels)), faults)

    def kept_together(self, readings: np.ndarray, places: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The frames that a whole clip's readings fill, and their faults. One that may need mending has a fault."""
        chosen = _chosen(readings, places)
        needs_context = ~self._stand_alone(chosen).reshape(-1, self.pool).all(1)
        frames, faults = ReadingKeeper(self._rules)(chosen)
        return frames, np.where(needs_context, Fault.NO_READING, faults)

    @functools.cached_property
    def _rules(self) -> ReadingRules:
        has_marks = self._mends and not self._points
        return ReadingRules(self.channels, self._points, self.pool, has_marks, bool(self.config.data.per_animal))

    @property
    def _mends(self) -> bool:
        """Runs on distances learnt from the readings as they were written."""
        return self.config.data.signals != DISTANCES

    def places(self, name: str, own: Sequence[str]) -> list[int]:
        """Of the run's channels among a file's `own`. A likelihood that the file lacks is -1, and counts as 1."""
        if not own:
            raise BadClip(name, "it holds pictures, but the run takes tracks; give the tracker's file for it")
        if tuple(own) == self.channels:
            return list(range(len(own)))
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

    def _stand_alone(self, rows: np.ndarray) -> np.ndarray:
        """Which rows are kept the same, whatever lies before and after them."""
        if self._points:
            return ~np.isnan(self._rules.known(rows)).all(1)
        return np.isin(rows, NO_READING).sum(1) == 0

    @functools.cached_property
    def _points(self) -> Keypoints | None:
        """Distances are of a plane, so for them points with a depth count as sensors."""
        points = keypoints.of(self.channels)
        signals = self.config.data.signals
        return None if signals == READINGS or (signals == DISTANCES and points and points.has_depth) else points


def _chosen(rows: np.ndarray, places: Sequence[int]) -> np.ndarray:
    return np.column_stack([rows, np.ones(len(rows), np.float32)]).take(places, 1)


def _without_dots(channel: str) -> str:
    """It keeps the one before a keypoint's part."""
    point, dot, part = channel.rpartition(".")
    return point.replace(".", "_") + dot + part


def with_animals_of(model: Sequence[str], channels: Sequence[str]) -> Sequence[str]:
    """`channels` with the names that the animals have in `model`, if there are as many."""
    wanted, present = map(focal.animals_in, (model, channels))
    if len(wanted) != len(present) or set(wanted) == set(present):
        return channels
    name_of = dict(
        zip([each for each in present if each not in wanted], [each for each in wanted if each not in present])
    )

    def renamed(channel: str) -> str:
        keypoint, _, axis = keypoints.spelt(channel).rpartition(".")
        animal, _, part = keypoint.rpartition(".")
        return ".".join(filter(None, [name_of[animal], part, axis])) if keypoint and animal in name_of else channel

    return list(map(renamed, channels))


def leading_up(before: np.ndarray | int, rows: np.ndarray | int, count: int) -> np.ndarray:
    """For each of `rows`, `count` that are evenly spread since the one `before` it, and end with itself."""
    return np.asarray(rows)[..., None] - np.multiply.outer(rows - before, np.arange(count)[::-1]) // count
