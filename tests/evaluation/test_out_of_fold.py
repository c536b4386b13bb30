"""Scores and reports of a model that learnt from all its clips, and so is known by its folds' predictions."""

import dataclasses
import html
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxtd.annotations.targets import FrameTimes
from jaxtd.evaluation.for_report.figures import figures_of
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports import pages
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import Run
from jaxtd.tasks.per_frame import FrameClasses, FrameLabels
from jaxtd.tasks.results import ScoredClip
from tests.making import FIXTURES, tiny

GROOMING = np.repeat([0.0, 1, 0], 10)[:, None]
THRESHOLDS = FrameLabels(tiny({"task.per_frame": True}), ("groom",))


@pytest.fixture
def searched(in_own_folder):
    shutil.copytree(FIXTURES / "searches2", ".", dirs_exist_ok=True)
    return Run("tracks-search")


def recordings(*peaks):
    """Each has one event of ten frames, in which the probability is its peak."""
    clips = [ScoredClip(str(number), FrameTimes(np.arange(30), None)) for number in range(len(peaks))]
    predicted = np.concatenate([peak * GROOMING for peak in peaks])
    return Predictions(predicted, np.tile(GROOMING, (len(peaks), 1)), clips, np.arange(len(peaks)))


@pytest.mark.parametrize("flags", ["--views 3", "--data.rate 7", "--data.coder Ben", "--checkpoint best"])
def test_flags_that_stored_predictions_cannot_follow_are_refused(searched, call, flags):
    assert f"{flags.split()[0]} cannot be used here" in call("eval", searched.path, *flags.split(), code=2)


def test_flags_that_change_no_score_are_taken(searched, call):
    plain = call("eval", searched.path, "--json")
    assert call("eval", searched.path, "--json", "--devices.count", 1, "--predictions", "said.csv") == plain
    assert len(Path("said.csv").read_text().splitlines()) > plain[0]["frames"]


def test_totals_use_the_thresholds_of_the_other_recordings():
    """Only the faint recording itself would ask for a threshold that finds its event."""
    found = recordings(0.9, 0.9, 0.25)
    assert found.tuned(THRESHOLDS)["groom"].threshold == 0.2
    frames, bouts, _ = (each for each in figures_of(found.cross_fitted(THRESHOLDS), found) if each.kind == "totals")
    assert frames.series["groom"] == [(10, 10), (10, 10), (10, 0)]
    assert bouts.series["groom"] == [(1, 1), (1, 1), (1, 0)]


def test_a_decoding_that_the_user_gave_is_scored_as_it_is():
    config = tiny({"task.per_frame": True, "task.decoding": '{"groom": [0.8, 1]}'})
    task = FrameLabels(config, ("groom",), {"groom": (0.8, 1)})
    found = recordings(0.6, 0.6, 0.6)
    assert found.metric(found.cross_fitted(task)) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", [("background", "groom"), ("rest", "groom")])
def test_one_recording_has_a_score_and_no_interval(names):
    targets = np.column_stack([1 - GROOMING, GROOMING])
    task = FrameClasses(THRESHOLDS.config, names)
    task = dataclasses.replace(task, learnt=task.learn(targets))
    found = dataclasses.replace(recordings(1), predicted=0.05 + 0.9 * targets, targets=targets)
    task = found.cross_fitted(task)
    estimate = found.estimate(task, jackknife=found.jackknife(task).over_folds())
    assert (estimate.score, estimate.interval) == (1, None)


def test_the_report_of_a_solved_model_shows_only_what_is_there(searched):
    searched.metrics.unlink(missing_ok=True)
    summary = dataclasses.replace(Summary.of(searched), steps=0, clips_per_second=None, tflops=None)
    summary.search.explanation.append("  An indented note.")
    page = html.unescape(pages.one_run(searched, summary))
    assert "event F1 to expect on new data, with a 95% interval of 0.610 to 1.000" in page
    assert "An indented note." in page
    assert "a TCN on the tracks: event F1" not in page
    for absent in (
        "Learning curves",
        "Utilisation",
        "where the model looked",
        "<b>n/a",
        "<small>steps",
        "no clips were held out",
    ):
        assert absent not in page
