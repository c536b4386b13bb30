from types import SimpleNamespace

import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.config.architecture import Layout
from jaxtd.config.layers import Recurrence
from jaxtd.inference.network import Network
from tests.inference.untrained import noise, numbers, untrained
from tests.making import ROOT, write_video

PLACE = ("start", "end", "start_frame", "end_frame", "frame", "time")


def pushed(stream, frames, times=None):
    buffer, answers = np.empty_like(frames[0]), []
    for number, frame in enumerate(frames):
        buffer[:] = frame  # as cameras do
        answers.append(stream.push(buffer, None if times is None else times[number]))
    return [answer for answer in answers if answer]


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected):
        assert type(one) is type(other)
        assert [getattr(one, key) for key in PLACE] == pytest.approx([getattr(other, key) for key in PLACE])
        assert numbers(one) == pytest.approx(numbers(other), abs=1e-5)


@pytest.fixture(scope="module")
def at_ten_a_second():
    return untrained({"model.differences": "frames"}, frame_spacing=0.1)


@pytest.mark.parametrize(
    ("settings", "facts"),
    [
        ({"task.kind": "multilabel", "model.differences": "features", "model.cell": "lstm"}, {"frame_stride": 2.5}),
        (
            {"task.kind": "regress", "model.bidirectional": True},
            {"layout": Layout(before_cell=(Recurrence("gru", 3),))},
        ),
        ({"data.flow": True, "data.fps": 10, "model.focus": 8}, {}),
    ],
)
def test_a_stream_gives_the_timeline(settings, facts):
    predictor, frames = untrained(settings, **facts), noise(20)
    assert_same(pushed(predictor.stream(), frames), list(predictor.timeline(frames, stride=1)))


def test_a_per_frame_stream_gives_the_timeline_a_window_late_or_the_newest_frame():
    predictor, frames = untrained({"task.per_frame": True, "data.frames": 5}), noise(21)
    assert_same(pushed(predictor.stream(), frames), predictor.predict(frames)[:17])
    assert_same(pushed(predictor.stream(wait=False), frames)[-1:], [predictor.predict(frames)[-1]])


@pytest.mark.parametrize("dropped", [[], [11, 12, 13, 14, 15]], ids=len)
def test_timestamps_keep_trainings_spacing(at_ten_a_second, dropped):
    times = np.delete(np.arange(40), dropped) / 25
    video = write_video("camera.mp4", noise(len(times)), times=times)
    expected = list(at_ten_a_second.timeline(video, stride=1))
    if dropped:  # the frame after the gap completes the windows that end at 0.5 and 0.6 s, and gives the later
        del expected[2]
    assert_same(pushed(at_ten_a_second.stream(), jaxtd.read_clip(video), times), expected)


def test_the_manuals_camera_loop_runs(at_ten_a_second, monkeypatch, capsys):
    frames = [*((True, frame[..., ::-1]) for frame in noise(6)), (False, None)]
    monkeypatch.setattr(jaxtd, "Predictor", lambda run: at_ten_a_second, raising=False)
    opencv = SimpleNamespace(VideoCapture=lambda number: SimpleNamespace(read=iter(frames).__next__))
    modules = {"cv2": opencv, "time": SimpleNamespace(monotonic=iter(np.arange(6) / 10).__next__), "jaxtd": jaxtd}
    code = (ROOT / "docs/predicting.md").read_text().split('"camera.py"')[1].split("```")[0]
    exec(code, {"__builtins__": {"print": print, "__import__": lambda name, *rest: modules[name]}})
    labels = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert labels == [window.label for window in at_ten_a_second.timeline(noise(6), stride=1)]


def test_a_slow_cameras_frames_are_repeated_but_not_encoded_again(at_ten_a_second, monkeypatch):
    frames, encoded, encode = noise(6), [], Network.encode
    monkeypatch.setattr(Network, "encode", lambda self, frames: encoded.append(1) or encode(self, frames))
    found = pushed(at_ten_a_second.stream(window=8), frames, 1e9 + np.arange(6) * 0.5)
    assert len(encoded) <= 2 * 6  # the change to each, and the stillness after it
    (expected,) = at_ten_a_second.timeline(frames[[4] * 3 + [5] * 5], window=8)
    assert numbers(found[-1]) == pytest.approx(numbers(expected), abs=1e-5)


def test_deep_grey_frames_take_the_runs_range(capsys):
    predictor = untrained({"data.range": "1000,3550"})
    frames = noise(6, (16, 16, 1))[..., 0]
    assert_same(
        pushed(predictor.stream(), 1000 + 10 * frames.astype(np.uint16)), list(predictor.timeline(frames, stride=1))
    )
    capsys.readouterr()
    pushed(predictor.stream(), frames)
    assert capsys.readouterr().err.count("it is 8-bit") == 1


def test_bad_frames_and_times_are_named_and_leave_the_stream_usable(at_ten_a_second):
    stream, frames = at_ten_a_second.stream(), noise(12)
    stream.push(frames[0], 5.0)
    for frame, time, cause in [
        (None, 5.1, "camera gives nothing"),
        (frames, 5.1, "one picture"),
        (frames[0].transpose(2, 0, 1), 5.1, r"\(3, 20, 24\)"),
        (frames[0] * 7.3, 5.1, "unknown range"),
        (frames[0], None, "Only some"),
        (frames[0], 4.0, "never go back"),
        (frames[0], float("nan"), "never go back"),
    ]:
        with pytest.raises(JaxtdError, match=cause):
            stream.push(frame, time)
    assert [w.end_frame for w in pushed(stream, frames[:3], [5.1, 5.2, 5.3])] == [3]
    with pytest.raises(JaxtdError, match="Give `time` in seconds"):
        pushed(at_ten_a_second.stream(), frames, np.arange(12) * 40)
