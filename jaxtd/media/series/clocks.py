"""When each row of a table was measured, by its clock, its frames' numbers or its rate."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtd.media.series import kinds
from jaxtd.media.series.dates import DAY, unwrapped
from jaxtd.media.series.record import Clock
from jaxtd.media.series.table import Table

_RISING = 0.9  # of a clock's steps, at least. The others are faults
_SLOWEST_TICK = 5  # times the usual number of rows that share a time
_SHORTEST_STEP = 2e-5  # seconds
_LONGEST_GAP = 10_000_000  # readings
_SINCE_1970 = 1.2e9, 2.2e9  # seconds, from 2008 to 2039
_RATE_IN_TITLE = re.compile(
    r"(?i)(?:\b(?:sampl(?:e|ing)[ _]?(?:rate|freq\w*)|sampled at|frame[ _]?rate|fps|fs)\b[\s\"':=,;]*"
    r"(?:[(\[]?(?:hz|fps)[)\]]?[\s\"':=,;]*)?|ActiGraph.* at )(\d+(?:\.\d+)?)\s*(k?)"
)


class Ticks(NamedTuple):
    """A column that rises from row to row."""

    column: int
    values: np.ndarray
    unit: float | None  # in seconds
    finer: tuple[int, ...] = ()  # the columns that were added to it, such as the minutes and seconds of hours


class RowTimes(NamedTuple):
    frames: np.ndarray  # of each row
    clock: Clock | None
    columns: set[int]  # that are clocks, and so no readings
    notes: list[str]


def of(table: Table, is_tracked: bool, is_by_animal: bool) -> RowTimes:
    """`is_by_animal`: a frame may have several rows, in any order."""
    clocks = list(_clocks(table))
    ticks = max(clocks, key=lambda each: (each.unit is not None, np.sum(np.diff(each.values) > 0)), default=None)
    frames = counted(table, is_tracked, has_clock=ticks is not None)
    if frames is not None and not is_by_animal:
        _check_rising(table, frames, "frame", least=1)
    columns = {column for each in clocks for column in (each.column, *each.finer)}
    notes = []
    if ticks:
        name = table.header.names[ticks.column]
        frames, stamps = _by_frame(table, ticks, frames, is_by_animal)
        if ticks.column in table.kinds.may_be_clocks and not kinds.is_named_like_a_clock(name):
            notes.append(f"the column {name} rises evenly, so it is taken for a clock, and the model does not see it")
        if ticks.unit:
            clock = Clock((stamps - stamps[0]) * ticks.unit, float(stamps[0] * ticks.unit), ticks.column)
            return RowTimes(frames, clock, columns, notes)
        steps = np.diff(stamps)
        if not (steps == 1).all():
            notes.append(
                f"its {name} may be in seconds or milliseconds, so data.rate gives the rate; to use its own, name that "
                "column time_s, time_ms or time_ns"
            )
        if frames[0] == 0 and _are_even(steps):  # It still shows where rows were lost.
            frames = np.append(0, np.rint(steps / np.median(steps)).clip(1).cumsum()).astype(int)[frames]
    frames = np.arange(len(table.lines)) if frames is None else frames
    rate = _stated_rate(table) if len(frames) else None
    return RowTimes(frames, Clock(np.arange(frames.max() + 1) / rate, 0, -1) if rate else None, columns, notes)


def counted(table: Table, is_tracked: bool, has_clock: bool = False) -> np.ndarray | None:
    """Each row's frame, from 0, if a column numbers them."""
    names = kinds.counter_names(table.header, table.kinds)
    place = next((place for place, name in names.items() if kinds.FRAME.fullmatch(name)), next(iter(names), None))
    if place is None or not len(numbers := table.exact[place]):
        return None
    is_of_frames = bool(kinds.FRAME.fullmatch(names[place]))
    if has_clock and not (is_tracked and is_of_frames):
        return None
    is_whole = (numbers >= 0) & (numbers < 2**40) & (numbers == np.rint(numbers))
    if not (is_of_frames or table.header.is_trackers):
        steps = np.diff(numbers)
        # It may count something else, or begin again, as a radio's packets do.
        if not (is_whole.all() and (steps > 0).all() and 2 * np.count_nonzero(steps == 1) >= len(steps)):
            return None
    elif not is_whole.all():
        raise table.fault(int(is_whole.argmin()), "has no frame's number; fill it in, or remove the row")
    first = numbers.min()
    if table.header.is_trackers or names[place] == "frame idx":
        return numbers.astype(int)
    # R, MATLAB and spreadsheets count from 1, and a sensor's counter from anywhere.
    is_videos = first > 1 and (is_of_frames or is_tracked)
    return (numbers if is_videos else numbers - first).astype(int)


def _clocks(table: Table) -> Iterator[Ticks]:
    header = table.header
    for place, seconds in table.dates.items():
        if np.nanmax(seconds) > np.nanmin(seconds):
            yield Ticks(place, seconds, 1.0)
    places = [*table.kinds.clocks, *table.kinds.may_be_clocks]
    if whole := _of_parts(table, places):
        yield whole
        places = [place for place in places if place not in (whole.column, *whole.finer)]
    for place in places:
        values = table.exact[place]
        known = values[np.isfinite(values)]
        name = header.names[place]
        if place in table.kinds.clocks:
            is_clock = len(np.unique(known)) > 1
        elif len(table.kinds.readings) == 1 or not _runs_on(known):
            is_clock = False
        elif kinds.is_named_like_a_clock(name):
            is_clock = kinds.key(name) not in kinds.ALSO_READINGS or bool(np.median(np.diff(known)) > 0)
        else:
            is_clock = len(values) >= 20 and _are_even(np.diff(values))
        if is_clock:
            yield Ticks(place, values, _unit(f"{name} {header.units[place]}", values))


def _of_parts(table: Table, places: list[int]) -> Ticks | None:
    """A clock in several columns, such as hour, minute and second, or sec and nanosec."""
    named = {kinds.unit_named(kinds.key(table.header.names[place])): place for place in places}
    units = sorted(filter(None, named), reverse=True)
    parts = [table.exact[named[unit]] * unit for unit in units]
    if len(parts) < 2 or any((part >= coarser).any() for coarser, part in zip(units, parts[1:])):
        return None
    seconds = unwrapped(np.sum(parts, 0))
    first, *finer = (named[unit] for unit in units)
    return Ticks(first, seconds, 1.0, tuple(finer)) if _runs_on(seconds[np.isfinite(seconds)]) else None


def _runs_on(values: np.ndarray) -> bool:
    """But for a few faults. The time since a reward begins again and again, and the time spent moving often stands."""
    steps = np.diff(values)
    rising = int(np.sum(steps > 0))
    falling = int(np.sum(steps < 0))
    if rising <= max(falling, 1) or rising + 1 < _RISING * (rising + falling):
        return False
    # After a stray value, such as 0, a clock goes on where it was. After a restart it does not.
    restarts = np.sum((steps[:-1] < 0) & (values[:-2] - values[2:] > (values[:-2] - values.min()) / 2))
    rows_of_ticks = np.diff(np.flatnonzero(steps), prepend=-1, append=len(steps))
    standing = rows_of_ticks[rows_of_ticks > _SLOWEST_TICK * np.median(rows_of_ticks)].sum()
    return bool(restarts < 2 and standing <= (1 - _RISING) * len(values))


def _are_even(steps: np.ndarray) -> bool:
    """But for a few gaps."""
    usual = np.nanmedian(steps) if len(steps) else 0
    return bool(usual > 0 and np.mean(np.abs(steps / usual - 1) < 0.25) >= _RISING)


def _unit(name: str, values: np.ndarray) -> float | None:
    """What the name says, or what the values can only mean."""
    usual = float(np.nanmedian(values))
    steps = np.diff(values)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0
    since_1970 = [unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if _SINCE_1970[0] < usual * unit < _SINCE_1970[1]]
    if named := next(filter(None, map(kinds.unit_named, reversed(kinds.key(name).split()))), None):
        return named
    # A count since the device was switched on may be as large, but its steps would then be far too long.
    if since_1970 and (since_1970[0] == 1 or step * since_1970[0] <= 2):
        return since_1970[0]
    # Spreadsheets and MATLAB count days. A fast logger's seconds since it was switched on may be as many.
    are_whole_seconds = step < 9e-4 and abs(step * DAY - round(step * DAY)) < 0.02
    if 20_000 < usual < 1e6 and (step <= _SHORTEST_STEP or are_whole_seconds or re.match("(?i)dat[eu]", name)):
        return DAY
    return 1.0 if _SHORTEST_STEP < step < 1 else None


def _by_frame(
    table: Table, ticks: Ticks, frames: np.ndarray | None, is_by_animal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's frame, and what the clock shows at each frame from 0."""
    values = ticks.values
    if not (is_known := np.isfinite(values)).all():
        raise table.fault(int(is_known.argmin()), "has no time; fill it in, or remove the row")
    if not is_by_animal:
        _check_rising(table, values, "time", least=0)
    if frames is None and is_by_animal:
        return np.unique(values, return_inverse=True)[::-1]
    frames = np.arange(len(values)) if frames is None else frames
    numbers, firsts = np.unique(frames, return_index=True)
    stamps = _spread(values[firsts])
    steps = np.diff(stamps) / np.diff(numbers)
    usual = float(np.median(steps)) if len(steps) else 0
    if len(steps) and (steps.min() < 0 or steps.max() > _LONGEST_GAP * usual):
        row = firsts[1 + (steps.argmin() if steps.min() < 0 else steps.argmax())]
        raise table.fault(int(row), "has a time that is far from that of the frame before; correct it")
    if numbers[-1] + 1 == len(numbers) or numbers[-1] > len(numbers) + _LONGEST_GAP:
        return frames, stamps
    # Frames without a row lie between those that have one, or before the first at the usual rate.
    every = np.arange(numbers[-1] + 1)
    return frames, np.interp(every, numbers, stamps) + usual * (every - numbers[0]).clip(max=0)


def _spread(stamps: np.ndarray) -> np.ndarray:
    """Where a clock is coarser than the readings, those that share a time are spread over it."""
    distinct, firsts, counts = np.unique(stamps, return_index=True, return_counts=True)
    if len(distinct) < 2 or np.median(np.diff(stamps)) > 0:
        return stamps
    slots = np.maximum(counts, np.median(counts[1:-1]) if len(counts) > 2 else counts.max())
    ranks = np.arange(len(stamps)) - firsts.repeat(counts) + 0.0
    ranks[: counts[0]] += slots[0] - counts[0]  # The first reading came part of the way through its tick.
    lengths = np.minimum(np.diff(distinct, append=np.inf), np.median(np.diff(distinct)))
    return stamps + ranks * (lengths / slots).repeat(counts)


def _check_rising(table: Table, values: np.ndarray, what: str, least: int) -> None:
    if len(wrong := np.flatnonzero(np.diff(values) < least)):
        row = int(wrong[0]) + 1
        if values[row] == values[row - 1]:
            raise table.fault(row, f"has the same {what} as the row before; remove it, or add a column track")
        raise table.fault(row, f"has an earlier {what} than the row before, so its {what}s do not rise; sort the rows")


def _stated_rate(table: Table) -> float | None:
    header = table.header
    stated = [header.cells[place][0].replace(",", ".") for place in table.kinds.rates]
    stated += [match[1] + "e3" * bool(match[2]) for match in map(_RATE_IN_TITLE.search, header.titles) if match]
    if len(header.titles) == 2 and not any(re.search("[a-zA-Z]", title) for title in header.titles):
        stated += re.findall(r"^\d+\.0+", header.titles[1])  # Empatica's
    return next((rate for rate in map(float, stated) if 0 < rate < np.inf), None)
