"""Who was watched in a BORIS observation, for what, and when."""

import json
from pathlib import Path

import av
import numpy as np
import pytest

from jaxtd import DataConfig, JaxtdError
from jaxtd.annotations.read import read_clips
from jaxtd.cli import main
from tests.annotations import tools
from tests.annotations.tools import boris_edited, boris_marks, boris_project, frames_of, observation, rows_of, video

INTERVAL = "observation time interval"
GROOM = [("groom", 2, 4)]


@pytest.fixture(autouse=True)
def two_videos(in_own_folder):
    video("a.mov")
    video("b.mov")


def cages():
    return boris_project("l.boris", observation("one", {"a.mov": 10}, GROOM), observation("two", {"b.mov": 10}, GROOM))


def test_declared_animals_and_behaviours_are_kept():
    both = {"events": boris_marks(("resident", "groom", 2, 4), ("intruder", "groom", 3, 5))}
    alone = {"events": boris_marks(("resident", "groom", 1, 2))}
    path = boris_edited(cages(), ["resident", "intruder"], ["attack"], one=both, two=alone)
    assert rows_of(path) == (
        {
            "a.mov": {("resident", "groom", 2, 4), ("intruder", "groom", 3, 5)},
            "b.mov": {("resident", "groom", 1, 2), ("intruder", "", None, None)},
        },
        ["attack", "groom"],
    )
    assert frames_of(path)[0] == {"a.mov": {"groom": [(20, 49)]}, "b.mov": {"groom": [(10, 19)]}}


def test_an_event_without_a_subject_is_given_to_no_animal():
    expected = {("", "groom", 2, 4)}
    assert rows_of(boris_edited(cages(), ["resident", "intruder"]))[0] == {"a.mov": expected, "b.mov": expected}
    mixed = {"events": boris_marks(("rat", "groom", 5, 6), ("", "groom", 2, 4))}
    assert rows_of(boris_edited(cages(), ["rat"], one=mixed))[0]["a.mov"] == {*expected, ("rat", "groom", 5, 6)}


def test_an_exports_rows_have_their_subjects():
    day = observation("day", {"a.mov": 10}, [("groom", 2, 4), ("groom", 5, 6), ("rear", 7, 8)])
    text = Path(tools.boris_aggregated("l.csv", day)).read_text()
    for subject in ("ann", "bob"):
        text = text.replace("No focal subject", subject, 1)
    found = {("ann", "groom", 2, 4), ("bob", "groom", 5, 6), ("", "rear", 7, 8)}
    assert rows_of(tools.write_text("l.csv", text))[0] == {"a.mov": found}


def test_events_are_cut_to_the_interval():
    events = [("groom", 0, 0.5), ("groom", 1, 3), ("groom", 5, 9), ("lick", 4, 4), ("lick", 8, 8)]
    path = boris_project("l.boris", observation("day", {"a.mov": 10}, events, offset=100), interval=(2, 7))
    kept = {("", "groom", 2, 3), ("", "groom", 5, 7), ("", "lick", 4, 4)}
    assert rows_of(path)[0] == {"a.mov": {*kept, ("", "?", 0, 2), ("", "?", 7, 10)}}
    cut = [clip.media.name.rpartition("/")[2] for clip in read_clips(path, DataConfig()).clips]
    assert cut == ["a.mov#t=2,3", "a.mov#t=5,7"]


@pytest.mark.parametrize("lengths", [{"a.mov": 10, "b.mov": 10}, {}], ids=["stored", "measured"])
def test_an_interval_spans_the_files_of_its_observation(lengths):
    day = observation("day", {"a.mov": 10, "b.mov": 10}, [("groom", 8, 14)])
    path = boris_edited(boris_project("l.boris", day, interval=(12, 17)), day={"media_info": {"length": lengths}})
    assert frames_of(path)[0] == {"a.mov": {"?": [(0, 99)]}, "b.mov": {"groom": [(20, 39)], "?": [(0, 19), (70, 99)]}}


def test_joined_observations_keep_each_others_background():
    def halves(early, late):
        first = observation("early", {"a.mov": 10}, GROOM)
        second = observation("late", {"a.mov": 10}, [("rear", 7, 8)])
        return boris_edited(boris_project("l.boris", first, second), early={INTERVAL: early}, late={INTERVAL: late})

    both = {"groom": [(20, 39)], "rear": [(70, 79)]}
    for coder in (None, "*"):
        assert frames_of(halves([1, 5], [6, 0]), coder=coder)[0] == {"a.mov": both | {"?": [(0, 9), (50, 59)]}}
    assert frames_of("l.boris", coder="late")[0] == {"a.mov": {"rear": [(70, 79)], "?": [(0, 59)]}}
    assert frames_of(halves([1, 6], [5, 9]), coder="*")[0] == {"a.mov": both | {"?": [(0, 9), (90, 99)]}}
    with pytest.raises(JaxtdError, match="early, late"):
        frames_of("l.boris")


def test_two_observations_are_compared_where_both_looked(capsys):
    anna = observation("Anna", {"a.mov": 10}, [("groom", 0, 1), ("groom", 3, 4)])
    ben = observation("Ben", {"a.mov": 10}, [("groom", 3, 4), ("groom", 8, 9)])
    path = boris_edited(boris_project("l.boris", anna, ben), Anna={INTERVAL: [0, 6]}, Ben={INTERVAL: [2, 0]})
    assert main(["score", path, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kappa"] == 1


def test_an_observation_that_nobody_coded_is_not_background():
    found, notes = frames_of(boris_edited(cages(), two={"events": []}))
    assert list(found) == ["a.mov"] and "without events are not used: two" in notes


def test_a_state_is_paired_by_its_modifiers():
    marks = [[at, "", "groom", part, "", "NA"] for at, part in [(1, "head"), (2, "paw"), (3, "head"), (5, "paw")]]
    path = boris_edited(cages(), one={"events": marks})
    assert frames_of(path)[0]["a.mov"] == {"groom": [(10, 49)]}
    assert frames_of(path, columns="label=Modifiers")[0]["a.mov"] == {"head": [(10, 29)], "paw": [(20, 49)]}


def test_a_state_without_a_stop_is_no_point():
    with pytest.raises(JaxtdError, match=r"event 3: START has no STOP \(groom of one\)"):
        frames_of(boris_edited(cages(), one={"events": boris_marks(("", "groom", 2, 4, 6))}))
    text = Path(tools.boris_aggregated("l.csv", observation("one", {"a.mov": 10}, GROOM))).read_text()
    with pytest.raises(JaxtdError, match="line 2: START has no STOP"):
        frames_of(tools.write_text("l.csv", text.replace("4.000,2.000", "NA,NA")))


def test_an_export_has_one_offset_for_an_observation():
    day = observation("day", {"a.mov": 10, "b.mov": 10}, [*GROOM, ("rear", 7, 8)], offset=1.25)
    text = Path(tools.boris_aggregated("l.csv", day)).read_text()
    found = {"a.mov": {"groom": [(20, 39)], "rear": [(70, 79)]}, "b.mov": {}}
    assert frames_of(tools.write_text("l.csv", text.replace(",1.25,", ",,", 1))) == (found, "")
    with pytest.raises(JaxtdError, match="line 3: the time offset differs"):
        frames_of(tools.write_text("l.csv", text.replace(",1.25,", ",2,", 1)))


def test_a_video_that_is_not_as_it_was_coded_is_refused():
    with pytest.raises(JaxtdError, match=r"day lasts 15 s, but its videos .* last 10 s"):
        frames_of(boris_project("l.boris", observation("day", {"a.mov": 15}, GROOM)))


def test_sound_may_outlast_the_picture():
    with av.open("a.mov") as silent, av.open("c.mov", "w") as out:
        picture = out.add_stream_from_template(silent.streams.video[0])
        sound = out.add_stream("pcm_s16le", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 15 * 8000), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        out.mux(sound.encode(silence))
        for packet in silent.demux():
            if packet.size:
                packet.stream = picture
                out.mux(packet)
    path = boris_project("l.boris", observation("day", {"c.mov": 15, "b.mov": 10}, [("groom", 17, 19)]))
    assert frames_of(path)[0] == {"c.mov": {}, "b.mov": {"groom": [(20, 39)]}}


@pytest.mark.parametrize("length", ["1.00000E+01", "\uff11\uff10\uff0e\uff10"])
def test_a_length_that_a_spreadsheet_has_respelt_is_one_number(length):
    path = Path(tools.boris_aggregated("o.csv", tools.observation("one", {"a.mov": 10}, [("groom", 2, 4)])))
    path.write_text(path.read_text("utf-8").replace("10.000", length), "utf-8")
    assert tools.frames_of(path)[0] == {"a.mov": {"groom": [(20, 39)]}}
