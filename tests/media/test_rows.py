"""A table's rows are the same wherever its blocks end, and each file is parsed once."""

import csv
from pathlib import Path

import numpy as np
import pytest

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.series import Series, header, record, rows
from jaxtd.media.timeline import all_rows

NAN = np.nan


def read(path):
    return all_rows(Series(path), Series(path).timeline())


@pytest.mark.parametrize("lines_in_a_block", [1, 2, 3, 5, 100])
def test_comments_empty_rows_and_a_total_may_lie_at_any_end_of_a_block(monkeypatch, lines_in_a_block):
    monkeypatch.setattr(rows, "_MOST_LINES", lines_in_a_block)
    monkeypatch.setattr(record, "VALUES_AT_ONCE", 8)
    Path("a.csv").write_text('acc,gyr,note\n1,2,a\n,,\n,,\n#3,4,b\n5,NA\n 6, 7, "c,d"\n−8,9,e\nTotal,18,\n,,\n\n')
    np.testing.assert_array_equal(read("a.csv"), [[1, 2], [NAN, NAN], [NAN, NAN], [5, NAN], [6, 7], [-8, 9]])


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1,2,3", "line 32 has 3 cells"),
        ("1", "line 32 has 1 cells"),
        ('1,"2', "line 32 has"),
        ("1,x", "line 32 has 'x'"),
    ],
)
def test_a_bad_row_is_named_by_its_line(monkeypatch, row, problem):
    monkeypatch.setattr(rows, "_MOST_LINES", 7)
    Path("a.csv").write_text("acc,gyr\n" + "1,2\n" * 30 + f"{row}\n" + "1,2\n" * 30)
    with pytest.raises(BadClip, match=problem):
        read("a.csv")


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("noted", [0, 1, 29])
@pytest.mark.parametrize("note", ["moved\nagain", "moved, then\n\n#2 fell", 'the 5" tube\n', "trial\n3"])
def test_a_spreadsheets_cell_may_hold_line_breaks(delimiter, noted, note):
    with open("a.csv", "w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["comment", "time\n(ms)", "acc", "gyr\n(deg)"])
        writer.writerows([note if row == noted else "", 100 * row, row % 7, row % 5] for row in range(30))
    timeline = Series("a.csv").timeline()
    assert timeline.channels == ("acc", "gyr (deg)") and timeline.seconds == pytest.approx(3)
    assert read("a.csv").tolist() == [[row % 7, row % 5] for row in range(30)]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('note,acc,gyr\n"open,1,2\n' + "a,1,2\n" * 9, 2),
        ("acc,gyr,note\n1,2,a\n" + '1,2,"\n' * 8, 3),
        ('acc,gyr,note\n1,2,"a\nb"\n1,2,"c\n' + "1,2,a\n" * 9, 4),
    ],
    ids=["first row", "ditto marks", "after a line break"],
)
def test_a_stray_quote_costs_no_row(text, line):
    Path("a.csv").write_text(text)
    with pytest.raises(BadClip, match=f"line {line} has a quote"):
        read("a.csv")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("frame,a,b\n0\n" + "".join(f"{frame},{frame % 7},2\n" for frame in range(1, 30)), [NAN, NAN]),
        ("time_s,a,b\n0.0\n" + "".join(f"{frame / 10},{frame % 7},2\n" for frame in range(1, 30)), [NAN, NAN]),
        ("a,b,comment\n0,2\n" + "".join(f"{frame % 7},2,ok\n" for frame in range(1, 30)), [0, 2]),
    ],
    ids=["only its frame", "only its time", "no comment"],
)
def test_a_short_first_row_is_no_title(text, first):
    Path("a.csv").write_text(text)
    np.testing.assert_array_equal(read("a.csv"), [first, *([frame % 7, 2] for frame in range(1, 30))])


def test_many_short_files_are_each_parsed_once(monkeypatch):
    parsed = []
    real = header.read
    monkeypatch.setattr(header, "read", lambda path: parsed.append(path) or real(path))
    paths = [f"{number}.csv" for number in range(60)]
    for number, path in enumerate(paths):
        Path(path).write_text(f"acc,gyr\n{number},2\n3,4\n")
    assert [read(path)[0, 0] for path in paths * 2] == [*range(60)] * 2
    assert parsed == paths


def test_what_is_remembered_stays_within_its_room():
    asked = []
    ask = files.once(lambda file, version: asked.append(file) or file, share=lambda _: 1 / 8)
    for file in [*range(8), 0, 8, 0, 2, 1]:
        ask(file, None)
    assert asked == [*range(9), 1]


@pytest.mark.parametrize("name", ["T [°C]", "Weg µm"])
def test_a_unit_from_western_windows_is_no_thai_letter(name):
    rows = "".join(f"{number},2.{number},3\r\n" for number in range(20))
    Path("a.csv").write_bytes(f"time,{name},x\r\n{rows}".encode("cp1252"))
    assert header.read("a.csv").names == ["time", name, "x"]


def test_a_short_thai_list_is_still_thai():
    text = "path,label\na.mp4,เดิน\nb.mp4,วิ่ง\n"
    assert text.encode("cp874").decode(files.encoding_of(text.encode("cp874"))) == text
