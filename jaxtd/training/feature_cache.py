"""A frozen encoder's features, computed once for each kept frame and served in place of pixels."""

import contextlib
import functools
import itertools
import tempfile
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import grain
import jax
import numpy as np

from jaxtd import transforms
from jaxtd.config import custom
from jaxtd.config.schema import Config
from jaxtd.data.cache import entries
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.data.loader import prefetched
from jaxtd.errors import writing
from jaxtd.inference import network
from jaxtd.models.model import FEATURES
from jaxtd.models.weights import HostWeights, in_encoder
from jaxtd.profiling.clock import AHEAD
from jaxtd.runs import checkpoints
from jaxtd.runs.record import Record
from jaxtd.runtime import host
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import progress
from jaxtd.transforms.stream import CENTRE, Frames, blank

MOST_HELD = 128 << 20  # bytes of features in memory, where they are quicker to take than from their files


def caches_features(config: Config) -> bool:
    # A difference has features of its own only in a window, where each frame's successor is fixed.
    is_fixed = not transforms.extra_frames(config) or config.has_fixed_rate
    return config.model.freeze == "all" and config.model.cache_features and is_fixed


class FeatureCache:
    def __init__(
        self, record: Record, weights: HostWeights, cache: FrameCache, examples: Sequence[Example], devices: Devices
    ) -> None:
        config = record.config
        self._cache = cache
        self._devices = devices
        self._model = network.model_on(devices.local[0], record).clone(fused=devices.on_cpu)
        self._each = network.frames_at_once(record, devices)
        self._weights = {name: array for name, array in weights.items() if in_encoder(name)}
        self._encode = devices.map(functools.partial(self._model.run, method="encode"), local=True)
        # Custom code can change under the same name, so its features last for one run.
        self._temporary = tempfile.TemporaryDirectory(prefix="jaxtd-")
        lasting = None if custom.is_code(config.model.encoder) else cache.folder
        self._folder = lasting or Path(self._temporary.name)
        self._identity = [
            checkpoints.checksum(self._weights),
            config.model.features,
            config.model.centre,
            self._model.extra_frames,
            repr(record.preprocessing),
            *map(repr, record.layout.frame),
            self._model.dtype.name + (" products" if self._model.narrow else ""),
            *([("focus", config.model.focus)] if config.model.focus else []),
        ]
        self._tables: dict[str, tuple[str, int]] = {}
        self._held = dict[str, np.ndarray]()
        self._room = MOST_HELD
        self.frame: Frames = {}
        distinct = list({example.info.key: example for example in examples}.values())
        # Each process takes a share, and then whatever the others have not put within its reach.
        self._compute(self._missing(distinct[devices.process :: devices.processes]))
        devices.barrier()
        self._compute(self._missing(distinct))

    def fill(self, out: Frames, example: Example, numbers: np.ndarray, where: tuple[float, float]) -> None:
        key = example.info.key
        size = example.info.kept * self.frame[FEATURES].nbytes
        if key not in self._held and size <= self._room:
            self._room -= size
            self._held[key] = self._read(example, np.arange(example.info.kept)).copy()
        out[FEATURES][: len(numbers)] = self._held[key][numbers] if key in self._held else self._read(example, numbers)

    def _read(self, example: Example, numbers: np.ndarray) -> np.ndarray:
        try:
            stored = entries.read(*self._tables[example.info.key], numbers.tolist())
        except entries.Damaged:
            deque(self._written([example]), maxlen=0)
            stored = entries.read(*self._tables[example.info.key], numbers.tolist())
        return stored.joined.view(np.float32).reshape(len(numbers), -1)

    def _path(self, example: Example) -> str:
        return entries.entry_path(self._folder, self._cache.identity(example.info), self._identity)

    def _missing(self, examples: Sequence[Example]) -> list[Example]:
        for example in examples:
            if example.info.key not in self._tables:
                with contextlib.suppress(entries.Damaged):
                    self._note(example, entries.describe(self._path(example)))
        return [example for example in examples if example.info.key not in self._tables]

    def _note(self, example: Example, description: entries.Description) -> None:
        self._tables[example.info.key] = self._path(example), description["table"]
        self.frame = {FEATURES: np.zeros(description["features"], np.float32)}

    def _compute(self, examples: Sequence[Example]) -> None:
        if examples:
            with progress("encoding", len(examples)) as update:
                for done, _ in enumerate(self._written(examples), 1):
                    update(done)

    def _written(self, examples: Sequence[Example]) -> Iterator[None]:
        """Yields as each example's features reach the cache. Clips follow each other in a call, so that it is full."""
        # With differences, a frame's features are those of the change to the next, and the last frame comes twice.
        extra = self._model.extra_frames
        starts = np.cumsum([0, *(example.info.kept + extra for example in examples)])
        with contextlib.closing(self._encoded(examples, starts)) as rows:
            for example in examples:
                first = next(rows)
                own = itertools.chain([first], itertools.islice(rows, example.info.kept - 1))
                with writing(self._folder, "use --data.cache FOLDER"):  # to the disk as they come
                    self._note(example, entries.write(self._path(example), own, {"features": len(first)}))
                deque(itertools.islice(rows, extra), maxlen=0)  # changes from one clip to the next
                yield

    def _encoded(self, examples: Sequence[Example], starts: np.ndarray) -> Generator[np.ndarray, None, None]:
        """A row for each frame, with the frames loaded ahead of the devices and the results read behind them."""
        devices = self._devices
        pending = deque[jax.Array]()
        weights = devices.replicate({**self._weights, **self._model.packed(self._weights)})
        firsts = range(0, starts[-1], self._each * len(devices.local))
        batches = grain.MapDataset.source(firsts).map(lambda first: self._frames(examples, starts, first))
        with prefetched(batches, devices.split, min(host.cores(), 8)) as placed:
            for frames, mask in placed:
                pending.append(self._encode(weights, frames, mask))
                if len(pending) > AHEAD:
                    yield from np.concatenate(np.asarray(pending.popleft())[:, 0])  # sync, on an earlier batch
        for features in pending:
            yield from np.concatenate(np.asarray(features)[:, 0])

    def _frames(self, examples: Sequence[Example], starts: np.ndarray, first: int) -> tuple[Frames, np.ndarray]:
        count = len(self._devices.local)
        length = self._each + self._model.extra_frames
        frames = blank(self._cache.streams, count, length)
        for device in range(count):
            places = first + device * self._each + np.arange(length)
            owners = starts.searchsorted(places, "right") - 1
            for owner, row in zip(*np.unique(owners[owners < len(examples)], return_index=True)):
                clip, info, *_ = examples[owner]
                numbers = (places[owners == owner] - starts[owner]).clip(max=info.kept - 1)
                out = {name: array[device, row:] for name, array in frames.items()}
                self._cache.fill(out, clip.media, info, numbers, CENTRE)
        return frames, np.ones((count, length), bool)
