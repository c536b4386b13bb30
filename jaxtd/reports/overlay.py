"""A recording as H.264, with a caption and a moving timeline on top, where a player's controls do not hide them."""

import functools
import itertools
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from jaxtyping import Bool
from PIL import Image, ImageColor, ImageDraw

from jaxtd.annotations.targets import FrameTimes
from jaxtd.config.schema import DataConfig
from jaxtd.data.sampling import ASSUMED_RATE, Sampler
from jaxtd.media import beside, focal, levels
from jaxtd.media.crops import Cropped
from jaxtd.media.spans import subject_of
from jaxtd.media.timeline import Media, Timeline
from jaxtd.reports import drawing, fonts, skeletons
from jaxtd.runtime.terminal import printable
from jaxtd.tasks.results import NOT_MEASURED, ScoredClip
from jaxtd.tasks.task import Task

LEAST_WIDTH = 320
SMALL_WIDTH = 480  # of tracks, and of the videos in a page
SECONDS_SHOWN = 20
QUALITY = {"crf": "21", "preset": "veryfast"}
_TICK = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg converts by these colours, and a player would guess others for a large picture.
_DARK = (24, 24, 24)
_LANE = (58, 58, 58)
_HATCH = (170, 170, 170)


class Lane(NamedTuple):
    title: str
    present: Bool[np.ndarray, "rows labels"]
    is_unknown: Bool[np.ndarray, " rows"] | None = None  # These rows are hatched.


class Overlay(NamedTuple):
    """What is said of a recording. A row holds from its frame until the next row's."""

    frames: np.ndarray
    labels: Sequence[str]
    lanes: Sequence[Lane]
    caption: Callable[[int], str]  # of a row
    tags: Callable[[int], skeletons.Tags] = lambda row: {}


def of_rows(task: Task, frames: np.ndarray, rows: np.ndarray, title: str = "") -> Overlay:
    """`rows` are the task's predictions, each from one of `frames` on. They are NaN where nothing was measured."""
    is_unknown = np.isnan(rows[:, 0])
    if not task.labels:
        return Overlay(frames, [], [], lambda row: task.prediction(rows[row]).in_words())
    present = task.present(rows, [ScoredClip("", FrameTimes(frames, None))])
    present[is_unknown] = False

    def caption(row: int) -> str:
        if is_unknown[row]:
            return NOT_MEASURED
        return ", ".join(f"{task.names[k]} {rows[row, k]:.0%}" for k in np.flatnonzero(present[row])) or "no label"

    lane = Lane(title, present[:, task.labels], is_unknown)
    return Overlay(frames, task.label_names, [lane], caption)


def of_animals(said_of: Mapping[str, Overlay]) -> Overlay:
    """By the animals of one recording. Each gets a lane, and its answer beside it."""

    def tags(row: int) -> dict[str, str]:
        return {subject: f"{subject}: {own.caption(row)}" for subject, own in said_of.items()}

    first, *_ = said_of.values()
    lanes = [lane for own in said_of.values() for lane in own.lanes]
    return first._replace(lanes=lanes, caption=lambda row: "   ".join(tags(row).values()), tags=tags)


def write(
    file: BinaryIO,
    media: Media,
    data: DataConfig,
    said: Overlay,
    part: slice | np.ndarray = slice(None),
    widest: int = 4096,
) -> None:
    """The frames `part`, at their own times."""
    timeline = Sampler(data).timeline(media)
    counted = np.arange(len(timeline.keys)) / (data.own_rate or ASSUMED_RATE)
    times = counted if timeline.times is None else timeline.times
    positions = np.arange(len(times))[part]
    step = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
    pictures = _pictures(media, timeline, positions, data, said)
    with closing(pictures), av.open(file, "w", "mp4") as container:
        container.metadata["comment"] = beside.DRAWN
        rate = Fraction(1 / (step or 1)).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, QUALITY)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        scaler = VideoReformatter()
        converter = VideoReformatter()
        last = -1
        codec.pix_fmt = "yuv420p"
        codec.time_base = _TICK
        codec.colorspace = _BT601
        codec.thread_type = "AUTO"
        for position, picture in zip(positions.tolist(), pictures):
            if position == positions[0]:
                width = 2 * (min(max(picture.shape[1], LEAST_WIDTH), widest) // 2)
                height = 2 * max(round(picture.shape[0] * width / picture.shape[1] / 2), 1)
                panel = _Panel(said, times[said.frames], float(times[-1]) + step, width)
                canvas = np.empty((height + panel.height, width, 3), np.uint8)
                codec.height, codec.width = canvas.shape[:2]
            if picture.shape[:2] != (height, width):
                picture = scaler.reformat(_frame(picture), width, height, threads=1).to_ndarray()
            canvas[panel.height :] = picture
            panel.draw(canvas[: panel.height], float(times[position]))
            frame = converter.reformat(_frame(canvas), format="yuv420p", threads=1)
            last = max(round((times[position] - times[positions[0]]) / _TICK), last + 1)
            frame.pts = last
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _frame(pixels: np.ndarray) -> av.VideoFrame:
    return av.VideoFrame.from_numpy_buffer(np.require(pixels, requirements=["C", "W"]), "rgb24")


def _pictures(
    media: Media, timeline: Timeline, positions: np.ndarray, data: DataConfig, said: Overlay
) -> Generator[np.ndarray, None, None]:
    if timeline.channels:
        tags = map(said.tags, (said.frames.searchsorted(positions, "right") - 1).clip(0))
        own = itertools.repeat({focal.SUBJECT: subject}) if (subject := subject_of(media)) else tags
        yield from skeletons.pictures(media, timeline, positions, SMALL_WIDTH, own)
        return
    media = Cropped(media, data.crop) if data.crop and not timeline.is_cropped else media
    yield from levels.decoded(media, timeline.select(positions), data.range if timeline.deep else None)


class _Panel:
    """The caption, the lanes with the present in their middle, and the labels' key."""

    def __init__(self, said: Overlay, starts: np.ndarray, end: float, width: int) -> None:
        self._said = said
        self._starts = starts
        self._end = end
        self._width = width
        line = 2 * max(width // 60, 10)
        self._line = line
        self._font = functools.partial(fonts.for_pillow, 0.7 * line)
        self._caption = functools.lru_cache(512)(self._text)
        self._left = max(
            (round(self._font(lane.title).getlength(lane.title)) + line for lane in said.lanes if lane.title), default=0
        )
        self._offsets = np.linspace(-0.5, 0.5, width - self._left) * min(SECONDS_SHOWN, 2 * end)
        self._colours = np.array(
            [*map(ImageColor.getrgb, map(drawing.colour, range(len(said.labels)))), _LANE, _DARK], np.uint8
        )
        self._numbers = [_numbers(lane.present) for lane in said.lanes]
        self._stripes = np.indices((line - 2, width - self._left)).sum(0) % (line // 2) < line // 8
        key = self._key() if said.lanes else np.zeros((0, width, 3), np.uint8)
        self._blank = np.concatenate([self._text(""), *(self._text(lane.title) for lane in said.lanes), key])
        self.height = len(self._blank)

    def draw(self, out: np.ndarray, now: float) -> None:
        line = self._line
        times = now + self._offsets
        out[:] = self._blank
        said = self._said.caption(max(int(self._starts.searchsorted(now + 1e-6)) - 1, 0))
        indent = 3 * line
        out[:line] = self._caption(f"{int(now) // 60}:{int(now) % 60:02}")
        out[:line, indent:] = self._caption(said)[:, :-indent]
        rows = (self._starts.searchsorted(times, "right") - 1).clip(0)
        is_outside = (times < 0) | (times > self._end)
        for place, (numbers, drawn) in enumerate(zip(self._numbers, self._said.lanes), 1):
            shown = np.where(is_outside[:, None], -1, numbers[rows]).T
            lane = out[place * line + 1 : (place + 1) * line - 1, self._left :]
            lane[:] = self._colours[shown][np.arange(len(lane)) * len(shown) // len(lane)]
            if drawn.is_unknown is not None:
                lane[self._stripes & drawn.is_unknown[rows] & ~is_outside] = _HATCH
        middle = self._left + len(times) // 2
        out[line : line * (1 + len(self._numbers)), middle - 1 : middle + 1] = 255

    def _text(self, text: str) -> np.ndarray:
        image = Image.new("RGB", (self._width, self._line), _DARK)
        text = printable(text)
        ImageDraw.Draw(image).text((self._line / 3, self._line / 2), text, "white", self._font(text), "lm")
        return np.asarray(image)

    def _key(self) -> np.ndarray:
        line = self._line
        x = 0.0
        y = 0
        places = []
        for label in map(printable, self._said.labels[:24]):
            length = self._font(label).getlength(label) + 1.5 * line
            if x and x + length > self._width:
                x = 0.0
                y += line
            places.append((x + line / 3, y + line / 2, label))
            x += length
        pen = ImageDraw.Draw(image := Image.new("RGB", (self._width, y + line), _DARK))
        for number, (x, middle, label) in enumerate(places):
            pen.rectangle((x, middle - line / 4, x + line / 2, middle + line / 4), drawing.colour(number))
            pen.text((x + 0.7 * line, middle), label, "white", self._font(label), "lm")
        return np.asarray(image)


def _numbers(present: np.ndarray) -> np.ndarray:
    """For each row, the colour of each strip of its lane. Labels get a strip each only if they overlap."""
    each = np.where(present, np.arange(present.shape[1], dtype=np.int16), np.int16(-2))
    return each if (present.sum(1) > 1).any() else each.max(1, keepdims=True, initial=-2)
