"""Resizing and cropping a frame. `interop/onnx/resize.py` repeats this arithmetic, so change both or neither."""

import numpy as np
from PIL import Image


def resized(frame: np.ndarray, shape: tuple[int, int], resize: str) -> np.ndarray:
    height, width = frame.shape[:2]
    if (height, width) == shape:
        return frame
    if resize == "stretch":
        return _scaled(frame, shape)
    if resize == "letterbox":
        scale = min(shape[0] / height, shape[1] / width)
        inner = max(1, round(height * scale)), max(1, round(width * scale))
        boxed = np.zeros((*shape, 3), np.uint8)
        _middle(boxed, inner)[:] = _scaled(frame, inner)
        return boxed
    scale = max(shape[0] / height, shape[1] / width)
    return _scaled(_middle(frame, (max(1, round(shape[0] / scale)), max(1, round(shape[1] / scale)))), shape)


def crop(frames: np.ndarray, shape: tuple[int, int], where: tuple[float, float]) -> np.ndarray:
    """Of one frame, or of several. `where` goes from 0 at the top and left to below 1."""
    rows, columns = shape
    height, width, _ = frames.shape[-3:]
    top = int(where[0] * (height - rows + 1))
    left = int(where[1] * (width - columns + 1))
    return frames[..., top : top + rows, left : left + columns, :]


def _middle(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    top = (frame.shape[0] - shape[0]) // 2
    left = (frame.shape[1] - shape[1]) // 2
    return frame[top : top + shape[0], left : left + shape[1]]


def _scaled(frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    # Pillow reads a crop's rows where they lie; `fromarray` would copy them twice.
    height, width, _ = frame.shape
    if frame.strides[1:] != (3, 1) or frame.strides[0] < 3 * width:
        frame = frame.copy()
    memory = np.lib.stride_tricks.as_strided(frame, ((height - 1) * frame.strides[0] + 3 * width,), (1,))
    image = Image.new("RGB", (width, height), None)
    image.frombytes(memory.data, "raw", "RGB", frame.strides[0])
    # Pillow's `resize` with a reducing gap of 1, in steps: each rounds, and its versions differ in their order.
    rows, columns = shape
    down = max(height // rows, 1)
    across = max(width // columns, 1)
    image = image.reduce((across, down)) if across * down > 1 else image
    right = width / across
    bottom = height / down
    if image.height - rows > max(2 * (image.width - columns), 0):
        image = image.resize((image.width, rows), Image.Resampling.BILINEAR, (0, 0, image.width, bottom))
        bottom = rows
    else:
        image = image.resize((columns, image.height), Image.Resampling.BILINEAR, (0, 0, right, image.height))
        right = columns
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR, (0, 0, right, bottom)))
