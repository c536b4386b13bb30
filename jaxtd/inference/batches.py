"""One result for each of many clips: decoded ahead on all cores, and run in batches on all devices."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np

from jaxtd.data import timing
from jaxtd.data.cache.threads import in_parallel
from jaxtd.errors import BadClip
from jaxtd.inference import windows
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record


class Result(NamedTuple):
    frames: np.ndarray  # that the model saw
    positions: np.ndarray  # of those
    values: np.ndarray  # the activated outputs, or the embedding


Decoded = tuple[np.ndarray, np.ndarray] | tuple[Recording, list[np.ndarray]] | BadClip


def results(network: Network, clips: Sequence[Media], embed: bool = False) -> Iterator[Result | BadClip]:
    """In order."""
    record, devices = network.record, len(network.devices.local)
    size = batch_size(record, len(clips), devices)

    def decode(media: Media) -> Decoded:
        recording = Recording(record, media)
        sampled = recording.sampled()
        return (recording, sampled) if sampled[1:] else (recording.clip(sampled[0]), sampled[0])

    def send(batch: list[Decoded]) -> jax.Array:
        frames = np.zeros((size, record.window, *network.transform.shape), network.transform.dtype)
        mask = np.zeros(frames.shape[:2], bool)
        for row, one in enumerate(batch):
            if not isinstance(one, BadClip) and isinstance(one[0], np.ndarray):
                frames[row, : len(one[0])], mask[row, : len(one[0])] = one[0], True
        return network.send(frames, mask, embed)

    def arrived(batch: list[Decoded], outputs: jax.Array) -> Iterator[Result | BadClip]:
        for one, row in zip(batch, np.asarray(outputs).reshape(size, -1)):  # sync
            match one:
                case np.ndarray() as frames, np.ndarray() as positions:
                    yield Result(frames, positions, row)
                case Recording() as recording, list() as sampled:
                    try:
                        yield _of_windows(network, recording, sampled, embed)
                    except BadClip as error:
                        yield error
                case BadClip():
                    yield one

    earlier: Iterator[Result | BadClip] = iter(())
    with closing(in_parallel(decode, clips)) as decoded:
        while batch := list(itertools.islice(decoded, size)):
            sent = arrived(batch, send(batch))  # the devices go on with this one while the one before is read
            yield from earlier
            earlier = sent
    yield from earlier


def batch_size(record: Record, windows: int, devices: int) -> int:
    """For that many windows: training's, or less where they are long."""
    each = -(-min(record.config.train.batch_size, windows) // devices)
    return each // timing.parts(record.config, record.timing, each) * devices


def of_recording(network: Network, recording: Recording, embed: bool = False) -> Result:
    sampled = recording.sampled()
    if sampled[1:]:
        return _of_windows(network, recording, sampled, embed)
    frames = recording.clip(sampled[0])
    outputs = network.of_clip(frames, embed)
    return Result(frames, sampled[0], outputs if embed else network.activate(outputs))


def _of_windows(network: Network, recording: Recording, sampled: list[np.ndarray], embed: bool) -> Result:
    """Only a few frames are held. Those in the result are of the window that speaks most for the answer."""
    length = len(sampled[0])
    # Windows overlap where they do not divide the clip. Each frame is decoded and encoded once all the same.
    fresh, starts, count = [sampled[0]], [0], length
    for before, window in itertools.pairwise(sampled):
        shared = next(n for n in range(length - 1, -1, -1) if np.array_equal(before[length - n :], window[:n]))
        fresh.append(window[shared:])
        starts.append(count - shared)
        count += length - shared
    frames = recording.frames(np.concatenate(fresh))
    outputs = np.stack(list(windows.outputs(network, frames, starts, length, network.record.window, embed)))
    pooled = outputs.mean(0) if embed else network.task.pool(outputs)
    telling = sampled[(outputs @ pooled).argmax()]
    return Result(recording.clip(telling), telling, pooled if embed else network.activate(pooled))
