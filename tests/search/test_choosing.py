"""Calibration, and the allowance for having picked the best of many."""

import numpy as np
import pytest
from sklearn import metrics

from jaxtd.evaluation import calibration
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs.directory import Run
from jaxtd.search import choosing
from jaxtd.search.folds import Folds
from jaxtd.search.recipes import Recipe
from jaxtd.sweep.pooling import FinishedRun
from jaxtd.tasks.results import ScoredClip


def as_run(trained, labels, logits):
    finished, chance = FinishedRun.of(Run(trained)), 1 / (1 + np.exp(-logits))
    clips = [ScoredClip(str(n)) for n in range(len(labels))]
    found = Predictions(np.stack([1 - chance, chance], 1), labels, clips, np.arange(len(labels)))
    return finished._replace(found=found)


def test_the_temperature_undoes_overconfidence(trained):
    rng = np.random.default_rng(0)
    true = rng.normal(0, 1.5, 4000)
    run = as_run(trained, (rng.random(4000) < 1 / (1 + np.exp(-true))).astype(int), 2 * true)
    found, temperature = calibration.calibrated(run.task, run.found)
    assert temperature == 2
    assert calibration.loss(run.task, found) == pytest.approx(metrics.log_loss(found.targets, found.predicted), 1e-4)


def test_the_best_of_many_guessers_is_not_expected_to_beat_chance(trained):
    drawn, plain, corrected = Folds({}, {str(n): n for n in range(60)}, {}, ""), [], []
    for seed in range(5):
        rng, labels = np.random.default_rng(seed), np.arange(60) % 2
        runs = [as_run(trained, labels, rng.normal(0, 1, 60)) for _ in range(20)]
        each = [choosing.Candidate(Recipe(str(n), "", run.task.config), {0: run}) for n, run in enumerate(runs)]
        options = choosing.options(each, [0], drawn)
        estimate, gain = choosing.expected(options[0], options[0].task, options)
        plain.append(estimate.score + gain)
        corrected.append(estimate.score)
        assert estimate.interval.low < 0.5 < estimate.interval.high
    assert np.mean(plain) > 0.6 and np.mean(corrected) < np.mean(plain) - 0.04
