"""Batches, made ahead of need. A batch is a pure function of data, config, seed and step.

Training and evaluation use this loader, and `jaxtd.Loader` wraps it for someone's own loop.

Workers are threads: decoding, reading and copying all release the GIL. So they start at once, need no shared
memory, cannot outlive the run, and never open a GPU.
"""

import functools
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, contextmanager
from typing import Generic, NamedTuple, Protocol, TypeVar

import grain
import numpy as np
from jaxtyping import Bool, Shaped

from jaxtd.config import custom
from jaxtd.data import sampling
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.data.sampling import Sampler
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.profiling import stopwatch
from jaxtd.runtime import host
from jaxtd.transforms.stream import CENTRE, Frames, blank

A = TypeVar("A")  # NumPy's arrays, or JAX's
Made = TypeVar("Made")
Placed = TypeVar("Placed")


class Batch(NamedTuple, Generic[A]):
    inputs: dict[str, Shaped[A, "clips time ..."]]  # each stream, or the cached FEATURES
    mask: Bool[A, "clips time"]  # false for the padding of short clips, and of an evaluation's last batch
    flip: Bool[A, " clips"]  # mirrored on the device, where that is free
    target: Shaped[A, "clips ..."]


HostBatch = Batch[np.ndarray]


class Inputs(Protocol):
    """What a batch is filled from."""

    frame: Frames  # a blank one

    def fill(self, out: Frames, example: Example, numbers: np.ndarray, where: tuple[float, float]) -> None: ...


class FrameInputs:
    def __init__(self, cache: FrameCache) -> None:
        self.cache = cache
        self.frame = blank(cache.streams)

    def fill(self, out: Frames, example: Example, numbers: np.ndarray, where: tuple[float, float]) -> None:
        self.cache.fill(out, example.clip.media, example.info, numbers, where)


class Loader:
    """Makes the rows `share` of each batch of `size` clips; other processes make the others."""

    def __init__(self, inputs: Inputs, sampler: Sampler, size: int, share: range | None = None) -> None:
        self.inputs = inputs
        self.sampler = sampler
        self.size = size
        self.share = share or range(size)
        data = self.data = sampler.data
        self.window = sampler.window
        self.augment = custom.resolve(data.augment) if data.augment else None
        self.batch_bytes = len(self.share) * self.window * sum(frame.nbytes for frame in inputs.frame.values())
        self.workers = min(host.cores(), 32) if data.workers is None else data.workers
        # All workers fill the oldest batch together, so the first one does not wait on one core.
        self._pool = futures.ThreadPoolExecutor(max(self.workers, 1), "loader")
        self._parts = max(1, min(self.workers, len(self.share)))
        self._spent: dict[str, float] = defaultdict(float)
        self._spare: dict[str, list[np.ndarray]] = {name: [] for name in inputs.frame}
        self._lock = threading.Lock()

    def training(self, examples: Sequence[Example], seed: int, steps: range) -> grain.MapDataset[HostBatch]:
        """The batches of `steps`, counted from 0. Each epoch has its own order, and runs into the next."""
        return self._drawn(examples, seed, steps, lambda step: [step * self.size + row for row in self.share])

    def whole_epochs(self, examples: Sequence[Example], seed: int, steps: range) -> grain.MapDataset[HostBatch]:
        """As `training`, for a single process, but an epoch's last batch is padded and the next begins afresh."""
        count = len(examples)

        def places_of(step: int) -> range:
            epoch, number = divmod(step, -(-count // self.size))
            return range(epoch * count, (epoch + 1) * count)[number * self.size :][: self.size]

        return self._drawn(examples, seed, steps, places_of)

    def _drawn(
        self, examples: Sequence[Example], seed: int, steps: range, places_of: Callable[[int], Sequence[int]]
    ) -> grain.MapDataset[HostBatch]:
        """`places_of` gives a step's places in the shuffled epochs, laid end to end."""

        # grain's own shuffle holds the GIL for longer than a clip takes to load.
        @functools.lru_cache(maxsize=4)
        def order(epoch: int) -> np.ndarray:
            return np.random.RandomState([seed, epoch, 1]).permutation(len(examples))

        def batch_of(step: int) -> HostBatch:
            draws = np.random.RandomState([seed, step, 0]).random_sample((self.size, 3 + self.window))[self.share]
            places = (divmod(place, len(examples)) for place in places_of(step))
            batch = self.blank(examples[0].usual_target(self.sampler))
            batch.flip[:] = self.data.flip & (draws[:, 0] < 0.5)
            spent = self._fill(batch, [examples[order(epoch)[place]] for epoch, place in places], draws, [seed, step])
            self._count(*spent, {"batches": 1})
            return batch

        return grain.MapDataset.range(steps.start, steps.stop).map(batch_of)

    def evaluation(self, examples: Sequence[Example], view: float = 0.5) -> grain.MapDataset[HostBatch]:
        """Every example once, in order, cropped in the centre. `view` places the frames in time, from 0 to 1."""
        draws = np.tile([0, *CENTRE, *[view] * self.window], (self.size, 1))

        def batch_from(start: int) -> HostBatch:
            batch = self.blank(examples[0].usual_target(self.sampler))
            self._fill(batch, examples[start + self.share.start : start + self.share.stop], draws)
            return batch

        return grain.MapDataset.range(0, len(examples), self.size).map(batch_from)

    def ahead(
        self, batches: grain.MapDataset[HostBatch], place: Callable[[HostBatch], Placed]
    ) -> AbstractContextManager[Iterator[Placed]]:
        def timed_place(batch: HostBatch) -> Placed:
            with stopwatch.recording() as spent:
                placed = place(batch)
            self._count({"transfer": spent["total"], "transfers": 1})
            return placed

        # One batch more than keeps the workers busy, so that they never wait for the next to be planned.
        return prefetched(batches, timed_place, -(-self.workers // self._parts) + 1 if self.workers else 0)

    def close(self) -> None:
        self._pool.shutdown()

    def costs(self) -> dict[str, float]:
        """Thread-seconds for a training batch so far. Cropping and copying count as decoding."""
        with self._lock:
            made = {key: self._spent[key] / max(self._spent["batches"], 1) for key in ("read", "augment", "total")}
            transfer = self._spent["transfer"] / max(self._spent["transfers"], 1)
        decode = made.pop("total") - sum(made.values())
        return made | {"decode": decode, "transfer": transfer}

    def blank(self, target: np.ndarray) -> HostBatch:
        """For targets like this one."""
        rows = len(self.share)
        frames = self.window
        return Batch(
            {name: self._memory(name) for name in self.inputs.frame},
            mask=np.zeros((rows, frames), bool),
            flip=np.zeros(rows, bool),
            target=np.zeros((rows, *target.shape), target.dtype),
        )

    def _memory(self, name: str) -> np.ndarray:
        """For a stream of a batch. Fresh pages cost as much as filling them, so memory is used again, but only when the
        last view of it is gone: a CPU device keeps using what it is given."""
        frame = self.inputs.frame[name]
        try:
            spare = self._spare[name].pop()
        except IndexError:
            spare = np.empty(len(self.share) * self.window * frame.nbytes, np.uint8)
        lent = np.frombuffer(spare.data, np.uint8)
        weakref.finalize(lent, self._spare[name].append, spare)
        return lent.view(frame.dtype).reshape(len(self.share), self.window, *frame.shape)

    def _fill(
        self, batch: HostBatch, examples: Sequence[Example], draws: np.ndarray, augment_seed: Sequence[int] = ()
    ) -> list[dict[str, float]]:
        """Returns where each worker's time went."""
        # Bookkeeping first and in bulk: the less Python between two reads, the less the workers wait for the GIL.
        chosen = [example.sample(self.sampler, row) for example, row in zip(examples, draws[:, 3:])]
        if augment_seed and self.data.speed:
            speeds = (1 + self.data.speed) ** np.random.RandomState([*augment_seed, 2]).uniform(-1, 1, self.size)
            chosen = [
                sampling.at_speed(numbers, example.info.kept, example.info.stride, self.window, speed)
                for numbers, example, speed in zip(chosen, examples, speeds[self.share].tolist())
            ]
        count = len(examples)
        crops = draws[:, 1:3].tolist()
        batch.mask[:count] = np.arange(self.window) < np.array([len(numbers) for numbers in chosen], int)[:, None]
        for row, example in enumerate(examples):
            batch.target[row] = example.target_of(chosen[row], self.window)

        def fill_rows(first: int) -> dict[str, float]:
            own = slice(first, None, self._parts)
            with stopwatch.recording() as spent:
                for array in batch.inputs.values():
                    array[own][~batch.mask[own]] = 0
                for row in range(count)[own]:
                    out = {name: array[row] for name, array in batch.inputs.items()}
                    self.inputs.fill(out, examples[row], chosen[row], crops[row])
                    if augment_seed and self.augment:
                        rng = np.random.default_rng([*augment_seed, self.share[row]])
                        _augment(self.augment, next(iter(out.values()))[: len(chosen[row])], rng)
            return spent

        parts = [self._pool.submit(fill_rows, first) for first in range(self._parts)]
        futures.wait(parts)  # even if one fails, so that none is still at work afterwards
        return [part.result() for part in parts]

    def _count(self, *amounts: Mapping[str, float]) -> None:
        with self._lock:
            for key, amount in (pair for some in amounts for pair in some.items()):
                self._spent[key] += amount


def _augment(augment: custom.UsersCode, frames: np.ndarray, rng: np.random.Generator) -> None:
    with stopwatch.timed("augment"):
        changed = np.asarray(augment(frames, rng))
    if (changed.shape, changed.dtype) != (frames.shape, frames.dtype):
        raise JaxtdError(
            f"data.augment returned {changed.dtype} {changed.shape}, but must return {frames.dtype} {frames.shape}."
        )
    frames[:] = changed


@contextmanager
def prefetched(
    source: grain.MapDataset[Made], place: Callable[[Made], Placed], threads: int
) -> Iterator[Iterator[Placed]]:
    """`source` in order, with `threads` elements under way, and two passed through `place` to wait on the devices."""

    def make(number: int) -> Made | None:
        makers.add(threading.current_thread())
        return None if left.is_set() else source[number]

    makers: set[threading.Thread] = set()
    left = threading.Event()
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    stream = grain.MapDataset.range(len(source)).map(make).to_iter_dataset(options).map(place)
    iterator = iter(grain.experimental.ThreadPrefetchIterDataset(stream, prefetch_buffer_size=2))
    try:
        iterator.start_prefetch()
        yield iterator
    except BadClip as error:
        raise JaxtdError(
            f"{error.name} was usable when the run began, but now: {error.reason}. "
            "Put it back, then run the same command to resume."
        ) from error
    finally:
        iterator.close()
        # grain does not wait for its threads, which would go on using the cores and the cache.
        left.set()
        for maker in list(makers) if threads else ():
            maker.join()
