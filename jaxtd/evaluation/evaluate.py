"""`evaluate`: scoring a run's clips, each exactly once."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.read import Data, list_clips
from jaxtd.config import settings
from jaxtd.data import splits
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.evaluation import plain_answer
from jaxtd.evaluation.plain_answer import Unseen
from jaxtd.evaluation.predicting import Request, predicted
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports import answer_in_words
from jaxtd.reports.answer import Answer, Basis
from jaxtd.reports.summary import Summary
from jaxtd.runs.directory import ANSWERS, OUT_OF_FOLD, Run, SplitRow
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import say, warn
from jaxtd.tasks.results import Scores
from jaxtd.tasks.task import Task

_ONLY_FOR_SPEED = (
    "data.cache",
    "data.workers",
    "train.batch_size",
    "devices.count",
    "devices.visible",
    "devices.memory",
)


class Outcome(NamedTuple):
    task: Task
    predictions: Predictions
    scores: Scores
    seen: int  # clips that the run was trained or tuned on, or that are relatives of those
    unseen: Scores | None  # the scores of the others, where there are some of each
    answer: Answer | None

    def to_json(self) -> dict[str, object]:
        more = {"seen": self.seen, "unseen": self.unseen and self.unseen.to_json()}
        return self.scores.to_json() | (more if self.seen else {})

    def in_words(self) -> str:
        answer = answer_in_words.for_terminal(self.answer, self.task.metric.noun) if self.answer else []
        return "\n\n".join(filter(None, [self._scores_in_words(), "\n".join(answer)]))

    def _scores_in_words(self) -> str:
        noun = self.task.metric.noun
        words = self.scores.in_words(self.task.metric)
        if not self.seen:
            return words
        if self.unseen is None:
            return f"The run has seen all these {noun}s or their groups, so this is no score on new data.\n{words}"
        unseen = self.task.metric.headline_of(self.unseen)
        return f"On new data: {unseen}.\n\nWith the {counted(self.seen, noun)} that the run has seen: {words}"


def evaluate(
    run: str | os.PathLike[str],
    data: Data | None = None,
    *,
    checkpoint: str | None = None,
    views: int = 1,
    trust_code: bool = False,
) -> Scores:
    """Score a run on all of `data`, a path or a sequence of (clip, label); by default on its test clips, or if it
    has none, its validation clips.

    Example:
        evaluate("runs/a").accuracy
    """
    return evaluate_with(Run(run), data, Request({}, checkpoint, views, trust_code)).scores


def evaluate_with(run: Run, data: Data | None, request: Request) -> Outcome:
    if not 1 <= request.views <= 1000:
        raise JaxtdError(f"The number of views is {request.views}, but must be from 1 to 1,000.")
    stored = run.trusted_record(request.trust_code)
    rows = run.split()
    held_out = [row for row in rows if row.split == "test"] or [row for row in rows if row.split == "val"]
    has_only_folds = run.has_answers(OUT_OF_FOLD) and not held_out
    if data is None and (has_only_folds or (run.file and run.has_answers(ANSWERS))):
        _check_nothing_is_predicted(run, stored, request)
        return _from_stored(run, stored, held_out)
    if request.views > 1 and stored.config.task.per_frame:
        raise JaxtdError("This run scores every frame, so there are no other views to take. Drop --views.")
    record, scored, predictions, own_split = predicted(run, data, held_out, request)
    task = tasks.of(record)
    if own_split == record.tuned_on == "val" and len(scored) > 1:
        task = predictions.cross_fitted(task)
    is_seen = _are_seen(run, record, rows, scored, own_split)
    new = predictions.of_clips(np.flatnonzero(~is_seen))
    return Outcome(
        task=task,
        predictions=predictions,
        scores=predictions.scores(task),
        seen=int(is_seen.sum()),
        unseen=new.scores(task) if is_seen.any() and new.clips else None,
        answer=plain_answer.of(task, _unseen(run, task, new, own_split), scored),
    )


def _from_stored(run: Run, record: Record, held_out: Sequence[SplitRow]) -> Outcome:
    if held_out:
        say("A saved model does not say where its clips are. These are the stored scores of the held-out ones.")
    else:
        say("The model learnt from all its data. These are the scores in cross-validation, by models that had not.")
    predictions = Predictions.stored(run, ANSWERS if held_out else OUT_OF_FOLD)
    task = tasks.of(record)
    if not held_out or record.tuned_on == held_out[0].split:
        task = predictions.cross_fitted(task)
    summary = plain_answer.completed(run)
    return Outcome(task, predictions, predictions.scores(task), 0, None, summary.answer if summary else None)


def _unseen(run: Run, task: Task, predictions: Predictions, own_split: str | None) -> list[Unseen]:
    """Of clips that the run was not trained on, those that did not choose its model either."""
    if not own_split:
        return [Unseen(Basis.NEW, task, predictions)]
    basis = Basis.TEST if own_split == "test" else Basis.VALIDATION
    if basis == Basis.VALIDATION and run.was_chosen_by_validation():
        return []
    summary = Summary.of(run)
    answer = summary and summary.answer
    return [Unseen(basis, task, predictions, bool(answer and answer.basis == basis and answer.has_leak))]


def _check_nothing_is_predicted(run: Run, record: Record, request: Request) -> None:
    """Stored predictions cannot follow a flag that would change them, or their labels."""
    own = settings.flatten(record.config)
    given = settings.flatten(settings.to_config(request.overrides))
    flags = [f"--{key}" for key in request.overrides if given[key] != own[key] and key not in _ONLY_FOR_SPEED]
    flags += ["--views"] if request.views > 1 else []
    flags += ["--checkpoint"] if request.checkpoint not in (None, run.reported_checkpoint()) else []
    if flags:
        raise JaxtdError(
            f"{some(flags)} cannot be used here. The model of {run} has no held-out clips to read, so its scores come "
            "from the stored predictions. Drop that, or give other clips to score with --data.path."
        )


def _are_seen(
    run: Run, record: Record, rows: list[SplitRow], scored: Sequence[Example], own_split: str | None
) -> np.ndarray:
    """Validation clips count where they chose the model or the thresholds, unless they are asked for as such."""
    pattern = record.config.data.group_pattern
    chose_model = run.was_chosen_by_validation()
    used = ("train", "val") if not own_split and (record.tuned_on == "val" or chose_model) else ("train",)
    if own_split == "val" and chose_model:
        warn("these validation clips chose the run's model, so their score is no score on new data.")
    sides = splits.sides_of([*(row for row in _with_groups(rows, record) if row.split in used), *run.inherited()])
    clips = [example.clip for example in scored]
    digests = [example.info.digest for example in scored]
    own = [splits.side_among(sides, clip, digest, pattern) for clip, digest in zip(clips, digests)]
    group_of = splits.groups(clips, digests, pattern)
    of_group = {group: side for side in ("val", "train") for group, had in zip(group_of, own) if had == side}
    for side, verb in (("train", "trained"), ("val", "tuned")):
        if names := [clip.media.name for clip, group in zip(clips, group_of) if of_group.get(group) == side]:
            warn(
                f"the run was {verb} on {len(names):,} of these clips, or on others of the same file or group "
                f"({some(names)}), so their score will flatter."
            )
    return np.array([group in of_group for group in group_of])


def _with_groups(rows: list[SplitRow], record: Record) -> list[SplitRow]:
    """A run of format 1 stored no groups, and a list may have gained them since, so they are read from its data."""
    data = record.config.data
    if data.path is None or any(row.groups for row in rows):
        return rows
    try:
        clips = list_clips(data, None, tasks.label_type(record.config), is_split_stored=True).clips
    except JaxtdError:  # the data has gone
        return rows
    groups = {clip.media.name: splits.named_groups(clip, data.group_pattern) for clip in clips}
    return [row._replace(groups=groups.get(row.name, ())) for row in rows]
