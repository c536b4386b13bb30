"""Signals of keypoints that survive the camera: posture and motion in each body's own frame, in units of its size.

That size is the mean over the window that the model sees. So live input and an export, which know nothing of the rest
of a recording, have the same. Until the window is there, lengths stay in the file's units.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxtd.config.architecture import Body, Preprocessing
from jaxtd.media.keypoints import Keypoints
from jaxtd.transforms.signals import geometry
from jaxtd.transforms.signals.base import FINITE, Magnitudes, Signals, Values, compressed, scaling, with_reading_before
from jaxtd.transforms.signals.geometry import TINY, Frame, Poses, dot, length, number, over_points

MOST_PAIRS = 120  # of an animal's points, which is all of them for up to 16
MOST_PAIRS_BETWEEN = 49  # two animals
_LEAST_DEVIATION = 0.01  # below which a feature shows only rounding
_READINGS_AT_ONCE = 4096
_WINDOWS_FOR_THE_SHAPE = 48
_READINGS_FOR_THE_SHAPE = 64  # of each
_LEEWAYS = {"size": 1.25, "place": 2.0}
_SLIPS = 0.02  # of the time, in which a tracker may be far off
# A point that comes back into view seems to jump. Such a guess counts only in a window that has little else.
_GUESS = 1e-3  # its weight
_LEAST_WEIGHT = 0.07  # against the window's mean
_OBJECTS = "single"  # DeepLabCut's name for the points that belong to no animal


class Kind(NamedTuple):
    """The model sees a value linearly up to the knee, and beyond that by its logarithm."""

    knee: float  # for a length, in body sizes
    is_length: bool
    signal: str = "body"  # of data.signals
    has_side: bool = False  # A mirror turns its sign.

    def of(self, signal: str) -> Kind:
        return self._replace(signal=signal)


_COORDINATE = Kind(2.0, is_length=True)
_DISTANCE = Kind(0.2, is_length=True)
_SPEED = Kind(0.01, is_length=True)
_VELOCITY = Kind(0.03, is_length=True)
_TURN = Kind(0.03, is_length=False, has_side=True)
_PLAIN = Kind(100.0, is_length=False)
_PLACE = Kind(100.0, is_length=True, signal="place")
_DEVIATION_KNEE = 0.01


@dataclass(frozen=True)
class _Signal(Generic[Values]):
    """Shaped as in `geometry`, without the reading before the frame."""

    values: Values
    weights: Values  # 0 where it is unknown
    kind: Kind
    is_in_own_frame: bool = False

    def kinds(self) -> list[Kind]:
        """For each axis and point."""
        sided = self.kind._replace(has_side=True) if self.is_in_own_frame else self.kind
        return [sided if axis else self.kind for axis, _ in np.ndindex(self.values.shape[1:3])]


@dataclass(frozen=True)
class BodySignals(Signals):
    keypoints: Keypoints
    pool: int
    chosen: frozenset[str]  # data.signals
    first_only: bool  # The answer is for the first animal.
    has_sides: bool = True  # Otherwise left and right look the same.

    def fitted(self, windows: Sequence[np.ndarray]) -> Preprocessing:
        some = [_thinned(window) for window in windows[:: -(-len(windows) // _WINDOWS_FOR_THE_SHAPE)]]
        body = geometry.usual_body([self._poses(each) for each in some], self._own)
        found = scaling(self._relative(*batch, body) for batch in self._batches(windows, body))
        return Preprocessing(found.mean, tuple(np.maximum(found.std, _LEAST_DEVIATION).tolist()), body=body)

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
        frame = geometry.frame_of(self._poses(kept[:, None, -2:]), body)
        is_measured = (frame.points_seen > 1.5) & (frame.size > 0)
        counts = np.where(is_measured.any(0), is_measured.sum(0), np.nan)
        size, centre = ((each * is_measured).sum(0, keepdims=True) / counts for each in (frame.size, frame.centre))
        away = length(centre / size - np.reshape(body.place, (-1, 1, 1, 1)))
        found = {"size": ("the body", size), "place": ("the way from the usual place", 1 + away)}
        values = np.column_stack([found[name][1].ravel() for name in chosen])
        return Magnitudes([found[name][0] for name in chosen], values, [_LEEWAYS[name] for name in chosen], _SLIPS)

    def seen_in(self, windows: Sequence[np.ndarray], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
        """For each window's kept frames, what the model sees, computed on the host."""
        assert preprocessing.body
        for features, mask in self._batches(windows, preprocessing.body):
            yield from (own[real] for own, real in zip(self.in_window(features, mask, preprocessing), mask))

    def signal_of_each(self, body: Body) -> list[str]:
        """Its name in data.signals, for each feature of one animal. The model sees that many, or a multiple."""
        size, *others = (kind.signal for kind in self._kinds(body))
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
        signals = self._signals(self._poses(with_reading_before(kept)), body)
        values = xp.concatenate([_in_rows(each.values) for each in signals], 1)
        weights = xp.concatenate([_in_rows(xp.broadcast_to(each.weights, each.values.shape)) for each in signals], 1)
        total = _over_readings(weights)
        mean = _over_readings(values * weights) / xp.maximum(total, TINY)
        pooled = [total, mean]
        if self.pool > 1:
            squares = _over_readings(xp.square(values - mean[:, :, None]) * weights)
            pooled.append(xp.sqrt(squares / xp.maximum(total, TINY)))
        columns = xp.concatenate(pooled, 1)
        width = columns.shape[0] * columns.shape[1]
        return columns.reshape(width, -1).T.reshape(kept.shape[0], kept.shape[1] - 1, width)

    def _relative(self, features: Values, mask: Values, body: Body) -> tuple[Values, Values]:
        """`[clips, time, animals, features]` in units of the window's body size, and where they are known."""
        xp = features.__array_namespace__()
        kinds = self._kinds(body)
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
        found = [(compressed(xp.where(keeps_sign, mean, abs(mean))), is_known)]
        if self.pool > 1:
            found.append((xp.log(1 + measures[..., 2 * count + 1 :] / (unit * _DEVIATION_KNEE)), is_known))
        if "size" in self.chosen:
            found.insert(0, (xp.broadcast_to(log_size, weights.shape), xp.broadcast_to(total > 0, weights.shape)))
        values, masks = zip(*found)
        return xp.concatenate(values, -1), xp.concatenate(masks, -1)

    @functools.lru_cache(maxsize=8)  # noqa: B019
    def _kinds(self, body: Body) -> list[Kind]:
        """Of an animal's measures."""
        blank = np.zeros((1, 2, 2, 1 + np.max(self.keypoints[1:])), np.float32)
        signals = self._signals(self._poses(blank), body)
        return [kind for each in signals for kind in each.kinds()]

    def _signals(self, poses: Poses[Values], body: Body) -> list[_Signal[Values]]:
        """The first is the body's size."""
        xp = poses.places.__array_namespace__()
        frame = geometry.frame_of(poses, body)
        # A hidden animal is probably as it was last seen. A hidden point of one that is seen may have been left behind.
        counts = xp.maximum(poses.is_seen, poses.is_placed * number(frame.points_seen < 0.5))
        every = _Animals(poses, frame, counts)
        own: _Animals[Values] = every.first() if self.first_only else every
        has_size = number(own.frame.size > 0) * (number(own.frame.points_seen > 1.5) + _GUESS)
        log_size = xp.log(xp.maximum(own.frame.size / body.size, TINY))
        found = [_Signal(_now(log_size), _now(has_size), _PLAIN.of("size"))]
        always = xp.ones_like(_now(own.counts))
        found.append(_Signal(_now(own.poses.is_seen), always, _PLAIN))
        if "body" in self.chosen or self.chosen <= {"identity"}:
            found += _posture(own) + _motion(own)
            if max(self.keypoints.likelihood) >= 0:
                found.append(_Signal(_now(own.poses.likelihood * own.poses.is_seen), always, _PLAIN))
            if len(self._points) > 1:
                found += _of_the_nearest(own, every, self._own)
        if "heading" in self.chosen:
            found += _heading(own)
        if "place" in self.chosen:
            found.append(_Signal(_now(own.poses.places), _now(own.counts), _PLACE))
        if "pixels" in self.chosen:  # The place of a larger or smaller animal is then the same.
            found.append(_Signal(_now(own.poses.places) / body.size, _now(own.counts), _PLAIN.of("pixels")))
        return found

    def _poses(self, readings: Values) -> Poses[Values]:
        """From `[frames, readings, 2, channels]`."""
        xp = readings.__array_namespace__()
        points: Keypoints = self.keypoints
        axes = [points.x, points.y, *([points.z] if min(points.z) >= 0 else [])]
        channels = np.array(axes)[:, self._points].swapaxes(0, 1)
        held, own = (xp.permute_dims(readings[:, :, row], (2, 1, 0)) for row in (0, 1))
        is_placed = abs(held[channels[:, :1]]) < FINITE
        likelihood = own[np.array(points.likelihood)[self._points][:, None].clip(0)]
        has_likelihood = np.array(points.likelihood)[self._points][:, None, :, None, None] >= 0
        return Poses(
            xp.where(is_placed, held[channels], 0),
            number(is_placed),
            number(abs(own[channels[:, :1]]) < FINITE),
            xp.where(has_likelihood & (abs(likelihood) < FINITE), likelihood, 1),
        )

    @functools.cached_property
    def _alike(self) -> list[list[int]]:
        """The points of each of the animals that can stand for one another, since they have the same parts."""
        parts: dict[str, dict[str, int]] = defaultdict(dict)
        for place, (animal, name) in enumerate(zip(self.keypoints.animals, self.keypoints.names)):
            parts[animal][name.rpartition(".")[2]] = place

        def like(animal: str) -> list[list[int]]:
            names = parts[animal].keys()
            return [[own[name] for name in names] for own in parts.values() if own.keys() == names]

        commonest = max(parts, key=lambda animal: (len(like(animal)), animal != _OBJECTS, len(parts[animal])))
        return like(self.keypoints.animals[0] if self.first_only else commonest)

    @property
    def _own(self) -> int:
        return len(self._alike[0])

    @functools.cached_property
    def _points(self) -> Int[np.ndarray, "animals points"]:
        """Each animal's own, and then all those of other things."""
        others = sorted(set(range(len(self.keypoints.names))).difference(*self._alike))
        return np.array([own + others for own in self._alike])


@dataclass(frozen=True)
class _Animals(Generic[Values]):
    poses: Poses[Values]
    frame: Frame[Values]
    counts: Values  # whether a point's place is used

    def first(self) -> _Animals[Values]:
        frame = self.frame
        return _Animals(
            Poses(*(getattr(self.poses, field.name)[:1] for field in dataclasses.fields(Poses))),
            Frame(
                frame.centre[:1],
                [axis[:1] for axis in frame.axes],
                frame.size[:1],
                frame.is_known[:1],
                frame.points_seen[:1],
            ),
            self.counts[:1],
        )

    @functools.cached_property
    def steps(self) -> Values:
        """Of each point, since the reading before."""
        return _now(self.poses.places) - _before(self.poses.places)

    @functools.cached_property
    def has_stepped(self) -> Values:
        return _now(self.poses.is_seen) * _before(self.poses.is_seen + _GUESS * self.poses.is_placed)

    def in_own_frame(self, vectors: Values, weights: Values, kind: Kind) -> _Signal[Values]:
        turned = dataclasses.replace(self.frame, axes=list(map(_now, self.frame.axes))).along_axes(vectors)
        return _Signal(turned, weights * _now(self.frame.is_known), kind, is_in_own_frame=True)


def _posture(own: _Animals[Values]) -> list[_Signal[Values]]:
    places = _now(own.poses.places)
    counts = _now(own.counts)
    found = [own.in_own_frame(places - _now(own.frame.centre), counts, _COORDINATE)]
    if pairs := list(itertools.combinations(range(places.shape[2]), 2)):
        one, other = _some(pairs, MOST_PAIRS)
        apart = length(places[:, :, one] - places[:, :, other])
        found.append(_Signal(apart, counts[:, :, one] * counts[:, :, other], _DISTANCE))
    return found


def _motion(own: _Animals[Values]) -> list[_Signal[Values]]:
    xp = own.counts.__array_namespace__()
    turns = [dot(_now(one), _before(other)) for one, other in itertools.combinations(own.frame.axes, 2)]
    return [
        _Signal(length(own.steps), own.has_stepped, _SPEED),
        own.in_own_frame(own.steps, own.has_stepped, _VELOCITY),
        _Signal(xp.concatenate(turns, 1), _has_turned(own.frame), _TURN),
    ]


def _heading(own: _Animals[Values]) -> list[_Signal[Values]]:
    """Posture and motion along the picture's axes, which tell up from down."""
    frame = own.frame
    found = [
        _Signal(_now(own.poses.places - frame.centre), _now(own.counts), _COORDINATE),
        _Signal(own.steps, own.has_stepped, _VELOCITY),
        _Signal(_now(frame.axes[0]), _now(frame.is_known), _PLAIN),
    ]
    if len(frame.axes) == 3:  # Points along a spine have no left and right in space, unless up is known.
        found.append(_Signal(geometry.cross(_before(frame.axes[0]), _now(frame.axes[0])), _has_turned(frame), _TURN))
    return [dataclasses.replace(each, kind=each.kind.of("heading")) for each in found]


def _of_the_nearest(own: _Animals[Values], every: _Animals[Values], parts: int) -> list[_Signal[Values]]:
    """Of the nearest other animal, so that neither the others' number nor their order matters."""
    xp = own.counts.__array_namespace__()
    centres = _now(every.frame.centre)
    shares = _nearest(own, every, parts)

    def nearest(values: Values) -> Values:
        return functools.reduce(operator.add, (shares[:, n] * values[n, :, :parts] for n in range(centres.shape[0])))

    places = nearest(_now(every.poses.places))
    counts = nearest(_now(every.counts))
    one, other = _some(list(itertools.product(range(parts), repeat=2)), MOST_PAIRS_BETWEEN)
    distances = length(_now(own.poses.places)[:, :, one] - places[:, :, other])
    is_measured = _now(own.counts)[:, :, one] * counts[:, :, other]
    least = xp.where(is_measured > 0, distances, FINITE).min(2, keepdims=True)
    is_near = least < FINITE / 2
    step, has_stepped = _mean_step(nearest(every.steps), nearest(every.has_stepped))
    own_step, have_both = _mean_step(own.steps[:, :, :parts], own.has_stepped[:, :, :parts] * has_stepped)
    towards = nearest(centres) - _now(own.frame.centre)
    towards = towards / xp.maximum(length(towards), TINY)
    directions = xp.concatenate([towards, nearest(_now(every.frame.axes[0]))], 2)
    return [
        own.in_own_frame(places - _now(own.frame.centre), counts, _COORDINATE),
        _Signal(distances, is_measured, _DISTANCE),
        _Signal(xp.where(is_near, least, 0), number(is_near), _DISTANCE),
        own.in_own_frame(directions, shares.sum(1), _PLAIN),
        _Signal(length(step), has_stepped, _SPEED),
        own.in_own_frame(step, has_stepped, _VELOCITY),
        _Signal(xp.concatenate([dot(own_step, towards), dot(own_step - step, towards)], 1), have_both, _VELOCITY),
        _Signal(over_points(nearest(_now(every.poses.is_seen))) / parts, xp.ones_like(least), _PLAIN),
    ]


def _nearest(own: _Animals[Values], every: _Animals[Values], parts: int) -> Values:
    """For each of `own`, 1 at its nearest other among `every`. One that is seen goes before any that hides."""
    xp = own.counts.__array_namespace__()
    is_other = 1 - np.eye(own.counts.shape[0], every.counts.shape[0], dtype=np.float32)[..., None, None, None, None]
    is_seen, is_placed = (
        is_other * number(over_points(_now(each)[:, :, :parts]) > 0.5)
        for each in (every.poses.is_seen, every.poses.is_placed)
    )
    is_there = xp.where(is_seen.sum(1, keepdims=True) > 0.5, is_seen, is_placed)
    apart = xp.square(_now(own.frame.centre)[:, None] - _now(every.frame.centre)).sum(2, keepdims=True)
    apart = xp.where(is_there > 0.5, apart, FINITE)
    is_nearest = number(apart <= apart.min(1, keepdims=True)) * is_there
    return is_nearest / xp.maximum(is_nearest.sum(1, keepdims=True), 1)


def _mean_step(steps: Values, has_stepped: Values) -> tuple[Values, Values]:
    xp = steps.__array_namespace__()
    total = over_points(has_stepped)
    return over_points(steps * has_stepped) / xp.maximum(total, TINY), xp.minimum(total, 1)


def _has_turned(frame: Frame[Values]) -> Values:
    is_seen = number(frame.points_seen > 1.5)
    return _now(is_seen) * _before(is_seen + _GUESS * frame.is_known)


def _some(pairs: Sequence[tuple[int, ...]], most: int) -> np.ndarray:
    """The first and the second points of pairs from all over."""
    return np.array(pairs)[np.linspace(0, len(pairs) - 1, min(len(pairs), most)).astype(int)].T


def _thinned(window: np.ndarray) -> np.ndarray:
    """Some of its frames, as `[frames, 2 readings, 2, channels]`."""
    readings = with_reading_before(np.concatenate([window[:1], window])[None])
    return readings[:: -(-len(readings) // _READINGS_FOR_THE_SHAPE), -2:]


def _in_rows(values: Values) -> Values:
    """With the axes and the points as one."""
    animals, axes, points, *rest = values.shape
    return values.reshape(animals, axes * points, *rest)


def _over_readings(values: Values) -> Values:
    return values.sum(2)


def _now(values: Values) -> Values:
    return values[:, :, :, 1:]


def _before(values: Values) -> Values:
    return values[:, :, :, :-1]
