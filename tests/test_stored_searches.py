"""Searches, runs of formats 2 and 3, a sweep and a saved model, as their releases stored them. Never remake these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.runs.directory import Run
from tests.making import FIXTURES

RELEASES = ("searches2", "searches3")
EXPECTED = {release: json.loads((FIXTURES / release / "expected.json").read_text()) for release in RELEASES}
COSTLY = ("ensemble", "flow-grid", "sweep", "tracks", "clips-search.jaxtd")
MODELS = [
    pytest.param(release, name, marks=[pytest.mark.thorough] * (name in COSTLY))
    for release in RELEASES
    for name in EXPECTED[release]
]
SEARCHES = [(release, name) for release in RELEASES for name in ("clips-search", "tracks-search")]


@pytest.fixture(autouse=True)
def moved_project(release, in_own_folder):
    shutil.copytree(FIXTURES / release, ".", dirs_exist_ok=True)


def probabilities(lines):
    return np.array([list(line["probabilities"].values()) for line in lines])


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_it_predicts_and_scores_as_it_did(release, name, call):
    expected = EXPECTED[release][name]
    slack = 1e-2 if name in ("ensemble", "flow-grid") else 1e-4  # OpenCV rounds differently on other CPUs.
    predicted = call("predict", name, expected["clip"], "--json")
    np.testing.assert_allclose(probabilities(predicted), probabilities(expected["predicted"]), atol=slack)
    if "events" in expected:
        events = call("predict", name, expected["clip"], "--events", "--json")
        assert events == [pytest.approx(event, abs=1e-3) for event in expected["events"]]
    (scores,) = call("eval", name, "--json")
    for key in expected["eval"].keys() & {"count", "loss", "accuracy", "event_f1", "frame_accuracy"}:
        assert scores[key] == pytest.approx(expected["eval"][key], abs=slack), key


@pytest.mark.parametrize(("release", "name"), SEARCHES)
def test_a_search_is_reported_and_reviewed_in_its_new_place(release, name, call):
    call("report", name)
    had_one_recipe = (release, name) == ("searches3", "tracks-search")
    assert f"How this model was {'made' if had_one_recipe else 'chosen'}" in Path(name, "report.html").read_text()
    for row in call("review", name, "--top", 2, "--json"):
        assert Path(row["path"]).is_relative_to(Path.cwd())


@pytest.mark.parametrize(("release", "name"), SEARCHES)
def test_a_searchs_config_file_still_gives_its_model(name):
    stored = Run(name).record().config
    loaded = jaxtd.load_config(f"{name}/config.py")
    assert (loaded.model, loaded.optim, loaded.train) == (stored.model, stored.optim, stored.train)
