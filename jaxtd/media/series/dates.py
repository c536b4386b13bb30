"""Dates and times of day in text, as seconds."""

import contextlib
import datetime
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

DAY = 86400
_HOUR = 3600
_WRAP = 0.9  # A clock that falls by this share of its round has begun the next.
# Names of files cannot have colons, so clocks that were made for those part their digits otherwise, or not at all.
_WITHOUT_COLONS = {
    r"^(20\d{6})[T_ ]?(\d\d)(\d\d)(\d\d)[._]?(\d*)": r"\1 \2:\3:\4.\5",
    r"(\d)[T_ ](\d\d)[-._h](\d\d)[-._m](\d\d)s?([-._](\d+))?$": r"\1 \2:\3:\4.\6",
}
_PARTS = (
    r"(?i)^(?P<before>.*?)[\sT_,]*(?P<first>\d+):(?P<second>\d\d)(?::(?P<third>\d\d))?(?:[.,:](?P<fraction>\d*))?\s*"
    r"(?:(?P<half>[ap])\.?m\b\.?)?\s*(?:Z|UTC|GMT)?(?:(?P<zone>[-+]\d\d):?(?P<minutes>\d\d)?)?(?P<after>.*)$"
)


class Dates:
    """Gathers the cells of some columns. A day's date is parsed once, however many rows have it."""

    def __init__(self, columns: Sequence[int], named_date: Collection[int]) -> None:
        self._named_date = named_date
        self._times: dict[int, list[np.ndarray]] = {place: [] for place in columns}
        self._may_be_hours = dict.fromkeys(columns, True)  # Every time is two whole numbers, as 22:05 is.
        self._codes: dict[int, list[np.ndarray]] = {place: [] for place in columns}
        self._dates: dict[int, dict[str, int]] = {place: {} for place in columns}

    def add(self, texts: Mapping[int, "pd.Series"]) -> None:
        for place, known in self._dates.items():
            cells = texts[place]
            dates, times = _parted(cells)
            self._may_be_hours[place] &= bool(cells.str.fullmatch(r"(([01]?\d|2[0-3]):\d\d)?").all())
            codes, distinct = dates.factorize()
            self._codes[place].append(np.array([known.setdefault(date, len(known)) for date in distinct])[codes])
            self._times[place].append(times)

    def seconds(self) -> dict[int, np.ndarray]:
        """For each column with times, which are NaN where a cell has none. It may take another's dates."""
        times = {place: np.concatenate(parts) for place, parts in self._times.items() if parts}
        days = {
            place: _midnights(list(self._dates[place]))[np.concatenate(self._codes[place])]
            for place in times
            if any(self._dates[place])
        }
        timed = {place: own for place, own in times.items() if np.isfinite(own).mean() > 0.5}
        alone = next((own for place, own in days.items() if place not in timed and np.isfinite(own).all()), None)
        if not timed:
            return {place: own for place, own in days.items() if (np.diff(own) > 0).all()}
        seconds = {}
        for place, own in timed.items():
            # Such times are hours and minutes if they have a date, or begin again after 23:59.
            has_date = alone is not None or any(other != place for other in self._named_date)
            if self._may_be_hours[place] and (has_date or (np.diff(60 * own) < -_WRAP * DAY).any()):
                own = 60 * own
            if place in days and np.isfinite(days[place]).mean() > 0.5:
                # A spreadsheet writes midnight as the date alone.
                seconds[place] = days[place] + np.nan_to_num(own)
            else:
                seconds[place] = unwrapped(own) if alone is None else alone + own
        return seconds


def _parted(cells: "pd.Series") -> tuple["pd.Series", np.ndarray]:
    """Each cell's date, and its seconds since that day began."""
    import pandas as pd
    import pyarrow as pa

    cells = cells.astype(pd.ArrowDtype(pa.string()))
    for pattern, spelling in _WITHOUT_COLONS.items():
        cells = cells.str.replace(pattern, spelling, regex=True)
    parts = cells.str.extract(_PARTS)
    dates = (parts["before"] + " " + parts["after"]).str.strip().fillna(cells)
    parts = parts.fillna("")

    def number(texts: pd.Series) -> np.ndarray:
        return texts.where(texts != "").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)

    first, second, third = (number(parts[name]) for name in ("first", "second", "third"))
    half = parts["half"].str.lower()
    first = np.where(half == "", first, first % 12 + 12 * (half == "p").to_numpy(bool))
    # Two numbers are minutes and seconds, unless they come with a date.
    is_short = np.isnan(third) & ((dates == "") & (half == "")).to_numpy(bool)
    whole = np.where(is_short, 60 * first + second, _HOUR * first + 60 * second + np.nan_to_num(third))
    zone = np.nan_to_num(number(parts["zone"].str.lstrip("+")))
    ahead = _HOUR * zone + np.copysign(60 * np.nan_to_num(number(parts["minutes"])), zone)
    return dates, whole + number("0." + parts["fraction"] + "0") - ahead


def _midnights(dates: list[str]) -> np.ndarray:
    """Of the ways to read 05/03/24, the one in which the days lie closest together."""
    import pandas as pd
    from dateutil import parser

    def midnight(date: str, first: str) -> float:
        with contextlib.suppress(ValueError, OverflowError):
            if date.endswith(("day", "days")) and date[0].isdecimal():
                return pd.Timedelta(date).total_seconds()
            first = "year" if re.match(r"\d{4}", date) else first
            parsed = parser.parse(date, dayfirst=first == "day", yearfirst=first == "year")
            return parsed.replace(tzinfo=datetime.UTC).timestamp()
        return np.nan

    readings = [np.array([midnight(date, first) for date in dates]) for first in ("month", "day", "year")]
    return min(readings, key=lambda days: np.nansum(np.abs(np.diff(days))))


def unwrapped(times: np.ndarray) -> np.ndarray:
    """A clock without dates begins again at midnight, and one of minutes and seconds each hour."""
    period = _HOUR if np.nanmax(times) < _HOUR else DAY
    return times + period * np.cumsum(np.diff(times, prepend=times[0]) < -_WRAP * period)
