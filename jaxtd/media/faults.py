"""What may be wrong with a single frame. `data/measured.py` decides from these which stretches are unknown."""

from enum import IntEnum

import numpy as np

_SAMPLE_SIDE = 256  # pixels of the longer side that are looked at first
_BLOCK = 8  # pixels of a side, over which noise averages out
# These are levels, from 0 to 255.
_DARKEST = 20  # Video's own black is 16, and the darkest real scenes have brighter spots.
_BLACK_CONTRAST, _BLANK_CONTRAST = 2, 4
_SAME_MOST, _SAME_MEAN = 3, 0.02  # A codec goes on refining a picture that repeats.
_STEADY_MOST = 6


class Fault(IntEnum):
    """Runs store the names, and the cache the numbers. Of two faults of a clip, the later leaves more to see."""

    NONE = 0
    NO_READING = 1  # of any keypoint or sensor
    NO_ANIMAL = 2  # one of several has not been seen yet
    BLACK = 3
    BLANK = 4  # of one other colour
    FROZEN = 5  # it repeats the frame before
    STEADY = 6  # it differs from that by noise alone, which is a fault only in the midst of frozen frames
    GAP = 7  # the next frame comes long after it


class PictureChecker:
    """Gives the fault of each uint8 RGB frame of one clip, in order."""

    def __init__(self) -> None:
        self._before = np.zeros(0, np.uint8)
        self._scene = np.zeros(0, np.float32)  # the blocks of the last frame in which something changed

    def __call__(self, frame: np.ndarray) -> Fault:
        before = self._before
        self._before = frame
        step = -(-max(frame.shape[:2]) // _SAMPLE_SIDE)
        sample = frame[::step, ::step, 1]
        blocks = _block_means(sample)
        # Against the scene and not the last frame, so that slow changes add up.
        is_steady = before.shape == frame.shape and np.abs(blocks - self._scene).max() <= _STEADY_MOST
        if not is_steady:
            self._scene = blocks
        if np.ptp(blocks) <= _BLACK_CONTRAST and frame.max() <= _DARKEST:
            return Fault.BLACK
        if np.ptp(sample) <= _BLANK_CONTRAST and all(np.ptp(frame[..., n]) <= _BLANK_CONTRAST for n in range(3)):
            # A level that changes may be the measurement itself.
            was_blank = before.shape == frame.shape and np.ptp(before[::step, ::step, 1]) <= _BLANK_CONTRAST
            return Fault.NONE if was_blank and not _are_same(frame, before) else Fault.BLANK
        if not is_steady:
            return Fault.NONE
        is_same = _difference(sample, before[::step, ::step, 1]).max() <= _SAME_MOST and _are_same(frame, before)
        return Fault.FROZEN if is_same else Fault.STEADY


def _block_means(sample: np.ndarray) -> np.ndarray:
    side = max(min(_BLOCK, min(sample.shape) // 4), 1)
    rows, columns = (length // side for length in sample.shape)
    strips = sample[: rows * side, : columns * side].reshape(rows, side, -1).sum(1, dtype=np.uint16)
    return strips.reshape(rows, columns, side).sum(2, dtype=np.float32) / side**2


def _difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.maximum(one, other) - np.minimum(one, other)


def _are_same(one: np.ndarray, other: np.ndarray) -> bool:
    if np.array_equal(one, other):
        return True
    difference = _difference(one, other)
    return bool(difference.max() <= _SAME_MOST and difference.mean() <= _SAME_MEAN)
