import contextlib
import csv
import datetime
import io
import json
import os
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.tables import text
from tests.making import grey_frames, write_video

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
CLEAN = "path,label,split,group,start,end\nv/é 1.mp4,café,train,g1,0.5,2\nv/2.mp4,run,val,,,\n"
EXPECTED = [("v/é 1.mp4#t=0.5,2", "café", "train", "g1"), ("v/2.mp4", "run", "val", None)]


def read(content, name="list.csv", root=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    clips = read_clips(name, DataConfig(root=root)).clips
    return [(os.path.relpath(clip.media.name), clip.label, clip.split, clip.group) for clip in clips]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("0.5", '"0,5"'),
        CLEAN.replace("0.5", "0:00:00.5"),
        CLEAN.replace("path,label", " Path , LABEL ").replace("start", "Start (s)").replace("val", "Validation"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        "My clips, 2026,,,,\n\n" + CLEAN,
        CLEAN.replace("v/", "v\\"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("café", "cafe\u0301"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\r\r\n") + "\x1a",
        CLEAN.replace("\nv/2", "\npath,label,split,group,start,end\n# more\nv/2"),
        CLEAN.replace("start", '"Start\n(s)"'),
        "Video,Activity\n" + CLEAN,
    ],
)
def test_spreadsheet_forms_give_the_clean_result(content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.mp4,run;walk", "line 2: .*several labels"),
        ('a.mp4,run\nb.mp4,"run, walk"', "line 3: .*several labels"),
        ("a.mp4,run\na.mp4,walk", "line 3: .*on line 2"),
        ("a.mp4,run\nb.mp4,Run", "line 3: .*only in case"),
        ("a.mp4,", "line 2: the label is empty"),
        ("a.mp4,run,holdout", "line 2: the split"),
        ("a.mp4,run,,5,3", "line 2: the end"),
        ('a.mp4,run,,"1,234.5"', "line 2: .*not a time"),
        ('a.mp4,run,,"1,234"', "line 2: .*decimals or thousands"),
        ("a.mp4,run,,0,5,1,5", "line 2: there are more cells"),
        ('a.mp4,"run\nb.mp4,walk\nc.mp4,walk', "line 2: .*quote"),
        ("a.npy,run,,1,2", "line 2: .*no timestamps.*start_frame"),
        ("a.mp4,run,,#VALUE!,#VALUE!", "line 2: .*not a time"),
        (",run", "line 2: the path is empty"),
    ],
)
def test_what_is_ambiguous_names_its_line(rows, message):
    with pytest.raises(JaxtdError, match=rf"list\.csv, {message}"):
        read("path,label,split,start,end\n" + rows)


def test_lists_without_a_header():
    assert [row[:2] for row in read("a.mp4,1.0\nb.mp4,2\n")] == [("a.mp4", "1"), ("b.mp4", "2")]
    assert [row[:2] for row in read("my a.mp4 0\nframes 12 3\n", "l.txt")] == [("my a.mp4", "0"), ("frames", "3")]
    with pytest.raises(JaxtdError, match="path,label"):
        read("who,what\na,b\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("my a.mp4 fall\nb.mp4  sit down\n", [("my a.mp4", "fall"), ("b.mp4", "sit down")]),
        ("path label\na.mp4 fall\n", [("a.mp4", "fall")]),
        ('"a b" fall\n', [("a b", "fall")]),
        ("a,b.mp4 0\nc.mp4 1\n", [("a,b.mp4", "0"), ("c.mp4", "1")]),
        ("a.mp4,class 1\nb.mp4,class 2\n", [("a.mp4", "class 1"), ("b.mp4", "class 2")]),
        ("7;Pushing, then stopping\n8;Zoom 2\n", [("7", "Pushing, then stopping"), ("8", "Zoom 2")]),
        ("sep=;\n7;walk\n8;name\n", [("7", "walk"), ("8", "name")]),
        ("fall\ta.mp4\n", [("a.mp4", "fall")]),
    ],
)
def test_other_lists_of_two_columns(content, expected):
    assert [row[:2] for row in read(content, "l.txt")] == expected


@pytest.mark.parametrize("content", ["a.mp4 fall 2 5\n", "a.mp4 fall train\n", "a.mp4,fall,2,5\n"])
def test_more_columns_without_a_header_are_not_guessed(content):
    with pytest.raises(JaxtdError, match=r"line 1: .*data\.columns"):
        read(content, "l.txt")


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (["打架", "正常"], "gbk"),
        (["падение", "ходьба"], "cp1251"),
        (["転倒", "歩行"], "cp932"),
        (["caída", "niño"], "cp1252"),
        (["Fußball", "don’t"], "cp1252"),
        (["à terre", "debout"], "cp1252"),
        (["face à face", "repos"], "cp1252"),
        (["marche arrière", "repos"], "cp1252"),
        (["immobilità", "corsa"], "cp1252"),
        (["čištění srsti a žraní", "přežvykování při chůzi"], "cp1250"),
        (["pielęgnacja ciała", "wąchanie i leżenie"], "cp1250"),
        (["умывание и чистка", "стойка на задних лапах"], "cp1251"),
        (["行走和站立", "进食和休息"], "gbk"),
        (["毛づくろい①", "立ち上がり"], "cp932"),
    ],
)
def test_old_encodings_are_read_and_named(labels, encoding):
    assert [row[1] for row in read("path,label\na.mp4,{}\nb.mp4,{}\n".format(*labels).encode(encoding))] == labels
    assert "not UTF-8" in read_clips("list.csv", DataConfig()).notes[0]


def test_an_accent_far_down_is_read():
    assert read("path,label\n" + "a.mp4,walk\n" * 20_000 + "b.mp4,café\n")[-1][1] == "café"


ONE, TWO = {"path": "a.mp4", "label": "x"}, {"path": "b.mp4", "label": 2}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([ONE, TWO], indent=2),
        json.dumps(ONE) + "\n\n" + json.dumps(TWO) + "\n",
        json.dumps({"version": 1, "videos": [ONE, TWO]}),
        json.dumps({"a.mp4": "x", "b.mp4": 2}),
        json.dumps({"a.mp4": ["x"], "b.mp4": [2]}),
        json.dumps({"x": ["a.mp4"], "2": ["b.mp4"]}),
        json.dumps({"database": {"a.mp4": {"label": "x"}, "b.mp4": {"label": 2.0}}}),
        json.dumps({"path": ["a.mp4", "b.mp4"], "label": ["x", 2]}),
        json.dumps({"path": {"0": "a.mp4", "1": "b.mp4"}, "label": {"1": 2, "0": "x"}}),
        json.dumps({"columns": ["path", "label"], "index": [0, 1], "data": [["a.mp4", "x"], ["b.mp4", 2]]}),
        json.dumps([["a.mp4", "x"], ["b.mp4", 2]]),
        json.dumps([{"video": {"path": "a.mp4"}, "labels": ["x"]}, {"video": {"path": "b.mp4"}, "labels": [2]}]),
        json.dumps([ONE, TWO, {"path": "c.mp4", "label": None}, {"path": "d.mp4", "label": float("nan")}]),
    ],
)
def test_shapes_of_json(content):
    assert [row[:2] for row in read(content, "l.json")] == [("a.mp4", "x"), ("b.mp4", "2")]


def test_json_with_a_list_for_each_split():
    assert [row[2] for row in read(json.dumps({"train": [ONE], "validation": [TWO]}), "l.json")] == ["train", "val"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a.mp4": "x", "a.mp4": "y"}', "twice"),
        ('[{"path": "a.mp4", "label": ["x", "y"]}]', "record 1: .*several labels"),
        ('[{"path": "a.mp4", "label": "x"}', "not readable JSON.*line 1"),
        ('{"path": ["a.mp4", "b.mp4"], "label": ["x"]}', "same rows"),
        ("[" * 100_000, "not readable JSON"),
    ],
    ids=range(5),
)
def test_json_that_cannot_be_used(content, message):
    with pytest.raises(JaxtdError, match=message):
        read(content, "l.json")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def test_a_workbook_reads_as_it_shows():
    rows = [
        ["Falls, 2026"],
        [],
        ["Video", "Class", "Start", "End"],
        [7, 1.0, datetime.time(1, 20), datetime.time(0, 1, 30, 500_000)],
        ["b.mp4", "run", 0.1 + 0.2],
    ]
    book = workbook(About=[["made by", "us"], ["in", 2026]], Clips=rows)
    book["Clips"]["A4"].number_format, book["Clips"]["C4"].number_format = "000", "h:mm"
    book["Clips"].row_dimensions[5].hidden = True
    book.save("l.xlsx")
    listing = read_clips("l.xlsx", DataConfig())
    found = [(os.path.relpath(clip.media.name), clip.label) for clip in listing.clips]
    assert found == [("007#t=80,90.5", "1"), ("b.mp4#t=0.3,", "run")]
    assert "not used: About" in listing.notes[0]


def test_a_formula_without_its_result_is_no_empty_end():
    workbook(Clips=[["path", "label", "start", "end"], ["a.mp4", "x", 1, "=C2+1"]]).save("l.xlsx")
    with pytest.raises(JaxtdError, match=r"row 2: .*not a time.*no result is stored for 1 formula"):
        read_clips("l.xlsx", DataConfig())


def test_a_formula_whose_result_is_empty_is_an_empty_cell():
    workbook(Clips=[["path", "label", "start", "end"], ["a.mp4", "x", 1, '=""']]).save("written.xlsx")
    with zipfile.ZipFile("written.xlsx") as written, zipfile.ZipFile("l.xlsx", "w") as saved:
        for name in written.namelist():  # as Excel stores it
            saved.writestr(name, written.read(name).replace(b'<c r="D2">', b'<c r="D2" t="str">'))
    assert read_clips("l.xlsx", DataConfig()).clips[0].media.name.endswith("a.mp4#t=1,")


def test_sheets_may_be_splits():
    workbook(Train=[["path", "label"], ["a.mp4", "x"]], Test=[["label", "path"], ["y", "b.mp4"]]).save("l.xlsx")
    assert [clip[1:3] for clip in read_clips("l.xlsx", DataConfig()).clips] == [("x", "train"), ("y", "test")]


def test_rows_above_the_header_are_named():
    read("z.mp4,run\npath,label\na.mp4,run\n")
    assert "above the header are not used: line 1" in read_clips("list.csv", DataConfig()).notes[0]


def test_an_open_quote_loses_no_rows():
    with pytest.raises(JaxtdError, match="line 2: a quoted cell runs over the rows below"):
        read('path,label,note\na.mp4,run,"odd\nb.mp4,sit,\nc.mp4,sit,\n')
    assert len(read('path,label,note\na.mp4,run,"odd\ndark, blurred, short"\nc.mp4,sit,\n')) == 2


def test_labels_that_are_spelt_nearly_alike_are_named():
    assert [row[1] for row in read("a.mp4,1\nb.mp4,01\n")] == ["1", "01"]
    assert "different classes: 1 and 01" in read_clips("list.csv", DataConfig()).notes[0]


def test_missing_value_marks_are_no_classes():
    labels = ["fall", "#N/A", "NaN", "", "NA", "null", "none"]
    assert [row[1] for row in read("path,label\n" + "".join(f"{n}.mp4,{x}\n" for n, x in enumerate(labels)))] == [
        "fall",
        "none",
    ]
    left_out, doubtful = read_clips("list.csv", DataConfig()).notes
    assert all(mark in left_out for mark in ("#N/A (1, from line 3)", "NaN", "empty", "NA (", "null"))
    assert "none is read as a class" in doubtful


@pytest.mark.parametrize(
    ("name", "start", "row"),
    [("l.csv", "path,label\n", "{}.mp4,x\n"), ("l.csv", "", "{}.mp4,x\r"), ("l.jsonl", "", '{{"id":{},"label":1}}\n')],
)
def test_the_limit_on_rows_is_exact_and_comes_before_parsing(name, start, row, monkeypatch):
    monkeypatch.setattr(text, "MAX_CLIPS", 5)
    assert len(read(start + "".join(map(row.format, range(5))), name)) == 5
    with pytest.raises(JaxtdError, match="limit of 5 rows"):
        read(start + "".join(map(row.format, range(6))), name)
    monkeypatch.delattr(text, "read")
    with pytest.raises(JaxtdError, match="limit of 5 rows"):
        read(start + "".join(map(row.format, range(7))), name)


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize(
    ("written", "there"),
    [
        ("v/a", ["v/a.mp4", "v/a.png", "v/a.txt"]),
        ("v/a.1", ["v/a.1.AVI"]),
        ("é/\u00e9t\u00e9.mp4", ["e\u0301/e\u0301te\u0301.mp4"]),
        ("\u00e9/e\u0301", ["\u00e9/\u00e9.npy"]),
        ("V/up.mp4", ["v/UP.MP4"]),
        ("a.mp4", ["train/a.mp4", "test/a.mp4"]),
        ("a.mp4", ["train/x/a.mp4"]),
        ("a.mp4", ["x/a.mp4"]),
        ("a", ["videos/a.webm"]),
    ],
)
def test_files_are_found(written, there):
    touch(*there)
    assert os.path.samefile(read(f"path,label\n{written},x\n", "train.csv")[0][0], there[0])


def test_files_are_not_guessed():
    touch("a.mp4", "a.avi", "one/b.mp4", "two/b.mp4", "test/c.mp4")
    with pytest.raises(JaxtdError, match=r"line 2: a could be .*a\.avi or .*a\.mp4"):
        read("path,label\na,x\n")
    assert read("path,label\nb.mp4,x\n")[0][0] == "b.mp4"
    assert "--data.root" in read_clips("list.csv", DataConfig()).notes[0]
    assert read("path,label\nc.mp4,x\n", "train.csv")[0][0] == "c.mp4"


def test_kinetics_finds_trimmed_and_whole_downloads(tmp_path):
    write_video("k/run/aaa_000002_000004.mp4", grey_frames([9] * 20))
    write_video("k/bbb.mp4", grey_frames([9] * 90))
    write_video("k/ccc.mp4", grey_frames([9] * 20))
    rows = "label,youtube_id,time_start,time_end,split\nrun,aaa,2,4,val\nsit,bbb,2,4,val\nsit,ccc,2,4,val\n"
    assert [row[0] for row in read(rows, root="k")] == ["k/run/aaa_000002_000004.mp4", "k/bbb.mp4#t=2,4", "k/ccc.mp4"]


words = st.text(st.sampled_from("abcé動 ,'\"-"), min_size=1, max_size=8).map(lambda word: f"x{word}x")


@seeded
@given(
    st.lists(words, min_size=1, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(range(3)),
)
def test_what_the_csv_module_writes_is_read_back(names, delimiter, encoding, order):
    out = io.StringIO()
    rows = [("path", "label", "group"), *((f"{name}.mp4", f"c{n % 3}", name) for n, name in enumerate(names))]
    csv.writer(out, delimiter=delimiter).writerows([row[column] for column in order] for row in rows)
    assert [(path, label, group) for path, label, _, group in read(out.getvalue().encode(encoding))] == rows[1:]


@seeded
@given(
    st.integers(0, len(CLEAN)),
    st.binary(max_size=6),
    st.sampled_from(["l.csv", "trainlist01.txt", "a_test_split1.txt"]),
)
def test_damage_gives_clips_or_a_message(place, junk, name):
    with contextlib.suppress(JaxtdError):
        assert all(label for _, label, _, _ in read(CLEAN.encode()[:place] + junk + CLEAN.encode()[place:], name))


def test_published_lists(corpus):
    def index(path):
        return read_clips(corpus / "lists" / path, DataConfig())

    ucf = index("ucf101")
    assert Counter(clip.split for clip in ucf.clips) == {"train": 9537, "test": 3783}
    assert ucf.classes == (corpus / "lists/ucf101/classInd.txt").read_text().split()[1::2] != sorted(ucf.classes)
    assert all(f"/{clip.label}/" in clip.media.name for clip in ucf.clips)
    assert len(index("ucf101/testlist01.txt").clips) == 3783
    counts = Counter((clip.label, clip.split) for clip in index("hmdb51/*_split1.txt").clips)
    assert counts == {
        (name, split): n for name in ("brush_hair", "cartwheel", "wave") for split, n in (("train", 70), ("test", 30))
    }
    with open(corpus / "lists/kinetics/kinetics-400_val_head.csv") as file:
        expected = [(row["label"], row["youtube_id"], "val") for row in csv.DictReader(file)]
    assert [(c.label, c.group, c.split) for c in index("kinetics/kinetics-400_val_head.csv").clips] == expected
    assert [clip.label for clip in index("mmaction2/rawframe_test_list.txt").clips] == ["127", "127"]
    assert [clip.label for clip in index("mmaction2/video_test_list.txt").clips] == ["0", "0"]
    with pytest.raises(JaxtdError, match=r"multi_label\.txt, line 1: .*several labels"):
        index("mmaction2/video_test_list_multi_label.txt")
