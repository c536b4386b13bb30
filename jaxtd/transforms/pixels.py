"""Frames as pictures, and the differences between neighbouring ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config, DataConfig
from jaxtd.media import resize
from jaxtd.transforms.stream import CENTRE, InputStream, Keep

if TYPE_CHECKING:
    from jax import Array

Inputs = TypeVar("Inputs", np.ndarray, "Array")  # on the host, or on a device
ON_DEVICE = ("zoom", "shift", "brightness", "contrast")  # the settings that `augment` applies


class Pixels(InputStream):
    """A kept frame is a picture, which training can mirror, zoom and shift."""

    @classmethod
    def applies(cls, config: Config) -> bool:
        return True

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.config.data.shape, 3

    @property
    def cache_key(self) -> tuple[object, ...]:
        data = self.config.data
        return data.size, data.resize, data.square_pixels and data.resize != "stretch"

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        sides = (kept_shape[0], kept_shape[1]) if kept_shape else None

        def keep(frame: np.ndarray) -> np.ndarray:
            nonlocal sides
            sides = sides or kept_sides(frame.shape[0], frame.shape[1], self.config.data)  # the first frame decides
            return resize.resized(frame, sides, self.config.data.resize)

        return keep

    def crop(self, kept: np.ndarray, where: tuple[float, float] = CENTRE) -> np.ndarray:
        return resize.crop(kept, self.config.data.shape, where)

    def augment(self, inputs: Array, flip: Array, keys: Array) -> Array:
        """A training batch, changed on the device."""
        from jaxtd.transforms.augment import augmented  # listing and decoding data need no JAX

        return augmented(inputs, self.mirrored(inputs), flip, keys, self.config.data)

    def mirrored(self, inputs: Inputs) -> Inputs:
        return inputs[:, :, :, ::-1]

    def scaled(self, inputs: Array, preprocessing: Preprocessing) -> Array:
        mean, std = (np.array(values, np.float32) for values in (preprocessing.mean, preprocessing.std))
        return (_in_order(inputs, preprocessing.order).astype(np.float32) - mean) / std

    def picture(self, kept: np.ndarray) -> np.ndarray:
        return kept


class Differences(Pixels):
    """It keeps the same frames as `Pixels`, and the model subtracts them."""

    extra_frames = 1

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.model.encodes_differences


def is_plain(stream: InputStream) -> bool:
    """Whether it is the frames at data.size, which JPEG can hold and an ONNX file can make itself."""
    return isinstance(stream, Pixels) and not stream.recipe


def kept_sides(height: int, width: int, data: DataConfig) -> tuple[int, int]:
    """For cropping, frames keep a margin (256 for 224) and up to a third more of the side that is too long."""
    if data.resize != "crop":
        return data.shape
    rows, columns = data.shape
    if height * columns <= width * rows:
        return _with_margin(height, width, rows, columns)
    return _with_margin(width, height, columns, rows)[::-1]


def _with_margin(tight: int, loose: int, tight_crop: int, loose_crop: int) -> tuple[int, int]:
    kept = min(max(tight, tight_crop), round(tight_crop * 8 / 7))
    return kept, min(round(kept * loose / tight), kept * loose_crop * 4 // (3 * tight_crop))


def _in_order(frames: Array, order: str) -> Array:
    if order == "grey":  # in whole numbers, so that equal channels give their own value
        return ((frames * np.array([299, 587, 114], np.int32)).sum(-1, keepdims=True) + 500) // 1000
    return frames[..., ::-1] if order == "bgr" else frames
