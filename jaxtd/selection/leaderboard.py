"""The recipes that have been tried, and the best blend of them so far, which the run's folder holds."""

import enum
from dataclasses import dataclass, field

import numpy as np

from jaxtd.config import settings
from jaxtd.evaluation import calibration
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs.record import Record
from jaxtd.selection import blending
from jaxtd.selection.blending import Blend
from jaxtd.selection.cross_validation import CrossValidated, CrossValidator
from jaxtd.selection.recipes import Planned
from jaxtd.training import ensemble, finish
from jaxtd.training.ensemble import Trained

NEARLY_PERFECT = 0.97  # of the way from guessing, beyond which no recipe could be told to be better


class Outcome(enum.StrEnum):
    CHOSEN = "chosen"
    NOT_CHOSEN = "not chosen"
    TOO_SLOW = "too slow for the time"
    NOT_NEEDED = "not tried, since more time had stopped helping"
    FAILED = "failed"


@dataclass(frozen=True)
class Entry:
    recipe: Planned
    found: CrossValidated | None = None
    outcome: Outcome = Outcome.NOT_CHOSEN
    reason: str = ""  # of a failure
    seconds_for_new_clips: float = 0.0  # that decoding and encoding as many clips again would take


@dataclass
class Leaderboard:
    validator: CrossValidator
    entries: list[Entry] = field(default_factory=list)
    blend: Blend | None = None  # of the first so many `finished`

    @property
    def finished(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.found]

    @property
    def chosen(self) -> list[tuple[Entry, float]]:
        """With their shares, the largest first."""
        pairs = zip(self.finished, self.blend.shares.tolist() if self.blend else ())
        return sorted(((entry, share) for entry, share in pairs if share), key=lambda pair: -pair[1])

    def add(self, entry: Entry) -> bool:
        """Returns whether it makes a better model."""
        self.entries.append(entry)
        if not entry.found:
            return False
        if entry.found.out_of_fold is None:  # Nothing can tell them apart, so the first stands.
            best = Blend(np.ones(1), 1.0, np.inf)
        else:
            best = blending.best(self.validator.dataset.task, self._predicted(), self.validator.labels.targets)
        is_better = self.blend is None or best.price < self.blend.price
        self.blend = best if is_better else self.blend
        return is_better

    def can_improve(self) -> bool:
        if not self.blend:
            return True
        if self.validator.folds.count < 2:
            return False
        task = self.validator.dataset.task
        blended = self.blend.of(task, self._predicted())
        return calibration.gain(task, blended, self.validator.labels.targets) < NEARLY_PERFECT

    def out_of_fold(self) -> Predictions | None:
        validator = self.validator
        if validator.folds.count < 2:
            return None
        return blending.cross_fitted(
            validator.dataset.task, self._predicted(), validator.labels, validator.folds.fold_of
        )

    def model(self, out_of_fold: Predictions | None) -> Trained:
        assert self.blend
        models = [
            Trained(_with(each.record, {"model.share": round(share / len(entry.found.models), 6)}), each.weights)
            for entry, share in self.chosen
            if entry.found
            for each in entry.found.models
        ]
        record, weights = ensemble.joined(models)
        if models[0].record.config.model.temperature == 1:  # The user has not given one.
            record = _with(record, {"model.temperature": self.blend.temperature})
        return Trained(finish.tuned(record, out_of_fold), weights)

    def _predicted(self) -> list[np.ndarray]:
        return [e.found.out_of_fold for e in self.entries if e.found and e.found.out_of_fold is not None]


def _with(record: Record, values: dict[str, object]) -> Record:
    return record.with_config(settings.override(record.config, values))
