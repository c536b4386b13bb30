"""The recipes that have been tried, and the best blend of them so far, which the run's folder holds."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxtd.config import ensembles
from jaxtd.config.settings import PLANNED, Settings
from jaxtd.evaluation import baselines, calibration
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs.record import Record
from jaxtd.selection import blending
from jaxtd.selection.blending import Blend
from jaxtd.selection.cross_validation import CrossValidated, CrossValidator
from jaxtd.selection.recipes import Planned
from jaxtd.training import ensemble
from jaxtd.training.finish import Trained

NEARLY_PERFECT = 0.98  # of the way from guessing, beyond which no recipe could be told to be better
LEAST_ELSEWHERE = 0.1  # of that way, which some recipe must reach in other scenery for the others to be judged there


class Outcome(enum.StrEnum):
    CHOSEN = "chosen"
    ALONE = "used, with no other to compare"
    NOT_CHOSEN = "not chosen"
    KNOWS_SCENES = "not chosen, since it fails in other scenery"
    WOULD_KNOW_SCENES = "not tried, since the recipes that see pictures learn the scenery"
    TOO_SLOW = "too slow for the time"
    NOT_NEEDED = "not tried, since more time had stopped helping"
    FAILED = "failed"


@dataclass
class Entry:
    recipe: Planned
    validated: CrossValidated = field(default_factory=CrossValidated)
    outcome: Outcome = Outcome.NOT_CHOSEN
    reason: str = ""  # of a failure
    seconds_for_new_clips: float = 0.0  # that decoding and encoding as many clips again would take


@dataclass
class Leaderboard:
    validator: CrossValidator
    temperature: float | None = None  # the user's, in place of the best one
    entries: list[Entry] = field(default_factory=list)
    blend: Blend | None = None
    blended: list[Entry] = field(default_factory=list)  # those that `blend` has a share for

    @property
    def finished(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.validated.models]

    @property
    def eligible(self) -> list[Entry]:
        return [entry for entry in self.finished if not self.knows_scenes(entry)]

    def knows_scenes(self, entry: Entry) -> bool:
        """Whether in other scenery it loses half of what it had learnt, and has under half of the best one's left."""
        own = entry.validated
        if own.out_of_fold is None or own.elsewhere is None:
            return False
        best = max(self.gain(each.validated.elsewhere) for each in self.entries if each.validated.elsewhere is not None)
        return best >= LEAST_ELSEWHERE and self.gain(own.elsewhere) < min(best, self.gain(own.out_of_fold)) / 2

    def pictures_mislead(self) -> bool:
        seeing = [entry for entry in self.finished if not entry.recipe.config.data.flow]
        return bool(seeing) and all(map(self.knows_scenes, seeing))

    def gain(self, predicted: np.ndarray) -> float:
        """Over guessing. It goes by the score, since a model may be right and still too sure of itself."""
        task = self.validator.dataset.task
        labels = self.validator.labels
        return baselines.gain_over_baseline(labels.with_predicted(predicted).metric(task), self._majority)

    @functools.cached_property
    def _majority(self) -> float:
        return baselines.majority(self.validator.dataset.task, self.validator.dataset.splits["train"])

    @property
    def chosen(self) -> list[tuple[Entry, np.ndarray]]:
        """With their shares, the largest first."""
        pairs = zip(self.blended, self.blend.shares if self.blend else ())
        return sorted(((entry, share) for entry, share in pairs if share.any()), key=lambda pair: -pair[1].mean())

    def add(self, entry: Entry) -> bool:
        """Returns whether it makes a better model."""
        self.entries.append(entry)
        if not entry.validated.models:
            return False
        if entry.validated.out_of_fold is None:  # Nothing can tell them apart, so the first stands.
            best = Blend(np.ones((1, 1)), self.temperature or 1.0, np.inf, np.inf)
        else:
            task = self.validator.dataset.task
            best = blending.best(task, _predicted(self.eligible), self.validator.labels.targets, self.temperature)
        stands = not any(self.knows_scenes(each) for each, _ in self.chosen)
        if self.blend and stands and self.blend.price <= best.price:
            return False
        self.blend = best
        self.blended = self.eligible
        return True

    def can_improve(self) -> bool:
        if not self.blend:
            return True
        if self.validator.folds.count < 2:
            return False
        task = self.validator.dataset.task
        blended = self.blend.of(task, _predicted(self.blended))
        return calibration.gain(task, blended, self.validator.labels.targets) < NEARLY_PERFECT

    def out_of_fold(self) -> Predictions | None:
        return self.blend_over_folds(_predicted(self.eligible)) if self.validator.folds.count > 1 else None

    def blend_over_folds(self, each: Sequence[np.ndarray]) -> Predictions:
        """What the search would come to with only these recipes' predictions. Every score that it shows is of this."""
        validator = self.validator
        task = validator.dataset.task
        return blending.cross_fitted(task, each, validator.labels, validator.folds.fold_of, self.temperature)

    def model(self, given: Settings) -> Trained:
        """It records only the user's settings as `given`, and none of its recipes'."""
        assert self.blend
        models = [
            Trained(_with_share(each.record, share / len(entry.validated.models)), each.weights)
            for entry, share in self.chosen
            for each in entry.validated.models
        ]
        record, weights = ensemble.joined(models)
        record = record.with_settled({"model.temperature": self.blend.temperature})
        stated = {key: value for key, value in given.items() if key in PLANNED}
        return Trained(replace(record, given=stated), weights)


def _predicted(entries: list[Entry]) -> list[np.ndarray]:
    return [entry.validated.out_of_fold for entry in entries if entry.validated.out_of_fold is not None]


def _with_share(record: Record, share: np.ndarray) -> Record:
    values = share.round(6).tolist()
    return record.with_config(ensembles.with_share(record.config, values if len(set(values)) > 1 else values[0]))
