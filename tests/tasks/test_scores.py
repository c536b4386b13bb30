"""Against scikit-learn, and for events against trying every pair."""

import numpy as np
import pytest
from sklearn import metrics

import jaxtd
from jaxtd.annotations.metrics import are_paired, runs
from jaxtd.annotations.targets import FrameTimes
from jaxtd.tasks.frames_to_events import VITERBI
from jaxtd.tasks.multilabel import Multilabel
from jaxtd.tasks.per_frame import FrameClasses, FrameLabels
from jaxtd.tasks.regress import Regress
from jaxtd.tasks.results import ScoredClip
from jaxtd.tasks.tuning import Tuner

NAMES, CLIPS = ("a", "b", "c"), [ScoredClip("clip")] * 200
PER_FRAME = jaxtd.Config(task=jaxtd.TaskConfig(per_frame=True))
rng = np.random.default_rng(0)
OUTPUTS, UNKNOWN = rng.normal(size=(200, 3)).round(1).astype(np.float32), rng.random((200, 3)) < 0.1


def scored_by(task, outputs, targets, clips):
    return task.score(task.activate(outputs), targets, clips)


def known_columns(targets, predicted):
    return [(true[~gaps], found[~gaps]) for true, found, gaps in zip(targets.T, predicted.T, UNKNOWN.T)]


def test_scores_of_labels():
    true = OUTPUTS + rng.normal(size=OUTPUTS.shape) > 0.5
    scores = scored_by(Multilabel(jaxtd.Config(), NAMES), OUTPUTS, np.where(UNKNOWN, np.nan, true), CLIPS)
    columns = known_columns(true, 1 / (1 + np.exp(-OUTPUTS.astype(float))))
    assert list(scores.ap.values()) == pytest.approx([metrics.average_precision_score(t, p) for t, p in columns])
    assert list(scores.f1.values()) == pytest.approx([metrics.f1_score(t, p >= 0.5) for t, p in columns])
    assert scores.map == pytest.approx(np.mean(list(scores.ap.values())))
    assert scores.loss == pytest.approx(metrics.log_loss(*map(np.concatenate, zip(*columns))), rel=1e-5)


def test_scores_of_numbers_are_in_their_own_units():
    true = 50 + 10 * (OUTPUTS + rng.normal(size=OUTPUTS.shape))
    task = Regress(jaxtd.Config(), NAMES, dict.fromkeys(NAMES, (50, 10)))
    scores, columns = (
        scored_by(task, OUTPUTS, np.where(UNKNOWN, np.nan, true), CLIPS),
        known_columns(true, 50 + 10 * OUTPUTS),
    )
    references = (metrics.r2_score, metrics.mean_absolute_error, metrics.root_mean_squared_error)
    for found, reference in zip((scores.r2, scores.mae, scores.rmse), references):
        assert list(found.values()) == pytest.approx([reference(*column) for column in columns], rel=1e-5)


def test_frame_f1_leaves_the_background_out():
    true = (OUTPUTS + rng.normal(size=OUTPUTS.shape)).argmax(1)
    task = FrameClasses(PER_FRAME, ("background", "b", "c"), {VITERBI: (0,)})  # Each frame has its likeliest class.
    scores = scored_by(task, OUTPUTS, np.eye(3)[true], [ScoredClip("a", FrameTimes(np.arange(200), None))])
    assert scores.frame_f1 == pytest.approx(metrics.f1_score(true, OUTPUTS.argmax(1), labels=[1, 2], average="macro"))


def test_frame_f1_is_that_of_the_confusion():
    true = (OUTPUTS + rng.normal(size=OUTPUTS.shape)).argmax(1)
    task = FrameClasses(PER_FRAME, ("background", "b", "c"), {"b": (0.3, 2), "c": (0.7, 1)})
    scores = scored_by(task, OUTPUTS, np.eye(3)[true], [ScoredClip("a", FrameTimes(np.arange(200), None))])
    confusion = np.array(scores.confusion)
    assert list(scores.f1.values()) == pytest.approx((2 * confusion.diagonal() / (confusion + confusion.T).sum(0))[1:])


@pytest.mark.parametrize("seed", range(20))
def test_events_pair_at_an_overlap_of_a_half(seed):
    predicted, true = map(runs, np.random.default_rng(seed).random((2, 60)) < 0.65)
    frames = [[set(range(*span)) for span in side] for side in (predicted, true)]
    paired = [(min(a), min(b)) for a in frames[0] for b in frames[1] if len(a & b) / len(a | b) >= 0.5]
    assert predicted[are_paired(predicted, true), 0].tolist() == [first for first, _ in paired]
    assert len(dict(paired)) == len({b for _, b in paired}) == len(paired)


def test_an_event_does_not_run_from_one_recording_into_the_next_and_rules_are_chosen():
    true = np.repeat([0.0, 1, 1, 0], 5)[:, None]
    outputs = np.where(true, -0.5, -3.0)
    outputs[1] = 3  # a flicker
    scored = [ScoredClip(name, FrameTimes(np.arange(10), None)) for name in "xy"]
    scores = scored_by(FrameLabels(PER_FRAME, ("a",)), outputs, true, scored)
    learnt = Tuner(FrameLabels(PER_FRAME, ("a",)).decoder, scores.probabilities, true, scored).best(np.ones(2, bool))
    assert (scores.event_f1, learnt) == (0, {"a": (0.3, 2)})
    assert scored_by(FrameLabels(PER_FRAME, ("a",), learnt), outputs, true, scored).event_f1 == 1
    outputs[:5] = outputs[10:] = -3
    assert scored_by(FrameLabels(PER_FRAME, ("a",), learnt), outputs, true, scored).event_f1 == pytest.approx(2 / 3)
