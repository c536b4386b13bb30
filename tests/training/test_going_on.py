"""--init: without a config, and with other classes."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd import tasks
from jaxtd.config import ensembles, settings
from jaxtd.errors import JaxtdError
from jaxtd.inference import network
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.selection import recipes
from jaxtd.training import going_on
from tests.making import tiny

STATES = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)


def answers(old, new):
    """Those of the earlier last layer, and of the one that goes on from it."""
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=each.shape) for name, each in network.weight_shapes(old).items()}
    carried = going_on.Source(old, weights, None).for_classes(new)
    assert {name: each.shape for name, each in carried.items()} == {
        name: each.shape for name, each in network.weight_shapes(new).items()
    }
    return [
        tasks.of(record).activate(STATES @ own["params/head/kernel"] + own["params/head/bias"])
        for record, own in ((old, weights), (new, carried))
    ]


@pytest.mark.parametrize(("old", "new"), [("bd", "abcd"), ("abd", "bd"), ("abd", "dcb")])
@pytest.mark.parametrize("more", [{}, {"task.per_frame": True, "model.cell": "tcn"}])
def test_the_classes_that_remain_keep_their_odds(old, new, more):
    before, after = answers(Record(tiny(more), tuple(old)), Record(tiny(more), tuple(new)))
    odds = before[:, old.index("b")] / before[:, old.index("d")]
    np.testing.assert_allclose(after[:, new.index("b")] / after[:, new.index("d")], odds, 1e-4)


def test_a_number_keeps_its_value_though_the_new_data_has_another_scale():
    config = tiny({"task.kind": "regress"})
    old = Record(config, ("angle", "speed"), learnt={"angle": (0, 1), "speed": (10, 2)})
    before, after = answers(old, Record(config, ("speed",), learnt={"speed": (-3, 7)}))
    np.testing.assert_allclose(after[:, 0], before[:, 1], 1e-4)


def test_the_settings_are_the_runs_own_but_for_its_data_and_machine(trained):
    with pytest.raises(JaxtdError, match="--trust-code"):
        going_on.config_of(Run(trained), {}, False)
    config = going_on.config_of(Run(trained), {"data.path": "new", "train.epochs": 2}, True)
    assert (config.optim.lr, config.model.hidden, config.train.steps, config.devices.count) == (0.02, 5, None, None)
    assert config.model.encoder == f"{trained}/code/model_encoder.py:Tiny"


def waves(folder, counts, seed):
    """Each class has its own period, and any phase."""
    rng = np.random.default_rng(seed)
    for period, count in counts.items():
        Path(folder, str(period)).mkdir(parents=True)
        for number in range(count):
            wave = np.sin(2 * np.pi * (np.arange(24)[:, None] / period + rng.random(2)))
            np.save(f"{folder}/{period}/{number}.npy", (wave + rng.normal(0, 0.05, wave.shape)).astype(np.float32))


@pytest.mark.thorough
def test_a_searched_run_goes_on_without_a_config_and_still_knows_what_the_new_data_lacks(call, monkeypatch):
    """At first the periods 3 and 24 are one class. The new data shows only 3 of it, and 12 is nearer to 24."""
    monkeypatch.setattr(recipes, "RECIPES", [each for each in recipes.RECIPES if each.name == "signals"])
    waves("old", {3: 8, 24: 8, 6: 12}, 0)
    for path in Path("old/24").iterdir():
        path.rename(f"old/3/slow{path.name}")
    Path("old/24").rmdir()
    waves("new", {3: 6, 6: 6, 12: 6}, 1)
    waves("unseen", {24: 1, 12: 1}, 2)
    call("train", "--data.path", "old", "--data.rate", 10, "--devices.count", 1, "--workdir", "first")
    flags = ["train", "--init", "first", "--data.path", "new", "--devices.count", 1, "--workdir", "second"]
    (summary,) = call(*flags, "--json")
    assert summary["val"]["accuracy"] == 1
    predictor = jaxtd.Predictor("second")
    assert [predictor.predict(f"unseen/{period}/0.npy").label for period in (24, 12)] == ["3", "12"]
    assert len(Run("second").inherited()) == 28
    assert call(*flags, "--json") == [summary]


def test_each_recipe_of_a_blend_goes_on_once_with_the_share_of_all_its_folds(monkeypatch):
    base = {"model.encoder": "none", "data.path": "old", "data.fps": 5, "data.merge_val": True, "data.val_share": 0}
    folds = [{"train.leave_out": fold, "model.share": 0.2} for fold in range(3)]
    members = [tiny(base | own) for own in ({"model.cell": "ridge", "model.share": 0.4}, *folds)]
    Path("run").mkdir()
    stored = Record(ensembles.joined(members), ("a", "b")).to_json()
    member = {"preprocessing": stored["preprocessing"], "layout": stored["layout"], "learnt": {}, "encoder": 0}
    Path("run/config.json").write_text(json.dumps(stored | {"members": [member] * 4}))
    config = going_on.config_of(Run("run"), {"data.path": "new"}, False)
    found = [(each.model.cell, each.model.share, each.train.leave_out) for each in ensembles.members(config)]
    assert found == [("ridge", 0.4, None), ("gru", pytest.approx(0.6), None)]
    assert config.data.val_share == 0.2 and "data.fps" in settings.given(config)
    monkeypatch.setattr(checkpoints, "load", lambda *_, **__: checkpoints.Checkpoint(checkpoints.Progress(), {}, {}))
    assert [going_on.Source.of(Run("run"), each, True, False).number for each in ensembles.members(config)] == [0, 1]


def test_a_blends_share_of_a_target_follows_its_name():
    members = [tiny({"task.kind": "regress", "model.share": share}) for share in ((1.0, 0.2), (0.0, 0.8))]
    config = ensembles.joined(members)
    Run("run").write_record(Record(config, ("angle", "speed")))
    record = going_on.with_shares_by_name(Record(config, ("speed", "size", "angle")), Run("run"))
    assert ensembles.shares(ensembles.members(record.config), 3) == [[0.2, 0.6, 1.0], [0.8, 0.4, 0.0]]
