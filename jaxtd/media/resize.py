"""Resizing and cropping a frame. `interop/onnx/resize.py` repeats this arithmetic, so change both or neither."""

import numpy as np
from PIL import Image

RECIPROCAL_BITS = 24  # of the fixed-point number by which a block's sum becomes its mean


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
    # Pillow's `resize` with a reducing gap of 1, in steps: each rounds, and its versions differ in their order.
    height, width, _ = frame.shape
    rows, columns = shape
    down = max(height // rows, 1)
    across = max(width // columns, 1)
    image = _reduced(frame, down, across)
    right = width / across
    bottom = height / down
    if image.height - rows > max(2 * (image.width - columns), 0):
        image = image.resize((image.width, rows), Image.Resampling.BILINEAR, (0, 0, image.width, bottom))
        bottom = rows
    else:
        image = image.resize((columns, image.height), Image.Resampling.BILINEAR, (0, 0, right, image.height))
        right = columns
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR, (0, 0, right, bottom)))


def _reduced(frame: np.ndarray, down: int, across: int) -> Image.Image:
    """The mean of each block of pixels, rounded as by Pillow before 13.1, since stored models learnt from that."""
    if down == across == 1:
        return _image(frame)
    if max(down, across) == 2:  # Every version divides by 2 and 4 alike, and is quicker here.
        return _image(frame).reduce((across, down))
    kind = np.min_scalar_type(255 * down * across)
    sums, heights = _block_sums(frame, down, kind)
    planes = sums.transpose(2, 0, 1).copy()  # NumPy is slow on three channels that lie side by side.
    sums, widths = _block_sums(planes.T, across, kind)
    counts = np.outer(heights, widths)
    means = sums.T + counts // 2
    means *= 2**RECIPROCAL_BITS // counts
    means >>= RECIPROCAL_BITS
    return Image.merge("RGB", [Image.fromarray(plane) for plane in means.astype(np.uint8)])


def _block_sums(pixels: np.ndarray, block: int, kind: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis; and how many pixels each block has, since the last may be short."""
    # `np.add.reduceat` gives the same sums, but is several times as slow.
    sums = pixels[::block].astype(kind)
    for offset in range(1, block):
        part = pixels[offset::block]
        sums[: len(part)] += part
    remaining = np.arange(len(pixels), 0, -block)
    return sums, np.minimum(remaining, block).astype(np.uint32)


def _image(frame: np.ndarray) -> Image.Image:
    # Pillow reads a crop's rows where they lie; `fromarray` would copy them twice.
    height, width, _ = frame.shape
    if frame.strides[1:] != (3, 1) or frame.strides[0] < 3 * width:
        frame = frame.copy()
    memory = np.lib.stride_tricks.as_strided(frame, ((height - 1) * frame.strides[0] + 3 * width,), (1,))
    image = Image.new("RGB", (width, height), None)
    image.frombytes(memory.data, "raw", "RGB", frame.strides[0])
    return image
