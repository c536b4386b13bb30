"""The plain answer, from the predictions that neither training nor tuning saw."""

import dataclasses
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.clips import Clip, class_order
from jaxtd.annotations.metrics import EventCounts
from jaxtd.annotations.table import BACKGROUND
from jaxtd.annotations.targets import ONE_ROW, FrameTimes, one_hot, to_targets
from jaxtd.data.examples import Example
from jaxtd.evaluation import group_errors, intervals, judging, tallies
from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.tallies import Coding, Tallies
from jaxtd.reports.answer import FEWEST, Answer, Basis, Behaviour, SecondCoder, Use
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import ANSWERS, Run
from jaxtd.tasks.task import Task


class Unseen(NamedTuple):
    basis: Basis
    task: Task  # with thresholds that were not chosen on these
    found: Predictions
    has_leak: bool = False  # many of them look just like training clips


def of(task: Task, unseen: Sequence[Unseen], examples: Sequence[Example] = ()) -> Answer | None:
    """Of the last of `unseen`, unless those are too few and others are more. Numbers have no such answer.

    `examples` bring the list's other columns, and a second coder's labels.
    """
    names = [task.names[label] for label in task.labels]
    if not names:
        return None
    unseen = [each for each in unseen if each.found.clips]
    if not unseen:
        return Answer(Basis.NEW, 0)
    every = [tallies.of_model(each.task, each.found) for each in unseen]
    chosen = max(
        reversed(range(len(unseen))), key=lambda n: min(intervals.units(unseen[n].found.groups).max() + 1, FEWEST)
    )
    basis, _, found, has_leak = unseen[chosen]
    is_over_folds = basis == Basis.CROSS_VALIDATED
    behaviours = judging.behaviours(names, every[chosen], found.groups, is_over_folds, _event_f1(unseen[chosen]))
    behaviours = list(map(_without_verdicts, behaviours)) if has_leak else behaviours
    # A difference between groups needs every recording that there is.
    measures = {
        name: np.concatenate([each.measures.get(name, np.nan * each.frames) for each in every], 1)
        for name in every[chosen].measures
    }
    about = {example.clip.media.name: dict(example.clip.about) for example in examples}
    cells = [about.get(clip.path, {}) for each in unseen for clip in each.found.clips]
    groups = np.concatenate([each.found.groups for each in unseen])
    columns, differences = group_errors.compare(names, measures, groups, cells)
    return Answer(basis, len(found.clips), behaviours, _second_coder(task, examples), columns, differences, has_leak)


def completed(run: Run) -> Summary | None:
    """The run's summary. One that was stored without an answer gets it from the stored predictions."""
    summary = Summary.of(run)
    if not summary or summary.answer or not run.has_answers(ANSWERS):
        return summary
    record = run.record()
    task = tasks.of(record)
    found = Predictions.from_arrays(run.answers())
    has_leak = bool(summary.learning and summary.learning.has_finding("leak"))
    if summary.test:
        unseen = [Unseen(Basis.TEST, task, found, has_leak)]
    elif run.reported_checkpoint() == "best":
        unseen = []
    else:
        basis = Basis.CROSS_VALIDATED if summary.search else Basis.VALIDATION
        unseen = [Unseen(basis, task if record.tuned_on == "train" else found.cross_fitted(task), found, has_leak)]
    return dataclasses.replace(summary, answer=of(task, unseen))


def _without_verdicts(behaviour: Behaviour) -> Behaviour:
    measures = {name: dataclasses.replace(each, use=Use.UNKNOWN) for name, each in behaviour.measures.items()}
    return dataclasses.replace(behaviour, measures=measures)


def _event_f1(unseen: Unseen) -> list[float | None]:
    _, task, found, _ = unseen
    if not task.decoder:
        return []
    counts = task.decoder.counts(found.answers, found.targets, found.clips)
    return [EventCounts.total(counts[:, label]).f1 for label in range(len(task.labels))]


def _second_coder(task: Task, examples: Sequence[Example]) -> SecondCoder | None:
    """No model is involved, so the training recordings count too."""
    both = list({example.clip.media.name: example for example in examples if example.clip.second_coding}.values())
    if not both:
        return None
    frames = [example.original.frames if example.original else example.frames or ONE_ROW for example in both]
    codings = ((_first_coding(task, each), _second_coding(task, each.clip, own)) for each, own in zip(both, frames))
    if task.decoder:
        tallied = Tallies.of_recordings(frames, codings)
    else:
        tallied = Tallies.of_clips(*map(np.concatenate, zip(*codings)))
    groups = np.array([example.clip.group or example.clip.file for example in both])
    rows = [example.clip.second_coding[0] for example in both]
    coders = class_order(row.coder or os.path.basename(row.origin.source) for row in rows)
    return SecondCoder(coders, len(both), judging.behaviours([task.names[k] for k in task.labels], tallied, groups))


def _first_coding(task: Task, example: Example) -> Coding:
    if not example.frames:
        return one_hot(example.target[None], len(task.names))
    return (example.original.targets if example.original else example.target)[:, task.labels]


def _second_coding(task: Task, clip: Clip, frames: FrameTimes) -> Coding:
    theirs = clip._replace(annotations=clip.second_coding)
    names = list(dict.fromkeys([*task.names, *(value.name for value in theirs.values if value.name)]))
    values = to_targets(theirs, {name: n for n, name in enumerate(names)}, tasks.label_type(task.config), frames)
    if task.decoder and task.decoder.exclusive and BACKGROUND not in task.names:
        values[~(values > 0).any(1)] = np.nan  # Where every frame has a class, a gap was not coded.
    return values[:, task.labels]
