import csv
import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.cli import main
from jaxtd.data import splits
from tests.making import numbered, numbers_of, write_pages, write_video


def index(content, **data):
    Path("list.csv").write_text(content)
    return read_clips("list.csv", DataConfig(**data))


def split_rows(listing):
    return [(os.path.relpath(clip.media.name), clip.label, clip.split, clip.group) for clip in listing.clips]


@pytest.mark.parametrize(
    ("header", "cells", "span"),
    [
        ("begin,end", "2,5", "#t=2,5"),
        ("onset,offset", "2,5", "#t=2,5"),
        ("From,To", "0:02,0:05", "#t=2,5"),
        ("start,duration", "2,3", "#t=2,5"),
        ("start_ms,end_ms", "2000,5000", "#t=2,5"),
        ("Start time [ms],Duration (s)", "2000,3", "#t=2,5"),
        ("Start (min),End (min)", '"0,5",1', "#t=30,60"),
        ("Start (hh:mm:ss),End (mm:ss)", "0:00:02,0:05", "#t=2,5"),
        ("Start (hh:mm),End (hh:mm)", "0:02,0:05", "#t=120,300"),
        ("Start (frames),End (frames)", "2,5", "#frames=2,5"),
        ("startFrame,stopFrame", "2.0,2.0", "#frames=2,2"),
        ("frame_start,frame_end", "2,5", "#frames=2,5"),
        ("first_frame,last_frame", "2,5", "#frames=2,5"),
        ("start_frame,num_frames", "2,4", "#frames=2,5"),
        ("start,end,start_frame,end_frame", "2,5,20,49", "#t=2,5"),
    ],
)
def test_times_with_their_units(header, cells, span):
    listing = index(f"path,label,{header}\na.mp4,x,{cells}\n")
    assert split_rows(listing)[0][0] == "a.mp4" + span and not listing.notes


@pytest.mark.parametrize(
    ("header", "cells", "span", "note"),
    [
        ("duration", "15", "", "ignored: duration"),
        ("offset", "3", "", "ignored: offset"),
        ("begin", "2026-01-05", "", "ignored: begin"),
        ("start,end,duration", "2,5,9", "#t=2,5", "ignored: duration"),
        ("start,end", "2,", "#t=2,", "there is no end in 1 row"),
        ("start_frame,end", "2,5", "#frames=2,5", "end is read as frames"),
        ("start (video),end", "2,5", "#t=2,5", "start (video) is read as seconds"),
        ("mode,camera", "night,c1", "", "group=camera"),
        ("subject", "s1", "", "ignored: subject"),
    ],
)
def test_what_is_unused_or_doubtful_is_named(header, cells, span, note):
    listing = index(f"path,label,{header}\na.mp4,x,{cells}\n")
    assert split_rows(listing) == [("a.mp4" + span, "x", None, None)] and note in listing.notes[0]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("path,outcome\na.mp4,x", None, "no label column.*outcome.*data.columns label="),
        ("path,label,label\na.mp4,x,y", None, "two columns are named label"),
        ("path,label,start_frame\na.mp4,x,1.5", None, "line 2: .*not a frame's number"),
        ("path;label;start_frame\na.mp4;x;1.000", None, "line 2: .*thousands"),
        ("path,label,start (s),end_frame\na.mp4,x,1,50", None, "mix frames and seconds"),
        ("path,label,start (1/100 s),end\na.mp4,x,2,5", None, "the unit of start .* is not known"),
        ("path,label,start (ticks),end\na.mp4,x,2,5", None, "the unit of start .* is not known"),
        ("path,label\na.mp4,x", "label=lable", "no such columns.*Did you mean label"),
        ("path,label\na.mp4,x", "lable=label", "ROLE=COLUMN.*Did you mean label"),
    ],
)
def test_columns_that_cannot_be_settled(content, columns, message):
    with pytest.raises(JaxtdError, match=message):
        index(content, columns=columns)


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ('Title\nwas;label;"wie, genau";wer\na;0;x;s', "path=was,label=wie, genau, group=Wer", ("a", "x", None, "s")),
        ("path,label,start,end\na.mp4,x,2,5", "start_frame=start,end_frame=end", ("a.mp4#frames=2,5", "x", None, None)),
        ("path,label,a,b_ms\na.mp4,x,2,5000", "start_s=a,end=b_ms", ("a.mp4#t=2,5", "x", None, None)),
        ("path,label,set,group\na.mp4,x,A,g", "split=none,group=", ("a.mp4", "x", None, None)),
        ("a.mp4 x 2 5 test", "path=1,label=2,start=3,end=4,split=5", ("a.mp4#t=2,5", "x", "test", None)),
        ("s,a.mp4,x", "group=1", ("a.mp4", "x", None, "s")),
    ],
)
def test_the_setting_settles_the_rest(content, columns, expected):
    assert split_rows(index(content, columns=columns)) == [expected]


def test_spellings_of_a_group_are_one_group():
    clips = index("path,label,group\na.mp4,x,Alice\nb.mp4,x,alice\nc.mp4,x,1\nd.mp4,x,1.0\ne.mp4,x,1.1\n").clips
    assert splits.groups(clips, "abcde", None) == [0, 0, 2, 2, 4]


def test_spans_of_every_kind_of_clip_hold_the_listed_frames():
    frames = numbered(range(12))
    write_video("a.mp4", frames)
    np.save("a.npy", frames)
    write_pages("a.tif", frames)
    os.mkdir("folder")
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(f"folder/{number}.png")
    by_frames = index("path,label,start_frame,end_frame\na.mp4,x,2,5\na.npy,x,2,5\na.tif,x,2,5\nfolder,x,2,5\n")
    by_time = index("path,label,start,duration\na.mp4,x,.2,.4\na.npy,x,.2,.4\na.tif,x,.2,.4\nfolder,x,.2,.4", fps=10)
    for clip in by_frames.clips + by_time.clips:
        assert numbers_of(clip.media.frames(clip.media.timeline())) == [2, 3, 4, 5]
        assert clip.file == clip.media.name.partition("#")[0]


def test_inspect_shows_the_columns_and_the_warnings(capfd):
    write_video("a.mp4", numbered(range(10)))
    index("Video,Activity,begin,end,Notes\na.mp4,x,0,0.5,dark\na.mp4,y,0.5,1.5,\n")
    assert main(["inspect", "list.csv", "--json"]) == 0
    facts = json.loads(capfd.readouterr().out)
    assert facts["columns"] == {"Video": "path", "Activity": "label", "begin": "start", "end": "end", "Notes": None}
    assert "ignored: Notes" in facts["warnings"][0]
    assert main(["inspect", "list.csv"]) == 0
    assert "begin (start), end (end), Notes (ignored)" in capfd.readouterr().out


CELLS = {
    "path": ["a.mp4", "b.mp4", "c.mp4"],
    "label": ["fall", "walk", "fall"],
    "split": ["train", "train", "test"],
    "group": ["s1", "s1", "s2"],
    "start": ["1", "2.5", "3"],
    "end": ["4", "6", "8"],
}
CLEAN = [
    ("a.mp4#t=1,4", "fall", "train", "s1"),
    ("b.mp4#t=2.5,6", "walk", "train", "s1"),
    ("c.mp4#t=3,8", "fall", "test", "s2"),
]
USUAL = {
    "path": ["path", "file_name", "Video", "clip name", "Media file"],
    "label": ["label", "Class", "activity", "Behaviour", "tag"],
    "split": ["split", "Subset", "mode", "phase"],
    "group": ["group", "Subject", "patient_id", "Participant No."],
    "start": ["start", "begin", "Onset (s)", "t_start", "startSec"],
    "end": ["end", "stop", "Offset (s)", "t_end", "finish"],
}
OTHERS = {
    "id": ["1", "2", "3"],
    "name": ["first", "second", "third"],
    "duration": ["15", "15", "15"],
    "notes": ["dark, blurred", "", 'said "ow"'],
    "type": ["rgb", "depth", "rgb"],
    "camera": ["c1", "c2", "c1"],
    "event": ["e1", "e2", "e3"],
    "fps": ["25", "30", "25"],
}


@settings(derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_shuffled_renamed_and_added_columns_give_the_clean_result_or_are_named(data):
    unknown = data.draw(st.sets(st.sampled_from(list(CELLS)), max_size=2))
    name_of = {
        role: data.draw(
            st.from_regex(rf"Q[a-z]{{2,6}}{number}", fullmatch=True)
            if role in unknown
            else st.sampled_from(USUAL[role])
        )
        for number, role in enumerate(CELLS)
    }
    added = data.draw(st.lists(st.sampled_from(list(OTHERS)), unique=True))
    columns = [[name_of[role], *CELLS[role]] for role in CELLS] + [[name, *OTHERS[name]] for name in added]
    header, *rows = zip(*data.draw(st.permutations(columns)))
    path = data.draw(st.sampled_from(["l.csv", "l.tsv", "l.json", "l.xlsx"]))
    if path == "l.json":
        Path(path).write_text(json.dumps([dict(zip(header, row)) for row in rows]))
    elif path == "l.xlsx":
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append(row)
        book.save(path)
    else:
        with open(path, "w", newline="") as file:
            csv.writer(file, delimiter="," if path == "l.csv" else "\t").writerows([header, *rows])

    settled = read_clips(path, DataConfig(columns=",".join(f"{role}={name_of[role]}" for role in unknown) or None))
    assert split_rows(settled) == CLEAN
    assert settled.columns == dict.fromkeys(added) | {name: role for role, name in name_of.items()}
    assert all(name in settled.notes[0] for name in added)
    try:
        guessed = read_clips(path, DataConfig())
    except JaxtdError as error:
        assert any(name_of[role] in str(error) for role in unknown & {"label", "start", "end"})
    else:
        misread = [name for role, name in name_of.items() if guessed.columns[name] != role]
        assert bool(misread) == (split_rows(guessed) != CLEAN)
        assert all(name in " ".join(guessed.notes) for name in misread)
