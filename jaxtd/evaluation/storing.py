"""What a run keeps of the predictions that its report shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.evaluation import mistakes
from jaxtd.evaluation.figures import figures_of
from jaxtd.evaluation.predictions import Predictions
from jaxtd.media.crops import MARK
from jaxtd.runs import fileio
from jaxtd.runs.directory import Run
from jaxtd.tasks.results import rows_of
from jaxtd.tasks.task import Task


def write_predictions(
    run: Run,
    task: Task,
    found: Predictions,
    examples: Sequence[Example],
    cache: FrameCache,
    heat: mistakes.Heatmap = lambda *_: None,
) -> None:
    run.write_figures([figure._asdict() for figure in figures_of(task, found)])
    run.write_predictions(found.to_csv(task))
    if task.decoder:
        fileio.write_whole(run.events, fileio.to_csv(_events(task, found, examples)))
    run.write_answers(found.to_arrays())
    worst = mistakes.worth_showing(mistakes.mistakes_of(task, found))
    run.write_mistakes(mistakes.pictured(worst, examples, cache, heat))


def _events(task: Task, found: Predictions, examples: Sequence[Example]) -> Iterator[list[object]]:
    """As `predict --events` lists them, with each recording's group."""
    has_crops, has_groups = any(MARK in clip.path for clip in found.clips), any(e.clip.group for e in examples)
    columns = ["label", "score", "start_frame", "end_frame", "start", "end"]
    yield ["path", *["crop"] * has_crops, *columns, *["group"] * has_groups]
    assert task.decoder
    present = task.decoder.present(found.answers, found.clips)
    for (name, frames, _), rows, example in zip(found.clips, rows_of(found.clips), examples):
        assert frames
        (path, _, crop), (length, seconds, _) = name.partition(MARK), example.info.duration
        before, group = [path, *[crop] * has_crops], [example.clip.group] * has_groups
        numbers, events = [*frames.numbers.tolist(), length], _where_labelled(task, found, rows, present)
        ending = seconds and round(seconds, 4)
        times = [None] * len(numbers) if frames.times is None else [*frames.times.round(4).tolist(), ending]
        for first, after, label, score in events:
            last = max(numbers[after] - 1, numbers[first])
            yield [*before, label, score, numbers[first], last, times[first], times[after], *group]
        if not events:
            yield [*before, *[None] * len(columns), *group]


def _where_labelled(
    task: Task, found: Predictions, rows: slice, present: np.ndarray
) -> list[tuple[int, int, str, float | None]]:
    """What nobody labelled, or nothing measured, stays unknown, so that the events can be set against the labels."""
    assert task.decoder
    known, events = np.isfinite(found.targets[rows]).any(1), list[tuple[int, int, str, float | None]]()
    for first, after, label, score in task.decoder.events(found.answers[rows], present[rows]):
        events += [(start, end, label, round(score, 4)) for start, end in (first + runs(known[first:after])).tolist()]
    return sorted(
        [*events, *((start, end, NOT_KNOWN, None) for start, end in runs(~known).tolist())], key=lambda e: e[0]
    )
