"""A picture of where a model looked: each frame, below it the same under its heat, and its weight in the answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw, ImageOps

from jaxtd.reports import fonts

_COLUMNS = 8
_GAP = 4
_CAPTION = 24


class Heat(NamedTuple):
    frames: UInt8[np.ndarray, "time height width 3"]
    shares: Float[np.ndarray, "time rows columns"]  # what each place adds to the answer, on one scale for all frames

    @property
    def weights(self) -> Float[np.ndarray, " time"]:
        return self.shares.sum((1, 2)) / (self.shares.sum() or 1)

    def over(self, frame: int, size: tuple[int, int]) -> Image.Image:
        """In grey levels, at (width, height)."""
        scaled = self.shares[frame] / (self.shares.max() or 1) * 255
        return Image.fromarray(scaled.astype(np.float32)).resize(size, Image.Resampling.BICUBIC).convert("L")


def picture(heat: Heat, names: Sequence[str] = (), side: int = 224, most: int = 32) -> Image.Image:
    """Of the `most` frames that weigh most, in order. `side` is a frame's longer one."""
    weights = heat.weights
    rows, columns = heat.frames.shape[1:3]
    shown = sorted(np.argsort(-weights, kind="stable")[:most].tolist())
    width, height = (max(1, round(side * n / max(rows, columns))) for n in (columns, rows))
    size = width, height
    across = width + _GAP
    down = 2 * height + _CAPTION + _GAP
    sheet = Image.new("RGB", (across * min(len(shown), _COLUMNS), down * -(-len(shown) // _COLUMNS)), "white")
    draw = ImageDraw.Draw(sheet)
    # Stretched together, so that dark frames can be judged and still differ as they did.
    strip = ImageOps.autocontrast(Image.fromarray(np.concatenate(heat.frames[shown])), preserve_tone=True)
    for place, number in enumerate(shown):
        left = place % _COLUMNS * across
        top = place // _COLUMNS * down
        frame = strip.crop((0, place * rows, columns, (place + 1) * rows)).resize(size, Image.Resampling.BILINEAR)
        sheet.paste(frame, (left, top))
        sheet.paste(_under_heat(frame, heat.over(number, size)), (left, top + height))
        top += 2 * height
        if length := round(width * weights[number] / (weights.max() or 1)):
            draw.rectangle((left, top + 1, left + length - 1, top + 5), "#e8590c")
        caption = f"{weights[number]:.0%}  {names[number] if names else ''}"
        draw.text((left, top + 7), caption, "black", fonts.for_pillow(13, caption))
    return sheet


def _under_heat(frame: Image.Image, heat: Image.Image) -> Image.Image:
    # Over dim grey, so that no colour of the frame passes for heat.
    grey = frame.convert("L").point(lambda level: level * 0.6).convert("RGB")
    colours = ImageOps.colorize(heat, "#3b0f70", "#fff35c", "#f0402a")
    return Image.composite(colours, grey, heat.point(lambda level: min(2 * level, 200)))
