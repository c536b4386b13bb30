"""A recording is named arrays in time, its streams. The cache, the loader, prediction and exports all take those.

A decoded frame becomes a *kept* frame of each stream, which the cache can hold. It is cropped to the stream's `shape`,
and sent to the device.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from jaxtyping import UInt8

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config
from jaxtd.media.faults import Fault, PictureChecker

if TYPE_CHECKING:
    from jax import Array

CENTRE = (0.5, 0.5)
Keep = Callable[[np.ndarray], np.ndarray]  # from each uint8 RGB frame of one clip, in order, to its kept frame
Frames = dict[str, np.ndarray]  # one frame or several, of each stream by its name


class Kept(NamedTuple):
    """Kept frames in a row. Pictures come one by one, but a frame of tracks is too small to be worth a call."""

    frames: Frames
    size: tuple[int, int]  # as they were decoded
    faults: UInt8[np.ndarray, " frames"]


@dataclass(frozen=True)
class InputStream(ABC):
    config: Config
    name: ClassVar[str] = "frames"
    dtype: ClassVar[type[np.generic]] = np.uint8
    extra_frames: ClassVar[int] = 0  # how many more frames go in than the encoder sees
    history: ClassVar[int] = 0  # how many of the frames before it a kept frame depends on

    @classmethod
    @abstractmethod
    def applies(cls, config: Config) -> bool: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one frame, as the network takes it."""

    @property
    @abstractmethod
    def cache_key(self) -> tuple[object, ...]:
        """All that decides a kept frame, in values that JSON can hold."""

    @property
    def recipe(self) -> str:
        """For users of an export, if they must compute this input."""
        return ""

    @abstractmethod
    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        """`kept_shape` is what the clip's frames had before, if they have been kept."""

    def start_checking(self) -> Callable[[np.ndarray], Fault]:
        """From each decoded frame of one clip, in order, to its fault."""
        return PictureChecker()

    def crop(self, kept: np.ndarray, where: tuple[float, float] = CENTRE) -> np.ndarray:
        """One or several kept frames at `shape`, if they are larger. Training draws `where` at random."""
        return kept

    def scaled(self, inputs: Array, preprocessing: Preprocessing) -> Array:
        """On the device: what the model sees of a batch."""
        return inputs.astype(np.float32)

    def plain(self, inputs: np.ndarray) -> np.ndarray:
        """On the host: what `Loader` gives of a batch, for a model that is not jaxtd's."""
        return inputs

    def in_window(self, features: Array, mask: Array, preprocessing: Preprocessing) -> Array:
        """On the device: the encoder's features once a window has them all, before the head takes them."""
        return features

    def picture(self, kept: np.ndarray) -> UInt8[np.ndarray, "frames height width 3"]:
        """What several kept frames look like, for people and for finding look-alikes."""
        values = np.nan_to_num(kept.reshape(len(kept), kept.shape[1], -1, 1).astype(np.float32))
        return ((values - values.min()) / (np.ptp(values) or 1) * 255).astype(np.uint8).repeat(3, -1)


Streams = Mapping[str, InputStream]  # the encoder sees the first


def first(streams: Streams) -> InputStream:
    return next(iter(streams.values()))


def blank(streams: Streams, *sizes: int) -> Frames:
    return {name: np.zeros((*sizes, *stream.shape), stream.dtype) for name, stream in streams.items()}


def cropped(streams: Streams, kept: Frames) -> Frames:
    return {name: stream.crop(kept[name]) for name, stream in streams.items()}


def joined(blocks: Iterable[Frames]) -> Frames:
    blocks = list(blocks)
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def length(frames: Frames) -> int:
    return len(next(iter(frames.values())))
