"""Whether a recording of tracks lies far outside what a model relies on, as a sensor in other units does."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config
from jaxtd.data.cache.frames import ClipInfo, FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.errors import counted, some
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Limit, Record
from jaxtd.transforms.stream import Frames
from jaxtd.transforms.tracks import Tracks

BLOCK = 16  # frames, whose mean is judged
# These are shares of a recording. Much of an ordinary one may be rest, at which any unit gives small readings.
TOO_HIGH = 0.2
TOO_LOW = 0.8
TOO_MANY = 0.1  # of the quantities. Among thousands, a few always stray.
_FRAMES_AT_ONCE = 32 * BLOCK


def limits(config: Config, windows: Sequence[np.ndarray], preprocessing: Preprocessing) -> tuple[Limit, ...]:
    """From the kept frames of some training windows."""
    magnitudes = Tracks(config).signals.magnitudes(np.concatenate([each[:, -2:] for each in windows]), preprocessing)
    if not magnitudes.names:
        return ()
    ends = np.cumsum([len(window) for window in windows])[:-1]
    levels = np.concatenate([_levels(own) for own in np.split(magnitudes.values, ends)])
    each = ((name, own[own > 0], leeway) for name, own, leeway in zip(magnitudes.names, levels.T, magnitudes.leeways))
    return tuple(
        Limit(name, float(np.quantile(own, magnitudes.strays)), float(np.quantile(own, 1 - magnitudes.strays)), leeway)
        for name, own, leeway in each
        if len(own)
    )


class Tally:
    """Counts the blocks of one recording that lie outside a run's limits."""

    def __init__(self, record: Record, frames_at_once: int = _FRAMES_AT_ONCE) -> None:
        self._record = record
        tracks = Tracks(record.config)
        self._signals = tracks.signals
        self._frames_at_once = frames_at_once
        self._lowest = np.array([limit.low / limit.leeway for limit in record.limits])
        self._highest = np.array([limit.high * limit.leeway for limit in record.limits])
        self._waiting = np.zeros((0, 2, len(tracks.channels)), np.float32)
        self._counts = np.zeros((3, len(record.limits)), int)  # of the `_marks`
        self._total = np.zeros(len(record.limits))

    def add(self, kept: Frames) -> None:
        """It takes the next frames, however many."""
        if self._record.limits:
            self._waiting = np.concatenate([self._waiting, kept[Tracks.name][:, -2:]])
            self._count(len(self._waiting) // self._frames_at_once * self._frames_at_once)

    def complaint(self, is_whole: bool = True) -> str:
        """Empty if the recording is like those of training. Unless it `is_whole`, its newest frames may not count."""
        if is_whole:
            self._count(len(self._waiting))
        is_outside = _are_outside(*self._counts)
        if not _are_too_many(is_outside):
            return ""
        first = is_outside.argmax()
        limit = self._record.limits[first]
        return (
            f"it is unlike the training recordings, as with other units or another camera ({limit.name} is about "
            f"{self._total[first] / self._counts[0, first]:.3g} in size, and was {limit.low:.3g} to {limit.high:.3g})"
        )

    def are_unlike(self, kept: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Whether there would be a complaint, for each of many clips whose frames lie between those `edges`."""
        if not self._record.limits:
            return np.zeros(len(edges) - 1, bool)
        starts = np.array([start for first, after in itertools.pairwise(edges) for start in range(first, after, BLOCK)])
        marks = self._marks(self._levels(kept[:, -2:], starts))
        counts = np.add.reduceat(marks, starts.searchsorted(edges[:-1]), axis=1, dtype=int)
        return _are_too_many(_are_outside(*counts))

    def _count(self, frames: int) -> None:
        if not frames:
            return
        levels = self._levels(self._waiting[:frames])
        self._waiting = self._waiting[frames:]
        self._counts += self._marks(levels).sum(1)
        self._total += np.nansum(levels, 0)

    def _levels(self, kept: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        magnitudes = self._signals.magnitudes(kept, self._record.preprocessing)
        column_of = {name: column for column, name in enumerate(magnitudes.names)}
        return _levels(magnitudes.values[:, [column_of[limit.name] for limit in self._record.limits]], starts)

    def _marks(self, levels: np.ndarray) -> np.ndarray:
        """Which blocks count, are too low, and are too high. A level of 0 is the same in every unit."""
        return np.stack([levels > 0, (levels > 0) & (levels < self._lowest), levels > self._highest])


def _are_outside(blocks: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each quantity, from its counts of blocks."""
    return (high > TOO_HIGH * blocks) | (low > TOO_LOW * blocks)


def _are_too_many(is_outside: np.ndarray) -> np.ndarray:
    return is_outside.sum(-1) >= max(TOO_MANY * is_outside.shape[-1], 1)


def complaint(record: Record, cache: FrameCache, media: Media, info: ClipInfo) -> str:
    """For a clip in the cache."""
    if not record.limits:
        return ""
    tally = Tally(record)
    tally.add({Tracks.name: cache.frames(media, info, np.arange(info.kept))})
    return tally.complaint()


def without_unlike_tests(dataset: Dataset, record: Record) -> Dataset:
    """`predict` would give those no answer, so they get no score."""
    tests = dataset.splits["test"]
    complaints = [complaint(record, dataset.cache, example.clip.media, example.info) for example in tests]
    if unlike := [f"{example.clip.media.name}: {reason}" for example, reason in zip(tests, complaints) if reason]:
        dataset.warn(f"left out {counted(len(unlike), 'test clip')}: {some(unlike)}.")
    kept = [example for example, reason in zip(tests, complaints) if not reason]
    return dataclasses.replace(dataset, splits=dataset.splits | {"test": kept})


def _levels(values: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
    """The mean of each block of frames, or NaN where it has no reading."""
    starts = np.arange(0, len(values), BLOCK) if starts is None else starts
    counts = np.add.reduceat(np.isfinite(values), starts, dtype=np.float64)
    return np.add.reduceat(np.nan_to_num(values), starts, dtype=np.float64) / np.where(counts, counts, np.nan)
