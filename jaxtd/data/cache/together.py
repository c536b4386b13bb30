"""Filling the caches of several models that see the same frames, with one pass over each clip."""

import contextlib
import os
from collections.abc import Sequence

from jaxtd import transforms
from jaxtd.config import ensembles, settings
from jaxtd.config.schema import Config
from jaxtd.data.cache import entries
from jaxtd.data.cache.frames import ClipInfo, FrameCache
from jaxtd.media.levels import Levels
from jaxtd.media.timeline import Media


def prepare(configs: Sequence[Config], clips: Sequence[Media]) -> None:
    """It only saves time: whatever it leaves out, each model decodes for itself. Bad clips are named then."""
    data, parts = configs[0].data, transforms.for_all(configs).parts
    # With all frames kept at one rate, the length of a window does not matter.
    is_same = data.fps and data.cover and data.max_frames in (None, "all")
    is_same = is_same or len({config.data.frames for config in configs}) == 1
    if is_same and parts[1:] and data.cache != "off" and data.cache_format == "raw" and data.resize != "crop":
        _Splitting(configs).prepare([media for media in clips if media.stamp()])


class _Splitting(FrameCache):
    """A clip's joined entry lasts only until each part has its own."""

    def __init__(self, configs: Sequence[Config]) -> None:
        shared = {"data.frames": configs[0].data.frames}
        super().__init__(ensembles.joined([settings.override(config, shared) for config in configs]))
        self._caches = list({repr(each.settings): each for each in map(FrameCache, configs)}.values())

    def look_up(self, media: Media, ranged: bool) -> ClipInfo | None:
        found = [cache.look_up(media, ranged) for cache in self._caches]
        return found[0] if all(found) else None

    def search(self, media: Media, ranged: bool) -> ClipInfo | None:
        found = [cache.search(media, ranged) for cache in self._caches]
        return found[0] if all(found) else None

    def make(self, media: Media, measured: Levels | None = None) -> ClipInfo:
        if measured and not self.data.range:  # The training clips have yet to decide it.
            return self.search(media, False) or super().make(media)
        info = super().make(media, measured)
        count = info.kept if measured or not info.levels else 0
        # A copy of the clip, on another thread, may remove the entry first.
        with contextlib.suppress(entries.Damaged, FileNotFoundError):
            for cache in self._caches:
                rows = (entries.read(str(info.path), info.table, [number]).joined for number in range(count))
                cache.adopt(info, (self.transform.of_part(cache.transform, row) for row in rows), bool(measured))
            os.unlink(str(info.path))
        return info
