"""Which checkpoint a run reports, its thresholds, and scores that choosing those has not seen."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError
from jaxtd.models.weights import Weights
from jaxtd.runs import checkpoints
from jaxtd.runs.checkpoints import Progress
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import warn
from jaxtd.tasks.answers import Answers
from jaxtd.training.assembly import Parts
from jaxtd.training.baselines import Yardstick

MOST_WINDOWS = 2000  # of training recordings that thresholds are chosen on


class Reported(NamedTuple):
    record: Record  # with what was tuned
    step: int
    weights: Weights
    validation: Answers | None
    notes: list[str]


def reported(parts: Parts, run: Run, progress: Progress, last: object, yardstick: Yardstick) -> Reported:
    """`last` holds the last step's validation scores, if the loop has them."""
    record, task, train, val = (
        parts.record,
        parts.evaluator.task,
        parts.record.config.train,
        parts.dataset.splits["val"],
    )
    step = progress.best_step if train.patience and train.restore_best and progress.best_step else progress.step
    weights = {progress.step: parts.trainer.state.weights}
    if progress.best_step and progress.best_step != progress.step and (task.is_tuned or step != progress.step):
        parts.trainer.devices.barrier()  # the first process has written it
        try:
            best = checkpoints.load(run.checkpoints, "best")
            weights[progress.best_step] = parts.trainer.devices.replicate(best.weights)
        except JaxtdError as error:
            if step != progress.step:
                raise
            warn(f"the best checkpoint gets no thresholds of its own. {error}")

    def answers(at: int, examples: Sequence[Example]) -> Answers:
        scores = (at == progress.step and examples is val and last) or parts.evaluator.score(weights[at], examples)
        return yardstick.answers(examples, task.activated(scores))

    validation, notes = answers(step, val) if val else None, []
    if train.patience and train.restore_best:
        notes.append(
            "The validation clips chose this checkpoint, so their score is no score on new data. Test clips give one."
        )
    if task.is_tuned:
        # One recording cannot both choose and be scored.
        split, tuning = ("val", val) if len(val) > 1 else ("train", training_sample(parts, MOST_WINDOWS, least=1))
        tuned = {
            str(at): (validation if validation and at == step and tuning is val else answers(at, tuning)).tuned(task)
            for at in weights
        }
        record = dataclasses.replace(record, tuned=tuned, tuned_on=split).at_step(step)
        notes.append(
            "Thresholds were chosen on the validation clips. Each of those is scored with what the others would choose."
            if split == "val"
            else "Thresholds were chosen on training clips, since there are under two validation clips."
        )
    parts.evaluator.task = tasks.of(record)
    return Reported(record, step, weights[step], validation, notes)


def training_sample(parts: Parts, windows: float, least: int = 0) -> list[Example]:
    """Training clips from all over, with about that many windows."""
    training = parts.dataset.splits["train"]
    count = max(round(windows / len(parts.dataset.epoch) * len(training)), least)
    return [training[n] for n in np.random.RandomState(0).permutation(len(training))[:count]]
