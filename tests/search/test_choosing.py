"""Calibration, and the allowance for having picked the best of many."""

import numpy as np
import pytest
from sklearn import metrics

from jaxtd import tasks
from jaxtd.evaluation import calibration
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.search import choosing
from jaxtd.search.folds import Folds
from jaxtd.search.recipes import Recipe
from jaxtd.sweep.pooling import FinishedRun
from jaxtd.tasks.results import ScoredClip
from tests.making import tiny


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


def test_a_variation_that_spoils_one_of_several_numbers_does_not_win(trained):
    rng, finished = np.random.default_rng(0), FinishedRun.of(Run(trained))
    task = tasks.of(Record(tiny({"task.kind": "regress"}), ("angle", "speed")))
    true, clips = rng.normal(size=(400, 2)), [ScoredClip(str(n)) for n in range(400)]

    def candidate(name, errors, varies=None):
        found = Predictions(true + rng.normal(0, errors, true.shape), true, clips, np.arange(400))
        return choosing.Candidate(Recipe(name, "", task.config, varies), {0: finished._replace(task=task, found=found)})

    each = [candidate("plain", (0.1, 0.9)), candidate("mirrored", (0.4, 0.1), "plain")]
    options = choosing.options(each, [0], Folds({}, {str(n): n for n in range(400)}, {}, ""))
    assert [[member.recipe.name for member in option.members] for option in options] == [["plain"]]
