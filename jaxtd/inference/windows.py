"""A recording's frames through the model window by window, each frame encoded once and only a few held."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxtd.inference.network import CHUNK, Network, padded
from jaxtd.transforms import stream
from jaxtd.transforms.stream import Frames


def outputs(
    network: Network, blocks: Iterator[Frames], starts: Sequence[int], length: int, size: int, embed: bool = False
) -> Iterator[np.ndarray]:
    """The head's outputs for the windows of `length` frames at `starts`, each padded to `size`."""
    windows = _features(network, blocks, starts, length)
    mask = np.tile(np.arange(size) < length, (CHUNK, 1))
    while some := [padded(rows, size - network.extra_frames) for rows in itertools.islice(windows, CHUNK)]:
        yield from network.read(padded(np.stack(some), CHUNK), mask, embed)[: len(some)]


def _features(network: Network, blocks: Iterator[Frames], starts: Sequence[int], length: int) -> Iterator[np.ndarray]:
    steps = length - network.extra_frames
    if not steps:  # A single frame has no difference.
        yield network.encode_any(stream.joined(list(blocks) * 2))
        return
    encoded = map(network.encode_any, _made_ahead(_chunks(blocks, network.chunk, network.extra_frames)))
    held = next(encoded)
    for previous, start in itertools.pairwise([0, *starts]):
        parts = [held]
        while sum(map(len, parts)) < start - previous + steps:
            parts.append(next(encoded))
        held = (np.concatenate(parts) if parts[1:] else held)[start - previous :]
        yield held[:steps]


def _chunks(blocks: Iterator[Frames], count: int, extra: int) -> Iterator[Frames]:
    """The frames for `count` steps at a time, so that each chunk begins with the `extra` last of the one before."""
    waiting: list[Frames] = []
    length = 0
    for block in blocks:
        waiting.append(block)
        length += stream.length(block)
        while length >= count + extra:
            frames = stream.joined(waiting) if waiting[1:] else waiting[0]
            yield {name: rows[: count + extra] for name, rows in frames.items()}
            waiting = [{name: rows[count:] for name, rows in frames.items()}]
            length -= count
    if length > extra:
        yield stream.joined(waiting)


def _made_ahead(chunks: Iterator[Frames]) -> Iterator[Frames]:
    with ThreadPoolExecutor(1, "decoding") as pool:
        coming = pool.submit(next, chunks, None)
        while chunk := coming.result():
            coming = pool.submit(next, chunks, None)
            yield chunk
