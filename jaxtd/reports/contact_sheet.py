"""Pictures of clips as the model sees them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.data.loader import HostBatch
from jaxtd.reports import drawing, fonts
from jaxtd.transforms.pixels import Pixels
from jaxtd.transforms.stream import InputStream

_CAPTION = 16
_MOST_FRAMES = 32
_MOST_IN_PAGE = 9


def strip(batch: HostBatch, stream: InputStream, row: int = 0) -> Image.Image:
    """A clip's frames side by side, mirrored if the device would mirror them."""
    frames = _thinned(batch.inputs[stream.name][row][batch.mask[row]])
    frames = frames if isinstance(stream, Pixels) else stream.picture(frames)  # flow is shown in its own colours
    return Image.fromarray(np.concatenate(list(frames[:, :, :: -1 if batch.flip[row] else 1]), axis=1))


def as_base64(example: Example, numbers: np.ndarray, cache: FrameCache) -> str:
    """A JPEG of those kept frames, side by side, with their contrast stretched so that dark ones can be judged."""
    frames = cache.pictures(example.clip.media, example.info, _thinned(numbers, _MOST_IN_PAGE), cropped=True)
    picture = Image.fromarray(np.concatenate(list(frames), axis=1))
    picture = ImageOps.contain(ImageOps.autocontrast(picture, 1, preserve_tone=True), (1400, 112))
    for edge in np.linspace(0, picture.width, len(frames) + 1)[1:-1].round().tolist():
        ImageDraw.Draw(picture).line((edge, 0, edge, picture.height), "white", 2)
    return drawing.for_page(picture)


def _thinned(rows: np.ndarray, most: int = _MOST_FRAMES) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def draw(batch: HostBatch, stream: InputStream, captions: Sequence[str]) -> Image.Image:
    strips = [strip(batch, stream, row) for row in range(len(captions))]
    width = max(260, *(picture.width + 8 for picture in strips))
    height = strips[0].height + _CAPTION + 8
    columns = max(1, min(1600 // width, len(strips)))
    sheet = Image.new("RGB", (columns * width, -(-len(strips) // columns) * height), "white")
    for number, (picture, caption) in enumerate(zip(strips, captions)):
        cell = Image.new("RGB", (width - 8, height), "white")
        ImageDraw.Draw(cell).text((0, 3), caption, "black", fonts.for_pillow(11, caption))
        cell.paste(picture, (0, _CAPTION))
        sheet.paste(cell, (number % columns * width + 4, number // columns * height))
    return sheet
