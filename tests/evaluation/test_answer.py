"""The plain answer, on predictions whose errors are known."""

import dataclasses
import html
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score
from sklearn.metrics import root_mean_squared_error as rmse

import jaxtd
from jaxtd import tasks
from jaxtd.annotations.read import list_clips
from jaxtd.annotations.targets import ONE_ROW, FrameTimes, to_targets
from jaxtd.cli import main
from jaxtd.data.examples import Example
from jaxtd.evaluation import plain_answer
from jaxtd.evaluation.plain_answer import Unseen, group_errors
from jaxtd.evaluation.predictions import Predictions
from jaxtd.profiling import verdict
from jaxtd.reports import answer_in_words, methods, pages
from jaxtd.reports.answer import Basis, Use
from jaxtd.runs.directory import OUT_OF_FOLD, SWEEP_MODEL, Run
from jaxtd.tasks.classify import Classify
from jaxtd.tasks.per_frame import FrameLabels
from jaxtd.tasks.regress import Regress
from jaxtd.tasks.results import Original, ScoredClip
from tests.annotations import tools
from tests.making import FIXTURES, tiny

EVENTS = FrameLabels(tiny({"task.per_frame": True, "task.kind": "multilabel"}), ("groom",))
CLASSES = Classify(tiny(), ("rest", "groom"))


def frames_of(count, rate=10):
    return FrameTimes(np.arange(count), np.arange(count) / rate)


def lane(*bouts, length=300):
    values = np.zeros(length)
    for first, after in bouts:
        values[first:after] = 1
    return values


def recordings(labelled, predicted):
    clips = [ScoredClip(str(number), frames_of(len(each))) for number, each in enumerate(labelled)]
    return Predictions(
        np.concatenate(predicted)[:, None], np.concatenate(labelled)[:, None], clips, np.arange(len(clips))
    )


def clips(labelled, predicted):
    scored = [ScoredClip(str(number)) for number in range(len(labelled))]
    return Predictions(np.eye(2)[predicted], np.array(labelled), scored, np.arange(len(scored)))


def answer_of(found, task=EVENTS, examples=()):
    return plain_answer.of(task, [Unseen(Basis.TEST, task, found)], examples)


def uses(behaviour):
    return [measure.use for measure in behaviour.measures.values()]


def test_each_figure_has_its_value():
    """Every bout is found half a second late, and one false bout of a second follows."""
    labelled = [lane((10 * n, 40 + 20 * n)) for n in range(8)]
    predicted = [lane((10 * n + 5, 40 + 20 * n), (280, 290)) for n in range(8)]
    (groom,) = answer_of(recordings(labelled, predicted)).behaviours
    both = np.concatenate(labelled), np.concatenate(predicted)
    assert (groom.precision.value, groom.recall.value) == pytest.approx((precision_score(*both), recall_score(*both)))
    spread = np.arange(8).std(ddof=1)
    figures = {name: (each.error, each.bias, each.spread) for name, each in groom.measures.items()}
    np.testing.assert_allclose(list(figures.values()), [(0.5, 0.5, spread), (1, 1, 0), (0.5, 0.5, spread)], atol=1e-5)
    assert list(figures) == ["seconds", "count", "latency"] and uses(groom) == [Use.YES, Use.NO, Use.YES]


def test_seconds_that_agree_since_misses_and_false_alarms_cancel_are_not_trusted():
    labelled = [lane((0, 20 * n)) for n in range(1, 9)]
    for shift, use in ((8, Use.ROUGHLY), (16, Use.NO)):
        predicted = [lane((shift * n, (20 + shift) * n)) for n in range(1, 9)]
        seconds = answer_of(recordings(labelled, predicted)).behaviours[0].measures["seconds"]
        assert (seconds.error, seconds.use) == (0, use)


def test_unknown_time_counts_for_nothing_and_the_recordings_own_frames_count():
    labelled = lane((4, 9), length=12)
    labelled[:2] = np.nan
    seen = frames_of(12).select(np.arange(0, 12, 2))
    scored = [ScoredClip(str(number), seen, Original(frames_of(12), labelled[:, None])) for number in range(5)]
    said = np.tile([1.0, 0, 0, 1, 1, 0], 5)[:, None]
    (groom,) = answer_of(Predictions(said, np.tile(labelled[::2], 5)[:, None], scored, np.arange(5))).behaviours
    assert (groom.precision.value, groom.recall.value) == (3 / 4, 3 / 5)
    assert [each.bias for each in groom.measures.values()] == pytest.approx([-0.1, 0, 0.2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("with_bouts", "without"), [(4, 0), (1, 9), (0, 6)])
def test_too_few_recordings_give_no_verdict(with_bouts, without):
    labelled = [lane((10, 50 + 10 * n)) for n in range(with_bouts)] + [lane()] * without
    answer = answer_of(recordings(labelled, labelled))
    (groom,) = answer.behaviours
    assert all(each.use == Use.UNKNOWN and each.error is None for each in groom.measures.values())
    assert (groom.recall.interval is None) == (with_bouts < 2) and (groom.recall.value is None) == (not with_bouts)
    assert "unknown, since the recordings are too few" in answer_in_words.for_terminal(answer, "recording")[0]


def test_a_behaviour_that_is_never_found_cannot_be_used():
    (groom,) = answer_of(recordings([lane((n, 50 + 10 * n)) for n in range(6)], [lane()] * 6)).behaviours
    assert uses(groom) == [Use.NO] * 3 and groom.measures["latency"].error is None


def test_a_small_test_gives_way_to_the_folds():
    lanes = [lane((10, 50 + 10 * n)) for n in range(9)]
    folds = Unseen(Basis.CROSS_VALIDATED, EVENTS, recordings(lanes, lanes))
    for count, basis in ((2, Basis.CROSS_VALIDATED), (5, Basis.TEST)):
        test = Unseen(Basis.TEST, EVENTS, recordings(lanes[:count], lanes[:count]))
        assert plain_answer.of(EVENTS, [folds, test]).basis == basis


def test_whole_clips_are_judged_against_guessing():
    labelled = [0] * 90 + [1] * 10
    rest, groom = answer_of(clips(labelled, [0] * 100), CLASSES).behaviours
    assert (rest.precision.value, rest.recall.value, uses(rest)) == (0.9, 1, [Use.NO])
    assert (groom.precision.value, groom.recall.value, uses(groom)) == (None, 0, [Use.NO])
    right = Unseen(Basis.TEST, CLASSES, clips(labelled, labelled))
    assert uses(plain_answer.of(CLASSES, [right]).behaviours[1]) == [Use.YES]
    assert uses(plain_answer.of(CLASSES, [dataclasses.replace(right, has_leak=True)]).behaviours[1]) == [Use.UNKNOWN]


def numbers(labelled, predicted, frames=1):
    clips = [ScoredClip(str(n), frames_of(frames) if frames > 1 else None) for n in range(len(labelled) // frames)]
    task = Regress(tiny({"task.kind": "regress", "task.per_frame": frames > 1}), ("speed", "angle"))
    return answer_of(Predictions(predicted, labelled, clips, np.arange(len(clips))), task)


@pytest.mark.parametrize("frames", [1, 10])
def test_a_numbers_error_stands_beside_its_spread(frames):
    labelled = np.arange(200.0)[:, None] * [1e-7, 1]
    labelled[0] = np.nan
    predicted = labelled + np.array([2e-7, 100])
    answer = numbers(labelled, predicted, frames)
    speed, angle = (each.measures["value"] for each in answer.behaviours)
    assert [speed.error, angle.error] == pytest.approx(rmse(labelled[1:], predicted[1:], multioutput="raw_values"))
    assert [speed.spread, angle.spread] == pytest.approx(labelled[1:].std(0, ddof=1))
    lines = answer_in_words.for_terminal(answer, "clip")
    assert lines[0].startswith("Can the model's numbers be used? In part: for 1 of 2 numbers.")
    assert [line.split() for line in lines[2:4]] == [
        ["speed", "0.0000002", "0.00000576", "yes"],
        ["angle", "100", "57.6", "no"],
    ]


def test_the_numbers_of_two_recordings_have_an_error_but_no_verdict():
    labelled = np.arange(200.0)[:, None] * [1, 1]
    speed = numbers(labelled, labelled + 1, frames=100).behaviours[0].measures["value"]
    assert (speed.use, speed.error) == (Use.UNKNOWN, 1)


def study(random, count, bouts, missed):
    """Recordings differ in how many bouts they have, and in how many of those are missed. False bouts are a fifth."""
    labelled = []
    predicted = []
    for _ in range(count):
        activity = bouts * random.gamma(2, 0.5)
        true = random.poisson(activity)
        false = random.poisson(activity * (1 - missed) / 4)
        is_found = random.random(true) > random.beta(6 * missed, 6 * (1 - missed))
        lengths = np.column_stack([np.ceil(random.lognormal(1.5, 0.8, true + false)), np.ones(true + false)])
        for side, has in ((labelled, [1] * true + [0] * false), (predicted, [*is_found] + [1] * false)):
            side.append(np.append(0, np.column_stack([has, np.zeros(len(has))]).repeat(lengths.ravel().astype(int))))
    return recordings(labelled, predicted)


def coverage(count, bouts, missed, studies):
    random = np.random.default_rng(0)
    held = []
    for _ in range(studies):
        (groom,) = answer_of(study(random, count, bouts, missed)).behaviours
        pairs = ((groom.precision.interval, 0.8), (groom.recall.interval, 1 - missed))
        held.append([interval.low <= truth <= interval.high if interval else np.nan for interval, truth in pairs])
    return np.nanmean(held, 0)


@pytest.mark.parametrize(("count", "bouts", "missed"), [(6, 20, 0.4), (9, 3, 0.4), (20, 10, 0.1)])
def test_the_intervals_hold_the_truth_in_nine_studies_of_ten(count, bouts, missed):
    assert coverage(count, bouts, missed, 300).min() >= 0.9


def test_the_intervals_hold_where_a_few_recordings_have_all_the_misses():
    assert coverage(9, 40, 0.05, 500).min() >= 0.93


def differences(random, bias=0.0, count=24):
    """Three behaviours with skewed errors, and five columns. Only the treatment may change an error."""
    labelled = random.gamma(2, 20, (3, count, 3))
    errors = random.lognormal(0, 0.7, labelled.shape) * 5
    errors[0, ::2, 1] += bias
    about = [{"treatment": ["drug", "saline"][n % 2], "weight": str(n)} for n in range(count)]
    for column, cells in itertools.product(("sex", "room", "day"), about):
        cells[column] = str(random.integers(3))
    measures = dict(zip(("seconds", "count", "latency"), np.stack([labelled, labelled + errors], 1)))
    return group_errors.compare(["rear", "groom", "walk"], measures, np.arange(count), about)


def test_an_error_that_depends_on_the_treatment_is_named_and_chance_is_not():
    random = np.random.default_rng(0)
    assert np.mean([bool(differences(random)[1]) for _ in range(60)]) <= 0.05
    columns, (found,) = differences(random, bias=30)
    assert columns == ["treatment", "sex", "room", "day"]
    assert (found.column, found.behaviour, found.measure) == ("treatment", "groom", "seconds")
    assert found.biases["drug"] - found.biases["saline"] == pytest.approx(30, abs=6)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_numbers_error_is_compared_in_any_unit(unit):
    labelled = np.arange(12.0)
    predicted = labelled + 5 * (labelled % 2)
    about = [{"treatment": ["saline", "drug"][n % 2]} for n in range(12)]
    measures = {"value": unit * np.array([labelled, predicted])[..., None]}
    _, (difference,) = group_errors.compare(["concentration"], measures, np.arange(12), about)
    assert difference.biases["drug"] / unit == pytest.approx(5, rel=1e-4)


def listed(rows, task, settings):
    """The examples of a list, whose recordings have 300 frames."""
    for name in {row[0] for row in rows[1:]}:
        np.save(name, np.zeros((300, 4)))
    data = tiny({"data.rate": 10, "data.path": str(tools.write_rows("list.csv", rows))} | settings).data
    label_type = tasks.label_type(task.config)
    frames = frames_of(300) if label_type.per_frame else None
    columns = {name: place for place, name in enumerate(task.names)}
    examples = []
    for clip in list_clips(data, None, label_type).clips:
        targets = task.targets(to_targets(clip, columns, label_type, frames or ONE_ROW))
        examples.append(Example(clip, None, targets if frames else targets[0], frames))
    return examples


def test_a_second_coder_and_the_lists_columns_reach_the_page():
    """Ben ends each bout a second early, but agrees in the first recording. The model overshoots under the drug."""
    rows = [["path", "label", "start_frame", "end_frame", "coder", "treatment"]]
    for n in range(8):
        treatment = "<i>drug" if n % 2 else "saline"
        rows.append([f"{n}.npy", "groom", 0, 49 + 10 * n, "Ann", treatment])
        rows.append([f"{n}.npy", "groom", 0, 39 + 10 * n if n else 49, "Ben", ""])
    examples = listed(rows, EVENTS, {"data.coder": "Ann"})
    said = np.concatenate([lane((0, 50 + 10 * n + 60 * (n % 2))) for n in range(8)])[:, None]
    found = Predictions.of(examples, said, {each.clip.media.name: each.clip.file for each in examples})
    answer = answer_of(found, EVENTS, examples)
    second = answer.second_coder
    assert (second.names, second.count) == (["Ben"], 8)
    assert (second.behaviours[0].precision.value, second.behaviours[0].recall.value) == (1, 610 / 680)
    assert second.behaviours[0].measures["seconds"].error == pytest.approx((7 / 8) ** 0.5)

    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    run = Run("tracks-search")
    page = pages.one_run(run, dataclasses.replace(plain_answer.completed(run), answer=answer))
    assert "<i>drug" not in page
    terminal = "\n".join(answer_in_words.for_terminal(answer, "recording"))
    for text in (html.unescape(page[: page.index("<details")]), terminal):
        assert "by +0 s for saline, and by +6.0 s for <i>drug" in text
        assert "second coder" in text and "0.9 s" in text


def test_clips_on_which_two_coders_agree_count_too():
    rows = [["path", "label", "coder"]]
    for n in range(8):
        rows += [[f"{n}.npy", "groom" if n < 4 else "rest", "Ann"], [f"{n}.npy", "groom" if n < 3 else "rest", "Ben"]]
    second = answer_of(clips([0], [0]), CLASSES, listed(rows, CLASSES, {"data.coder": "Ann"})).second_coder
    assert second.count == 8
    assert [(each.precision.value, each.recall.value) for each in second.behaviours] == [(0.8, 1), (1, 0.75)]


def test_clips_that_chose_the_checkpoint_are_not_judged(videos, capsys):
    summary = jaxtd.fit(tiny({"train.steps": 2, "train.patience": 3, "devices.count": 1}), "run", videos)
    assert summary["answer"]["count"] == 0
    assert "training or tuning saw every clip" in capsys.readouterr().err
    assert main(["eval", "run", "--trust-code", "--devices.count", "1"]) == 0
    assert "training or tuning saw every clip" in capsys.readouterr().out


def test_a_stored_search_gets_its_answer_and_methods(capsys):
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    assert main(["eval", "tracks-search"]) == 0
    evaluated = capsys.readouterr().out
    assert main(["report", "tracks-search"]) == 0
    reported = capsys.readouterr().out.partition("Wrote")[0]
    assert "cross-validated recordings" in reported and evaluated.endswith(reported)
    methods = html.unescape(Path("tracks-search/report.html").read_text().partition("Methods, for a paper")[2])
    for part in (
        *Run("tracks-search").record().classes[1:],
        "folds",
        "half of their union",
        "(Wilson, 1927)",
        "209-212",
    ):
        assert part in methods
    assert "clip" not in methods


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        (
            {"compiling": 6, "training": 4},
            "limited by compute (step) within the loop, though compiling took 60% of the",
        ),
        ({"compiling": 4, "training": 6}, "limited by compute (step); devices busy 100%"),
    ],
)
def test_the_sentence_on_speed_agrees_with_the_line_on_time(stages, words):
    judged = verdict.Verdict(
        "compute", "step", 1.0, "As it should.", stages=stages, largest=max(stages, key=stages.get)
    )
    (line,) = verdict.in_words(judged, 30.0).splitlines()
    assert line.startswith(f"verdict: {words}")


def found_in_full(rows, settings):
    examples = listed(rows, EVENTS, settings)
    said = np.concatenate([each.target for each in examples])
    groups = {each.clip.media.name: each.clip.group or each.clip.file for each in examples}
    return answer_of(Predictions.of(examples, said, groups), EVENTS, examples)


def test_one_animal_or_corrected_labels_give_no_firm_yes():
    header = ["path", "label", "start_frame", "end_frame"]
    rows = [[f"{n}.npy", "groom", 0, 49 + 10 * n] for n in range(8)]
    fixed = tools.write_rows("fixed.csv", [header, ["2.npy", "groom", 0, 99], ["3.npy", "groom", 0, 99]])
    plain = found_in_full([header, *rows], {})
    corrected = found_in_full([header, *rows], {"data.corrections": str(fixed)})
    of_one = found_in_full([[*header, "group"], *([*row, "rat1"] for row in rows)], {})
    assert [uses(each.behaviours[0])[0] for each in (plain, corrected, of_one)] == [Use.YES, Use.PROBABLY, Use.PROBABLY]
    assert "The labels of 2 of them were corrected" in answer_in_words.headline(corrected, "recording")
    assert "8 test recordings of one group" in answer_in_words.headline(of_one, "recording")


def test_one_recording_has_no_words_on_intervals_or_spread():
    said = "\n".join(answer_in_words.for_terminal(answer_of(recordings([lane((0, 9))], [lane((0, 9))])), "recording"))
    assert "95%" not in said and "how much recordings differ" not in said


def test_a_sheet_shows_an_error_that_depends_on_the_treatment(capsys):
    """The stored model is made to miss everything under the drug."""
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    run = Run("tracks-search")
    found = Predictions.from_arrays(run.answers(OUT_OF_FOLD))
    is_drugged = np.arange(len(found.clips)) % 2 == 1
    missed = np.eye(found.targets.shape[1], dtype=np.float32)[0]
    said = np.where(is_drugged.repeat(found.lengths)[:, None], missed, found.targets)
    run.write_answers(found.with_predicted(said).to_arrays(), OUT_OF_FOLD)
    rows = [[Path(clip.path).name, "drug" if own else "saline"] for clip, own in zip(found.clips, is_drugged)]
    sheet = tools.write_rows("sheet.csv", [["File", "Treatment"], *rows, ["unlabelled.csv", "drug"]])
    assert main(["report", "tracks-search", "--recordings", str(sheet)]) == 0
    printed = capsys.readouterr()
    assert "left out" not in printed.err
    for text in (printed.out, html.unescape(run.report.read_text())):
        assert re.search(r"differs by Treatment: .* by \+0( s| frames)? for saline, and by -[\d.]+.* for drug", text)


def test_the_methods_tell_of_corrections():
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    run = Run("tracks-search")
    record = run.record()
    corrected = record.with_given({"data.corrections": "fixed.csv"})
    written = [
        methods.of(each, tasks.of(each), plain_answer.completed(run), run.split()) for each in (record, corrected)
    ]
    assert ["reviewed and corrected" in each.paragraphs[0] for each in written] == [False, True]


def test_the_speed_on_recordings_counts_windows():
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    run = Run("tracks")
    judged = verdict.Verdict("compute", "step", 1.0, "As it should.")
    summary = dataclasses.replace(plain_answer.completed(run), verdict=judged, clips_per_second=30.0)
    for text in (summary.in_words(tasks.of(run.record()), run), pages.one_run(run, summary)):
        assert "30.0 windows/s" in text and "clips/s" not in text


def test_the_validation_that_chose_a_sweeps_winner_is_not_judged(capsys):
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    shutil.copytree("tracks", SWEEP_MODEL)
    for name, is_judged in (("tracks", True), (SWEEP_MODEL, False)):
        assert main(["eval", name, "--data.path", "tracks.csv", "--devices.count", "1"]) == 0
        assert ("held out of training and tuning" in capsys.readouterr().out) == is_judged
