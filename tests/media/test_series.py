"""Files of tracks and sensors."""

import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from jaxtd import JaxtdError
from jaxtd.media.opening import media_of
from tests.making import FIXTURES

POINTS = [
    f"{rat}.{part}.{axis}" for rat in ("rat1", "rat2") for part in ("nose", "tail") for axis in ("x", "y", "likelihood")
]


def read(path):
    media = media_of(path)
    timeline = media.timeline()
    return timeline, np.stack(list(media.frames(timeline)))


@pytest.mark.parametrize("name", ["table.h5", "fixed.h5", "two.csv", "sleap.analysis.h5", "one.csv"])
def test_the_trackers_own_files(name):
    timeline, rows = read(FIXTURES / "tracks" / name)
    expected = 100.0 * np.arange(6)[:, None] + np.arange(12)
    expected[:, 2::3], expected[2, 9:] = 0.5, np.nan
    names = [each.removeprefix("rat1.") for each in POINTS[:6]] if name == "one.csv" else POINTS
    assert timeline.channels == tuple(names) and timeline.times is None
    rows[2, 11:] = np.nan  # the likelihood of a point that is missing means nothing
    np.testing.assert_equal(rows, expected[:, : len(names)])


def test_pickled_code_in_a_file_is_not_run():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung").absolute(),)

    with h5py.File(shutil.copy(FIXTURES / "tracks/table.h5", "a.h5"), "r+") as file:
        file["df_with_missing/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(Trap(), 0))
    with pytest.raises(JaxtdError, match="not DeepLabCut's HDF5"):
        read("a.h5")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("content", "encoding", "times"),
    [
        ("a,b\n1.5,2\n,4\n5,6\n", "utf-8", None),
        ("Wrist sensor\r\n\r\na;b\r\n1,5;2\r\nNA;4\r\n5;6\r\n", "utf-16", None),
        (',a,b,label\n0,"1.5",2,1\n1,nan,4,1\n2,5,6,2\n', "utf-8-sig", None),
        ("time (ms)\ta\tb\n1000\t1.5\t2\n1020\t\t4\n1060\t5\t6\n", "utf-8", [0, 0.02, 0.06]),
        (
            "timestamp,a,b\n2026-01-05 10:00:00.0,1.5,2\n2026-01-05 10:00:00.5,,4\n2026-01-05 10:00:01,5,6",
            "utf-8",
            [0, 0.5, 1],
        ),
    ],
)
def test_plain_series(content, encoding, times):
    Path("a.csv").write_bytes(content.encode(encoding))
    timeline, rows = read("a.csv")
    assert timeline.channels == ("a", "b") and ("label" in timeline.note) == ("label" in content)
    assert timeline.times is None if times is None else timeline.times == pytest.approx(times)
    np.testing.assert_equal(rows, [[1.5, 2], [np.nan, 4], [5, 6]])


@pytest.mark.parametrize("content", ["a,b\n,\n,\n1,2\n", "nan,nan\nNA,NA\n1,2\n", "a\n\n\n1\n\n"])
def test_missing_rows_at_the_start_are_frames(content):
    Path("a.csv").write_text(content)
    np.testing.assert_equal(read("a.csv")[1][:, 0], [np.nan, np.nan, 1])


@pytest.mark.parametrize("cell", ["#N/A", "#NV", "#N/D", "#Н/Д"])
def test_a_row_that_begins_with_a_spreadsheets_missing_value_is_a_frame(cell):
    Path("a.csv").write_text(f"#NOTE! a comment\na;b\n1,5;2\n{cell};4\n5;{cell}\n", "utf-8")
    np.testing.assert_equal(read("a.csv")[1], [[1.5, 2], [np.nan, 4], [5, np.nan]])


@pytest.mark.parametrize("cell", ["#VALUE!", "#WERT!", "#¿NOMBRE?", "#ДЕЛ/0!"])
def test_a_row_that_begins_with_a_spreadsheets_error_is_no_comment(cell):
    Path("a.csv").write_text(f"a;b\n1,5;2\n{cell};4\n5;6\n", "utf-8")
    with pytest.raises(JaxtdError, match="line 3 has"):
        read("a.csv")


def test_a_long_file_without_a_header():
    values = np.random.default_rng(0).normal(size=(9000, 3)).astype(np.float32)
    np.savetxt("a.txt", values, "%16.9g")
    media, wanted = media_of("a.txt"), np.array([0, 4095, 4096, 8999])
    np.testing.assert_equal(list(media.frames(media.timeline().select(wanted))), values[wanted])


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a,b\n1,2\n3,4\n5,about 6\n", "line 4 has 'about 6' where a number belongs"),
        ("time_s,a\n2,1\n1,2\n", "do not rise"),
        ("frame,a\n0,1\n1,2\n1,3\n", "line 4 has the same frame"),
        ("frame,a\n0,1\n\n5,2\n3,3\n", "line 5 has an earlier frame"),
        ("frame,a\n0,1\n90000000,2\n", "past the limit"),
        ("time_s,a\n0,1\n,2\n2,3\n", "line 3 has no time"),
        ("time_s,a\n0,1\n1700000000,2\n1700000000.1,3\n1700000000.2,3\n", "line 3 has a time that is far"),
        ("a,b\n1,2\n3,4\n5,5,6\n7,8\n9,9\n", "line 4 has 3 cells"),
        ("a,b,c\n1,2,3\n3,4\n5,5,6\n7,8,9\n", "line 3 has 2 cells"),
        ("a\tb\n1.5\t2\n1,234\t4\n", "line 3 has '1,234'"),
        ("time_s,animal,acc\n" + "".join(f"{n // 2},{'ab'[n % 2]},{n}\n" for n in range(8)), "a row for each animal"),
        ("a,a\n1,2\n", "same name"),
        ("path,label\na,b\n", "no rows of numbers"),
    ],
)
def test_what_is_refused(content, problem):
    Path("a.csv").write_text(content)
    with pytest.raises(JaxtdError, match=problem):
        read("a.csv")
