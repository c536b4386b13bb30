"""Which channels of a track are a keypoint's coordinates, and what tracks look like."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

LIKELY = 0.1  # a keypoint with a lower likelihood counts as missing
PARTS = ("x", "y", "z", "likelihood")
_PART = re.compile(r"(.+)[._ ](x|y|p|likelihood|score|confidence)", re.IGNORECASE)
_SENSOR = re.compile(r"(?<![a-z])(acc|gyr|mag|force|torque|vel|speed|rot|ang|tilt|gaze)", re.IGNORECASE)
_SIDE = 96
_COLOURS = ("#ffffff", "#f0e442", "#7fe5e5", "#ff8f8f")  # unlike those of labels


class Keypoints(NamedTuple):
    """The places of each point's channels. Where the tracker gives no z or no likelihood, that is -1."""

    names: tuple[str, ...]  # with the animal, as in rat1.nose
    x: tuple[int, ...]
    y: tuple[int, ...]
    z: tuple[int, ...]
    likelihood: tuple[int, ...]

    @property
    def animals(self) -> tuple[str, ...]:
        """The animal of each point. A lone animal's name is empty."""
        return tuple(name.rpartition(".")[0] for name in self.names)

    @property
    def has_depth(self) -> bool:
        return max(self.z) >= 0


def named(columns: Sequence[str]) -> tuple[str, ...]:
    """With nose_x and nose_p spelt nose.x and nose.likelihood, where they are of a keypoint."""
    parts = [spelt(column) for column in columns if _part(column)]
    is_tracked = len(parts) == len(columns) or any(name.endswith(".likelihood") for name in parts)
    return tuple(map(spelt, columns) if is_tracked and of(parts) else columns)


def spelt(column: str) -> str:
    """As it is named if it is of a keypoint."""
    part = _part(column)
    return f"{part[1]}.{part[2].lower() if part[2] in 'xyXY' else 'likelihood'}" if part else column


def _part(column: str) -> re.Match[str] | None:
    found = _PART.fullmatch(column)
    return found if found and not _SENSOR.search(found[1]) else None


def of(channels: Sequence[str]) -> Keypoints | None:
    """None unless every channel is of a point that has x and y."""
    place = {name: number for number, name in enumerate(channels)}
    names = tuple(name[:-2] for name in channels if name.endswith(".x") and f"{name[:-2]}.y" in place)
    points = Keypoints(names, *(tuple(place.get(f"{name}.{part}", -1) for name in names) for part in PARTS))
    if not names or 2 * len(names) + sum(each >= 0 for each in points.z + points.likelihood) < len(channels):
        return None
    is_sensor = points.has_depth and max(points.likelihood) < 0 and any(map(_SENSOR.search, names))
    return None if is_sensor else points


def pictures(
    rows: np.ndarray, channels: Sequence[str], side: int = _SIDE, like: np.ndarray | None = None
) -> np.ndarray:
    """RGB pictures of some frames: keypoints as dots, and sensors as bars. The rows `like` fill such a picture."""
    points, drawn, like = of(channels), [], rows if like is None else like

    def places(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            (some[:, list(points.x)], some[:, list(points.y)])
            if points
            else (np.arange(some.shape[1]) + 0 * some, -some)
        )

    (xs, ys), filling = places(rows), places(like)
    extents = [values[np.isfinite(sum(filling))] for values in filling]
    known, lows = np.isfinite(xs + ys), [values.min(initial=np.inf) for values in extents]
    spans = [max(values.max(initial=-np.inf) - low, 1e-9) for values, low in zip(extents, lows)]
    spans = [max(spans)] * 2 if points else spans
    animals = list(dict.fromkeys(points.animals)) if points else []
    for frame, where in enumerate(known):
        picture = Image.new("RGB", (side, side), "#202020")
        pen = ImageDraw.Draw(picture)
        for n in np.flatnonzero(where).tolist():
            x, y = (
                4 + (side - 8) * np.nan_to_num((values[frame, n] - low) / span).clip(-1, 2)
                for values, low, span in zip((xs, ys), lows, spans)
            )
            if points:
                pen.circle(
                    (x, y),
                    max(side / 96, 2),
                    _COLOURS[animals.index(points.animals[n]) % len(_COLOURS)],
                )
            else:
                pen.line((x, y, x, side), _COLOURS[0])
        drawn.append(np.asarray(picture))
    return np.stack(drawn)
