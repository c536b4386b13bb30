"""Folds of the training clips that do not leak. They depend on the clips, and not on a list's order or on a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from jaxtd.annotations.targets import one_hot
from jaxtd.data import scenes, splits
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example, rows
from jaxtd.errors import counted, some


@dataclass(frozen=True)
class Folds:
    """In the order of the training clips."""

    fold_of: Int[np.ndarray, " clips"]
    group_of: Int[np.ndarray, " clips"]
    basis: str  # in words

    @property
    def count(self) -> int:
        return int(self.fold_of.max()) + 1

    def within(self, fold: int, examples: Sequence[Example]) -> list[Example]:
        return [example for example, own in zip(examples, self.fold_of) if own == fold]

    def without(self, fold: int, examples: Sequence[Example]) -> list[Example]:
        return [example for example, own in zip(examples, self.fold_of) if own != fold]


def by_content(examples: Sequence[Example]) -> np.ndarray:
    """The clips' places, in an order that neither their names nor their rows decide."""
    return np.array(sorted(range(len(examples)), key=lambda n: (examples[n].info.digest, examples[n].stored_label())))


def draw(dataset: Dataset, wanted: int) -> Folds:
    """There are fewer than `wanted` if the groups are fewer, and just one if some fold could learn only one class."""
    order = by_content(dataset.splits["train"])
    examples = [dataset.splits["train"][place] for place in order]
    config = dataset.cache.config
    labels = [clip.label for clip in splits.balanced_by([example.clip for example in examples], config)]
    groups, basis = _groups(examples, dataset)
    count = min(wanted, len(set(groups)))
    dealt = splits.stratified_parts(labels, groups, [1 / count] * count, config.data.split_seed)
    parts = np.unique(dealt, return_inverse=True)[1]
    if not parts.any():
        basis = "there is one recording"
    elif not dataset.task.takes.numbers and (alone := _only_in_one(examples, parts, dataset.task.names)):
        basis = f"all that is labelled {some(alone)} is in one clip, file or group"
        parts = np.zeros_like(parts)
    back = np.argsort(order)
    return Folds(parts[back], np.array(groups)[back], basis)


def _only_in_one(examples: Sequence[Example], parts: np.ndarray, names: Sequence[str]) -> list[str]:
    """The labels of a part without which no label is both present and absent. A model would learn nothing there."""
    targets = [one_hot(rows([example]), len(names)) for example in examples]
    has = np.array([(each == 1).any(0) for each in targets])
    lacks = np.array([(each == 0).any(0) for each in targets])
    for part in range(parts.max() + 1):
        left = has[parts != part].any(0)
        if not (left & lacks[parts != part].any(0)).any():
            return [name for name, is_lost in zip(names, has[parts == part].any(0) & ~left) if is_lost]
    return []


def by_scenery(dataset: Dataset, drawn: Folds) -> Folds | None:
    """A stricter test of folds whose groups were only guessed from the clips' looks. None if there is no such."""
    examples = dataset.splits["train"]
    usable = [(example.clip, example.info) for example in examples]
    data = dataset.cache.data
    are_guessed = splits.are_unnamed([clip for clip, _ in usable], data)
    if not are_guessed or examples[0].frames or drawn.count < 2 or len(set(drawn.group_of)) < 2 * drawn.count:
        return None
    kind_of = scenes.kinds(usable, _files(examples), drawn.count, data)
    return Folds(kind_of, kind_of, "whole kinds of scenery are kept apart") if kind_of.any() else None


def _files(examples: Sequence[Example]) -> list[int]:
    return splits.groups_of([(example.clip._replace(group=None), example.info) for example in examples], None)


def _groups(examples: Sequence[Example], dataset: Dataset) -> tuple[list[int], str]:
    config = dataset.cache.config
    usable = [(example.clip._replace(split=None), example.info) for example in examples]
    clips = [clip for clip, _ in usable]
    files = _files(examples)
    groups = splits.with_scenes(splits.groups_of(usable, config.data.group_pattern), usable, config)
    if len(set(groups)) in (1, len(set(files))):
        return files, "each file is kept whole"
    count = counted(len(set(groups)), "group")
    if splits.are_unnamed(clips, config.data):
        return groups, f"{dataset.task.metric.noun}s that look alike are kept together, in {count}"
    return groups, f"the data's {count} are kept apart"
