"""Validation and checkpoints go on beside the steps."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.data.cache.frames import FrameCache
from jaxtd.runs import checkpoints
from jaxtd.training import best_checkpoint
from jaxtd.training.trainer import Trainer
from tests.making import assembled, first_batch, pairs, tiny


def saved_steps(monkeypatch, before=lambda: None):
    steps, save = [], checkpoints.save

    def noting(folder, checkpoint):
        before()
        steps.append(checkpoint.progress.step)
        save(folder, checkpoint)

    monkeypatch.setattr(checkpoints, "save", noting)
    return steps


def test_steps_go_on_while_a_best_is_written_and_it_holds_its_own_steps_weights(monkeypatch):
    jaxtd.fit(tiny({"train.steps": 2}), "short", pairs())
    sent, late, advance = [], threading.Event(), Trainer.advance

    def counting(self, batch):
        sent.append(1)
        if len(sent) == 7:
            late.set()
        return advance(self, batch)

    monkeypatch.setattr(Trainer, "advance", counting)
    saved_steps(monkeypatch, lambda: late.wait(60) or pytest.fail("the loop waited for the checkpoint"))
    monkeypatch.setattr("jaxtd.training.best_checkpoint.rank_of", lambda *_: (0,))  # the first stays the best
    jaxtd.fit(tiny({"train.steps": 8, "train.eval_every": 2}), "run", pairs())
    best, expected = checkpoints.load(Path("run/checkpoints"), "best"), checkpoints.load(Path("short/checkpoints"))
    assert best.progress.step == 2
    np.testing.assert_equal(best.weights, expected.weights)


@pytest.mark.thorough
def test_checkpoints_follow_the_clock_and_not_the_validations(monkeypatch):
    steps, chosen = saved_steps(monkeypatch), {"optim.lr": 0, "train.steps": 9, "train.eval_every": 2}
    jaxtd.fit(tiny(chosen), "seldom", pairs())
    assert steps == [2, 9]
    monkeypatch.setattr(best_checkpoint, "CHECKPOINT_SECONDS", 0)
    jaxtd.fit(tiny(chosen | {"train.eval_every": 100}), "often", pairs())
    assert steps[2] < 9


def test_the_times_add_up_to_an_outside_clocks_and_land_where_they_were_spent(monkeypatch):
    prepare = FrameCache.prepare
    monkeypatch.setattr(FrameCache, "prepare", lambda *a, **k: time.sleep(0.5) or prepare(*a, **k))
    monkeypatch.setattr("jaxtd.reports.pages.one_run", lambda *_: ended.append(time.perf_counter()) or "")
    ended, began = [], time.perf_counter()
    spent = jaxtd.fit(tiny(), "run", pairs())["time"]
    assert sum(spent.values()) == pytest.approx(ended[0] - began, abs=0.25) and spent["decode"] >= 0.5


def test_several_threads_fill_one_batch(monkeypatch):
    parts, together = assembled(tiny({"data.workers": 4}), pairs()), threading.Barrier(4, timeout=60)
    alone, fill = first_batch(parts), parts.loader.inputs.fill
    monkeypatch.setattr(parts.loader.inputs, "fill", lambda *arguments: (together.wait(), fill(*arguments)))
    np.testing.assert_array_equal(first_batch(parts).inputs["frames"], alone.inputs["frames"])
