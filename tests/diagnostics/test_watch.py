"""`watch` on stand-ins for the GPU builds of PyTorch and TensorFlow, and on Keras itself."""

import importlib.util
import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd.profiling import clock
from tests.making import ROOT
from tests.profiling import stand_in


class Card:
    """It works through its queue as the test's time passes. Whoever waits for it sleeps until then."""

    def __init__(self):
        self.now = self.free_at = 1.0
        self.changed = threading.Condition()

    def launch(self, seconds):
        self.free_at = max(self.free_at, self.now) + seconds

    def wait_until(self, time):
        with self.changed:
            assert self.changed.wait_for(lambda: self.now >= time, 60)

    def pass_time(self, seconds, timer):
        end = self.now + seconds
        for time in [self.free_at, end] if self.now < self.free_at <= end else [end]:
            with self.changed:
                self.now = time
                self.changed.notify_all()
            if time >= self.free_at:
                timer.wait()


def pytorch(card):
    class Tensor:
        is_cuda = True
        device = "cuda:1"

    class Event:
        def __init__(self, blocking):
            assert blocking

        def record(self, stream):
            self.done_at = stream.free_at

        def synchronize(self):
            card.wait_until(self.done_at)

    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        max_memory_allocated=[0, 123].__getitem__,
        current_stream={"cuda:1": card, None: card}.__getitem__,
        Event=Event,
    )
    return "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda), Tensor


def pytorch_with_a_number(card):
    return *pytorch(card)[:2], float


def tensorflow(card):
    class Tensor:
        def __init__(self):
            self.done_at = card.free_at

        def numpy(self):
            card.wait_until(self.done_at)

    config = SimpleNamespace(
        get_visible_devices={"GPU": [SimpleNamespace(name="/physical_device:GPU:1")]}.__getitem__,
        experimental=SimpleNamespace(get_memory_info={"GPU:0": {"peak": 123}}.__getitem__),
    )
    return "tensorflow", SimpleNamespace(Tensor=Tensor, config=config), Tensor


@pytest.mark.parametrize("framework", [pytorch, pytorch_with_a_number, tensorflow])
@pytest.mark.parametrize(("loading", "bound", "busy"), [(9, "input", 0.4), (3, "compute", 1)])
def test_a_wait_for_a_batch_counts_only_once_the_card_has_finished(monkeypatch, framework, loading, bound, busy):
    """A step takes the host 1 s to launch, and the card 4 s from its first kernel."""
    card = Card()
    name, module, result = framework(card)
    monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: card.now))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    stand_in.install([stand_in.v100(0), stand_in.v100(1)], monkeypatch.setattr)
    with jaxtd.watch() as watched:

        def loader():
            for _ in range(5):
                yield {"names": ["a", "b"], "clips": np.ones((10, 2))}
                card.pass_time(loading, watched._clock)

        for _ in watched.batches(loader()):
            card.launch(4)
            card.pass_time(1, watched._clock)
            watched.step({"loss": result()})
    summary = watched.summary
    assert (summary["verdict"]["bound"], summary["verdict"]["busy"]) == (bound, pytest.approx(busy))
    assert summary["clips_per_second"] == pytest.approx(10 / (loading + 1))
    assert [(each["index"], each["memory_in_use"]) for each in summary["gpus"]["cards"]] == [(1, 123)]


def test_a_smaller_last_batch_is_no_cause_for_a_warning():
    step = jax.jit(lambda batch: batch.sum())
    with jaxtd.watch() as watched:
        for batch in watched.batches(np.ones(n) for n in (4, 4, 1)):
            watched.step(step(batch))
    assert not watched.summary["warnings"]


def test_ctrl_c_still_gives_the_verdict(capsys):
    with pytest.raises(KeyboardInterrupt), jaxtd.watch() as watched:
        for batch in watched.batches(np.ones((3, 2))):
            watched.step(batch)
        raise KeyboardInterrupt
    assert watched.summary["steps"] == 3 and "verdict: limited by" in capsys.readouterr().err


@pytest.mark.thorough
@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_keras_fits_a_loader_and_its_delays_are_told_apart(backend):
    if not all(map(importlib.util.find_spec, ("keras", backend))):
        pytest.skip(f"needs Keras and {backend}")
    variables = os.environ | {"KERAS_BACKEND": backend, "KERAS_HOME": ".", "PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([sys.executable, ROOT / "tests/diagnostics/keras_fit.py"], env=variables)
    found = json.loads(printed.splitlines()[-1])
    assert found["updates"] == found["steps"] == 9 and found["validations"] == 3 and found["is_restored"]
    assert found["bounds"] == {name: name for name in ("input", "compute", "other", "evaluate")}
