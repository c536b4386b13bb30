"""A cache whose clips are decoded while their first frames are already being encoded."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from jaxtd.data.cache import room
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import ClipInfo
from jaxtd.errors import with_retries
from jaxtd.media.timeline import Media
from jaxtd.runtime import host
from jaxtd.transforms.stream import Frames


class DecodingAhead(FrameCache):
    _decoded_later: dict[str, Future[ClipInfo]]

    @contextlib.contextmanager
    def decoding(self, clips: Sequence[tuple[Media, ClipInfo]]) -> Iterator[None]:
        """The infos are those of another stream of the same frames. In here, `fill` waits for its clip."""
        room.announce(self.indexes, [media for media, _ in clips], any(info.levels for _, info in clips))
        pool = ThreadPoolExecutor(host.cores())
        try:
            self._decoded_later = {
                media.name: pool.submit(with_retries, functools.partial(self.make, media, info.levels))
                for media, info in clips
            }
            yield
        finally:
            pool.shutdown(cancel_futures=True)

    def fill(self, out: Frames, media: Media, info: ClipInfo, numbers: np.ndarray, where: tuple[float, float]) -> None:
        own = self._decoded_later[media.name].result()
        assert own.kept == info.kept
        super().fill(out, media, own, numbers, where)
