"""What may be wrong with a single frame. `data/measured.py` decides from these which stretches are unknown."""

from enum import IntEnum

import numpy as np

_SAMPLE_SIDE = 256  # pixels of the longer side that are looked at first
_BLOCK = 8  # pixels of a side, over which noise averages out
_MARGIN = 5  # A burnt-in clock lies in the top or bottom fifth.
_OVERLAY = 0.15  # of the picture, which is the most that it covers
# These are levels, from 0 to 255.
_DARKEST = 20  # Video's own black is 16.
_LIT = 40
_BLACK_CONTRAST = 3  # The darkest real scenes have more.
_BLANK_CONTRAST = 4
_SAME_MOST = 3  # A codec goes on refining a picture that repeats.
_SAME_MEAN = 0.02
_STEADY_MOST = 6
_QUIET = 0.5  # the mean change of a block that has no noise
_NOISE_REACH = 7  # deviations. A brighter spot is something to see
_QUIET_IN_NOISE = 0.35  # of a noisy frame's blocks, at most
_EXCEPTIONS = 0.1  # for each frame that shows what is usual in a clip
# It takes that many to show it.
_NOISY_FRAMES = 5
_STEADY_FRAMES = 30
_REFINED_FRAMES = 5  # in which a codec may still work on a picture that has frozen
_BRIEF = 3  # frames, such as a key frame and those that follow it


class Fault(IntEnum):
    """Runs store the names, and the cache the numbers. Of two faults of a clip, the later leaves more to see."""

    NONE = 0
    NO_READING = 1  # of any keypoint or sensor
    SPARSE = 2  # a reading among far more that are missing
    STUCK = 3  # most channels repeat the reading before
    MOST_MISSING = 4  # of the channels, or of every animal's keypoints
    SOME_MISSING = 5  # of a sensor's channels
    NO_ANIMAL = 6  # one of several has not been seen yet
    BLACK = 7
    BLANK = 8  # of one other colour
    FROZEN = 9  # it repeats the frame before, which a still scene would not do in this clip
    UNCHANGED = 10  # it repeats it, and nothing has happened since the clip began
    STILL = 11  # it repeats it, as a still scene may once a codec has removed the noise. This is no fault
    STEADY = 12  # it differs from that by noise alone, which is a fault only in the midst of frozen frames
    GAP = 13  # the next frame comes long after it


class PictureChecker:
    """Gives the fault of each uint8 RGB frame of one clip, in order."""

    def __init__(self) -> None:
        self._before = np.zeros(0, np.uint8)
        self._sample = np.zeros(0, np.uint8)  # of that frame
        self._scene = np.zeros(0, np.float32)  # the blocks of the last frame in which something changed
        self._scenes = 0
        self._was_lit = False
        self._noise = _NoiseWatch()
        self._stillness = _StillnessWatch()

    def __call__(self, frame: np.ndarray) -> Fault:
        before = self._before
        self._before = frame
        step = -(-max(frame.shape[:2]) // _SAMPLE_SIDE)
        sample_before = self._sample
        sample = self._sample = frame[::step, ::step, 1].copy()  # NumPy is far faster on pixels that lie together.
        blocks = _block_means(sample)
        has_before = before.shape == frame.shape
        # Against the scene and not the last frame, so that slow changes add up.
        is_steady = has_before and bool(np.abs(blocks - self._scene).max() <= _STEADY_MOST)
        if not is_steady:
            self._scene = blocks
            self._scenes += 1
        self._was_lit = self._was_lit or bool(blocks.mean() > _LIT)
        # Only where the lights went out is a bright spot at the edge taken for a clock, and not for a glowing animal.
        may_have_clock = self._was_lit and _share(blocks > _DARKEST) <= _OVERLAY
        judged = _middle(frame) if may_have_clock else frame
        if _is_black(judged, judged[::step, ::step, 1] if may_have_clock else sample):
            return Fault.BLACK
        if np.ptp(sample) <= _BLANK_CONTRAST and all(np.ptp(frame[..., n]) <= _BLANK_CONTRAST for n in range(3)):
            # A level that changes may be the measurement itself.
            was_blank = has_before and np.ptp(sample_before) <= _BLANK_CONTRAST
            return Fault.NONE if was_blank and not _are_same(frame, before) else Fault.BLANK
        if not has_before:
            self._noise = _NoiseWatch()
            return Fault.NONE
        change = _difference(sample, sample_before)
        is_same = is_steady and bool(change.max() <= _SAME_MOST) and _are_same(frame, before)
        signs = (self._noise.has_ceased(blocks, change), self._stillness.is_unnatural(is_steady, is_same))
        if any(signs):
            return Fault.FROZEN
        if is_same:
            return Fault.UNCHANGED if self._scenes == 1 else Fault.STILL
        return Fault.STEADY if is_steady else Fault.NONE


class _NoiseWatch:
    """Noise that fills every frame does not cease from one to the next, unless the camera does. A clock may go on."""

    def __init__(self) -> None:
        self._noisy = 0  # frames
        self._others = 0
        self._noisy_in_a_row = 0
        self._since_noise = 0
        self._held: np.ndarray | None = None  # the middle of the picture on which the noise ceased

    def has_ceased(self, blocks: np.ndarray, change: np.ndarray) -> bool:
        quiet = _share(_block_means(change) <= _QUIET)
        is_noisy = quiet < _QUIET_IN_NOISE
        is_silent = quiet >= 1 - _OVERLAY
        self._noisy_in_a_row = self._noisy_in_a_row + 1 if is_noisy else 0
        self._since_noise = 0 if is_noisy else self._since_noise + 1
        if self._held is None:
            if is_silent and self._since_noise < _BRIEF and _is_usual(self._noisy, self._others, _NOISY_FRAMES):
                self._held = _middle(blocks)
        elif self._noisy_in_a_row >= _BRIEF or np.abs(_middle(blocks) - self._held).max() > _STEADY_MOST:
            self._held = None
        has_ceased = is_silent and self._held is not None
        self._noisy += is_noisy
        # A long freeze says nothing of the camera, but many brief ones are the work of a codec.
        self._others += not is_noisy and (self._held is None or self._since_noise <= _BRIEF)
        return has_ceased


class _StillnessWatch:
    """Where a clip's still scenes have hardly ever given equal frames, motion does not end in a row of them."""

    def __init__(self) -> None:
        self._differing = 0  # frames of still scenes
        self._equal = 0
        self._since_motion = 0
        self._since_equal = 0
        self._is_frozen = False

    def is_unnatural(self, is_steady: bool, is_same: bool) -> bool:
        self._since_motion = self._since_motion + 1 if is_steady else 0
        self._since_equal = 0 if is_same else self._since_equal + 1
        if not is_steady or self._since_equal >= _BRIEF:
            self._is_frozen = False
        elif is_same and self._since_motion <= _REFINED_FRAMES:
            self._is_frozen |= _is_usual(self._differing, self._equal, _STEADY_FRAMES)
        self._differing += is_steady and not is_same
        self._equal += is_same and (not self._is_frozen or self._since_motion <= _BRIEF)
        return is_same and self._is_frozen


def _is_usual(frames: int, exceptions: int, least: int) -> bool:
    return frames >= least and exceptions <= 1 + _EXCEPTIONS * frames


def _share(holds: np.ndarray) -> float:
    """For a small frame, NumPy's `mean` would take longer than all the arithmetic."""
    return int(np.count_nonzero(holds)) / holds.size


def _middle(picture: np.ndarray) -> np.ndarray:
    margin = -(-len(picture) // _MARGIN) if len(picture) >= _MARGIN else 0
    return picture[margin : len(picture) - margin]


def _is_black(frame: np.ndarray, sample: np.ndarray) -> bool:
    """Whether it is dark, and shows no more than a sensor's noise."""
    if (level := int(sample.sum()) / sample.size) > _DARKEST:
        return False
    noise = sample.std()
    is_even = np.ptp(_block_means(sample)) <= max(_BLACK_CONTRAST, noise)
    return bool(is_even and frame.max() <= max(_DARKEST, level + _NOISE_REACH * noise))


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
