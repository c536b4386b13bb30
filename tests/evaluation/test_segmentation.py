"""Scores of segments, and decoding, against plain references."""

import itertools
import json

import numpy as np
import pytest
from sklearn import metrics

from jaxtd.annotations import segmentation
from jaxtd.annotations.targets import FrameTimes
from jaxtd.cli import main
from jaxtd.tasks import viterbi
from jaxtd.tasks.frames_to_events import TRANSITIONS, EventDecoder
from jaxtd.tasks.results import ScoredClip
from jaxtd.tasks.tuning import Tuner
from tests.annotations.tools import write_text


def segments(classes):
    runs = [(label, {n for n, _ in run}) for label, run in itertools.groupby(enumerate(classes), lambda each: each[1])]
    return [run for run in runs if run[0] != 0]


def levenshtein(one, other):
    table = [[a + b if not (a and b) else 0 for b in range(len(other) + 1)] for a in range(len(one) + 1)]
    for a, b in itertools.product(range(len(one)), range(len(other))):
        table[a + 1][b + 1] = min(table[a][b + 1] + 1, table[a + 1][b] + 1, table[a][b] + (one[a] != other[b]))
    return table[-1][-1]


def f1(true, predicted, overlap):
    found = set()
    for label, frames in predicted:
        shares = [len(frames & theirs) / len(frames | theirs) * (label == name) for name, theirs in true]
        if max(shares) >= overlap:
            found.add(np.argmax(shares))
    return 2 * len(found) / (len(true) + len(predicted))


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_plain_references(seed):
    rng = np.random.default_rng(seed)
    true, said = (rng.integers(0, 4, 60).repeat(rng.integers(2, 12, 60))[:120] for _ in range(2))
    scores, ours, theirs = segmentation.score([(true, said)], 4, 0), segments(said), segments(true)
    distance = levenshtein([label for label, _ in ours], [label for label, _ in theirs])
    assert scores.edit == pytest.approx(1 - distance / max(len(ours), len(theirs)))
    assert scores.segment_f1 == pytest.approx({str(k): f1(theirs, ours, k / 100) for k in (10, 25, 50)})
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(true, said))
    assert scores.confusion == metrics.confusion_matrix(true, said, labels=range(4)).tolist()


def test_a_recording_without_segments_has_no_edit_score_and_no_f1():
    nothing = np.zeros(10, int)
    event = np.arange(10) // 5
    scores = segmentation.score([*[(nothing, nothing)] * 9, (event, nothing)], 2, 0)
    assert [scores.edit, *scores.segment_f1.values()] == [0] * 4
    assert scores.frame_accuracy == pytest.approx(0.95)
    assert segmentation.score([(event, event), (nothing, event)], 2, 0).edit == 0.5
    assert segmentation.score([(nothing, nothing)], 2, 0).edit is None


def scored(capsys, *words):
    assert main(["score", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_published_scores_of_50_salads(corpus, capsys):
    found = scored(capsys, corpus / "salads/truth.csv", corpus / "salads/predicted.csv")
    shares = [found["frame_accuracy"], found["edit"], *found["segment_f1"].values()]
    assert [round(100 * share, 1) for share in shares] == [64.7, 59.8, 68.0, 63.9, 52.6]


def test_two_coders_are_compared_without_videos(capsys):
    header = "path,label,start,end,coder\n"
    anna, ben = "a.mp4,x,0,4,Anna\na.mp4,y,4,8,Anna\na.mp4,NA,8,10,Anna\n", "a.mp4,x,0,6,Ben\na.mp4,y,6,10,Ben\n"
    found = scored(capsys, write_text("one/l.csv", header + anna), write_text("two/l.csv", header + ben))
    assert (found["frame_accuracy"], found["edit"], found["kappa"], found["classes"]) == (0.75, 1, 0.5, ["x", "y"])
    both = write_text("both.csv", header + anna + ben)
    assert scored(capsys, both, both, "--coders", "Anna", "Ben") == found


def test_viterbi_finds_the_likeliest_path():
    rng = np.random.default_rng(0)
    probabilities, table = rng.dirichlet(np.ones(3), 16), rng.dirichlet(np.ones(3), 3)
    stretches = np.array([[0, 4], [4, 11], [12, 13], [13, 16]])
    weights = [0.5, 2]

    def likeliest(rows, weight):
        def merit(path):
            return np.log(rows[range(len(rows)), path]).sum() + weight * np.log(table[path[:-1], path[1:]]).sum()

        return max(map(list, itertools.product(range(3), repeat=len(rows))), key=merit)

    decoded = viterbi.decoded(probabilities, stretches, table, weights)
    assert decoded[11].tolist() == [-1, -1]
    for (first, after), (column, weight) in itertools.product(stretches, enumerate(weights)):
        assert decoded[first:after, column].tolist() == likeliest(probabilities[first:after], weight)


@pytest.mark.parametrize(("flicker", "method"), [(True, "viterbi"), (False, "argmax")])
def test_the_decoding_that_validates_best_is_chosen(flicker, method):
    """Training had long stretches. Short ones in the predictions are mistakes, or else they are true."""
    long = np.arange(400) // 100 % 2
    short = np.where(np.arange(400) % 20 == 10, 1 - long, long)
    targets, learnt = np.eye(2)[long if flicker else short], {TRANSITIONS: viterbi.transitions(np.eye(2)[long]).ravel()}
    decoder, clips = (
        EventDecoder(("a", "b"), range(2), True, learnt, {}),
        [ScoredClip("", FrameTimes(np.arange(400), None))],
    )
    predicted = 0.3 + 0.4 * np.eye(2)[short]
    rules = Tuner(decoder, predicted, targets, clips).best(np.ones(1, bool))
    tuned = EventDecoder(("a", "b"), range(2), True, {**learnt, **rules}, {})
    assert tuned.method() == method and (tuned.present(predicted, clips) == targets).all()


def test_folders_with_a_label_on_each_line_are_compared(capsys):
    write_text("truth/v1.txt", "cut\n" * 6 + "mix\n" * 4)
    write_text("results/v1.txt", "cut\n" * 5 + "mix\n" * 5)
    assert scored(capsys, "truth", "results")["frame_accuracy"] == 0.9
    assert scored(capsys, "truth/v1.txt", "results/v1.txt")["confusion"] == [[5, 1], [0, 4]]
