"""A picture of where labels lie: the frames around each label's edges, and each recording's timeline."""

import contextlib
import functools
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jaxtd.annotations.clips import Clip, as_recordings
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import BACKGROUND, LabelType
from jaxtd.data import examples
from jaxtd.data.examples import Labelled
from jaxtd.data.sampling import Sampler
from jaxtd.errors import BadClip, counted
from jaxtd.media import keypoints
from jaxtd.reports import drawing, fonts, lanes
from jaxtd.reports.drawing import short

MOST_LABELS = 24
MOST_RECORDINGS = 200
SPANS_SHOWN = 3  # of each label
_COLUMNS = ("before", "just before", "first frame", "middle", "last frame", "just after", "after")
_INSIDE = range(2, 5)
_AROUND_SECONDS = 0.5
_AROUND_FRAMES = 5  # where there are no times
# These are in pixels.
_MARGIN = 16
_LEFT = 250
_CELL = 132
_TILE = (120, 90)
_LINE = 18
_WIDTH = _LEFT + len(_COLUMNS) * _CELL + _MARGIN
_FAINT = "#666666"
_DPI = 128


class _Shown(NamedTuple):
    recording: Labelled
    first: int
    after: int


def draw(clips: Sequence[Clip], names: Sequence[str], label_type: LabelType, sampler: Sampler) -> Image.Image:
    """Numbers have no spans, so for those it shows where they are known."""
    every = as_recordings(clips)
    recordings = list(examples.by_frame(_worth_showing(every), names, label_type, sampler))
    labels = [(column, name) for column, name in enumerate(names) if name != BACKGROUND]
    shown = labels[:MOST_LABELS]
    present = [np.isfinite(each.values) if label_type.numbers else each.values > 0 for each in recordings]
    parts = [
        _title("Frames around each label. Those with a coloured border should show it, and the others should not.")
    ]
    parts.append(_column_names())
    for place, (column, name) in enumerate(shown):
        spans = [runs(where[:, column]) for where in present]
        events = [_Shown(each, *span) for each, own in zip(recordings, spans) for span in own.tolist()]
        chosen = np.linspace(0, len(events) - 1, min(len(events), SPANS_SHOWN)).round().astype(int)
        parts += [_strip(events[n], column, name, drawing.colour(place), label_type.numbers) for n in chosen]
    parts.append(_title("Each recording from start to end. Grey stretches are unknown, and pale ones have no label."))
    parts.append(_timelines(recordings, present, dict(shown)))
    for noun, count in (("more label", len(labels) - len(shown)), ("more recording", len(every) - len(recordings))):
        parts += [_title(f"Not shown: {counted(count, noun)}.")] if count else []
    picture = Image.new("RGB", (_WIDTH, sum(part.height for part in parts) + _MARGIN), "white")
    top = 0
    for part in parts:
        picture.paste(part, (0, top))
        top += part.height
    return picture


def encoded(picture: Image.Image, suffix: str) -> bytes:
    return drawing.encoded(picture, "JPEG" if suffix.lower() in (".jpg", ".jpeg") else "PNG", quality=88, subsampling=0)


def _worth_showing(clips: Sequence[Clip]) -> list[Clip]:
    """One with each label, and then others from all over the list."""
    first = {value.name: n for n, clip in reversed(list(enumerate(clips))) for value in clip.values if value.value}
    spread = np.linspace(0, len(clips) - 1, min(len(clips), MOST_RECORDINGS)).astype(int).tolist()
    return [clips[n] for n in sorted(list(dict.fromkeys([*first.values(), *spread]))[:MOST_RECORDINGS])]


def _band(height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    band = Image.new("RGB", (_WIDTH, height), "white")
    return band, ImageDraw.Draw(band)


def _write(
    pen: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: str = "black", size: int = 13, room: int = 0
) -> None:
    """Text that is wider than `room` loses its beginning, since files' names differ at their ends."""
    text = " ".join(text[-200:].split())
    font = fonts.for_pillow(size, text)
    while room and pen.textlength(text, font) > room:
        text = "..." + text[4:]
    pen.text(at, text, colour, font)


def _title(text: str) -> Image.Image:
    band, pen = _band(2 * _LINE + 8)
    _write(pen, (_MARGIN, _LINE), text, size=15)
    return band


def _column_names() -> Image.Image:
    band, pen = _band(_LINE)
    for place, name in enumerate(_COLUMNS):
        _write(pen, (_LEFT + place * _CELL + 4, 0), name, "black" if place in _INSIDE else _FAINT)
    return band


def _strip(event: _Shown, column: int, name: str, colour: str, is_number: bool) -> Image.Image:
    (media, timeline, frames, values), first, after = event
    away = max(2, round(_AROUND_SECONDS / timeline.interval)) if timeline.interval else _AROUND_FRAMES
    numbers = [first - away, first - 1, first, (first + after - 1) // 2, after - 1, after, after - 1 + away]
    wanted = sorted({number for number in numbers if 0 <= number < len(values)})
    tiles = {}
    with contextlib.suppress(BadClip):  # a frame that the model never sees may be damaged
        decoded: Iterable[np.ndarray] = media.frames(timeline.select(np.array(wanted)))
        if timeline.channels:
            decoded = keypoints.pictures(np.stack(list(decoded)), timeline.channels)
        for number, frame in zip(wanted, decoded):
            tiles[number] = ImageOps.contain(Image.fromarray(frame), _TILE)
    height = max((tile.height for tile in tiles.values()), default=0)
    band, pen = _band(max(height + _LINE + 14, 3 * _LINE))
    _write(pen, (_MARGIN, 4), name, colour, 15, _LEFT - 2 * _MARGIN)
    _write(pen, (_MARGIN, 6 + _LINE), short(media.name), _FAINT, room=_LEFT - 2 * _MARGIN)
    brightest = max((int(np.asarray(tile).max()) for tile in tiles.values()), default=0)
    for place, number in enumerate(numbers):
        if tile := tiles.get(number):
            left = _LEFT + place * _CELL + 4
            value = values[number, column]
            if np.isfinite(value) if is_number else value > 0:
                pen.rectangle((left - 4, 0, left + tile.width + 3, tile.height + 7), colour)
            band.paste(tile.point([min(255 * level // max(brightest, 32), 255) for level in range(256)] * 3), (left, 4))
            when = "" if frames.times is None else f", {frames.times[number]:.2f} s"
            caption = f"{number:,}: unknown" if np.isnan(value) else f"frame {number:,}{when}"
            _write(pen, (left, height + 9), caption, _FAINT, 11)
    return band


def _timelines(recordings: Sequence[Labelled], present: Sequence[np.ndarray], labels: Mapping[int, str]) -> Image.Image:
    """`labels` are those to show, by their columns."""
    if not recordings:
        return _title("No recording could be read.")
    is_timed = all(each.frames.times is not None for each in recordings)
    blocks = []
    for each, where in zip(recordings, present):
        edges = each.frames.edges(is_timed)
        labelled = [edges[runs(where[:, column])] for column in labels]
        unknown = [edges[runs(np.isnan(each.values[:, column]))] for column in labels]
        blocks.append(lanes.Block(short(each.media.name), edges[-1], labelled, unknown))
    paint = functools.partial(lanes.paint, blocks, list(labels.values()), is_timed=is_timed, width=_WIDTH / _DPI)
    return Image.open(io.BytesIO(drawing.picture(paint, ".png", _DPI)))
