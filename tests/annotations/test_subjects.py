"""Labels that say which animal of the tracks did it."""

import json
import os

import numpy as np
import pytest

from jaxtd.annotations.read import list_clips
from jaxtd.annotations.table import LabelType
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.config.schema import DataConfig
from jaxtd.data import splits
from jaxtd.errors import JaxtdError
from jaxtd.media.spans import subject_of
from tests.cages import write_cage

EVENTS = LabelType(per_frame=True)
HEADER = "path,subject,label,start_frame,end_frame"


def listing(folder, rows, cages=None, label_type=EVENTS, header=HEADER, **data):
    for number, (name, animals) in enumerate((cages or {"1": "ab", "2": "ab"}).items()):
        write_cage(folder / f"{name}.csv", animals, number, frames=10)
    (folder / "list.csv").write_text("\n".join([header, *rows]))
    return list_clips(DataConfig(path=str(folder / "list.csv"), **data), None, label_type)


def drawn(found):
    """By file and animal, each frame's label as its first letter, with . for none and ? for unknown."""
    names = sorted({value.name for clip in found.clips for value in clip.values} - {""})
    columns = {name: place for place, name in enumerate(names)}

    def letters(clip):
        targets = to_targets(clip, columns, EVENTS, FrameTimes(np.arange(10), None))
        return "".join("?" if np.isnan(row).any() else names[row.argmax()][0] if row.any() else "." for row in targets)

    return {os.path.basename(clip.file)[0] + (subject_of(clip.media) or ""): letters(clip) for clip in found.clips}


def groups_of(found):
    return splits.groups(found.clips, [clip.media.digest() for clip in found.clips], None)


def test_two_animals_may_do_different_things_at_once_and_one_without_a_row_did_nothing(tmp_path):
    found = listing(tmp_path, ["1.csv,a,hit,2,5", "1.csv,B,flee,3,6", "2.csv,B,hit,0,1"])
    assert drawn(found) == {"1a": "..hhhh....", "1b": "...ffff...", "2a": "..........", "2b": "hh........"}
    assert groups_of(found) == [0, 0, 2, 2]
    assert not found.notes


@pytest.mark.parametrize("second", "ab")
def test_an_animal_that_was_never_scored_is_not_background(tmp_path, second):
    found = listing(tmp_path, ["1.csv,a,hit,2,5", f"2.csv,{second},hit,0,1"])
    assert drawn(found) == {"1a": "..hhhh....", f"2{second}": "hh........"}
    assert "no row names b in 1.csv" in found.notes[0]
    assert [clip.group for clip in found.clips] == [None, None]


def test_an_empty_row_says_that_an_animal_was_watched(tmp_path):
    found = listing(tmp_path, ["1.csv,a,hit,2,5", "1.csv,b,,,", "2.csv,c,hit,0,1"], {"1": "ab", "2": "cd"})
    assert drawn(found) == {"1a": "..hhhh....", "1b": "..........", "2c": "hh........"}


def test_labels_that_fill_their_recordings_say_nothing_of_an_animal_without_any(tmp_path):
    rows = [f"{who},{span}" for who in ("1.csv,a", "1.csv,b", "2.csv,a") for span in ("hit,0,4", "rest,5,9")]
    assert drawn(listing(tmp_path, rows)) == dict.fromkeys(["1a", "1b", "2a"], "hhhhhrrrrr")


def test_rows_without_a_subject_are_unknown_unless_their_label_never_has_one(tmp_path):
    found = listing(tmp_path, ["1.csv,a,hit,0,1", "1.csv,b,hit,2,2", "1.csv,,hit,4,5", "1.csv,,sleep,8,9"], {"1": "ab"})
    assert drawn(found) == {"1a": "hh..??..ss", "1b": "..h.??..ss"}
    assert "sleep never has a subject" in found.notes[0]
    assert "no subject in 1 row, the first on line 4" in found.notes[1]


@pytest.mark.parametrize("others", [["1.csv,intruder,hit,7,8"], ["2.csv,a,hit,7,8"], ["2.csv,resident,hit,7,8"]])
def test_a_subject_that_the_tracker_lacks_is_refused(tmp_path, others):
    rows = ["1.csv,resident,hit,2,5", *others]
    with pytest.raises(JaxtdError, match=r"line 2: the subject resident is no animal of 1.csv, which has a.*b\. Give"):
        listing(tmp_path, rows)
    assert drawn(listing(tmp_path, rows, per_animal=False))["1"].startswith("..hhhh.")


def test_subjects_that_only_tell_the_recordings_apart_stay_groups(tmp_path):
    found = listing(tmp_path, [f"{n}.csv,M{n},hit,2,5" for n in "123"], dict.fromkeys("123", "ab"))
    assert list(drawn(found)) == ["1", "2", "3"]
    assert [clip.group for clip in found.clips] == ["M1", "M2", "M3"]
    assert "none of the tracker's animals" in found.notes[0]


def test_tracks_of_one_animal_are_read_whoever_the_subject_is(tmp_path):
    found = listing(tmp_path, ["1.csv,M1,hit,2,5", "2.csv,M2,hit,0,1"], {"1": "a", "2": "a"})
    assert drawn(found) == {"1": "..hhhh....", "2": "hh........"}


def test_recordings_that_share_a_named_animal_stay_together(tmp_path):
    cages = {"1": "ab", "2": "bc", "3": "de", "4": "fg", "5": "hi"}
    found = listing(tmp_path, [f"{n}.csv,{who},hit,2,5" for n, animals in cages.items() for who in animals], cages)
    assert groups_of(found) == [0, 0, 0, 0, 4, 4, 6, 6, 8, 8]


def test_a_trackers_numbers_tie_no_recordings_together(tmp_path):
    cages = {str(n): [f"track_{k}" for k in range(size)] for n, size in enumerate([2, 2, 2, 3, 3, 2])}
    found = listing(tmp_path, [f"{n}.csv,{who},hit,2,5" for n, animals in cages.items() for who in animals], cages)
    assert len(set(groups_of(found))) == 6
    assert not found.notes


def test_the_animals_of_a_recording_have_one_split(tmp_path):
    header = f"{HEADER},split"
    rows = ["1.csv,a,hit,2,5,train", "1.csv,b,hit,2,5,train", "2.csv,b,hit,0,1,test"]
    assert [clip.split for clip in listing(tmp_path, rows, header=header).clips] == ["train", "train", "test", "test"]
    with pytest.raises(JaxtdError, match="A recording stays on one side"):
        listing(tmp_path, [*rows, "2.csv,a,hit,0,1,train"], header=header)


def test_each_animal_of_a_clip_may_have_its_own_class(tmp_path):
    rows = ["1.csv,a,bold,x", "1.csv,b,shy,x", "2.csv,b,bold,y"]
    found = listing(tmp_path, rows, label_type=LabelType(), header="path,subject,label,group")
    assert [(subject_of(clip.media), clip.label, clip.group) for clip in found.clips] == [
        ("a", "bold", "x"),
        ("b", "shy", "x"),
        ("b", "bold", "y"),
    ]
    assert not found.notes


@pytest.mark.parametrize(("declared", "watched"), [("a", ["1a"]), ("abz", ["1a", "1b"])])
def test_a_boris_projects_subjects_were_watched(tmp_path, declared, watched):
    write_cage(tmp_path / "1.csv", frames=10)
    events = [[0.2, "a", "hit", "", ""], [0.6, "a", "hit", "", ""]]
    project = {
        "behaviors_conf": {"0": {"type": "State event", "code": "hit"}},
        "subjects_conf": {str(n): {"key": "", "name": name, "description": ""} for n, name in enumerate(declared)},
        "observations": {"first": {"file": {"1": ["1.csv"]}, "type": "MEDIA", "events": events}},
    }
    (tmp_path / "p.boris").write_text(json.dumps(project))
    found = drawn(list_clips(DataConfig(path=str(tmp_path / "p.boris"), rate=10, tracks=True), None, EVENTS))
    assert found == dict(zip(watched, ["..hhhh....", ".........."]))


def test_each_animal_has_its_own_treatment_and_second_coder(tmp_path):
    rows = ["1.csv,a,hit,2,5,Ann,drug,Mon", "1.csv,B,hit,6,7,Ann,saline,", "1.csv,a,hit,3,5,Ben,,", "1.csv,b,,,,Ben,,"]
    found = listing(tmp_path, rows, {"1": "ab"}, header=f"{HEADER},coder,treatment,weekday", coder="Ann")
    assert [dict(clip.about) for clip in found.clips] == [
        {"treatment": t, "weekday": "Mon"} for t in ("drug", "saline")
    ]
    found.clips = [clip._replace(annotations=clip.second_coding) for clip in found.clips]
    assert drawn(found) == {"1a": "...hhh....", "1b": ".........."}


def test_each_animal_keeps_its_treatment_where_the_list_names_the_video(tmp_path):
    rows = ["1.mp4,a,hit,2,5,drug", "1.mp4,b,hit,6,7,saline"]
    clips = listing(tmp_path, rows, {"1": "ab"}, header=f"{HEADER},treatment", tracks=True).clips
    assert [dict(clip.about)["treatment"] for clip in clips] == ["drug", "saline"]
