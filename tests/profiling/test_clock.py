import threading
from types import SimpleNamespace

import pytest

from jaxtd import DataConfig
from jaxtd.profiling import alarms, clock, verdict
from jaxtd.profiling.clock import KEYS, Clock, Timings


class Result(threading.Event):
    is_ready, block_until_ready = threading.Event.is_set, threading.Event.wait


def test_input_is_only_the_time_in_which_the_devices_starve(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    timer, result = Clock(), Result()
    now[0] += 1
    timer.switch("other")
    timer.sent(result)
    with timer.phase("input"):
        now[0] += 5  # the host waits, but the devices work
        result.set()
        timer.wait()
        now[0] += 2
    now[0] += 3  # a call that blocks, and returns its result ready
    timer.sent(result)
    timer.wait()
    assert timer.read().seconds == dict.fromkeys(KEYS, 0) | {"startup": 1, "compute": 8, "input": 2}
    assert (timer.steady().steps, timer.steady().busy) == (1, 0.6)


def test_more_workers_are_advised_with_their_gain():
    steady = Timings(dict.fromkeys(KEYS, 0) | {"compute": 10, "input": 30}, 0, 100)
    costs = {"read": 0.7, "decode": 0.1, "augment": 0, "transfer": 0.01}
    found = verdict.judge(verdict.Measurements(steady, 16, DataConfig(), costs, workers=2, cores=4))
    assert (found.cause, found.flags, found.predicted_clips_per_second) == (
        "read",
        ["--data.workers", "10"],
        160,
    )
    assert (
        verdict.judge(verdict.Measurements(steady, 16, DataConfig(), costs | {"transfer": 0.5}, 2)).cause == "transfer"
    )


def test_more_workers_gain_no_more_than_the_wait():
    steady = Timings(dict.fromkeys(KEYS, 0) | {"compute": 10, "input": 1}, 0, 100)
    costs = {"read": 0.2, "decode": 0, "augment": 0, "transfer": 0}
    found = verdict.judge(
        verdict.Measurements(steady, 16, DataConfig(), costs, workers=2, on_cpu=True, step_alone=0.03)
    )
    assert found.predicted_clips_per_second == 160


@pytest.mark.parametrize(("encode", "bound"), [(45, "encode"), (3, "checkpoint")])
def test_the_verdict_covers_what_came_before_the_first_step(encode, bound):
    steady = Timings(dict.fromkeys(KEYS, 0) | {"compute": 2, "checkpoint": 0.6}, 0, 100)
    whole = Timings(steady.seconds | {"decode": 5, "encode": encode}, 0, 101)
    assert verdict.judge(verdict.Measurements(steady, 16, DataConfig(), whole=whole)).bound == bound


def test_steps_that_stop_completing_are_warned_of(monkeypatch):
    monkeypatch.setattr(alarms, "STALL_SECONDS", 0.02)
    warned, timer, never = threading.Event(), Clock(), Result()
    monkeypatch.setattr(alarms, "warn", lambda message: warned.set())
    timer.sent(never)
    watching = alarms.Alarms(timer)
    assert warned.wait(60) and "collective may hang" in watching.raised["stall"]
    never.set()
    watching.close()
