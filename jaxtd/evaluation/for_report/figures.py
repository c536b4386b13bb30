"""The report's curves and timelines: numbers alone, thinned to a size that a run can store."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxtd.annotations import metrics
from jaxtd.annotations.targets import FrameTimes
from jaxtd.evaluation.plain_answer import tallies
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.drawing import short
from jaxtd.runs.pictured import UNKNOWN, Figure
from jaxtd.tasks.results import ScoredClip, rows_of
from jaxtd.tasks.task import Task

MOST_NAMES = 8
MOST_RECORDINGS = 6
_MOST_POINTS = 300
_MOST_SPANS = 2000
_Span = tuple[int, int, str]  # its first frame, the one after its last, and its label


def figures_of(task: Task, predictions: Predictions) -> list[Figure]:
    if task.takes.numbers:
        return _of_numbers(task, predictions)
    return _of_classes(task, predictions) if predictions.targets.ndim == 1 else _of_labels(task, predictions)


def _of_classes(task: Task, predictions: Predictions) -> list[Figure]:
    curves = {
        name: metrics.roc(predictions.predicted[:, k], predictions.targets == k)
        for k, name in list(enumerate(task.names))[-task.outputs :]
        if 0 < (predictions.targets == k).sum() < len(predictions.targets)
    }
    return [_lines("ROC: recall against false alarms", "false positive rate", curves)]


def _of_labels(task: Task, predictions: Predictions) -> list[Figure]:
    curves = {}
    targets = predictions.targets
    for k in task.labels:
        known = np.isfinite(targets[:, k])
        if (true := targets[known, k] > 0.5).any():
            curves[task.names[k]] = metrics.precision_recall(predictions.predicted[known, k], true)[::-1]
    figures = [_lines("Precision against recall", "recall", curves)]
    if decoder := task.decoder:
        present = decoder.present(predictions.answers, predictions.clips)
        for path, frames, rows in _recordings(predictions.clips):
            answers = predictions.answers[rows]
            true_spans = [span for k in task.labels for span in _spans(targets[rows, k] > 0.5, task.names[k])]
            events = [(event.start_frame, event.after, event.label) for event in decoder.events(answers, present[rows])]
            sides = {"true": true_spans + _unknown(targets[rows]), "predicted": events + _unknown(answers)}
            figures.append(_timeline(path, frames, task.label_names, sides))
        figures += _totals(task, predictions)
    return figures


def _spans(is_present: np.ndarray, label: str) -> list[_Span]:
    return [(first, after, label) for first, after in metrics.runs(is_present).tolist()]


def _unknown(rows: np.ndarray) -> list[_Span]:
    return _spans(np.isnan(rows).all(1), UNKNOWN)


def _totals(task: Task, predictions: Predictions) -> Iterator[Figure]:
    """A point for each recording and label: what a coder's table would hold, and what the model's would."""
    for measure, values in tallies.of_model(task, predictions).measures.items():
        series = {
            task.names[label]: [(x, y) for x, y in pairs.round(3).tolist() if math.isfinite(x)]
            for label, pairs in zip(task.labels, values.T)
        }
        yield Figure("totals", measure, "labelled", series)


def _of_numbers(task: Task, predictions: Predictions) -> list[Figure]:
    pairs = list(zip(task.names, predictions.targets.T, predictions.answers.T))[:MOST_NAMES]
    figures = [Figure("scatter", f"{name}: predicted against true", "true", {"": _points(*xy)}) for name, *xy in pairs]
    name, true, values = pairs[0]
    for path, frames, rows in _recordings(predictions.clips):
        along, unit = frames.axis()
        series = {"true": (along, true[rows]), "predicted": (along, values[rows])}
        figures.append(_lines(f"{name} in {short(path)}", unit, series))
    return figures


def _lines(title: str, x_label: str, series: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    return Figure("lines", title, x_label, {name: _points(*xy) for name, xy in list(series.items())[:MOST_NAMES]})


def _timeline(path: str, frames: FrameTimes, labels: list[str], sides: Mapping[str, Sequence[_Span]]) -> Figure:
    if any(label == UNKNOWN for spans in sides.values() for _, _, label in spans):
        labels = [*labels, UNKNOWN]
    _, unit = frames.axis()
    edges = frames.edges().round(3).tolist()
    # With too many spans to store, both sides stop at one frame, so that all that is drawn is complete.
    too_late = [first for spans in sides.values() for first, _, _ in sorted(spans)[_MOST_SPANS:]]
    end = min(too_late, default=len(edges) - 1)
    series = {
        name: [
            (edges[first], edges[min(after, end)], labels.index(label)) for first, after, label in spans if first < end
        ]
        for name, spans in sides.items()
    }
    title = f"{short(path)} (in part)" if too_late else short(path)
    return Figure("timeline", title, unit, series, labels, edges[end])


def _recordings(scored: Sequence[ScoredClip]) -> list[tuple[str, FrameTimes, slice]]:
    """A few from all over, each with its rows among all frames. None where whole clips were scored."""
    chosen = list(zip(scored, rows_of(scored)))[:: -(-len(scored) // MOST_RECORDINGS)]
    return [(clip.path, clip.frames, rows) for clip, rows in chosen if clip.frames]


def _points(xs: np.ndarray, ys: np.ndarray) -> list[tuple[float, float]]:
    known = np.flatnonzero(np.isfinite(xs) & np.isfinite(ys))
    chosen = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS)).astype(int)]
    return [(float(f"{xs[n]:.5g}"), float(f"{ys[n]:.5g}")) for n in chosen]
