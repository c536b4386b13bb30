"""One file and one line add a recipe to the search, the help and the methods."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

from jaxtd.cli import main
from jaxtd.selection import job, recipes
from tests.seams.bare_readings import RECIPE


def sensors(labels):
    for number in range(len(labels)):
        np.save(f"{number}.npy", np.random.default_rng(number).normal(number % 2, size=(20, 3)))
    Path("list.csv").write_text("path,label\n" + "".join(f"{n}.npy,{label}\n" for n, label in enumerate(labels)))
    return {"data.path": "list.csv", "data.rate": 10}


@pytest.mark.parametrize(("labels", "is_tried"), [("ab" * 3, True), (np.arange(6) + 0.5, False)])
def test_the_search_tries_it_where_it_suits(monkeypatch, labels, is_tried):
    monkeypatch.setattr(recipes, "RECIPES", [RECIPE, *recipes.RECIPES])
    planned, _ = recipes.for_job(job.read(sensors(labels)))
    assert ("bare" in [recipe.name for recipe in planned]) == is_tried


def test_the_help_lists_it(monkeypatch, capsys):
    monkeypatch.setattr(recipes, "RECIPES", [RECIPE, *recipes.RECIPES])
    with contextlib.suppress(SystemExit):
        main(["train", "--help-all"])
    assert "bare statistics of the bare readings" in " ".join(capsys.readouterr().out.split())


@pytest.mark.thorough
def test_the_methods_name_and_cite_it(monkeypatch, call):
    monkeypatch.setattr(recipes, "RECIPES", [RECIPE])
    sensors("ab" * 5)
    call("train", "--data.path", "list.csv", "--data.rate", 10, "--devices.count", 1, "--workdir", "run")
    call("report", "run")  # This reads the stored summary.
    page = Path("run/report.html").read_text("utf-8")
    assert "The recipe was statistics of the bare readings (Author, 2022)." in page and "Author A (2022)." in page
