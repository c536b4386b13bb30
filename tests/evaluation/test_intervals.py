"""Intervals against known truths, and answers against the scores that they came from."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from jaxtd import Config, TaskConfig, tasks
from jaxtd.annotations.metrics import roc
from jaxtd.annotations.targets import FrameTimes
from jaxtd.evaluation import intervals
from jaxtd.evaluation.predictions import Predictions, pooled
from jaxtd.tasks.results import Original, ScoredClip


def task_of(kind, names=("a", "b"), per_frame=False, learnt=None):
    config = Config(task=TaskConfig(kind=kind, per_frame=per_frame))
    return tasks.kind(config)(config, names, learnt or {})


def answers_of(predicted, targets, groups):
    return Predictions(predicted, targets, [ScoredClip("clip")] * len(groups), groups)


def classes(rng, groups, accuracy=0.75):
    """Each group has an accuracy of its own. Two clips of a group correlate at a third."""
    right = rng.random(len(groups)) < rng.beta(2 * accuracy, 2 * (1 - accuracy), groups.max() + 1)[groups]
    return answers_of(np.eye(2)[right.astype(int)], np.ones(len(groups), int), groups)


def shared_noise(rng, groups):
    return (rng.normal(size=(groups.max() + 1, 2))[groups] + rng.normal(size=(len(groups), 2))) / 2**0.5


def labels(rng, groups):
    true = (shared_noise(rng, groups) > 0.3).astype(np.float32)
    return answers_of(stats.norm.cdf(1.5 * true + shared_noise(rng, groups)), true, groups)


def numbers(rng, groups):
    true = shared_noise(rng, groups)
    return answers_of(true + 0.6 * shared_noise(rng, groups), true, groups)


def coverage(kind, draw, count, trials, by_group=True):
    task, rng = task_of(kind), np.random.default_rng(0)
    truth, covered = draw(rng, np.arange(200_000)).metric(task), 0
    for _ in range(trials):
        answers = draw(rng, np.repeat(np.arange(count), rng.geometric(1 / 7, count)))
        if not by_group:
            answers = answers_of(answers.predicted, answers.targets, np.arange(len(answers.groups)))
        low, high = answers.estimate(task).interval or (np.nan, np.nan)
        covered += low <= truth <= high
    return covered / trials


@pytest.mark.parametrize(
    ("kind", "draw", "groups"),
    [("classify", classes, 8), ("classify", classes, 40), ("multilabel", labels, 15), ("regress", numbers, 15)],
)
def test_intervals_cover_the_truth(kind, draw, groups):
    assert 0.9 <= coverage(kind, draw, groups, 300) <= 0.99


def test_resampling_clips_would_not():
    assert coverage("classify", classes, 8, 100, by_group=False) < 0.8


@pytest.mark.parametrize("right", [0, 30, 57, 60])
def test_unrelated_clips_get_wilsons_interval(right):
    answers = answers_of(np.eye(2)[(np.arange(60) < right).astype(int)], np.ones(60, int), np.arange(60))
    task, expected = task_of("classify"), stats.binomtest(right, 60).proportion_ci(method="wilson")
    assert answers.estimate(task).interval == pytest.approx(expected, abs=0.005)


def test_a_difference_gets_the_paired_t_interval():
    one, other = np.random.default_rng(0).random((2, 20))
    first, second = (intervals.jackknife(lambda at, x=x: x[at].mean(), np.arange(20)) for x in (one, other))
    assert first.minus(second).interval() == pytest.approx(stats.ttest_rel(one, other).confidence_interval())


def test_the_cost_is_bounded_and_one_clip_has_no_interval():
    calls = []
    intervals.jackknife(lambda places: calls.append(len(places)) or 0.0, np.arange(5000))
    assert sorted(calls) == [4950] * 100 + [5000]
    assert intervals.jackknife(lambda _: 1.0, np.zeros(1)).of_share(1, 1) is None


@pytest.mark.parametrize("per_frame", [False, True])
@pytest.mark.parametrize("kind", ["classify", "multilabel", "regress"])
def test_stored_answers_score_as_the_run_did_when_pooled_again(kind, per_frame):
    names, rng = ("background", "a", "b"), np.random.default_rng(1)
    task = task_of(kind, names, per_frame, dict.fromkeys(names, (0.35, 3)))
    frames = [FrameTimes(np.arange(40), None if n else np.arange(40) / 10) for n in range(5)]
    scored = [ScoredClip(f"{n:03}", frames[n] if per_frame else None) for n in range(5 if per_frame else 200)]
    true = rng.integers(0, 3, 40).repeat(5)
    targets = true if kind == "classify" and not per_frame else np.eye(3, dtype=np.float32)[true]
    outputs = (2 * np.eye(3)[true] - 1 + rng.normal(size=(200, 3))).astype(np.float32)
    found = Predictions(task.activate(outputs), targets, scored, np.arange(len(scored)))
    read = Predictions.from_arrays(found.to_arrays())
    assert read.to_csv(task) == found.to_csv(task)
    joined = pooled([read.of_clips(np.arange(first, len(scored), 2)) for first in (1, 0)])
    expected = found.scores(task).to_json()[task.metric.key]
    assert expected and joined.metric(task) == pytest.approx(expected, rel=1e-5)


def test_stored_answers_keep_the_frames_that_the_model_did_not_see():
    """The first recording is seen at a fifth of its rate, so its change of class is found two frames late."""
    task = task_of("classify", ("a", "b"), True)
    true = np.eye(2, dtype=np.float32)[[0] * 13 + [1] * 12]
    every = FrameTimes(np.arange(25), np.arange(25) / 10)
    seen = every.select(np.arange(0, 25, 5))
    clips = [ScoredClip("fast", seen, Original(every, true)), ScoredClip("slow", seen)]
    targets = np.concatenate([true[::5], true[::5]])
    fresh = Predictions(0.1 + 0.8 * targets, targets, clips, np.arange(2))
    stored = Predictions.from_arrays(fresh.to_arrays())
    assert stored.scores(task).frame_accuracy == pytest.approx((23 / 25 + 1) / 2)
    assert stored.scores(task).to_json() == fresh.scores(task).to_json()
    lines = stored.to_csv(task).splitlines()
    assert len(lines) == 1 + 25 + 5
    assert lines[14] == "fast,13,1.3,0.0,1.0,0.9,0.1"


def test_roc_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, true = rng.random(50).round(1), rng.random(50) < 0.4
    np.testing.assert_allclose(roc(scores, true), metrics.roc_curve(true, scores, drop_intermediate=False)[:2])
