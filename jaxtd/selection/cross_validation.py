"""One recipe on all folds. The labels are read once, and each stream of the clips is computed once."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxtd.config.architecture import Timing
from jaxtd.config.schema import Config
from jaxtd.data import timing
from jaxtd.data.cache import frames
from jaxtd.data.cache.ahead import DecodingAhead
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.data.folds import Folds, by_scenery
from jaxtd.errors import JaxtdError
from jaxtd.evaluation.predictions import Predictions
from jaxtd.models.weights import HostWeights
from jaxtd.profiling.clock import Clock
from jaxtd.runs.record import Record
from jaxtd.runtime.devices import Devices
from jaxtd.training import build, copies, ensemble, initialize, solve
from jaxtd.training.feature_cache import FeatureCache, caches_features
from jaxtd.training.finish import Trained
from jaxtd.training.plan import make_plan


@dataclass(frozen=True)
class CrossValidated:
    """What a recipe comes to. It has no models unless it finished, and no predictions unless clips can be held out."""

    models: Sequence[Trained] = ()  # Their mean is the recipe's model: one from all clips, or one for each fold.
    out_of_fold: np.ndarray | None = None  # for each row of the training clips
    halved: np.ndarray | None = None  # the same, from half as many clips
    elsewhere: np.ndarray | None = None  # the same, from clips of other kinds of scenery


class Start(NamedTuple):
    """Networks that have learnt before."""

    weights: Sequence[HostWeights]  # of each fold's, without the frozen ones
    steps: int | None  # to go on for, if not the config's own


@dataclass(frozen=True)
class CrossValidator:
    dataset: Dataset  # of the training clips
    folds: Folds
    devices: Devices
    clock: Clock

    @functools.cached_property
    def labels(self) -> Predictions:
        """The rows that every recipe predicts, with nothing predicted yet."""
        training = self.dataset.splits["train"]
        groups = {example.clip.media.name: str(group) for example, group in zip(training, self.folds.group_of)}
        return Predictions.of(training, np.zeros((0, 0)), groups)

    @functools.cached_property
    def foldings(self) -> list[Folds]:
        """The folds, and then any stricter ones. Only solved heads can afford both."""
        return [self.folds, *filter(None, [by_scenery(self.dataset, self.folds)])]

    def decode(self, stage: Sequence[Config]) -> None:
        """One pass over the files for all of them. The first one's frozen encoder works meanwhile."""
        training = self.dataset.splits["train"]
        if stage[0].data.tracks or not (self.dataset.cache.folder and caches_features(stage[0])):
            with self.clock.phase("decode"):
                frames.prepare(stage, [example.clip.media for example in training])
            return
        plan = make_plan(stage[0], devices=self.devices)
        cache = DecodingAhead(plan.config, timing=self.dataset.cache.timing, beside=stage[1:])
        record, first = initialize.first_checkpoint(plan, dataclasses.replace(self.dataset, cache=cache))
        with self.clock.phase("encode"), cache.decoding([(each.clip.media, each.info) for each in training]):
            FeatureCache(record, first.weights, cache, training, self.devices)

    def cross_validate(self, config: Config, start: Start | None = None) -> CrossValidated:
        dataset, record, first = self.prepared(config)
        inputs = build.inputs_of(record, first, dataset, self.devices, self.clock)
        if config.model.is_solved:
            with self.clock.phase("compute"):
                solution, *stricter = solve.solve(record, first, dataset, inputs, self.foldings, self.devices)
            elsewhere = stricter[0].out_of_fold if stricter else None
            return CrossValidated([Trained(record, solution.weights)], solution.out_of_fold, solution.halved, elsewhere)
        brief = {"train.steps": start.steps} if start and start.steps else {}
        trained = record.with_settled(brief)
        weights, predicted = copies.train(
            trained, first, dataset, inputs, self.folds, self.devices, self.clock, start.weights if start else ()
        )
        if not all(np.isfinite(array).all() for own in weights for array in own.values()):
            raise JaxtdError("Its weights are no longer finite. Lower --optim.lr.")
        return CrossValidated(list(map(Trained, copies.records(record, self.folds), weights)), predicted)

    def on_all(self, config: Config, start: Start | None = None) -> Sequence[Trained]:
        """One model, from all clips."""
        one_fold = dataclasses.replace(self.folds, fold_of=np.zeros_like(self.folds.fold_of))
        return dataclasses.replace(self, folds=one_fold).cross_validate(config, start).models

    def prepared(self, config: Config) -> tuple[Dataset, Record, HostWeights]:
        """The clips as that config sees them, and its model before it has learnt."""
        plan = make_plan(config, devices=self.devices)
        with self.clock.phase("decode"):
            dataset = seen_by(plan.config, self.dataset)
        record, first = initialize.first_checkpoint(plan, dataset)
        return dataset, record, first.weights


def seen_by(config: Config, dataset: Dataset, measured: Timing | None = None) -> Dataset:
    """The same clips and targets, with the frames that `config` keeps of them."""
    cache = FrameCache(config)
    training = ensemble.in_cache(cache, dataset.splits["train"])
    measured = measured or timing.measure(config, [example.info for example in training])
    infos = cache.retime(measured, [(example.clip.media, example.info) for example in training])
    examples = [example._replace(info=info) for example, info in zip(training, infos)]
    task = dataclasses.replace(dataset.task, config=config)
    return dataclasses.replace(dataset, cache=cache, task=task, splits={"train": examples, "val": [], "test": []})
