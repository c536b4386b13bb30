"""Solving a head: pool each clip's features once, and then fit every fold and the whole in closed form."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxtd import tasks
from jaxtd.annotations.targets import one_hot
from jaxtd.config.schema import READINGS
from jaxtd.data import examples
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.data.folds import Folds, by_content
from jaxtd.data.loader import Batch, Inputs, Loader
from jaxtd.data.windows import blended
from jaxtd.inference import network
from jaxtd.models import solved
from jaxtd.models.model import FEATURES, VideoModel
from jaxtd.models.weights import HostWeights, Weights
from jaxtd.runs.record import Record
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import progress
from jaxtd.tasks.regress import scaling
from jaxtd.tasks.task import Task
from jaxtd.training import calibrating, ridge
from jaxtd.training.feature_cache import caches_features
from jaxtd.training.going_on import Remembered
from jaxtd.training.ridge import Linear

FRAMES_AT_ONCE = 2048
SAMPLED_FRAMES = 16_384  # at least, from which scales and centres are taken
# Of all frames. Components fit the very bouts that they come from, so a head that learnt only from those would miss
# new bouts, and the folds would not show it.
MOST_FOR_COMPONENTS = 0.5
MOST_TUNED = 5000  # rows, on which the penalty and the calibration are chosen
SAME_THING = 0.9  # the likeness from which a remembered clip or frame is taken for one of the new ones
STATISTICS_SHARE = 0.7  # of the distance between two clips. The convolutions have the rest.


class Solution(NamedTuple):
    weights: HostWeights  # from all training clips
    out_of_fold: np.ndarray | None  # for each of their rows, what a head that had not seen its fold predicts
    halved: np.ndarray | None  # the same, from half as many clips


def solve(
    record: Record,
    first: HostWeights,
    dataset: Dataset,
    inputs: Inputs,
    foldings: Sequence[Folds],
    on: Devices,
    remembered: Remembered | None = None,
) -> list[Solution]:
    """For each way of folding the clips. `first` are the model's first weights, with any pretrained encoder's."""
    model = network.model_of(record, cached=caches_features(record.config))
    pooling = _Pooling(model, inputs, dataset, on)
    weights = first | pooling.fit(record.layout.centres, remembered.scales if remembered else {})
    if remembered:
        weights["params/centres"] = np.hstack([weights["params/centres"], remembered.centres.T])
    likeness = pooling.likeness(weights)
    if model.per_frame:
        rows = np.concatenate(likeness)
        likeness = np.split(rows, np.cumsum([len(each) for each in likeness])[:-1])  # These hold no second copy.
    else:
        rows = np.stack([each.mean(0) for each in likeness])
    task = tasks.of(record)
    targets = _targets(task, dataset.splits["train"])
    if remembered:  # The new labels win wherever they speak of the same thing.
        is_alone = rows[:, rows.shape[1] - len(remembered.centres) :].max(0) < SAME_THING
        rows = np.vstack([rows, solved.likeness(remembered.centres[is_alone], weights["params/centres"])])
        targets = np.vstack([targets, remembered.answers[is_alone]])
    return [_on_folds(task, weights, likeness, rows, targets, folds) for folds in foldings]


def _on_folds(
    task: Task, weights: HostWeights, likeness: list[np.ndarray], rows: np.ndarray, targets: np.ndarray, folds: Folds
) -> Solution:
    """`likeness` has each clip's to the centres, and `rows` has it for each row of `targets`.

    Rows after the clips' own are remembered from an earlier run, and every fold learns from them.
    """
    lengths = [len(each) if task.config.task.per_frame else 1 for each in likeness]
    fold_of = folds.fold_of.repeat(lengths)
    head = functools.partial(_head, task, calibrating.for_class_weights(task, targets))
    halves = _halves(folds)
    others = [[other for other in range(folds.count) if other != fold] for fold in range(folds.count)]
    uses = [list(range(2 * folds.count))]
    if folds.count > 1:
        uses += [[2 * other + half for other in some for half in (0, 1)] for some in others]
        uses += [[2 * other for other in some] for some in others if halves.any()]
    centres = weights["params/centres"]
    among_centres = solved.likeness(centres.T, centres)
    part_of = np.pad(2 * fold_of + halves.repeat(lengths), (0, len(rows) - len(fold_of)), constant_values=-1)
    whole, *without = ridge.solutions(rows, targets, among_centres, part_of, [[*use, -1] for use in uses])
    if not task.takes.numbers:  # Calibration brings back how common each label is, which differs between folds.
        whole, *without = [each.centred() for each in (whole, *without)]
    if not without:
        return Solution(weights | head(calibrating.untuned(task, whole, rows, targets)), None, None)

    known = np.flatnonzero(np.isfinite(targets[: len(fold_of)]).any(1))
    tuned = known[:: -(-len(known) // MOST_TUNED)]

    def held_out(solutions: Sequence[Linear]) -> np.ndarray:
        outputs = np.zeros((len(ridge.PENALTIES), len(tuned), targets.shape[1]), np.float32)
        for fold, solution in enumerate(solutions):
            own = fold_of[tuned] == fold
            outputs[:, own] = solution(rows[tuned[own]])
        return outputs

    def cross_validated(solutions: Sequence[Linear], outputs: np.ndarray) -> np.ndarray:
        """The other folds choose each fold's penalty and calibration, so the score allows for that choice."""
        heads = []
        for fold, solution in enumerate(solutions):
            rest = fold_of[tuned] != fold
            heads.append(head(calibrating.tuned(task, solution, outputs[:, rest], targets[tuned[rest]])))
        return np.concatenate([_predicted(task, heads[fold], own) for fold, own in zip(folds.fold_of, likeness)])

    full = without[: folds.count]
    halved = without[folds.count :]
    outputs = held_out(full)
    return Solution(
        weights | head(calibrating.tuned(task, whole, outputs, targets[tuned])),
        cross_validated(full, outputs),
        cross_validated(halved, held_out(halved)) if halved else None,
    )


class _Pooling:
    """The part of the head that runs on the devices."""

    def __init__(self, model: VideoModel, inputs: Inputs, dataset: Dataset, devices: Devices) -> None:
        self._model = model
        self._devices = devices
        self._examples = dataset.splits["train"]
        self._sampler = dataset.cache.sampler
        count = len(devices.local)
        self._loader = Loader(inputs, self._sampler, count * -(-FRAMES_AT_ONCE // self._sampler.window // count))
        self._encode = devices.map(functools.partial(_encoded, model), local=True)
        self._pool = devices.map(functools.partial(_pooled, model.per_frame), local=True)
        self._compare = devices.map(_compared, local=True)

    def fit(self, centres: int, kept: HostWeights) -> HostWeights:
        """The weights before the last layer: those `kept`, and the rest from some training clips, without labels."""
        ordered = [self._examples[place] for place in by_content(self._examples)]
        windows = examples.for_evaluation(ordered, self._sampler)
        wanted = max(-(-SAMPLED_FRAMES // self._sampler.window), 0 if self._model.per_frame else centres)
        sample = _spread(windows, wanted)
        batches = list(self._features(sample))
        signals = np.concatenate([np.asarray(features)[np.asarray(mask)] for features, mask in batches])
        weights = _scaling("signal", signals)
        if solved.is_projected(signals.shape[1], self._model.per_frame):
            some = signals[: math.ceil(len(signals) * MOST_FOR_COMPONENTS * len(windows) / len(sample))]
            scaled = solved.standardised(some, weights["params/signal_mean"], weights["params/signal_gain"])
            weights["params/components"] = _components(scaled)
        weights |= {name: kept[name] for name in weights if name in kept}
        placed = self._devices.replicate(weights)
        pooled = [[np.asarray(block) for block in self._pool(placed, *batch)] for batch in batches]
        is_real = [np.asarray(mask) if self._model.per_frame else np.asarray(mask).any(-1) for _, mask in batches]
        blocks = [np.concatenate([each[real] for each, real in zip(block, is_real)]) for block in zip(*pooled)]
        rows = np.concatenate(blocks, 1)
        weights |= _scaling("pooled", rows)
        widths = [block.shape[1] for block in blocks]
        # Bare readings have few statistics, and leave their changes to the convolutions.
        first = 1 - STATISTICS_SHARE if self._sampler.data.signals == READINGS else STATISTICS_SHARE
        shares = [np.full(n, share / n, np.float32) for n, share in zip(widths, (first, 1 - first))]
        weights["params/pooled_weight"] = np.sqrt(np.concatenate(shares))
        weights |= kept
        chosen = rows[np.linspace(0, len(rows) - 1, centres).round().astype(int)]
        return weights | {"params/centres": np.ascontiguousarray(_scaled(weights, chosen).T)}

    def likeness(self, weights: HostWeights) -> list[np.ndarray]:
        """To the centres, for each training clip: of each of its frames, or of each of its windows."""
        own = {name: array for name, array in weights.items() if name.count("/") == 1}
        placed = self._devices.replicate(own)
        extra = self._model.extra_frames

        def by_window() -> Iterator[np.ndarray]:
            for batch in self._features(examples.for_evaluation(self._examples, self._sampler)):
                compared = np.asarray(self._compare(placed, self._pool(_of_signals(placed), *batch)))
                compared = compared.reshape(-1, *compared.shape[2:])
                yield from np.concatenate([compared[:, :extra], compared], 1) if self._model.per_frame else compared

        windows = by_window()
        by_clip = []
        with progress("pooling", len(self._examples)) as update:
            for done, example in enumerate(self._examples, 1):
                if self._model.per_frame:
                    by_clip.append(np.concatenate(list(blended(windows, example.info.kept, self._sampler.window))))
                else:
                    count = len(examples.for_evaluation([example], self._sampler))
                    by_clip.append(np.stack(list(itertools.islice(windows, count))))
                update(done)
        return by_clip

    def _features(self, windows: Sequence[Example]) -> Iterator[tuple[Array, Array]]:
        with self._loader.ahead(self._loader.evaluation(windows), self._devices.split) as batches:
            yield from map(self._encode, batches)


def _encoded(model: VideoModel, batch: Batch[Array]) -> tuple[Array, Array]:
    """Only an encoder with weights has its features cached."""
    mask = batch.mask[:, model.extra_frames :]
    if model.cached:
        return batch.inputs[FEATURES][:, : mask.shape[1]], mask
    return model.in_window(model.run({}, batch.inputs, batch.mask, method="encode"), mask), mask


def _of_signals(weights: Weights) -> Weights:
    return {name: array for name, array in weights.items() if "signal" in name or "components" in name}


def _pooled(per_frame: bool, weights: Weights, features: Array, mask: Array) -> tuple[Array, Array]:
    mean = weights["params/signal_mean"]
    gain = weights["params/signal_gain"]
    with jax.default_matmul_precision("highest"):
        return solved.pool(features, mask, mean, gain, weights.get("params/components"), per_frame)


def _compared(weights: Weights, blocks: tuple[Array, Array]) -> Array:
    with jax.default_matmul_precision("highest"):
        return solved.likeness(_scaled(weights, jax.numpy.concatenate(blocks, -1)), weights["params/centres"])


def _scaled(weights: Mapping[str, solved.Values], pooled: solved.Values) -> solved.Values:
    mean = weights["params/pooled_mean"]
    gain = weights["params/pooled_gain"]
    return solved.standardised(pooled, mean, gain) * weights["params/pooled_weight"]


def _scaling(name: str, rows: np.ndarray) -> HostWeights:
    """What is constant gets no gain, or it would blow up rounding."""
    mean = rows.mean(0, dtype=np.float64)
    deviation = rows.std(0, dtype=np.float64)
    gain = 1 / np.where(deviation > 1e-4 * np.abs(mean) + 1e-6, deviation, np.inf)
    return {f"params/{name}_mean": mean.astype(np.float32), f"params/{name}_gain": gain.astype(np.float32)}


def _components(signals: np.ndarray) -> np.ndarray:
    """The principal ones, half whitened, so that the first few do not drown the others."""
    values, vectors = np.linalg.eigh(signals.T.astype(np.float64) @ signals / len(signals))
    values = values[::-1][: solved.MOST_SIGNALS].clip(1e-3)
    gains = values**-0.25 / np.sqrt(np.sqrt(values).mean())
    return (vectors[:, ::-1][:, : solved.MOST_SIGNALS] * gains).astype(np.float32)


def _spread(windows: Sequence[Example], count: int) -> list[Example]:
    return [windows[n] for n in np.linspace(0, len(windows) - 1, min(count, len(windows))).round().astype(int)]


def _halves(folds: Folds) -> np.ndarray:
    """For each clip, 0 or 1. Every fold's groups, or where those are few its clips, are dealt in turn."""
    has_groups = len(set(folds.group_of)) >= 4 * folds.count
    halves = np.zeros(len(folds.fold_of), int)
    for fold in range(folds.count):
        own = folds.fold_of == fold
        units = np.unique(folds.group_of[own], return_inverse=True)[1]
        halves[own] = (units if has_groups else np.random.RandomState(0).permutation(own.sum())) % 2
    return halves


def _targets(task: Task, training: Sequence[Example]) -> np.ndarray:
    targets = one_hot(examples.rows(training), len(task.names))
    if not task.takes.numbers:
        return targets
    mean, deviation = scaling(task)
    return (targets - mean) / deviation


def _head(task: Task, shift: np.ndarray, linear: Linear) -> HostWeights:
    kernel = linear.kernel
    bias = linear.bias + shift
    if task.outputs < len(task.names):  # One logit stands for the second of two classes.
        kernel = kernel[:, 1:] - kernel[:, :1]
        bias = bias[1:] - bias[:1]
    return {"params/head/kernel": kernel.astype(np.float32), "params/head/bias": bias.astype(np.float32)}


def _predicted(task: Task, head: HostWeights, likeness: np.ndarray) -> np.ndarray:
    """One clip's rows."""
    outputs = likeness @ head["params/head/kernel"] + head["params/head/bias"]
    return task.activate(outputs if task.config.task.per_frame else task.pool(outputs)[None])
