"""From tallies to each behaviour's precision and recall, its errors, and whether its measures can be used."""

from collections.abc import Sequence

import numpy as np

from jaxtd.evaluation import intervals
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.evaluation.plain_answer.tallies import Numbers, Tallies
from jaxtd.reports.answer import (
    FEWEST,
    GOOD_ERROR,
    GOOD_SHARE,
    ROUGH_ERROR,
    ROUGH_SHARE,
    Behaviour,
    Measure,
    Quantity,
    Share,
    Use,
)

FEWEST_SHOWING = 3  # recordings in which a behaviour is labelled
# The least correlation between the fates of one group's bouts. A few groups that all went well may hide a bad one.
LEAST_ALIKE = 0.05


def behaviours(
    tallies: Tallies | Numbers, groups: np.ndarray, is_over_folds: bool = False, event_f1: Sequence[float | None] = ()
) -> list[Behaviour]:
    """`groups` has each recording's."""
    units = intervals.units(groups)
    if isinstance(tallies, Numbers):
        return [_number(name, tallies.values[..., n], tallies.recording, units) for n, name in enumerate(tallies.names)]
    judged = []
    for label, name in enumerate(tallies.names):
        frames = np.nan_to_num(tallies.frames[..., label])
        bouts = np.nan_to_num(tallies.bouts[..., label])
        recall, precision = (
            _share(tallies.shared[:, label], total, int(own.sum()), units, is_over_folds)
            for total, own in zip(frames, bouts)
        )
        right = min(precision.value or 0, recall.value or 0)
        # A brief event that is found a few frames off shares few frames, and is still counted and timed rightly.
        right_bouts = max(right, event_f1[label] or 0) if event_f1 else right
        showing = np.count_nonzero(bouts[0])
        measures: dict[Quantity, Measure] = {}
        for measure, values in tallies.measures.items():
            if measure == Quantity.LABEL:
                measures[measure] = Measure(_use_of_label(values[..., label], precision, recall, right))
            elif showing < FEWEST_SHOWING:
                measures[measure] = Measure(Use.UNKNOWN)
            else:
                needed = right_bouts if measure in (Quantity.COUNT, Quantity.LATENCY) else right
                measures[measure] = _measure(values[..., label], units, needed)
        judged.append(Behaviour(name, int(bouts[0].sum()), precision, recall, measures))
    return judged


def _share(right: np.ndarray, total: np.ndarray, bouts: int, units: np.ndarray, is_over_folds: bool) -> Share:
    """Only groups that have the behaviour say anything of it. A bout's frames are one trial, since they fare alike."""
    from scipy import special  # It takes a quarter of a second to import.

    if not total.any():
        return Share(None, None)
    totals = np.bincount(units, total)
    rights = np.bincount(units, right)[totals > 0]
    totals = totals[totals > 0]
    value = float(rights.sum() / totals.sum())
    if len(totals) < 2:
        return Share(value, None)
    # Where a few groups hold most of the behaviour, the variance rests on fewer than there are (Kish's number).
    effective = max(totals.sum() ** 2 / (totals**2).sum(), 2)
    widening = special.stdtrit(effective - 1, 0.975) / special.stdtrit(len(totals) - 1, 0.975)
    without = (rights.sum() - rights) / (totals.sum() - totals)
    jackknife = Jackknife(value, value + widening * (without - value))
    trials = bouts / (1 + LEAST_ALIKE * max(bouts / effective - 1, 0))
    return Share(value, (jackknife.over_folds() if is_over_folds else jackknife).of_share(trials, len(totals)))


def _use_of_label(has: np.ndarray, precision: Share, recall: Share, right: float) -> Use:
    """Guessing gets a common label mostly right, so Cohen's kappa counts too."""
    labelled, other = has[:, np.isfinite(has[0])]
    if not FEWEST <= labelled.sum() < len(labelled):
        return Use.UNKNOWN
    by_chance = labelled.mean() * (1 - other.mean()) + other.mean() * (1 - labelled.mean())
    right = min(right, 1 - np.mean(labelled != other) / by_chance)
    if right < GOOD_SHARE:
        return Use.ROUGHLY if right >= ROUGH_SHARE else Use.NO
    is_sure = all(each.interval and each.interval.low >= ROUGH_SHARE for each in (precision, recall))
    return Use.YES if is_sure else Use.PROBABLY


def _measure(values: np.ndarray, units: np.ndarray, right: float) -> Measure:
    known = np.isfinite(values[0])
    if known.sum() < FEWEST:  # Latencies are few also where the model misses the behaviour.
        return Measure(Use.NO if len(known) >= FEWEST and right < ROUGH_SHARE else Use.UNKNOWN)
    error, bias, spread = (round(figure, 6) for figure in _figures(*values[:, known]))
    return Measure(_use(error, spread, len(set(units[known])), right), error, bias, spread)


def _number(name: str, values: np.ndarray, recording: np.ndarray, units: np.ndarray) -> Behaviour:
    """A few recordings may have many frames, which give an error though no verdict."""
    known = np.isfinite(values[0])
    recordings = np.unique(recording[known])
    measure = Measure(Use.UNKNOWN)
    if known.sum() >= FEWEST:
        error, bias, spread = _figures(*values[:, known])
        can_tell = len(recordings) >= FEWEST and spread > 0
        use = _use(error, spread, len(set(units[recordings]))) if can_tell else Use.UNKNOWN
        measure = Measure(use, error, bias, spread)
    return Behaviour(name, len(recordings), Share(None, None), Share(None, None), {Quantity.VALUE: measure})


def _figures(labelled: np.ndarray, other: np.ndarray) -> tuple[float, float, float]:
    """The error, the bias and the spread."""
    errors = other - labelled
    return float(np.sqrt(np.mean(errors**2))), float(errors.mean()), float(labelled.std(ddof=1))


def _use(error: float, spread: float, groups: int, right: float = 1) -> Use:
    """A small error is not enough, since misses and false alarms may cancel. So the share that is `right` counts."""
    from scipy import special

    if error > ROUGH_ERROR * spread or right < ROUGH_SHARE:
        return Use.NO
    if error > GOOD_ERROR * spread or right < GOOD_SHARE:
        return Use.ROUGHLY
    # By the F distribution, the true ratio of error to spread may be this many times as large.
    doubt = np.sqrt(special.fdtri(groups - 1, groups, 0.95))
    return Use.YES if error * doubt <= ROUGH_ERROR * spread else Use.PROBABLY
