"""The example notebooks run from top to bottom in Jupyter."""

import os

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import jaxtd
from tests.making import ROOT

CHECKS = """
assert summary["val"]["accuracy"] > 0.9 and log[-1]["step"] == 100
np.testing.assert_allclose(probabilities, list(prediction.probabilities.values()), rtol=0, atol=1e-4)
"""


RESEARCH_CHECKS = """
assert scores.min() > 0.6 and own.summary_["devices"] == 8 and 0 <= own.summary_["val"]["worst_recall"] <= 1
assert own.score(X, y) > 0.6
np.testing.assert_allclose(exported, model.predict_proba(new)[0], rtol=0, atol=1e-3)
np.savez("expected", clip=new[0], probabilities=own.predict_proba(new)[0])
"""


def read(name):
    return nbformat.read(ROOT / f"docs/{name}.ipynb", as_version=4)


def outputs_of(name, checks, folder):
    notebook = read(name)
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    NotebookClient(notebook, timeout=900, startup_timeout=300, resources={"metadata": {"path": folder}}).execute()
    return [out for cell in notebook.cells for out in cell.get("outputs", ())]


@pytest.fixture(autouse=True)
def one_device(tmp_path, monkeypatch):
    """As the notebooks' readers have."""
    monkeypatch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"].replace("--xla_force_host_platform_device_count=8 ", ""))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


@pytest.mark.parametrize("name", ["videos_to_onnx", "research"])
def test_the_notebook_is_stored_without_outputs(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.slow
def test_the_notebook_goes_from_videos_to_onnx(tmp_path):
    results = [out for out in outputs_of("videos_to_onnx", CHECKS, tmp_path) if out.output_type == "execute_result"]
    assert sum("<table" in result.data.get("text/html", "") for result in results) == 2


@pytest.mark.slow
def test_the_research_notebook_s_own_model_opens_in_another_process(tmp_path):
    outputs = outputs_of("research", RESEARCH_CHECKS, tmp_path)
    assert any("<progress" in out.get("data", {}).get("text/html", "") for out in outputs)
    assert not any("jaxtd-" in out.get("text", "") or out.get("name") == "stderr" for out in outputs)
    expected = np.load("expected.npz")
    found = jaxtd.load("attention.jaxtd", trust_code=True).predict_proba([expected["clip"]])[0]
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-4)
