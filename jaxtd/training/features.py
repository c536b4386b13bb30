"""A frozen encoder's features, computed once for each kept frame and served in place of pixels."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxtd.config.schema import Config
from jaxtd.data import cache, pixels
from jaxtd.data.dataset import Item
from jaxtd.data.store import Store
from jaxtd.errors import writing
from jaxtd.inference.network import Network
from jaxtd.models.classifier import ENCODERS, Weights
from jaxtd.runs import checkpoints
from jaxtd.runs.record import Record
from jaxtd.terminal import progress, say


def are_cached(config: Config) -> bool:
    # A difference of frames has features of its own only in a window, where each frame's successor is fixed.
    fixed = config.model.differences != "frames" or config.data.fps is not None
    return config.model.freeze == "all" and config.model.cache_features and fixed


class Features:
    dtype: type = np.float32

    def __init__(self, record: Record, weights: Weights, store: Store, items: Sequence[Item]) -> None:
        self._network, self._store = Network(record, weights), store
        model = record.config.model
        # Custom code can change under the same name, so its features last for one run.
        lasting = store.folder if model.encoder in ENCODERS else None
        self._temporary = None if lasting else tempfile.TemporaryDirectory(prefix="jaxtd-")
        self._folder = lasting or Path(self._temporary.name)  # type: ignore[union-attr]
        encoder = checkpoints.checksum({name: array for name, array in weights.items() if "/encoder/" in name})
        self._identity = [
            encoder,
            model.features,
            self._network.overlap,
            repr(record.preprocessing),
            self._network.precision,
            store.settings,
        ]
        self._tables: dict[str, tuple[str, int]] = {}
        say(
            "The encoder is frozen, so each frame's features are computed once. That leaves jitter in time, but no "
            "random crops, flips or data.augment; --model.cache_features false brings those back."
        )
        with progress("encoding", len(items)) as update:
            for done, item in enumerate(items, 1):
                path = cache.entry_path(self._folder, item.entry.digest, item.clip.media.stamp(), self._identity)
                try:
                    description = cache.describe(path)
                except cache.Damaged:
                    description = self._encode(item, path)
                self._tables[item.entry.digest] = path, description["table"]
                update(done)
        self.shape: tuple[int, ...] = (description["features"],)

    def fill(self, out: np.ndarray, item: Item, numbers: np.ndarray, where: tuple[float, float]) -> None:
        path, table = self._tables[item.entry.digest]
        try:
            stored = cache.read(path, table, numbers.tolist())
        except cache.Damaged:
            self._encode(item, path)
            stored = cache.read(path, table, numbers.tolist())
        out[: len(numbers)] = stored.joined.view(np.float32).reshape(len(numbers), -1)

    def _encode(self, item: Item, path: str) -> dict[str, int]:
        # With differences, a frame's features are those of the change to the next, and the last one's are a filler.
        numbers = np.arange(item.entry.kept + self._network.overlap).clip(max=item.entry.kept - 1)
        kept = self._store.frames(item.clip.media, item.entry, numbers)
        features = self._network.encode_any(pixels.crop(kept, self._store.data.size).copy())
        with writing(self._folder, "use --data.cache FOLDER"):
            return cache.write(path, features, {"features": features.shape[1]})
