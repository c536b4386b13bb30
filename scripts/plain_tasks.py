"""Whether each preset for clips learns three tasks that a glance solves, with no setting given.

    python scripts/plain_tasks.py [PRESET ...]

It prints each preset's accuracy on clips that training never saw, and fails if one is under 90%. Only
`vgg_gru` gets smaller frames, of 32 pixels, since its own would take a day on a CPU.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

RATE, HEIGHT, WIDTH, SIDE = 10, 72, 128, 16
CLIPS = {"train": 120, "test": 40}
PRESETS = ("vgg_gru", "probe", "finetune", "finetune_motion", "finetune_focus", "motion", "flow", "regress")
ENOUGH = 0.9
Place = tuple[int, int] | None  # the top and left of the subject in one frame, if it is there


def left_or_right(rng: np.random.Generator, label: int) -> list[Place]:
    """The classes are each other's mirror image, and each other played backwards."""
    top, left = rng.integers(HEIGHT - SIDE), rng.integers(WIDTH - SIDE - 6 * RATE)
    return [(top, left + 6 * frame) for frame in range(RATE)][:: 1 if label else -1]


def visitor_at_the_edge(rng: np.random.Generator, label: int) -> list[Place]:
    """It walks along the left or the right edge."""
    top, left = rng.integers(HEIGHT - SIDE - 3 * RATE), rng.choice([0, WIDTH - SIDE])
    return [(top + 3 * frame, left) if label else None for frame in range(RATE)][:: rng.choice([1, -1])]


def action_at_any_moment(rng: np.random.Generator, label: int) -> list[Place]:
    """Something crosses the picture in one second of ten."""
    before = rng.integers(9 * RATE + 1)
    return (
        [None] * before
        + (left_or_right(rng, rng.integers(2)) if label else [None] * RATE)
        + [None] * (9 * RATE - before)
    )


TASKS: dict[str, Callable[[np.random.Generator, int], list[Place]]] = {
    "left against right": left_or_right,
    "a visitor at the edge": visitor_at_the_edge,
    "an action at any moment of 10 s": action_at_any_moment,
}


def clip(task: str, number: int) -> np.ndarray:
    """Of the class `number % 2`, in a scene of its own."""
    rng = np.random.default_rng([1, number])
    scene = rng.integers(30, 110, (HEIGHT // 8, WIDTH // 8, 1), np.uint8).repeat(8, 0).repeat(8, 1).repeat(3, 2)
    subject = rng.integers(170, 256, (SIDE // 4, SIDE // 4, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    places = TASKS[task](rng, number % 2)
    frames = np.array([scene] * len(places))
    for frame, place in zip(frames, places):
        if place:
            frame[place[0] : place[0] + SIDE, place[1] : place[1] + SIDE] = subject
    return frames


def write(task: str, folder: Path) -> Path:
    """The videos, and their list."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["path,label,split"]
    for number, split in enumerate(split for split, count in CLIPS.items() for _ in range(count)):
        with av.open(folder / f"{number}.mp4", "w") as container:
            stream = container.add_stream("libx264", rate=RATE, options={"crf": "18"}, width=WIDTH, height=HEIGHT)
            for frame in clip(task, number):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())
        rows.append(f"{number}.mp4,{number % 2},{split}")
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


def accuracy(preset: str, listed: Path) -> float:
    run = listed.parent / preset
    command = ["train", "--config", preset, "--data.path", listed, "--workdir", run, "--json"]
    command += ["--data.size", "32"] if preset == "vgg_gru" else []
    done = subprocess.run([sys.executable, "-m", "jaxtd", *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    if preset != "regress":
        return json.loads(done.stdout)["test"]["accuracy"]
    answers = np.load(run / "answers.npz")
    return float(np.mean((answers["predicted"] > 0.5) == answers["targets"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("presets", nargs="*", default=PRESETS, metavar="PRESET")
    arguments = parser.parse_args()
    print("| preset |", " | ".join(TASKS), "|\n|", "--- | " * (1 + len(TASKS)))
    lowest = 1.0
    with tempfile.TemporaryDirectory(prefix="jaxtd-") as scratch:
        lists = [write(task, Path(scratch, str(number))) for number, task in enumerate(TASKS)]
        for preset in arguments.presets:
            scores = [accuracy(preset, listed) for listed in lists]
            print(f"| `{preset}` |", " | ".join(f"{score:.0%}" for score in scores), "|", flush=True)
            lowest = min(lowest, *scores)
    return int(lowest < ENOUGH)


if __name__ == "__main__":
    sys.exit(main())
