"""Where each animal's body is, which way it points and how large it is, from a fit to the usual shape.

Arrays are `[animals, axes, points, readings, frames]`, with a length of 1 for what they lack. The many frames come
last, which suits vector instructions. Truth values are 0 and 1, so that they multiply.
"""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from jaxtd.config.architecture import Body
from jaxtd.transforms.signals.base import Values

TINY = 1e-30
_HIDDEN_WEIGHT = 1e-4  # Hidden points decide only where too few others are seen.
_STRAIGHT = 0.02  # A body in space that is this much less wide than long has no second axis.
_STILL = 0.1  # of the way that the liveliest point travels
_ROAMING = 0.5  # of the body's radius, which it travels within a window
_STEPS_IN_A_BODY = 20  # for a single point, which has no size
_ROUNDS = 4


@dataclass(frozen=True)
class Poses(Generic[Values]):
    places: Values  # where each point was last seen, or else 0
    is_placed: Values  # it has been seen, now or earlier
    is_seen: Values
    likelihood: Values


@dataclass(frozen=True)
class Frame(Generic[Values]):
    """A body's own frame."""

    centre: Values
    axes: Sequence[Values]  # the first is along the body
    size: Values  # the root mean square of its points' distances from the centre
    is_known: Values
    points_seen: Values  # of the body

    def along_axes(self, vectors: Values) -> Values:
        return vectors.__array_namespace__().concatenate([dot(axis, vectors) for axis in self.axes], 1)


def frame_of(poses: Poses[Values], body: Body) -> Frame[Values]:
    """In a plane, this is the rotation of the Procrustes fit."""
    xp = poses.places.__array_namespace__()
    in_body = np.array(body.has_point, np.float32)[:, None, None]
    shape = np.array(body.shape, np.float32).T[None, :, :, None, None]
    weights = (poses.is_seen + _HIDDEN_WEIGHT * poses.is_placed) * in_body
    weights = weights / xp.maximum(over_points(weights), TINY)
    middle = over_points(weights * poses.places)
    usual_middle = over_points(weights * shape)
    offsets = poses.places - middle
    usual = shape - usual_middle
    is_known = number(over_points(poses.is_placed * in_body) > 1.5)
    spread, usual_spread = (over_points(weights * dot(each, each)) for each in (offsets, usual))
    size = xp.sqrt(spread / xp.maximum(usual_spread, TINY)) * is_known
    along, across = (over_points(weights * usual[:, n : n + 1] * offsets) * is_known for n in (0, 1))
    if shape.shape[1] == 2:
        first = _unit(along - _turned_left(across))
        axes = [first, _turned_left(first)]
    else:
        first = _unit(along)
        across = across - dot(across, first) * first
        second = across / xp.sqrt(dot(across, across) + _STRAIGHT**2 * dot(along, along) + TINY)
        axes = [first, second, cross(first, second)]
    centre = middle - size * sum(usual_middle[:, n : n + 1] * axis for n, axis in enumerate(axes))
    return Frame(centre, axes, size, is_known, over_points(poses.is_seen * in_body))


def usual_body(windows: Sequence[Poses[np.ndarray]], own: int) -> Body:
    """From some windows of the training clips. Only the first `own` points can be of the body."""
    poses = Poses(*(np.concatenate(each, -1) for each in zip(*(vars(window).values() for window in windows))))
    seen = np.where(poses.is_seen, poses.places, np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Some points are never seen.
        has_point = _body_points(windows, seen, own)
        body = Body(tuple(has_point.tolist()), _aligned(_one_pose(seen, has_point), has_point))
        for _ in range(_ROUNDS):
            frame = frame_of(poses, body)
            sizes = np.where((frame.points_seen > 1.5) & (frame.size > 0), frame.size, np.nan)
            shape = np.nanmedian(frame.along_axes(seen - frame.centre) / sizes, (0, 3, 4))
            body = dataclasses.replace(body, shape=_aligned(shape, has_point))
        size = np.nanmedian(sizes)
        if not size > 0:
            size = _STEPS_IN_A_BODY * np.nanmean(length(np.diff(seen, axis=3)))
        place = np.nan_to_num(np.nanmedian(frame.centre / sizes, (0, 2, 3, 4)))
    return dataclasses.replace(body, size=float(size) if size > 0 else 1.0, place=tuple(place.tolist()))


def _body_points(windows: Sequence[Poses[np.ndarray]], seen: np.ndarray, own: int) -> np.ndarray:
    """Labs also track the arena's corners and the feeder. Those stay where they are while the animal roams."""

    def travel(window: Poses[np.ndarray]) -> np.ndarray:
        places = np.where(window.is_seen, window.places, np.nan)[:, :, :, -1]
        return np.nanmedian(length(places - np.nanmedian(places, -1, keepdims=True)), -1)[:, 0]

    is_own = np.arange(seen.shape[2]) < own
    travelled = np.nan_to_num(np.nanmean(np.concatenate(list(map(travel, windows))), 0)) * is_own
    moves = travelled > _STILL * travelled.max()
    radius = np.nanmedian(_radius(seen[:, :, moves]))
    return moves if np.median(travelled[moves]) > _ROAMING * radius else is_own


def _one_pose(seen: np.ndarray, has_point: np.ndarray) -> np.ndarray:
    """`[axes, points]` of one that shows the most points, and has the usual size."""
    counts = np.isfinite(seen[:, 0, has_point]).sum(1).ravel()
    fullest = np.flatnonzero(counts == counts.max())
    chosen = fullest[np.argsort(_radius(seen[:, :, has_point]).ravel()[fullest])[len(fullest) // 2]]
    return np.moveaxis(seen, 0, 2).reshape(*seen.shape[1:3], -1)[..., chosen]


def _radius(seen: np.ndarray) -> np.ndarray:
    return np.nanmean(length(seen - np.nanmean(seen, 2, keepdims=True)), 2)


def _aligned(shape: np.ndarray, has_point: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """Centred, of size 1, and turned so that its longest axis is the first."""
    is_used = has_point & np.isfinite(shape).all(0)
    points = np.where(is_used, shape - np.nanmean(shape[:, is_used], 1, keepdims=True), 0).T.astype(np.float64)
    rotation = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    rotation[:, -1] *= np.linalg.det(rotation)  # A mirror image would fit no pose.
    size = np.sqrt((points**2).sum() / max(is_used.sum(), 1))
    return tuple(map(tuple, (points @ rotation / (size or 1)).tolist()))


def number(truth: Values) -> Values:
    return truth.astype(np.float32)


def over_points(values: Values) -> Values:
    """Their sum, by halves. On a CPU, XLA adds slices several times as fast as it reduces such an axis."""
    half, odd = divmod(values.shape[2], 2)
    if not half:
        return values
    total = over_points(values[:, :, :half] + values[:, :, half : 2 * half])
    return total + values[:, :, -1:] if odd else total


def dot(one: Values, other: Values) -> Values:
    first, *rest = (one[:, n : n + 1] * other[:, n : n + 1] for n in range(one.shape[1]))
    return sum(rest, first)


def length(vectors: Values) -> Values:
    return vectors.__array_namespace__().sqrt(dot(vectors, vectors))


def cross(one: Values, other: Values) -> Values:
    ahead, behind = np.array([[1, 2, 0], [2, 0, 1]])
    return one[:, ahead] * other[:, behind] - one[:, behind] * other[:, ahead]


def _unit(vectors: Values) -> Values:
    return vectors / vectors.__array_namespace__().maximum(length(vectors), TINY)


def _turned_left(vectors: Values) -> Values:
    return vectors.__array_namespace__().concatenate([-vectors[:, 1:], vectors[:, :1]], 1)
