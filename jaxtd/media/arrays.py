"""Arrays in memory or in a file: frames as `[time, height, width, channels]`, or tracks as `[time, channels]`."""

import dataclasses
import functools
import io
import os
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from jaxtd.errors import BadClip, counted, with_retries
from jaxtd.media import files, keypoints
from jaxtd.media.series import naming
from jaxtd.media.series.record import MOST_CHANNELS
from jaxtd.media.timeline import ROWS_AT_ONCE, Note, Source, Timeline, check_size
from jaxtd.profiling.stopwatch import timed

_MASK = "it is uint8 with only 0 and 1, so it is all but black; save it as bool, or multiply it by 255"
_SMALL = 1 << 18  # bytes of a file that is quicker to read than to map
_LEAST_SIDE = 8  # pixels of a picture; fewer are animals or keypoints
_CONFIDENT = 0.75
_PROPORTIONS = (1, 4 / 3, 16 / 9)  # of most cameras' frames
# NumPy reads a header with Python's own parser, which in 3.11 fails now and then if two threads are in it.
_parsing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Array:
    name: str
    load: Callable[[], ArrayLike] = field(compare=False)
    file: str | None = None  # where it lives, if on disk
    columns: tuple[str, ...] = ()  # the names of its channels, if it came with any
    is_transposed: bool = False  # It is stored as `[channels, time]`.

    @classmethod
    def from_npy(cls, path: str) -> "Array":
        return cls(path, lambda: with_retries(lambda: _loaded(path)), path)

    def shape(self) -> tuple[int, ...]:
        """Empty for a bad one, which is reported when it is examined."""
        try:
            return np.shape(self.load())
        except BadClip:
            return ()

    def transposed(self) -> "Array":
        return dataclasses.replace(self, load=lambda: np.transpose(self.load()), is_transposed=not self.is_transposed)

    def source(self) -> Source:
        part = self.name.removeprefix(self.file or "") + "#T" * self.is_transposed
        return Source((self.file,), part) if self.file else Source(())

    def stamp(self) -> str | None:
        return "T" * self.is_transposed + files.stamp(self.file, self.name) if self.file else None

    def digest(self) -> str:
        clip = self._array()
        summed = xxhash.xxh3_128(repr(clip.shape).encode())
        for first in range(0, len(clip), step := ROWS_AT_ONCE if _is_series(clip) else 1):
            summed.update(clip[first : first + step].tobytes())
        return summed.hexdigest()

    def timeline(self) -> Timeline:
        clip = self._array()
        if _is_series(clip):
            return Timeline(
                np.arange(len(clip)), channels=naming.named(self.columns) if self.columns else _channels(clip)
            )
        deep = clip.dtype != np.uint8
        is_mask = not deep and clip[len(clip) // 2].max() == 1 and clip.max() == 1
        notes = _axes_notes(clip) + Note.those_that_hold({_MASK: is_mask})
        return Timeline(np.arange(len(clip)), notes=notes, deep=deep, scale=_scale(clip) if deep else 1.0)

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        clip = self._array()
        if wanted.keys[-1] >= len(clip):
            raise BadClip(self.name, f"it has shrunk to {counted(len(clip), 'frame')}")
        if _is_series(clip):
            yield from wanted.rows(lambda keys: _as_rows(clip[keys], wanted.channels))
            return
        if wanted.scale is None and not wanted.raw:
            raise BadClip(
                self.name,
                f"{clip.dtype} values from {clip.min():.4g} to {clip.max():.4g} are of unknown range; give uint8 from "
                "0 to 255 or floats from 0 to 1, or train with data.range",
            )
        for key in wanted.keys:
            frame = clip[key, ..., :3]
            if not wanted.raw:
                frame = np.rint(frame * np.float32(wanted.scale)).astype(np.uint8) if wanted.deep else frame
                frame = frame if frame.shape[-1] > 1 else frame.repeat(3, -1)
            yield frame

    def _array(self) -> np.ndarray:
        with timed("read"):
            clip = np.asarray(self.load())
        shape = clip.shape
        if _is_series(clip) and clip.size and clip.dtype.kind in "buif":
            if clip[0].size > MOST_CHANNELS:
                raise BadClip(
                    self.name, f"its shape is {shape}, but tracks are [time, up to {MOST_CHANNELS:,} channels]"
                )
            return clip
        if clip.ndim == 3 and shape[-1] > 4:  # grey; with fewer columns, it is a single image
            clip = clip[..., None]
        if clip.ndim != 4 or clip.shape[-1] not in (1, 3, 4) or clip.dtype.kind not in "buif":
            raise BadClip(
                self.name,
                f"{clip.dtype} of shape {shape}, not numbers of [time, height, width, 1, 3 or 4 channels]; "
                "put time first and channels last",
            )
        if not clip.size:
            raise BadClip(self.name, "empty: it has no frames")
        check_size(self.name, *clip.shape[1:3])
        return clip


def _loaded(path: str) -> np.ndarray:
    try:
        with files.reading(path):
            if os.path.getsize(path) <= _SMALL:
                with open(path, "rb", buffering=0) as file:
                    return _parsed(file.read())
            with _parsing:
                return np.lib.format.open_memmap(path, "r")
    except BadClip:
        raise
    except Exception as error:  # NumPy's header parser raises many kinds
        raise BadClip(path, f"not a readable .npy: {error}") from None


@functools.lru_cache(16)  # Decoding a clip asks for it several times.
def _parsed(content: bytes) -> np.ndarray:
    with _parsing:
        clip = np.lib.format.read_array(io.BytesIO(content))
    clip.flags.writeable = False
    return clip


def _as_rows(frames: np.ndarray, channels: tuple[str, ...]) -> np.ndarray:
    return keypoints.without_placeholders(frames.astype(np.float32).reshape(len(frames), -1), channels)


def _is_series(clip: np.ndarray) -> bool:
    """`[time, channels]`, `[time, keypoints, 2 to 4]`, or `[time, animals, keypoints, 2 or 3]`."""
    if clip.ndim not in (3, 4):
        return clip.ndim == 2
    if clip.shape[-1] == 2:
        return True
    if clip.ndim == 3 and clip.shape[-1] in (3, 4):
        return bool(clip.dtype != np.uint8)  # That would be one picture.
    return clip.shape[-1] == 3 and clip.dtype.kind == "f" and min(clip.shape[1:3]) < _LEAST_SIDE


def _channels(clip: np.ndarray) -> tuple[str, ...]:
    if clip.ndim == 2:
        return tuple(map(str, range(clip.shape[1])))
    animals = [f"{animal}." for animal in range(clip.shape[1])] if clip.ndim == 4 and clip.shape[1] > 1 else [""]
    is_flat = clip.shape[-1] == 3 and _has_likelihoods(clip)
    parts = ("x", "y", "likelihood") if is_flat else keypoints.PARTS[: clip.shape[-1]]
    return tuple(f"{animal}{point}.{part}" for animal in animals for point in range(clip.shape[-2]) for part in parts)


def _has_likelihoods(clip: np.ndarray) -> bool:
    """OpenPose and YOLO put a confidence where others put z. It lies from 0 to 1, beside places in pixels.

    Beside places that are shares of the picture, it shows by being mostly near 1.
    """
    sample = np.nan_to_num(clip[:: len(clip) // ROWS_AT_ONCE + 1])
    places = sample[..., :2]
    third = sample[..., -1]
    if third.min() < 0 or not 0 < third.max() <= 1.5:
        return False
    are_shares = places.min() >= 0 and sample.max() <= 1
    return bool(places.max() > 20 or (are_shares and np.median(third[third > 0]) > _CONFIDENT))


def _scale(clip: np.ndarray) -> float | None:
    low = float(clip.min())
    high = float(clip.max())
    if clip.dtype.kind in "bf" and low >= -1e-3 and high <= 1.001:
        return 255.0
    if low >= 0 and high <= 255 and all((frame == np.rint(frame)).all() for frame in clip):
        return 1.0
    return 1 / 257 if clip.dtype == np.uint16 else None


def _axes_notes(clip: np.ndarray) -> tuple[Note, ...]:
    """MATLAB and medical formats put time last. The first two axes then look more like a picture than the next two."""
    time, height, width = clip.shape[:3]
    as_read, otherwise = (max(a / b, b / a) for a, b in ((height, width), (time, height)))
    landscape = 1 <= width / height <= 1.8
    plausible = landscape or otherwise >= as_read or (as_read <= 1.8 and time > height) or otherwise > 2
    # A long clip with time last has a camera's proportions in its first two axes, and none in the next.
    usual = any(abs(as_read - proportion) < 0.01 for proportion in (*_PROPORTIONS, 3 / 2))
    if plausible and (usual or time < 48 or height / time not in _PROPORTIONS):
        return ()
    text = (
        f"its axes are read as time, height, width, as in {time} frames of {height} × {width}; if they are height, "
        "width, time, save np.moveaxis(clip, 2, 0)"
    )
    return (Note(text, kind="axes"),)
