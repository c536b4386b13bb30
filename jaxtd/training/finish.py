"""The one end of every model: its thresholds, its scores, the reasons to doubt them, its summary and its report."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.data import ranges
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError, some
from jaxtd.evaluation import plain_answer
from jaxtd.evaluation.baselines import BaselineScorer
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference.heatmaps import ReportHeatmaps
from jaxtd.models.weights import HostWeights
from jaxtd.reports import pages
from jaxtd.reports.learning import Estimate
from jaxtd.reports.summary import Summary
from jaxtd.runs import checkpoints, fileio
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runs.directory import OUT_OF_FOLD, TUNING, Run, SplitRow
from jaxtd.runs.record import Learnt, Record
from jaxtd.tasks.frames_to_events import TRANSITIONS, VITERBI, Rule
from jaxtd.tasks.task import Task
from jaxtd.training import assessment, own_metrics
from jaxtd.training.held_out import HeldOut

MOST_TUNED = 2000  # windows of training recordings that thresholds are chosen on
Predict = Callable[[Sequence[Example]], np.ndarray]
_DECODINGS = {
    "thresholds": "Thresholds were",
    "viterbi": "Viterbi decoding was",
    "argmax": "Taking each frame's likeliest class was",
}


class Trained(NamedTuple):
    record: Record
    weights: HostWeights


@dataclass(frozen=True)
class Fitted:
    """A model whose weights are stored, and whose thresholds are still open."""

    record: Record
    step: int  # of the checkpoint that the run reports
    predict: Mapping[int, Predict]  # by step, for each checkpoint that is to have thresholds
    heat: Callable[[], ReportHeatmaps]
    notes: Sequence[str] = ()
    training_windows: float = 0  # that are worth scoring, to see whether it has overfitted
    out_of_fold: HeldOut | None = None  # the training clips, in place of a validation


def finish(
    run: Run,
    fitted: Fitted,
    dataset: Dataset,
    describe: Callable[[], Summary],
    is_part: bool = False,
    writes: bool = True,
) -> Summary:
    """`describe` gives what the work took. A part of an ensemble leaves thresholds and pictures to the whole."""
    dataset = ranges.without_unlike_tests(dataset, fitted.record)
    scorer = BaselineScorer(tasks.of(fitted.record), dataset.splits, dataset.cache)

    def predictions(examples: Sequence[Example], step: int = fitted.step) -> Predictions:
        return Predictions.of(examples, fitted.predict[step](examples), scorer.groups)

    def on_training() -> Estimate | None:
        sample = training_sample(dataset, fitted.training_windows)
        return predictions(sample).estimate(scorer.task) if len(sample) > 1 and not is_part else None

    held_out = {split: predictions(dataset.splits[split]) for split in scorer.held_out}
    record = fitted.record
    notes = list(fitted.notes)
    if scorer.task.decoder and (record.config.task.decoding or fitted.out_of_fold):
        record = tuned(record, fitted.out_of_fold.predictions if fitted.out_of_fold else None)
    elif scorer.task.decoder and not is_part:
        # One recording cannot both choose and be scored.
        split = "val" if len(dataset.splits["val"]) > 1 else "train"
        tuning = dataset.splits["val"] if split == "val" else training_sample(dataset, MOST_TUNED, least=1)
        rules = {}
        for step in fitted.predict:
            is_predicted = step == fitted.step and split in held_out
            rules[str(step)] = (held_out[split] if is_predicted else predictions(tuning, step)).tuned(scorer.task)
        record = dataclasses.replace(record, tuned=rules, tuned_on=split).at_step(fitted.step)
        notes.append(_tuning_in_words(record))
    scorer.task = tasks.of(record)
    assessed = assessment.assess(record, dataset, scorer, held_out, fitted.out_of_fold, on_training)
    assessed.learning.notes.extend(notes)
    if writes:
        run.write_record(record)
        run.write_problems(dataset.problems)
    if writes and is_part and held_out:
        run.write_answers(list(held_out.values())[-1].to_arrays())
    elif writes and not is_part:
        assessment.write(run, assessed, dataset, fitted.heat())
        if record.tuned_on == "val" and "test" in held_out:
            run.write_answers(held_out["val"].to_arrays(), TUNING)
    scores = {}
    for split, each in assessed.held_out.items():
        users = own_metrics.of(scorer.task, each.predictions.predicted, each.predictions.targets)
        scores[split] = {**users, **each.predictions.scores(each.task).to_json()}
    summary = describe()
    summary = dataclasses.replace(
        summary,
        val=scores.get("val"),
        test=scores.get("test"),
        test_groups=dataset.test_groups() if record.config.data.folds else None,
        learning=assessed.learning,
        answer=None if is_part else plain_answer.of(scorer.task, assessed.unseen, dataset.examples()),
        warnings=dataset.warnings + summary.warnings,
    )
    if writes:
        fileio.write_whole(run.report, pages.one_run(run, summary))
        run.write_summary(summary.to_json())  # It is last, since it marks the run as finished.
    return summary


def check_decoding(decoding: Learnt | None, task: Task) -> None:
    """That task.decoding fits the labels, before any training is spent."""
    given = decoding or {}
    rules = {name: rule for name, rule in given.items() if name not in (TRANSITIONS, VITERBI)}
    if rules.keys() - task.names:
        raise JaxtdError(
            f"task.decoding was chosen for {some(sorted(rules))}, and the data has {some(task.names)}. To have "
            "it chosen again, give --task.decoding none --model.temperature 1."
        )
    if wrong := [name for name, rule in rules.items() if len(rule) != len(Rule._fields)]:
        raise JaxtdError(f"task.decoding needs a threshold and the fewest frames for {some(wrong)}, as in [0.5, 3].")
    if given.get(VITERBI) and task.decoder and not task.decoder.exclusive:
        raise JaxtdError(
            f"task.decoding has {VITERBI}, which needs one class for each frame. Give --task.decoding none."
        )


def tuned(record: Record, out_of_fold: Predictions | None) -> Record:
    """With the decoding that its config gives, or else with the best for those predictions."""
    rules = record.config.task.decoding or (out_of_fold.tuned(tasks.of(record)) if out_of_fold else {})
    return dataclasses.replace(record, learnt={**record.learnt, **rules}, tuned_on=None)


def store(
    run: Run,
    model: Trained,
    rows: Sequence[SplitRow],
    inherited: Sequence[SplitRow] = (),
    held_out: Predictions | None = None,
    tuned_on: str | None = None,
) -> Record:
    """A model that has no training state. The run holds its earlier model until it holds the whole of this one.

    Predictions `held_out` choose its decoding. They are of the split `tuned_on`, or else out of fold.
    """
    record, weights = model
    if held_out or record.config.task.decoding:
        record = dataclasses.replace(tuned(record, held_out), tuned_on=tuned_on)
    step = max(checkpoints.steps(run.checkpoints), default=0) + 1
    record = dataclasses.replace(record, step=step)
    run.write_summary(None)
    if not run.exists():  # A folder with checkpoints and no record would not be taken for a run's.
        run.write_record(record)
    checkpoints.save(run.checkpoints, Checkpoint(Progress(step), weights, {}), run.record().step)
    run.write_code(record)
    run.write_split(rows, inherited)
    if held_out and not tuned_on:
        run.write_answers(held_out.to_arrays(), OUT_OF_FOLD)
    run.write_record(record)
    checkpoints.keep_only(run.checkpoints, step)
    return record


def training_sample(dataset: Dataset, windows: float, least: int = 0) -> list[Example]:
    """Training clips from all over, with about that many windows."""
    training = dataset.splits["train"]
    count = max(round(windows / len(dataset.epoch) * len(training)), least)
    return [training[n] for n in np.random.RandomState(0).permutation(len(training))[:count]]


def _tuning_in_words(record: Record) -> str:
    decoder = tasks.of(record).decoder
    assert decoder
    how = _DECODINGS[decoder.method()]
    if record.tuned_on == "val":
        return f"{how} chosen on the validation recordings. Each is scored with what the others would choose."
    return f"{how} chosen on training recordings, since there are under two for validation."
