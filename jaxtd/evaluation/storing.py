"""What a run keeps of the predictions that its report shows."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxtd.annotations.clips import are_per_animal
from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.evaluation import mistakes
from jaxtd.evaluation.figures import figures_of
from jaxtd.evaluation.predictions import Predictions
from jaxtd.media import focal
from jaxtd.media.crops import MARK
from jaxtd.runs import fileio
from jaxtd.runs.directory import Run
from jaxtd.tasks.frames_to_events import EventDecoder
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
    run.write_figures(figures_of(task, found))
    run.write_predictions(found.to_csv(task))
    if task.decoder:
        fileio.write_whole(run.events, fileio.to_csv(_events(task.decoder, found, examples)))
    run.write_answers(found.to_arrays())
    worst = mistakes.worth_showing(mistakes.mistakes_of(task, found))
    run.write_mistakes(mistakes.pictured(worst, examples, cache, heat))


def _events(decoder: EventDecoder, found: Predictions, examples: Sequence[Example]) -> Iterator[list[object]]:
    """As `predict --events` lists them, with each recording's group."""
    has_crops = any(MARK in clip.path for clip in found.clips)
    has_groups = any(example.clip.group for example in examples)
    columns = [field.name for field in dataclasses.fields(LabelledSpan)]
    has_subjects = are_per_animal(example.clip for example in examples)
    yield ["path", *["crop"] * has_crops, *["subject"] * has_subjects, *columns, *["group"] * has_groups]
    present = decoder.present(found.answers, found.clips)
    for (name, frames, _), rows, example in zip(found.clips, rows_of(found.clips), examples):
        assert frames
        whole, subject = focal.split_name(name)
        path, _, crop = whole.partition(MARK)
        length, seconds, _ = example.info.duration
        before = [path, *[crop] * has_crops, *[subject] * has_subjects]
        group = [example.clip.group] * has_groups
        numbers = [*frames.numbers.tolist(), length]
        ending = seconds and round(seconds, 4)
        times = [None] * len(numbers) if frames.times is None else [*frames.times.round(4).tolist(), ending]
        events = _where_labelled(decoder.events(found.answers[rows], present[rows]), found.targets[rows])
        for event in events:
            first = numbers[event.start_frame]
            last = max(numbers[event.after] - 1, first)
            score = event.score and round(event.score, 4)
            yield [*before, event.label, score, first, last, times[event.start_frame], times[event.after], *group]
        if not events:
            yield [*before, *[None] * len(columns), *group]


def _where_labelled(events: Sequence[LabelledSpan], targets: np.ndarray) -> list[LabelledSpan]:
    """What nobody labelled, or nothing measured, stays unknown, so that the events can be set against the labels."""
    known = np.isfinite(targets).any(1)
    parts = [
        LabelledSpan(event.label, event.score, first, after - 1)
        for event in events
        for first, after in (event.start_frame + runs(known[event.start_frame : event.after])).tolist()
    ]
    parts += [LabelledSpan(NOT_KNOWN, None, first, after - 1) for first, after in runs(~known).tolist()]
    return sorted(parts, key=lambda part: part.start_frame)
