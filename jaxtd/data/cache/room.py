"""How much room the clips that are still to be decoded will take."""

from collections.abc import Sequence

import numpy as np

from jaxtd.data.cache import bound, entries, layout
from jaxtd.data.cache.index import ELSEWHERE, Index, stored_for_all
from jaxtd.data.threads import in_parallel
from jaxtd.errors import JaxtdError, counted, writing
from jaxtd.media.timeline import Media
from jaxtd.runtime.terminal import amount, say
from jaxtd.transforms import decoding
from jaxtd.transforms.decoding import Wanted

_JPEG_SHARE = 0.15  # of the raw size, generously


def announce(indexes: Sequence[Index], missing: list[Media], ranged: bool) -> None:
    """Estimate the size from a few clips, and stop before filling a disk."""
    index = indexes[0]
    folder = index.folder
    assert folder
    sizes = in_parallel(lambda media: _size(indexes, media, ranged), missing[:: len(missing) // 8 + 1])
    needed = len(missing) * np.mean([size if isinstance(size, int) else 0 for size in sizes])
    is_jpeg = any(map(index.is_jpeg, index.streams))
    if not needed:
        return
    with writing(folder, ELSEWHERE):
        folder.mkdir(parents=True, exist_ok=True)
    entries.sweep(folder)
    free = bound.available(folder)
    if needed > 0.9 * free:
        raise JaxtdError(
            f"The cache needs about {amount(needed)}, and {folder} has {amount(free)} free. Use "
            "--data.cache FOLDER on a larger disk, --data.cache_format jpeg (lossy, about a tenth of the size), "
            "a smaller --data.max_frames, or --data.cache off; or make room with `jaxtd cache --prune`."
        )
    say(
        f"Decoding {counted(len(missing), 'clip')} once, into about {amount(needed)} of "
        f"{'lossy JPEG' if is_jpeg else 'raw'} frames in {folder}/{layout.FRAMES}. "
        "`jaxtd cache` shows and prunes it."
    )


def _size(indexes: Sequence[Index], media: Media, ranged: bool) -> int:
    content = indexes[0].content(media, media.stamp())
    if not content or stored_for_all(indexes, content, ranged):
        return 0
    timeline = media.timeline()
    if timeline.deep and not ranged:
        return 0
    sizes = {}
    for index in indexes:
        positions = index.sampler.keep(index.sampler.timed(timeline)).positions
        first = next(decoding.kept_blocks(media, timeline, Wanted(index.streams, positions[:1], among=positions)))
        for name, frame in first.frames.items():
            if not index.stored(name, content, ranged):
                sizes[index.settings[name]] = (
                    frame.nbytes * len(positions) * (_JPEG_SHARE if index.is_jpeg(name) else 1)
                )
    return int(sum(sizes.values()))
