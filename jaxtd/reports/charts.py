"""Geometry for the report's charts, which the template draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxtd.runs.pictured import Figure

WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 460, 230, 46, 36, 12
_MOST_POINTS = 300
PLAIN = ("lines", "scatter")  # the kinds of figure that have no section of their own

Points = Sequence[Sequence[float | None]]
Ticks = list[tuple[float, str]]


class Chart(NamedTuple):
    title: str
    x_label: str
    xs: Ticks
    ys: Ticks
    lines: dict[str, list[tuple[float, float]]]
    scatter: bool = False  # points, with the diagonal, in place of lines


class TimelineChart(NamedTuple):
    """Positions and widths are in percent."""

    title: str
    length: str
    labels: Sequence[str]
    rows: list[tuple[str, list[tuple[float, float, int]]]]


def chart(
    title: str, x_label: str, series: Mapping[str, Points], top: float | None = None, scatter: bool = False
) -> Chart | None:
    """Lines' axes include 0, and reach `top` or the largest value. None if there is nothing to draw."""
    known = {name: [(x, y) for x, y in points if x is not None and y is not None] for name, points in series.items()}
    lines = {name: _thinned(points) for name, points in known.items() if points}
    if not lines:
        return None
    all_x, all_y = ([point[axis] for points in lines.values() for point in points] for axis in (0, 1))
    if scatter:
        xs = ys = ticks(min(all_x + all_y), max(all_x + all_y))
    else:
        xs = ticks(0, max(all_x), least_step=1 if all(float(x).is_integer() for x in all_x) else 0)
        ys = ticks(min(0, *all_y), top or max(all_y))

    def across(x: float) -> float:
        return round(LEFT + (x - xs[0]) / (xs[-1] - xs[0]) * (WIDTH - LEFT - 2 * MARGIN), 1)

    def up(y: float) -> float:
        return round(HEIGHT - BOTTOM - (y - ys[0]) / (ys[-1] - ys[0]) * (HEIGHT - BOTTOM - MARGIN), 1)

    placed = {name: [(across(x), up(y)) for x, y in points] for name, points in lines.items()}
    return Chart(
        title, x_label, [(across(x), f"{x:,.10g}") for x in xs], [(up(y), f"{y:g}") for y in ys], placed, scatter
    )


def of_figures(figures: Sequence[Figure]) -> list[Chart | None]:
    return [chart(f.title, f.x_label, f.series, scatter=f.kind == "scatter") for f in figures if f.kind in PLAIN]


def timeline(figure: Figure) -> TimelineChart:
    """Labels share a row, unless they overlap."""
    rows = []
    for name, spans in figure.series.items():
        placed = sorted((100 * a / figure.length, 100 * (b - a) / figure.length, int(label)) for a, b, label in spans)
        if any(one[0] + one[1] > other[0] + 1e-9 for one, other in zip(placed, placed[1:])):
            rows += [(name, [span for span in placed if span[2] == label]) for label in sorted({s[2] for s in placed})]
        else:
            rows.append((name, placed))
    return TimelineChart(figure.title, f"{round(figure.length, 1):,.10g} {figure.x_label}", figure.labels, rows)


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    size = -(-len(points) // _MOST_POINTS) or 1
    groups = [points[start : start + size] for start in range(0, len(points), size)]
    return [(group[-1][0], sum(y for _, y in group) / len(group)) for group in groups]


def ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    span = high - low if high > low else 1
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = max(next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= span), least_step)
    return [
        round(step * n, 12) for n in range(math.floor(low / step + 1e-9), math.ceil((low + span) / step - 1e-9) + 1)
    ]


def short(path: str) -> str:
    return "/".join(path.split("/")[-2:])
