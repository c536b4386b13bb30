"""Searches, runs of format 2 and a sweep, as their release stored them. Never remake the fixture."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.runs.directory import Run
from tests.making import FIXTURES

STORED = FIXTURES / "searches2"
EXPECTED = json.loads((STORED / "expected.json").read_text())
COSTLY = ("ensemble", "flow-grid", "sweep", "tracks")
NAMES = [pytest.param(name, marks=[pytest.mark.thorough] * (name in COSTLY)) for name in EXPECTED]


@pytest.fixture(autouse=True)
def moved_project(in_own_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def probabilities(lines):
    return np.array([list(line["probabilities"].values()) for line in lines])


@pytest.mark.parametrize("name", NAMES)
def test_it_predicts_and_scores_as_it_did(name, call):
    expected = EXPECTED[name]
    slack = 1e-2 if name in ("ensemble", "flow-grid") else 1e-4  # OpenCV rounds differently on other CPUs.
    predicted = call("predict", name, expected["clip"], "--json")
    np.testing.assert_allclose(probabilities(predicted), probabilities(expected["predicted"]), atol=slack)
    if "events" in expected:
        events = call("predict", name, expected["clip"], "--events", "--json")
        assert events == [pytest.approx(event, abs=1e-3) for event in expected["events"]]
    (scores,) = call("eval", name, "--json")
    for key in expected["eval"].keys() & {"count", "loss", "accuracy", "event_f1", "frame_accuracy"}:
        assert scores[key] == pytest.approx(expected["eval"][key], abs=slack), key


@pytest.mark.parametrize("name", ["clips-search", "tracks-search"])
def test_a_search_is_reported_and_reviewed_in_its_new_place(name, call):
    call("report", name)
    assert "How this model was chosen" in Path(name, "report.html").read_text()
    for row in call("review", name, "--top", 2, "--json"):
        assert Path(row["path"]).is_relative_to(Path.cwd())


@pytest.mark.parametrize("name", ["clips-search", "tracks-search"])
def test_a_searchs_config_file_still_gives_its_model(name):
    stored = Run(name).record().config
    loaded = jaxtd.load_config(f"{name}/config.py")
    assert (loaded.model, loaded.optim, loaded.train) == (stored.model, stored.optim, stored.train)
