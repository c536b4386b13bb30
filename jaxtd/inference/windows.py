"""A recording's frames through the model window by window, each frame encoded once and only a few held."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxtd.inference.network import CHUNK, Network, padded
from jaxtd.transforms.stream import Frames, stacked


def outputs(
    network: Network, frames: Iterator[Frames], starts: Sequence[int], length: int, size: int, embed: bool = False
) -> Iterator[np.ndarray]:
    """The head's outputs for the windows of `length` frames at `starts`, each padded to `size`."""
    windows = _features(network, frames, starts, length)
    mask = np.tile(np.arange(size) < length, (CHUNK, 1))
    while some := [padded(rows, size - network.extra_frames) for rows in itertools.islice(windows, CHUNK)]:
        yield from network.read(padded(np.stack(some), CHUNK), mask, embed)[: len(some)]


def _features(network: Network, frames: Iterator[Frames], starts: Sequence[int], length: int) -> Iterator[np.ndarray]:
    extra = network.extra_frames
    before = list(itertools.islice(frames, extra))
    if length == extra:  # a single frame has no difference
        yield network.encode_any(stacked(before * 2))
        return
    held: list[np.ndarray] = []
    chunks = _decoded_ahead(frames, network.chunk)
    for previous, start in zip([0, *starts], starts):
        while len(held) < start - previous + length - extra:
            fresh = next(chunks)
            held += list(network.encode_any(stacked(before + fresh)))
            before = fresh[len(fresh) - extra :]
        del held[: start - previous]
        yield np.stack(held[: length - extra])


def _decoded_ahead(frames: Iterator[Frames], count: int) -> Iterator[list[Frames]]:
    def take() -> list[Frames]:
        return list(itertools.islice(frames, count))

    with ThreadPoolExecutor(1, "decoding") as pool:
        coming = pool.submit(take)
        while chunk := coming.result():
            coming = pool.submit(take)
            yield chunk
