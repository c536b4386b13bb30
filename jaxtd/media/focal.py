"""Tracks of several animals as seen from one of them: the subject, and whichever other is nearest in each frame.

The channels' names are the same whatever the tracker calls the animals, and however many there are.
"""

import dataclasses
import functools
import re
import urllib.parse
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxtd.errors import BadClip, some
from jaxtd.media import keypoints
from jaxtd.media.timeline import ROWS_AT_ONCE, Media, Timeline
from jaxtd.media.views import MediaView

SUBJECT = "subject"
_PLACES = (SUBJECT, "other")
_MARK = "#subject="
_LANDMARKS = {"", keypoints.OBJECTS}


@dataclass(frozen=True, slots=True)
class Focal(MediaView):
    subject: str  # as the tracker names it

    @property
    def _part(self) -> str:
        return _MARK + self.subject.replace("%", "%25").replace("#", "%23")

    def timeline(self) -> Timeline:
        timeline = self.whole.timeline()
        return dataclasses.replace(timeline, channels=self.view().channels)

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        view = self.view()
        tracked = dataclasses.replace(wanted, channels=view.tracked, rows_at_once=wanted.rows_at_once or ROWS_AT_ONCE)
        for block in map(view.of, self.whole.frames(tracked)):
            yield from [block] if wanted.rows_at_once else block

    def view(self) -> "View":
        return View(self.whole.name, self.whole.timeline().channels, self.subject)


class View:
    """From rows of the `tracked` channels to rows of its own `channels`. A place without an animal is missing."""

    def __init__(self, name: str, tracked: Sequence[str], subject: str) -> None:
        animals = animals_in(tracked)
        if subject not in animals:
            has = f"its animals are {some(animals, 10)}" if any(animals) else "it names no animals"
            raise BadClip(name, f"it has no animal {subject}; {has}")
        in_order = [subject, *(animal for animal in animals if animal != subject)]
        own = [_channels_of(animal, tracked) for animal in in_order]
        parts = list(dict.fromkeys(part for each in own for part in each))
        taken = {place for each in own for place in each.values()}
        # The last column is one of NaN, which stands in for whatever is not there.
        self._places = np.full((max(len(own), len(_PLACES)), len(parts)), -1)
        self._places[: len(own)] = [[each.get(part, -1) for part in parts] for each in own]
        self._rest = [place for place in range(len(tracked)) if place not in taken]
        self._points = keypoints.of(parts)
        rest = [tracked[place] for place in self._rest]
        self.tracked = tuple(tracked)
        self.channels = (*(f"{place}.{part}" for place in _PLACES for part in parts), *rest)

    def of(self, rows: Float[np.ndarray, "rows tracked"]) -> Float[np.ndarray, "rows channels"]:
        padded = np.pad(rows.astype(np.float32), [(0, 0), (0, 1)], constant_values=np.nan)
        animals = padded[:, self._places]
        centres = self._centres(animals)
        distances = np.linalg.norm(centres - centres[:, :1], axis=-1)
        animals[np.isnan(distances)] = np.nan  # Nobody is around an animal that is not seen.
        nearest = distances.argsort(1, kind="stable")[:, : len(_PLACES)]
        placed = np.take_along_axis(animals, nearest[..., None], 1)
        return np.concatenate([placed.reshape(len(rows), -1), padded[:, self._rest]], 1)

    def _centres(self, animals: Float[np.ndarray, "rows animals parts"]) -> Float[np.ndarray, "rows animals axes"]:
        """The mean of each animal's likely keypoints, or NaN if it has none."""
        points = self._points
        assert points
        places = animals[..., np.array(points.axes)]
        is_unlikely = (animals[..., list(points.likelihood)] < keypoints.LIKELY) & (np.array(points.likelihood) >= 0)
        is_seen = (np.isfinite(places).all(2) & ~is_unlikely)[:, :, None]
        with np.errstate(invalid="ignore"):
            return np.where(is_seen, places, 0).sum(-1) / is_seen.sum(-1)


def animals_in(channels: Sequence[str]) -> tuple[str, ...]:
    """Their names, in the file's order. A lone animal's may be empty, and sensors have none."""
    points = _keypoints_in(tuple(channels))
    if not points:
        return ()
    return tuple(name for name in dict.fromkeys(points.animals) if name not in _LANDMARKS) or points.animals[:1]


@functools.lru_cache(64)
def _keypoints_in(channels: tuple[str, ...]) -> keypoints.Keypoints | None:
    """Other columns may stand beside them."""
    return keypoints.of(keypoints.among(channels))


def _channels_of(animal: str, channels: Sequence[str]) -> dict[str, int]:
    """The places of its keypoints' channels, by their names without the animal's."""
    points = _keypoints_in(tuple(channels))
    assert points
    place_of = {channel: place for place, channel in enumerate(channels)}
    return {
        f"{name.rpartition('.')[2]}.{part}": place_of[f"{name}.{part}"]
        for name, owner in zip(points.names, points.animals)
        for part in keypoints.PARTS
        if owner == animal and f"{name}.{part}" in place_of
    }


def each_animal(media: Media) -> list[Focal]:
    if not (animals := animals_in(media.timeline().channels)):
        raise BadClip(media.name, "it holds no keypoints, but the run answers for each animal; give the tracker's file")
    return [Focal(media, animal) for animal in animals]


def split_name(name: str) -> tuple[str, str | None]:
    """A clip's name without its subject, and that subject if it has one."""
    if not (mark := re.search(f"{_MARK}([^#]*)", name)):
        return name, None
    return name[: mark.start()] + name[mark.end() :], urllib.parse.unquote(mark[1])
