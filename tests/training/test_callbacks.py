"""Trackers and notebooks."""

import threading
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import jaxtd
from jaxtd.runs import metrics
from jaxtd.runs.directory import Run
from jaxtd.tasks.multilabel import Labels
from jaxtd.tasks.regress import NumberScores
from tests.making import ROOT, tiny


def test_a_tracker_that_stalls_and_raises_gets_every_line_and_costs_the_run_nothing(videos, monkeypatch, capsys):
    lines, finished, write = [], threading.Event(), Run.write_summary

    def write_summary(run, summary):
        write(run, summary)
        if summary:
            finished.set()

    def tracker(line):
        lines.append((line, finished.wait(300)))
        raise ConnectionError("offline")

    monkeypatch.setattr(Run, "write_summary", write_summary)
    assert jaxtd.fit(tiny(), "run", videos, on_metrics=tracker)["steps"] == 6
    assert lines == [(line, True) for line in metrics.read(Run("run"))] and "val_loss" in lines[-1][0]
    assert capsys.readouterr().err.count("offline") == 1
    with pytest.raises(jaxtd.JaxtdError, match="must be a function"):
        jaxtd.fit(tiny(), "other", videos, on_metrics="wandb")
    assert not Path("other").exists()


def test_a_notebook_gets_one_bar_that_updates():
    code = f"""
import sys, threading
sys.path.insert(0, {str(ROOT)!r})
from jaxtd.runtime import terminal
terminal.NOTEBOOK_SECONDS = terminal.PLAIN_LINE_SECONDS = 0
with terminal.progress("decoding", 2) as update:
    update(1)
with terminal.progress("step", 9) as update:
    thread = threading.Thread(target=lambda: [update(n, "<loss>", line=n == 1) for n in range(1, 10)])
    thread.start(), thread.join()
terminal.say("done")
"""
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])).execute()
    *bars, said = notebook.cells[0].outputs
    (bar,) = filter(None, (output.data["text/html"] for output in bars))
    assert '<progress value="9" max="9">' in bar and "&lt;loss&gt;" in bar
    assert (said.name, said.text) == ("stdout", "done\n")


def test_scores_and_predictions_are_tables_whose_names_stay_text(trained):
    table = jaxtd.evaluate(trained, trust_code=True)._repr_html_()
    assert "<th>accuracy</th>" in table and "<tr><td>darker</td><td>0</td><td>2</td></tr>" in table
    table = Labels(["<b>"], {"<b>": 0.75, "c": 1e-5}, frame=0)._repr_html_()
    assert "<th>frame</th><th>labels</th></tr>" in table and "<td>&lt;b&gt;</td><td>0.75</td>" in table
    table = NumberScores(3, 0.5, None, {"x": None}, {"x": 1234.5}, {"x": 2.0}, None, None)._repr_html_()
    assert "<td>x</td><td>n/a</td><td>1234.500</td>" in table
