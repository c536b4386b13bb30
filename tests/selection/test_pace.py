"""The policy for time, on a clock that the test moves."""

import types

import pytest

from jaxtd.runtime.terminal import progress
from jaxtd.selection import pace
from jaxtd.selection.pace import Pace, TooSlow


@pytest.mark.parametrize(("allowed", "done"), [(30, 3), (120, 100)])
def test_a_loop_is_stopped_as_soon_as_its_own_rate_shows_that_it_would_be_late(allowed, done, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pace, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    policy = Pace(0.0, 600)
    try:
        with policy.shown(), policy.within(allowed, "a recipe"), progress("step", 100) as update:
            now[0] += 10  # as for a compilation, which says nothing of the rate
            for count in range(1, 101):
                now[0] += 1
                update(count)
    except TooSlow as slow:
        assert slow.share == pytest.approx(0.17)
    assert count == done
