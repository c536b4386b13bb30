"""Tracks as pictures: skeletons on their own video, or without one, on a plain ground."""

import itertools
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from jaxtd.data import sampling
from jaxtd.media import keypoints, levels, tracked
from jaxtd.media.keypoints import Keypoints
from jaxtd.media.spans import file_of
from jaxtd.media.timeline import Media, Timeline
from jaxtd.media.video import Video
from jaxtd.reports import fonts
from jaxtd.runtime.terminal import printable

Tags = Mapping[str, str]  # what is written beside each of these animals
_SAMPLE = 2000  # frames, which show the skeleton and the extent
_NORMALISED = 1.5  # Places below this are shares of the picture, as MediaPipe's and YOLO's are.


def pictures(
    media: Media, timeline: Timeline, positions: np.ndarray, side: int, tags: Iterator[Tags]
) -> Generator[np.ndarray, None, None]:
    """`side` is that of a picture without a video. There are `tags` for each position."""
    channels = keypoints.among(timeline.channels) or timeline.channels
    columns = list(map(timeline.channels.index, channels))
    points = keypoints.of(channels)

    def rows_at(chosen: np.ndarray) -> Generator[np.ndarray, None, None]:
        with closing(media.frames(timeline.select(chosen))) as rows:
            while some := list(itertools.islice(rows, 16)):
                yield _likely(np.stack(some)[:, columns], points)

    sample = np.concatenate(list(rows_at(np.arange(0, len(timeline.keys), len(timeline.keys) // _SAMPLE + 1))))
    skeleton = _Skeleton(points, sample) if points else None
    filmed = tracked.on_its_video(file_of(media))
    with closing(rows_at(positions)) as blocks:
        # Points that were triangulated lie in the room, and not in one camera's picture.
        if not filmed or (skeleton and not skeleton.is_in_picture):
            for rows in blocks:
                plain = keypoints.pictures(rows, channels, side, sample)
                for picture, places, own in zip(plain, keypoints.in_picture(rows, channels, side, sample), tags):
                    yield _tagged(picture, places, points, own) if points else picture
            return
        with closing(_film(filmed, timeline, positions)) as frames:
            for frame, row, own in zip(frames, itertools.chain.from_iterable(blocks), tags):
                yield skeleton.drawn(frame, row, own) if skeleton else frame


def _film(filmed: tracked.Timed, timeline: Timeline, positions: np.ndarray) -> Generator[np.ndarray, None, None]:
    """The video's frame for each position. Tracks count its frames, unless they have a clock or a rate of their own."""
    video = filmed.clock
    assert isinstance(video, Video)
    film = video.timeline()
    own = filmed.whole.timeline()
    numbers = timeline.keys[positions]
    if film.times is not None and own.times is not None:
        numbers = sampling.at_times(film, own.times[numbers])
    elif film.times is not None and filmed.timeline().times is None:
        numbers = sampling.at_times(film, numbers * (timeline.interval or film.interval))
    distinct, counts = np.unique(numbers.clip(0, len(film.keys) - 1), return_counts=True)
    for frame, count in zip(levels.decoded(video, film.select(distinct), None), counts.tolist()):
        yield from itertools.repeat(frame, count)


def _likely(rows: np.ndarray, points: Keypoints | None) -> np.ndarray:
    """Without the points that the model does not see either."""
    for x, likelihood in zip(points.x, points.likelihood) if points else ():
        if likelihood >= 0:
            rows[rows[:, likelihood] < keypoints.LIKELY, x] = np.nan
    return rows


class _Skeleton:
    def __init__(self, points: Keypoints, sample: Float[np.ndarray, "frames channels"]) -> None:
        self._points = points
        self._columns = np.array([points.x, points.y]).T
        places = sample[:, self._columns]
        seen = np.abs(places[np.isfinite(places)])
        self._is_normalised = bool(len(seen)) and np.percentile(seen, 95) < _NORMALISED
        self.is_in_picture = self._is_normalised or not points.has_depth
        self._colours = keypoints.colours(points)
        self._bones = list(_bones(places, points.animals))

    def drawn(self, frame: np.ndarray, row: np.ndarray, tags: Tags) -> np.ndarray:
        picture = Image.fromarray(frame)
        pen = ImageDraw.Draw(picture)
        places = (row[self._columns] * (picture.size if self._is_normalised else 1)).clip(-1e4, 1e5)
        is_seen = np.isfinite(places).all(1)
        width = max(round(max(picture.size) / 400), 1)
        for first, second in self._bones:
            if is_seen[first] and is_seen[second]:
                pen.line([*places[first].tolist(), *places[second].tolist()], self._colours[first], width)
        for point in np.flatnonzero(is_seen).tolist():
            pen.circle(places[point].tolist(), 2 * width + 1, self._colours[point], "black")
        return _tagged(np.asarray(picture), places, self._points, tags)


def _tagged(frame: np.ndarray, places: Float[np.ndarray, "points 2"], points: Keypoints, tags: Tags) -> np.ndarray:
    """With each text above its animal, in that animal's colour."""
    if not tags:
        return frame
    picture = Image.fromarray(frame)
    pen = ImageDraw.Draw(picture)
    size = max(picture.width / 45, 11)
    colour_of = dict(zip(points.animals, keypoints.colours(points)))
    for animal, written in tags.items():
        own = places[(np.array(points.animals) == animal) & np.isfinite(places).all(1)]
        if len(own):
            text = printable(written)
            font = fonts.for_pillow(size, text)
            width = font.getlength(text)
            left = max(min(float(own[:, 0].mean()) - width / 2, picture.width - width), 0)
            bottom = max(float(own[:, 1].min()) - size / 2, 1.2 * size)
            pen.text((left, bottom), text, colour_of[animal], font, "ld", stroke_width=1, stroke_fill="black")
    return np.asarray(picture)


def _bones(places: Float[np.ndarray, "frames points 2"], animals: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Few trackers store which points are joined, so each animal's are joined by the shortest tree."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    for animal in set(animals) - {"single"}:  # DeepLabCut's points of no animal
        own = np.flatnonzero(np.array(animals) == animal)
        some = places[:: len(places) // 200 + 1, own]
        distances = np.ma.masked_invalid(np.linalg.norm(some[:, :, None] - some[:, None], axis=-1))
        tree = minimum_spanning_tree(distances.mean(0).filled(0))
        yield from zip(*(own[ends].tolist() for ends in tree.nonzero()))
