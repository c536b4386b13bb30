"""Delays far larger than anything else in the loop are planted, and the verdict must name them."""

import time
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd.diagnostics import bottleneck
from jaxtd.inference.runner import Runner
from jaxtd.media import files, video
from jaxtd.profiling import verdict
from jaxtd.profiling.clock import KEYS, Timings
from jaxtd.runs import checkpoints
from jaxtd.training.step import Step
from tests.making import tiny


def delay(monkeypatch, owner, name, seconds):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: time.sleep(seconds) or original(*a, **k))


def slowed(value, seconds):
    return jax.pure_callback(lambda v: time.sleep(seconds) or v, jax.ShapeDtypeStruct(value.shape, value.dtype), value)


def delay_step(monkeypatch, seconds):
    train = Step.train

    def slow(*arguments):
        state, result = train(*arguments)
        return state, result._replace(loss=slowed(result.loss, seconds))

    monkeypatch.setattr(Step, "train", slow)


def verdict_of(videos, **overrides):
    """Of the loop alone. On a busy machine, what comes before it may take longer."""
    with mock.patch.object(verdict, "_LEAST_SETUP_SECONDS", np.inf):
        return jaxtd.fit(tiny({"train.steps": 16, "data.workers": 1} | overrides), "run", videos)["verdict"]


@pytest.mark.thorough
@pytest.mark.parametrize(("owner", "name", "cause"), [(files, "stamp", "read"), (video, "_upright", "decode")])
def test_a_slow_loader_is_named(monkeypatch, videos, owner, name, cause):
    delay(monkeypatch, owner, name, {"read": 0.025, "decode": 0.005}[cause])
    verdict = verdict_of(videos, **{"data.cache": "off"})
    assert (verdict["bound"], verdict["cause"], verdict["flags"]) == ("input", cause, ["--data.cache", "auto"])
    assert verdict["busy"] < 0.5


def test_a_delay_that_prefetching_hides_is_not_blamed(monkeypatch, videos):
    delay(monkeypatch, video, "_upright", 0.001)
    delay_step(monkeypatch, 0.3)
    assert verdict_of(videos, **{"data.cache": "off", "train.steps": 10})["bound"] == "compute"


def test_slow_checkpoints_are_named(monkeypatch, videos):
    delay(monkeypatch, checkpoints, "save", 0.4)
    verdict = verdict_of(videos, **{"train.checkpoint_every": 2, "train.steps": 10})
    assert (verdict["bound"], verdict["flags"][0]) == ("checkpoint", "--train.checkpoint_every")


def test_slow_evaluation_is_named(monkeypatch, videos):
    delay(monkeypatch, Runner, "send_all", 1.0)
    verdict = verdict_of(videos, **{"train.eval_every": 4, "train.steps": 12})
    assert (verdict["bound"], verdict["flags"][0]) == ("evaluate", "--train.eval_every")


@pytest.mark.thorough
def test_doctor_finds_the_loader(monkeypatch, videos):
    monkeypatch.setattr(bottleneck, "SECONDS", 0.5)
    delay(monkeypatch, video, "_upright", 0.004)
    found = bottleneck.measure(tiny({"data.path": videos, "data.cache": "off", "data.workers": 1}))
    assert (found.verdict.bound, found.verdict.cause) == ("input", "decode")
    assert found.rates.loader < 1 / (4 * 0.004) < found.rates.device
    assert found.devices_fed < 1 and found.predicted.with_cache > found.rates.end_to_end
    assert found.memory.largest_batch > 8


@pytest.mark.parametrize(
    ("loading", "stepping", "hosting", "bound"), [(0.1, 0, 0, "input"), (0, 0.1, 0, "compute"), (0, 0, 0.1, "other")]
)
def test_watch_judges_someone_elses_loop(loading, stepping, hosting, bound, capsys):
    step = jax.jit(lambda batch: slowed(batch.sum(), stepping))
    loader = (time.sleep(loading) or np.ones((4, 2), np.float32) for _ in range(8))
    with jaxtd.watch() as watched:
        for batch in watched.batches(loader):
            watched.step(step(batch))
            time.sleep(hosting)
    assert (watched.summary["verdict"]["bound"], watched.summary["steps"]) == (bound, 8)
    assert watched.summary["clips_per_second"] <= 4 / 0.09
    assert f"limited by {bound}" in capsys.readouterr().err


def test_recompilation_is_warned_of():
    @jax.jit
    def my_step(batch):
        return jnp.sin(batch).sum()

    with jaxtd.watch() as watched:
        for batch in watched.batches(np.ones(n) for n in (2, 2, 3)):
            watched.step(my_step(batch))
    assert "my_step) was compiled again" in watched.summary["warnings"][0]
    assert watched.summary["time"]["compile"] > 0


def test_compiling_is_named_where_it_took_the_longest():
    loop = dict.fromkeys(KEYS, 0.0) | {"compute": 20.0}
    for compiling, bound in ((30, "compile"), (15, "compute")):
        evidence = verdict.Measurements(Timings(loop, 0, 100), 8, whole=Timings(loop | {"compile": compiling}, 0, 100))
        assert verdict.judge(evidence).bound == bound
