"""Time in which nothing was measured is unknown, in every form of answer."""

import csv
import json
from argparse import Namespace
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.annotations.targets import FrameTimes
from jaxtd.cli import clips, main
from jaxtd.config.architecture import Preprocessing
from jaxtd.evaluation.for_report import figures
from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.review import doubts
from jaxtd.interop.description import record_of
from jaxtd.runs.directory import Run, SplitRow
from jaxtd.runs.record import Absence
from jaxtd.tasks.results import ScoredClip
from tests.inference.test_stream import pushed
from tests.inference.untrained import noise, numbers, untrained
from tests.making import texture, write_run, write_video

RATS = [f"{rat}.nose.{part}" for rat in "ab" for part in ("x", "y", "likelihood")]
PER_FRAME = {"task.per_frame": True, "data.rate": 10}
TRACKS = {"data.tracks": True, "model.encoder": "none", "data.frames": 16}
UNSCALED = Preprocessing((0.0,), (1.0,))


@pytest.fixture(scope="module")
def of_rats():
    return untrained(PER_FRAME | TRACKS | {"data.channels": RATS}, preprocessing=UNSCALED, absence=Absence())


@pytest.fixture(scope="module")
def of_video():
    return untrained(PER_FRAME, absence=Absence())


def rats(frames=100):
    rows = np.random.default_rng(0).uniform(0, 9, (frames, 6)).astype(np.float32)
    rows[:, 2::3] = 0.9
    return rows


def unknown(predictor, clip):
    """The first and last frames of each NA event, once it is checked that nothing else is said of them."""
    events = predictor.events(clip)
    spans = [(event.start_frame, event.end_frame) for event in events if event.label == "NA"]
    frames = [frame for first, last in spans for frame in range(first, last + 1)]
    for event in events:
        assert (event.score is None) == (event.label == "NA")
        assert event.label == "NA" or not set(frames) & set(range(event.start_frame, event.end_frame + 1))
    answers = predictor.predict(clip)
    assert [one.frame for one in answers if one.label == "NA"] == frames
    assert all(set(numbers(answers[frame])) == {None} for frame in frames)
    return spans


def test_a_long_stretch_without_a_keypoint_is_unknown_and_a_short_one_is_bridged(of_rats, capsys):
    rows = rats()
    rows[10:20] = np.nan  # exactly 1 s
    rows[40:50] = np.nan
    rows[50:60, 2::3] = 0.01  # unlikely
    rows[70:90, :3] = np.nan  # the other rat is still seen
    assert unknown(of_rats, rows) == [(40, 59)]
    assert "2.0 of its 10.0 s were not measured" in capsys.readouterr().err


@pytest.mark.parametrize("frames", [3, 100])
def test_a_track_without_any_reading_is_one_unknown_stretch(of_rats, frames):
    assert unknown(of_rats, np.full((frames, 6), np.nan)) == [(0, frames - 1)]


def test_a_recording_in_which_one_animal_is_never_seen_is_unknown(of_rats):
    rows = rats()
    rows[:60, 3:] = np.nan
    assert unknown(of_rats, rows) == []
    rows[:, 3:] = np.nan
    assert unknown(of_rats, rows) == [(0, 99)]


def test_readings_that_only_flicker_are_unknown_and_frequent_occlusions_are_not(of_rats):
    rows = rats()
    rows[:30][np.arange(30) % 6 < 4] = np.nan
    rows[40:89][np.arange(49) % 10 < 9] = np.nan
    assert unknown(of_rats, rows) == [(40, 88)]


def test_one_keypoint_of_four_is_no_pose_but_a_still_animal_is():
    settings = PER_FRAME | TRACKS | {"data.channels": [f"{point}.{axis}" for point in "abcd" for axis in "xy"]}
    rows = np.random.default_rng(0).uniform(1, 9, (140, 8))
    rows[10:30, 2:] = rows[40:60, 4:] = np.nan
    rows[70:90] = rows[69]
    rows[100:120] = 0
    assert unknown(untrained(settings, preprocessing=UNSCALED, absence=Absence()), rows) == [(10, 29), (100, 119)]


@pytest.mark.parametrize(("absence", "spans"), [(Absence(), [(10, 29), (40, 59), (70, 89), (101, 119)]), (None, [])])
def test_a_dead_sensor_is_unknown_though_another_reads(absence, spans):
    settings = PER_FRAME | TRACKS | {"data.channels": "ax,ay,az,heart"}
    rows = np.random.default_rng(0).normal(0, 1, (140, 4))
    rows[10:30, :3] = rows[40:60, 0] = rows[130:135, 0] = np.nan
    rows[70:90] = rows[69]
    rows[100:120, :3] = 0
    assert unknown(untrained(settings, preprocessing=UNSCALED, absence=absence), rows) == spans


def test_a_stream_gives_the_same_unknown_frames(of_rats):
    rows = rats(140)
    rows[10:15] = rows[40:90] = np.nan
    assert [one.frame for one in pushed(of_rats.stream(), rows) if one.label == "NA"] == list(range(40, 90))
    # Without waiting, a stretch is known to be long only after its first second.
    assert [one.frame for one in pushed(of_rats.stream(wait=False), rows) if one.label == "NA"] == list(range(50, 90))


@pytest.mark.parametrize("fps", [None, 5])
def test_a_gap_in_a_sensors_clock_is_unknown_until_the_next_reading(fps, call):
    settings = TRACKS | {"task.per_frame": True, "data.channels": "level", "data.fps": fps}
    write_run("run", settings, {"preprocessing": UNSCALED})
    times = np.concatenate([np.arange(0, 31), np.arange(36, 61), np.arange(260, 300)]) / 10
    Path("a.csv").write_text("time_s,level\n" + "".join(f"{time},{np.sin(time)}\n" for time in times))
    call("predict", "run", "a.csv", "--events", "--out", "said.csv")
    rows = list(csv.DictReader(Path("said.csv").read_text().splitlines()))
    assert [(row["start"], row["end"], row["score"]) for row in rows if row["label"] == "NA"] == [("6.0", "26.0", "")]
    assert all(float(row["end"]) <= 6 or float(row["start"]) >= 26 for row in rows if row["label"] != "NA")


def filmed(frames=90):
    """A scene that pans, with a sensor's noise."""
    scene = texture(0, 256).astype(float)
    grain = np.random.default_rng(0).normal(0, 3, (frames, 48, 64, 1))
    return (np.array([scene[:48, n : n + 64] for n in range(frames)]) + grain).clip(0, 255).astype(np.uint8)


def test_black_and_frozen_video_is_unknown_after_compression(of_video):
    frames = filmed(120)
    frames[10:15] = frames[30:50] = 0
    frames[70:110] = frames[69]
    black, frozen = unknown(of_video, write_video("a.mp4", frames, crf="23", g="30"))
    assert black == (30, 49)
    assert 70 <= frozen[0] <= 78 and 106 <= frozen[1] <= 109  # The codec refines the first few.


def test_dark_still_and_slow_video_is_measured(of_video):
    still = texture(0, 64)[:48] + np.random.default_rng(0).normal(0, 3, (40, 48, 64, 1))
    assert unknown(of_video, write_video("still.mp4", still.clip(0, 255).astype(np.uint8), crf="18")) == []
    assert unknown(of_video, filmed() // 16) == []
    assert unknown(of_video, filmed()[::6].repeat(6, 0)) == []


def resting(grain=3):
    """An animal that rests, walks until frame 80, rests for 8 s and walks again, under a camera that stands still."""
    places = np.cumsum([0] * 50 + [1] * 30 + [0] * 80 + [-1] * 20)
    frames = np.repeat(texture(0, 64)[None, :48] / 2 + 60, len(places), 0)
    for frame, place in zip(frames, places):
        frame[20:32, 5 + place : 17 + place] = 20
    return (frames + np.random.default_rng(0).normal(0, grain, (len(frames), 48, 64, 1))).astype(np.uint8)


@pytest.mark.parametrize("crf", ["23", "28", "32", "40"])
def test_immobility_is_measured_though_the_codec_has_removed_the_noise(of_video, crf):
    assert unknown(of_video, write_video("a.mp4", resting(), crf=crf)) == []


def test_a_stream_without_noise_keeps_its_immobility(of_video):
    assert "NA" not in {one.label for one in pushed(of_video.stream(), resting(grain=0))}


def test_a_freeze_shows_against_the_still_scenes_of_its_own_recording(of_video):
    frames = resting()
    frames[70:160] = frames[69]
    ((first, last),) = unknown(of_video, write_video("a.mp4", frames, crf="23"))
    assert 70 <= first <= 75
    assert 157 <= last <= 159


@pytest.mark.parametrize("has_clock", [False, True])
@pytest.mark.parametrize("fault", ["frozen", "black", "noisy black"])
def test_a_dead_camera_is_unknown_in_spite_of_noise_or_a_clock(of_video, fault, has_clock):
    frames = filmed(100)
    random = np.random.default_rng(0)
    frames[30:80] = {"frozen": frames[29], "black": 0, "noisy black": random.normal(8, 5, (50, 48, 64, 1)).clip(0)}[
        fault
    ]
    if has_clock:
        frames[30:80, 1:5, 1:17] = random.integers(0, 2, (5, 4, 16, 1)).repeat(10, 0) * 255
    ((first, last),) = unknown(of_video, write_video("a.mp4", frames, crf="18"))
    assert 30 <= first <= 32
    assert last == 79


def test_a_glowing_animal_in_the_dark_is_measured(of_video):
    frames = np.random.default_rng(0).normal(8, 2, (40, 48, 64, 3)).clip(0).astype(np.uint8)
    for number, frame in enumerate(frames):
        frame[2:4, number : number + 2] = 60
    assert unknown(of_video, frames) == []


def test_a_gap_in_a_videos_timestamps_is_unknown(of_video):
    times = np.append(np.arange(30), np.arange(80, 110)) / 10
    (gap,) = [event for event in of_video.events(write_video("a.mp4", filmed(60), times=times)) if event.label == "NA"]
    assert (gap.start, gap.end) == pytest.approx((2.9, 8))


def test_a_run_that_did_not_record_its_training_takes_only_black_for_unknown():
    frames = filmed()
    frames[:20] = 0
    frames[30:50] = 128
    frames[60:] = frames[59]
    assert unknown(untrained(PER_FRAME), frames) == [(0, 19)]


@pytest.mark.parametrize("kind", ["classify", "multilabel", "regress"])
def test_a_clip_or_a_window_that_was_not_measured_has_no_answer(kind, call):
    write_run("run", {"task.kind": kind, "data.rate": 10}, {"absence": Absence()})
    frames = noise(60)
    np.save("frozen.npy", frames[[0] * 9])
    frames[20:40] = 0
    np.save("part.npy", frames)
    np.save("black.npy", frames[20:40])
    expected = {"classify": {"label": "NA"}, "multilabel": {"labels": ["NA"]}, "regress": {}}[kind]
    expected["values" if kind == "regress" else "probabilities"] = dict.fromkeys("abc")
    said = call("predict", "run", "black.npy", "frozen.npy", "part.npy", "--json")
    assert [expected.items() <= line.items() for line in said] == [True, True, False]
    windows = call("predict", "run", "part.npy", "--window", 4, "--stride", 1, "--json")
    assert [line["start_frame"] for line in windows if expected.items() <= line.items()] == list(range(17, 40))
    json.dumps(windows, allow_nan=False)


def test_one_answer_for_a_long_clip_leaves_out_its_black_windows():
    write_run("run", {"data.fps": 10}, {"absence": Absence()})
    frames = noise(8)
    padded = np.concatenate([frames, np.zeros_like(frames)])
    expected = numbers(jaxtd.Predictor("run").predict(frames))
    assert numbers(jaxtd.Predictor("run").predict(padded)) == pytest.approx(expected, abs=1e-6)
    scores = jaxtd.evaluate("run", [(padded, "a"), (padded[8:], "b")])
    assert scores.probabilities.tolist() == [pytest.approx(expected, abs=1e-5)]


def test_a_single_frame_has_no_answer_from_a_run_that_looks_at_motion():
    assert untrained({"model.differences": "frames"}).predict(noise(1)).label == "NA"


def test_the_video_hatches_unknown_time(call):
    write_run("run", PER_FRAME, {"absence": Absence()})
    frames = noise(60)
    frames[20:] = 0
    np.save("a.npy", frames)
    call("predict", "run", "a.npy", "--video", "said.mp4")
    with av.open("said.mp4") as video:
        lane = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)][40][24:36, 120:150].astype(int)
    assert np.ptp(lane, axis=2).max() < 20  # It is grey, and so of no label.
    assert np.ptp(lane) > 60


def test_a_run_without_a_fixed_rate_sees_a_faster_recording_at_its_own():
    predictor = untrained({"task.per_frame": True}, frame_spacing=0.1)
    frames = noise(12)
    usual = predictor.predict(write_video("usual.mp4", frames, 10, crf="0"))
    fast = predictor.predict(write_video("fast.mp4", frames.repeat(3, 0), 30, crf="0"))
    np.testing.assert_allclose(list(map(numbers, fast[::3])), list(map(numbers, usual)), atol=1e-5)


def test_a_clip_in_other_units_than_the_runs_is_refused():
    predictor = untrained({"data.range": "1000,3550"}, saw_eight_bit=False)
    with pytest.raises(JaxtdError, match="outside the run's range"):
        predictor.predict(noise(4) / 10)
    with pytest.raises(JaxtdError, match="8-bit"):
        predictor.predict(noise(4))


def learnt_from(*boxes):
    write_run("run", {})
    Run("run").write_split([SplitRow(f"a.mp4#xywh={box}", "a", "train", box) for box in boxes])


def test_a_run_that_learnt_from_one_crop_looks_there():
    learnt_from("4,0,12,16")
    frames = noise(4)
    expected = numbers(jaxtd.Predictor("run", crop=(0, 0, 12, 16)).predict(frames[:, :16, 4:16]))
    assert numbers(jaxtd.Predictor("run").predict(frames)) == pytest.approx(expected, abs=1e-6)
    assert numbers(pushed(jaxtd.Predictor("run").stream(), frames)[0]) == pytest.approx(expected, abs=1e-5)
    assert jaxtd.evaluate("run", [(frames, "a")]).probabilities[0] == pytest.approx(expected, abs=1e-5)


def test_a_run_that_learnt_from_several_crops_refuses_whole_frames():
    learnt_from("0,0,12,16", "12,0,12,16")
    with pytest.raises(JaxtdError, match="cannot answer for whole frames"):
        jaxtd.Predictor("run")
    with pytest.raises(JaxtdError, match="cannot answer for whole frames"):
        jaxtd.evaluate("run", [(noise(4), "a")])
    np.save("a.npy", noise(4))
    Path("list.csv").write_text('path,label,crop\na.npy,a,"12,0,12,16"\n')
    assert jaxtd.evaluate("run", "list.csv").count == 1


def test_unmeasured_frames_have_no_features(of_rats):
    rows = rats()
    rows[40:60] = np.nan
    assert np.flatnonzero(np.isnan(of_rats.embed(rows)).any(1)).tolist() == list(range(40, 60))


def test_only_measured_stretches_are_offered_for_labelling(of_rats):
    rows = np.full((30, 3), 1 / 3)
    rows[10:20] = np.nan
    task = of_rats._network.task
    for length in (10, 25):
        assert sorted((each.start_frame, each.after) for each in doubts.unsure(task, rows, length)) == [
            (0, 10),
            (20, 30),
        ]
    assert doubts.unsure(task, rows[10:20], 5) == []


def test_the_report_draws_unmeasured_time_as_unknown(of_rats):
    task = of_rats._network.task
    predicted = np.zeros((30, len(task.names)), np.float32)
    predicted[:, task.labels[0]] = 1
    unmeasured = np.arange(30) // 10 == 1
    targets = np.where(unmeasured[:, None], np.nan, predicted)
    scored = [ScoredClip("a.npy", FrameTimes(np.arange(30), np.arange(30) / 10))]
    found = Predictions(predicted, targets, scored, np.array(["a"]), unmeasured)
    (timeline,) = (each for each in figures.figures_of(task, found) if each.kind == "timeline")
    assert timeline.labels[-1] == "not known"
    for spans in timeline.series.values():
        assert sorted(spans) == [(0, 1, 0), (1, 2, len(task.labels)), (2, 3, 0)]


def test_an_export_takes_the_one_crop_that_its_run_learnt_from():
    learnt_from("4,0,12,16")
    assert main(["export", "run", "exported"]) == 0
    assert record_of(json.loads(Path("exported/model.json").read_text())).config.data.crop == (4, 0, 12, 16)


def test_a_search_for_tracks_names_the_twins_that_it_leaves_out(capsys):
    write_run("run", PER_FRAME | TRACKS | {"data.channels": RATS}, {"preprocessing": UNSCALED})
    Path("cages").mkdir()
    for name in ("one.csv", "one_filtered.csv"):
        np.savetxt(f"cages/{name}", rats(), delimiter=",", header=",".join(RATS), comments="")
    found = clips.given_in(Namespace(run="run", clips=["cages"], outputs=mock.Mock()))
    assert [Path(media.name).name for media in found] == ["one_filtered.csv"]
    assert "not the unfiltered files beside them: one_filtered.csv" in capsys.readouterr().err
