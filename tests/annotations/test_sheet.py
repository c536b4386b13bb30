"""One sheet of recordings, for `bouts` and for `predict`."""

import csv
import datetime
import xml.etree.ElementTree
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jaxtd
from jaxtd import Config
from jaxtd.annotations import sheet
from jaxtd.cli.sheets import Sheets
from jaxtd.evaluation.lists import bout_table
from jaxtd.reports import drawing, measures_by_group
from tests.annotations import tools
from tests.annotations.test_bouts import expected
from tests.making import fading, write_video

EVENTS = "path,label,start,end\nvideos/a.mov,groom,1,5\nvideos/a.mov,groom,8,9\nvideos/007.mov,groom,70,100\n"
SHEET = "path,start,end,treatment\nvideos/a.mov,2.5,60,saline\nvideos/007.mov,65,125,drug\n"


@pytest.fixture
def table(call):
    def table(content, *flags, events=EVENTS, name="sheet.csv", code=0):
        if content:
            tools.write_text(name, content)
        return call("bouts", tools.write_text("events.csv", events), "--recordings", name, "--json", *flags, code=code)

    return table


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


@settings(max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from(["groom", "NA"]), st.integers(0, 19), st.integers(1, 6)), max_size=5),
    st.integers(0, 19),
    st.integers(1, 25),
)
def test_a_sessions_bins_equal_sums_over_its_milliseconds(spans, start, length):
    if not Path("a.mov").exists():
        tools.video("a.mov", frames=20)
    spans = [("groom", 0, 1), *((label, first, min(count, 20 - first)) for label, first, count in spans)]
    states = [0] * 2000 + [None] * 3000
    for label, first, count in sorted(spans, key=lambda span: span[0] == "NA"):
        states[100 * first : 100 * (first + count)] = [1 if label == "groom" else None] * (100 * count)
    rows = [["a.mov", label, first / 10, (first + count) / 10] for label, first, count in spans]
    tools.write_rows("events.csv", [["path", "label", "start", "end"], *rows])
    tools.write_rows("sheet.csv", [["path", "start", "end"], ["a.mov", start / 10, (start + length) / 10]])
    found = bout_table.rows(bout_table.read("events.csv", Config(), "sheet.csv"), 0.7)
    for row, sums in zip(found, expected(states[100 * start : 100 * (start + length)], 700), strict=True):
        assert {column: row[column] for column in sums} == pytest.approx(sums, abs=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        SHEET,
        "Study 4\n\nVideo;Session start (s);Session end (s);treatment;\na;2,5;60;saline;\n7;65;125;drug;\n;;;;\n",
        "treatment\tRecording\tStart\tDuration\nsaline\tC:\\v\\A.MOV\t0:02.5\t57.5\ndrug\tC:\\v\\007.mov\t1:05\t1:00",
        "file,start_ms,end_ms,treatment\na.csv,2500,60000,saline\n007.csv,65000,125000,drug\nTotal,,,\n",
    ],
)
def test_a_sheet_is_read_however_it_was_typed(table, content):
    columns = "count", "seconds", "latency", "observed", "session_start", "treatment"
    assert cells(table(content), *columns) == [(2, 3.5, 0, 57.5, 2.5, "saline"), (1, 30, 5, 60, 65, "drug")]


def test_a_workbook_with_notes_on_its_first_sheet(table):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the study"])
    animals = book.create_sheet("animals")
    for row in [["Animal", "File", "dose (mg/kg)", "label"], [12, "a.mov", 0.5, "x"], [13, "007.mov", 1, "y"]]:
        animals.append(row)
    book.save("sheet.xlsx")
    rows = table("", name="sheet.xlsx")
    assert cells(rows, "label", "Animal", "dose (mg/kg)", "sheet_label") == [
        ("groom", "12", "0.5", "x"),
        ("groom", "13", "1", "y"),
    ]


def test_a_date_in_excel_gains_no_time_of_day(table):
    book = openpyxl.Workbook()
    book.active.append(["File", "born", "filmed"])
    book.active.append(["a.mov", datetime.date(2024, 3, 5), datetime.datetime(2024, 6, 1, 14, 30)])
    book.save("sheet.xlsx")
    assert cells(table("", name="sheet.xlsx"), "born", "filmed") == [("2024-03-05", "2024-06-01 14:30:00")]


def test_sessions_of_one_recording_and_what_only_one_file_has(table):
    rows = table("path,start,end,phase\nvideos/a.mov,0,4,base\nvideos/a.mov,4,10,test\nother/a.mov,0,9,x\nb.mov,0,9,x")
    assert cells(rows, "phase", "count", "seconds") == [("base", 1, 3), ("test", 2, 2)]


def test_animals_that_share_a_recording_have_their_own_rows(table, call):
    events = "path,subject,label,start,end\na.mov,red,groom,1,5\na.mov,blue,groom,2,3\nb.mov,red,groom,0,1"
    rows = table("path,animal,treatment\na.mov,Blue,drug\na.mov,red,saline\nb.mov,17,Saline", events=events)
    assert cells(rows, "subject", "treatment", "seconds") == [
        ("red", "saline", 4),
        ("blue", "drug", 1),
        ("red", "saline", 1),
        ("blue", "saline", 0),
    ]
    tools.write_text("own.csv", "path,subject,label,start,end,dose\na.mov,red,groom,1,5,0\na.mov,blue,groom,2,3,9")
    assert cells(call("bouts", "own.csv", "--by", "dose", "--json"), "subject", "dose") == [("red", "0"), ("blue", "9")]


@pytest.mark.parametrize(
    ("content", "flags", "problem"),
    [
        ("path,animal\na.mov,1\na.mov,2", [], "line 3: "),
        ("path,start\na.mov,14:32:00", [], "the session begins at 52320 s"),
        ("path,start,end\na.mov,5,3", [], "is not after the start"),
        ("path,start,end\na.mov,1,3\n007.mov,n/a,3", [], "line 3: the session has no start"),
        ("path,treatment\nx.mov,drug", [], "the list has none of those"),
        ("animal,treatment\nx,drug", [], "no column of recordings"),
        (SHEET, ["--by", "sex"], "The columns are"),
    ],
)
def test_a_sheet_that_does_not_fit_is_refused(table, content, flags, problem):
    tools.video("videos/a.mov")
    assert problem in table(content, *flags, code=2)


def test_by_groups_the_ethogram_and_draws_every_animal(table, monkeypatch):
    events = "path,label,start,end\n" + "".join(f"{n}.mov,groom,{n},{2 * n}\n" for n in (1, 2, 3)) + "4.mov,,,"
    content = "path,end,treatment\n3.mov,10,<b>$x$\n1.mov,10,saline\n2.mov,10,<b>$x$\n4.mov,10,saline"
    rows = table(content, "--by", "Treatment", "--picture", "e.svg", events=events)
    assert [Path(row["path"]).stem for row in rows] == ["2", "3", "1", "4"]
    texts = xml.etree.ElementTree.parse("e.svg").iterfind(".//{*}text")
    downwards = sorted(texts, key=lambda text: float(text.get("y")))
    assert [text.text for text in downwards if text.text != "groom"][:6] == ["<b>$x$", "2", "3", "saline", "1", "4"]
    assert "saline (2)" in Path("e-measures.svg").read_text()

    from matplotlib.figure import Figure

    figure = Figure()
    monkeypatch.setattr(drawing, "picture", lambda paint, suffix: paint(figure))
    found = bout_table.read("events.csv", Config(), "sheet.csv")
    measures_by_group.picture(bout_table.grouped(found, "treatment")[1], "treatment", found.labels, ".svg")
    points = {axes.get_title(): [line.get_ydata().tolist() for line in axes.lines] for axes in figure.axes}
    assert (points["Time (s)"], points["Latency (s)"]) == ([[2, 3], [1, 0]], [[2, 3], [1]])


def test_predict_answers_for_each_session_and_carries_the_columns(trained, call):
    write_video("videos/a.mp4", np.concatenate([fading(0), fading(1)]))
    write_video("videos/b.mp4", fading(0))
    tools.write_text("sheet.csv", "video;start;end;label;note\na;0;1,2;x;=1+1\na;1,2;2,4;y;\nb.mp4;;;z;\n")
    lines = call("predict", trained, "sheet.csv", "--trust-code", "--out", "answers.csv", "--json")
    predictor = jaxtd.Predictor(trained, trust_code=True)
    assert [line["label"] for line in lines] == [predictor.predict(fading(n)).label for n in (0, 1, 0)]
    rows = list(csv.DictReader(Path("answers.csv").read_text().splitlines()))
    assert [(Path(row["path"]).name, row["start"], row["sheet_label"], row["note"]) for row in rows] == [
        ("a.mp4", "0", "x", "'=1+1"),
        ("a.mp4", "1.2", "y", ""),
        ("b.mp4", "", "z", ""),
    ]


def test_a_sheet_is_told_from_a_file_of_tracks():
    tools.write_text("1.csv", "id,x,y\n" + "".join(f"{n},0.5,0.25\n" for n in range(30)))
    tools.write_text("2.csv", "video,ax,ay\n" + "a.mp4,0.5,0.25\n" * 30)
    tools.write_text("sheet.csv", "Tracks,dose\nfar/1.csv,0\nfar/3.csv,5\n")
    tools.write_text("paths.txt", "path\n1.csv\n2.csv\n")
    assert [sheet.is_one(name) for name in ("1.csv", "2.csv", "sheet.csv", "paths.txt")] == [False, False, True, True]
    assert [Path(session.file).name for session in sheet.read("paths.txt", None, [])] == ["1.csv", "2.csv"]


def test_a_sheet_gives_each_file_of_tracks_its_rate():
    for name in "abc":
        tools.write_text(f"{name}.csv", "ax,ay\n" + "0.5,0.25\n0.1,0.2\n" * 50)
    tools.write_text("sheet.csv", "path,start,end,fps\na.csv,,,25\nb.csv,0,1,50\nc.csv,,,\n")
    data = jaxtd.load_config("tracks").data
    timelines = [media.timeline() for media in Sheets(cuts=True).read("sheet.csv", None, data)]
    assert [len(each.keys) for each in timelines] == [100, 50, 100]
    assert [each.seconds for each in timelines] == [pytest.approx(4), pytest.approx(1), None]
