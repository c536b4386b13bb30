"""The step and the frozen encoders beside the peers', and what starting the reference model takes."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import races
from races import Runner
from sides import Side

Rows = list[list[str]]


class Pythons(NamedTuple):
    ours: list[str]  # one for each JAX
    peers: str


def check_same_network(pythons: Pythons, cache: Path, saved: Path) -> None:
    sides = (pythons.ours[0], "jaxtd"), (pythons.peers, "torch")
    losses = [Side(*side, "loss", cache, saved=str(saved)).result() for side in sides]
    if abs(losses[0] - losses[1]) > 1e-4:
        sys.exit(f"The two networks differ: from the same weights, their losses are {losses}.")


def _ours(sides: list[Side], is_frozen: bool) -> list[Runner]:
    """Only a frozen encoder has a default that is not float32."""
    runners = []
    for number, side in enumerate(sides):
        name = f"jaxtd in environment {number + 1}" if number else "jaxtd"
        runners.append(Runner(side, name, "auto", is_float32=not is_frozen))
        if is_frozen:
            runners.append(Runner(side, f"{name}, float32", "float32", is_float32=True))
    return runners


def _pytorch(side: Side) -> list[Runner]:
    return [
        Runner(side, "PyTorch, float32", "float32", is_float32=True),
        Runner(side, "PyTorch, autocast", "autocast"),
        Runner(side, "PyTorch, autocast and compiled", "autocast compiled"),
    ]


def _versions(sides: list[Side]) -> str:
    """This ends their processes."""
    return ", ".join(side.result() for side in sides)


def steps(pythons: Pythons, cache: Path, scratch: Path, shapes: list[str], rounds: int) -> tuple[Rows, str, str]:
    """The table, the sides' versions and the chart."""
    ours = [Side(python, "jaxtd", "turns", cache) for python in pythons.ours]
    torch = Side(pythons.peers, "torch", "turns", cache)
    keras = Side(pythons.peers, "keras", "turns", cache)
    results = {}
    rows = []
    for shape in shapes:
        runners = [
            *_pytorch(torch),
            Runner(torch, "PyTorch, float32", "float32 contiguous", is_float32=True),
            Runner(keras, "Keras, float32", "float32", is_float32=True),
            Runner(keras, "Keras, mixed bfloat16", "mixed_bfloat16"),
            *_ours(ours, is_frozen=False),
        ]
        with ThreadPoolExecutor() as pool:  # Tracing uses only one core.
            by_side = [[each for each in runners if each.side is side] for side in (torch, keras, *ours)]
            saved = [scratch / f"gradient{number}.npy" for number in range(len(by_side))]
            list(pool.map(races.prepare, by_side, itertools.repeat(shape), saved))
        results[shape] = races.run(runners, shape, rounds)
        rows.append([shape, *races.row(results[shape])])
    header = ["shape", *(runner.column for runner in results[shapes[0]])]
    return [header, *rows], _versions([torch, keras, *ours]), races.chart(results)


def encoders(pythons: Pythons, cache: Path, scratch: Path, cases: list[str], rounds: int) -> tuple[Rows, str]:
    """The table, and the sides' versions."""
    ours = [Side(python, "encoder", "turns", cache, folder=str(scratch)) for python in pythons.ours]
    torch = Side(pythons.peers, "torch_encoder", "turns", cache, folder=str(scratch))
    runtimes = Side(pythons.peers, "runtime", "turns", cache, folder=str(scratch))
    rows = []
    for case in cases:
        runners = [
            *_pytorch(torch),
            Runner(runtimes, "ONNX Runtime", "onnxruntime", is_float32=True),
            Runner(runtimes, "OpenVINO, float32", "openvino float32", is_float32=True),
            Runner(runtimes, "OpenVINO", "openvino"),
            *_ours(ours, is_frozen=True),
        ]
        races.prepare(runners, case, scratch / "features.npy")
        if wrong := [each.column for each in runners if each.is_float32 and each.error > 1e-4]:
            sys.exit(f"From the same weights, {' and '.join(wrong)} and jaxtd give other features.")
        fastest = races.run(runners, case, rounds)
        frames = len(np.load(scratch / "features.npy"))
        rows.append([case.replace("@", ", ") + "²", *races.row(fastest, frames)])
    header = ["frames a second", *(runner.column for runner in fastest)]
    return [header, *rows], _versions([torch, runtimes, *ours])


def starting(pythons: Pythons, scratch: Path) -> Rows:
    rows = [["trainer", "first step with an empty cache", "with a full one", "peak memory"]]
    sides = [*((python, "jaxtd") for python in pythons.ours), (pythons.peers, "torch"), (pythons.peers, "keras")]
    for number, (python, side) in enumerate(sides):
        cache = scratch / f"start{number}"
        starts = 2 if side == "jaxtd" else 1
        cold, *warm = (Side(python, side, "start", cache, keep=False).result() for _ in range(starts))
        again = f"{warm[0]['first_step']:.0f} s" if warm else "n/a"
        peak = max(start["peak_bytes"] for start in (cold, *warm))
        rows.append([cold["name"], f"{cold['first_step']:.0f} s", again, f"{peak / 2**30:.2f} GiB"])
    return rows
