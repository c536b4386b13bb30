"""What every input transform provides. The cache, the loader, prediction, streams and exports all go through it.

A frame is decoded, turned into a *kept* frame that the cache can hold, cropped to `shape`, and sent to the device.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Key, UInt8

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config
from jaxtd.errors import BadClip
from jaxtd.media import levels
from jaxtd.media.crops import Cropped
from jaxtd.media.faults import Fault, PictureChecker
from jaxtd.media.timeline import Media, Timeline

if TYPE_CHECKING:
    from jax import Array

CENTRE = (0.5, 0.5)
Keep = Callable[[np.ndarray], np.ndarray]  # from each uint8 RGB frame of one clip, in order, to its kept frame
Check = Callable[[np.ndarray], Fault]  # from the same frames to their faults
Inputs = TypeVar("Inputs", np.ndarray, "Array")


class Kept(NamedTuple):
    frame: np.ndarray
    size: tuple[int, int]  # as it was decoded
    fault: Fault


class SideStream(NamedTuple):
    shape: tuple[int, ...]  # for one frame, in float32
    recipe: str  # for users of an export, who must compute it


@dataclass(frozen=True)
class Transform(ABC):
    config: Config
    dtype: ClassVar[type[np.generic]] = np.uint8  # of kept frames, and of the network's input
    extra_frames: ClassVar[int] = 0  # how many more frames go in than the encoder sees
    history: ClassVar[int] = 0  # how many of the frames before it a kept frame depends on
    is_picture: ClassVar[bool] = False  # a kept frame can be mirrored, zoomed and shifted
    resizes: ClassVar[bool] = False  # frames go to data.size, which an ONNX file can do itself
    survives_jpeg: ClassVar[bool] = False
    takes_tracks: ClassVar[bool] = False
    input_name: ClassVar[str] = "frames"  # in an export
    recipe: ClassVar[str] = ""  # for users of an export, if they must compute that input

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

    @abstractmethod
    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        """`kept_shape` is what the clip's frames had before, if they have been kept."""

    def start_checking(self) -> Check:
        return PictureChecker()

    @property
    def streams(self) -> dict[str, SideStream]:
        """What the model takes beside the frames, by name. They join the encoder's features, in this order."""
        return {}

    @property
    def parts(self) -> Sequence[Transform]:
        """The ways in which it keeps a frame. Only an ensemble has several."""
        return (self,)

    def of_part(self, part: Transform, inputs: Inputs) -> Inputs:
        return inputs

    def apart(self, inputs: Inputs) -> tuple[Inputs, ...]:
        """A batch as an export takes it: the frames, and then each of `streams`."""
        return (inputs,)

    def joined(self, frames: Array, *streams: Array) -> Array | tuple[Array, ...]:
        """From those, inside an export, what `for_encoder` takes."""
        return (frames, *streams) if streams else frames

    def fitted(self, windows: Iterable[np.ndarray]) -> Preprocessing:
        """How to scale the input, given some stretches of the training clips."""
        return Preprocessing()

    def crop(self, kept: np.ndarray, where: tuple[float, float] = CENTRE) -> np.ndarray:
        """One or several kept frames at `shape`, if they are larger. Training draws `where` at random."""
        return kept

    def augment(self, inputs: Array, flip: Bool[Array, " clips"], keys: Key[Array, " clips"]) -> Array:
        """A training batch, changed on the device."""
        return inputs

    def for_encoder(self, inputs: Array, preprocessing: Preprocessing) -> tuple[Array, Array | None]:
        """On the device: what the encoder sees, and any numbers for each frame that bypass it."""
        return inputs.astype(np.float32), None

    def picture(self, kept: np.ndarray) -> UInt8[np.ndarray, "frames height width 3"]:
        """What several kept frames look like, for people and for finding look-alikes."""
        values = np.nan_to_num(kept.reshape(len(kept), kept.shape[1], -1, 1).astype(np.float32))
        return ((values - values.min()) / (np.ptp(values) or 1) * 255).astype(np.uint8).repeat(3, -1)

    def kept_frames(self, media: Media, wanted: Timeline, kept_shape: tuple[int, ...] | None = None) -> Iterator[Kept]:
        """Each wanted frame as it is kept. A key may repeat."""
        data, fresh = self.config.data, np.append(True, wanted.keys[1:] != wanted.keys[:-1])
        if wanted.channels:
            raise BadClip(
                media.name,
                "it holds tracks, and not pictures of [time, height, width, 1, 3 or 4 channels]; for tracks, train "
                "with --config tracks",
            )
        if data.crop and not wanted.is_cropped:
            media, wanted = Cropped(media, data.crop), dataclasses.replace(wanted, is_cropped=True)
        limits, keep = data.range if wanted.deep else None, self.start_clip(kept_shape)
        check = self.start_checking()
        # Stretching gives the same shape whatever the pixels' is, so it saves scaling them twice.
        aspect = wanted.aspect if wanted.is_cropped or (data.square_pixels and data.resize != "stretch") else 1.0
        with closing(
            media.frames(dataclasses.replace(wanted.select(fresh), raw=bool(limits), aspect=aspect))
        ) as frames:
            for is_fresh in fresh:
                if is_fresh:
                    original = levels.to_pixels(next(frames), limits) if limits else next(frames)
                    fault = check(original)
                if is_fresh or self.history:
                    frame = keep(original)
                yield Kept(frame, original.shape[:2], fault)
