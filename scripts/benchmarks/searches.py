"""Time and score `jaxtd train` without a config, with an empty cache, on an otherwise idle machine."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCORES = ("accuracy", "frame_accuracy", "event_f1", "segment_f1", "r2")


def search(checkout: Path, data: str, minutes: float | None, keep: Path | None = None) -> float:
    """Prints a line of JSON, and returns the seconds. The scores are of the test clips, or else over the folds."""
    path, *flags = shlex.split(data)
    flags += ["--minutes", str(minutes)] if minutes else []
    with tempfile.TemporaryDirectory() as scratch:
        workdir = keep.resolve() / Path(path).stem if keep else Path(scratch, "run")
        flags += ["--data.path", str(Path(path).resolve()), "--workdir", str(workdir), "--json"]
        own = os.environ | {"JAXTD_CACHE": f"{scratch}/cache", "PYTHONPATH": str(checkout)}
        started = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-m", "jaxtd", "train", *flags], cwd=scratch, env=own)
        seconds = time.perf_counter() - started
    summary = json.loads(printed)
    scores = summary.get("test") or summary["val"]
    found = {
        "data": Path(path).name,
        "checkout": checkout.name,
        "minutes": minutes,
        "seconds": round(seconds),
        "chosen": summary["search"]["chosen"],
        "over_folds": summary["learning"]["scores"]["val"],
    }
    print(json.dumps(found | {name: scores[name] for name in SCORES if name in scores}), flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="a list and its flags, as in 'rats.csv --data.rate 30'")
    parser.add_argument("--minutes", type=float, help="the limit of each search")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    parser.add_argument("--earlier", type=Path, help="another checkout, which goes first, with its default time")
    parser.add_argument("--share", type=float, default=0.2, help="of that checkout's seconds, which this one gets")
    options = parser.parse_args()
    for data in options.data:
        minutes = options.minutes
        if options.earlier:
            minutes = round(search(options.earlier.resolve(), data, None) * options.share / 60, 2)
        search(ROOT, data, minutes, options.keep)


if __name__ == "__main__":
    main()
