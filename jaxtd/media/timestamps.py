"""From the timestamps that a video has to times that can be believed."""

from typing import NamedTuple

import numpy as np

REORDERING = 16  # frames: the furthest that a codec moves one
_JUMP_SECONDS = 10.0  # where FFmpeg, too, takes a broadcast's clock to have jumped
_BACKWARDS = "its clock restarts, stalls or runs backwards, so frames are taken in their order, at their usual spacing"
_JUMPS = "its clock jumps, so the gap is closed, and times count the frames that are there"
_PAUSES = "its clock skips a long stretch without frames, which sampling passes over"


class Times(NamedTuple):
    times: np.ndarray  # seconds from the first frame, without gaps
    clock: np.ndarray | None = None  # as a player shows them, if that differs
    note: str = ""


def is_reordered_only(stamps: np.ndarray) -> bool:
    """Whether `stamps` are no further from their order than a codec puts them."""
    return bool((np.abs(np.argsort(stamps, kind="stable") - np.arange(len(stamps))) <= REORDERING).all())


def mend(seconds: np.ndarray, rate: float, broadcast: bool) -> Times:
    """`seconds` are the frames' timestamps from the first's, in the order that a decoder gives them.

    In `broadcast` formats, such as MPEG-TS, they are readings of a clock that may be set at any time. In the others
    they are places in the file, so a gap is a pause that a player sits through.
    """
    steps = np.diff(seconds)
    if not len(steps):
        return Times(seconds)
    backwards = steps <= 0
    if backwards.sum() > max(1, len(steps) / 10):  # too coarse, or dealt to the wrong frames
        spread = np.ptp(seconds) if is_reordered_only(seconds) else 0
        return Times(np.arange(len(seconds)) * (spread / len(steps) or 1 / rate), note=_BACKWARDS)
    forwards = np.sort(steps[~backwards])
    usual = forwards[(len(forwards) - 1) // 2] if len(forwards) else 1 / rate
    # One stray timestamp makes two wrong steps.
    wrong = backwards | np.append(backwards[1:], False) | np.append(False, backwards[:-1])
    long = steps > max(25 * usual, 1.0 if broadcast else _JUMP_SECONDS)
    jumps = long & (steps > _JUMP_SECONDS) if broadcast else np.zeros_like(long)
    gaps = long if broadcast or steps[long].sum() > steps[~long & ~wrong].sum() else jumps
    if not (wrong | gaps).any():
        return Times(seconds)
    times, clock = (np.append(0, np.where(wrong | closed, usual, steps).cumsum()) for closed in (gaps, jumps))
    return Times(times, clock, _BACKWARDS if wrong.any() else _JUMPS if jumps.any() else _PAUSES)
