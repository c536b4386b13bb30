"""The charts of the pages."""

import base64
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxtd.annotations.metrics import Interval
from jaxtd.reports import drawing, lanes
from jaxtd.runs import pictured

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN = ("lines", "scatter")  # the kinds of figure that have no section of their own
_MOST_POINTS = 300
_WIDTH = 4.6  # inches
_HEIGHT = 2.5  # inches
_KEY_LINE = 0.18  # inches
_WIDE = 9.6  # inches

Points = Sequence[Sequence[float | None]]


class Chart(NamedTuple):
    title: str
    svg: str  # in base64


def chart(
    title: str, x_label: str, series: Mapping[str, Points], top: float | None = None, scatter: bool = False
) -> Chart | None:
    """Lines from 0 to `top`, or points with the diagonal. None if there is nothing to draw."""
    arrays = {name: np.array(points, float).reshape(-1, 2) for name, points in series.items()}
    known = {
        name: points[np.isfinite(points).all(1)] for name, points in arrays.items() if np.isfinite(points).all(1).any()
    }
    if not known:
        return None
    names = [drawing.fitted(name, 70) for name in known]
    columns = max(1, 70 // (max(map(len, names)) + 8))
    key_height = _KEY_LINE * -(-len(names) // columns) if names[1:] else 0
    every = np.concatenate(list(known.values()))

    def paint(figure: "Figure") -> None:
        # Fixed margins halve the time that a chart takes, and every run ends with several.
        height = _HEIGHT + key_height
        figure.set_size_inches(_WIDTH, height)
        axes = figure.add_axes((0.12, (0.5 + key_height) / height, 0.84, (_HEIGHT - 0.8) / height), xlabel=x_label)
        axes.set_title(drawing.fitted(title, 60), y=1)
        drawn = []
        for name, points in known.items():
            colour = drawing.colour(list(series).index(name))  # A label keeps its colour where another is missing.
            marks = "o" if scatter else ".-" if len(points) < 30 else "-"
            xs, ys = (points if scatter else _thinned(points)).T
            drawn += axes.plot(xs, ys, marks, color=colour, markersize=4, alpha=0.8, clip_on=False)
        if scatter:
            ends = [every.min(), every.max()]
            axes.plot(ends, ends, color=lanes.UNKNOWN, linewidth=0.8, zorder=0)
        else:
            axes.set_xlim(left=0)
            axes.set_ylim(min(0, every[:, 1].min()), top)
        axes.locator_params(nbins=5)
        axes.locator_params("x", integer=bool((every[:, 0] % 1 == 0).all() and every[:, 0].max() > 1))
        if key_height:
            figure.legend(drawn, names, loc="lower center", ncols=columns, borderaxespad=0)

    return _drawn(title, paint)


def of_figures(figures: Sequence[pictured.Figure]) -> list[Chart | None]:
    plain = [figure for figure in figures if figure.kind in PLAIN]
    return [chart(each.title, each.x_label, each.series, scatter=each.kind == "scatter") for each in plain]


def timelines(figures: Sequence[pictured.Figure]) -> Chart | None:
    """Each recording's labels, above what the model found."""
    if not figures:
        return None
    labels = [label for label in figures[0].labels if label != pictured.UNKNOWN]
    blocks = []
    for figure in figures:
        for place, (name, rows) in enumerate(figure.series.items()):
            spans = np.array(rows, float).reshape(-1, 3)
            *present, unknown = (spans[spans[:, 2] == number, :2] for number in range(len(labels) + 1))
            title = name if place else f"{figure.title}, {name}"
            blocks.append(lanes.Block(title, figure.length, present, [unknown] * len(labels)))
    is_timed = all(figure.x_label == "seconds" for figure in figures)
    paint = functools.partial(lanes.paint, blocks, labels, is_timed=is_timed, width=_WIDE)
    return _drawn("True and predicted labels in time", paint)


def intervals(title: str, scores: Mapping[str, tuple[float | None, Interval | None]]) -> Chart:
    """A point for each score, on a line from one end of its interval to the other."""

    def paint(figure: "Figure") -> None:
        figure.set_size_inches(_WIDE, 0.6 + 0.22 * len(scores))
        figure.set_layout_engine("constrained")
        axes = figure.add_subplot(xlabel=title, ylim=(len(scores) - 0.5, -0.5))
        axes.set_yticks(range(len(scores)), [drawing.fitted(name, 60) for name in scores])
        for row, (score, interval) in enumerate(scores.values()):
            if interval:
                ends = np.maximum(interval, -1)  # R² has no lower end.
                axes.plot(ends, [row, row], color=drawing.colour(0), alpha=0.4, linewidth=4)
            if score is not None:
                axes.plot(score, row, "o", color=drawing.colour(0))

    return _drawn(title, paint)


def _drawn(title: str, paint: Callable[["Figure"], None]) -> Chart:
    return Chart(title, base64.b64encode(drawing.picture(paint, ".svg")).decode())


def _thinned(points: np.ndarray) -> np.ndarray:
    """Neighbours are averaged, which also smooths a loss."""
    groups = np.array_split(points, min(len(points), _MOST_POINTS))
    return np.array([(group[-1, 0], group[:, 1].mean()) for group in groups])
