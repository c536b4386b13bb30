"""`jaxtd.Loader`: the cache and the prefetching, for a loop in any framework. It needs no JAX, and starts none."""

import copy
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import grain
import numpy as np

from jaxtd.annotations.formats.python_values import Pairs, has_whole_numbers
from jaxtd.annotations.read import Data
from jaxtd.config import planning, settings
from jaxtd.config.loading import load_config, validate
from jaxtd.config.schema import Config
from jaxtd.data import dataset as datasets
from jaxtd.data import examples, loader
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.errors import counted
from jaxtd.runs.record import LabelForm
from jaxtd.runtime.terminal import say, warn
from jaxtd.selection import job
from jaxtd.tasks import given_labels, losses
from jaxtd.transforms.pixels import ON_DEVICE, Pixels

_TASK = ("task.kind", "task.per_frame", "task.targets", "data.tracks")
_TIMING = ("data.adapt", "data.fps", "data.frames", "data.pool")
_ENDLESS = 2**31  # steps; each seeds NumPy, which takes 32 bits


class Batch(NamedTuple):
    """In the order that Keras takes."""

    inputs: np.ndarray | dict[str, np.ndarray]  # by name, if the config has several streams
    targets: np.ndarray
    weights: np.ndarray  # for each clip or frame: 0 where the target is unknown


Batches = Generator[Batch, None, None]


class Loader(grain.IterDataset[Batch]):  # Keras's `fit` takes grain's data sets.
    """One epoch of the training clips, as NumPy batches of `inputs`, `targets` and `weights`, in a new order each time.

    `data` is what `fit` takes. `config` is a `Config`, or settings such as `{"data.size": 112}`; without a `Config`,
    the task follows from the labels. `val` and `test` are loaders of the held-out clips, or None where there are none.

    Example:
        loader = jaxtd.Loader("videos", {"data.frames": 8, "data.size": 112})
        model.fit(loader, validation_data=loader.val, epochs=10, shuffle=False)
    """

    def __init__(self, data: Data, config: Config | Mapping[str, object] | None = None) -> None:
        super().__init__()
        planned, pairs = _planned(data, config)
        self._dataset = datasets.load(planned, pairs)
        self._config = self._dataset.cache.config
        self._examples = self._dataset.epoch
        self._is_training = True
        self._class_weights = _class_weights(self._dataset)
        self._epochs_begun = 0
        form = LabelForm("int64") if self._dataset.task.labels and has_whole_numbers(pairs) else LabelForm()
        self.classes = list(given_labels.of(self._dataset.task.names, form).values())
        self.val: Loader | None = None
        self.test: Loader | None = None
        self.val, self.test = map(self._held_out, ("val", "test"))
        _announce(self._dataset)

    def __len__(self) -> int:
        return -(-len(self._examples) // self._config.train.batch_size)

    def __iter__(self) -> grain.DatasetIterator[Batch]:
        return self._iterator(1)

    def repeat(self, num_epochs: int | None = None) -> grain.IterDataset[Batch]:
        """That many epochs, or without an end. grain's own would give each the same order."""
        return _Repeated(lambda: self._iterator(num_epochs))

    def _held_out(self, split: str) -> "Loader | None":
        if not self._dataset.splits[split]:
            return None
        held_out = copy.copy(self)
        held_out._examples = examples.each_once(self._dataset.splits[split], self._dataset.cache.sampler)
        held_out._is_training = False
        held_out._class_weights = None
        return held_out

    def _iterator(self, epochs: int | None) -> "_Iterator":
        first = self._epochs_begun * len(self)
        self._epochs_begun += epochs or 1
        return _Iterator(self._batches, range(first, _ENDLESS if epochs is None else first + epochs * len(self)))

    def _batches(self, steps: range) -> Batches:
        cache = self._dataset.cache
        train = self._config.train
        with closing(loader.Loader(loader.FrameInputs(cache), cache.sampler, train.batch_size)) as maker:
            if self._is_training:
                made = maker.whole_epochs(self._examples, train.seed, steps)
            else:
                made = maker.evaluation(self._examples).repeat()[steps.start : steps.stop]
            with maker.ahead(made, self._plain) as batches:
                yield from batches

    def _plain(self, batch: loader.HostBatch) -> Batch:
        """For a model that knows of no mask, and of no NaN in its targets."""
        lengths = batch.mask.sum(1)[batch.mask[:, 0]]
        clips = len(lengths)
        inputs = {}
        for name, stream in self._dataset.cache.streams.items():
            frames = batch.inputs[name][:clips]
            for row in np.flatnonzero(lengths < frames.shape[1]):
                frames[row, lengths[row] :] = frames[row, lengths[row] - 1]
            if isinstance(stream, Pixels) and _has_plain_pictures(self._dataset):
                for row in np.flatnonzero(batch.flip[:clips]):
                    frames[row] = stream.mirrored(frames[row, None])[0]
            inputs[name] = stream.plain(frames)
        targets, weights = _known(batch.target[:clips], self._dataset)
        if self._class_weights is not None:
            weights *= self._class_weights[targets]
        return Batch(inputs if len(inputs) > 1 else inputs.popitem()[1], targets, weights)


class _Iterator(grain.DatasetIterator[Batch]):
    """Its threads begin with the first batch, and end with the last or when it is dropped."""

    def __init__(self, batches_of: Callable[[range], Batches], steps: range) -> None:
        super().__init__()
        self._batches_of = batches_of
        self._steps = steps
        self._batches = batches_of(steps)

    def __next__(self) -> Batch:
        batch = next(self._batches)
        self._steps = self._steps[1:]
        return batch

    def get_state(self) -> dict[str, int]:
        return {"start": self._steps.start, "stop": self._steps.stop}

    def set_state(self, state: dict[str, int]) -> None:
        self._steps = range(state["start"], state["stop"])
        self._batches = self._batches_of(self._steps)

    def close(self) -> None:
        self._batches.close()


class _Repeated(grain.IterDataset[Batch]):
    def __init__(self, begin: Callable[[], _Iterator]) -> None:
        super().__init__()
        self._begin = begin

    def __iter__(self) -> _Iterator:
        return self._begin()


def _planned(data: Data, config: Config | Mapping[str, object] | None) -> tuple[Config, Pairs | None]:
    pairs = None if isinstance(data, str | os.PathLike) else data
    path = data if pairs is None else None
    if config is None or isinstance(config, Mapping):
        config = _for_labels({**(config or {}), "data.path": path}, pairs)
    config = validate(config)
    settings.check_is_new(config)
    return settings.anchor(validate(planning.with_given(config, {"data.path": path}))), pairs


def _for_labels(given: Mapping[str, object], pairs: Pairs | None) -> Config:
    """The reference model's frames for clips of video, and for anything else the search's rate and window."""
    asked = job.read(given, pairs)
    for choice in asked.choices:
        say(choice)
    keys = _TASK + _TIMING if asked.per_frame or asked.shape is None else _TASK
    chosen = {key: value for key, value in asked.settings.items() if key in keys}
    return load_config("vgg_gru", {"model.encoder": "none", **chosen, **given})


def _known(targets: np.ndarray, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The targets, with classes as their numbers, and a weight of 1 for each clip or frame whose target is known."""
    if targets.ndim == 1:
        return targets.astype(np.int64), np.ones(len(targets), np.float32)
    weights = np.isfinite(targets).all(-1).astype(np.float32)
    targets = np.nan_to_num(targets)
    return targets.argmax(-1) if dataset.task.takes.is_one_class else targets, weights


def _class_weights(dataset: Dataset) -> np.ndarray | None:
    """Scaled so that an epoch's weights have a mean of 1."""
    task = dataset.task
    if task.config.train.class_weights == "none" or not task.takes.is_one_class:
        return None
    classes, known = _known(dataset.targets(), dataset)
    counts = np.bincount(classes.ravel(), known.ravel(), len(task.names))
    weights = losses.class_weights(task.config, task.names, 1 / counts.clip(1))
    return (weights * counts.sum() / (counts @ weights)).astype(np.float32)


def _has_plain_pictures(dataset: Dataset) -> bool:
    return all(isinstance(stream, Pixels) for stream in dataset.cache.streams.values())


def _announce(dataset: Dataset) -> None:
    config = dataset.cache.config
    sizes = ", ".join(f"{len(part):,} {split}" for split, part in dataset.splits.items() if part)
    frames = counted(dataset.cache.sampler.window, "frame")
    say(f"Clips: {sizes}. A batch has up to {config.train.batch_size:,} of them, with {frames} each.")
    unused = ON_DEVICE if _has_plain_pictures(dataset) else ("flip", *ON_DEVICE)
    for name in filter(lambda name: getattr(config.data, name), unused):
        warn(f"Loader does not apply data.{name}. Do that in your model, or in a function given as data.augment.")
    if config.train.class_weights != "none" and not dataset.task.takes.is_one_class:
        warn("Loader does not apply train.class_weights where a clip can have several labels. Weight them in the loss.")
    if partial := _partly_known(dataset.examples()):
        rows = counted(partial, dataset.task.metric.row)
        warn(f"only some of the targets are known for {rows}. Their weight is 0, as a weight covers all targets.")


def _partly_known(every: Sequence[Example]) -> int:
    rows = examples.rows(every)
    is_known = np.isfinite(rows.reshape(len(rows), -1))
    return int((is_known.any(1) & ~is_known.all(1)).sum())
