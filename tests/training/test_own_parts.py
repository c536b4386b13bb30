"""The user's own optimiser, schedule and metrics."""

import functools
import json
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from sklearn.metrics import log_loss

import jaxtd
from jaxtd import tasks
from jaxtd.config import custom, settings
from jaxtd.errors import JaxtdError
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runs.record import Record
from jaxtd.sweep import grid
from jaxtd.training import optimizer, own_metrics, step
from jaxtd.training.plan import make_plan
from tests.making import TINY, fading, pairs, tiny
from tests.models import own_modules

RATES = optax.warmup_cosine_decay_schedule(0.01, 0.1, 2, 6)


@pytest.mark.parametrize("make", [optax.sgd, optax.adagrad, functools.partial(optax.noisy_sgd, key=0)])
def test_an_optimiser_is_used_exactly_as_it_is_given(make):
    """The layer is wide and its gradient large, so that a built-in optimiser would scale and clip it."""
    config = tiny({"optim.name": make, "optim.schedule": RATES, "optim.weight_decay": 0.1})
    ours = optimizer.build(config.optim, 100)
    weights = {"params/head/kernel": np.ones((2000, 2), np.float32)}
    state = step.from_checkpoint(Checkpoint(Progress(), weights, {}), ours.transformation, config.model).optimiser
    theirs = make(RATES)
    their_state = theirs.init(weights)
    for number in range(2):
        assert ours.rate(state) == pytest.approx(RATES(number))
        found, state = jax.device_get(jax.jit(ours.transformation.update)(weights, state, weights))
        expected, their_state = jax.jit(theirs.update)(weights, their_state, weights)
        np.testing.assert_allclose(found["params/head/kernel"], expected["params/head/kernel"], 1e-5, 1e-7)


def test_an_optax_schedule_is_stored_as_source_and_known_by_its_values():
    def named(peak):
        return settings.convert("optim.schedule", optax.warmup_cosine_decay_schedule(0.01, peak, 2, 6))

    assert named(0.1) == named(0.1) != named(0.2)
    Path("copy.py").write_bytes(custom.copy_of(named(0.1)))
    stored = custom.resolve(f"copy.py:{named(0.1).rpartition(':')[2]}")
    assert stored is not RATES and stored(np.arange(7)).tolist() == RATES(np.arange(7)).tolist()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"optim.name": "lion"}, "must be adam, adamw, sgd or your own"),
        ({"optim.name": optax.constant_schedule}, "makes a function, but must make an optimiser"),
        ({"optim.schedule": optax.cosine_decay_schedule}, "from a step to a rate"),
        ({"train.metrics": [lambda *_: 0, lambda *_: 1]}, "two functions of one name"),
        ({"train.metrics": {"loss": max}}, "val_loss is the run's own"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(JaxtdError, match=message):
        optimizer.build(tiny(given).optim, 10)


def test_a_sweep_asks_for_the_settings_that_its_runs_store():
    (config,) = grid.recipes([str(TINY)], [], {"optim.name": "optax:lion"}).values()
    assert config.optim == make_plan(config, pairs()).config.optim and config.optim.clip_norm is None


def hits(outputs, targets):
    return outputs.argmax(-1) == targets


def test_a_metric_gets_a_row_for_each_frame_that_has_a_target():
    task = tasks.of(Record(tiny({"task.per_frame": True, "train.metrics": hits}), ("a", "b")))
    targets = np.array([[1, 0], [np.nan, np.nan], [0, 1], [0, 1]])
    assert own_metrics.of(task, np.tile([0.2, 0.8], (4, 1)), targets) == {"hits": pytest.approx(2 / 3)}


def test_a_run_with_its_own_parts_logs_them_resumes_and_opens_without_this_session(monkeypatch):
    def own(steps):
        metrics = {"hits": hits, "surprise": lambda outputs, targets: log_loss(targets, jax.nn.softmax(outputs))}
        parts = {
            "model.cell": functools.partial(own_modules.Stateful, dropout=0.1),
            "optim.name": optax.lion,
            "optim.schedule": RATES,
        }
        return tiny(parts | {"train.metrics": metrics, "train.steps": steps, "devices.count": 2})

    jaxtd.fit(own(2), "run", pairs())
    summary = jaxtd.fit(own(4), "run", pairs())
    lines = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert [line["lr"] for line in lines if "lr" in line] == pytest.approx(RATES(np.arange(4)))
    assert lines[-1]["val_hits"] == summary["val"]["hits"] == summary["val"]["accuracy"]
    assert lines[-1]["val_surprise"] == pytest.approx(lines[-1]["val_loss"], rel=1e-4)
    monkeypatch.setattr(custom, "_given", {})
    assert jaxtd.Predictor("run", trust_code=True).predict(fading(41)).label in "01"
