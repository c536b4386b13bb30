"""What a task wants pictured in the report: numbers alone, thinned to a size that a run can store."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from jaxtd.tasks.marks import Frames, Scored

MOST_NAMES, MOST_RECORDINGS = 8, 6
_MOST_POINTS, _MOST_SPANS = 300, 2000


class Figure(NamedTuple):
    kind: Literal["lines", "scatter", "timeline"]
    title: str
    x_label: str
    # Points (x, y) by name; in a timeline, rows of spans (start, end, the label's place in `labels`).
    series: Mapping[str, Sequence[Sequence[float]]]
    labels: Sequence[str] = ()
    length: float = 0.0  # of a timeline


def lines(title: str, x_label: str, series: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    return Figure("lines", title, x_label, {name: _points(*xy) for name, xy in list(series.items())[:MOST_NAMES]})


def scatter(title: str, true: np.ndarray, predicted: np.ndarray) -> Figure:
    return Figure("scatter", title, "true", {"": _points(true, predicted)})


def timeline(
    path: str, frames: Frames, labels: list[str], rows: Mapping[str, Sequence[tuple[int, int, str]]]
) -> Figure:
    """`rows` hold spans as their first frame, the one after their last, and their label."""
    along, unit = frames.axis()
    edges = np.append(along, 2 * along[-1] - along[-2] if len(along) > 1 else 1).round(3).tolist()
    series = {
        name: [(edges[first], edges[after], labels.index(label)) for first, after, label in spans[:_MOST_SPANS]]
        for name, spans in rows.items()
    }
    return Figure("timeline", short(path), unit, series, labels, edges[-1])


def recordings(scored: Sequence[Scored]) -> Iterator[tuple[str, Frames, slice]]:
    """A few from all over, each with its rows among all frames. None where whole clips were scored."""
    start = 0
    for number, (path, frames, _) in enumerate(scored):
        if frames:
            if number % -(-len(scored) // MOST_RECORDINGS) == 0:
                yield path, frames, slice(start, start + len(frames.numbers))
            start += len(frames.numbers)


def short(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _points(xs: np.ndarray, ys: np.ndarray) -> list[tuple[float, float]]:
    known = np.flatnonzero(np.isfinite(xs) & np.isfinite(ys))
    chosen = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS)).astype(int)]
    return [(float(f"{xs[n]:.5g}"), float(f"{ys[n]:.5g}")) for n in chosen]
