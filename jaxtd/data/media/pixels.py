"""The one path from a decoded frame to the model's shape, for training, evaluation and prediction."""

import dataclasses
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from PIL import Image

from jaxtd.config.schema import DataConfig
from jaxtd.data.clips import Media, Timeline
from jaxtd.data.media import levels
from jaxtd.data.media.flow import Flow

CENTRE = (0.5, 0.5)


def kept_shape(height: int, width: int, data: DataConfig) -> tuple[int, int]:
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


def shrink(frame: np.ndarray, shape: tuple[int, int], resize: str) -> np.ndarray:
    height, width = frame.shape[:2]
    if (height, width) == shape:
        return frame
    if resize == "stretch":
        return _resized(frame, shape)
    if resize == "letterbox":
        scale = min(shape[0] / height, shape[1] / width)
        inner = max(1, round(height * scale)), max(1, round(width * scale))
        boxed = np.zeros((*shape, 3), np.uint8)
        _middle(boxed, inner)[:] = _resized(frame, inner)
        return boxed
    scale = max(shape[0] / height, shape[1] / width)
    return _resized(_middle(frame, (max(1, round(shape[0] / scale)), max(1, round(shape[1] / scale)))), shape)


class Shrinker:
    """Turns the frames of one clip, in order, into those that are kept: at `shape`, or the first one's kept shape."""

    def __init__(self, data: DataConfig, shape: tuple[int, int] | None = None) -> None:
        self._data, self._shape = data, shape
        self._flow: Flow | None = None

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        self._shape = self._shape or kept_shape(frame.shape[0], frame.shape[1], self._data)
        if not self._data.flow:
            return shrink(frame, self._shape, self._data.resize)
        flow = self._flow = self._flow or Flow(self._shape)
        return flow(shrink(flow.brightened(frame), flow.working_shape, self._data.resize))


def kept_frames(
    media: Media, wanted: Timeline, data: DataConfig, shape: tuple[int, int] | None = None
) -> Iterator[tuple[np.ndarray, tuple[int, int]]]:
    """Each wanted frame at `shape` (by default, the first frame's kept shape), and its size before that.

    A key that repeats yields the same array again, or flow without motion.
    """
    fresh = np.append(True, wanted.keys[1:] != wanted.keys[:-1])
    limits, keep = data.range if wanted.deep else None, Shrinker(data, shape)
    # Stretching gives the same shape whatever the pixels' is, so it saves scaling them twice.
    aspect = wanted.aspect if data.square_pixels and data.resize != "stretch" else 1.0
    with closing(media.frames(dataclasses.replace(wanted.select(fresh), raw=bool(limits), aspect=aspect))) as frames:
        for is_fresh in fresh:
            if is_fresh:
                original = levels.to_pixels(next(frames), limits) if limits else next(frames)
            if is_fresh or data.flow:
                frame = keep(original)
            yield frame, original.shape[:2]


def crop(frames: np.ndarray, shape: int | tuple[int, int], where: tuple[float, float] = CENTRE) -> np.ndarray:
    """Of one frame, or of several."""
    rows, columns = (shape, shape) if isinstance(shape, int) else shape
    height, width, _ = frames.shape[-3:]
    top, left = int(where[0] * (height - rows + 1)), int(where[1] * (width - columns + 1))
    return frames[..., top : top + rows, left : left + columns, :]


def _middle(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    top, left = (frame.shape[0] - shape[0]) // 2, (frame.shape[1] - shape[1]) // 2
    return frame[top : top + shape[0], left : left + shape[1]]


def _resized(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    # Pillow reads a crop's rows where they lie; `fromarray` would copy them twice.
    height, width, _ = frame.shape
    if frame.strides[1:] != (3, 1) or frame.strides[0] < 3 * width:
        frame = frame.copy()
    rows = np.lib.stride_tricks.as_strided(frame, ((height - 1) * frame.strides[0] + 3 * width,), (1,))
    image = Image.new("RGB", (width, height), None)
    image.frombytes(rows.data, "raw", "RGB", frame.strides[0])
    # Pillow's `resize` with a reducing gap of 1, in steps: each rounds, and its versions differ in their order.
    (rows, columns), down, across = shape, max(height // shape[0], 1), max(width // shape[1], 1)
    image = image.reduce((across, down)) if across * down > 1 else image
    right, bottom = width / across, height / down
    if image.height - rows > max(2 * (image.width - columns), 0):
        image, bottom = image.resize((image.width, rows), Image.Resampling.BILINEAR, (0, 0, image.width, bottom)), rows
    else:
        image, right = (
            image.resize((columns, image.height), Image.Resampling.BILINEAR, (0, 0, right, image.height)),
            columns,
        )
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR, (0, 0, right, bottom)))
