"""Made-up recordings of a mouse in an arena, with their labels, for the tutorial."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from jaxtd.runs import fileio
from jaxtd.runs.outputs import Outputs

RATE = 10
SECONDS = 40
HEIGHT = 48
WIDTH = 64
LABELLED = 8
NEW = 4
LABELS = "labels.csv"
# How often a mouse chooses each behaviour after a rest.
HABITS = {"saline": {"walk": 0.5, "groom": 0.2, "rear": 0.3}, "drug": {"walk": 0.25, "groom": 0.55, "rear": 0.2}}
Bout = tuple[str, int, int]  # its first frame, and the one after its last
# Folds follow the files' bytes, and x264 would write others on each run.
SAME_BYTES = "cpu-independent=1:threads=1:sliced-threads=0"


def write(folder: Path, outputs: Outputs) -> None:
    """One label is wrong on purpose, for `review` to find."""
    rows: list[list[object]] = [["path", "label", "start", "end", "treatment"]]
    names = [f"{'videos' if number < LABELLED else 'new'}/mouse{number + 1}.mp4" for number in range(LABELLED + NEW)]
    outputs.claim(*(folder / name for name in (*names, LABELS)))
    for number, name in enumerate(names):
        treatment = list(HABITS)[number % 2]
        rng = np.random.default_rng(number)
        bouts = list(_bouts(rng, treatment))
        with outputs.replacing(folder / name) as file, av.open(file, "w", "mp4") as container:
            stream = container.add_stream(
                "libx264", RATE, {"crf": "16", "x264-params": SAME_BYTES}, width=WIDTH, height=HEIGHT
            )
            assert isinstance(stream, av.VideoStream)
            for frame in _frames(rng, bouts):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            container.mux(stream.encode())
        if number == 2:
            bouts[3] = "walk" if bouts[3][0] == "rear" else "rear", *bouts[3][1:]
        rows += [
            [name, label, first / RATE, after / RATE, treatment] for label, first, after in bouts if number < LABELLED
        ]
    outputs.write(folder / LABELS, fileio.to_csv(rows))


def _bouts(rng: np.random.Generator, treatment: str) -> Iterator[Bout]:
    habits = HABITS[treatment]
    after = 0
    while (first := after + int(rng.integers(6, 20))) < RATE * SECONDS - 30:
        after = first + int(rng.integers(14, 30))
        yield str(rng.choice(list(habits), p=list(habits.values()))), first, after


def _frames(rng: np.random.Generator, bouts: list[Bout]) -> Iterator[np.ndarray]:
    doing = {frame: label for label, first, after in bouts for frame in range(first, after)}
    grid = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    middle = complex(WIDTH, HEIGHT) / 2
    floor = rng.uniform(170, 200) + rng.normal(0, 3, grid.shape)
    place = middle
    heading = np.exp(2j * np.pi * rng.random())
    for frame in range(RATE * SECONDS):
        label = doing.get(frame)
        if label == "walk":
            away = abs(place - middle) / 16  # The further out it is, the more it turns back.
            heading = heading * np.exp(0.3j * rng.normal()) + 0.6 * away**4 * (middle - place) / max(
                abs(place - middle), 1
            )
            heading /= abs(heading)
            place += 2 * heading
        own = (grid - place) / heading
        length = 5 if label == "rear" else 8
        nose = length * np.exp(0.9j * (-1) ** frame if label == "groom" else 0)
        body = np.hypot(own.real / length, own.imag / (5 if label == "rear" else 4))
        inside = np.clip(4 * (1 - np.minimum(body, np.abs(own - nose) / 3)), 0, 1)
        shade = floor * (1 - inside) + (90 if label == "rear" else 45) * inside
        yield (shade + rng.normal(0, 2, grid.shape)).clip(0, 255).astype(np.uint8)
