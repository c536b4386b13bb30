"""Generated animals, and what a model sees of them."""

import numpy as np

import jaxtd
from jaxtd.transforms.tracks import Tracks

SPINE = np.array([[30.0, 0], [10, 0], [-10, 0], [-30, 0]])
MOUSE = np.array([[30.0, 0], [15, 9], [15, -9], [-30, 0]])


def channels(animals, points=4, axes="xy"):
    return [f"{animal}.p{point}.{axis}".lstrip(".") for animal in animals for point in range(points) for axis in axes]


def walking(rng, speed, turn, shape=MOUSE, start=None):
    """`[time, points, 2]` of an animal that moves and turns by so much in each frame."""
    heading = np.exp(1j * (rng.uniform(0, 7) + np.cumsum(turn)))
    centre = (complex(*rng.uniform(100, 500, 2)) if start is None else start) + np.cumsum(speed * heading)
    points = centre[:, None] + heading[:, None] * (shape @ [1, 1j])
    return np.stack([points.real, points.imag], -1)


def wandering(rng, frames, count=1, hidden=0.0):
    """`[time, animals, points, 2]`, with that share of the points missing."""
    each = [walking(rng, rng.uniform(1, 6, frames), rng.normal(0, 0.2, frames)) for _ in range(count)]
    points = np.stack(each, 1) + rng.normal(0, 1, (frames, count, 4, 2))
    points[rng.random(points.shape[:3]) < hidden] = np.nan
    return points


def tracks_of(names, **data):
    return Tracks(jaxtd.load_config("tracks", {"data.channels": names} | {f"data.{k}": v for k, v in data.items()}))


def kept(tracks, points):
    rows = points.reshape(len(points) // tracks.pool, tracks.pool, -1).astype(np.float32)
    return np.array(list(map(tracks.start_clip(), rows)))


def seen(points, names, like, **data):
    """`[time, features]` of one window, for a model that was trained on the recording `like`."""
    tracks = tracks_of(names, **data)
    preprocessing = tracks.signals.fitted([kept(tracks, like)])
    features = tracks.signals.of_frames(kept(tracks, points)[None], preprocessing)
    return tracks.signals.in_window(features, np.ones(features.shape[:2], bool), preprocessing)[0]
