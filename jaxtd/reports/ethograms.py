"""Ethograms for a paper: a lane for each label of each recording, so that colour is never the only sign of one."""

import html
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from jaxtd.annotations.bouts import Ethogram
from jaxtd.errors import JaxtdError
from jaxtd.media.files import short_names
from jaxtd.reports import charts, palette
from jaxtd.runtime.terminal import printable

MOST_LANES = 1000
_WIDTH, _LANE, _GAP, _FONT, _LETTER, _MARGIN = 700, 11, 7, 9, 5.4, 8  # in points; at 100 an inch it fits a page's width
_SCALE = 3  # pixels for a point, in a PNG
_EMPTY, _UNKNOWN, _INK = "#f2f2f2", "#bdbdbd", "#222222"


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str


class _Text(NamedTuple):
    x: float
    y: float  # of its middle
    text: str
    anchor: str = "start"  # or middle, or end


def picture(recordings: Sequence[Ethogram], names: Sequence[str], suffix: str) -> bytes:
    """As SVG if that is the suffix, and otherwise as PNG."""
    if len(recordings) * len(names) > MOST_LANES:
        raise JaxtdError(f"The picture would have over {MOST_LANES:,} lanes. Draw it from a list of fewer recordings.")
    shapes = list(_shapes(recordings, names))
    height = round(max(shape.y for shape in shapes) + _FONT + _MARGIN)
    return _svg(shapes, height) if suffix.lower() == ".svg" else _png(shapes, height)


def _shapes(recordings: Sequence[Ethogram], names: Sequence[str]) -> Iterator[_Box | _Text]:
    shorts = short_names([each.name for each in recordings], suffixes=False)
    titles = [_fitted(", ".join(filter(None, [shorts[each.name], each.subject])), 26) for each in recordings]
    labels, longest = [_fitted(name, 20) for name in names], max(float(each.edges[-1]) for each in recordings) or 1
    left = 2 * _MARGIN + _LETTER * (max(map(len, titles)) + max(map(len, labels), default=0)) + 4
    scale, y = (_WIDTH - 2 * _MARGIN - left) / longest, float(_MARGIN)
    for title, each in zip(titles, recordings):
        yield _Text(_MARGIN, y + len(names) * _LANE / 2, title)
        for number, (label, values) in enumerate(zip(labels, each.values.T)):
            yield _Text(left - 4, y + _LANE / 2, label, "end")
            yield _Box(left, y + 0.5, each.edges[-1] * scale, _LANE - 1, _EMPTY)
            for where, colour, inset in ((np.isnan(values), _UNKNOWN, 3.5), (values > 0, palette.colour(number), 0.5)):
                for start, end in (each.stretches(where) * scale).tolist():
                    yield _Box(left + start, y + inset, max(end - start, 0.35), _LANE - 2 * inset, colour)
            y += _LANE
        y += _GAP
    unit, size = ("h", 3600) if longest > 3 * 3600 else ("min", 60) if longest > 180 else ("s", 1)
    yield _Box(left, y, longest * scale, 0.7, _INK)
    for tick in (tick for tick in charts.ticks(0, longest / size) if tick * size <= longest * 1.001):
        yield _Box(left + tick * size * scale - 0.35, y, 0.7, 4, _INK)
        yield _Text(left + tick * size * scale, y + 11, f"{tick:g}", "middle")
    yield _Text(left + longest * scale / 2, y + 24, f"Time ({unit})", "middle")
    if any(np.isnan(each.values).any() for each in recordings):
        yield _Box(left, y + 22, 14, 4, _UNKNOWN)
        yield _Text(left + 18, y + 24, "not observed")


def _fitted(text: str, most: int) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _svg(shapes: Sequence[_Box | _Text], height: int) -> bytes:
    def element(shape: _Box | _Text) -> str:
        if isinstance(shape, _Box):
            return '<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}"/>'.format(*shape)
        x, y, text, anchor = shape
        return f'<text x="{x:.1f}" y="{y + 3:.1f}" text-anchor="{anchor}">{html.escape(text)}</text>'

    parts = [element(_Box(0, 0, _WIDTH, height, "white")), *map(element, shapes)]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" height="{height}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="{_FONT}" fill="{_INK}">'
    )
    return "\n".join([head, *parts, "</svg>\n"]).encode()


def _png(shapes: Sequence[_Box | _Text], height: int) -> bytes:
    image, font = Image.new("RGB", (_WIDTH * _SCALE, height * _SCALE), "white"), palette.font(_FONT * _SCALE)
    pen, encoded = ImageDraw.Draw(image), io.BytesIO()
    for shape in shapes:
        x, y = round(shape.x * _SCALE), round(shape.y * _SCALE)
        if isinstance(shape, _Box):
            right, bottom = (round(edge * _SCALE) - 1 for edge in (shape.x + shape.width, shape.y + shape.height))
            pen.rectangle((x, y, max(right, x), max(bottom, y)), shape.colour)
        else:
            pen.text((x, y), shape.text, _INK, font, {"start": "lm", "middle": "mm", "end": "rm"}[shape.anchor])
    image.save(encoded, "PNG", dpi=(100 * _SCALE, 100 * _SCALE))
    return encoded.getvalue()
