"""Where the cache keeps each stream of a clip, for one config."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from jaxtd import transforms
from jaxtd.config import planning
from jaxtd.config.architecture import Timing
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data.cache import entries, hashes
from jaxtd.data.cache.info import ClipInfo, joined, read_info
from jaxtd.data.sampling import ASSUMED_RATE, Sampler
from jaxtd.media.timeline import Media
from jaxtd.runtime import host
from jaxtd.transforms import pixels

READING = 11  # raise it when some file is to give other frames than it did, or they are stored otherwise
ELSEWHERE = "use --data.cache FOLDER, --data.cache_format jpeg or --data.cache off"


def folder_of(data: DataConfig) -> Path | None:
    return {"off": None, "auto": host.cache_home()}.get(data.cache, Path(data.cache))


class Index:
    """Its range and its timing may be measured later, on the clips.

    Each is part of an entry's path only where it changes the frames: for a clip that is `ranged`, as one that is not
    8-bit is once its levels are known, or `retimed`.
    """

    def __init__(self, config: Config, timing: Timing = Timing(), assumed_rate: float = ASSUMED_RATE) -> None:
        self.config = config
        self.streams = transforms.of(config)
        self.timing = timing
        self._assumed_rate = assumed_rate
        self.folder = folder_of(config.data)
        self.settings = {name: self._settings_of(name) for name in self.streams}

    @property
    def data(self) -> DataConfig:
        return self.config.data

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.data, self.timing, self._assumed_rate)

    def take_range(self, limits: tuple[float, ...]) -> None:
        """Unless it has one."""
        self.config = planning.planned(self.config, planning.Facts(range=limits))
        self.streams = transforms.of(self.config)

    def is_jpeg(self, name: str) -> bool:
        return self.data.cache_format == "jpeg" and self.folder is not None and pixels.is_plain(self.streams[name])

    def is_retimed(self, length: int, seconds: float | None) -> bool:
        return self.sampler.allowance(length, seconds) != Sampler(self.data).allowance(length, seconds)

    def _settings_of(self, name: str) -> tuple[object, ...]:
        """With the range, all that decides that stream's kept frames."""
        data = self.data
        keeps_all = self.sampler.most_kept == sys.maxsize  # The length of a window then does not matter.
        return (
            self.streams[name].cache_key,
            self.sampler.most_kept,
            data.fps and (data.fps, None if keeps_all else data.frames),
            self.is_jpeg(name),
            data.cover and not data.fps and (data.frames, data.min_fps),
            data.crop,
            data.rate,
            bool(data.adapt) and (data.rate or self._assumed_rate),
            data.tracks and self.config.task.per_frame,  # see Sampler.keep_tracked
        )

    def stream_identity(self, name: str, content: str, ranged: bool, retimed: bool) -> list[object]:
        timing = [dataclasses.astuple(self.timing)] if retimed else []
        return [READING, content, self.settings[name], *([self.data.range] if ranged else []), *timing]

    def path(self, name: str, content: str, ranged: bool, retimed: bool) -> str | None:
        if not (self.folder and content):
            return None
        return entries.entry_path(self.folder, *self.stream_identity(name, content, ranged, retimed))

    def content(self, media: Media, stamp: str | None) -> str:
        if not (self.folder and stamp):
            return ""
        return hashes.recall(self.folder, media, stamp) or hashes.learn(self.folder, media, stamp)

    def stored(self, name: str, content: str, ranged: bool) -> ClipInfo | None:
        """With that stream alone."""
        info = read_info(name, self.path(name, content, ranged, retimed=False))
        if self.timing != Timing() and (info is None or self.is_retimed(info.length, info.seconds)):
            info = read_info(name, self.path(name, content, ranged, retimed=True))
        return info


def stored_for_all(indexes: Sequence[Index], content: str | None, ranged: bool) -> ClipInfo | None:
    """With the streams of the first index, or None unless those of all are there."""
    infos = []
    for index in indexes:
        for name in index.streams:
            if not (info := index.stored(name, content or "", ranged)):
                return None
            infos.append(info)
    return joined(infos[: len(indexes[0].streams)])
