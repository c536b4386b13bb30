"""A list says only what was labelled."""

from pathlib import Path

import numpy as np
import pytest

from jaxtd import DataConfig
from jaxtd.annotations.read import read_clips
from jaxtd.annotations.table import LabelType
from jaxtd.annotations.targets import FrameTimes, to_targets

CLASSES = LabelType(per_frame=True)
SEVERAL = LabelType(per_frame=True, several=True)
HEADER = "path,label,start,end\n"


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
