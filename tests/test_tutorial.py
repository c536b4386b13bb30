"""The tutorial's commands, in a shell as a user would type them."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.making import ROOT


@pytest.mark.slow
def test_the_tutorial_ends_with_a_table_and_a_figure():
    commands = re.findall(r"^\$ (.*)", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    plain = os.environ | {
        "XLA_FLAGS": "",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    done = subprocess.run(["bash", "-ec", "\n".join(commands)], env=plain, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader(Path("mice/bouts.csv").read_text().splitlines()))
    assert len(rows) == 4 * 3 and all(float(row["observed"]) == 40 for row in rows)
    # The example's mice are busy for about three fifths of the time.
    assert 0.4 < sum(float(row["share"]) for row in rows) / 4 < 0.8
    assert "/mouse3.mp4,125,141," in done.stdout
    assert all(Path("mice", name).stat().st_size for name in ("ethogram.png", "mouse9.mp4", "runs/mice/review.html"))
