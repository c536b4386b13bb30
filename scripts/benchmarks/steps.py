"""The step beside the peers': its time for each shape, and what starting the reference model takes."""

import itertools
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from sides import Side

from jaxtd.reports import drawing

Rows = list[list[str]]
LAYOUTS = ("channels_last", "contiguous")
OUTCLASSED = 1.25  # a variant of PyTorch, or Keras, that is this much slower than the best peer takes no further turn


class Pythons(NamedTuple):
    ours: list[str]  # one for each JAX
    peers: str


@dataclass
class Runner:
    side: Side
    name: str = ""
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def check_same_network(pythons: Pythons, cache: Path, saved: Path) -> None:
    sides = (pythons.ours[0], "jaxtd"), (pythons.peers, "torch")
    losses = [Side(*side, "loss", cache, saved=str(saved)).result() for side in sides]
    if abs(losses[0] - losses[1]) > 1e-4:
        sys.exit(f"The two networks differ: from the same weights, their losses are {losses}.")


def race(pythons: Pythons, cache: Path, shape: str, rounds: int, compiling: bool) -> list[Runner]:
    """Each jaxtd, the fastest PyTorch, and Keras. They stay loaded and take turns, since a machine's speed drifts."""
    ours = [Runner(Side(python, "jaxtd", "turns", cache, shape=shape)) for python in pythons.ours]
    variants = (*LAYOUTS, "compiled") if compiling else LAYOUTS
    torch = [Runner(Side(pythons.peers, "torch", "turns", cache, shape=shape, variant=name)) for name in variants]
    keras = Runner(Side(pythons.peers, "keras", "turns", cache, shape=shape))
    peers = [*torch, keras]
    for runner in ours + peers:
        runner.side.turn()  # compiles and warms up
    for _ in range(rounds):
        for runner in ours + peers:
            runner.times += runner.side.turn()
        peers = [peer for peer in peers if peer.seconds < OUTCLASSED * min(other.seconds for other in peers)]
    for runner in [*ours, *torch, keras]:
        runner.name = runner.side.result()
        print(runner.name, *(f"{seconds:.3f}" for seconds in runner.times), file=sys.stderr, flush=True)
    return [*ours, min(torch, key=lambda runner: runner.seconds), keras]


def table(races: dict[str, list[Runner]]) -> Rows:
    *ours, torch, keras = next(iter(races.values()))
    rows = [["shape", torch.name.partition(",")[0], keras.name, *(runner.name for runner in ours)]]
    for shape, (*ours, torch, keras) in races.items():
        fastest = min(torch.seconds, keras.seconds)
        peers = f"{torch.seconds:.3f} s,{torch.name.partition(',')[2]}", f"{keras.seconds:.3f} s"
        rows.append([shape, *peers, *(f"{one.seconds:.3f} s, **{fastest / one.seconds:.2f}x**" for one in ours)])
    return rows


def encoders(pythons: Pythons, cache: Path, folder: Path, rounds: int) -> Rows:
    rows: Rows = []
    for encoder, size in itertools.product(("resnet18", "mobilenetv3_large"), (224, 112)):
        model = {"encoder": encoder, "size": size}
        frames = Side(pythons.ours[0], "encoder", "save", cache, folder=str(folder), **model).result()
        runners = []
        for runtime in ("onnxruntime", "openvino", None):  # one by one, since each times its arrangements
            side = (pythons.peers, "runtime") if runtime else (pythons.ours[0], "encoder")
            given = {"runtime": runtime, "folder": str(folder)} if runtime else model
            runners.append(Runner(Side(*side, "turns", cache, **given)))
            runners[-1].side.turn()
        for _, runner in itertools.product(range(rounds), runners):
            runner.times += runner.side.turn()
        header = ["frames a second", *(runner.side.result() for runner in runners)]
        *peers, ours = (frames / runner.seconds for runner in runners)
        rows.append(
            [f"{encoder}, {size}²", *(f"{p:,.0f}" for p in peers), f"{ours:,.0f}, **{ours / max(peers):.2f}x**"]
        )
    return [header, *rows]


def starting(pythons: Pythons, scratch: Path) -> Rows:
    rows = [["trainer", "first step with an empty cache", "with a full one", "peak memory"]]
    sides = [*((python, "jaxtd") for python in pythons.ours), (pythons.peers, "torch"), (pythons.peers, "keras")]
    for number, (python, side) in enumerate(sides):
        cache, starts = scratch / f"start{number}", 2 if side == "jaxtd" else 1
        cold, *warm = (Side(python, side, "start", cache, keep=False).result() for _ in range(starts))
        again = f"{warm[0]['first_step']:.0f} s" if warm else "n/a"
        peak = max(found["peak_bytes"] for found in (cold, *warm))
        rows.append([cold["name"], f"{cold['first_step']:.0f} s", again, f"{peak / 2**30:.2f} GiB"])
    return rows


def chart(races: dict[str, list[Runner]]) -> str:
    speeds = {
        shape: {"jaxtd": torch.seconds / ours.seconds, "PyTorch": 1.0, "Keras": torch.seconds / keras.seconds}
        for shape, (ours, *_, torch, keras) in races.items()
    }

    def paint(figure: Figure) -> None:
        figure.set_size_inches(6, 0.4 + 0.8 * len(speeds))
        figure.set_layout_engine("constrained")
        axes = figure.add_subplot(title="Steps a second on the CPU, with PyTorch as 1", xmargin=0.2)
        for row, sides in enumerate(speeds.values()):
            colours = ["#2a7ab9" if name == "jaxtd" else "#aab3bd" for name in sides]
            bars = axes.barh([4 * row + n for n in range(len(sides))], list(sides.values()), color=colours)
            axes.bar_label(bars, [f"{name} {speed:.2f}" for name, speed in sides.items()], padding=3)
        axes.set_yticks(range(1, 4 * len(speeds), 4), list(speeds))
        axes.invert_yaxis()

    return drawing.picture(paint, ".svg").decode()
