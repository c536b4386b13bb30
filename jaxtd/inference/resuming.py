"""Each recording's answers, kept in the cache, so that a night's predictions go on where they were stopped."""

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import xxhash

import jaxtd
from jaxtd.config import custom
from jaxtd.data.cache import entries, pruning
from jaxtd.data.cache.index import READING
from jaxtd.errors import BadClip
from jaxtd.inference.as_text import Answerer, Block
from jaxtd.inference.network import Network
from jaxtd.media.timeline import Media
from jaxtd.runs import authorship, checkpoints
from jaxtd.runtime import host
from jaxtd.runtime.terminal import collecting_warnings, say, warn


class Memory:
    """An answer is used again only for the same file, weights, settings and question."""

    def __init__(self, network: Network, question: object) -> None:
        config = network.record.config
        files = filter(None, map(custom.file_of, custom.used(config).values()))
        code = [xxhash.xxh3_128_hexdigest(file.read_bytes()) for file in files if file.exists()]
        weights = checkpoints.checksum(jax.device_get(network.weights))
        device = network.devices.local[0].device_kind
        facts = [jaxtd.__version__, READING, weights, repr(network.record), code, device, question]
        self._key = xxhash.xxh3_128_hexdigest(json.dumps(facts).encode())
        self._folder = host.cache_home()
        self._is_on = config.data.cache != "off"
        pruning.hold(self._folder, self)

    def resumed(
        self, clips: Sequence[Media], answerer: Answerer, videos: Mapping[str, Path]
    ) -> Iterator[Iterator[Block]]:
        """As `Answerer.for_each`. A clip is done if its answers are kept, and any video of it was made from those."""

        def has_video(media: Media) -> bool:
            return not videos or authorship.origin_of(videos[media.name]) == self.key(media)

        done = {media.name for media in clips if has_video(media) and self._recall(media)}
        if done:
            say(f"{len(done):,} of {len(clips):,} were done before, and are not predicted again.")
        fresh = answerer.for_each([media for media in clips if media.name not in done])
        return (self._again(media) if media.name in done else self._keep(media, next(fresh)) for media in clips)

    def _again(self, media: Media) -> Iterator[Block]:
        if (blocks := self._recall(media)) is None:
            raise BadClip(media.name, "it changed while the others were being predicted")
        yield from blocks

    def _recall(self, media: Media) -> Iterator[Block] | None:
        if not (path := self._entry(media)):
            return None
        try:
            stored = entries.describe(path)
            for number in range(stored["parts"]):  # All are checked before the first is given out.
                entries.read(path, stored["table"], [number])
        except entries.Damaged:
            return None

        def blocks() -> Iterator[Block]:
            for warning in stored["warnings"]:  # such as how much of it was not measured
                warn(warning)
            for number in range(stored["parts"]):
                yield _unpacked(entries.read(path, stored["table"], [number]).joined.tobytes())

        return blocks()

    def _keep(self, media: Media, blocks: Iterable[Block]) -> Iterator[Block]:
        """Gives them once all are there. A cache that cannot be written loses only the chance to resume."""
        path = self._entry(media)
        with collecting_warnings() as warnings:
            # msgspec would refuse a file's name that is not valid UTF-8.
            parts = [zlib.compress(json.dumps(block).encode(), 1) for block in blocks]
        if path and path == self._entry(media):
            with contextlib.suppress(OSError):
                entries.write(path, parts, {"features": 0, "parts": len(parts), "warnings": warnings})
        yield from map(_unpacked, parts)

    def key(self, media: Media) -> str | None:
        """One word for all that the answers follow from."""
        path = self._entry(media)
        return path and os.path.basename(path)

    def _entry(self, media: Media) -> str | None:
        try:
            stamp = media.stamp() if self._is_on else None
        except BadClip:
            return None
        return stamp and entries.entry_path(self._folder, "answers", self._key, media.name, stamp)


def _unpacked(part: bytes) -> Block:
    return Block(*json.loads(zlib.decompress(part)))
