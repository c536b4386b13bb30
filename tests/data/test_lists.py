import contextlib
import csv
import io
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxtd import DataConfig, JaxtdError
from jaxtd.data import sources
from tests.making import grey_frames, write_video

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
CLEAN = "path,label,split,group,start,end\nv/é 1.mp4,café,train,g1,0.5,2\nv/2.mp4,run,val,,,\n"
EXPECTED = [("v/é 1.mp4#t=0.5,2", "café", "train", "g1"), ("v/2.mp4", "run", "val", None)]


def read(content, name="list.csv", root=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    clips = sources.index(name, DataConfig(root=root)).clips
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
        ("a.npy,run,,1,2", "line 2: .*no timestamps"),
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


def test_kinetics_finds_trimmed_and_whole_downloads(tmp_path):
    write_video("k/run/aaa_000002_000004.mp4", grey_frames([9] * 20))
    write_video("k/bbb.mp4", grey_frames([9] * 90))
    write_video("k/ccc.mp4", grey_frames([9] * 20))
    rows = "label,youtube_id,time_start,time_end,split\nrun,aaa,2,4,val\nsit,bbb,2,4,val\nsit,ccc,2,4,val\n"
    assert [row[0] for row in read(rows, root="k")] == ["k/run/aaa_000002_000004.mp4", "k/bbb.mp4#t=2,4", "k/ccc.mp4"]


words = st.text(st.sampled_from("abcé動 ,'\"-"), min_size=1, max_size=8).map(lambda text: f"x{text}x")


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
        return sources.index(corpus / "lists" / path, DataConfig())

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
