"""95% intervals, by the jackknife over groups: the score is computed again with each group left out.

With the few, uneven groups of video data, a percentile bootstrap is too narrow, and around a perfect score it is empty.
Wilson's interval is written out, since scipy.stats takes half a second to import, and wants a whole number of trials.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.metrics import Interval

MOST_PARTS = 100  # more groups are dealt into this many parts, which bounds the cost
_NORMAL = 1.959964


class Jackknife(NamedTuple):
    """NaN stands for a score that the clips leave undefined."""

    score: float
    without: np.ndarray  # the score without each group

    @classmethod
    def mean(cls, each: Sequence["Jackknife"]) -> "Jackknife":
        """For the same clips."""
        scores, without = zip(*each)
        return cls(float(np.mean(scores)), np.mean(without, 0))

    def minus(self, other: "Jackknife") -> "Jackknife":
        """For the same clips."""
        return Jackknife(self.score - other.score, self.without - other.without)

    def over_folds(self) -> "Jackknife":
        """Each fold's clips also teach the models that the others are scored with, which can double the variance."""
        return Jackknife(self.score, self.score + np.sqrt(2) * (self.without - self.score))

    def interval(self) -> Interval | None:
        """Of a quantity without bounds, such as a difference."""
        known = self.without[np.isfinite(self.without)]
        if len(known) < 2 or not np.isfinite(self.score):
            return None
        from scipy import special  # It takes a quarter of a second to import.

        variance = (len(known) - 1) * np.mean((known - self.score) ** 2)
        reach = float(special.stdtrit(len(known) - 1, 0.975) * np.sqrt(variance))
        return Interval(self.score - reach, self.score + reach)

    def exact_interval(self) -> Interval | None:
        """Of a difference, by inverting the test that flips the signs of the parts' contributions (Hartigan's).

        It assumes no bell curve, so a difference that rests on a few parts reaches 0. Under six parts show nothing.
        """
        known = self.without[np.isfinite(self.without)]
        if len(known) < 6 or not np.isfinite(self.score):
            return None
        contributions = len(known) * self.score - (len(known) - 1) * known
        subsets = np.random.RandomState(0).randint(2, size=(20_000, len(known)))
        subsets = subsets[subsets.any(1)]
        low, high = np.quantile(subsets @ contributions / subsets.sum(1), [0.025, 0.975]).round(9).tolist()
        return Interval(low, high)

    def of_share(self, trials: float, groups: int) -> Interval | None:
        """Wilson's, for as many independent trials as would vary this much, and no more than there were."""
        if not (plain := self.interval()):
            return None
        share = self.score
        reach = plain.high - self.score
        variance = share * (1 - share)
        # Where every clip is right, or wrong, nothing shows how alike a group's clips are. Each group then counts once.
        weight = max(reach**2 / variance, _NORMAL**2 / trials) if variance > 1e-12 else _NORMAL**2 / groups
        middle = share + weight / 2
        half = (weight * max(variance, 0) + weight**2 / 4) ** 0.5
        return Interval(max(0.0, (middle - half) / (1 + weight)), min(1.0, (middle + half) / (1 + weight)))

    def of_explained(self) -> Interval | None:
        """Of 1 minus a ratio of errors, such as R². The ratio is skewed, and its logarithm much less so."""
        logs = np.log((1 - np.append(self.score, self.without)).clip(1e-12))
        of_logs = Jackknife(logs[0], logs[1:]).interval()
        return of_logs and Interval(*(float(1 - np.exp(min(end, 50))) for end in of_logs[::-1]))


def units(groups: np.ndarray) -> np.ndarray:
    """Each clip's group, from 0. Within a single group, there are only its clips to resample."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return numbers if numbers.any() else np.arange(len(groups))


def jackknife(score_of: Callable[[np.ndarray], float], groups: np.ndarray) -> Jackknife:
    """`score_of` takes the places of clips."""
    numbers = units(groups)
    count = numbers.max() + 1
    parts = np.random.RandomState(0).permutation(count)[numbers] % MOST_PARTS
    without = [score_of(np.flatnonzero(parts != part)) for part in range(min(count, MOST_PARTS)) if count > 1]
    return Jackknife(score_of(np.arange(len(groups))), np.array(without))
