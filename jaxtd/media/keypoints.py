"""Which channels of a track are a keypoint's coordinates, and what tracks look like."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image, ImageDraw

LIKELY = 0.1  # a keypoint with a lower likelihood counts as missing
OBJECTS = "single"  # DeepLabCut's name for the points of no animal, such as a feeder
PARTS = ("x", "y", "z", "likelihood")
LIKELIHOODS = ("likelihood", "p", "prob", "probability", "score", "confidence", "conf", "c", "visibility", "vis", "v")
_PART = f"(?P<part>(?i:x|y|z|visible|{'|'.join(LIKELIHOODS)}))"
_SPELLINGS = [
    re.compile(rf"(?P<point>.+?)(?:[-._ :/]| ?[(\[]){_PART}[)\]]?"),  # nose_x
    re.compile(rf"(?P<point>.+[a-z\d])(?=[A-Z]){_PART}"),  # noseX
    re.compile(rf"{_PART}(?:[-._ ]|(?=\d))(?P<point>.+)"),  # x_nose, and x0
]
_LENGTH = re.compile(r" ?[(\[](px|pixels?|[cm]?m)[)\]]$")
_SENSOR = re.compile(
    r"((?<![a-zA-Z])|(?<=[a-z])(?=[A-Z]))"  # A word begins here, as in wrist_acc and wristAcc.
    r"(?i:acc|gyr|mag|force|torque|vel|speed|rot|ang|tilt|gaze|grav|quat|orient|euler|imu|axis|b?box)|(?i:accel)"
)
_PLACEHOLDERS = (0, -1, -999, -9999)  # Trackers write one of these for every coordinate of a point that is hidden.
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
    def axes(self) -> list[tuple[int, ...]]:
        """The places of x and y, and of z if every point has one."""
        return [self.x, self.y, self.z] if min(self.z) >= 0 else [self.x, self.y]

    @property
    def has_depth(self) -> bool:
        return max(self.z) >= 0


def spelt(column: str) -> str:
    """As it is named if it is of a keypoint, such as nose.x for nose_x."""
    point, part = next(filter(None, (_parted(column, spelling) for spelling in _SPELLINGS)), ("", ""))
    return f"{point}.{part}" if point and not _SENSOR.search(point) else column


def columns_of(names: Sequence[str]) -> dict[str, dict[str, int]]:
    """The places of each point's parts, in the spelling that most of them have. Other columns may stand among them."""

    def points_in(spelling: re.Pattern[str]) -> dict[str, dict[str, int]]:
        points: dict[str, dict[str, int]] = {}
        for place, name in enumerate(names):
            if parted := _parted(name, spelling):
                points.setdefault(parted[0], {}).setdefault(parted[1], place)
        return {
            point: parts
            for point, parts in points.items()
            if {"x", "y"} <= parts.keys() and (f"{point}.likelihood" in names or not _SENSOR.search(point))
        }

    return max(map(points_in, _SPELLINGS), key=lambda points: sum(map(len, points.values())))


@functools.lru_cache(1 << 14)  # Thousands of files have the same columns.
def _parted(column: str, spelling: re.Pattern[str]) -> tuple[str, str] | None:
    if len(column) > 300 or not (parts := spelling.fullmatch(_LENGTH.sub("", column))):
        return None
    part = parts["part"].lower()
    return parts["point"], part if part in PARTS else "likelihood"


def split_channels(setting: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (setting or "").split(",") if name.strip())


def keypoint_of(channel: str) -> str:
    name, _, part = channel.rpartition(".")
    return name if part in PARTS else channel


def among(channels: Sequence[str]) -> list[str]:
    """Those that are read as keypoints, beside any others."""
    points = {name[:-2] for name in channels if name.endswith(".x")}
    points &= {name[:-2] for name in channels if name.endswith(".y")}
    own = [name for name in channels if name.rpartition(".")[0] in points and name.rpartition(".")[2] in PARTS]
    return own if of(own) else []


def is_placeholder(points: Float[np.ndarray, "*rows points axes"]) -> Bool[np.ndarray, "*rows points"]:
    """A lone point at 0, 0 is real where others lie below 0, since the pose is then centred on it."""
    first = points[..., 0]
    is_marked: np.ndarray = points[..., 1] == first
    if not is_marked.any():
        return is_marked
    is_marked &= np.isin(first, _PLACEHOLDERS) & ((points[..., -1] == first) | np.isnan(points[..., -1]))
    is_centred = (is_marked.sum(-1) == 1) & ((points < 0).any(-1) & ~is_marked).any(-1)
    return is_marked & ~(is_centred[..., None] & (first == 0))


def without_placeholders(rows: Float[np.ndarray, "rows channels"], channels: Sequence[str]) -> np.ndarray:
    """It puts NaN in their place, in the `rows` themselves."""
    for places in _coordinates(tuple(channels)):
        where, points = np.nonzero(is_placeholder(rows[:, places]))
        rows[where[:, None], places[points]] = np.nan
    return rows


@functools.lru_cache(64)
def _coordinates(channels: tuple[str, ...]) -> list[Int[np.ndarray, "points axes"]]:
    """For each animal, the places of its points' coordinates."""
    own = among(channels)
    if not (points := of(own)):
        return []
    place_of = {name: place for place, name in enumerate(channels)}
    places = np.array([place_of[name] for name in own])[np.array(points.axes).T]
    return [places[np.array(points.animals) == animal] for animal in dict.fromkeys(points.animals)]


def of(channels: Sequence[str]) -> Keypoints | None:
    """None unless every channel is of a point that has x and y."""
    place = {name: number for number, name in enumerate(channels)}
    names = tuple(name[:-2] for name in channels if name.endswith(".x") and f"{name[:-2]}.y" in place)
    points = Keypoints(names, *(tuple(place.get(f"{name}.{part}", -1) for name in names) for part in PARTS))
    if not names or 2 * len(names) + sum(each >= 0 for each in points.z + points.likelihood) < len(channels):
        return None
    is_sensor = points.has_depth and max(points.likelihood) < 0 and any(map(_SENSOR.search, names))
    return None if is_sensor else points


def colours(points: Keypoints) -> list[str]:
    """Of each point, by its animal."""
    animals = list(dict.fromkeys(points.animals))
    return [_COLOURS[animals.index(animal) % len(_COLOURS)] for animal in points.animals]


def in_picture(
    rows: np.ndarray, channels: Sequence[str], side: int, like: np.ndarray
) -> Float[np.ndarray, "frames points 2"]:
    """Where `pictures` has each keypoint, or the top of each sensor's bar. It is NaN for what is missing."""
    points = of(channels)

    def places(some: np.ndarray) -> np.ndarray:
        if points:
            return some[:, np.array([points.x, points.y]).T]
        return np.stack([np.arange(some.shape[1]) + 0 * some, -some], -1)

    filling = places(like).reshape(-1, 2)
    filling = filling[np.isfinite(filling).all(1)]
    lows = filling.min(0, initial=np.inf)
    spans = (filling.max(0, initial=-np.inf) - lows).clip(1e-9)
    own = places(rows)
    shares = np.nan_to_num((own - lows) / (spans.max() if points else spans)).clip(-1, 2)
    return np.where(np.isfinite(own).all(-1, keepdims=True), 4 + (side - 8) * shares, np.nan)


def pictures(
    rows: np.ndarray, channels: Sequence[str], side: int = _SIDE, like: np.ndarray | None = None
) -> np.ndarray:
    """RGB pictures of some frames: keypoints as dots, and sensors as bars. The rows `like` fill such a picture."""
    points = of(channels)
    coloured = colours(points) if points else []
    drawn = []
    for places in in_picture(rows, channels, side, rows if like is None else like):
        picture = Image.new("RGB", (side, side), "#202020")
        pen = ImageDraw.Draw(picture)
        for n in np.flatnonzero(np.isfinite(places[:, 0])).tolist():
            x, y = places[n].tolist()
            if points:
                pen.circle((x, y), max(side / 96, 2), coloured[n])
            else:
                pen.line((x, y, x, side), _COLOURS[0])
        drawn.append(np.asarray(picture))
    return np.stack(drawn)
