"""Frames from image files, one for each."""

import io
import os
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import xxhash
from PIL import Image, ImageFile, ImageOps

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.timeline import Note, Source, Timeline, check_size, natural
from jaxtd.profiling.stopwatch import timed

_FORMATS = ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "AVIF"]
_SUBFILE_TYPE = 254  # a TIFF tag
_THUMBNAIL_OR_MASK = 0b101  # its bits
_DECIMALS = re.compile(r"(?<![\d.])(\d+)\.(\d+)(?![\d]|\.\d)")
_YEAR_LAST = re.compile(r"(?<!\d)([0-3]\d)[-_.]([0-3]\d)[-_.]((?:19|20)\d\d)(?!\d)")
_UNLIKE = "its images are not all named alike, but all are read as frames; move away any thumbnails, masks or copies"
_DATES = "the dates in its images' names may have the day or the month first; rename them as in 2021-01-31"


@contextmanager
def decoding(clip: str, what: str) -> Iterator[None]:
    try:
        yield
    except (BadClip, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        reason = "it is no image that Pillow reads" if isinstance(error, Image.UnidentifiedImageError) else error
        raise BadClip(clip, f"{what} cannot be decoded: {reason}") from error


def opened(file: BinaryIO, clip: str) -> ImageFile.ImageFile:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(file, formats=_FORMATS)
    check_size(clip, image.height, image.width)
    return image


def pages(image: ImageFile.ImageFile) -> Iterator[int]:
    """The pages that are frames: a TIFF may also hold thumbnails."""
    if image.format == "TIFF":
        for page in range(sys.maxsize):
            try:
                image.seek(page)
            except EOFError:
                return
            if not image.getexif().get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                yield page
    else:  # a camera's JPEG may hold a second view
        yield from range(1 if image.format == "MPO" else getattr(image, "n_frames", 1))


def is_stack(image: ImageFile.ImageFile) -> bool:
    """Whether its first two pages are frames of one size. It is left at either."""
    sizes = [image.size for _, _ in zip(range(2), pages(image))]
    return len(sizes) == 2 and sizes[0] == sizes[1]


def is_deep(image: ImageFile.ImageFile) -> bool:
    return image.mode.startswith(("I", "F")) or (image.format in ("PNG", "TIFF") and ";16" in _raw_mode(image))


def pixels_of(image: ImageFile.ImageFile, clip: str, again: Callable[[], ImageFile.ImageFile] | None) -> np.ndarray:
    """Upright uint8 RGB, without alpha. Given a way to open it `again`, a deeper image keeps its values."""
    check_size(clip, image.height, image.width)
    deep_colour = again is not None and is_deep(image) and image.mode in ("RGB", "RGBA") and _raw_mode(image)[0] == "R"
    ImageOps.exif_transpose(image, in_place=True)
    if again and deep_colour:
        return np.asarray(image)[..., :3].astype(np.uint16) << 8 | _low_bytes(again())
    if image.mode.startswith(("I", "F")):
        if again:
            return np.asarray(image)[..., None]
        if image.mode == "F":
            raise BadClip(clip, "it holds floats of unknown range; train with data.range, or save it with 8 or 16 bits")
        return np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8)[..., None].repeat(3, -1)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGBA").convert("RGB"))


def _raw_mode(image: ImageFile.ImageFile) -> str:
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _low_bytes(image: ImageFile.ImageFile) -> np.ndarray:
    """Of 16-bit colour, Pillow keeps the high bytes. Told the opposite byte order, it keeps the others."""
    mode = _raw_mode(image)
    big = mode.endswith("B") or (mode.endswith("N") and sys.byteorder == "big")
    swapped = mode[:-1] + ("L" if big else "B")
    image.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in image.tile
    ]
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)[..., :3]


def decode(encoded: bytes, clip: str, frame: str, raw: bool = False) -> np.ndarray:
    def image() -> ImageFile.ImageFile:
        return opened(io.BytesIO(encoded), clip)

    with decoding(clip, frame):
        return pixels_of(image(), clip, image if raw else None)


@dataclass(frozen=True, slots=True)
class ImageFolder:
    """The images in a folder, in the order of their numbers."""

    name: str

    def source(self) -> Source:
        return Source(self._paths())

    def stamp(self) -> str:
        stamps = [(os.path.basename(path), *files.stamp(path, self.name).split()) for path in self._paths()]
        words = "/".join(f"{frame}:{first}" for frame, first, _ in stamps), repr(stamps)
        return " ".join(xxhash.xxh3_128_hexdigest(os.fsencode(word)) for word in words)

    def digest(self) -> str:
        paths = self._paths()
        sampled = [files.digest(paths[n], self.name) for n in (0, len(paths) // 2, -1)]
        with files.reading(self.name):
            return xxhash.xxh3_128_hexdigest(repr([sampled, *map(os.path.getsize, paths)]).encode())

    def timeline(self) -> Timeline:
        paths = self._paths()
        deep = False
        for path in {paths[0], paths[-1]}:
            frame = os.path.basename(path)
            with files.reading(self.name), open(path, "rb") as file, decoding(self.name, frame):
                image = opened(file, self.name)
                deep |= is_deep(image)
                if is_stack(image):
                    raise BadClip(self.name, f"{frame} has many frames, so it is a clip; give it, not its folder")
        return Timeline(np.array(paths, object), deep=deep, notes=Note.those_that_hold({_UNLIKE: _are_unlike(paths)}))

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        for path in wanted.keys.tolist():
            with files.reading(self.name), timed("read"), open(path, "rb") as file:
                encoded = file.read()
            yield decode(encoded, self.name, os.path.basename(path), wanted.raw)

    def _paths(self) -> Sequence[str]:
        with files.reading(self.name):
            names = [entry.name for entry in files.visible(self.name) if files.suffix(entry.name) in files.IMAGE]
        # MMAction2 keeps optical flow beside the frames.
        names = [name for name in names if not name.startswith(("flow_x_", "flow_y_"))] or names
        if not names:
            raise BadClip(self.name, "empty: the folder holds no images")
        return [os.path.join(self.name, name) for name in _by_date(self.name, names) or _in_order(names)]


def _by_date(clip: str, names: list[str]) -> list[str]:
    """Their order, if they have several dates with the year last. Otherwise it is empty."""
    dates = [match.groups() for match in map(_YEAR_LAST.search, names) if match]
    if len(dates) < len(names) or len(set(dates)) < 2:
        return []
    orders = [
        sorted(names, key=lambda name: natural(_YEAR_LAST.sub(year_first, name)))
        for month, year_first in enumerate((r"\3-\1-\2", r"\3-\2-\1"))
        if all(int(date[month]) <= 12 for date in dates)
    ]
    if orders and orders[0] != orders[-1]:
        raise BadClip(clip, _DATES)
    return orders[0] if orders else []


def _in_order(names: list[str]) -> list[str]:
    """0.04 comes before 0.1. But in 1.10, or in cam1.5 and cam1.15 alone, what follows the point is a count."""
    numbers = [number.groups() for number in map(_DECIMALS.search, names) if number]
    long = [decimals for _, decimals in numbers if len(decimals) > 1]
    are_times = len({whole for whole, _ in numbers}) > 1 or any(decimals[0] == "0" for decimals in long)
    if not are_times or any(decimals[-1] == "0" for decimals in long):
        return sorted(names, key=natural)
    return sorted(names, key=lambda name: natural(_DECIMALS.sub(lambda n: f"{n[1]}.{n[2]:0<18}", name)))


def _are_unlike(paths: Sequence[str]) -> bool:
    names = [os.path.basename(path).lower() for path in paths]
    return len({re.sub(r"\d+", "0", name) for name in names}) > 1


@dataclass(frozen=True, slots=True)
class ImageFiles(ImageFolder):
    """Given images, in the given order."""

    paths: tuple[str, ...]

    def _paths(self) -> Sequence[str]:
        return self.paths


_NUMBERED = re.compile(r"(.*?)[-_. ]*(?:(?<![a-z])(?:frame|img|image|f)[-_. ]*)?\(?([0-9]{1,18})\)?", re.IGNORECASE)


def by_clip(paths: Iterable[str]) -> dict[str, list[tuple[int, str]]]:
    """The numbers and paths of each clip's frames, in order. Images without a clip's name are under ""."""
    frames_of = defaultdict(list)
    for path in paths:
        parts = _NUMBERED.fullmatch(os.path.splitext(os.path.basename(path))[0])
        name, number = (parts[1], int(parts[2])) if parts else ("", 0)
        # The frames of a.mp4 must not pass for the video.
        frames_of[name + "_" if files.suffix(name) in files.VIDEO else name].append((number, path))
    return {name: sorted(frames) for name, frames in frames_of.items()}


def named(path: str) -> ImageFiles | None:
    folder, name = os.path.split(path)
    try:
        frames = _in_folder(folder).get(name, []) if name else []
    except (OSError, ValueError):
        return None
    return ImageFiles(path, tuple(os.path.join(folder, frame) for _, frame in frames)) if frames else None


@files.once_for_a_folder
def _in_folder(folder: str) -> dict[str, list[tuple[int, str]]]:
    return by_clip(entry.name for entry in files.visible(folder) if files.suffix(entry.name) in files.IMAGE)
