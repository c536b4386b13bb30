"""Delays are planted in real loops, and the verdict must name them.

Only the delays and the steps move the clock, so the machine's load changes nothing. A delay holds its thread until the
loop is in the state that the test expects. A loop that waits for it in any other state never gets there, and fails.
"""

import threading
import time
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd.data.loader import Loader
from jaxtd.diagnostics import bottleneck
from jaxtd.inference.runner import Runner
from jaxtd.media import files, video
from jaxtd.profiling import clock, stopwatch, verdict
from jaxtd.profiling.clock import KEYS, Clock, Timings
from jaxtd.runs import checkpoints
from jaxtd.training.trainer import Trainer
from tests.making import tiny

STEPS = 16


def wait_until(condition):
    given_up = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < given_up, "The loop never came to the expected state."
        time.sleep(0.001)


class Planted:
    def __init__(self, monkeypatch):
        self.step_seconds = 0.01
        self.may_end = lambda step: True
        self.is_over = lambda: self.clock.read().steps >= STEPS
        self.clock = None
        self._monkeypatch = monkeypatch
        self._now = time.perf_counter() + 10_000  # A run reads its start from the real clock.
        self._thread = threading.local()
        self._lock = threading.Lock()
        for module in (clock, bottleneck):
            monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: self._now))
        monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=self._seconds_of_thread))
        monkeypatch.setattr(Trainer, "time_step", lambda *_, **__: self.step_seconds)
        monkeypatch.setattr(verdict, "_LEAST_SETUP_SECONDS", np.inf)  # The verdict is then of the loop alone.
        send = Clock.sent

        def sent(own, result, kind="compute", then=None):
            self.clock = own
            step = SimpleNamespace(is_ready=lambda: False, block_until_ready=lambda: self._step(result))
            send(own, step if kind == "compute" else result, kind, then)

        monkeypatch.setattr(Clock, "sent", sent)

    def delay(self, owner, name, seconds, during):
        original = getattr(owner, name)
        self._monkeypatch.setattr(owner, name, lambda *a, **k: self.spend(seconds, during) or original(*a, **k))

    def spend(self, seconds, during):
        """The loop is judged from the end of its first step to the end of its last, so other delays need not wait."""

        def is_spent():
            with self.clock._changed if self.clock else threading.Lock():
                is_judged = self.clock and self.clock.read().steps and not self.is_over()
                if is_judged and self.clock.waiting_for != during:
                    return False
                self._advance(seconds)
                return True

        wait_until(is_spent)

    def _step(self, result):
        result.block_until_ready()
        wait_until(lambda: self.may_end(self.clock.read().steps))
        self._advance(self.step_seconds)

    def _advance(self, seconds):
        self._thread.seconds = self._seconds_of_thread() + seconds
        with self._lock:
            self._now += seconds

    def _seconds_of_thread(self):
        return getattr(self._thread, "seconds", 0.0)


@pytest.fixture
def planted(monkeypatch):
    return Planted(monkeypatch)


def verdict_of(videos, overrides):
    return jaxtd.fit(tiny({"train.steps": STEPS, "data.workers": 1} | overrides), "run", videos)["verdict"]


UNCACHED = {"data.cache": "off", "data.val_share": 0}


@pytest.mark.thorough
@pytest.mark.parametrize(("owner", "name", "cause"), [(files, "stamp", "read"), (video, "_upright", "decode")])
def test_a_slow_loader_is_named(planted, videos, owner, name, cause):
    planted.delay(owner, name, 0.025, during="input")
    judged = verdict_of(videos, UNCACHED)
    assert (judged["bound"], judged["cause"], judged["flags"]) == ("input", cause, ["--data.cache", "auto"])
    assert judged["busy"] < 0.5


def test_a_delay_that_prefetching_hides_is_not_blamed(planted, monkeypatch, videos):
    """Each step lasts until the next batch is ready."""
    ready = {STEPS}
    fill = Loader._fill

    def noting(loader, batch, examples, draws, seed_and_step=()):
        spent = fill(loader, batch, examples, draws, seed_and_step)
        ready.update(seed_and_step[1:])
        return spent

    monkeypatch.setattr(Loader, "_fill", noting)
    planted.may_end = lambda step: step + 1 in ready
    planted.delay(video, "_upright", 0.025, during="compute")
    judged = verdict_of(videos, UNCACHED)
    assert (judged["bound"], judged["busy"]) == ("compute", 1)


def test_slow_checkpoints_are_named(planted, videos):
    planted.delay(checkpoints, "save", 0.4, during="checkpoint")
    judged = verdict_of(videos, {"train.checkpoint_every": 4})
    assert (judged["bound"], judged["flags"][0]) == ("checkpoint", "--train.checkpoint_every")


def test_slow_evaluation_is_named(planted, videos):
    planted.delay(Runner, "send_all", 1.0, during="evaluate")
    judged = verdict_of(videos, {"train.eval_every": 4})
    assert (judged["bound"], judged["flags"][0]) == ("evaluate", "--train.eval_every")


@pytest.mark.thorough
def test_doctor_finds_the_loader(planted, monkeypatch, videos):
    monkeypatch.setattr(bottleneck, "SECONDS", 2.0)
    planted.is_over = lambda: (steady := planted.clock.steady()) and steady.loop > 2 * bottleneck.SECONDS
    planted.delay(video, "_upright", 0.004, during="input")
    planted.delay(Loader, "_fill", 0.005, during="input")  # A batch from the cache takes some time too.
    measured = bottleneck.measure(tiny({"data.path": videos, "data.cache": "off", "data.workers": 1}))
    assert (measured.verdict.bound, measured.verdict.cause) == ("input", "decode")
    assert measured.rates.loader < 1 / (4 * 0.004) < measured.rates.device
    assert measured.devices_fed < 1 and measured.predicted.with_cache > measured.rates.end_to_end
    assert measured.memory.largest_batch > 8


@pytest.mark.parametrize(
    ("loading", "stepping", "hosting", "bound"),
    [(0.1, 0.01, 0, "input"), (0, 0.11, 0, "compute"), (0, 0.01, 0.1, "other")],
)
def test_watch_judges_someone_elses_loop(planted, loading, stepping, hosting, bound, capsys):
    def loader():
        for _ in range(STEPS):
            planted.spend(loading, during="input")
            yield np.ones((4, 2), np.float32)

    planted.step_seconds = stepping
    step = jax.jit(jnp.sum)
    with jaxtd.watch() as watched:
        for batch in watched.batches(loader()):
            watched.step(step(batch))
            planted.clock.wait()
            planted.spend(hosting, during="other")
    assert (watched.summary["verdict"]["bound"], watched.summary["steps"]) == (bound, STEPS)
    assert watched.summary["clips_per_second"] == pytest.approx(4 / 0.11)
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
