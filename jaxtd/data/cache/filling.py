"""Decoding a clip once, into the entries that the cache lacks."""

import contextlib
import dataclasses
import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from jaxtd.data.cache import entries
from jaxtd.data.cache.index import ELSEWHERE, Index
from jaxtd.data.cache.info import ClipInfo, Entry, info_of, joined, read_info
from jaxtd.data.measured import packed
from jaxtd.errors import BadClip, writing
from jaxtd.media import levels
from jaxtd.media.levels import Levels
from jaxtd.media.timeline import Media, Timeline, shown_size
from jaxtd.transforms import decoding, stream
from jaxtd.transforms.decoding import Wanted
from jaxtd.transforms.stream import Kept


def make(indexes: Sequence[Index], media: Media, measured: Levels | None, damaged: str | None) -> ClipInfo:
    """For the first index, while the others get their streams from the same pass."""
    stamp = media.stamp()
    content = indexes[0].content(media, stamp)
    timeline = media.timeline()
    only_measure = timeline.deep and not measured
    own_levels = levels.measure(media, timeline) if only_measure else measured
    # Each config's order fills in what depends on its settings.
    clip = ClipInfo(
        kept=0,
        stride=0,
        length=len(timeline.keys),
        seconds=None,
        digest=media.digest(),
        notes=timeline.notes,
        content=content,
        levels=own_levels,
        layout=timeline.layout,
    )
    with writing(str(indexes[0].folder), ELSEWHERE), contextlib.ExitStack() as stack:
        writers: dict[str, entries.ArrayWriter] = {}
        stack.callback(_close, writers)
        served = indexes if content else indexes[:1]
        orders = [_order(index, clip, timeline, bool(measured), damaged, writers) for index in served]
        waiting = [order for order in orders if order.wanted.streams and not only_measure]
        for number, block in decoding.for_several(media, timeline, [order.wanted for order in waiting]):
            waiting[number].add(block)
        if media.stamp() != stamp:
            raise BadClip(media.name, "it changed while it was being read")
        shown = shown_size(media, timeline) if waiting and timeline.aspect != 1 else None
        made = [order.finish(shown) for order in orders]
    return made[0]


@dataclasses.dataclass
class _Order:
    """What one config wants of a clip's decoding."""

    info: ClipInfo
    wanted: Wanted
    jpeg: set[str] = dataclasses.field(default_factory=set)
    stored: list[ClipInfo] = dataclasses.field(default_factory=list)  # of its other streams
    writers: dict[str, entries.ArrayWriter] = dataclasses.field(default_factory=dict)
    faults: bytearray = dataclasses.field(default_factory=bytearray)
    first: Kept | None = None

    def add(self, block: Kept) -> None:
        self.first = self.first or block
        self.faults += block.faults.data
        for name, writer in self.writers.items():
            if name in self.jpeg:
                for frame in block.frames[name]:
                    writer.add(_as_jpeg(frame))
            else:
                writer.add_frames(block.frames[name])

    def finish(self, shown: tuple[int, int] | None) -> ClipInfo:
        """`shown` is the size of the frames in a player, if their pixels are not square."""
        info = self.info
        if self.first:
            info = info._replace(size=shown or self.first.size, faults=packed(self.faults))
        shapes = {name: self.first.frames[name].shape[1:] if self.first else () for name in self.wanted.streams}
        if info.timeline:
            return info._replace(streams={name: Entry(shape) for name, shape in shapes.items()})
        written = []
        for name, writer in self.writers.items():
            description = writer.finish({"content": info.content, "clip": info, "shape": shapes[name]})
            written.append(info_of(name, description, writer.path))
        return joined([*written, *self.stored] or [info])


def _order(
    index: Index,
    clip: ClipInfo,
    timeline: Timeline,
    ranged: bool,
    damaged: str | None,
    writers: dict[str, entries.ArrayWriter],
) -> _Order:
    """For the streams of `index` that are neither stored nor among the `writers`, by path, which gain theirs."""
    timeline = index.sampler.timed(timeline)
    keep = index.sampler.keep if index.config.task.per_frame else index.sampler.keep_tracked
    positions, stride = keep(timeline)
    notes = clip.notes + (levels.losses(clip.levels, index.data.range) if ranged and clip.levels else ())
    info = clip._replace(
        kept=len(positions), stride=stride, seconds=timeline.seconds, notes=notes, duration=timeline.duration
    )
    retimed = index.is_retimed(info.length, info.seconds)
    if not clip.content:
        checked = Wanted(index.streams, positions, only_checks=True)
        return _Order(info._replace(timeline=timeline.select(positions)), checked)
    missing: dict[str, stream.InputStream] = {}
    order = _Order(info, Wanted(missing, positions), jpeg=set(filter(index.is_jpeg, index.streams)))
    for name, own in index.streams.items():
        path = str(index.path(name, clip.content, ranged, retimed))
        if name != damaged and (stored := read_info(name, path)):
            order.stored.append(stored)
        elif path not in writers:
            order.writers[name] = writers[path] = entries.ArrayWriter(path)
            missing[name] = own
    return order


def _close(writers: Mapping[str, entries.ArrayWriter]) -> None:
    for writer in writers.values():
        writer.close()


def _as_jpeg(frame: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()
