"""One pass over a recording, for all the streams that are wanted of it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import levels
from jaxtd.media.crops import Cropped
from jaxtd.media.faults import Fault, PictureChecker
from jaxtd.media.timeline import Media, Timeline
from jaxtd.transforms.stream import Frames, Kept, Streams, first
from jaxtd.transforms.tracks import Tracks

Shapes = Mapping[str, tuple[int, ...]]  # that a clip's kept frames had before, by stream


class Keeper:
    """For the decoded frames of one clip, in order."""

    def __init__(self, streams: Streams, shapes: Shapes | None = None) -> None:
        encoded = first(streams)
        self._streams = streams
        self._keeps = {name: stream.start_clip((shapes or {}).get(name)) for name, stream in streams.items()}
        self._check = encoded.start_checking() if isinstance(encoded, Tracks) else PictureChecker()
        self._frame: Frames = {}
        self._fault = Fault.NONE

    def __call__(self, decoded: np.ndarray, is_repeat: bool = False) -> Kept:
        if not is_repeat:
            self._fault = self._check(decoded)
        self._frame = {
            name: self._frame[name] if is_repeat and not stream.history else self._keeps[name](decoded)
            for name, stream in self._streams.items()
        }
        return Kept(self._frame, decoded.shape[:2], self._fault)


class Wanted(NamedTuple):
    streams: Streams
    positions: np.ndarray  # in order. One may repeat
    shapes: Shapes | None = None


class _Reading(NamedTuple):
    """All that decides a decoded frame."""

    crop: tuple[int, int, int, int] | None
    limits: tuple[float, ...] | None
    aspect: float


def kept_frames(media: Media, timeline: Timeline, wanted: Wanted) -> Iterator[Kept]:
    with closing(for_several(media, timeline, [wanted])) as frames:  # type: ignore[type-var]
        yield from (kept for _, kept in frames)


def for_several(media: Media, timeline: Timeline, wanted: Sequence[Wanted]) -> Iterator[tuple[int, Kept]]:
    """Each kept frame, after the number of whoever wanted it. Those who read the pictures alike share one decoding."""
    alike: dict[_Reading, dict[int, Wanted]] = defaultdict(dict)
    for number, each in enumerate(wanted):
        stream = first(each.streams)
        data = stream.config.data
        if isinstance(stream, Tracks):
            yield from ((number, kept) for kept in stream.kept_frames(media, timeline.select(each.positions)))
            continue
        crop = None if timeline.is_cropped else data.crop
        # Stretching gives the same shape whatever the pixels' is, so it saves scaling them twice.
        is_squared = crop or timeline.is_cropped or (data.square_pixels and data.resize != "stretch")
        reading = _Reading(crop, data.range if timeline.deep else None, timeline.aspect if is_squared else 1.0)
        alike[reading][number] = each
    for reading, group in alike.items():
        yield from _of_pictures(media, timeline, reading, group)


def _of_pictures(
    media: Media, timeline: Timeline, reading: _Reading, wanted: Mapping[int, Wanted]
) -> Iterator[tuple[int, Kept]]:
    if timeline.channels:
        raise BadClip(
            media.name,
            "it holds tracks, and not pictures of [time, height, width, 1, 3 or 4 channels]; for tracks, train "
            "with --config tracks",
        )
    if reading.crop:
        media = Cropped(media, reading.crop)
        timeline = dataclasses.replace(timeline, is_cropped=True)
    keepers = {number: Keeper(each.streams, each.shapes) for number, each in wanted.items()}
    counts = {number: Counter(timeline.keys[each.positions].tolist()) for number, each in wanted.items()}
    chosen = timeline.select(np.unique(np.concatenate([each.positions for each in wanted.values()])))
    chosen = chosen.select(np.append(True, chosen.keys[1:] != chosen.keys[:-1]))
    with closing(media.frames(dataclasses.replace(chosen, raw=bool(reading.limits), aspect=reading.aspect))) as frames:
        for key in chosen.keys.tolist():
            decoded = levels.to_pixels(next(frames), reading.limits) if reading.limits else next(frames)
            for number, keep in keepers.items():
                for repeat in range(counts[number][key]):
                    yield number, keep(decoded, repeat > 0)
