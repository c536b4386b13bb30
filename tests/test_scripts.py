import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from jaxtd.models import encoders
from tests.making import ROOT


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def in_environment(folder, command, cards, installed):
    """Run `command` on a machine with these `cards`, whose virtual environment has these CUDA builds."""
    program(folder / "nvidia-smi", f"echo '{cards}'" if cards else "exit 9")
    for build in installed:
        (folder / f"venv/lib/python3.12/site-packages/jax_cuda{build}_plugin-1.dist-info").mkdir(parents=True)
    variables = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "JAXTD_VENV": str(folder / "venv")}
    script = f"set -euo pipefail; source '{ROOT}/scripts/environment.sh'; {command}"
    return subprocess.check_output(["bash", "-c", script], env=variables, text=True).strip()


@pytest.mark.parametrize(
    ("cards", "installed", "extra"),
    [
        ("580.65, 9.0", [], "cuda13"),
        ("580.65, 9.0", [12], "cuda12-recent"),
        ("580.65, 7.0", [], "cuda12"),
        ("535.1.2, 8.0", [], "cuda12-recent"),
        ("590.1, 12.0\n590.1, 6.1", [13], "cuda12"),
        (None, [], ""),
    ],
)
def test_the_extra_follows_the_card_and_driver(tmp_path, cards, installed, extra):
    assert in_environment(tmp_path, "cuda_extra", cards, installed) == extra


def test_one_environment_never_has_both_cuda_builds(tmp_path):
    listed = "jax==1 jax-cuda13-plugin==1 nvidia-cublas==13 nvidia-ml-py==13"
    program(tmp_path / "venv/bin/pip", "")
    program(tmp_path / "venv/bin/python", f"""echo "$*" >>calls; [ "$3" != list ] || printf '%s\\n' {listed}""")
    in_environment(tmp_path, "environment $(cuda_extra)", "580.65, 7.0", [13])
    _, removal, installation = Path("calls").read_text().splitlines()
    assert removal.endswith("--yes jax-cuda13-plugin nvidia-cublas") and installation.endswith("[cuda12]")


def test_only_the_extra_for_old_cards_caps_cudnn():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert [name for name, needs in extras.items() if "nvidia-cudnn-cu12<9.11" in needs] == ["cuda12"]
    # Through JAX's own extras, so that the plugin and libtpu always match it.
    assert (extras["cuda12-recent"], extras["tpu"]) == (["jax[cuda12]"], ["jax[tpu]"])


def gpu_check(*arguments):
    """The exit code, and the JSON file. The table must say the same."""
    done = subprocess.run([sys.executable, ROOT / "scripts/gpu_check.py", "--dry-run", *arguments])
    found, table = json.loads(Path("gpu_check.json").read_text()), Path("gpu_check.md").read_text("utf-8")
    assert all(f"| {name} | {row['measured']} |" in table for name, row in found["checks"].items())
    return done.returncode, found


def test_the_gpu_check_goes_on_after_a_failure(tmp_path):
    program(tmp_path / "python", "echo 'No module named torch' >&2; exit 1")
    code, found = gpu_check("--torch", tmp_path / "python", "--only", "pytorch", "machine")
    assert code == 1 and found["checks"]["pytorch"]["measured"] == "Failed: exit code 1. No module named torch"
    assert found["checks"]["machine"]["measured"].startswith("8 × cpu")


def test_the_gpu_check_ends_a_part_that_hangs_and_leaves_out_what_has_no_time(tmp_path):
    program(tmp_path / "python", "exec sleep 600")
    code, results = gpu_check("--torch", tmp_path / "python", "--only", "watch", "--timeout", "0.1")
    assert code == 1 and results["checks"]["watch"]["measured"].startswith("Failed: no result within")
    code, results = gpu_check("--minutes", "0")
    assert code == 0 and not results["measurements"]
    assert results["checks"]["search"]["measured"] == "no time was left; run it with --only search"
    # It has a part for each encoder that published weights fit.
    assert {name for name in encoders.ENCODERS if encoders.entry(name).torch_layer} <= results["checks"].keys()


@pytest.mark.slow
def test_the_gpu_checks_dry_run():
    code, found = gpu_check("--minutes", "60", "--timeout", "600")
    passed = [name for name, row in found["checks"].items() if row["passed"]]
    on_the_cpu = ["step", "search", "tracks", "tcn", "resnet18", "dinov2_small"]
    assert (code, [name for name in passed if name != "watch"]) == (
        0,
        [*on_the_cpu, "bfloat16", "float16", "deterministic", "largest_batch"],
    )
    for run in ("run", "run on all cards"):  # the busy share covers these too
        assert found["measurements"][run]["time"]["evaluate"] > 0 and found["measurements"][run]["best_step"]
