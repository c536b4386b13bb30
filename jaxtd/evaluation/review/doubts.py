"""What a person should look at: labels that are likely wrong, and places where the model is unsure."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import BACKGROUND
from jaxtd.annotations.tables import reviewed
from jaxtd.annotations.targets import one_hot
from jaxtd.evaluation import intervals
from jaxtd.evaluation.predictions import Predictions
from jaxtd.tasks.results import rows_of
from jaxtd.tasks.task import Task

# A model misses and invents events more often than it confidently takes one label for another.
AGAINST_NOTHING = 0.6
FULL_LENGTH = 0.6  # of a usual event. Shorter disagreements are mostly about where an event's edge lies
LEAST_FOUND = 0.2  # of a label's rows. Where the model finds less of it, a miss says that much less against the label
LEAST_CORRELATION = 1 / 3  # of the answers with the labels, from which a model has learnt something without doubt
MOST_UNSURE = 20  # spans of one recording
LEAST_ERRORS = 2  # of the usual size, for a number to be suspect
Names = tuple[str, ...]  # of the labels that apply, which may be none. Numbers are one text


@dataclass(frozen=True, kw_only=True)
class Doubt(LabelledSpan):
    """The model's answer for a span. Here its frames count those that the model sees."""

    score: float  # how much it is worth looking at, from 0 to 1
    predicted: Names  # which `label` has in words
    labelled: Names | None = None  # None where nobody has labelled it

    @property
    def kind(self) -> str:
        return reviewed.UNSURE if self.labelled is None else reviewed.SUSPECT


def named(task: Task, is_present: np.ndarray) -> Names:
    return tuple(task.names[k] for k in task.labels if is_present[k])


def in_words(names: Names) -> str:
    return ", ".join(names) or reviewed.NOTHING


def usual_length(task: Task, predictions: Predictions) -> float:
    """Of an event, in rows."""
    if not predictions.clips[0].frames:
        return 1
    if not task.labels:
        return 10
    labelled = predictions.targets > 0.5
    events = np.concatenate([runs(labelled[rows, k]) for rows in rows_of(predictions.clips) for k in task.labels])
    return float(np.median(np.diff(events))) if len(events) else 1


def is_at_chance(task: Task, predictions: Predictions) -> bool:
    """Whether its answers hardly go with the labels, and may not at all. Then its doubts say nothing of them."""
    true = one_hot(predictions.targets, len(task.names))
    sides = np.where(np.isfinite(true + predictions.predicted), [true, predictions.predicted], np.nan).astype(float)
    labelled, said = np.nan_to_num(sides - np.nansum(sides, 1, keepdims=True) / np.isfinite(sides[0]).sum(0).clip(1))
    products = np.stack([labelled * said, labelled**2, said**2], 1)
    sums = np.add.reduceat(products, [rows.start for rows in rows_of(predictions.clips)])

    def correlation(places: np.ndarray) -> float:
        """The highest of any label's or number's."""
        shared, of_labelled, of_said = sums[places].sum(0)
        return float((shared / np.sqrt(of_labelled * of_said).clip(1e-30)).max())

    jackknife = intervals.jackknife(correlation, predictions.groups)
    interval = jackknife.interval()
    return jackknife.score < LEAST_CORRELATION and not (interval and interval.low > 0)


def suspects(task: Task, predictions: Predictions) -> list[tuple[int, Doubt]]:
    """Where a model that had not seen the clip is sure of something else, each after the clip's place."""
    true = one_hot(predictions.targets, len(task.names))
    said = predictions.predicted
    usual = usual_length(task, predictions)
    usual_error = np.sqrt(np.nanmean((true - said) ** 2, 0)).clip(1e-30)
    trust = _trust(task, true, said)

    def weighed(doubt: Doubt) -> Doubt:
        weight = AGAINST_NOTHING if task.decoder and not (doubt.labelled and doubt.predicted) else 1
        missed = [name for name in doubt.labelled or () if name not in doubt.predicted]
        weight *= min((trust.get(name, 1) for name in missed), default=1)
        fullness = min((doubt.after - doubt.start_frame) / usual / FULL_LENGTH, 1)
        return dataclasses.replace(doubt, score=doubt.score * weight * fullness)

    every = []
    for clip, rows in enumerate(rows_of(predictions.clips)):
        if task.takes.numbers:
            doubts = _of_numbers(task, true[rows], said[rows], usual_error)
        else:
            doubts = _of_labels(task, true[rows], said[rows])
        every += [(clip, weighed(doubt)) for doubt in doubts]
    return sorted(every, key=lambda each: -each[1].score)


def _trust(task: Task, true: np.ndarray, said: np.ndarray) -> dict[str, float]:
    """For each label, how much it says that the model misses it. One more row counts as found, for the rarest."""
    labelled = true > 0.5
    shares = ((task.decided(said) & labelled).sum(0) + 1) / (labelled.sum(0) + 1)
    return {task.names[k]: min(float(shares[k]) / LEAST_FOUND, 1) for k in task.labels}


def _suspect(first: int, after: int, score: float, predicted: Names, labelled: Names) -> Doubt:
    return Doubt(in_words(predicted), first, after - 1, score=score, predicted=predicted, labelled=labelled)


def _of_labels(task: Task, true: np.ndarray, said: np.ndarray) -> Iterator[Doubt]:
    known = np.isfinite(true)
    labelled = true > 0.5
    decided = task.decided(said) & known
    if task.takes.several:
        margins = 2 * np.nan_to_num(np.abs(true - said)).max(1) - 1
    else:
        margins = said.max(1) - (said * labelled).sum(1)
    differs = (decided != labelled).any(1)
    # Between two changes the label stays the same. It is judged whole if the model doubts most of it.
    changes = np.flatnonzero((labelled[1:] != labelled[:-1]).any(1) | (known[1:] != known[:-1]).any(1)) + 1
    for start, end in itertools.pairwise([0, *changes.tolist(), len(true)]):
        is_whole = differs[start:end].mean() > 0.5
        for first, after in [(start, end)] if is_whole else (start + runs(differs[start:end])).tolist():
            places = first + np.flatnonzero(differs[first:after])
            rivals, which = np.unique(decided[places], axis=0, return_inverse=True)
            # Of the answers within it, the one that counts most against the label.
            weights = [1 if named(task, each) else AGAINST_NOTHING for each in rivals]
            rival = rivals[(np.bincount(which.ravel(), margins[places]) * weights).argmax()]
            margin = float(margins[places].sum()) / (after - first)
            yield _suspect(first, after, margin, named(task, rival), named(task, labelled[first]))


def _of_numbers(task: Task, true: np.ndarray, said: np.ndarray, usual_error: np.ndarray) -> Iterator[Doubt]:
    errors = np.nan_to_num(np.abs(true - said) / usual_error).max(1)
    for first, after in runs(errors > LEAST_ERRORS).tolist():
        worst = first + int(errors[first:after].argmax())
        predicted, labelled = ((task.prediction(values[worst]).in_words(),) for values in (said, true))
        yield _suspect(first, after, 1 - LEAST_ERRORS / float(errors[first:after].mean()), predicted, labelled)


def unsure(task: Task, predicted: np.ndarray, length: int) -> list[Doubt]:
    """Measured spans of `length` rows that do not overlap. Each further one counts less, for variety."""
    if task.takes.several:
        hesitation = 1 - np.abs(2 * predicted - 1).min(1)
    else:
        hesitation = 1 - np.diff(np.sort(predicted, 1)[:, -2:])[:, 0]
    is_measured = np.isfinite(predicted).all(1)
    if not is_measured.any():
        return []
    length = min(length, int(np.diff(runs(is_measured)).max()))
    sums = np.append(0, np.nan_to_num(hesitation).cumsum(dtype=np.float64))
    gaps = np.append(0, (~is_measured).cumsum())
    means = np.where(gaps[length:] == gaps[:-length], (sums[length:] - sums[:-length]) / length, -1)
    names = [reviewed.NOTHING if name == BACKGROUND else name for name in task.names]
    doubts: list[Doubt] = []
    while len(doubts) < MOST_UNSURE and means.max() >= 0:
        first = int(means.argmax())
        mean = predicted[first : first + length].mean(0)
        rivals = " or ".join(names[k] for k in np.argsort(np.abs(mean - 0.5) if task.takes.several else -mean)[:2])
        likeliest = named(task, task.decided(mean[None])[0])
        score = float(means[first]) * 0.9 ** len(doubts)
        doubts.append(Doubt(rivals, first, first + length - 1, score=score, predicted=likeliest))
        means[max(first - length + 1, 0) : first + length] = -1
    return doubts
