"""The signals of keypoints, in the file's units: posture and motion in each body's own frame, and the nearest other."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxtd.config.architecture import Body
from jaxtd.media.keypoints import OBJECTS, Keypoints
from jaxtd.transforms.signals import geometry
from jaxtd.transforms.signals.base import FINITE, Values
from jaxtd.transforms.signals.geometry import TINY, Frame, Poses, dot, length, number, over_points

MOST_PAIRS = 120  # of an animal's points, which is all of them for up to 16
MOST_PAIRS_BETWEEN = 49  # two animals
# A point that comes back into view seems to jump. Such a guess counts only in a window that has little else.
_GUESS = 1e-3  # its weight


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


@dataclass(frozen=True)
class Signal(Generic[Values]):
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
class Kinematics:
    keypoints: Keypoints
    chosen: frozenset[str]  # data.signals
    first_only: bool  # The answer is for the first animal.

    @functools.lru_cache(maxsize=8)  # noqa: B019
    def kinds(self, body: Body) -> list[Kind]:
        """Of an animal's measures."""
        blank = np.zeros((1, 2, 2, 1 + np.max(self.keypoints[1:])), np.float32)
        signals = self.signals(self.poses(blank), body)
        return [kind for each in signals for kind in each.kinds()]

    def signals(self, poses: Poses[Values], body: Body) -> list[Signal[Values]]:
        """The first is the body's size."""
        xp = poses.places.__array_namespace__()
        frame = geometry.frame_of(poses, body)
        # A hidden animal is probably as it was last seen. A hidden point of one that is seen may have been left behind.
        counts = xp.maximum(poses.is_seen, poses.is_placed * number(frame.points_seen < 0.5))
        every = _Animals(poses, frame, counts)
        own: _Animals[Values] = every.first() if self.first_only else every
        has_size = number(own.frame.size > 0) * (number(own.frame.points_seen > 1.5) + _GUESS)
        log_size = xp.log(xp.maximum(own.frame.size / body.size, TINY))
        signals = [Signal(_now(log_size), _now(has_size), _PLAIN.of("size"))]
        always = xp.ones_like(_now(own.counts))
        signals.append(Signal(_now(own.poses.is_seen), always, _PLAIN))
        if "body" in self.chosen or self.chosen <= {"identity"}:
            signals += _posture(own) + _motion(own)
            if max(self.keypoints.likelihood) >= 0:
                signals.append(Signal(_now(own.poses.likelihood * own.poses.is_seen), always, _PLAIN))
            if len(self._points) > 1:
                signals += _of_the_nearest(own, every, self.own_points)
        if "heading" in self.chosen:
            signals += _heading(own)
        if "place" in self.chosen:
            signals.append(Signal(_now(own.poses.places), _now(own.counts), _PLACE))
        if "pixels" in self.chosen:  # The place of a larger or smaller animal is then the same.
            signals.append(Signal(_now(own.poses.places) / body.size, _now(own.counts), _PLAIN.of("pixels")))
        return signals

    def poses(self, readings: Values) -> Poses[Values]:
        """From `[frames, readings, 2, channels]`."""
        xp = readings.__array_namespace__()
        points: Keypoints = self.keypoints
        channels = np.array(points.axes)[:, self._points].swapaxes(0, 1)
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

        commonest = max(parts, key=lambda animal: (len(like(animal)), animal != OBJECTS, len(parts[animal])))
        return like(self.keypoints.animals[0] if self.first_only else commonest)

    @property
    def own_points(self) -> int:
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

    def in_own_frame(self, vectors: Values, weights: Values, kind: Kind) -> Signal[Values]:
        turned = dataclasses.replace(self.frame, axes=list(map(_now, self.frame.axes))).along_axes(vectors)
        return Signal(turned, weights * _now(self.frame.is_known), kind, is_in_own_frame=True)


def _posture(own: _Animals[Values]) -> list[Signal[Values]]:
    places = _now(own.poses.places)
    counts = _now(own.counts)
    signals = [own.in_own_frame(places - _now(own.frame.centre), counts, _COORDINATE)]
    if pairs := list(itertools.combinations(range(places.shape[2]), 2)):
        one, other = _some(pairs, MOST_PAIRS)
        apart = length(places[:, :, one] - places[:, :, other])
        signals.append(Signal(apart, counts[:, :, one] * counts[:, :, other], _DISTANCE))
    return signals


def _motion(own: _Animals[Values]) -> list[Signal[Values]]:
    xp = own.counts.__array_namespace__()
    turns = [dot(_now(one), _before(other)) for one, other in itertools.combinations(own.frame.axes, 2)]
    return [
        Signal(length(own.steps), own.has_stepped, _SPEED),
        own.in_own_frame(own.steps, own.has_stepped, _VELOCITY),
        Signal(xp.concatenate(turns, 1), _has_turned(own.frame), _TURN),
    ]


def _heading(own: _Animals[Values]) -> list[Signal[Values]]:
    """Posture and motion along the picture's axes, which tell up from down."""
    frame = own.frame
    signals = [
        Signal(_now(own.poses.places - frame.centre), _now(own.counts), _COORDINATE),
        Signal(own.steps, own.has_stepped, _VELOCITY),
        Signal(_now(frame.axes[0]), _now(frame.is_known), _PLAIN),
    ]
    if len(frame.axes) == 3:  # Points along a spine have no left and right in space, unless up is known.
        signals.append(Signal(geometry.cross(_before(frame.axes[0]), _now(frame.axes[0])), _has_turned(frame), _TURN))
    return [dataclasses.replace(each, kind=each.kind.of("heading")) for each in signals]


def _of_the_nearest(own: _Animals[Values], every: _Animals[Values], parts: int) -> list[Signal[Values]]:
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
        Signal(distances, is_measured, _DISTANCE),
        Signal(xp.where(is_near, least, 0), number(is_near), _DISTANCE),
        own.in_own_frame(directions, shares.sum(1), _PLAIN),
        Signal(length(step), has_stepped, _SPEED),
        own.in_own_frame(step, has_stepped, _VELOCITY),
        Signal(xp.concatenate([dot(own_step, towards), dot(own_step - step, towards)], 1), have_both, _VELOCITY),
        Signal(over_points(nearest(_now(every.poses.is_seen))) / parts, xp.ones_like(least), _PLAIN),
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


def _now(values: Values) -> Values:
    return values[:, :, :, 1:]


def _before(values: Values) -> Values:
    return values[:, :, :, :-1]
