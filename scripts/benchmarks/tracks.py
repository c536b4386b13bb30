"""Tracks and sensors: `jaxtd train` against aeon's ROCKET classifiers, and predicting a long recording.

Run it on an otherwise idle machine. Each result is a line of JSON.
"""

import argparse
import contextlib
import csv
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from sides import Side

ROOT = Path(__file__).resolve().parents[2]
CLASSIFIERS = ("MiniRocketClassifier", "MultiRocketClassifier", "MultiRocketHydraClassifier", "RocketClassifier")
WINDOW = 128  # readings, as in the published windows of phone sensors
MINUTES = (0.05, 0.25, 1.0, 10.0)


def jaxtd(checkout: Path, cache: Path, *words: object) -> tuple[str, dict[str, float]]:
    """What the command prints, and its cost. The memory is the most that it held, without mapped files."""
    variables = os.environ | {"JAXTD_CACHE": str(cache), "PYTHONPATH": str(checkout)}
    before = os.times()
    most = 0
    with tempfile.TemporaryFile("w+") as out:
        command = [sys.executable, "-m", "jaxtd", *map(str, words)]
        process = psutil.Popen(command, cwd=cache.parent, env=variables, stdout=out)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                most = max(most, memory.rss - memory.shared)
            time.sleep(0.05)
        if process.returncode:
            sys.exit(f"jaxtd {words[0]} failed.")
        after = os.times()
        out.seek(0)
        seconds = {"seconds": after.elapsed - before.elapsed, "cpu_seconds": sum(after[2:4]) - sum(before[2:4])}
        return out.read(), {name: round(value, 1) for name, value in seconds.items()} | {"mebibytes": most >> 20}


def clips_of(listed: Path, folder: Path, every: int) -> Path:
    """A list of every n-th clip, as arrays. Labelled spans are cut into windows that overlap by half."""
    with listed.open() as file:
        rows = [row for row in csv.DictReader(file) if row["label"] != "NA"]
    clips = []
    for row in rows:
        whole = np.load(listed.parent / row["path"], mmap_mode="r")
        if "start_frame" in row:
            starts = range(int(row["start_frame"]), int(row["end_frame"]) + 2 - WINDOW, WINDOW // 2)
            clips += [(whole[start : start + WINDOW], row) for start in starts]
        else:
            clips.append((whole, row))
    with (folder / "clips.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["path", *rows[0].keys() & {"label", "split", "group"}], extrasaction="ignore")
        writer.writeheader()
        for number, (clip, row) in enumerate(clips[::every]):
            np.save(folder / f"{number}.npy", clip)
            writer.writerow(row | {"path": f"{number}.npy"})
    return folder / "clips.csv"


def against_aeon(options: argparse.Namespace, scratch: Path) -> None:
    """Both sides are timed from the start of their process to their score of the test clips.

    Numba's compiled code is on disk by then. jaxtd starts with an empty cache, under limits that grow.
    """
    clips = clips_of(options.list.resolve(), scratch, options.every)
    peers = []
    for name in options.classifiers:
        arguments = {"listed": str(clips), "classifier": name}
        Side(options.peers, "aeon", "score", scratch, most=40, **arguments).result()
        started = time.perf_counter()
        accuracy = Side(options.peers, "aeon", "score", scratch, **arguments).result()
        peers.append({"side": name, "accuracy": accuracy, "seconds": round(time.perf_counter() - started, 1)})
        print(json.dumps(peers[-1]), flush=True)
    best = max(peers, key=lambda peer: (peer["accuracy"], -peer["seconds"]))
    for minutes in options.minutes:
        flags = ["--data.path", clips, "--data.rate", options.rate, "--minutes", minutes, "--json"]
        printed, cost = jaxtd(ROOT, scratch / f"cache{minutes}", "train", *flags, "--workdir", f"run{minutes}")
        accuracy = json.loads(printed)["test"]["accuracy"]
        line = {"side": "jaxtd", "minutes": minutes, "accuracy": accuracy, **cost, "against": best["side"]}
        line |= {"as_accurate": accuracy >= best["accuracy"], "speed": round(best["seconds"] / cost["seconds"], 2)}
        print(json.dumps(line), flush=True)


def long_recording(options: argparse.Namespace, scratch: Path) -> None:
    """Each checkout trains on the list, and then finds the events of its first recording, repeated."""
    with options.list.open() as file:
        lines = (options.list.parent / next(csv.DictReader(file))["path"]).read_text().splitlines()
    header = [line for line in lines if not line[0].isdigit()]
    rows = [line.partition(",")[2] for line in lines[len(header) :]]
    for hours in (0.01, *options.hours):
        with (scratch / f"{hours}.csv").open("w") as file:
            file.writelines(f"{line}\n" for line in header)
            file.writelines(f"{n},{rows[n % len(rows)]}\n" for n in range(round(hours * 3600 * options.rate)))
    for checkout in filter(None, [options.earlier and options.earlier.resolve(), ROOT]):
        cache = scratch / f"cache-{checkout.name}"
        run = f"run-{checkout.name}"
        flags = ["--data.path", options.list.resolve(), "--data.rate", options.rate, *options.train.split()]
        jaxtd(checkout, cache, "train", *flags, "--workdir", run)
        jaxtd(checkout, cache, "predict", run, "0.01.csv", "--events")  # This fills the cache of compiled programs.
        for hours in options.hours:
            cost = jaxtd(checkout, cache, "predict", run, f"{hours}.csv", "--events")[1]
            print(json.dumps({"checkout": checkout.name, "hours": hours, **cost}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measures = parser.add_subparsers(required=True)
    aeon = measures.add_parser("aeon", help="on a list of arrays that has test rows")
    aeon.add_argument("--peers", required=True, help="a Python that has aeon")
    aeon.add_argument("--classifiers", nargs="+", default=CLASSIFIERS)
    aeon.add_argument("--minutes", nargs="+", type=float, default=MINUTES, help="jaxtd's limits")
    aeon.add_argument("--every", type=int, default=1, help="take every n-th clip, to rehearse")
    aeon.set_defaults(measure=against_aeon)
    long = measures.add_parser("long", help="on a list of DeepLabCut's CSV files")
    long.add_argument("--hours", nargs="+", type=float, default=[1, 10])
    long.add_argument("--earlier", type=Path, help="another checkout, which goes first")
    long.add_argument("--train", default="--config tracks --train.steps 150", help="flags of the training")
    long.set_defaults(measure=long_recording)
    for each in (aeon, long):
        each.add_argument("list", type=Path)
        each.add_argument("--rate", type=float, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="jaxtd-benchmark-") as scratch:
        options.measure(options, Path(scratch))


if __name__ == "__main__":
    main()
