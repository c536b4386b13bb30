"""What is known of a usable clip, and how a cache entry says it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from jaxtd.annotations.clips import Clip
from jaxtd.data.cache import entries
from jaxtd.data.measured import Packed
from jaxtd.errors import BadClip
from jaxtd.media.levels import Levels
from jaxtd.media.timeline import Duration, Note, Timeline


class Entry(NamedTuple):
    """One stream of a clip."""

    shape: tuple[int, ...]  # of a kept frame
    path: str | None = None  # in the cache
    table: int = 0


class ClipInfo(NamedTuple):
    """A usable clip, and where its kept frames are."""

    kept: int
    stride: int  # see Sampler.keep
    length: int  # of the original, in frames
    seconds: float | None
    digest: str
    notes: tuple[Note, ...]
    content: str = ""  # see hashes.FileHash
    levels: Levels | None = None  # if it is not 8-bit
    size: tuple[int, int] = (0, 0)  # of the original frames
    streams: Mapping[str, Entry] = {}
    duration: Duration = Duration()
    timeline: Timeline | None = None  # of the kept frames, if not in the cache
    faults: Packed = ()  # of the kept frames
    layout: str = ""  # of a file of tracks

    @property
    def key(self) -> str:
        """The surest sign of equal content that it has."""
        return self.content or self.digest


Examined = list[ClipInfo | BadClip]
Usable = Sequence[tuple[Clip, ClipInfo]]


def joined(infos: Sequence[ClipInfo]) -> ClipInfo:
    return infos[0]._replace(streams={name: entry for info in infos for name, entry in info.streams.items()})


def read_info(name: str, path: str | None) -> ClipInfo | None:
    try:
        return info_of(name, entries.describe(path), path) if path else None
    except entries.Damaged:
        return None


def info_of(name: str, description: entries.Description, path: str) -> ClipInfo:
    entry = Entry(tuple(description["shape"]), path, description["table"])
    return msgspec.convert(description["clip"], ClipInfo)._replace(streams={name: entry})
