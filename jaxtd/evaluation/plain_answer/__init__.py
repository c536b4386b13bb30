"""Whether the model can replace the coder, from the predictions that neither training nor tuning saw.

`tallies` counts each side's frames and bouts, `judging` weighs the counts, and `group_errors` compares them by group.
"""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.clips import Clip, class_order
from jaxtd.annotations.metrics import EventCounts
from jaxtd.annotations.read import list_clips
from jaxtd.annotations.table import BACKGROUND
from jaxtd.annotations.targets import ONE_ROW, FrameTimes, one_hot, to_targets
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError
from jaxtd.evaluation.lists import sessions
from jaxtd.evaluation.plain_answer import group_errors, judging, tallies
from jaxtd.evaluation.plain_answer.tallies import Numbers, Paired, Side, Tallies
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.answer import FEWEST, Answer, Basis, Behaviour, GroupDifference, Measure, Quantity, SecondCoder, Use
from jaxtd.reports.learning import FindingKind
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import ANSWERS, OUT_OF_FOLD, Run
from jaxtd.runtime.terminal import warn
from jaxtd.tasks.task import Task


@dataclass
class Unseen:
    basis: Basis
    task: Task  # with thresholds that were not chosen on these
    predictions: Predictions
    has_leak: bool = False  # many of them look just like training clips

    @functools.cached_property
    def tallied(self) -> Tallies | Numbers:
        return tallies.of_model(self.task, self.predictions)


def of(task: Task, unseen: Sequence[Unseen], examples: Sequence[Example] = ()) -> Answer:
    """Of the last of `unseen`, unless those are too few and others are more.

    `examples` bring the list's other columns, and a second coder's labels.
    """
    unseen = [each for each in unseen if each.predictions.clips]
    if not unseen:
        return Answer(Basis.NEW, 0)
    chosen = max(reversed(unseen), key=lambda each: min(each.predictions.units, FEWEST))
    predictions = chosen.predictions
    is_over_folds = chosen.basis == Basis.CROSS_VALIDATED
    behaviours = judging.behaviours(chosen.tallied, predictions.groups, is_over_folds, _event_f1(chosen))
    is_one_group = len(predictions.clips) > 1 and len(set(predictions.groups)) == 1
    clips = [example.clip for example in examples]
    corrected = {clip.media.name for clip in clips if clip.is_corrected} & {clip.path for clip in predictions.clips}
    if chosen.has_leak:
        behaviours = _lowered(behaviours, dict.fromkeys(Use, Use.UNKNOWN))
    elif is_one_group or corrected:
        behaviours = _lowered(behaviours, {Use.YES: Use.PROBABLY})
    columns, differences = _by_column(unseen, {clip.media.name: dict(clip.about) for clip in clips})
    return Answer(
        basis=chosen.basis,
        count=len(predictions.clips),
        behaviours=behaviours,
        second_coder=_second_coder(task, examples),
        columns=columns,
        differences=differences,
        has_leak=chosen.has_leak,
        is_one_group=is_one_group,
        corrected=len(corrected),
    )


def _by_column(
    unseen: Sequence[Unseen], about: Mapping[str, Mapping[str, str]]
) -> tuple[list[str], list[GroupDifference]]:
    """A difference between groups needs every recording that there is."""
    last = unseen[-1].tallied

    def measured(each: Unseen, quantity: Quantity) -> Paired:
        # One split may have seconds where another has only frames.
        return each.tallied.measures.get(quantity, np.full((2, len(each.predictions.clips), len(last.names)), np.nan))

    measures = {
        quantity: np.concatenate([measured(each, quantity) for each in unseen], 1) for quantity in last.measures
    }
    cells = [about.get(clip.path, {}) for each in unseen for clip in each.predictions.clips]
    groups = np.concatenate([each.predictions.groups for each in unseen])
    return group_errors.compare(last.names, measures, groups, cells)


def completed(run: Run) -> Summary | None:
    """The run's summary. One that was stored without an answer gets it from the stored predictions."""
    summary = Summary.of(run)
    if not summary or summary.answer or not run.has_answers(ANSWERS):
        return summary
    return dataclasses.replace(summary, answer=of(tasks.of(run.record()), _stored(run, summary)))


def with_sheet(run: Run, summary: Summary | None, path: str) -> Summary:
    """Its answer also compares the error between the groups of each column of a sheet of recordings."""
    unseen = _stored(run, summary) if summary and run.has_answers(ANSWERS) else []
    if not (summary and summary.answer and unseen):
        raise JaxtdError(f"{run} has no held-out predictions, so it has no errors to compare. Drop --recordings.")
    record = run.record()
    data = record.config.data
    listing = list_clips(data, None, tasks.label_type(record.config), is_split_stored=True)
    about = sessions.cells_by_clip(sessions.read(path, data.root), listing.clips)
    columns, differences = _by_column(unseen, about)
    if not columns:
        warn(
            f"{path} has no column with two groups of {group_errors.FEWEST_IN_GROUP} unrelated, held-out recordings or "
            "more, so the error is not compared by it."
        )
    answer = dataclasses.replace(
        summary.answer,
        columns=list(dict.fromkeys([*summary.answer.columns, *columns])),
        differences=[*(each for each in summary.answer.differences if each.column not in columns), *differences],
    )
    return dataclasses.replace(summary, answer=answer)


def _stored(run: Run, summary: Summary) -> list[Unseen]:
    """Of the predictions that the run keeps."""
    record = run.record()
    task = tasks.of(record)
    has_leak = bool(summary.learning and summary.learning.has_finding(FindingKind.LEAK))
    unseen = []
    if run.has_answers(OUT_OF_FOLD):
        crossed = Predictions.stored(run, OUT_OF_FOLD)
        unseen.append(Unseen(Basis.CROSS_VALIDATED, crossed.cross_fitted(task), crossed))
    predictions = Predictions.stored(run)
    if summary.test:
        unseen.append(Unseen(Basis.TEST, task, predictions, has_leak))
    elif not (unseen or run.was_chosen_by_validation()):
        own = task if record.tuned_on == "train" else predictions.cross_fitted(task)
        unseen.append(Unseen(Basis.VALIDATION, own, predictions, has_leak))
    return unseen


def _lowered(behaviours: Sequence[Behaviour], uses: Mapping[Use, Use]) -> list[Behaviour]:
    def lowered(measure: Measure) -> Measure:
        return dataclasses.replace(measure, use=uses.get(measure.use, measure.use))

    return [
        dataclasses.replace(each, measures={name: lowered(measure) for name, measure in each.measures.items()})
        for each in behaviours
    ]


def _event_f1(unseen: Unseen) -> list[float | None]:
    counts = unseen.predictions.event_counts(unseen.task)
    return [] if counts is None else [EventCounts.total(own).f1 for own in counts.swapaxes(0, 1)]


def _second_coder(task: Task, examples: Sequence[Example]) -> SecondCoder | None:
    """No model is involved, so the training recordings count too."""
    both = list({example.clip.media.name: example for example in examples if example.clip.second_coding}.values())
    if not both:
        return None
    frames = [example.original.frames if example.original else example.frames or ONE_ROW for example in both]
    codings = ((_first_coding(task, each), _second_coding(task, each.clip, own)) for each, own in zip(both, frames))
    tallied = tallies.of_codings(task, frames, codings)
    groups = np.array([example.clip.group or example.clip.file for example in both])
    rows = [example.clip.second_coding[0] for example in both]
    coders = class_order(row.coder or os.path.basename(row.origin.source) for row in rows)
    return SecondCoder(coders, len(both), judging.behaviours(tallied, groups))


def _first_coding(task: Task, example: Example) -> Side:
    if not example.frames:
        return one_hot(example.target[None], len(task.names))
    return example.original.targets if example.original else example.target


def _second_coding(task: Task, clip: Clip, frames: FrameTimes) -> Side:
    theirs = clip._replace(annotations=clip.second_coding)
    names = list(dict.fromkeys([*task.names, *(value.name for value in theirs.values if value.name)]))
    values = to_targets(theirs, {name: n for n, name in enumerate(names)}, tasks.label_type(task.config), frames)
    if task.decoder and task.decoder.exclusive and BACKGROUND not in task.names:
        values[~(values > 0).any(1)] = np.nan  # Where every frame has a class, a gap was not coded.
    return values[:, : len(task.names)]
