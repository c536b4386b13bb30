"""What all pictures share: colours, short names and encoding. Every chart is painted on a matplotlib figure here."""

import base64
import io
import logging
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from PIL import Image

from jaxtd.reports import fonts
from jaxtd.runtime.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE_WIDTH = 7.0  # inches, which a journal's page has room for
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#a6a100")
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A label with $ in it is no formula.
    "svg.fonttype": "none",  # Text stays text, which a drawing program can edit.
    "svg.hashsalt": "jaxtd",
    "pdf.fonttype": 42,  # Journals refuse matplotlib's usual Type 3.
}
# Without a date, the same data give the same file.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def picture(paint: Callable[["Figure"], None], suffix: str, dpi: int = 300) -> bytes:
    """`paint` gets an empty figure, and sets its size. The user's own style is neither used nor changed."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    # It would complain of each system font that has no bold.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    kind = suffix.lower().removeprefix(".")
    file = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `fonts` says so once, with the fix.
        figure = Figure()
        paint(figure)
        texts = figure.findobj(Text)
        families = fonts.families(printable("".join(text.get_text() for text in texts)))
        for text in texts:
            text.set_text(printable(text.get_text()))
            text.set_fontfamily(families)
        figure.savefig(file, format=kind, dpi=dpi, metadata=_METADATA.get(kind))
    return file.getvalue()


def encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def for_page(image: Image.Image) -> str:
    """A JPEG in base64."""
    return base64.b64encode(encoded(image, "JPEG", quality=85)).decode()


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def short(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def fitted(text: str, most: int) -> str:
    """On one line. A long text loses its middle."""
    text = " ".join(printable(text).split())
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
