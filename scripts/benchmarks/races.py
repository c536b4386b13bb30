"""Races between jaxtd and its peers, in which all stay loaded and take turns, since a machine's speed drifts."""

import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sides import Side

from jaxtd.reports import drawing

OUTCLASSED = 1.25  # A peer that is this much slower than the best of its kind takes no further turn.


@dataclass
class Runner:
    """One way of running one library."""

    side: Side
    column: str  # Runners may share one, which then shows the fastest.
    variant: str
    is_float32: bool = False
    times: list[float] = field(default_factory=list)
    error: float = 0.0

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def is_peer(self) -> bool:
        return not self.column.startswith("jaxtd")


def prepare(runners: list[Runner], case: str, saved: Path) -> None:
    """Each takes its first step. Their errors are against the first one in float32, which is jaxtd's if it is there."""
    exact = None
    for runner in sorted(runners, key=lambda each: (not each.is_float32, each.is_peer)):
        print(f"{case}: {runner.column} ({runner.variant})", file=sys.stderr, flush=True)
        runner.side.ask(case=case, variant=runner.variant, saved=str(saved))
        result = np.load(saved).astype(np.float64)
        exact = result if exact is None else exact
        runner.error = float(np.linalg.norm(result - exact) / np.linalg.norm(exact))


def run(runners: list[Runner], case: str, rounds: int) -> list[Runner]:
    """The fastest of each column."""
    racing = runners
    for _ in range(rounds):
        for runner in racing:
            runner.times += runner.side.ask(case=case, variant=runner.variant)
        racing = [
            each
            for each in racing
            if not each.is_peer or each.seconds < OUTCLASSED * _fastest_peer(runners, each.is_float32)
        ]
    columns = dict.fromkeys(runner.column for runner in runners)
    return [min((r for r in runners if r.column == column), key=lambda r: r.seconds) for column in columns]


def _fastest_peer(runners: list[Runner], in_float32: bool = False) -> float:
    """Its seconds."""
    return min(each.seconds for each in runners if each.is_peer and (each.is_float32 or not in_float32))


def row(runners: list[Runner], frames: int | None = None) -> list[str]:
    """Each one's seconds, or with `frames` its rate, and its error. jaxtd's cells end with their ratio."""
    cells = []
    for runner in runners:
        cell = f"{frames / runner.seconds:,.1f}" if frames else f"{runner.seconds:.3f} s"
        if not runner.is_float32:
            cell += f" ({runner.error:.2%})"
        if runner.variant == "auto":
            cell += f", **{_fastest_peer(runners) / runner.seconds:.2f}x**"
        if runner.is_float32 and not runner.is_peer:
            cell += f", {_fastest_peer(runners, in_float32=True) / runner.seconds:.2f}x"
        cells.append(cell)
    print(*cells, sep=" | ", file=sys.stderr, flush=True)
    return cells


def chart(races: dict[str, list[Runner]]) -> str:
    def paint(figure: Figure) -> None:
        figure.set_size_inches(6, 0.4 + 0.8 * len(races))
        figure.set_layout_engine("constrained")
        axes = figure.add_subplot(title="Steps a second on the CPU, with the fastest peer as 1", xmargin=0.3)
        for number, runners in enumerate(races.values()):
            peers = sorted((each for each in runners if each.is_peer), key=lambda each: each.seconds)
            ours = next(each for each in runners if not each.is_peer)
            shown = [ours, peers[0], next(each for each in peers[1:] if each.side is not peers[0].side)]
            speeds = [peers[0].seconds / each.seconds for each in shown]
            bars = axes.barh(4 * number + np.arange(3), speeds, color=["#2a7ab9", "#aab3bd", "#aab3bd"])
            axes.bar_label(bars, [f"{speed:.2f}  {each.column}" for each, speed in zip(shown, speeds)], padding=3)
        axes.set_yticks(range(1, 4 * len(races), 4), list(races))
        axes.invert_yaxis()

    return drawing.picture(paint, ".svg").decode()
