import json
import math
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import jaxtd
from jaxtd import JaxtdError
from jaxtd.runs import checkpoints, metrics
from jaxtd.runs.directory import Run
from jaxtd.training.plan import make_plan
from jaxtd.training.step import Step
from tests.making import fading, losses, pairs, summary_of, tiny, write_video


def test_a_run_learns_and_leaves_its_files(trained):
    summary = summary_of(trained)
    assert (summary["steps"], summary["val"]["count"], summary["val"]["accuracy"]) == (40, 4, 1)
    assert losses(trained)[-1] < 0.1 * losses(trained)[0]
    assert [line["step"] for line in metrics.read(Run(trained)) if "loss" not in line] == [10, 20, 30, 40]
    assert summary["best_step"] in checkpoints.steps(trained / "checkpoints")
    data, logged = next((trained / "tensorboard").iterdir()).read_bytes(), []
    while data:
        (length,) = struct.unpack_from("<Q", data)
        logged += [v.simple_value for v in Event.FromString(data[12 : 12 + length]).summary.value if v.tag == "loss"]
        data = data[16 + length :]
    assert logged == losses(trained)


def test_200_steps_on_8_devices_trace_once_and_count_13_clips_as_13(monkeypatch):
    traces, train = [], Step.train
    monkeypatch.setattr(Step, "train", lambda *arguments: traces.append(1) or train(*arguments))
    config = tiny({"devices.count": 8, "train.steps": 200, "train.eval_every": 150})
    summary = jaxtd.fit(config, "run", pairs(65, classes=13))
    assert (summary["devices"], summary["steps"], len(traces)) == (8, 200, 1)
    assert summary["val"]["count"] == np.sum(summary["val"]["confusion"]) == 13
    assert not any("compiled again" in warning for warning in summary["warnings"])


def test_resuming_with_other_devices_workers_and_cache_gives_the_same_losses(videos):
    chosen = {"train.steps": 9, "model.dropout": 0.2}
    jaxtd.fit(tiny(chosen), "whole", videos)
    jaxtd.fit(tiny(chosen | {"train.steps": 3, "devices.count": 8}), "parts", videos)
    jaxtd.fit(tiny(chosen | {"train.steps": 6, "devices.count": 2, "data.workers": 0}), "parts", videos)
    jaxtd.fit(tiny(chosen | {"data.cache": "off"}), "parts", videos)
    assert losses("parts") == pytest.approx(losses("whole"), rel=1e-4) and len(losses("parts")) == 9


def test_a_finished_run_says_so_and_other_settings_are_refused(trained, videos, capsys):
    run = shutil.copytree(trained, "run")
    before = {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file()}
    assert jaxtd.fit(tiny({"optim.lr": 0.02}), run, videos) == summary_of(trained)
    assert "start afresh" in capsys.readouterr().err
    with pytest.raises(JaxtdError, match=r"optim\.lr was 0\.02, and is now 0\.01"):
        jaxtd.fit(tiny(), run, videos)
    assert before == {path: path.read_bytes() for path in before}


def test_changed_data_is_refused(videos):
    shutil.copytree(videos, "set")
    jaxtd.fit(tiny(), "run", "set")
    write_video("set/darker/1.mp4", fading(77))
    Path("set/darker/3.mp4").unlink()
    with pytest.raises(JaxtdError, match=r"gone or unusable: \S*/3\.mp4; changed: \S*/1\.mp4"):
        jaxtd.fit(tiny({"train.steps": 9}), "run", "set")


@pytest.mark.parametrize(
    ("overrides", "data", "message"),
    [
        ({"devices.count": 8, "train.batch_size": 12}, pairs(), "multiple of 8, such as 16"),
        ({"devices.count": 9}, pairs(), "JAX has 8"),
        ({"devices.memory": "grow"}, pairs(), "too late"),
        ({}, pairs(classes=1), "only one class"),
        ({}, ".", "no clips"),
        ({"train.class_weights": "1,2,3"}, pairs(), "a weight for each"),
        ({"model.encoder": "vgg19"}, pairs(), "Did you mean vgg16"),
        ({}, pairs(classes=20), "20 different numbers for 20 clips"),
        ({"model.encoder": "vgg16"}, pairs(), "at least 32"),
    ],
)
def test_mistakes_are_caught_before_anything_is_written(overrides, data, message):
    with pytest.raises(JaxtdError, match=message):
        jaxtd.fit(tiny(overrides), "run", data)
    assert not Path("run").exists()


def test_a_second_trainer_is_refused():
    with Run("run").claimed(), pytest.raises(JaxtdError, match="already training"):
        jaxtd.fit(tiny(), "run", pairs())


def test_early_stopping_and_test_clips_scored_once(videos):
    chosen = {"optim.lr": 0, "train.steps": 50, "train.eval_every": 2, "train.patience": 3, "data.folds": 4}
    summary = jaxtd.fit(tiny(chosen), "run", videos)
    assert (summary["steps"], summary["best_step"], summary["stopped_early"]) == (8, 2, True)
    assert summary["test"]["count"] == 5 and "test" not in Path("run/metrics.jsonl").read_text()
    assert checkpoints.load(Path("run/checkpoints"), "best").progress.step == 2
    assert jaxtd.evaluate("run", trust_code=True).paths == [m.name for m in Run("run").split() if m.split == "test"]


def poisoned(logits, labels):
    return logits[:, 0] * math.nan


def test_a_loss_that_stays_non_finite_stops_the_run():
    with pytest.raises(JaxtdError, match="no longer finite"):
        jaxtd.fit(tiny({"train.loss": poisoned, "train.steps": 500, "train.eval_every": 500}), "run", pairs())
    assert len(losses("run")) < 40 and not Path("run/summary.json").exists()


def test_ruined_weights_never_replace_good_ones(monkeypatch):
    train = Step.train

    def ruining(self, state, batch):
        state, result = train(self, state, batch)
        return state._replace(
            weights={n: w / (state.step != 4) * (state.step != 4) for n, w in state.weights.items()}
        ), result

    monkeypatch.setattr(Step, "train", ruining)
    with pytest.raises(JaxtdError, match="checkpoint of step 2 is untouched"):
        jaxtd.fit(tiny({"train.checkpoint_every": 2}), "run", pairs())
    assert checkpoints.steps(Path("run/checkpoints")) == [2]


def test_the_demonstration_yields_to_flags(capsys):
    def planned(overrides, data=None):
        plan = make_plan(jaxtd.load_config("vgg_gru", overrides), data)
        return plan.demonstration, plan.config.data.size, plan.config.train.steps, plan.config.model.width

    assert planned({}) == (True, 32, 160, 1)
    assert capsys.readouterr().err.count("demonstration") == 1
    assert planned({"data.size": 224, "train.epochs": 30}) == (True, 224, None, 1)
    assert planned({}, "videos") == (False, 224, None, 1)


def test_init_keeps_the_model_and_renews_the_head(trained):
    jaxtd.fit(tiny({"optim.lr": 0, "train.steps": 1}), "run", pairs(), init=trained, trust_code=True)
    old, new = (checkpoints.load(run / "checkpoints").weights for run in (trained, Path("run").absolute()))
    assert {name for name in old if not np.array_equal(old[name], new[name])} == {
        "params/head/kernel",
        "params/head/bias",
    }


def test_your_own_code_trains_and_reloads_only_when_trusted(videos):
    Path("mine.py").write_text(
        "import flax.linen as nn, optax, jaxtd\n"
        "class Mine(nn.Module):\n"
        "    train: bool\n"
        "    @nn.compact\n"
        "    def __call__(self, x):\n"
        "        x = nn.BatchNorm(not self.train)(nn.Dense(3)(x.mean((1, 2))))\n"
        "        return nn.Dropout(0.1, deterministic=not self.train)(x)\n"
        "def loss(logits, labels): return 7 + 0 * optax.sigmoid_binary_cross_entropy(logits[:, 0], labels)\n"
        "def blacken(clip, rng): return 0 * clip\n"
        "def get_config(): return jaxtd.Config(data=jaxtd.DataConfig(size=16, augment=blacken),\n"
        "    model=jaxtd.ModelConfig(encoder=Mine, cell=nn.LSTMCell), train=jaxtd.TrainConfig(steps=2, loss=loss))\n"
    )
    summary = jaxtd.fit(jaxtd.load_config("mine.py", {"devices.count": 2}), "run", videos)
    assert losses("run") == pytest.approx([7, 7])
    weights = checkpoints.load(Path("run/checkpoints").absolute()).weights
    black = -weights["params/encoder/Dense_0/kernel"].sum(0)
    np.testing.assert_allclose(weights["batch_stats/encoder/BatchNorm_0/mean"], (1 - 0.99**2) * black, rtol=1e-3)
    Path("mine.py").unlink()
    with pytest.raises(JaxtdError, match="--trust-code"):
        jaxtd.Predictor("run")
    assert jaxtd.evaluate("run", trust_code=True).loss == pytest.approx(summary["val"]["loss"], rel=1e-5)


@pytest.mark.parametrize(
    "choices",
    [
        pytest.param({"model.differences": "features"}, marks=pytest.mark.thorough),
        {"model.differences": "frames", "data.fps": 10},
    ],
)
def test_cached_features_give_the_encoders_outputs(videos, capsys, choices):
    frozen = {"model.freeze": "all", **choices}
    summary = jaxtd.fit(tiny(frozen), "run", videos)
    assert "no other augmentation" in capsys.readouterr().err
    assert jaxtd.evaluate("run", trust_code=True).loss == pytest.approx(summary["val"]["loss"], rel=1e-5)
    jaxtd.fit(tiny(frozen | {"model.cache_features": False}), "encoded", videos)
    assert losses("run") == pytest.approx(losses("encoded"), rel=1e-4)


def test_a_profile_is_captured():
    jaxtd.fit(tiny({"train.profile": "2:3"}), "run", pairs())
    assert next(Path("run/tensorboard").rglob("*.xplane.pb")).stat().st_size > 1000
    assert json.loads(Path("run/config.json").read_text())["format"] == 3
