"""Many clips through the model: decoded ahead on all cores, and run in batches on all devices."""

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np

from jaxtd.data import measured
from jaxtd.data.threads import in_parallel
from jaxtd.errors import BadClip
from jaxtd.inference.network import Network, batch_size
from jaxtd.inference.recording import Recording
from jaxtd.inference.short_arrays import ShortArrays, small
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record
from jaxtd.transforms.stream import Frames, blank
from jaxtd.transforms.tracks import Tracks

AT_ONCE = 256  # short clips that are worked on together


class Short(NamedTuple):
    """A clip that the model takes at once."""

    recording: Recording  # Short arrays of one shape share theirs.
    frames: Frames
    positions: np.ndarray
    verdicts: measured.Verdicts | None  # None for an embedding, and where all is known to have been measured

    def told(self, rows: np.ndarray) -> np.ndarray:
        """The model's rows, with NaN where nothing was measured."""
        return rows if self.verdicts is None else measured.answers(rows, self.verdicts)


class Long(NamedTuple):
    """A clip of several windows. It is left for `windows` to decode."""

    recording: Recording
    windows: Sequence[np.ndarray] = ()  # their positions, where they give one answer


Decoded = Short | Long | BadClip
Decode = Callable[[Recording], Short | Long]


def outputs(
    network: Network, clips: Sequence[Media], decode: Decode, embed: bool = False
) -> Iterator[tuple[Decoded, np.ndarray]]:
    """Each decoded clip in order, and if it is short, its activated outputs or its embedding."""
    if not clips:
        return
    size = batch_size(network.record, len(clips), len(network.devices.local))

    def send(batch: list[Decoded]) -> jax.Array | None:
        frames = blank(network.streams, size, network.record.window)
        mask = np.zeros((size, network.record.window), bool)
        for row, clip in enumerate(batch):
            if isinstance(clip, Short):
                for name, rows in clip.frames.items():
                    frames[name][row, : len(rows)] = rows
                mask[row, : len(clip.positions)] = True
        return network.send(frames, mask, embed) if mask.any() else None

    def arrived(batch: list[Decoded], sent: jax.Array | None) -> Iterator[tuple[Decoded, np.ndarray]]:
        if sent is None:
            yield from zip(batch, np.zeros((size, 0)))
        else:
            rows = network.devices.fetch(sent)  # sync
            yield from zip(batch, rows if embed else network.task.activate(rows))

    earlier: Iterator[tuple[Decoded, np.ndarray]] = iter(())
    with closing(_decoded(network.record, clips, decode)) as decoded:
        while batch := list(itertools.islice(decoded, size)):
            newest = arrived(batch, send(batch))  # The devices go on with this one while the one before is read.
            yield from earlier
            earlier = newest
    yield from earlier


def _decoded(record: Record, clips: Sequence[Media], decode: Decode) -> Generator[Decoded, None, None]:
    arrays = ShortArrays(record)
    for start in range(0, len(clips), AT_ONCE):
        part = clips[start : start + AT_ONCE]
        ready = arrays.ready(part)
        left = [clip for place, clip in enumerate(part) if place not in ready]
        # The work on small arrays is all in Python, where threads only hold each other up.
        threads = 1 if all(small(clip) is not None for clip in left) else 0
        with closing(in_parallel(lambda media: decode(Recording(record, media)), left, threads)) as others:
            for place in range(len(part)):
                own = ready.get(place)
                yield Short(own.like, {Tracks.name: own.kept}, own.positions, None) if own else next(others)
