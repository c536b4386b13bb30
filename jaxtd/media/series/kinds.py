"""What each column of a table holds, by its name and its first cells."""

import functools
import re
from typing import NamedTuple

from jaxtd.media import keypoints
from jaxtd.media.series.header import Header
from jaxtd.media.series.naming import ANIMALS

# Such a column may have words anywhere, so it is not read. `data.label_channels` finds the labels among the others.
LABEL_WORDS = ("label", "labels", "class", "target", "activity", "behavior", "behaviour", "gesture", "annotation")
_LABEL = re.compile(rf"(.* )?({'|'.join(LABEL_WORDS)}|subject)( ?id)?")
_NUMBERING = "( ?(id|idx|index|number|num|no|nr|count|counter))?"
FRAME = re.compile(f"(video )?frames?{_NUMBERING}|fnum")
_COUNTER = re.compile(f"|unnamed 0|{FRAME.pattern}|index|idx|id|(sample|packet){_NUMBERING}")
_PICTURE = re.compile(rf"|unnamed 0|{FRAME.pattern}|(frame|image|img|picture|file) ?(file)? ?(name|path)?")
PICTURES_NAME = re.compile(r"(?i)(?P<stem>(?:.*\D)?)(?P<number>\d{1,7})(?P<suffix>\.(?:png|jpe?g|tiff?|bmp))?")
TRACK = re.compile(r"(inst\d+ )?track")
POINT = re.compile(f"(node|key ?point|landmark|body ?part|joint|marker|point)s?( ?name|{_NUMBERING})")
_ANIMAL = f"{ANIMALS}|tracker|individuals|identity|instance|object|hand"  # The last also name parts and things.
WHO = re.compile(f"id|handedness|{TRACK.pattern}|({_ANIMAL}|sensor|device|tag)( ?name| ?type|{_NUMBERING})")
_UNUSED = re.compile(r"(inst\d+ |track \d+ )?(instance |track |tracking )?score|video( (id|idx|path))?")
_RATE = re.compile(r"(fps|fs|(frame|sampl(e|ing)) ?(rate|freq(uency)?))( hz| fps)?")
_TIME = "t|ts|time(stamp)?s?|stamp|date(time)?|epoch|unix(time)?|clock|elapsed(time)?|zeit|temps|tiempo|tempo|tijd"
UNITS = {  # in seconds
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|millisec(ond)?s?": 1e-3,
    "us|µs|μs|usecs?|micros|microsec(ond)?s?": 1e-6,
    "ns|nsecs?|nanos|nanosec(ond)?s?": 1e-9,
    "min|mins|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
}
_CLOCK = re.compile(rf"(({_TIME}|utc|seconds|in)\b ?)+({'|'.join(UNITS)})?|(time(stamp)?)({'|'.join(UNITS)})")
_MAY_BE_CLOCK = re.compile(rf"(.* )?({_TIME}|utc)( .*)?|.*timestamp.*|{'|'.join(UNITS)}")
ALSO_READINGS = ("h", "hr", "min", "s")  # These name units of time, but also a height, a heart rate and so on.
DATE = re.compile("date|datum|day|fecha")
_SINCE_1970 = re.compile(r"[12]\d{9}(\d{3}){0,3}([.,]\d+)?")
_COMPACT_DATE = re.compile(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d(\.?\d+)?")


class Kinds(NamedTuple):
    """The places of the columns."""

    readings: list[int]
    counters: list[int]  # of frames or rows
    pictures: list[int]  # These are among the counters, and have names such as frame_0050.png.
    clocks: list[int]  # in numbers, and named as nothing but a clock is
    may_be_clocks: list[int]  # These are among the readings, until their cells show more.
    dates: list[int]  # or times, in text
    words: list[int]  # that say of which animal or keypoint a row is
    rates: list[int]
    unused: list[int]  # a tracker's scores of whole animals
    ignored: list[int]  # of labels, or other words

    @property
    def numbers(self) -> list[int]:
        """All that are parsed as such."""
        return sorted({*self.readings, *self.counters, *self.clocks, *self.rates, *self.unused} - {*self.pictures})


@functools.lru_cache(1 << 14)  # Thousands of files have the same columns.
def key(name: str) -> str:
    """Its words in lower case, parted by spaces."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def of(header: Header) -> Kinds:
    kinds = Kinds(*([] for _ in Kinds._fields))
    tracked = {place for parts in keypoints.columns_of(header.names).values() for place in parts.values()}
    keys = list(map(key, header.names))
    has_places = bool(tracked) or "x" in keys
    for place, name in enumerate(keys):
        if place in tracked:
            kinds.readings.append(place)
        elif not name and not header.cells[place]:
            continue  # Each row ends with a delimiter.
        elif _PICTURE.fullmatch(name) and _are_numbered_pictures(header.cells[place]):
            kinds.pictures.append(place)
        elif header.holds_dates_or_times(place) or all(map(_COMPACT_DATE.fullmatch, header.cells[place] or [""])):
            is_clock = _MAY_BE_CLOCK.fullmatch(name) or not re.search("[a-z]{4}", header.cells[place][0])
            (kinds.dates if is_clock else kinds.ignored).append(place)
        elif (WHO.fullmatch(name) or POINT.fullmatch(name)) and _holds_names(header, place, has_places):
            kinds.words.append(place)
        elif _LABEL.fullmatch(name):
            kinds.ignored.append(place)
        elif not header.holds_numbers(place):
            (kinds.words if _take_turns(header.cells[place]) else kinds.ignored).append(place)
        elif _COUNTER.fullmatch(name):
            (kinds.counters if name or not place else kinds.ignored).append(place)
        elif _CLOCK.fullmatch(name) and header.names[place] != "T":  # That is as often a temperature.
            kinds.clocks.append(place)
        elif _RATE.fullmatch(name) and len(set(header.cells[place])) == 1:
            kinds.rates.append(place)
        elif tracked and _UNUSED.fullmatch(name):
            kinds.unused.append(place)
        else:
            is_first = not (kinds.readings or kinds.clocks or kinds.dates)
            is_axis = "x" in name and name.replace("x", "y") in keys
            if _MAY_BE_CLOCK.fullmatch(name) or (is_first and not is_axis) or _may_be_times(header, place):
                kinds.may_be_clocks.append(place)
            kinds.readings.append(place)
    if any(FRAME.fullmatch(keys[place]) for place in kinds.counters):  # The numbers themselves are surer.
        return kinds._replace(pictures=[], ignored=kinds.ignored + kinds.pictures)
    return kinds._replace(counters=kinds.pictures + kinds.counters)


def _are_numbered_pictures(cells: list[str]) -> bool:
    names = [each for each in map(PICTURES_NAME.fullmatch, cells) if each]
    if len(names) < len(cells) or len({each["stem"] for each in names}) != 1 or len(set(cells)) < 2:
        return False
    return bool(names[0]["suffix"]) or "frame" in names[0]["stem"].lower()


def counter_names(header: Header, kinds: Kinds) -> dict[int, str]:
    return {place: "frame" if place in kinds.pictures else key(header.names[place]) for place in kinds.counters}


def _holds_names(header: Header, place: int, has_places: bool) -> bool:
    """A column of numbers that is named sensor or hand may hold readings, and one named id may count the rows."""
    cells = header.cells[place]
    if not (cells and header.holds_numbers(place)):
        return True
    are_few = len(set(cells)) < len(cells) or len(cells) < 50
    is_id = has_places or key(header.names[place]).endswith(("id", "subject"))
    return are_few and is_id and all(cell.removesuffix(".0").lstrip("-").isdecimal() for cell in cells)


def _may_be_times(header: Header, place: int) -> bool:
    """By a unit, as in uptime_ms, or by numbers as large as the seconds since 1970."""
    last = key(header.names[place]).rpartition(" ")[2]
    has_unit = last not in ALSO_READINGS and unit_named(last) is not None
    return has_unit or any(_SINCE_1970.fullmatch(cell) for cell in header.cells[place][:1])


def _take_turns(cells: list[str]) -> bool:
    """Whether a few words come round again and again, as the names of animals or sensors that share a table do."""
    count = len(set(cells))
    stretches = [set(cells[first : first + 2 * count]) for first in range(len(cells) - 2 * count)]
    return count > 1 and len(stretches) >= 20 and all(len(words) == count for words in stretches)


def is_named_like_a_clock(name: str) -> bool:
    return bool(_MAY_BE_CLOCK.fullmatch(key(name)))


@functools.lru_cache(1 << 14)
def unit_named(word: str) -> float | None:
    return next((unit for names, unit in UNITS.items() if re.fullmatch(f"(time(stamp)?)?({names})", word)), None)
