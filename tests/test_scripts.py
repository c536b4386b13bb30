import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.making import ROOT


@pytest.mark.parametrize(
    ("cards", "extra"),
    [
        ("580.65, 9.0", "cuda13"),
        ("580.65, 7.0", "cuda12"),
        ("535.1.2, 8.0", "cuda12"),
        ("590.1, 12.0\n590.1, 6.1", "cuda12"),
        (None, ""),
    ],
)
def test_the_extra_follows_the_card_and_driver(tmp_path, cards, extra):
    Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{cards}'" if cards else "#!/bin/sh\nexit 9")
    Path("nvidia-smi").chmod(0o755)
    command = ["bash", "-c", f"source '{ROOT}/scripts/environment.sh'; cuda_extra"]
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout.strip() == extra


def test_the_gpu_checks_dry_run():
    done = subprocess.run([sys.executable, ROOT / "scripts/gpu_check.py", "--dry-run"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " ".join(line.split()[0] for line in done.stdout.splitlines()) == "n/a n/a ok ok ok ok n/a n/a ok n/a"
