"""What a run keeps of the predictions that its report shows: tables, `figures` and `mistakes`."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxtd.annotations.clips import are_per_animal
from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.annotations.targets import FrameTimes
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.evaluation.for_report import mistakes
from jaxtd.evaluation.for_report.figures import figures_of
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
    predictions: Predictions,
    examples: Sequence[Example],
    cache: FrameCache,
    heat: mistakes.Heatmap,
) -> None:
    run.write_figures(figures_of(task, predictions))
    run.write_predictions(predictions.to_csv(task))
    if task.decoder:
        events = list(_events(task.decoder, predictions, examples))
        fileio.write_whole(run.events, fileio.to_csv(fileio.with_header(events)))
    run.write_answers(predictions.to_arrays())
    worst = mistakes.worth_showing(mistakes.mistakes_of(task, predictions))
    run.write_mistakes(mistakes.pictured(worst, examples, cache, heat))


def _events(
    decoder: EventDecoder, predictions: Predictions, examples: Sequence[Example]
) -> Iterator[dict[str, object]]:
    """The rows that `predict --events` would write, with each recording's group."""
    has_crops = any(MARK in clip.path for clip in predictions.clips)
    has_groups = any(example.clip.group for example in examples)
    has_subjects = are_per_animal(example.clip for example in examples)
    no_event = dict.fromkeys(field.name for field in dataclasses.fields(LabelledSpan))
    present = decoder.present(predictions.answers, predictions.clips)
    for clip, rows, example in zip(predictions.clips, rows_of(predictions.clips), examples):
        assert clip.frames
        whole, subject = focal.split_name(clip.path)
        path, _, crop = whole.partition(MARK)
        before: dict[str, object] = {"path": path}
        before |= {"crop": crop} if has_crops else {}
        before |= {"subject": subject} if has_subjects else {}
        seen = _where_labelled(decoder.events(predictions.answers[rows], present[rows]), predictions.targets[rows])
        events = _on_own_frames(seen, clip.frames, example)
        after: dict[str, object] = {"group": example.clip.group} if has_groups else {}
        for cells in [vars(event) for event in events] or [no_event]:
            yield before | cells | after


def _on_own_frames(events: Sequence[LabelledSpan], seen: FrameTimes, example: Example) -> list[LabelledSpan]:
    """`events` count the frames that the model has `seen`."""
    length, seconds, _ = example.info.duration
    numbers = [*seen.numbers.tolist(), length]
    ending = seconds and round(seconds, 4)
    times = [None] * len(numbers) if seen.times is None else [*seen.times.round(4).tolist(), ending]
    return [
        LabelledSpan(
            label=event.label,
            score=event.score and round(event.score, 4),
            start_frame=numbers[event.start_frame],
            end_frame=max(numbers[event.after] - 1, numbers[event.start_frame]),
            start=times[event.start_frame],
            end=times[event.after],
        )
        for event in events
    ]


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
