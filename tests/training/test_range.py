"""A run on data that is not 8-bit keeps one range, wherever it is used."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError
from jaxtd.cli import main
from jaxtd.data import dataset, examining
from jaxtd.runs.directory import Run
from jaxtd.training import initialize
from jaxtd.training.plan import make_plan
from tests.making import TINY, losses, tiny


def write_clips(root, count=20):
    """The classes differ only in level. The test clips are hotter than any other."""
    rng = np.random.default_rng(0)
    for number in range(count):
        split, level = "train" if number > 1 else "test", 2000 + 400 * (number % 2)
        path = Path(root, split, ("cold", "warm")[number % 2], f"{number}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, (rng.integers(0, 100, (6, 16, 16)) + level + (50 if split == "test" else 0)).astype(np.uint16))
    return root


def config(steps, **more):
    return tiny({"train.steps": steps, "train.log_every": 1, "optim.lr": 0.02, "data.val_share": 0} | more)


def test_the_training_clips_range_is_stored_and_used_again(capsys):
    jaxtd.fit(config(3), "run", write_clips("set"))
    assert Run("run").record().config.data.range == (2000, 2499) and "2000,2499" in capsys.readouterr().err
    jaxtd.fit(config(20), "run", "set")
    assert len(losses("run")) == 20 and Run("run").record().config.data.range == (2000, 2499)
    predictor, clip = jaxtd.Predictor("run", trust_code=True), np.load("set/test/warm/1.npy")
    by_hand = np.rint((clip.clip(2000, 2499) - 2000) / 499 * 255).astype(np.uint8)
    found = predictor.predict("set/test/warm/1.npy")
    assert found.label == "warm"
    assert (predictor.inputs(clip)["frames"][0, ..., 0] == by_hand[[0, 2, 3, 5]]).all()
    with pytest.raises(JaxtdError, match="it is 8-bit"):
        predictor.predict(by_hand)
    alone = jaxtd.evaluate("run", [(clip, "warm")], trust_code=True)
    assert alone.loss == pytest.approx(-np.log(found.probabilities["warm"]), abs=1e-4)
    with pytest.raises(JaxtdError, match="outside the run's range"):
        predictor.predict(clip / 100)
    with pytest.raises(JaxtdError, match=r"data\.range was"):
        jaxtd.fit(config(21, **{"data.range": "0,4095"}), "run", "set")
    assert make_plan(config(1), "set", "run", True).config.data.range == (2000, 2499)


def test_a_run_without_a_range_goes_on_scaling_each_clip(monkeypatch):
    examine = examining.examine
    with monkeypatch.context() as patch:  # as the first release made it
        patch.setattr(examining, "examine", lambda *given, measure: examine(*given, measure=False))
        jaxtd.fit(config(2), "run", write_clips("set"))
        shutil.copytree("run", "unbroken")
        jaxtd.fit(config(4), "unbroken", "set")
    stored = json.loads(Path("run/config.json").read_text())
    del stored["config"]["data"]["range"]
    Path("run/config.json").write_text(json.dumps(stored))
    jaxtd.fit(config(4), "run", "set")
    assert losses("run") == losses("unbroken") and Run("run").record().config.data.range is None
    predictor, clip = jaxtd.Predictor("run", trust_code=True), np.load("set/test/warm/1.npy")
    assert predictor.predict(clip) == predictor.predict(np.rint(clip / 257).astype(np.uint8))


def test_prepare_measures_the_range_that_training_does(capsys):
    flags = ["--config", str(TINY), "--data.path", write_clips("set"), "--data.cache", "cache"]
    assert main(["prepare", *flags]) == 0 and "Decoding" in capsys.readouterr().err
    plan = make_plan(tiny({"data.cache": "cache"}), "set")
    assert initialize.first_checkpoint(plan, dataset.load(plan.config))[0].config.data.range
    assert "Decoding" not in capsys.readouterr().err
    assert main(["prepare", *flags, "--data.range", "-20,4000"]) == 0
    assert main(["prepare", *flags, "--data.range", "9,1"]) == 2 and "the lower first" in capsys.readouterr().err


def test_a_range_for_8_bit_clips_is_named_as_unused(videos):
    assert any(
        "data.range is not used" in w for w in dataset.load(tiny({"data.path": videos, "data.range": "0,9"})).warnings
    )
