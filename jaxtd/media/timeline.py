"""What every kind of clip offers: a timeline of its frames, and a way to decode them."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import files

MAX_PIXELS = 2**26  # of a frame: twice 8K video
ROWS_AT_ONCE = 1024  # of tracks


class Note(NamedTuple):
    """Something about a clip that is worth a warning, though the clip is usable."""

    text: str
    kind: str = ""  # if the text has the clip's own figures. One warning names all clips with a kind of note

    @classmethod
    def those_that_hold(cls, holds: Mapping[str, bool]) -> tuple["Note", ...]:
        return tuple(cls(text) for text in holds if holds[text])


def in_words(notes: Iterable[Note]) -> str:
    return "; ".join(note.text for note in notes)


@dataclass(frozen=True)
class Timeline:
    """Which frames a clip has, found without decoding them."""

    keys: np.ndarray  # what its media calls each frame, in order
    times: np.ndarray | None = None  # seconds from the first frame, for video
    clock: np.ndarray | None = None  # the same as a player shows them, where that includes pauses
    start: float = 0.0  # what a player's clock shows at the first frame, if the sound begins earlier
    notes: tuple[Note, ...] = ()
    deep: bool = False  # its values are not 8-bit, and `data.range` applies
    raw: bool = False  # asks for a deep clip's own values, in place of uint8
    scale: float | None = 1.0  # from an array's values to 0-255 without a range; None if they fit no usual one
    track: int = 0  # of a video
    aspect: float = 1.0  # a pixel's width over its height. Frames come with square pixels; 1 asks for them as stored
    by_count: bool = False  # the video's timestamps are unreliable: keys count frames, and there is no seeking
    key_frames: tuple[int, ...] = ()  # where decoding can then start
    forgiving: bool = False  # some of the video's packets may not decode, and have no key
    channels: tuple[str, ...] = ()  # of tracks or sensors, whose frames are rows of numbers and not pictures
    is_cropped: bool = False
    is_timed: bool = True  # false if `times` are only assumed, and so are told to nobody
    origin: float = 0.0  # what a sensor's own clock shows at the first frame, in seconds
    first_key: int = 0  # of tracks that begin later than their video. The frames before it are missing
    row_step: int = 0  # the usual frames from a row to the next, of tracks whose file has no row for some frames
    layout: str = ""  # of a file of tracks: see `series.layouts`
    rows_at_once: int = 0  # asks for tracks in blocks of that many frames, and not one by one

    @property
    def note(self) -> str:
        return in_words(self.notes)

    def at_rate(self, rate: float | None, is_timed: bool = True) -> "Timeline":
        """With times at `rate`, if it has none of its own."""
        if self.times is not None or not rate:
            return self
        return dataclasses.replace(self, times=np.arange(len(self.keys)) / rate, is_timed=is_timed)

    def select(self, positions: np.ndarray) -> "Timeline":
        return dataclasses.replace(self, keys=self.keys[positions], times=None, clock=None)

    def rows(self, rows_at: Callable[[np.ndarray], np.ndarray]) -> Generator[np.ndarray, None, None]:
        """The frames of tracks as they are asked for, given a way to read those of some keys."""
        for first in range(0, len(self.keys), step := self.rows_at_once or ROWS_AT_ONCE):
            block = rows_at(self.keys[first : first + step])
            yield from [block] if self.rows_at_once else block

    @property
    def tracked(self) -> "Timeline":
        """From where its tracks begin. One answer for a whole clip rests on this part."""
        first = int(self.keys.searchsorted(self.first_key)) if self.first_key else 0
        if not 0 < first < len(self.keys):
            return self
        times = None if self.times is None else self.times[first:] - self.times[first]
        return dataclasses.replace(self, keys=self.keys[first:], times=times, clock=None)

    @property
    def shown(self) -> np.ndarray | None:
        """The times that users give and are told."""
        return None if not self.is_timed else self.times if self.clock is None else self.clock

    @functools.cached_property
    def interval(self) -> float:
        """The usual time from a frame to the next."""
        if self.times is None or len(self.times) < 2:
            return 0.0
        steps = np.sort(np.diff(self.times))  # For a short clip, `np.median` would take ten times as long.
        return float(steps[len(steps) // 2] + steps[(len(steps) - 1) // 2]) / 2

    @property
    def seconds(self) -> float | None:
        return None if self.times is None else float(self.times[-1]) + self.interval

    @property
    def duration(self) -> "Duration":
        shown = self.shown
        return Duration(len(self.keys), None if shown is None else float(shown[-1]) + self.interval, self.start)


class Duration(NamedTuple):
    """How far labels may reach."""

    frames: int = 0
    seconds: float | None = None  # with any pauses
    start: float = 0.0  # see Timeline


class Source(NamedTuple):
    """The files that a clip is read from, if any, and which part of them it is."""

    paths: Sequence[str]
    part: str = ""


class Media(Protocol):
    """A clip's frames. Every method raises `BadClip` if they cannot be had."""

    @property
    def name(self) -> str: ...

    def source(self) -> Source: ...

    def stamp(self) -> str | None:
        """Changes when the content may have; None for what is not on disk, and so not cached."""

    def digest(self) -> str:
        """Equal for copies of the same content."""

    def timeline(self) -> Timeline: ...

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        """Upright uint8 `[height, width, 3]` RGB frames, one for each key. Keys are distinct and in order.

        With `wanted.raw`, deep frames keep their type, and grey ones may have one channel. A frame of tracks is
        float32 `[channels]`, with NaN for what is missing, and their keys may repeat.
        """


@dataclass(frozen=True, slots=True)
class OneFile:
    """Media that is all of one file, whose path is its name."""

    name: str

    def source(self) -> Source:
        return Source((self.name,))

    def stamp(self) -> str:
        return files.stamp(self.name, self.name)

    def digest(self) -> str:
        return files.digest(self.name, self.name)


def all_rows(media: Media, wanted: Timeline) -> np.ndarray:
    """Of tracks, as `[frames, channels]`."""
    return np.concatenate(list(media.frames(dataclasses.replace(wanted, rows_at_once=ROWS_AT_ONCE))))


def shown_size(media: Media, timeline: Timeline) -> tuple[int, int]:
    """The height and width of the first frame, as a player shows it."""
    first = dataclasses.replace(timeline.select(np.array([0])), raw=timeline.deep)
    with contextlib.closing(media.frames(first)) as frames:
        return next(frames).shape[:2]


def leeway(frames: int) -> float:
    """Programs disagree by a few frames on a video's length."""
    return max(5, frames / 100)


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], name


def check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise BadClip(name, f"its {width}x{height} frames are past the limit of {MAX_PIXELS:,} pixels; scale it down")
