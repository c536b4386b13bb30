"""Rebuild the table of docs/accuracy.md: `jaxtd train` without a config on each public data set, with an empty cache.

Run it on an otherwise idle machine, with the pretrained weights downloaded. Each row is written as it ends.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tracks import clips_of

ROOT = Path(__file__).resolve().parents[2]
START = "<!-- accuracy -->\n"
END = "<!-- end -->"
HEADER = "| data | score | limit | jaxtd | time | for comparison |\n| --- | --- | --- | --- | --- | --- |\n"
FIRST_MODEL = 0.05  # minutes, which end before any search has its first model
UNMATCHED = "No published figure is known for this split."


def accuracy(scores: dict) -> str:
    return f"{scores['accuracy']:.1%}"


def event_f1(scores: dict) -> str:
    return f"{scores['event_f1']:.3f}"


def each_r2(scores: dict) -> str:
    return " and ".join(f"{r2:.2f}" for r2 in scores["r2"].values())


def frames_and_segments(scores: dict) -> str:
    return f"{scores['frame_accuracy']:.1%} and {100 * scores['segment_f1']['10']:.1f}"


class Row(NamedTuple):
    data: str  # the name of its list
    protocol: str
    show: Callable[[dict], str]
    comparison: str = UNMATCHED
    rate: int | None = None
    minutes: float | None = None
    in_windows: bool = False

    @property
    def limit(self) -> str:
        return {None: "default", FIRST_MODEL: "first model"}.get(self.minutes) or f"{self.minutes:g} min"

    @property
    def beginning(self) -> str:
        """The cells by which its line of the table is known."""
        return f"| `{self.data}` | {self.protocol} | {self.limit} |"


ROWS = [
    Row("surveillance-fight", "accuracy over five folds, by source", accuracy, minutes=1),
    Row("arid6", "accuracy on 96 test clips", accuracy, f"Chance is 17%. {UNMATCHED}", minutes=1),
    Row("thermal", "event F1 on the test day", event_f1),
    Row("steering", "R² of angle and throttle on two test drives", each_r2),
    Row("rats", "frame accuracy and F1@10 on nine test recordings", frames_and_segments, rate=30),
    Row(
        "jhmdb",
        "accuracy on the first test split",
        accuracy,
        "DD-Net published 77.2%, and later 82 to 83%, on all 21 actions.",
        rate=30,
    ),
    Row(
        "jhmdb",
        "the same",
        accuracy,
        "aeon's MultiRocket-Hydra has 76.1% in 6 s on the same clips.",
        rate=30,
        minutes=FIRST_MODEL,
    ),
    Row("hapt", "frame accuracy and F1@10 on the official test subjects", frames_and_segments, rate=50),
    Row(
        "hapt",
        "accuracy on their windows of 128 readings",
        accuracy,
        "An SVM on 561 features published 96.3%, on slightly other windows. "
        "aeon's MiniRocket has 95.7% in 57 s on the same ones.",
        rate=50,
        minutes=FIRST_MODEL,
        in_windows=True,
    ),
]


def measure(row: Row, folder: Path, scratch: Path) -> str:
    """Its line of the table. The scores are of the test clips, or without any, over the folds."""
    listed = folder.resolve() / f"{row.data}.csv"
    if row.in_windows:
        listed = clips_of(listed, scratch, every=1)
    command = [sys.executable, "-m", "jaxtd", "train", "--data.path", str(listed), "--workdir", "run", "--json"]
    if row.rate:
        command += ["--data.rate", str(row.rate)]
    if row.minutes:
        command += ["--minutes", str(row.minutes)]
    variables = os.environ | {"JAXTD_CACHE": str(scratch / "cache"), "PYTHONPATH": str(ROOT)}
    started = time.perf_counter()
    summary = json.loads(subprocess.check_output(command, cwd=scratch, env=variables))
    seconds = time.perf_counter() - started
    return f"{row.beginning} {row.show(summary.get('test') or summary['val'])} | {seconds:.0f} s | {row.comparison} |\n"


def write(page: Path, line: str) -> None:
    """Put `line` into the page's table, in place of its row's earlier one."""
    before, _, rest = page.read_text("utf-8").partition(START)
    table, _, after = rest.partition(END)
    lines = [line, *table.splitlines(keepends=True)]
    newest = [next((each for each in lines if each.startswith(row.beginning)), "") for row in ROWS]
    page.write_text(before + START + HEADER + "".join(newest) + END + after, "utf-8")


def main() -> None:
    sets = list(dict.fromkeys(row.data for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it has each set's list, as NAME.csv")
    parser.add_argument("--only", nargs="+", choices=sets, default=sets, metavar="SET", help=", ".join(sets))
    parser.add_argument("--page", type=Path, default=ROOT / "docs/accuracy.md", help="the page to rewrite")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    options = parser.parse_args()
    for row in ROWS:
        if row.data in options.only:
            with tempfile.TemporaryDirectory() as scratch:
                line = measure(row, options.folder, Path(scratch))
                if options.keep:
                    kept = options.keep / f"{row.data}, {row.limit}"
                    shutil.copytree(Path(scratch, "run"), kept, dirs_exist_ok=True)
            write(options.page, line)
            print(line, end="", flush=True)


if __name__ == "__main__":
    main()
