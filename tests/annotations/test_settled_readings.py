"""Files that could be read in two ways, and what settles it."""

import json
from pathlib import Path

import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.formats import label_studio_rate
from jaxtd.annotations.read import list_clips, read_clips
from jaxtd.annotations.table import LabelType
from jaxtd.config.schema import Config, TaskConfig
from jaxtd.data import splits
from jaxtd.errors import BadClip
from jaxtd.evaluation.lists import bout_table
from jaxtd.media.series import Series
from tests.annotations import tools
from tests.annotations.tools import rows_of, video, write_text

IN_TIME = LabelType(per_frame=True)


@pytest.fixture(autouse=True)
def two_videos(in_own_folder):
    video("a.mov")
    video("b.mov")


def test_animals_of_separate_cages_get_no_zeros_in_the_others():
    project = tools.boris_project(
        "l.boris", *(tools.observation(name, {f"{name}.mov": 10}, [("groom", 2, 4)]) for name in "ab")
    )
    events = {name: {"events": tools.boris_marks((f"mouse {name}", "groom", 2, 4))} for name in "ab"}
    found, _ = rows_of(tools.boris_edited(project, ["mouse a", "mouse b", "mouse c"], **events))
    assert found == {"a.mov": {("mouse a", "groom", 2, 4)}, "b.mov": {("mouse b", "groom", 2, 4)}}


def test_elans_participant_is_the_subject():
    tools.eaf("a.eaf", "a.mov", {"one": [("groom", 2, 4)], "two": [("rear", 3, 5)]})
    document = Path("a.eaf").read_text()
    for tier, animal in (("one", "ann"), ("two", "bob")):
        document = document.replace(f'TIER_ID="{tier}"', f'PARTICIPANT="{animal}" TIER_ID="{tier}"')
    assert rows_of(write_text("a.eaf", document))[0] == {"a.mov": {("ann", "groom", 2, 4), ("bob", "rear", 3, 5)}}


def test_what_is_used_is_not_warned_of():
    path = write_text("l.csv", "path,label,start,end,who\na.mov,groom,1,9,ann\na.mov,NA,0,1,ann\n")
    listing = read_clips(path, DataConfig(), IN_TIME)
    assert listing.columns["who"] == "subject" and not listing.notes
    path = write_text("l.csv", "path,label\na.mov,groom\nb.mov,NA\n")
    assert not read_clips(path, DataConfig(), LabelType(several=True)).notes


def test_y_among_other_flags_is_one_of_them():
    path = write_text("l.csv", "path,start,end,x,y\na.mov,0,5,1,0\na.mov,5,10,0,1\n")
    assert read_clips(path, DataConfig(), IN_TIME).clips[0].label == "x;y"
    path = write_text("l.csv", "path,x,y\na.mov,1,0\nb.mov,0,1\n")
    with pytest.raises(JaxtdError, match="no label column"):
        read_clips(path, DataConfig())
    assert [clip.label for clip in read_clips(path, DataConfig(columns="label=y")).clips] == ["0", "1"]


@pytest.mark.parametrize(("start", "seconds", "observed"), [(4.8, [4.8, 5], 9.8), (2, [5, 8], 10)])
def test_bouts_take_a_slip_for_unknown_and_a_real_overlap_for_both(start, seconds, observed):
    path = write_text("l.csv", f"path,label,start,end\na.mov,groom,0,5\na.mov,rear,{start},10\n")
    rows = bout_table.rows(bout_table.read(path, Config()), None)
    assert [row["seconds"] for row in rows] == pytest.approx(seconds)
    assert [row["observed"] for row in rows] == pytest.approx([observed, observed])


def grooming_with_calls(count, call_starts):
    rows = (f"a.mov,groom,{3 * n},{3 * n + 2}\na.mov,call,{3 * n + call_starts},{3 * n + 2.5}\n" for n in range(count))
    return "path,label,start,end\n" + "".join(rows)


@pytest.mark.parametrize("other", ["", "b.mov,groom,1,9\nb.mov,call,3,5\n"], ids=["alone", "with another"])
@pytest.mark.parametrize(
    ("count", "call_starts", "kind", "call", "groom", "observed"),
    [
        (3, 1.7, "classify", 2.4, 6, 10),
        (3, 1.9, "classify", 1.5, 5.7, 9.7),
        (1, 1.7, "classify", 0.5, 1.7, 9.7),
        (1, 1.7, "multilabel", 0.8, 2, 10),
    ],
    ids=["every bout", "one frame", "once", "said"],
)
def test_an_animals_own_bouts_show_whether_overlaps_are_slips(count, call_starts, kind, call, groom, observed, other):
    path = write_text("l.csv", grooming_with_calls(count, call_starts) + other)
    rows = bout_table.rows(bout_table.read(path, Config(task=TaskConfig(kind=kind))), None)[:2]
    assert {row["label"]: row["seconds"] for row in rows} == pytest.approx({"call": call, "groom": groom})
    assert rows[0]["observed"] == pytest.approx(observed)


def test_an_overlap_in_every_bout_needs_several_labels():
    with pytest.raises(JaxtdError, match="call overlaps groom"):
        read_clips(write_text("l.csv", grooming_with_calls(3, 1.7)), DataConfig(), IN_TIME)


def test_a_test_list_that_names_one_of_a_joined_group_leaks():
    write_text("one.csv", "path,label,start,end,group\na.mov,groom,0,5,ann\na.mov,rear,5,10,bob\n")
    write_text("two.csv", "path,label,start,end,group\nb.mov,groom,0,10,Ann\n")
    clips = list_clips(DataConfig(path="one.csv", test_path="two.csv"), None, IN_TIME).clips
    assert splits.leaks(["train", "test"], splits.groups(clips, ["1", "2"], None)) == [(1, 0)]


@pytest.mark.parametrize("top", ["0.5,oops,0.7", "x,y,z\n0.5,oops,0.7", "x,y,z\n#DIV/0!,0.6,0.7"])
def test_a_bad_cell_in_the_first_row_of_a_series_is_named(top):
    path = write_text("s.csv", f"{top}\n" + "0.1,0.2,0.3\n" * 5)
    with pytest.raises(BadClip, match=f"line {len(top.splitlines())} has .* where a number belongs"):
        Series(path).timeline()


@pytest.mark.parametrize("header", ["time,410.5,470.5", "acc,1,2", "x,y,z"])
def test_a_header_may_have_numbers(header):
    path = write_text("s.csv", f"{header}\n" + "".join(f"0.{n},0.2,0.3\n" for n in range(5)))
    assert len(Series(path).timeline().keys) == 5


@pytest.mark.parametrize(
    "header", ["path,label,start_frame,end_frame,start,end", "file,tag,first_frame,last_frame,from,to"]
)
def test_frames_and_seconds_that_disagree_are_refused(header):
    path = write_text("l.csv", f"{header}\na.mov,groom,10,19,1.0,2.0\na.mov,groom,40,69,4.0,6.0\n")
    with pytest.raises(JaxtdError, match="line 3: the frames and seconds disagree"):
        read_clips(path, DataConfig(), IN_TIME)


@pytest.mark.parametrize(("folds", "expected"), [(None, ["test", "train"]), (2, [None, None])])
def test_a_patterns_lists_are_the_splits_that_they_are_named_for(folds, expected):
    write_text("train.csv", "path,label\na.mov,groom\n")
    write_text("test.csv", "path,label\nb.mov,groom\n")
    assert [clip.split for clip in read_clips("t*.csv", DataConfig(folds=folds)).clips] == expected


@pytest.mark.parametrize(
    ("filmed_at", "edges", "expected"),
    [
        (24, {7, 31}, 24),
        (30, {7, 97}, 30),
        (30, {7, 31}, None),
        (60, {7, 47}, None),
        (10, {7, 100}, None),
        (10, {7, 240}, None),
        (10, {20, 40, 100}, 10),
        (10, {48, 120, 240}, 24),
        (10, {7, 131}, None),
        (10, {20, 40, 70, 80}, 10),
        (10, {20, 40}, None),
        (10, {20, 40, 70, 81}, None),
    ],
)
def test_frames_may_show_label_studios_rate(filmed_at, edges, expected):
    video("c.mov", rate=filmed_at)
    path = str(Path("c.mov").absolute())
    assert label_studio_rate.implied({path: edges}).get(path) == pytest.approx(expected)


def test_the_ends_of_two_videos_show_label_studios_rate():
    video("c.mov", frames=150)
    edges = {str(Path("a.mov").absolute()): {7, 100}, str(Path("c.mov").absolute()): {7, 150}}
    assert list(label_studio_rate.implied(edges).values()) == pytest.approx([10, 10])


def test_an_export_is_read_at_the_rate_that_it_shows():
    answer = {"id": 1, "result": [tools.timeline("rear", 1, 48), tools.timeline("groom", 121, 240)]}
    path = write_text("l.json", json.dumps([{"id": 1, "data": {"video": "a.mov"}, "annotations": [answer]}]))
    assert ("", "groom", 5, 10) in rows_of(path)[0]["a.mov"]


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        ("a.mov,b.mov,All animals", 2),
        ("a.mov,b.mov,Controls", 2),
        ("a.mov,b.mov,Treated mice (n = 2)", 2),
        ("x.mov,y.mov,Both cages", 2),
        ("a.mov,b.mov,c.mov", 3),
        ("a.mov,b.mov,a2", 3),
        ("a.mov,c,b.mov", 3),
    ],
)
def test_a_footer_with_a_label_and_times_is_no_recording(names, kept):
    path = write_text("l.csv", "path,label,start,end\n" + "".join(f"{name},groom,3,9\n" for name in names.split(",")))
    recordings = bout_table.read(path, Config()).recordings
    assert [Path(each.name).name for each in recordings] == names.split(",")[:kept]


@pytest.mark.parametrize("later", ["groom,7,9,ann", "groom,7,,ann"])
def test_a_forgotten_end_is_refused(later):
    path = write_text("l.csv", f"path,label,start,end,subject\na.mov,groom,2,,ann\na.mov,{later}\n")
    with pytest.raises(JaxtdError, match="line 2: the end is empty, but groom begins again on line 3"):
        bout_table.read(path, Config())


@pytest.mark.parametrize("other", ["a.mov,groom,0,1,ann", "a.mov,groom,7,8,bob", "b.mov,groom,7,8,ann"])
def test_a_last_bout_may_lack_its_end(other):
    path = write_text("l.csv", f"path,label,start,end,subject\na.mov,groom,2,,ann\n{other}\n")
    assert sum(row["seconds"] for row in bout_table.rows(bout_table.read(path, Config()), None)) == pytest.approx(9)


@pytest.mark.parametrize(
    ("header", "cells", "refusal", "columns", "span"),
    [
        ("offset,duration", "2,3", None, None, "#t=2,5"),
        ("offset,duration", "4,3", "begins or where it ends", "start=offset,duration=duration", "#t=4,7"),
        ("Alku,offset,duration", "1,2,10", "begins or where it ends", "start=Alku", "#t=1,2"),
        ("start_ms,duration", "2000,3", "unit of duration is not known", "duration_s=duration", "#t=2,5"),
    ],
)
def test_a_duration_needs_a_sure_start_and_unit(header, cells, refusal, columns, span):
    path = write_text("l.csv", f"path,label,{header}\na.mov,groom,{cells}\n")
    if refusal:
        with pytest.raises(JaxtdError, match=refusal):
            read_clips(path, DataConfig())
    assert read_clips(path, DataConfig(columns=columns)).clips[0].media.name.endswith(span)


def test_whole_numbers_without_a_header_are_refused_until_a_file_shows_their_unit():
    Path("set").mkdir()
    video("set/c.mov", frames=600)
    write_text("set/c.txt", "10 25 groom\n")
    with pytest.raises(JaxtdError, match="may be frames or seconds"):
        read_clips("set", DataConfig(), IN_TIME)
    video("set/d.mov", frames=600)
    write_text("set/d.txt", "30 55 groom\n")
    assert read_clips("set", DataConfig(), IN_TIME).clips[0].annotations[0].span == (10, 25, False)
