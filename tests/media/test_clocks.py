"""A sensor's clock, under the names and in the spellings that loggers and spreadsheets give it."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxtd import JaxtdError
from jaxtd.media.series import Series
from tests.media.test_series import read

# Four readings a second, across midnight at the end of 12 March, of which two were lost.
SECONDS = np.delete(np.arange(40) / 4, [30, 31])
START = datetime.datetime(2024, 3, 12, 23, 59, 55, tzinfo=datetime.UTC)
READINGS = np.random.default_rng(0).normal(size=(len(SECONDS), 2)).round(2)


def write(top, stamp, delimiter=","):
    rows = [delimiter.join([stamp(second), *map(str, row)]) for second, row in zip(SECONDS.tolist(), READINGS)]
    Path("a.csv").write_text("\n".join([top, *rows, ""]), encoding="utf-8")
    return "a.csv"


def spelt(pattern):
    return lambda second: (START + datetime.timedelta(seconds=second)).strftime(pattern)


def since_1970(scale):
    return lambda second: str(round((START.timestamp() + second) * 4) * scale // 4)


@pytest.mark.parametrize(
    ("top", "stamp"),
    [
        ("epoch (ms),a,b", since_1970(1000)),
        ("stamp,a,b", since_1970(10**9)),
        ("loggingTime,a,b", lambda second: str(START.timestamp() + second)),
        ("Uhr,a,b", str),
        ("# t,a,b", str),
        ("Zeit [min],a,b", lambda second: str(second / 60)),
        ("Wrist, left\n\nTime,a,b\nms,g,g", lambda second: f"{second * 1000:.0f}"),
        ("Serial,17,\ntime,a,b\n-,-,-", str),
        ("Date,a,b", lambda second: str(45363.9 + second / 86400)),
        ("when,a,b", spelt("%Y-%m-%dT%H:%M:%S.%fZ")),
        ("when,a,b", spelt("%Y-%m-%d %H:%M:%S.%f+05:30")),
        ("Datum,a,b", spelt("%d.%m.%Y %H:%M:%S.%f")),
        ("Serial,17,\ndate,a,b", spelt("%d/%m/%Y %H:%M:%S:%f")),
        ("date,a,b", spelt("%m/%d/%y %I:%M:%S.%f %p")),
        ("date,a,b", spelt("%d-%b-%Y %H:%M:%S.%f")),
        ("date,a,b", spelt("%a %b %d %H:%M:%S.%f %Y")),
        ("date,a,b", spelt("%Y%m%d%H%M%S.%f")),
        ("date,a,b", spelt("%Y-%m-%d_%H-%M-%S.%f")),
        ("Date,Time,a,b", spelt("%d/%m/%Y,%H:%M:%S.%f")),
        ("clock,a,b", spelt("%H:%M:%S.%f")),
        ("clock,a,b", spelt("%M:%S.%f")),
        ("elapsed,a,b", lambda second: f"0 days 00:00:{second:09.6f}"),
        ("Sample rate: 4 Hz\nsample,a,b", lambda second: str(700 + round(4 * second))),
    ],
)
def test_any_clock_gives_the_times_and_is_no_channel(top, stamp):
    timeline, rows = read(write(top, stamp))
    is_there = np.isfinite(rows[:, 0])
    assert timeline.channels == ("a", "b")
    assert timeline.times[is_there] == pytest.approx(SECONDS, abs=1e-4)
    np.testing.assert_allclose(rows[is_there], READINGS, atol=1e-6)


def test_readings_that_share_a_second_are_spread_over_it():
    rows = [f"10:00:{(n + 2) // 4:02},{n % 3}" for n in range(17)]
    Path("a.csv").write_text("\n".join(["time,a", *rows]))
    assert read("a.csv")[0].times == pytest.approx(np.arange(17) / 4)


def test_a_clock_of_unknown_unit_still_shows_where_rows_were_lost():
    timeline, rows = read(write("time,a,b", lambda second: f"{second * 1000:.0f}"))
    assert timeline.times is None and "seconds or milliseconds" in timeline.note
    assert np.flatnonzero(np.isnan(rows[:, 0])).tolist() == [30, 31]


@pytest.mark.parametrize("name", ["reaction_time", "T", "x"])
def test_a_reading_that_does_not_rise_is_no_clock(name):
    timeline, _ = read(write(f"{name},a,b", lambda second: str(np.sin(3 * second))))
    assert timeline.times is None and timeline.channels == (name, "a", "b")


@pytest.mark.parametrize(("content", "first"), [("a,b\n-,-\n1,2\n3,4\n", 1), ("a,b\n-,-\n1,2\n-,-\n3,4\n", np.nan)])
def test_dashes_are_units_unless_readings_are_missing_in_that_way(content, first):
    Path("a.csv").write_text(content)
    np.testing.assert_equal(read("a.csv")[1][0, 0], first)


def test_empaticas_first_rows_give_the_rate():
    Path("a.csv").write_text("1539435366.000000, 1539435366.000000\n32.000000, 32.000000\n-1,63\n0,62\n2,61\n")
    timeline, rows = read("a.csv")
    assert timeline.times == pytest.approx(np.arange(3) / 32) and rows[0].tolist() == [-1, 63]


def test_a_run_that_took_the_clock_for_a_channel_still_gets_it():
    series = Series(write("epoch (ms),a,b", since_1970(1000)), asked=("epoch (ms)", "a", "b"))
    timeline = series.timeline()
    assert timeline.times is None and timeline.channels == series.asked
    np.testing.assert_allclose(next(series.frames(timeline)), [1000 * START.timestamp(), *READINGS[0]], rtol=1e-6)


ROWS = np.arange(200)
NOISE = np.random.default_rng(1).normal(size=200).round(2)


def read_columns(**columns):
    pd.DataFrame(columns).to_csv("a.csv", index=False)
    return read("a.csv")


@pytest.mark.parametrize(
    "columns",
    [
        {"HR": 60 + ROWS // 10, "eda": NOISE},
        {"speed": NOISE, "time_moving": np.cumsum(ROWS % 50 < 40) / 25},
        {"speed": NOISE, "time_since_reward": ROWS % 70 / 25},
        {"x": 100 + ROWS / 2, "y": NOISE},
        {"min": NOISE - 9, "h": 50 + NOISE},
    ],
)
def test_readings_that_rise_otherwise_than_a_clock_stay_readings(columns):
    timeline, rows = read_columns(**columns)
    assert timeline.times is None and timeline.channels == tuple(columns)
    np.testing.assert_allclose(rows.T, list(columns.values()), rtol=1e-6)


def test_a_steady_reading_after_the_clock_stays_a_reading():
    assert read_columns(time_s=ROWS / 50, distance=ROWS / 7, lick=NOISE)[0].channels == ("distance", "lick")


@pytest.mark.parametrize("clock", [{"uptime_ms": 5000 + 20 * ROWS}, {"Zeitstempel": 1.7e9 + ROWS / 50}])
def test_a_clock_may_come_last(clock):
    timeline, _ = read_columns(a=NOISE, **{"speed (m/s)": ROWS / 9}, **clock)
    assert timeline.channels == ("a", "speed (m/s)")
    assert timeline.times == pytest.approx(ROWS / 50, abs=1e-5)


def test_stray_zeros_in_a_clock_are_named():
    with pytest.raises(JaxtdError, match="line 52 has an earlier time"):
        read_columns(device_time=np.where(ROWS % 50 == 0, 0, 9 + ROWS / 50), a=NOISE)


def minutes(start, pattern):
    return pd.date_range(start, periods=200, freq="min").strftime(pattern)


@pytest.mark.parametrize(
    ("clock", "step"),
    [
        ({"timestamp": 45123.5 + ROWS / 2000}, 1 / 2000),
        ({"time": 45123.5 + ROWS * 10 / 86400}, 10),
        ({"sec": 1700000000 + ROWS // 50, "nanosec": ROWS % 50 * 20_000_000}, 0.02),
        ({"hour": 9, "minute": (ROWS // 25 + 55) // 60, "second": (ROWS // 25 + 55) % 60, "ms": ROWS % 25 * 40}, 0.04),
        ({"seconds": ROWS / 50, "ms": ROWS * 20}, 0.02),
        ({"date": minutes("2024-03-12 08:00", "%Y-%m-%d"), "time": minutes("2024-03-12 08:00", "%H:%M")}, 60),
        ({"date": "12 March 2024", "time": minutes("2024-03-12 08:00", "%H:%M")}, 60),
        ({"time": minutes("2024-03-12 22:00", "%H:%M")}, 60),
        ({"sec": ROWS // 20}, 0.05),
        ({"time": [f"{row // 60}:{row % 60:02}" for row in ROWS]}, 1),
        ({"date": pd.date_range("2024-03-12", periods=200).strftime("%Y-%m-%d")}, 86400),
    ],
)
def test_a_clock_is_read_in_its_own_unit(clock, step):
    timeline, _ = read_columns(**clock, a=NOISE, b=-NOISE)
    assert timeline.channels == ("a", "b")
    assert timeline.times == pytest.approx(ROWS * step, rel=1e-4)


@pytest.mark.parametrize("line", ["12:00:{:06.3f} -> {},{}", "{},{},{};"])
def test_what_a_logger_adds_to_each_row_costs_no_channel(line):
    Path("a.txt").write_text("".join(line.format(row / 4, value, -value) + "\n" for row, value in enumerate(NOISE)))
    timeline, rows = read("a.txt")
    assert timeline.times == pytest.approx(ROWS / 4)
    np.testing.assert_allclose(rows.T, [NOISE, -NOISE], rtol=1e-6)
