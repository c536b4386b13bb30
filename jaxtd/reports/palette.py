"""Colours for labels: Okabe and Ito's, which colour-blind readers can tell apart. And the font."""

import contextlib
import functools

from PIL import ImageFont

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#a6a100")


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


@functools.cache
def font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own has no accented letters, so the system's comes first."""
    for name in ("DejaVuSans.ttf", "Arial.ttf"):
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, 0.93 * size)
    return ImageFont.load_default(size)
