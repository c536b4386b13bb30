"""Calibration, blending, and the allowance for having chosen among many."""

import numpy as np
import pytest
from sklearn import metrics

from jaxtd import tasks
from jaxtd.evaluation import calibration
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs.record import Record
from jaxtd.selection import blending
from jaxtd.tasks.results import ScoredClip
from tests.making import tiny

TASK = tasks.of(Record(tiny(), ("a", "b")))


def probabilities(logits):
    chance = 1 / (1 + np.exp(-logits))
    return np.stack([1 - chance, chance], 1)


def drawn(rng, logits):
    return (rng.random(len(logits)) < probabilities(logits)[:, 1]).astype(int)


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 1.5, 4000)
    labels = drawn(rng, true)
    temperature, loss = calibration.best_temperature(TASK, probabilities(2 * true), labels)
    assert temperature == 2 and loss == pytest.approx(metrics.log_loss(labels, probabilities(true)), 1e-4)


def test_models_that_know_different_things_are_blended_and_a_guesser_is_left_out():
    rng = np.random.default_rng(0)
    one, other, noise = rng.normal(0, 2, (3, 4000))
    blend = blending.best(TASK, list(map(probabilities, (one, noise, other))), drawn(rng, one + other))
    assert blend.shares.tolist() == [[0.5], [0], [0.5]]


def test_each_number_takes_the_models_that_know_it():
    task = tasks.of(Record(tiny({"task.kind": "regress"}), ("angle", "speed")))
    rng = np.random.default_rng(0)
    true = rng.normal(size=(500, 2))
    each = [true + rng.normal(size=(500, 2)) * errors for errors in ([0.1, 1], [1, 0.1])]
    blend = blending.best(task, each, true)
    assert blend.shares.tolist() == [[1, 0], [0, 1]]
    assert 1 - blend.loss == pytest.approx(metrics.r2_score(true, blend.of(task, each)))


def test_a_blend_is_priced_by_its_brier_score():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 300)
    labels = drawn(rng, logits)
    each = [probabilities(2 * logits)]
    blend = blending.best(TASK, each, labels)
    assert blend.price == pytest.approx(2 * metrics.brier_score_loss(labels, blend.of(TASK, each)[:, 1]), 1e-4)


def test_the_best_of_many_guessers_is_not_expected_to_beat_chance():
    labels = np.arange(60) % 2
    like = Predictions(np.zeros(0), labels, [ScoredClip(str(n)) for n in range(60)], np.arange(60))
    plain, estimates = [], []
    for seed in range(10):
        each = list(map(probabilities, np.random.default_rng(seed).normal(0, 1, (20, 60))))
        plain.append(like.with_predicted(blending.best(TASK, each, labels).of(TASK, each)).metric(TASK))
        found = blending.cross_fitted(TASK, each, like, np.arange(60) % 5)
        estimates.append(found.estimate(TASK, jackknife=found.jackknife(TASK).over_folds()))
    assert np.mean(plain) > 0.6 and np.mean([each.score for each in estimates]) == pytest.approx(0.5, abs=0.04)
    assert sum(each.interval.low < 0.5 < each.interval.high for each in estimates) >= 9
