"""`score` on lists, against scikit-learn on every frame."""

import csv
import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from jaxtd.cli import main
from jaxtd.evaluation.lists import agreement
from tests.annotations import tools

HEADER = "path,label,start,end"


def listed(name, *rows, header=HEADER):
    return tools.write_text(name, "\n".join([header, *rows, ""]))


@pytest.fixture
def score(call):
    return lambda *words: call("score", *words, "--json")[0]


@pytest.fixture
def printed(capsys):
    def printed(*words):
        assert main(["score", *map(str, words)]) == 0
        return " ".join("".join(capsys.readouterr()).split())

    return printed


def fleiss(ratings):
    """From each coder's class of each frame, as Fleiss wrote it (Psychological Bulletin 76, 1971)."""
    coders = len(ratings)
    votes = np.stack([(np.array(ratings) == each).sum(0) for each in np.unique(ratings)], 1)
    observed = ((votes**2).sum(1) - coders).mean() / (coders * (coders - 1))
    chance = ((votes.sum(0) / votes.sum()) ** 2).sum()
    return (observed - chance) / (1 - chance)


def test_a_recording_that_one_person_coded_is_left_out_and_named(score, printed):
    rows = ["a.mp4,x,0,1,Anna", "a.mp4,x,3,4,Ben", "b.mp4,x,0,4,Anna", "c.mp4,x,0,4,Ben", "d.mp4,,,,"]
    path = listed("l.csv", *rows, header=f"{HEADER},coder")
    for words in ([path, "--coders", "Anna", "Ben", path], [path, "--coders", "anna", "ben"], [path]):
        found = score(*words)
        assert found["kappa"] == pytest.approx(cohen_kappa_score([1, 0, 0, 0], [0, 0, 0, 1])) == -1 / 3
        assert found["recordings"] == 1
        assert "b.mp4" in printed(*words) and "c.mp4" in printed(*words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("l.csv l.csv --coders Anna Bem", "names Bem, but the coders in l.csv are Anna, Ben"),
        ("l.csv anna.csv --coders Ben Carl", "the coders in anna.csv are Anna"),
        ("l.csv l.csv --coders Anna A*", "compared with itself"),
        ("plain.csv plain.csv --coders Anna Ben", "compared with itself"),
        ("apart.csv apart.csv --coders Anna Ben", "no recording in common"),
        ("l.csv plain.csv", "--coders"),
        ("apart.csv", "two coders"),
        ("nameless.csv", "line 4: the coder is empty"),
        ("plain.csv capital.csv", "differ only in case"),
    ],
)
def test_what_cannot_be_compared_is_refused(call, words, message):
    header = f"{HEADER},coder"
    listed("l.csv", "a.mp4,x,0,1,Anna", "a.mp4,x,3,4,Ben", header=header)
    listed("nameless.csv", "a.mp4,x,0,1,Anna", "a.mp4,x,3,4,Ben", "a.mp4,x,5,6,", header=header)
    listed("apart.csv", "a.mp4,x,0,1,Anna", "b.mp4,x,3,4,Ben", header=header)
    listed("anna.csv", "a.mp4,x,0,1,Anna", header=header)
    listed("plain.csv", "a.mp4,x,0,1")
    listed("capital.csv", "a.mp4,X,0,1")
    assert message in " ".join(call("score", *words.split(), code=2).split())


def test_a_coder_is_taken_from_lists_in_which_nobody_shares_a_recording(score):
    first = listed("first.csv", "a.mp4,x,0,2,Anna", "b.mp4,x,0,2,Carl", header=f"{HEADER},coder")
    model = listed("model.csv", "a.mp4,x,1,2", "b.mp4,x,0,2")
    found = score(first, model, "--coders", "Anna", "model")
    assert (found["recordings"], found["frame_accuracy"]) == (1, 0.5)


def test_each_subject_is_scored_by_itself(score, printed):
    header = "path,subject,label,start,end"
    first = listed("first.csv", "a.mp4,resident,attack,0,1", "a.mp4,intruder,groom,2,4", header=header)
    second = listed("second.csv", "a.mp4,Intruder,attack,0,1", "a.mp4,Resident,groom,2,4", header=header)
    found = score(first, second)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(list("a-----gg"), list("--gga---")))
    assert (found["recordings"], found["edit"], found["segment_f1"]["10"]) == (1, 0, 0)
    model = listed("model.csv", "a.mp4,attack,0,1", "a.mp4,groom,2,4")
    assert score(first, model)["kappa"] == 1
    assert "model.csv names no subjects" in printed(first, model)


def test_two_names_for_one_subject_are_refused():
    header = "path,subject,label,start,end"
    first = listed("first.csv", "a.mp4,mouse 1,attack,0,1", header=header)
    second = listed("second.csv", "a.mp4,m1,attack,0,1", header=header)
    assert main(["score", str(first), str(second)]) != 0
    second = listed("second.csv", "a.mp4,m1,attack,0,1", "a.mp4,mouse 1,,,", header=header)
    assert main(["score", str(first), str(second)]) == 0


def test_labels_that_two_lists_spell_differently_are_named(printed):
    said = printed(listed("a.csv", "a.mp4,sit down,0,1"), listed("b.csv", "a.mp4,sit_down,0,1"))
    assert "sit down and sit_down" in said


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_three_coders_with_unknown_time(score, monkeypatch, seed, overlapping):
    monkeypatch.setattr(agreement, "_MOST_CELLS", 28)
    rng = np.random.default_rng(seed)
    coders = ["Anna", "Ben", "Carl"]
    labels = ["x", "y", "z"]
    rows = []
    present = np.zeros((len(coders), len(labels), 200), bool)
    known = np.ones(200, bool)
    for coder, own in zip(coders, present):
        edges = [0, *np.sort(rng.choice(range(2, 198, 2), 20, replace=False)), 200]
        for first, after in itertools.pairwise(edges):
            count = rng.integers(after == 200, 3 if overlapping else 2)
            for label in rng.choice(len(labels), count, replace=False):
                own[label, first:after] = True
                rows.append(f"a.mp4,{labels[label]},{first / 10},{after / 10},{coder}")
        first = rng.integers(180)
        known[first : first + 15] = False
        rows.append(f"a.mp4,NA,{first / 10},{(first + 15) / 10},{coder}")
    found = score(listed("l.csv", *rows, header=f"{HEADER},coder"), "--data.rate", 10)
    assert (found["frames"], found["unknown_frames"]) == (known.sum(), (~known).sum())
    assert found["unknown_seconds"] == pytest.approx((~known).sum() / 10)
    present = present[..., known]
    classes = np.where(present.any(1), present.argmax(1) + 1, 0)
    assert found["by_label"] == pytest.approx({name: fleiss(present[:, n]) for n, name in enumerate(labels)})
    assert overlapping or found["kappa"] == pytest.approx(fleiss(classes))
    for pair, (one, other) in zip(found["pairs"], itertools.combinations(range(3), 2), strict=True):
        assert pair["coders"] == [coders[one], coders[other]]
        assert pair["by_label"] == pytest.approx(dict(zip(labels, map(cohen_kappa_score, *present[[one, other]]))))
        assert pair["frame_accuracy"] == pytest.approx((present[one] == present[other]).all(0).mean())
        single = (present[[one, other]].sum(1) < 2).all(0)
        assert pair["confusion"] == confusion_matrix(*classes[[one, other]][:, single], labels=range(4)).tolist()
        assert overlapping or pair["kappa"] == pytest.approx(cohen_kappa_score(classes[one], classes[other]))


def test_a_label_that_is_unknown_leaves_the_others_scored(score):
    header = "path,frame,groom,rear"
    first = listed("a.csv", "a.mp4,0,1,-1", "a.mp4,1,0,-1", "a.mp4,2,0,1", "a.mp4,3,1,0", header=header)
    second = listed("b.csv", "a.mp4,0,1,1", "a.mp4,1,1,0", "a.mp4,2,0,1", "a.mp4,3,1,0", header=header)
    found = score(first, second)
    assert found["by_label"] == {"groom": cohen_kappa_score([1, 0, 0, 1], [1, 1, 0, 1]), "rear": 1}
    assert (found["frames"], found["unknown_frames"], found["unknown_seconds"]) == (2, 2, None)


def test_the_frame_on_which_one_span_ends_and_the_next_begins_is_unknown(score):
    header = "path,label,start_frame,end_frame"
    touching = listed("a.csv", "a.mp4,x,0,5", "a.mp4,y,5,9", header=header)
    found = score(touching, listed("b.csv", "a.mp4,x,0,4", "a.mp4,y,5,9", header=header))
    assert (found["confusion"], found["unknown_frames"]) == ([[5, 0], [0, 4]], 1)


def test_without_background_the_truths_gaps_are_unknown_and_the_predictions_are_wrong(score):
    truth = listed("a.csv", "a.mp4,x,0,1", "a.mp4,y,2,3")
    found = score(truth, listed("b.csv", "a.mp4,x,0,2"), "--task.background", "false")
    assert (found["frame_accuracy"], found["unknown_seconds"]) == (0.5, 1)


def test_empty_recordings_do_not_flatter_a_model_that_finds_nothing(score):
    empty = [f"{n}.mp4,,," for n in range(9)]
    found = score(listed("a.csv", *empty, "a.mp4,x,1,2"), listed("b.csv", *empty, "a.mp4,,,"))
    assert [found["edit"], *found["segment_f1"].values(), found["kappa"]] == [0] * 5
    assert (found["frame_accuracy"], found["recordings"]) == (0.5, 10)
    nothing = score("b.csv", "b.csv")
    assert [nothing["edit"], *nothing["segment_f1"].values(), nothing["kappa"]] == [None] * 5


def test_recordings_that_only_share_a_name_are_not_compared(score, call):
    first = listed("a.csv", "b.mp4,x,0,1", "day1/a.mp4,x,0,1")
    assert score(first, listed("b.csv", "b.mp4,x,0,1", "day2/a.mp4,y,0,1"))["recordings"] == 1
    both = listed("both.csv", "day1/a.mp4,x,0,1", "day2/a.mp4,y,0,1")
    assert "no recording in common" in call("score", both, listed("one.csv", "a.mp4,x,0,1"), code=2)


def test_memory_goes_with_the_events_and_not_with_frames_and_classes(score):
    def hour(name, shift):
        return listed(name, *(f"a.mp4,class{n % 200},{3 * n + shift},{3 * n + shift + 2}" for n in range(1200)))

    lists = hour("a.csv", 0), hour("b.csv", 1)
    score(*[listed("warm.csv", "a.mp4,x,0,1")] * 2)
    tracemalloc.start()
    found = score(*lists)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found["frames"], found["edit"], found["segment_f1"]) == (360_000, 1, {"10": 1, "25": 1, "50": 0})
    # One bit for each frame and class of both lists would take 18 MB.
    assert peak < 18e6


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["raters_oft.csv", "raters_fst.csv"])
def test_real_raters_whose_spans_overlap(corpus, score, name):
    rows = list(csv.DictReader(Path(corpus, name).read_text().splitlines()))
    coders, labels = (sorted({row[key] for row in rows}) for key in ("coder", "label"))
    recordings = []
    for path in {row["path"] for row in rows}:
        own = [row for row in rows if row["path"] == path]
        # Times are rounded to the millisecond, so one that lies so little after a frame is that frame's.
        times = np.arange(1e-3, max(float(row["end"]) for row in own), 0.04)
        recordings.append(np.zeros((len(coders), len(labels), len(times)), bool))
        for row in own:
            inside = (float(row["start"]) <= times) & (times < float(row["end"]))
            recordings[-1][coders.index(row["coder"]), labels.index(row["label"])] |= inside
    present = np.concatenate(recordings, 2)
    found = score(corpus / name, "--data.rate", 25)
    assert found["by_label"] == pytest.approx({x: fleiss(present[:, n]) for n, x in enumerate(labels)}, abs=2e-3)
    first_pair = dict(zip(labels, map(cohen_kappa_score, *present[:2])))
    assert found["pairs"][0]["by_label"] == pytest.approx(first_pair, abs=2e-3)


def test_the_coders_of_a_boris_project_are_found_by_a_word_of_their_observations(score):
    tools.video("a.mov")
    coded = {"a Anna": [("x", 0, 2)], "a Ben": [("x", 1, 4)]}
    path = tools.boris_project("p.boris", *(tools.observation(name, {"a.mov": 10}, coded[name]) for name in coded))
    kappa = cohen_kappa_score(list("xx--------"), list("-xxx------"))
    assert [score(path)["kappa"], score(path, "--coders", "Anna", "Ben")["kappa"]] == pytest.approx([kappa] * 2)


def test_all_annotators_of_label_studio_are_compared(score):
    def result(start, end):
        return [{"from_name": "c", "type": "labels", "value": {"start": start, "end": end, "labels": ["x"]}}]

    tools.video("a.mov")
    found = score(tools.studio_json("tasks.json", ({"video": "a.mov"}, [result(0, 2), result(1, 4)])))
    assert found["kappa"] == pytest.approx(cohen_kappa_score(list("xx--------"), list("-xxx------")))
