"""What is unknown, what joins, what is refused, and that every command says the same."""

import base64
import datetime
import json
import re
import shlex

import numpy as np
import openpyxl
import pytest
from PIL import Image

import jaxtd
from jaxtd import DataConfig, JaxtdError, cli
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.table import LabelType
from tests.annotations.tools import frames_of, video, write_rows, write_text
from tests.making import grey_frames, tiny, write_video

GROOM, REAR = {"groom": [(20, 39)]}, {"rear": [(70, 79)]}
HEADER = "path,label,start,end\n"


@pytest.fixture(autouse=True)
def cage(in_own_folder):
    video("a.mov")


def flags(frames, unknown=()):
    rows = [["a.mov", n, *([-1, -1] if n in unknown else [int(20 <= n < 40), int(70 <= n < 80)])] for n in frames]
    return write_rows("l.csv", [["path", "frame", "groom", "rear"], *rows])


@pytest.mark.parametrize("kind", ["classify", "multilabel"])
def test_frames_that_nobody_looked_at_are_unknown(kind):
    half = {"a.mov": GROOM | {"?": [(50, 99)]}}
    assert frames_of(flags(range(50)), kind)[0] == half
    assert frames_of(flags(range(100), range(50, 100)), kind)[0] == half
    between = [(first, first + 8) for first in range(1, 100, 10)]
    sparse = {"groom": [(20, 20), (30, 30)], "rear": [(70, 70)], "?": between}
    assert frames_of(flags(range(0, 100, 10)), kind)[0] == {"a.mov": sparse}


def test_minus_one_without_any_zero_may_mean_absent():
    with pytest.raises(JaxtdError, match="1 and -1, but no 0"):
        frames_of(write_text("l.csv", "path,frame,groom,rear\na.mov,0,1,-1\na.mov,1,-1,1"))


@pytest.mark.parametrize("columns", ["start,end", "time"])
def test_points_stay_points(columns):
    rows = [["a.mov", "lick", *[time] * len(columns.split(","))] for time in range(10)]
    found, _ = frames_of(write_rows("l.csv", [["path", "label", *columns.split(",")], *rows]))
    assert found == {"a.mov": {"lick": [(frame, frame) for frame in range(0, 100, 10)]}}


def test_lists_for_different_labels_join():
    write_text("groom.csv", f"{HEADER}a.mov,groom,2,4")
    write_text("rear.csv", f"{HEADER}a.mov,rear,7,8")
    assert frames_of("*.csv", "classify")[0] == {"a.mov": GROOM | REAR}
    write_text("again.csv", f"{HEADER}a.mov,rear,7,9")
    with pytest.raises(JaxtdError, match=r"again.csv, groom.csv, rear.csv.*--data.coder"):
        frames_of("*.csv")


def test_two_coders_in_one_list_need_a_choice():
    path = write_text("l.csv", "path,label,start,end,rater\na.mov,groom,2,4,Anna\na.mov,groom,3,6,Ben")
    for label_type in (LabelType(), LabelType(per_frame=True)):
        with pytest.raises(JaxtdError, match=r"Anna, Ben.*--data.coder Anna"):
            read_clips(path, DataConfig(), label_type)
    assert frames_of(path, coder="Anna")[0] == {"a.mov": GROOM}


def sheet(rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in [HEADER.strip().split(","), *rows]:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, shown_as in (formats or {}).items():
        book.active[cell].number_format = shown_as
    book.save("l.xlsx")
    return "l.xlsx"


def test_a_merged_cell_holds_for_all_its_rows():
    rows = [["a.mov", "groom", 1, 2], [None, None, 3, 4], [None, None, 5, 6], [None, "rear", 7, 8]]
    assert frames_of(sheet(rows, ["A2:A9", "B2:B4"])) == (
        {"a.mov": {"groom": [(10, 19), (30, 39), (50, 59)]} | REAR},
        "",
    )


def test_times_typed_as_minutes_and_seconds():
    video("a.mov", rate=1, frames=1560)
    rows = [
        ["a.mov", "groom", datetime.time(1, 20), datetime.time(1, 30)],
        ["a.mov", "groom", datetime.time(23, 50), datetime.timedelta(hours=24, minutes=10)],
    ]
    expected = {"a.mov": {"groom": [(80, 89), (1430, 1449)]}}
    for past_a_day in ("[h]:mm:ss", "h:mm"):
        formats = {"C2": "h:mm", "D2": "h:mm", "C3": "h:mm", "D3": past_a_day}
        assert frames_of(sheet(rows, formats=formats))[0] == expected
    assert frames_of(write_text("l.csv", f"{HEADER}a.mov,groom,1:20,1:30\na.mov,groom,23:50,24:10:00"))[0] == expected


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    for name in "abc":
        video(folder / f"{name}.mov", frames=20)
    write_text(folder / "l.csv", HEADER + "".join(f"{name}.mov,groom,0.5,1\n{name}.mov,rear,1.5,2\n" for name in "abc"))
    jaxtd.fit(tiny({"task.per_frame": True, "train.steps": 2}), folder / "run", folder / "l.csv")
    return folder / "run"


@pytest.mark.parametrize(
    ("times", "unit"), [("0,3000", "milliseconds"), ("0,20", "frames"), ("0:02:00,0:04:00", "minutes:seconds")]
)
def test_every_command_refuses_spans_far_past_the_end(times, unit, run, capsys):
    path = write_text("l.csv", f"{HEADER}a.mov,groom,{times}\na.mov,rear,{times.partition(',')[2]},")
    train = ["train", "--config", "events", "--data.val_share", "0", "--data.path"]
    for command in (
        ["inspect"],
        ["inspect", "--task.per_frame", "true"],
        train,
        ["eval", str(run), "--trust-code", "--data.path"],
    ):
        assert cli.main([*command, path]) != 0
        assert f"likely to be {unit}" in " ".join(capsys.readouterr().err.split())


def test_unknown_frames_are_not_scored(run):
    assert jaxtd.evaluate(run, flags(range(50)), trust_code=True).frames == 50


def test_the_report_shows_where_the_labels_lie(run):
    assert base64.b64encode((run / "labels.jpg").read_bytes()).decode() in (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("content", "kind", "unknown"),
    [
        (f"{HEADER}a.mov,groom,2,4\na.mov,rear,7,8", "classify", 0),
        (f"{HEADER}a.mov,groom,2,4\na.mov,rear,3,8\na.mov,NA,9,10", "multilabel", 0.1),
        (f"{HEADER}a.mov,groom,2,2\na.mov,rear,3,3", "classify", 0),
        ("path,frame,groom,rear\na.mov,0,1,0\na.mov,1,0,1", "multilabel", 0.98),
    ],
)
def test_inspect_sees_that_a_list_holds_events(content, kind, unknown, capsys):
    assert cli.main(["inspect", write_text("l.csv", content), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == {
        "settings": f"--task.kind {kind} --task.per_frame true",
        "recordings": 1,
        "counts": {"groom": 1, "rear": 1},
        "unknown": pytest.approx(unknown),
    }


def test_the_picture_shows_a_wrong_offset(capsys):
    frames = grey_frames([60] * 100)
    frames[20:40] = (255, 0, 0)
    write_video("red.mp4", frames)

    def red_columns(times):
        path = write_text("l.csv", f"{HEADER}red.mp4,groom,{times}")
        assert cli.main(["inspect", path, "--picture", "p.png", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["picture"] == "p.png"
        row = np.asarray(Image.open("p.png"))[100].astype(int)
        return [bool(row[300 + 132 * column] @ [1, -1, -1] > 200) for column in range(7)]

    assert red_columns("2,4") == [False, False, True, True, True, False, False]
    assert red_columns("2.8,4.8") == [True, True, True, True, False, False, False]


@pytest.mark.parametrize(
    ("content", "advised"),
    [
        ("path,label\na.mov,x\na.mov,y", "--task.kind multilabel"),
        ("path,frame,label\na.mov,0,x\na.mov,1,y", "--task.kind classify --task.per_frame true"),
        ("path,frame,x,y\na.mov,0,0,1\na.mov,1,1,-1", "--task.kind multilabel --task.per_frame true"),
        ("path,angle,top speed\na.mov,0.5,2", "--task.kind regress --task.targets 'angle,top speed'"),
        ("path,label,alku,slut\na.mov,x,2,4\na.mov,y,7,8", "--data.columns start=alku,end=slut"),
        ("path,segment_begins,segment end time,was\na.mov,2,4,walk", None),
        ("path,label,split\na.mov,x,train\na.mov,y,test", None),
    ],
)
def test_advice_is_given_only_if_it_works(content, advised):
    path = write_text("l.csv", content.replace(",x,y", ",left,right"))
    with pytest.raises(JaxtdError) as refusal:
        read_clips(path, DataConfig())
    message = str(refusal.value)
    assert bool(re.search(r"--task\.kind", message)) == ("--task.kind" in (advised or ""))
    if advised:
        assert advised in message and cli.main(["inspect", path, *shlex.split(advised)]) == 0
