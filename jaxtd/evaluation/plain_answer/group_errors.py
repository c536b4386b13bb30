"""Whether a model errs in one way for one group of a column, such as the treatment, and in another way for another."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.evaluation import intervals
from jaxtd.evaluation.plain_answer.tallies import Paired
from jaxtd.reports.answer import GroupDifference, Quantity

FALSE_ALARMS = 0.05  # of all studies, however many columns and behaviours they have
FEWEST_IN_GROUP = 3
MOST_GROUPS = 12
LEAST_DIFFERENCE = 0.2  # of the spread between recordings


class _Test(NamedTuple):
    p: float
    matters: bool
    difference: GroupDifference


def compare(
    names: Sequence[str], measures: Mapping[Quantity, Paired], groups: np.ndarray, about: Sequence[Mapping[str, str]]
) -> tuple[list[str], list[GroupDifference]]:
    """The columns that could be compared, and for each column and behaviour, the clearest difference beyond chance.

    `about` has each recording's cells. Related recordings, which share their entry in `groups`, count once.
    """
    units = intervals.units(groups)
    tests = []
    for column in dict.fromkeys(column for cells in about for column in cells):
        places = _places([cells.get(column, "") for cells in about], units)
        for (measure, values), (label, name) in itertools.product(measures.items(), enumerate(names)) if places else ():
            unit = _unit_of(values[0, :, label]) if measure == Quantity.VALUE else 1
            labelled, other = values[..., label] / unit
            # A column that only repeats the clips' label has its misses on one side, and its false alarms on the other.
            if measure == Quantity.LABEL and all(len(set(labelled[own] == 1)) == 1 for own in places.values()):
                continue
            errors = {group: _by_unit((other - labelled)[own], units[own]) for group, own in places.items()}
            for p, matters, biases in _pairs(errors, labelled):
                in_own_units = {group: unit * bias for group, bias in biases.items()}
                tests.append(_Test(p, matters, GroupDifference(column, name, measure, in_own_units)))
    clearest: dict[tuple[str, str], GroupDifference] = {}
    for p, matters, difference in sorted(tests, key=lambda test: test.p):
        if matters and p < FALSE_ALARMS / len(tests):  # Bonferroni's correction
            clearest.setdefault((difference.column, difference.behaviour), difference)
    return list(dict.fromkeys(test.difference.column for test in tests)), list(clearest.values())


def _unit_of(numbers: np.ndarray) -> float:
    """A user's numbers may have any size, and must not be taken for rounding errors."""
    return float(np.ptp(np.nan_to_num(numbers))) or 1


def _places(cells: Sequence[str], units: np.ndarray) -> dict[str, list[int]]:
    """Of each group's recordings. Empty for a column that has no groups, such as a weight or a remark."""
    places = defaultdict(list)
    for place, cell in enumerate(cells):
        if cell:
            places[cell].append(place)
    large = {cell: own for cell, own in places.items() if len(set(units[own])) >= FEWEST_IN_GROUP}
    return large if 1 < len(large) <= MOST_GROUPS else {}


def _by_unit(errors: np.ndarray, units: np.ndarray) -> np.ndarray:
    known = np.isfinite(errors)
    numbers = np.unique(units[known], return_inverse=True)[1]
    return np.bincount(numbers, errors[known]) / np.bincount(numbers)


def _pairs(errors: Mapping[str, np.ndarray], labelled: np.ndarray) -> Iterator[tuple[float, bool, dict[str, float]]]:
    """Welch's test of each two groups, whether they differ by enough to matter, and their mean errors."""
    from scipy import special  # scipy.stats has the test, but takes half a second longer to import.

    large = [group for group, own in errors.items() if len(own) >= FEWEST_IN_GROUP]
    for pair in itertools.combinations(large, 2):
        least = LEAST_DIFFERENCE * float(np.nanstd(labelled))
        sizes = np.array([len(errors[group]) for group in pair])
        variances = np.array([errors[group].var(ddof=1) for group in pair])
        # A few errors are often alike by luck, as counts are, so no group is taken to vary less than the two together.
        variances = variances.clip(max(np.average(variances, weights=sizes - 1), (least / 2) ** 2, 1e-12)) / sizes
        freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        biases = {group: round(float(errors[group].mean()), 6) for group in pair}
        apart = abs(biases[pair[0]] - biases[pair[1]])
        yield 2 * float(special.stdtr(freedom, -apart / np.sqrt(variances.sum()))), apart >= least, biases
