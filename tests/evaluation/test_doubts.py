"""Which labels a model's doubts speak against."""

import shutil

import numpy as np

from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.review import doubts
from jaxtd.runs.directory import OUT_OF_FOLD, Run
from jaxtd.tasks.classify import Classify
from jaxtd.tasks.results import ScoredClip
from tests.making import FIXTURES, tiny

TASK = Classify(tiny(), ("rest", "walk", "fight"))


def clips(labelled, probabilities):
    scored = [ScoredClip(str(number)) for number in range(len(labelled))]
    return Predictions(np.array(probabilities), np.array(labelled), scored, np.arange(len(scored)))


def test_a_label_that_the_model_never_finds_does_not_crowd_out_a_wrong_one():
    labelled = [0] * 30 + [1] * 30 + [2] * 20
    said = np.eye(3)[[0] * 30 + [1] * 50]
    said[0] = 0.2, 0.8, 0
    assert doubts.suspects(TASK, clips(labelled, said))[0][0] == 0


def test_guessing_is_told_from_learning_a_little():
    random = np.random.default_rng(0)
    labelled = random.integers(3, size=600)
    guesses = random.dirichlet([1, 1, 1], (20, 600))
    assert np.mean([doubts.is_at_chance(TASK, clips(labelled, each)) for each in guesses]) >= 0.8
    assert not doubts.is_at_chance(TASK, clips(labelled, 0.9 * guesses[0] + 0.1 * np.eye(3)[labelled]))


def test_a_model_at_chance_has_no_suspects(call):
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    run = Run("tracks-search")
    found = Predictions.from_arrays(run.answers(OUT_OF_FOLD))
    always_the_last = np.eye(found.targets.shape[1], dtype=np.float32)[[-1] * len(found.targets)]
    run.write_answers(found.with_predicted(always_the_last).to_arrays(), OUT_OF_FOLD)
    assert call("review", run.path, "--json") == []
    assert "no better than chance" in run.review.read_text()
