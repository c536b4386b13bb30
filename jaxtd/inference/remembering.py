"""Each recording's answers, kept in the cache, so that a night's predictions go on where they were stopped."""

import contextlib
import itertools
import json
import os
import zlib
from collections.abc import Iterable, Iterator

import jax
import xxhash

import jaxtd
from jaxtd.config import custom
from jaxtd.data.cache import entries, pruning
from jaxtd.data.cache.index import READING
from jaxtd.errors import BadClip
from jaxtd.inference.network import Network
from jaxtd.media.timeline import Media
from jaxtd.runs import checkpoints
from jaxtd.runtime import host
from jaxtd.runtime.terminal import collecting_warnings, warn

_ROWS_AT_ONCE = 1000
# As a line of JSON, and as the cells of a CSV or in words. The task and the flags decide the keys.
Answer = tuple[dict[str, object] | None, dict[str, object] | str]


class Memory:
    """An answer is used again only for the same file, weights, settings and question."""

    def __init__(self, network: Network, question: object) -> None:
        config, self._folder = network.record.config, host.cache_home()
        files = filter(None, map(custom.file_of, custom.used(config).values()))
        code = [xxhash.xxh3_128_hexdigest(file.read_bytes()) for file in files if file.exists()]
        weights, device = checkpoints.checksum(jax.device_get(network.weights)), network.devices.local[0].device_kind
        self._key = [jaxtd.__version__, READING, weights, repr(network.record), code, device, question]
        self._is_on = config.data.cache != "off"
        pruning.hold(self._folder, self)

    def recall(self, media: Media) -> Iterator[Answer] | None:
        if not (path := self.entry(media)):
            return None
        try:
            stored = entries.describe(path)
            for number in range(stored["parts"]):  # All are checked before the first is given out.
                entries.read(path, stored["table"], [number])
        except entries.Damaged:
            return None

        def rows() -> Iterator[Answer]:
            for warning in stored.get("warnings", []):  # such as how much of it was not measured
                warn(warning)
            for number in range(stored["parts"]):
                yield from json.loads(zlib.decompress(entries.read(path, stored["table"], [number]).joined.tobytes()))

        return rows()

    def keep(self, media: Media, rows: Iterable[Answer]) -> Iterator[Answer]:
        """Returns them, once all are there. A cache that cannot be written loses only the chance to resume."""
        path, rows = self.entry(media), iter(rows)
        with collecting_warnings() as warnings:
            parts = [
                zlib.compress(json.dumps(some).encode(), 1)
                for some in iter(lambda: list(itertools.islice(rows, _ROWS_AT_ONCE)), [])
            ]
        if path and path == self.entry(media):
            with contextlib.suppress(OSError):
                entries.write(path, parts, {"features": 0, "parts": len(parts), "warnings": warnings})
        return itertools.chain.from_iterable(map(json.loads, map(zlib.decompress, parts)))

    def key(self, media: Media) -> str | None:
        """One word for all that the answers follow from."""
        path = self.entry(media)
        return path and os.path.basename(path)

    def entry(self, media: Media) -> str | None:
        try:
            stamp = media.stamp() if self._is_on else None
        except BadClip:
            return None
        return stamp and entries.entry_path(self._folder, "answers", self._key, media.name, stamp)
