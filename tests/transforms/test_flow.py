import sys

import numpy as np
import pytest

import jaxtd
from jaxtd import DataConfig, JaxtdError
from jaxtd.config.schema import Config
from jaxtd.data.cache.frames import FrameCache
from jaxtd.media.opening import media_of
from jaxtd.runs.directory import Run
from jaxtd.transforms.flow import Flow
from tests.making import moving, texture, tiny, write_video

FLOW = {"data.flow": True, "data.fps": 10, "data.resize": "stretch"}
DATA = DataConfig(flow=True, fps=10, frames=4, size=(24, 32), resize="stretch")


def motion_in(clip):
    """In pixels of the 96 x 128 scene."""
    _, second = map(Flow(Config(data=DATA)).start_clip(), clip.clip(0, 255).astype(np.uint8))
    roots = (second[..., :2] - 128.0) / 220
    return 96 * roots * np.abs(roots)


@pytest.mark.parametrize(("pan", "dimmed"), [(0, 1), (2, 1), (0, 16)])
def test_flow_is_the_motion_against_the_scene(pan, dimmed):
    first, second = map(Flow(Config(data=DATA)).start_clip(), moving(3, -2, pan, frames=2) // dimmed)
    roots = (second[..., :2] - 128.0) / 220
    motion = 96 * roots * np.abs(roots)
    assert (first[..., :2] == 128).all() and first[..., 2].mean() > 60
    np.testing.assert_allclose(motion[10:14, 14:18].mean((0, 1)), [3, -2], atol=0.3)
    assert np.abs(motion[1:3, 2:8]).mean() < 0.2


def test_grain_on_a_bare_wall_counts_as_still():
    clip = moving(3, 0, frames=2).astype(float)
    clip[:, :, :40] = 100
    clip += np.random.default_rng(0).normal(0, 4, clip.shape)
    motion = np.abs(motion_in(clip))
    assert motion[10:14, 14:18, 0].mean() > 2.5 and motion[:, :6].mean() < 0.2  # unweighted, it is 1.1


@pytest.mark.parametrize("level", [0, 100])
def test_a_mover_on_a_plain_backdrop_is_not_taken_for_the_camera(level):
    clip = np.full((2, 96, 128, 3), level)
    clip[0, 28:68, 44:84] = clip[1, 28:68, 47:87] = texture(1, 40)
    np.testing.assert_allclose(motion_in(clip)[10:14, 14:18].mean((0, 1)), [3, 0], atol=0.3)


@pytest.mark.parametrize("bars", [np.s_[:, :, np.r_[:40, 88:128]], np.s_[:, np.r_[:28, 68:96]]])
def test_black_bars_change_neither_panning_nor_grain_nor_brightness(bars):
    panning = np.array([texture(0, 160)[:96, left : left + 128] for left in (0, 2)])
    wall = np.random.default_rng(0).normal(100, 4, panning.shape)
    panning[bars] = wall[bars] = 0
    assert np.abs(motion_in(panning)).max() < 0.5
    assert np.abs(motion_in(wall)[8:16, 11:21]).mean() < 0.1
    assert Flow(Config(data=DATA)).start_clip()(wall[0].astype(np.uint8))[8:16, 11:21, 2].mean() == pytest.approx(
        100, abs=1
    )


def test_flow_is_the_same_from_the_cache_and_without_it(tmp_path):
    media, numbers, found = media_of(write_video(tmp_path / "a.mp4", moving(3, 1), fps=5)), np.array([2, 2, 4, 5]), []
    for changes in ({}, {"cache": "off"}, {"cache_format": "jpeg"}, {"flow": False}):
        cache = FrameCache(Config(data=DataConfig(**vars(DATA) | changes)))
        found.append(cache.frames(media, cache.prepare([media])[0], numbers).copy())
    assert (found[0] == found[1]).all() and (found[0] == found[2]).all() and (found[0] != found[3]).mean() > 0.9
    # At twice the video's rate, every other frame repeats the one before.
    assert [np.abs(frame[..., :2] - 128.0).max() > 20 for frame in found[0]] == [True, True, True, False]


def test_a_run_learns_directions_and_predicts_as_it_validates():
    clips = [(moving(0, 3 if n % 2 else -3, seed=n), "down" if n % 2 else "up") for n in range(10)]
    chosen = {"train.steps": 30, "model.features": "max", "model.cell": "none", "model.readout": "mean"}
    summary = jaxtd.fit(tiny(FLOW | chosen | {"data.speed": 0.3, "optim.lr": 0.05}), "run", clips)
    assert summary["val"]["accuracy"] == 1
    predictor, scores = jaxtd.Predictor("run", trust_code=True), jaxtd.evaluate("run", clips, trust_code=True)
    clip = clips[0][0]
    assert predictor.predict(clip).probabilities["up"] == pytest.approx(scores.probabilities[0, 1], abs=1e-5)
    windows = [window.probabilities["up"] for window in predictor.timeline(clip, window=4, stride=1)]
    assert windows == pytest.approx(
        [predictor.predict(clip[n : n + 4]).probabilities["up"] for n in range(3)], abs=1e-5
    )


def test_each_frame_gets_an_answer_from_cached_features_of_flow():
    clips = [(moving(n % 3, 2, seed=n), ["a", "a", "a", "b", "b", "b"]) for n in range(5)]
    summary = jaxtd.fit(tiny(FLOW | {"task.per_frame": True, "model.freeze": "all", "data.fps": None}), "run", clips)
    held_out = [clips[int(member.name[5:-1])] for member in Run("run").split() if member.split == "val"]
    scores = jaxtd.evaluate("run", held_out, trust_code=True)
    assert scores.loss == pytest.approx(summary["val"]["loss"], rel=1e-4)
    answers = jaxtd.Predictor("run", trust_code=True).predict(held_out[0][0])
    np.testing.assert_allclose([list(a.probabilities.values()) for a in answers], scores.probabilities[:6], atol=1e-5)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(JaxtdError, match=r"OpenCV.*\[flow\]"):
        jaxtd.fit(tiny(FLOW), "run", [(moving(1, 1, frames=2), n % 2) for n in range(4)])


@pytest.mark.parametrize(
    ("key", "value"), [("data.fps", None), ("model.differences", "frames"), ("data.contrast", 0.2)]
)
def test_what_does_not_go_with_flow_is_named(key, value):
    with pytest.raises(JaxtdError, match=key):
        jaxtd.load_config("flow", {key: value})
