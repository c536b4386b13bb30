"""A tracker that loses an animal gives it a new track. Tracks that never overlap in time continue one another."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from jaxtd.media import keypoints
from jaxtd.media.series.record import Recorded, Track

_AT_ONCE = 4096  # rows
_NUMBERED = re.compile(r"\D*\d+")  # Names such as resident and intruder were chosen by a person.


class _Animal:
    def __init__(self, name: str, length: int) -> None:
        self.name = name
        self.is_seen = np.zeros(length, bool)
        self.places: list[tuple[np.ndarray, np.ndarray]] = []  # the frames of each of its tracks, and where it is

    def distance(self, frame: int, place: np.ndarray) -> float:
        """From where it was last seen before `frame`."""
        _, last = max(
            ((frames[at], places[at]) for frames, places in self.places if (at := frames.searchsorted(frame) - 1) >= 0),
            key=lambda sighting: sighting[0],
        )
        return float(np.linalg.norm(last - place))


def joined(recorded: Recorded) -> list[Track]:
    """Each under the name of the track that it continues. Of several animals that were lost, it is the nearest."""
    numbered: dict[str, list[Track]] = defaultdict(list)
    for track in recorded.tracks:
        if _NUMBERED.fullmatch(track.animal):
            numbered[track.animal].append(track)
    if len(numbered) < 2 or _begin_together(recorded, numbered.values()):
        return list(recorded.tracks)
    sightings = {name: _sightings(recorded, tracks) for name, tracks in numbered.items()}
    animals: list[_Animal] = []
    renamed: dict[str, str] = {}
    length = int(recorded.frames.max()) + 1
    for name in sorted((name for name in numbered if len(sightings[name][0])), key=lambda name: sightings[name][0][0]):
        frames, places = sightings[name]
        lost = [animal for animal in animals if not animal.is_seen[frames].any()]
        animal = min(lost, key=lambda animal: animal.distance(frames[0], places[0]), default=None)
        if animal is None:
            animals.append(animal := _Animal(name, length))
        animal.is_seen[frames] = True
        animal.places.append((frames, places))
        renamed[name] = animal.name
    if len(animals) == len(renamed):
        return list(recorded.tracks)
    return [
        track._replace(animal=renamed[track.animal], rows=_seen(recorded, track)[0])
        if track.animal in renamed
        else track
        for track in recorded.tracks
    ]


def _begin_together(recorded: Recorded, animals: Iterable[list[Track]]) -> bool:
    """Whether an early frame shows them all. It spares most files a pass over all their rows."""
    early = (_seen(recorded, tracks[0]._replace(rows=tracks[0].rows[:_AT_ONCE]))[0] for tracks in animals)
    return bool(len(functools.reduce(np.intersect1d, (recorded.frames[rows] for rows in early))))


def _sightings(recorded: Recorded, tracks: list[Track]) -> tuple[np.ndarray, np.ndarray]:
    rows, places = map(np.concatenate, zip(*(_seen(recorded, track) for track in tracks)))
    frames, firsts = np.unique(recorded.frames[rows], return_index=True)
    return frames, places[firsts]


def _seen(recorded: Recorded, track: Track) -> tuple[np.ndarray, np.ndarray]:
    """The rows in which it has a keypoint, and the middle of those keypoints."""
    columns = [column for point in track.keypoints for column in (point.x, point.y)]
    middles = []
    for rows in np.array_split(track.rows, len(track.rows) // _AT_ONCE + 1):
        points = recorded.values.take(rows, columns).reshape(len(rows), len(track.keypoints), 2)
        is_seen = (np.isfinite(points).all(-1) & ~keypoints.is_placeholder(points))[..., None]
        with np.errstate(invalid="ignore"):
            middles.append(np.where(is_seen, points, 0).sum(1) / is_seen.sum(1, dtype=np.float32))
    places = np.concatenate(middles)
    has_any = np.isfinite(places[:, 0])
    return track.rows[has_any], places[has_any]
