"""From tallies to each behaviour's precision and recall, its errors, and whether its measures can be used."""

from collections.abc import Sequence

import numpy as np

from jaxtd.evaluation import intervals
from jaxtd.evaluation.intervals import Jackknife
from jaxtd.evaluation.tallies import Tallies
from jaxtd.reports.answer import (
    FEWEST,
    GOOD_ERROR,
    GOOD_SHARE,
    ROUGH_ERROR,
    ROUGH_SHARE,
    Behaviour,
    Measure,
    Share,
    Use,
)

FEWEST_SHOWING = 3  # recordings in which a behaviour is labelled
# The least correlation between the fates of one group's bouts. A few groups that all went well may hide a bad one.
LEAST_ALIKE = 0.05


def behaviours(
    names: Sequence[str],
    tallies: Tallies,
    groups: np.ndarray,
    is_over_folds: bool = False,
    event_f1: Sequence[float | None] = (),
) -> list[Behaviour]:
    """`groups` has each recording's."""
    units = intervals.units(groups)
    judged = []
    for label, name in enumerate(names):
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
        measures = {}
        for measure, values in tallies.measures.items():
            if measure == "label":
                measures[measure] = Measure(_use_of_label(values[..., label], precision, recall, right))
            elif showing < FEWEST_SHOWING:
                measures[measure] = Measure(Use.UNKNOWN)
            else:
                needed = right_bouts if measure in ("count", "latency") else right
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
    """A small error is not enough, since misses and false alarms may cancel. So the share that is `right` counts."""
    from scipy import special

    known = np.isfinite(values[0])
    if known.sum() < FEWEST:  # Latencies are few also where the model misses the behaviour.
        return Measure(Use.NO if len(known) >= FEWEST and right < ROUGH_SHARE else Use.UNKNOWN)
    labelled, other = values[:, known]
    errors = other - labelled
    error = round(float(np.sqrt(np.mean(errors**2))), 6)
    spread = round(float(labelled.std(ddof=1)), 6)
    if error > ROUGH_ERROR * spread or right < ROUGH_SHARE:
        use = Use.NO
    elif error > GOOD_ERROR * spread or right < GOOD_SHARE:
        use = Use.ROUGHLY
    else:
        # By the F distribution, the true ratio of error to spread may be this many times as large.
        count = len(set(units[known]))
        doubt = np.sqrt(special.fdtri(count - 1, count, 0.95))
        use = Use.YES if error * doubt <= ROUGH_ERROR * spread else Use.PROBABLY
    return Measure(use, error, round(float(errors.mean()), 6), spread)
