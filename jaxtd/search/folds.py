"""Folds that do not leak: by the groups that the data gives, or else with clips that look alike kept together."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxtd.annotations.clips import Clip, without_test
from jaxtd.data import splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset, balanced_by
from jaxtd.data.examples import Example
from jaxtd.errors import counted, some
from jaxtd.runtime import host

CLUSTERS, THUMBNAIL, FRAMES = 12, (16, 12), 9
MOST_CLUSTERED = 3000  # Clustering takes memory by the square, so the others join their nearest.
MOST_OF_A_CLASS = 0.9  # in one cluster. More means that the class is a place, and could not be learnt without it


@dataclass(frozen=True)
class Sides:
    """Picks a fold's clips from a listing, for `dataset.load`."""

    by_name: Mapping[str, str]

    def __call__(self, clips: list[Clip]) -> list[Clip]:
        own = [clip for clip in without_test(clips) if clip.media.name in self.by_name]
        return [clip._replace(split=self.by_name[clip.media.name]) for clip in own]


@dataclass(frozen=True)
class Folds:
    """By the clips' names."""

    fold_of: dict[str, int]
    group_of: dict[str, int]
    half: dict[str, bool]  # whether it is trained on in the learning curve's run on half of the data
    basis: str  # in words

    @property
    def count(self) -> int:
        return len(set(self.fold_of.values()))

    def sides(self, fold: int, halved: bool = False) -> Sides:
        used = {name: own for name, own in self.fold_of.items() if own == fold or self.half[name] or not halved}
        return Sides({name: "test" if own == fold else "train" for name, own in used.items()})


def draw(dataset: Dataset, wanted: int) -> Folds:
    """There are fewer than `wanted` if the groups are fewer, and just one if some fold could learn only one class."""
    examples, data = dataset.examples(), dataset.cache.data
    clips, digests = [example.clip for example in examples], [example.info.digest for example in examples]
    labels = [clip.label for clip in balanced_by(clips, dataset.task.config)]
    groups = splits.groups(clips, digests, data.group_pattern)
    basis = f"the data's {counted(len(set(groups)), 'group')} are kept apart"
    files = splits.groups([clip._replace(group=None) for clip in clips], digests, None)
    named = sum(bool(splits.named_groups(clip, data.group_pattern)) for clip in clips)
    if len(set(groups)) == 1 or named < len(clips) / 2:
        groups, basis = groups if len(set(groups)) > 1 else files, "each file is kept whole"
        if not data.tracks and len(set(groups)) > CLUSTERS:
            classes = labels if examples[0].target.ndim == 0 else []
            groups = look_alikes(_thumbnails(examples, dataset.cache), groups, classes)
            basis = f"clips that look alike are kept together, in {counted(len(set(groups)), 'group')}"
    count = min(wanted, len(set(groups)))
    basis = basis if count > 1 else "there is one recording"
    parts = np.unique(
        splits.stratified_parts(labels, groups, [1 / count] * count, data.split_seed), return_inverse=True
    )[1]
    # Half of each fold's files, so that every fold's training shrinks alike.
    units = groups if len(set(groups)) >= 4 * count and not basis.startswith("clips") else files
    halves = splits.stratified_parts([f"{part} {label}" for part, label in zip(parts, labels)], units, [0.5, 0.5], 1)
    names = [clip.media.name for clip in clips]
    for part in range(count if count > 1 and examples[0].target.ndim == 0 else 0):
        if len(left := {label for label, own in zip(labels, parts) if own != part}) < 2:
            basis = f"all clips of {some(sorted(set(labels) - left))} belong together, as one group or file"
            parts = np.zeros_like(parts)
            break
    return Folds(dict(zip(names, parts.tolist())), dict(zip(names, groups)), dict(zip(names, map(bool, halves))), basis)


def look_alikes(thumbnails: Float[np.ndarray, "clips size"], ties: Sequence[int], classes: Sequence[str]) -> list[int]:
    """Each clip's cluster, by Ward's linkage. Clips with the same tie share one."""
    from scipy.cluster import hierarchy, vq

    unit_of = np.unique(ties, return_inverse=True)[1]
    units = np.zeros((unit_of.max() + 1, thumbnails.shape[1]))
    np.add.at(units, unit_of, thumbnails / np.bincount(unit_of)[unit_of, None])
    sample = units[:: -(-len(units) // MOST_CLUSTERED)]
    tree, nearest = hierarchy.ward(sample), vq.vq(units, sample)[0]
    names, found = np.array(classes or [""] * len(ties)), np.zeros(len(ties), int)
    is_open, count = np.ones(len(ties), bool), CLUSTERS
    while is_open.any():
        finer = hierarchy.fcluster(tree, count, "maxclust")[nearest][unit_of] if count < len(sample) else unit_of
        found[is_open] = found.max() + 1 + finer[is_open]
        # Only a cluster that holds nearly all of a class is cut finer.
        sizes = {name: np.bincount(found[names == name]) for name in set(names)}
        whole = [own.argmax() for own in sizes.values() if own.max() > max(MOST_OF_A_CLASS * own.sum(), 1)]
        is_open, count = np.isin(found, whole) & (count < len(sample)), 2 * count
    return found.tolist()


def _thumbnails(examples: Sequence[Example], cache: FrameCache) -> np.ndarray:
    """Of each clip's median frame, which shows the scene without what moves in it."""

    def of(example: Example) -> np.ndarray:
        numbers = np.unique(np.linspace(0, example.info.kept - 1, FRAMES).astype(int))
        pictures = cache.transform.picture(cache.inputs(example.clip.media, example.info, numbers))
        small = [Image.fromarray(each).convert("F").resize(THUMBNAIL, Image.Resampling.BOX) for each in pictures]
        return np.median(np.stack([np.asarray(each) for each in small]), 0).ravel()

    with ThreadPoolExecutor(host.cores()) as pool:
        return np.stack(list(pool.map(of, examples)))
