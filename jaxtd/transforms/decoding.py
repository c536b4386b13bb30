"""One pass over a recording, for all the streams that are wanted of it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import levels
from jaxtd.media.crops import Cropped
from jaxtd.media.faults import Fault, PictureChecker
from jaxtd.media.timeline import Media, Timeline
from jaxtd.transforms.hub.features import HubFeatures
from jaxtd.transforms.stream import Frames, Kept, Streams, first
from jaxtd.transforms.tracks import Tracks

IMAGES_AT_ONCE = 16  # for a model from the Hub
Shapes = Mapping[str, tuple[int, ...]]  # that a clip's kept frames had before, by stream


class Keeper:
    """For the decoded frames of one clip, in order."""

    def __init__(self, streams: Streams, shapes: Shapes | None = None, only_checks: bool = False) -> None:
        self._streams = streams
        self._only_checks = only_checks
        self._keeps = {name: stream.start_clip((shapes or {}).get(name)) for name, stream in streams.items()}
        self._check = first(streams).start_checking() if streams else PictureChecker()
        self._frame: Frames = {}
        self._fault = Fault.NONE

    def __call__(self, decoded: np.ndarray, is_repeat: bool = False) -> Kept:
        if not is_repeat:
            self._fault = self._check(decoded)
        if not (self._only_checks and self._frame):
            self._frame = {
                name: self._frame[name] if is_repeat and not stream.history else self._keeps[name](decoded)[None]
                for name, stream in self._streams.items()
            }
        return Kept(self._frame, decoded.shape[:2], np.full(1, self._fault, np.uint8))


class Wanted(NamedTuple):
    streams: Streams
    positions: np.ndarray  # in order. One may repeat
    shapes: Shapes | None = None
    among: np.ndarray | None = None  # the positions of all the clip's kept frames, if these are only some
    only_checks: bool = False  # The first picture then stands for all, which gives their shape and saves resizing.


class _Reading(NamedTuple):
    """All that decides a decoded frame."""

    crop: tuple[int, int, int, int] | None
    limits: tuple[float, ...] | None
    aspect: float


def kept_blocks(media: Media, timeline: Timeline, wanted: Wanted) -> Iterator[Kept]:
    for _, block in for_several(media, timeline, [wanted]):
        yield block


def for_several(media: Media, timeline: Timeline, wanted: Sequence[Wanted]) -> Iterator[tuple[int, Kept]]:
    """Kept frames, after the number of whoever wanted them. Those who read the pictures alike share one decoding."""
    alike: dict[_Reading, dict[int, Wanted]] = defaultdict(dict)
    for number, each in enumerate(wanted):
        stream = first(each.streams)
        data = stream.config.data
        if isinstance(stream, Tracks):
            yield from ((number, block) for block in stream.kept_blocks(media, timeline.select(each.positions)))
            continue
        crop = None if timeline.is_cropped else data.crop
        # Stretching gives the same shape whatever the pixels' is, so it saves scaling them twice.
        has_features = any(isinstance(own, HubFeatures) for own in each.streams.values())
        is_squared = crop or timeline.is_cropped or (data.square_pixels and (data.resize != "stretch" or has_features))
        reading = _Reading(crop, data.range if timeline.deep else None, timeline.aspect if is_squared else 1.0)
        if has_features:
            yield from ((number, kept) for kept in _with_features(media, timeline, reading, each))
        else:
            alike[reading][number] = each
    for reading, group in alike.items():
        yield from _of_pictures(media, timeline, reading, group)


def _of_pictures(
    media: Media, timeline: Timeline, reading: _Reading, wanted: Mapping[int, Wanted]
) -> Iterator[tuple[int, Kept]]:
    keepers = {number: Keeper(each.streams, each.shapes, each.only_checks) for number, each in wanted.items()}
    counts = {number: Counter(timeline.keys[each.positions].tolist()) for number, each in wanted.items()}
    positions = np.concatenate([each.positions for each in wanted.values()])
    with closing(_pictures(media, timeline, reading, positions)) as pictures:
        for key, decoded in pictures:
            for number, keep in keepers.items():
                for repeat in range(counts[number][key]):
                    yield number, keep(decoded, repeat > 0)


def _with_features(media: Media, timeline: Timeline, reading: _Reading, wanted: Wanted) -> Iterator[Kept]:
    """A model from the Hub takes several frames at once, so each frame is held until the model has seen it."""
    encoded = {name: each for name, each in wanted.streams.items() if isinstance(each, HubFeatures)}
    keep = Keeper({name: each for name, each in wanted.streams.items() if name not in encoded}, wanted.shapes)
    runs = {name: _runs(each, timeline, wanted) for name, each in encoded.items()}
    needed = np.column_stack([wanted.positions, *runs.values()])
    at_once = IMAGES_AT_ONCE if all(each.model.frames == 1 for each in encoded.values()) else 1
    held: dict[int, np.ndarray] = {}
    seen: dict[tuple[str, int], np.ndarray] = {}
    keys = timeline.keys[wanted.positions].tolist()
    last_use = {key: row for row, own in enumerate(needed) for key in timeline.keys[own].tolist()}
    with closing(_pictures(media, timeline, reading, needed)) as pictures:
        for start in range(0, len(keys), at_once):
            some = slice(start, start + at_once)
            missing = set(timeline.keys[needed[some]].ravel().tolist())
            held = {key: frame for key, frame in held.items() if last_use[key] >= start}
            seen = {place: frame for place, frame in seen.items() if place[1] in held}
            while missing - held.keys():
                held.update([next(pictures)])
            features = {}
            for name, each in encoded.items():
                own = timeline.keys[runs[name][some]].tolist()
                seen |= {(name, key): each.seen(held[key]) for run in own for key in run if (name, key) not in seen}
                features[name] = each.model.encode([[seen[name, key] for key in run] for run in own])
            for row, key in enumerate(keys[some]):
                kept = keep(held[key], start + row > 0 and key == keys[start + row - 1])
                frames = kept.frames | {name: rows[row, None] for name, rows in features.items()}
                yield kept._replace(frames={name: frames[name] for name in wanted.streams})


def _runs(stream: HubFeatures, timeline: Timeline, wanted: Wanted) -> np.ndarray:
    """For each wanted frame, the positions that its features come from. They are the same whichever are wanted."""
    if stream.model.frames == 1:
        return wanted.positions[:, None]
    among = wanted.positions if wanted.among is None else wanted.among
    keys = timeline.keys[among]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))  # A frame that is kept twice lies in one run.
    places = firsts[(among[firsts].searchsorted(wanted.positions, "right") - 1).clip(0)]
    return among[stream.runs(places, len(among))]


def _pictures(
    media: Media, timeline: Timeline, reading: _Reading, positions: np.ndarray
) -> Generator[tuple[int, np.ndarray], None, None]:
    """Each of those frames once, in order, after its key."""
    if timeline.channels:
        raise BadClip(
            media.name,
            "it holds tracks, and not pictures of [time, height, width, 1, 3 or 4 channels]; for tracks, train "
            "with --config tracks",
        )
    if reading.crop:
        media = Cropped(media, reading.crop)
    chosen = timeline.select(np.unique(positions))
    chosen = chosen.select(np.append(True, chosen.keys[1:] != chosen.keys[:-1]))
    with closing(levels.decoded(media, dataclasses.replace(chosen, aspect=reading.aspect), reading.limits)) as frames:
        yield from zip(chosen.keys.tolist(), frames, strict=True)
