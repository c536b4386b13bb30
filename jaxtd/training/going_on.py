"""--init: the settings that go on from a run, the model of it to start from, and what that knew of the classes."""

import dataclasses
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.config import custom, ensembles, planning, settings
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config, Preset
from jaxtd.data import splits
from jaxtd.data.dataset import Dataset
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.models import solved
from jaxtd.models.ensemble import weights_of
from jaxtd.models.weights import HostWeights
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run, SplitRow
from jaxtd.runs.record import Record
from jaxtd.tasks.regress import scaling
from jaxtd.training import resume

_OF_ONE_FOLD = ("train.leave_out", "model.share")
# A search sets these for itself, since its folds take the place of a validation.
_OF_A_SEARCH = ("data.val_share", "data.merge_val", "task.background")
# The weights were learnt under these, so new data does not choose them again.
_SETTLED = ("task.per_frame", "data.fps", "data.frames", "data.size", "data.pool", "model.readout")
_ANSWERING = re.compile(r"params/(head|forward/answer\d+)/kernel")  # the last layer, and those of a TCN's stages


def config_of(init: Run, overrides: Mapping[str, object], trust_code: bool) -> Config:
    """For --init without --config: the run's own settings, with `overrides`. A blend has each of its recipes once."""
    record = init.record()
    shares: dict[Config, np.ndarray] = {}
    for member in record.models():
        recipe = planning.without(member.config, ["model.weights", *_OF_ONE_FOLD])
        shares[recipe] = shares.get(recipe, 0) + np.array(member.config.model.share)
    config = ensembles.joined([ensembles.with_share(recipe, share.tolist()) for recipe, share in shares.items()])
    config = planning.without(config, _afresh(init, record, "data.path" in overrides))
    config = planning.with_settled(config, _code(init, record, overrides, trust_code))
    values = {key: value for key, value in settings.flatten(config).items() if key not in _SETTLED}
    config = dataclasses.replace(config, preset=Preset("further", values))
    return validate(record.with_config(config).with_given(overrides).config)


def _afresh(init: Run, record: Record, has_new_data: bool) -> list[str]:
    """The settings that held for the run's machine, its release, its search or its data alone."""
    keys = [*settings.OF_THE_MACHINE, *settings.STORED, "train.metrics", "train.profile"]
    if has_new_data:
        keys += [*settings.PATHS, "data.folds", "data.fold"]
    if record.config.data.merge_val and not record.config.data.val_share:
        keys += _OF_A_SEARCH
    if not (has_new_data or record.config.data.path or record.demonstration):
        raise JaxtdError(f"{init.source} names no data to go on with. Give --data.path.")
    return [*keys, *planning.TUNED]


def _code(init: Run, record: Record, overrides: Mapping[str, object], trust_code: bool) -> dict[str, str]:
    """The run's own copies of the user's code."""
    code = {key: name for key, name in custom.used(record.config).items() if key not in overrides}
    if code and not trust_code:
        raise JaxtdError(
            f"{init.source} was trained with custom code ({', '.join(code.values())}), and going on runs that code. "
            "If you trust it, add --trust-code."
        )
    return init.copies_of(code)


def with_shares_by_name(record: Record, init: Run | None) -> Record:
    """A blend's share of a target goes to the target of that name, wherever it now is. A new one gets the mean."""
    if not init or (earlier := init.record().classes) == record.classes:
        return record

    def moved(own: Mapping[str, object]) -> Mapping[str, object]:
        share = own.get("model.share")
        if not (isinstance(share, tuple) and len(share) == len(earlier)):
            return own
        by_name = dict(zip(earlier, share))
        return {**own, "model.share": [by_name.get(name, float(np.mean(share))) for name in record.classes]}

    members = [moved({"model.share": record.config.model.share, **own}) for own in record.config.model.ensemble or ()]
    return record.with_settled({"model.ensemble": members})


def _likeness(one: Config, other: Config) -> tuple[int, int]:
    """It is highest where the fewest settings differ: first of the network and its input, and then of all."""
    differing = settings.differing(one, other).difference(_OF_ONE_FOLD)
    return -sum(key.startswith(("model.", "data.")) for key in differing), -len(differing)


class Source(NamedTuple):
    """The model that a new one starts from."""

    record: Record
    weights: HostWeights
    number: int | None  # among a blend's

    @classmethod
    def of(cls, init: Run, config: Config, is_part: bool, trust_code: bool) -> "Source":
        """Of a blend, a single model takes the leading network, and a part of a blend the model most like itself."""
        whole = init.trusted_record(trust_code)
        weights = checkpoints.load(init.checkpoints, init.reported_checkpoint(), only=whole.step).weights
        if not whole.members:
            return cls(whole, weights, None)
        members = whole.of_members()
        likeness = [_likeness(config, member.config) for member in members]
        number = likeness.index(max(likeness)) if is_part else whole.leading()[0]
        return cls(members[number], weights_of(number, whole.members[number].encoder, weights), number)

    def remaining(self, record: Record) -> dict[int, int]:
        """For each of the new classes or targets that it knows, its own place of that."""
        if self.record.config.task.kind != record.config.task.kind:
            return {}
        known = self.record.classes
        return {place: known.index(name) for place, name in enumerate(record.classes) if name in known}

    def for_classes(self, record: Record) -> HostWeights:
        """Its weights, with last layers that answer for the classes of `record`."""
        weights = dict(self.weights)
        for kernel in filter(_ANSWERING.fullmatch, self.weights):
            bias = kernel.removesuffix("kernel") + "bias"
            layer = self._rearranged(np.vstack([weights[kernel], weights[bias]]), record)
            weights[kernel] = layer[:-1]
            weights[bias] = layer[-1]
        if not self.remaining(record) or self.record.config.model.is_solved != record.config.model.is_solved:
            del weights["params/head/kernel"]
        return weights

    def _rearranged(self, layer: np.ndarray, record: Record) -> np.ndarray:
        """`layer` has a column for each output, and its biases in the last row."""
        task = tasks.of(record)
        earlier = tasks.of(self.record)
        remaining = self.remaining(record)
        if not remaining:
            return np.zeros((len(layer), task.outputs), np.float32)
        columns = np.zeros((len(layer), len(task.names)), np.float32)
        if earlier.outputs < len(earlier.names):  # One logit stands for the second of two classes.
            layer = np.hstack([np.zeros_like(layer), layer])
        if not (task.takes.several or task.takes.numbers):  # A new class then wins nowhere, until it has been learnt.
            columns += layer.mean(1, keepdims=True)
        new = list(remaining)
        old = list(remaining.values())
        columns[:, new] = layer[:, old]
        if task.takes.numbers:  # Each run counts in deviations from the mean of its own data.
            old_mean, old_deviation = scaling(earlier)[:, old]
            mean, deviation = scaling(task)[:, new]
            columns[:, new] *= old_deviation / deviation
            columns[-1, new] += (old_mean - mean) / deviation
        return columns[:, 1:] - columns[:, :1] if task.outputs < len(task.names) else columns


class Remembered(NamedTuple):
    """What a solved head knew. Its centres are clips or frames that it learnt from, so they are learnt from again."""

    scales: HostWeights  # under which the centres lie where they do
    centres: np.ndarray  # one in each row
    answers: np.ndarray  # for each centre and new class or target; NaN where it cannot know

    @classmethod
    def of(cls, source: Source, record: Record, first: HostWeights) -> "Remembered | None":
        """None unless both heads are solved, and see the same features. `first` are the new model's weights."""
        remaining = source.remaining(record)
        scales = {name: each for name, each in source.weights.items() if re.fullmatch(r"params/\w+", name)}
        centres = scales.pop("params/centres", None)
        if centres is None or not remaining or not all(np.array_equal(first.get(n, ()), scales[n]) for n in scales):
            return None
        outputs = solved.likeness(centres.T, centres) @ source.weights["params/head/kernel"]
        earlier = tasks.of(source.record)
        predicted = earlier.activate(outputs + source.weights["params/head/bias"])
        answers = np.full((len(predicted), len(record.classes)), np.nan, np.float32)
        answers[:, list(remaining)] = predicted[:, list(remaining.values())]
        is_kept = np.ones(len(answers), bool)
        if earlier.takes.numbers:
            mean, deviation = scaling(tasks.of(record))
            answers = (answers - mean) / deviation
        elif earlier.takes.several:
            answers = answers.round()
        else:
            is_kept = np.isin(predicted.argmax(1), list(remaining.values()))
            answers = np.eye(len(record.classes), dtype=np.float32)[np.nanargmax(answers, 1)]
        places = np.flatnonzero(is_kept)
        places = places[:: -(-len(places) // solved.MOST_CENTRES) or 1]
        return cls(scales, centres.T[places], answers[places])


def seen_before(init: Run | None) -> list[SplitRow]:
    """What the runs before this one were trained on, and the validation clips that chose their checkpoints."""
    if not init:
        return []
    used = ("train", "val") if init.was_chosen_by_validation() else ("train",)
    return [row for row in init.split() if row.split in used] + init.inherited()


def check_held_out(init: Run | None, dataset: Dataset) -> None:
    trained = splits.sides_of(row for row in seen_before(init) if row.split == "train")
    held = [row for row in resume.split_rows(dataset) if row.split != "train"]
    if seen := [row.name for row in held if trained.keys() & splits.ties(row.digest, row.groups)]:
        dataset.leaks.append(
            f"{init} was trained on {counted(len(seen), 'held-out clip')}, or on others of the same file or group "
            f"({some(seen)}). Their score will flatter."
        )
        dataset.warn(dataset.leaks[-1])
    if trained and not held and (dataset.cache.data.val_share or dataset.cache.data.folds):
        dataset.warn(
            f"{init} was trained on the clips that would be held out, or on others of the same file or group, so "
            "they are trained on here too, and there is no score. Add new recordings, or give --data.test_path."
        )
