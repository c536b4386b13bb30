"""What one round of review wins back, after a tenth of a list's training labels have been swapped.

The list needs the columns path, label, start_frame, end_frame and split. Run it on an otherwise idle machine.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
Row = dict[str, str]


def jaxtd(folder: Path, *words: object) -> tuple[bytes, float]:
    """The lines of JSON, and the seconds. Commands in one folder share a cache, which begins empty."""
    own = os.environ | {"JAXTD_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT)}
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "jaxtd", *map(str, words), "--json"], cwd=folder, env=own)
    return printed, time.perf_counter() - started


def train(folder: Path, *flags: object) -> tuple[float, float]:
    """The test score, and the seconds."""
    printed, seconds = jaxtd(folder, "train", "--data.path", "labels.csv", "--workdir", "run", *flags)
    return json.loads(printed)["learning"]["scores"]["test"]["score"], seconds


def write(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def swapped(rows: list[Row], share: float, seed: int) -> list[Row]:
    rng = random.Random(seed)
    labels = sorted({row["label"] for row in rows} - {"", "NA"})
    places = [place for place, row in enumerate(rows) if row["label"] in labels and row["split"] != "test"]
    changed = list(rows)
    for place in rng.sample(places, round(share * len(places))):
        changed[place] = rows[place] | {"label": rng.choice([each for each in labels if each != rows[place]["label"]])}
    return changed


def frames_of(row: Row) -> range:
    return range(int(row["start_frame"]), int(row["end_frame"]) + 1) if row["start_frame"] else range(0)


def answers(suspect: Row, truth: list[Row]) -> list[Row]:
    """What the true labels say within the stretch, and nothing about any other time."""

    def answer(label: str, frames: range) -> Row:
        return {"path": suspect["path"], "label": label, "start_frame": str(frames[0]), "end_frame": str(frames[-1])}

    shown = frames_of(suspect)
    bouts = [(row["label"], frames_of(row)) for row in truth if row["path"] == suspect["path"]]
    inside = [(label, range(max(own.start, shown.start), min(own.stop, shown.stop))) for label, own in bouts]
    return [answer("background", shown), *(answer(label, frames) for label, frames in inside if frames)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flag goes to `jaxtd train`.")
    parser.add_argument("list", type=Path)
    parser.add_argument("--share", type=float, default=0.1, help="of the training labels to swap")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clean", type=float, help="the test score with the true labels, if it is known")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    options, flags = parser.parse_known_args()
    with options.list.open(newline="") as file:
        truth = [row | {"path": os.path.abspath(options.list.parent / row["path"])} for row in csv.DictReader(file)]
    noisy = swapped(truth, options.share, options.seed)
    wrong = [row for row, true in zip(noisy, truth) if row != true]

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        write(folder / "clean/labels.csv", truth)
        write(folder / "swapped/labels.csv", noisy)
        clean = train(folder / "clean", *flags)[0] if options.clean is None else options.clean
        before, first_seconds = train(folder / "swapped", *flags)
        printed, review_seconds = jaxtd(folder / "swapped", "review", "run")
        suspects = [{column: str(cell) for column, cell in json.loads(line).items()} for line in printed.splitlines()]
        write(folder / "swapped/corrections.csv", [row for suspect in suspects for row in answers(suspect, truth)])
        after, second_seconds = train(folder / "swapped", *flags, "--data.corrections", "corrections.csv")

    shown = {(suspect["path"], frame) for suspect in suspects for frame in frames_of(suspect)}
    figures = {
        "swapped": len(wrong),
        "reviewed": len(suspects),
        "found": sum(all((row["path"], frame) in shown for frame in frames_of(row)) for row in wrong),
        "clean_score": clean,
        "swapped_score": before,
        "corrected_score": after,
        "won_back": (after - before) / (clean - before) if clean > before else None,
        "first_seconds": round(first_seconds),
        "review_seconds": round(review_seconds),
        "second_seconds": round(second_seconds),
        "share_of_first_time": round(second_seconds / first_seconds, 3),
    }
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
