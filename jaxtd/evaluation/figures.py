"""The report's curves and timelines: numbers alone, thinned to a size that a run can store."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxtd.annotations import metrics
from jaxtd.annotations.targets import FrameTimes
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.charts import Figure, short
from jaxtd.tasks.results import ScoredClip
from jaxtd.tasks.task import Task

MOST_NAMES, MOST_RECORDINGS = 8, 6
_MOST_POINTS, _MOST_SPANS = 300, 2000


def figures_of(task: Task, found: Predictions) -> list[Figure]:
    if task.takes.numbers:
        return _of_numbers(task, found)
    return _of_classes(task, found) if found.targets.ndim == 1 else _of_labels(task, found)


def _of_classes(task: Task, found: Predictions) -> list[Figure]:
    curves = {
        name: metrics.roc(found.predicted[:, k], found.targets == k)
        for k, name in list(enumerate(task.names))[-task.outputs :]
        if 0 < (found.targets == k).sum() < len(found.targets)
    }
    return [_lines("ROC: recall against false alarms", "false positive rate", curves)]


def _of_labels(task: Task, found: Predictions) -> list[Figure]:
    curves, targets, labels = {}, found.targets, [task.names[k] for k in task.labels]
    for k in task.labels:
        known = np.isfinite(targets[:, k])
        if (true := targets[known, k] > 0.5).any():
            curves[task.names[k]] = metrics.precision_recall(found.predicted[known, k], true)[::-1]
    figures = [_lines("Precision against recall", "recall", curves)]
    if decoder := task.decoder:
        for path, frames, rows in _recordings(found.clips):
            spans = [
                (a, b, task.names[k]) for k in task.labels for a, b in metrics.runs(targets[rows, k] > 0.5).tolist()
            ]
            predicted = [event[:3] for event in decoder.events(found.predicted[rows], path)]
            figures.append(_timeline(path, frames, labels, {"true": spans, "predicted": predicted}))
    return figures


def _of_numbers(task: Task, found: Predictions) -> list[Figure]:
    pairs = list(zip(task.names, found.targets.T, found.predicted.T))[:MOST_NAMES]
    figures = [Figure("scatter", f"{name}: predicted against true", "true", {"": _points(*xy)}) for name, *xy in pairs]
    name, true, values = pairs[0]
    for path, frames, rows in _recordings(found.clips):
        along, unit = frames.axis()
        series = {"true": (along, true[rows]), "predicted": (along, values[rows])}
        figures.append(_lines(f"{name} in {short(path)}", unit, series))
    return figures


def _lines(title: str, x_label: str, series: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    return Figure("lines", title, x_label, {name: _points(*xy) for name, xy in list(series.items())[:MOST_NAMES]})


def _timeline(
    path: str, frames: FrameTimes, labels: list[str], rows: Mapping[str, Sequence[tuple[int, int, str]]]
) -> Figure:
    """`rows` hold spans as their first frame, the one after their last, and their label."""
    along, unit = frames.axis()
    edges = np.append(along, 2 * along[-1] - along[-2] if len(along) > 1 else 1).round(3).tolist()
    series = {
        name: [(edges[first], edges[after], labels.index(label)) for first, after, label in spans[:_MOST_SPANS]]
        for name, spans in rows.items()
    }
    return Figure("timeline", short(path), unit, series, labels, edges[-1])


def _recordings(scored: Sequence[ScoredClip]) -> Iterator[tuple[str, FrameTimes, slice]]:
    """A few from all over, each with its rows among all frames. None where whole clips were scored."""
    start = 0
    for number, (path, frames, _) in enumerate(scored):
        if frames:
            if number % -(-len(scored) // MOST_RECORDINGS) == 0:
                yield path, frames, slice(start, start + len(frames.numbers))
            start += len(frames.numbers)


def _points(xs: np.ndarray, ys: np.ndarray) -> list[tuple[float, float]]:
    known = np.flatnonzero(np.isfinite(xs) & np.isfinite(ys))
    chosen = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS)).astype(int)]
    return [(float(f"{xs[n]:.5g}"), float(f"{ys[n]:.5g}")) for n in chosen]
