"""Frames from one image file that holds many: a multi-page TIFF, or an animated WebP."""

import functools
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import ImageFile

from jaxtd.errors import BadClip
from jaxtd.media import files, images
from jaxtd.media.timeline import Note, OneFile, Timeline

SUFFIXES = frozenset([".tif", ".tiff", ".webp"])
_DESCRIPTION = 270  # a TIFF tag
_AXIS = re.compile(r'(?m)(^(?:channels|slices|frames)|\bSize[CZT])="?(\d{1,9})')
_SIZES = "its pages differ in size, and only those of the first page's size are read"
_CHANNELS = (
    "it calls its pages channels, and they are read as frames; if they are one picture's, merge them to RGB, and if "
    "they are times, save them as frames (in ImageJ: Image > Properties)"
)


@dataclass(frozen=True, slots=True)
class Stack(OneFile):
    def timeline(self) -> Timeline:
        with self._open() as image:
            if image.format != "TIFF":
                return _animation(image)
            deep = images.is_deep(image)
            description = str(image.getexif().get(_DESCRIPTION, ""))
            sizes = {page: image.size for page in images.pages(image)} or {0: image.size}
        first = next(iter(sizes.values()))
        keys = [page for page, size in sizes.items() if size == first]
        self._check_axes(description, len(keys))
        notes = {_SIZES: len(keys) < len(sizes), _CHANNELS: _are_channels(description, len(keys))}
        return Timeline(np.array(keys), deep=deep, notes=Note.those_that_hold(notes))

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        with self._open() as image, self._open() as twin:
            for page in wanted.keys.tolist():
                again = functools.partial(_at, twin, page) if wanted.raw else None
                yield images.pixels_of(_at(image, page), self.name, again)

    @contextmanager
    def _open(self) -> Iterator[ImageFile.ImageFile]:
        self.stamp()
        with files.reading(self.name), open(self.name, "rb") as file, images.decoding(self.name, "it"):
            yield images.opened(file, self.name)

    def _check_axes(self, description: str, pages: int) -> None:
        """ImageJ, OME and tifffile store channels and depth as pages too, and say so in the description."""
        axes = [side for _, side in _AXIS.findall(description)]
        shape = re.search(r'"shape": \[(\d{1,9}), (\d{1,9}), \d+, \d+', description)
        sides = [int(side) for side in (shape.groups() if shape else axes[:3])]
        if pages > 1 and sum(side > 1 for side in sides) > 1 and pages not in sides:
            raise BadClip(
                self.name,
                "its pages run over channels or depth as well as time; save one channel of one plane, or merge them "
                "to RGB (in ImageJ: Image > Duplicate, or Image > Type > RGB Color)",
            )
        said = re.search(r"(?m)^images=(\d{1,9})", description)
        if said and int(said[1]) > pages:
            raise BadClip(
                self.name,
                f"truncated, or ImageJ's layout for large files: {pages} of its {said[1]} pages can be found; save it "
                "as BigTIFF or .npy",
            )


def _are_channels(description: str, pages: int) -> bool:
    """No ground for refusal: tifffile calls an array's first axis channels when it writes for ImageJ."""
    sides = {axis: int(side) for axis, side in _AXIS.findall(description)}
    channels = [sides.pop(axis, 1) for axis in ("channels", "SizeC")]
    return pages > 1 and pages in channels and pages not in sides.values()


def _at(image: ImageFile.ImageFile, page: int) -> ImageFile.ImageFile:
    image.seek(page)
    return image


def _animation(image: ImageFile.ImageFile) -> Timeline:
    milliseconds = []
    for page in images.pages(image):
        _at(image, page).load()  # which is when Pillow learns the duration
        milliseconds.append(image.info.get("duration", 0))
    times = np.cumsum([0, *milliseconds[:-1]]) / 1000 if all(milliseconds[:-1]) else None
    return Timeline(np.arange(len(milliseconds)), times)
