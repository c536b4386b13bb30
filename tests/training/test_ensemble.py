"""Several models in one run, against the mean of each alone."""

from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import onnxruntime
import pytest

import jaxtd
from jaxtd.config import ensembles
from jaxtd.inference import network
from jaxtd.models.model import VideoModel
from jaxtd.runs.record import Record
from jaxtd.training.ensemble import joined
from jaxtd.training.finish import Trained
from tests.making import moving, tiny, write_video

NARROW = {"model.encoder": "small", "model.width": 1 / 16, "model.freeze": "all", "data.fps": 10}
MEMBERS = "data.size=8 model.cell=none model.readout=mean; data.size=24,32 data.flow=true; model.differences=frames"


def numbers(prediction):
    return list(prediction.probabilities.values())


def test_configs_come_back_from_the_one_that_stands_for_them():
    each = [tiny({"data.size": (8, 12)}), tiny({"optim.lr": 0.5, "model.readout": "mean"})]
    assert ensembles.members(ensembles.joined(each)) == each


@pytest.mark.parametrize(
    ("text", "message"),
    [("optim.lr=1", "from 2"), ("optim.lr;optim.lr", "KEY=VALUE"), ("data.frames=2;data.frames=3", "must share")],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(jaxtd.JaxtdError, match=message):
        ensembles.members(tiny({"model.ensemble": text}))


@pytest.mark.thorough
def test_every_use_of_an_ensemble_gives_the_mean_of_its_models(call, videos):
    summary = jaxtd.fit(tiny(NARROW | {"model.ensemble": MEMBERS}), "run", videos)
    path, predictor = write_video("a.mp4", moving(3, 1, frames=12)), jaxtd.Predictor("run")
    alone = [numbers(jaxtd.Predictor(member).predict(path)) for member in sorted(Path("run/members").iterdir())]
    mean, clip = np.mean(alone, 0), jaxtd.read_clip(path)
    assert len(alone) == 3 and np.ptp(alone, axis=0).max() > 1e-2
    np.testing.assert_allclose(numbers(predictor.predict(path)), mean, atol=1e-5)
    assert jaxtd.evaluate("run").loss == pytest.approx(summary["val"]["loss"], abs=1e-4)

    stream = predictor.stream()
    streamed = [each for number, frame in enumerate([*clip, clip[-1]]) if (each := stream.push(frame, number / 10))]
    np.testing.assert_allclose(numbers(streamed[0]), numbers(next(predictor.timeline(path, stride=1))), atol=1e-4)
    assert predictor.embed(path).ndim == 1
    call("predict", "run", path, "--heatmap", "maps")

    call("export", "run", "model.onnx")
    exported = onnxruntime.InferenceSession("model.onnx").run(None, predictor.inputs(path))[0][0]
    np.testing.assert_allclose(exported, mean, atol=1e-4)
    call("export", "run", "folder")
    call("export", "folder", "again.onnx")
    again = onnxruntime.InferenceSession("again.onnx").run(None, predictor.inputs(path))[0][0]
    np.testing.assert_allclose(again, mean, atol=1e-4)


def test_a_flag_outranks_what_a_files_models_set():
    models = "train.steps=3 data.size=8; train.epochs=2 data.size=9"
    Path("both.py").write_text(
        f"import jaxtd\nget_config = lambda: jaxtd.load_config('vgg_gru', {{'model.ensemble': {models!r}}})"
    )
    members = ensembles.members(jaxtd.load_config("both.py", {"train.steps": 7}))
    assert [(each.train.steps, each.data.size) for each in members] == [(7, 8), (7, 9)]


def test_each_target_has_its_own_shares():
    records = [
        Record(
            tiny({"task.kind": "regress", "train.seed": seed, "model.share": share}),
            ("x", "y"),
            learnt={"x": (1.0, 2.0), "y": (0.0, 5.0)},
        )
        for seed, share in enumerate(["1,0", 3])
    ]
    each = [Trained(own, network.model_of(own).new_weights(own.config.train.seed)) for own in records]
    inputs = {"frames": np.random.default_rng(0).integers(0, 256, (2, 3, *records[0].config.data.shape, 3), np.uint8)}
    first, second, both = (
        jax.jit(network.whole_model(record).run)(weights, inputs, np.ones((2, 3), bool))
        for record, weights in [*each, joined(each)]
    )
    np.testing.assert_allclose(both, np.array([0.25, 0]) * first + np.array([0.75, 1]) * second, atol=1e-5)


def test_members_that_differ_only_in_their_weights_are_traced_once(monkeypatch):
    records = [Record(tiny({"train.seed": seed, "model.share": 1 + seed}), ("a", "b")) for seed in range(3)]
    each = [Trained(r, network.model_of(r).new_weights(r.config.train.seed)) for r in records]
    record, weights = joined(each)
    inputs = {"frames": np.random.default_rng(0).integers(0, 256, (2, 3, *record.config.data.shape, 3), np.uint8)}
    given = weights, inputs, np.ones((2, 3), bool)
    looped, unrolled = (jax.jit(network.whole_model(record, looped=looped).run) for looped in (True, False))
    expected, traced, run = unrolled(*given), [], VideoModel.run
    monkeypatch.setattr(
        VideoModel, "run", nn.nowrap(lambda *a, method: traced.append(method) or run(*a, method=method))
    )
    np.testing.assert_allclose(looped(*given), expected, atol=1e-5)
    assert traced == ["encode", "read"]
