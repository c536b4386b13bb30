import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import jaxtd
from jaxtd.cli import main
from jaxtd.inference.network import Network
from jaxtd.runs import checkpoints
from tests.making import fading, pairs, tiny, write_run, write_video


def values(prediction):
    return list(prediction.probabilities.values())


def test_evaluate_and_predict_agree_clip_by_clip(trained, videos):
    scored, predictor = jaxtd.evaluate(trained, videos, trust_code=True), jaxtd.Predictor(trained, trust_code=True)
    assert scored.count == 20
    for path, row in zip(scored.paths, scored.probabilities):
        assert values(predictor.predict(path)) == pytest.approx(row, abs=1e-5)
        assert values(predictor.predict(jaxtd.read_clip(path))) == pytest.approx(row, abs=1e-5)


def test_views_are_averaged(trained):
    clip, predictor = fading(0, frames=8), jaxtd.Predictor(trained, trust_code=True)
    expected = np.mean([values(predictor.predict(clip[first::2])) for first in (0, 1)], 0)
    found = jaxtd.evaluate(trained, [(clip, "brighter")], views=2, trust_code=True)
    assert found.probabilities[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("differences", ["none", "frames", "features"])
def test_windows_equal_separate_predictions_and_encode_each_frame_once(differences, monkeypatch):
    jaxtd.fit(tiny({"model.differences": differences, "train.steps": 1}), "run", pairs(frames=4))
    predictor, recording = (
        jaxtd.Predictor("run", trust_code=True),
        np.random.default_rng(0).integers(0, 256, (45, 16, 16, 3), np.uint8),
    )
    encoded, encode = [], Network.encode_any
    monkeypatch.setattr(
        Network,
        "encode_any",
        lambda self, frames: encoded.append(len(frames["frames"]) - self.extra_frames) or encode(self, frames),
    )
    for stride in (1, 3, 7):
        encoded.clear()
        windows = list(predictor.timeline(recording, stride=stride))
        assert [(w.start_frame, w.end_frame) for w in windows] == [(n, n + 3) for n in range(0, 42, stride)]
        assert sum(encoded) <= 45
        for window in windows:
            assert values(window) == pytest.approx(
                values(predictor.predict(recording[window.start_frame :][:4])), abs=1e-5
            )
    for length in (1, 3):
        (short,) = predictor.timeline(recording[:length])
        assert values(short) == pytest.approx(values(predictor.predict(recording[:length])), abs=1e-5)


def test_a_timeline_uses_trainings_spacing(trained):
    write_video("long.mp4", np.concatenate([fading(0, 36), fading(1, 36)]), fps=30)
    windows = list(jaxtd.Predictor(trained, trust_code=True).timeline("long.mp4", stride=4))
    # Training saw 4 frames of clips that last 1.2 s.
    assert [(w.start, w.end, w.label) for w in windows] == [
        (0, pytest.approx(0.9), "brighter"),
        (pytest.approx(1.2), pytest.approx(2.1), "darker"),
    ]


@pytest.mark.parametrize(("encoder", "differences"), [("vgg16_bn", "frames"), ("resnet18", "features")])
def test_an_export_runs_without_jaxtd_and_matches_predict(tmp_path, encoder, differences):
    write_run("run", {"model.encoder": encoder, "model.differences": differences, "data.fps": 10, "data.size": 32})
    assert main(["export", "run", "out"]) == 0
    clips = np.array([fading(n, 4, (32, 32)) for n in range(3)])
    np.save("clips.npy", clips)
    script = (
        "import sys; sys.modules.update(jaxtd=None, flax=None); import jax, numpy as np\n"
        "model = jax.export.deserialize(bytearray(open('out/model.jax', 'rb').read()))\n"
        "assert model.platforms == ('cpu', 'cuda'); clips = np.load('clips.npy')\n"
        "print(model.call(clips).tolist() + model.call(clips[:1, :2]).tolist())"
    )
    found = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    predictor = jaxtd.Predictor("run")
    np.testing.assert_allclose(found, [values(predictor.predict(clip)) for clip in [*clips, clips[0, :2]]], atol=1e-5)
    stored, weights = (
        safetensors.numpy.load_file("out/model.safetensors"),
        checkpoints.load(tmp_path / "run/checkpoints").weights,
    )
    assert stored.keys() == weights.keys() and all(np.array_equal(stored[name], weights[name]) for name in weights)
    assert main(["export", "out", "out"]) == 2


def test_a_timeline_without_timestamps_uses_trainings_spacing_in_frames(trained):
    windows = jaxtd.Predictor(trained, trust_code=True).timeline(np.concatenate([fading(0), fading(1)]), stride=4)
    # Training saw 4 of each clip's 12 frames.
    assert [(w.start, w.start_frame, w.end_frame, w.label) for w in windows] == [
        (None, 0, 9, "brighter"),
        (None, 12, 21, "darker"),
    ]
