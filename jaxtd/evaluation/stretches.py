"""Ranking stretches for a person to look at: labels that are likely wrong, and places where the model is unsure."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.metrics import runs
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
LEAST_ERRORS = 2  # of the usual size, for a number to be suspect
Names = tuple[str, ...]  # of the labels that apply, which may be none. Numbers are one text


class Stretch(NamedTuple):
    """It counts the frames that the model sees."""

    first: int
    after: int
    score: float  # how much it is worth looking at, from 0 to 1
    predicted: Names
    labelled: Names | None = None
    rivals: Names = ()  # between which the model hesitates


def usual_length(task: Task, found: Predictions) -> float:
    """Of an event, in rows."""
    if not (found.clips[0].frames and task.labels):
        return 10 if found.clips[0].frames else 1
    lengths = [np.diff(runs(found.targets[rows, k] > 0.5))[:, 0] for rows in rows_of(found.clips) for k in task.labels]
    return float(np.median(every)) if len(every := np.concatenate(lengths)) else 1


def is_at_chance(task: Task, found: Predictions) -> bool:
    """Whether its answers hardly go with the labels, and may not at all. Then its doubts say nothing of them."""
    true = one_hot(found.targets, len(task.names))
    sides = np.where(np.isfinite(true + found.predicted), [true, found.predicted], np.nan).astype(float)
    labelled, said = np.nan_to_num(sides - np.nansum(sides, 1, keepdims=True) / np.isfinite(sides[0]).sum(0).clip(1))
    products = np.stack([labelled * said, labelled**2, said**2], 1)
    sums = np.add.reduceat(products, [rows.start for rows in rows_of(found.clips)])

    def correlation(places: np.ndarray) -> float:
        """The highest of any label's or number's."""
        shared, of_labelled, of_said = sums[places].sum(0)
        return float((shared / np.sqrt(of_labelled * of_said).clip(1e-30)).max())

    jackknife = intervals.jackknife(correlation, found.groups)
    interval = jackknife.interval()
    return jackknife.score < LEAST_CORRELATION and not (interval and interval.low > 0)


def suspects(task: Task, found: Predictions) -> list[tuple[int, Stretch]]:
    """Where a model that had not seen the clip is sure of something else: the clip's place, and the stretch."""
    true = one_hot(found.targets, len(task.names))
    usual = usual_length(task, found)
    every = []
    error = np.sqrt(np.nanmean((true - found.predicted) ** 2, 0)).clip(1e-30)
    trust = _trust(task, true, found.predicted)
    for clip, rows in enumerate(rows_of(found.clips)):
        own = true[rows], found.predicted[rows]
        for each in _of_numbers(task, *own, error) if task.takes.numbers else _of_labels(task, *own):
            weight = AGAINST_NOTHING if found.clips[0].frames and not (each.labelled and each.predicted) else 1
            weight *= min((trust.get(name, 1) for name in each.labelled or () if name not in each.predicted), default=1)
            score = each.score * weight * min((each.after - each.first) / usual / FULL_LENGTH, 1)
            every.append((clip, each._replace(score=score)))
    return sorted(every, key=lambda each: -each[1].score)


def _trust(task: Task, true: np.ndarray, said: np.ndarray) -> dict[str, float]:
    """For each label, how much it says that the model misses it. One more row counts as found, for the rarest."""
    labelled = true > 0.5
    shares = ((_decided(task, said) & labelled).sum(0) + 1) / (labelled.sum(0) + 1)
    return {task.names[k]: min(float(shares[k]) / LEAST_FOUND, 1) for k in task.labels}


def _decided(task: Task, said: np.ndarray) -> np.ndarray:
    return said >= 0.5 if task.takes.several else said.argmax(1)[:, None] == np.arange(len(task.names))


def named(task: Task, is_present: np.ndarray) -> Names:
    return tuple(task.names[k] for k in task.labels if is_present[k])


def _of_labels(task: Task, true: np.ndarray, said: np.ndarray) -> Iterator[Stretch]:
    known, labelled = np.isfinite(true), true > 0.5
    decided = _decided(task, said) & known
    if task.takes.several:
        margins = 2 * np.nan_to_num(np.abs(true - said)).max(1) - 1
    else:
        margins = said.max(1) - (said * labelled).sum(1)
    # Within a stretch the label stays the same. It is judged whole if the model doubts most of it.
    edges = [
        0,
        *(np.flatnonzero((labelled[1:] != labelled[:-1]).any(1) | (known[1:] != known[:-1]).any(1)) + 1),
        len(true),
    ]
    differs = (decided != labelled).any(1)
    for start, end in zip(map(int, edges), map(int, edges[1:])):
        doubted, is_whole = start + runs(differs[start:end]), differs[start:end].mean() > 0.5
        for first, after in [(start, end)] if is_whole else doubted.tolist():
            places = first + np.flatnonzero(differs[first:after])
            rivals, which = np.unique(decided[places], axis=0, return_inverse=True)
            # Of the answers within it, the one that counts most against the label.
            weights = np.bincount(which.ravel(), margins[places]) * [
                1 if named(task, each) else AGAINST_NOTHING for each in rivals
            ]
            margin = float(margins[places].sum()) / (after - first)
            yield Stretch(first, after, margin, named(task, rivals[weights.argmax()]), named(task, labelled[first]))


def _of_numbers(task: Task, true: np.ndarray, said: np.ndarray, usual: np.ndarray) -> Iterator[Stretch]:
    errors = np.nan_to_num(np.abs(true - said) / usual).max(1)
    for first, after in runs(errors > LEAST_ERRORS).tolist():
        worst = first + int(errors[first:after].argmax())
        predicted, labelled = ((task.prediction(values[worst]).in_words(),) for values in (said, true))
        yield Stretch(first, after, 1 - LEAST_ERRORS / float(errors[first:after].mean()), predicted, labelled)


def unsure(task: Task, predicted: np.ndarray, length: int) -> list[Stretch]:
    """Measured stretches of `length` rows that do not overlap. Each further one counts less, for variety."""
    if task.takes.several:
        doubt = 1 - np.abs(2 * predicted - 1).min(1)
    else:
        doubt = 1 - np.diff(np.sort(predicted, 1)[:, -2:])[:, 0]
    is_measured = np.isfinite(predicted).all(1)
    if not is_measured.any():
        return []
    length = min(length, int(np.diff(runs(is_measured)).max()))
    sums = np.append(0, np.nan_to_num(doubt).cumsum(dtype=np.float64))
    gaps = np.append(0, (~is_measured).cumsum())
    means = np.where(gaps[length:] == gaps[:-length], (sums[length:] - sums[:-length]) / length, -1)
    found: list[Stretch] = []
    while len(found) < 20 and means.max() >= 0:
        first = int(means.argmax())
        mean = predicted[first : first + length].mean(0)
        rivals = tuple(task.names[k] for k in np.argsort(np.abs(mean - 0.5) if task.takes.several else -mean)[:2])
        likeliest = named(task, mean >= 0.5 if task.takes.several else np.arange(len(mean)) == mean.argmax())
        found.append(Stretch(first, first + length, float(means[first]) * 0.9 ** len(found), likeliest, rivals=rivals))
        means[max(first - length + 1, 0) : first + length] = -1
    return found
