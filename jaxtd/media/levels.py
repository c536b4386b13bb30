"""From values that are not 8-bit to pixels, by one range for all clips: the level itself may be the signal."""

import dataclasses
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media.timeline import Media, Note, Timeline, in_words

_FRAMES = 32  # measured of each clip
_NOT_FINITE = "it holds NaN or infinite values, which become black or white"
_OUTSIDE = "it lies mostly outside the range, so is black or white; check its units, or train with a wider data.range"
_EIGHT_BIT = "it is 8-bit, so it is taken as it is, though the run was trained on deeper values under data.range"
_ONLY_DEEP = "it is 8-bit, but the run was trained only on deeper values; give the recording with its own values"
_FLAT = "its values span so little of the range that it is nearly one grey; check its units, or narrow data.range"


class Levels(NamedTuple):
    """What one clip's values span, without outliers."""

    low: float
    high: float
    whole: bool  # all are whole numbers
    finite: bool


def measure(media: Media, timeline: Timeline) -> Levels:
    count = len(timeline.keys)
    positions = np.unique(((np.arange(_FRAMES) + 0.5) / _FRAMES * count).astype(int))
    rows = []
    whole = True
    finite = True
    with closing(media.frames(dataclasses.replace(timeline.select(positions), raw=True))) as frames:
        for frame in frames:
            usable = np.isfinite(frame)
            finite &= bool(usable.all())
            if usable.any():
                values = frame if usable.all() else np.where(usable, frame, np.median(frame[usable]))
                whole &= values.dtype.kind != "f" or bool((values == np.rint(values)).all())
                rows.append(_extremes(values))
    if not rows:
        raise BadClip(media.name, "it holds no numbers, only NaN or infinity")
    table = np.array(rows)
    low, high, paired_low, paired_high, _ = table[_are_steady(table)].T
    span = paired_high.max() - paired_low.min()
    # A dead or hot pixel stands alone, and far out.
    dead = 0 < span < paired_low.min() - low.min()
    hot = 0 < span < high.max() - paired_high.max()
    return Levels(
        float((paired_low if dead else low).min()), float((paired_high if hot else high).max()), whole, finite
    )


def _extremes(frame: np.ndarray) -> tuple[float, ...]:
    """The lowest and highest value, the same that two neighbours reach together, and the middle one."""
    left, right = (frame[:, :-1], frame[:, 1:]) if frame.shape[1] > 1 else (frame, frame)
    paired = np.maximum(left, right).min(), np.minimum(left, right).max()
    return tuple(map(float, (frame.min(), frame.max(), *paired, np.median(frame[::3, ::3].astype(float)))))


def _are_steady(table: np.ndarray) -> np.ndarray:
    """Which frames are at about the clip's level, as those of a sensor that is warming up are not."""
    level = table[:, 4]
    contrast = np.median(table[:, 3] - table[:, 2])
    lower, upper = np.percentile(level, [25, 75])
    slack = 3 * (upper - lower) + contrast
    return (level >= lower - slack) & (level <= upper + slack) | (slack <= 0)


def common_range(clips: Sequence[Levels]) -> tuple[float, float]:
    """The values that become black and white. Pictures that are merely stored as another type stay as they are."""
    low = min(clip.low for clip in clips)
    high = max(clip.high for clip in clips)
    if low >= -1e-3 and high <= 1.001 and high - low > 0.1:
        return 0.0, 1.0
    if low >= 0 and high <= 255 and all(clip.whole for clip in clips):
        return 0.0, 255.0
    # A few clips may be faulty, and a few more cut from where a sensor was warming up.
    most_low = sorted(clip.low for clip in clips)[len(clips) // 10]
    most_high = sorted(clip.high for clip in clips)[-1 - len(clips) // 50]
    if (span := most_high - most_low) > 0:
        low = min(clip.low for clip in clips if clip.low >= most_low - span)
        high = max(clip.high for clip in clips if clip.high <= most_high + span)
    low = 0.0 if 0 < low < high / 8 else low  # costs little, and keeps the ratios of levels
    return low, high if high > low else low + max(abs(low), 1)


def losses(clip: Levels, limits: Sequence[float] | None) -> tuple[Note, ...]:
    """What is lost of a clip under this range."""
    notes = {_NOT_FINITE: not clip.finite}
    if limits:
        inside = min(clip.high, limits[1]) - max(clip.low, limits[0])
        notes[_OUTSIDE] = inside < (clip.high - clip.low) / 2
        notes[_FLAT] = not notes[_OUTSIDE] and 0 < inside < (limits[1] - limits[0]) / 128
    return Note.those_that_hold(notes)


def misfit(media: Media, timeline: Timeline, limits: Sequence[float] | None, saw_eight_bit: bool | None) -> str:
    """The note for a clip that meets a trained run's range."""
    own = measure(media, timeline) if limits and timeline.deep else None
    if reason := refusal(own, limits, saw_eight_bit):
        raise BadClip(media.name, reason)
    if own:
        return in_words(losses(own, limits))
    return _EIGHT_BIT if saw_eight_bit is None and _is_deep(limits) else ""


def refusal(clip: Levels | None, limits: Sequence[float] | None, saw_eight_bit: bool | None) -> str:
    """Why a trained run cannot answer for a clip with these levels, if it cannot. One that is 8-bit has none."""
    if not clip:
        return _ONLY_DEEP if saw_eight_bit is False and _is_deep(limits) else ""
    # A clip of one value throughout is blank, and not in other units.
    if limits and clip.low < clip.high and (clip.high <= limits[0] or clip.low >= limits[1]):
        return (
            f"its values, from {clip.low:.6g} to {clip.high:.6g}, lie outside the run's range of {limits[0]:.6g} to "
            f"{limits[1]:.6g}; give it in the units of training, or train with a wider data.range"
        )
    return ""


def _is_deep(limits: Sequence[float] | None) -> bool:
    return limits is not None and tuple(limits) not in ((0, 1), (0, 255))


def decoded(media: Media, wanted: Timeline, limits: Sequence[float] | None) -> Generator[np.ndarray, None, None]:
    """As 8-bit RGB, at their own size. `limits` are the range of a clip that is not 8-bit."""
    with closing(media.frames(dataclasses.replace(wanted, raw=bool(limits)))) as frames:
        yield from (to_pixels(frame, limits) if limits else frame for frame in frames)


def to_pixels(frame: np.ndarray, limits: Sequence[float]) -> np.ndarray:
    """uint8 RGB."""
    if frame.dtype != np.uint8:
        low, high = limits
        scaled = (frame.astype(np.result_type(frame.dtype, np.float32)).clip(low, high) - low) * (255 / (high - low))
        frame = np.rint(np.nan_to_num(scaled, copy=False)).astype(np.uint8)
    return frame if frame.shape[-1] > 1 else frame.repeat(3, -1)
