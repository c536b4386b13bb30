"""A list says only what was labelled."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

from jaxtd import DataConfig, JaxtdError, load_config, tasks
from jaxtd.annotations.read import Labels, read_clips
from jaxtd.annotations.table import LabelType, every_kind
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.data import dataset, examining, examples, splits
from jaxtd.data.cache.frames import FrameCache
from tests.annotations.tools import frames_of, video, write_text

CLASSES = LabelType(per_frame=True)
SEVERAL = LabelType(per_frame=True, several=True)
HEADER = "path,label,start,end\n"
IN_FRAMES = "path,label,start_frame,end_frame\n"
PREDICTED = "path,label,score,start_frame,end_frame,start,end\n"


def listed(content, label_type=CLASSES, **settings):
    Path("list.csv").write_text(content)
    return read_clips("list.csv", DataConfig(**settings), label_type)


def drawn(clip, label_type=CLASSES, frames=10, rate=1):
    """A letter for each frame: its label, a dot for none, or a question mark."""
    times = FrameTimes(np.arange(frames), np.arange(frames) / rate)
    targets = to_targets(clip, {"a": 0, "b": 1}, label_type, times)
    return "".join(
        "+" if a == b == 1 else "a" if a == 1 else "b" if b == 1 else "." if a == b == 0 else "?" for a, b in targets
    )


@pytest.mark.parametrize("label_type", [CLASSES, SEVERAL])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("v.mp4,a,1,6\nv.mp4,NA,4,8", ".aaa????.."),
        ("v.mp4,NA,4,\nv.mp4,a,1,6", ".aaa??????"),
        ("v.mp4,NA,,\nv.mp4,a,1,3\nv.mp4,b,5,6", "?aa??b????"),
        ("v.mp4,NA,0,\nv.mp4,a,1,3\nv.mp4,NA,2,3", "?a????????"),
        ("v.mp4,NA,,\nw.mp4,a,1,3", "??????????"),
    ],
)
def test_an_unknown_row_wins_unless_it_has_no_times(rows, expected, label_type):
    assert drawn(listed(HEADER + rows, label_type).clips[0], label_type) == expected


def test_an_empty_cell_hides_no_other_rows_label():
    (clip,) = listed("path,start,end,a,b\nv.mp4,0,4,1,\nv.mp4,2,4,,1\nv.mp4,4,10,0,0", SEVERAL).clips
    assert drawn(clip, SEVERAL) == "aa++......"


@pytest.mark.parametrize("column", ["subject", "Animal ID", "individual", "actor"])
def test_rows_know_who_did_it(column):
    listing = listed(f"path,label,start,end,{column}\nv.mp4,a,1,2,Ann\nv.mp4,a,3,4,bob\nv.mp4,a,5,6,ann\nv.mp4,NA,7,8,")
    assert [row.subject for row in listing.clips[0].annotations] == ["Ann", "bob", "Ann", ""]


def test_the_subject_is_found_beside_a_group_or_can_be_chosen():
    content = "path,label,start,end,group,animal,tail\nv.mp4,a,1,2,g,x,red\nv.mp4,a,3,4,g,y,blue"
    for setting, expected in ((None, ["x", "y"]), ("subject=tail", ["red", "blue"]), ("subject=none", ["", ""])):
        (clip,) = listed(content, columns=setting).clips
        assert [row.subject for row in clip.annotations] == expected
        assert clip.group == "g"


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [
        (["a", "b", "a", "c"], ["a", "b", "a", "c"]),
        (["ab", "cb", "d", "ef"], ["a+b+c", "a+b+c", "d", "e+f"]),
        (["ia", "ib", "ai", "ic"], ["a", "b", "a", "c"]),
        (["ri", "ir", "r", "i"], [None, None, None, None]),
    ],
)
def test_recordings_that_share_a_subject_share_a_group(subjects, expected):
    rows = [f"{n}.mp4,a,{k},{k + 1},{name}" for n, names in enumerate(subjects) for k, name in enumerate(names)]
    listing = listed("path,label,start,end,subject\n" + "\n".join(rows))
    assert [clip.group for clip in listing.clips] == expected


def learnt(content, **settings):
    """The classes, and by recording a letter for each frame's target, with a question mark for none."""
    given = {"data.path": os.path.abspath(write_text("list.csv", content)), "data.size": 8, "data.cache": "off"}
    config, listing = dataset.listed(load_config("vgg_gru", given | {"task.per_frame": True} | settings))
    cache = FrameCache(config)
    usable, _ = examining.examine(listing, cache)
    task = dataset.task_for(config, usable, listing.classes)
    letters = ["." if name == "background" else name for name in task.names]
    return task.names, {
        Path(example.clip.file).stem: "".join(
            "?" if np.isnan(row).all() else letters[row.argmax()] if row.any() else "." for row in example.target
        )
        for example in examples.of(usable, task, cache.sampler)
    }


@pytest.fixture
def filled():
    """A list whose labels fill three recordings of 12 frames. A fourth has none."""
    for name in ("u", "v", "w", "new"):
        video(f"{name}.mov", frames=12)
    return IN_FRAMES + "".join(f"{name}.mov,NA,0,0\n{name}.mov,a,1,5\n{name}.mov,b,6,11\n" for name in "uvw")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("new.mov,a,4,6", "????aaa?????"),
        ("new.mov,a,0,2", "aaa?????????"),
        ("new.mov,a,0,1\nnew.mov,b,2,3", "aabb????????"),
        ("new.mov,a,0,4\nnew.mov,b,5,8", "aaaaabbbb???"),
        ("new.mov,a,1,2\nnew.mov,b,9,10", "?aa??????bb?"),
    ],
)
def test_a_part_of_a_recording_beside_full_ones_adds_no_background(filled, rows, expected):
    names, targets = learnt(filled + rows)
    assert names == ("a", "b")
    assert targets == dict.fromkeys("uvw", "?aaaaabbbbbb") | {"new": expected}


def test_the_rest_is_unknown_also_where_labels_can_be_absent(filled):
    assert learnt(filled + "new.mov,a,4,6", **{"task.kind": "multilabel"})[1]["new"] == "????aaa?????"
    assert learnt(filled.replace(",b,", ",background,") + "new.mov,a,4,6")[1]["new"] == "????aaa?????"
    assert "only a part of" in listed(filled + "new.mov,a,4,6").notes[-1]


def test_lists_that_have_a_background_keep_it(filled):
    row = "new.mov,a,4,6"
    assert learnt(filled + row, **{"task.background": True})[1]["new"] == "....aaa....."
    assert learnt(filled.replace("6,11", "6,8") + row)[1]["new"] == "....aaa....."
    assert learnt(IN_FRAMES + "u.mov,a,0,11\nv.mov,b,0,11\nw.mov,a,0,11\n" + row)[1]["new"] == "....aaa....."
    assert learnt(filled + "new.mov,,,")[1]["new"] == "............"


@pytest.mark.parametrize("kind", ["classify", "multilabel"])
def test_the_rows_of_a_review_say_nothing_of_other_time(filled, kind):
    header = "kind,path,start_frame,end_frame,start,end,label,predicted,score\n"
    rows = [
        ",u.mov,2,3,,,a,,",
        "suspect,u.mov,6,7,0.6,0.8,b,a,0.5",
        "suspect,v.mov,6,7,0.6,0.8,nothing,a,0.5",
        "unsure,new.mov,1,2,0.1,0.3,b,a or b,0.9",
        "unsure,new.mov,5,6,0.5,0.7,background,a or b,0.8",
        "unsure,new.mov,8,9,0.8,1.0,,a or b,0.7",
    ]
    _, targets = learnt(header + "\n".join(rows), **{"task.kind": kind})
    assert targets == {"u": "..aa..bb....", "v": "??????..????", "new": "?bb??..?????"}


@pytest.mark.parametrize("label_type", [LabelType(), CLASSES, SEVERAL])
@pytest.mark.parametrize(
    ("header", "times", "problem"),
    [
        ("start,end", ",9", "start is empty"),
        ("start,end", "n/a,9", "start is n/a"),
        ("start,end", "8,N/A", "end is N/A"),
        ("start,end", ",", "start is empty"),
        ("start_frame,end_frame", "-,9", "start_frame is -"),
        ("start,duration", ",2", "start is empty"),
        ("start,duration", "8,", "duration is empty"),
    ],
)
def test_a_time_that_was_left_out_is_not_made_up(header, times, problem, label_type):
    with pytest.raises(JaxtdError, match=f"line 3: the {problem}"):
        listed(f"path,label,{header}\nv.mp4,a,1,2\nv.mp4,a,{times}", label_type)


@pytest.mark.parametrize("label_type", [LabelType(), CLASSES])
def test_an_event_without_times_does_not_fill_its_recording(label_type):
    with pytest.raises(JaxtdError, match="line 4: the start is n/a"):
        listed(HEADER + "v.mp4,a,1,2\nv.mp4,a,3,4\nw.mp4,a,n/a,n/a", label_type)


def test_empty_times_that_have_a_meaning_keep_it():
    clips = listed(HEADER + "u.mp4,a,7,\nv.mp4,,,\nw.mp4,a,,\nx.mp4,NA,,3").clips
    assert list(map(drawn, clips)) == [".......aaa", "..........", "aaaaaaaaaa", "???......."]


@pytest.mark.parametrize("suffix", [".mp4", ""])
@pytest.mark.parametrize(
    "remark",
    [
        "Total,,,",
        "TOTAL:,,4,7",
        "Sum,a,4,7",
        "Mean,,2.0,3.5",
        "Total (s),3 events,,00:03 min",
        ",Total,,7",
        "v{},Total,,7",
        "v{} Total,,4,7",
        "Exported on 5 January by Anna,,,",
        "Coded by,Anna,,",
    ],
)
def test_totals_and_footers_are_no_recordings(remark, suffix):
    rows = [f"v{suffix},a,1,2", f"w{suffix},b,3,5"]
    listing = listed(HEADER + "\n".join([*rows, remark.format(suffix)]))
    assert list(map(drawn, listing.clips)) == [".a........", "...bb....."]
    assert "remarks are not used: line 4" in listing.notes[0]


def test_a_total_hides_no_column_of_labels():
    listing = listed("path,a,b\nu.mp4,1,0\nv.mp4,1,1\nTotal,2,1", LabelType(several=True))
    assert [clip.label for clip in listing.clips] == ["a", "a;b"]


def test_a_recording_may_be_named_total():
    Path("total.mp4").touch()
    assert len(listed(HEADER + "v.mp4,a,1,2\ntotal,a,1,2\nmissing,b,1,2").clips) == 3


WRITTEN = "v.mov,a,0.9,3,14,0.1,0.5\nv.mov,NA,,20,24,0.6667,0.8333\nv.mov,b,0.8,40,49,1.3333,1.6667\n"


@pytest.mark.parametrize("is_there", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        (",b,", ",a,", {"a": [(3, 14), (40, 49)], "b": None}),
        ("0.1,0.5", "0.1,0.55", {"a": [(3, 16)]}),
        ("1.3333,", "1.25,", {"b": [(38, 49)]}),
        ("3,14,0.1,0.5", "3,17,0.1,0.6", {"a": [(3, 17)]}),
        ("3,14,0.1,0.5", "3,17,0.1,", {"a": [(3, 17)]}),
        ("3,14,0.1,0.5", "3,,0.1,0.6", {"a": [(3, 17)]}),
        ("3,14,0.1,0.5", "3,,,0.6", {"a": [(3, 17)]}),
        ("0.5\n", "0.5\nv.mov,a,,,,1.8,1.9\n", {"a": [(3, 14), (54, 56)]}),
        ("0.5\n", "0.5\nv.mov,a,,54,56\n", {"a": [(3, 14), (54, 56)]}),
        ("1.3333,1.6667", "1.33,1.67", {}),
        ("1.6667\n", "1.6667\nTotal,,1.7,63,87,2.1,3\n", {}),
    ],
)
def test_corrections_to_predicted_events_count(old, new, changed, is_there):
    if is_there:
        video("v.mov", rate=30, frames=60)
    (clip,) = listed(PREDICTED + WRITTEN.replace(old, new)).clips
    expected = list("." * 20 + "?" * 5 + "." * 35)
    for label, spans in ({"a": [(3, 14)], "b": [(40, 49)]} | changed).items():
        for first, last in spans or ():
            expected[first : last + 1] = label * (last + 1 - first)
    assert drawn(clip, frames=60, rate=30) == "".join(expected)


@pytest.mark.parametrize("is_there", [True, False])
@pytest.mark.parametrize(
    ("old", "new"), [("0.1,0.5", "0.1,0.6"), ("3,14", "3,15"), ("3,14", "0,14"), ("0.1,0.5", "0.2,0.6")]
)
def test_a_correction_that_could_be_of_either_cell_is_refused(old, new, is_there):
    if is_there:
        video("v.mov", rate=30, frames=60)
    with pytest.raises(JaxtdError, match="line 2: the frames and seconds disagree"):
        listed(PREDICTED + WRITTEN.replace(old, new))


def test_a_mistyped_correction_is_not_passed_over():
    with pytest.raises(JaxtdError, match=r"line 2: .*not a time"):
        listed(PREDICTED + WRITTEN.replace("0.1,0.5", "0.1,0..7"))


@pytest.mark.parametrize("decimals", [2, 3, 4])
@pytest.mark.parametrize("rate", [10, 29.97, 60])
def test_rounded_seconds_are_no_correction_and_hide_none(rate, decimals):
    def content(edited=None):
        rows = [
            f"v.npy,a,1,{first},{last + 7 * (n == edited)},{first / rate:.{decimals}f},{(last + 1) / rate:.{decimals}f}"
            for n, (first, last) in enumerate(spans)
        ]
        return PREDICTED + "\n".join(rows)

    np.save("v.npy", np.zeros((9, 3)))
    for seed in range(10):
        edges = sorted(random.Random(seed).sample(range(1, 20_000), 8))
        spans = list(zip(edges[::2], edges[1::2]))
        assert [row.span[:2] for row in listed(content()).clips[0].annotations] == spans
        with pytest.raises(JaxtdError, match=f"line {seed % 4 + 2}: the frames and seconds disagree"):
            listed(content(seed % 4))


def test_tracks_check_one_anothers_rate():
    for name in "uv":
        np.save(f"{name}.npy", np.zeros((60, 3)))
    clips = listed(PREDICTED + "u.npy,a,1,10,19,1,2\nu.npy,b,1,30,39,3,4\nv.npy,a,1,0,1,0,0.42").clips
    assert drawn(clips[1]) == "aaaa......"


def test_dropped_frames_are_no_correction():
    video("v.mov", np.delete(np.arange(60), range(10, 30)) / 10)
    path = write_text("list.csv", PREDICTED + "v.mov,a,1,2,9,0.2,3.0\nv.mov,b,1,15,19,3.5,4.0")
    assert frames_of(path)[0] == {"v.mov": {"a": [(2, 9)], "b": [(15, 19)]}}


def simplest_reading(content):
    labels = Labels.read(DataConfig(path=write_text("list.csv", content)))
    return next(labels.fitting(every_kind(per_frame=True)))


@pytest.mark.parametrize(
    "content",
    [IN_FRAMES + "v.mov,a,0,23\nv.mov,b,20,49", HEADER + "v.mov,a,0,2.4\nv.mov,b,2,5"],
    ids=["frames", "seconds"],
)
def test_a_slip_is_unknown_and_named(content):
    video("v.mov", frames=50)
    label_type, listing = simplest_reading(content)
    assert label_type == CLASSES
    assert "list.csv, line 3: b overlaps a on line 2" in listing.notes[0]
    assert learnt(content)[1] == {"v": "a" * 20 + "????" + "b" * 26}


def bouts_in_turn(count):
    return "".join(f"v.mp4,{'ab'[n % 2]},{100 * n},{100 * n + 99}\n" for n in range(count))


@pytest.mark.parametrize(
    ("rows", "is_slip"),
    [
        (bouts_in_turn(10) + "v.mp4,b,40,43", True),
        (bouts_in_turn(10) + "v.mp4,b,40,79", False),
        (bouts_in_turn(120) + "v.mp4,b,40,79", True),
        (bouts_in_turn(10) + "".join(f"v.mp4,blink,{n},{n + 2}\n" for n in range(10, 900, 100)), False),
        ("".join(f"v.mp4,a,{n},{n}\nv.mp4,b,{n + 80},{n + 80}\n" for n in range(100)), False),
    ],
    ids=["brief", "long", "long but rare", "brief but usual", "a row for each frame"],
)
def test_only_real_overlap_makes_several_labels(rows, is_slip):
    assert simplest_reading(IN_FRAMES + rows)[0] == (CLASSES if is_slip else SEVERAL)


def test_two_subjects_that_overlap_are_no_slip():
    assert simplest_reading("path,label,start,end,subject\nv.mp4,a,0,5.1,x\nv.mp4,b,5,9,y")[0] == SEVERAL


def test_spans_of_one_label_join():
    listing = listed(HEADER + "v.mp4,a,1,5\nv.mp4,a,3,7\nv.mp4,b,8,9")
    assert drawn(listing.clips[0]) == ".aaaaaa.b."
    assert not listing.notes


def test_overlaps_are_found_between_frames_and_seconds():
    video("v.mov")
    assert simplest_reading(PREDICTED + "v.mov,a,1,0,49,,\nv.mov,b,,,,2,8")[0] == SEVERAL


@pytest.mark.parametrize(
    ("label_type", "content"),
    [
        (
            CLASSES,
            "path,label,start,end,subject\nv.mp4,b,0,3.2,X\nv.mp4,a,3,6,x\nv.mp4,NA,5,7,\nv.mp4,a,8,9,y\nw.mp4,a,1,2,z",
        ),
        (SEVERAL, "path,start,end,a,b\nv.mp4,0,4,1,0\nv.mp4,2,6,0,1\nv.mp4,5,9,,0"),
        (LabelType(numbers=True, per_frame=True), "path,start,end,label\nv.mp4,0,4,0.5\nv.mp4,2,6,1.5\nv.mp4,2,3,2.5"),
    ],
)
def test_the_order_of_rows_changes_nothing(label_type, content):
    def meaning(rows):
        listing = listed("\n".join([header, *rows]), label_type)
        kind = label_type.kind
        config = load_config("events", {"task.kind": kind})
        names = tasks.for_clips(config, listing.clips, listing.classes).names
        column_of = {name: place for place, name in enumerate(names)}
        frames = FrameTimes(np.arange(100), np.arange(100) / 10)
        return names, {
            clip.file: (clip.label, clip.group, to_targets(clip, column_of, label_type, frames).tobytes())
            for clip in listing.clips
        }

    header, *rows = content.split("\n")
    for seed in range(8):
        assert meaning(random.Random(seed).sample(rows, len(rows))) == meaning(rows)


def test_a_list_for_one_label_says_nothing_of_recordings_that_it_does_not_name():
    write_text("a.csv", HEADER + "v.mp4,a,1,2\nw.mp4,a,1,2")
    write_text("b.csv", HEADER + "v.mp4,b,3,4")
    both, only_a = read_clips("?.csv", DataConfig(), SEVERAL).clips
    assert drawn(both, SEVERAL) == ".a.b......"
    targets = to_targets(only_a, {"a": 0, "b": 1}, SEVERAL, FrameTimes(np.arange(3), np.arange(3.0)))
    np.testing.assert_equal(targets.T, [[0, 1, 0], [np.nan] * 3])


def test_the_frames_of_an_array_may_count_from_one():
    np.save("v.npy", np.zeros((4, 3)))
    (clip,) = listed("path,frame,label\nv.npy,1,a\nv.npy,2,b\nv.npy,3,b\nv.npy,4,a").clips
    assert drawn(clip, frames=4) == "abba"


TRACKS = [f"{folder}/m{n}DLC_shuffle1{end}" for n, folder in enumerate("aab") for end in (".csv", "_filtered.csv")]


def test_a_folder_gives_each_recordings_filtered_tracks():
    for path in [*TRACKS, "b/m9DLC_shuffle1.csv"]:
        write_text(f"set/{path}", "x,y\n1,2\n")
    listing = read_clips("set", DataConfig(tracks=True))
    assert [os.path.relpath(clip.file, "set") for clip in listing.clips] == [*TRACKS[1::2], "b/m9DLC_shuffle1.csv"]
    assert "filtered tracks are used" in listing.notes[0]


@pytest.mark.parametrize(
    ("paths", "groups", "expected"),
    [
        (TRACKS, ",,,,,", [0, 0, 2, 2, 4, 4]),
        (TRACKS, "g,,g,h,,", [0, 0, 0, 0, 4, 4]),
        (["raw/m.h5", "clean/m_filtered.h5", "a/pose.h5", "b/pose.h5"], ",,,", [0, 0, 2, 3]),
    ],
)
def test_twins_in_a_list_stay_on_one_side(paths, groups, expected):
    rows = "".join(f"{path},x,{group}\n" for path, group in zip(paths, groups.split(",")))
    clips = listed("path,label,group\n" + rows, LabelType()).clips
    assert splits.groups(clips, "abcdef", None) == expected
