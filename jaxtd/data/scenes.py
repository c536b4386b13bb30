"""Which clips look alike. Where the data names no groups, those stay on one side of every split."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxtd.config.schema import Config, DataConfig
from jaxtd.data.cache import entries
from jaxtd.data.cache.index import READING, folder_of
from jaxtd.data.cache.info import Usable
from jaxtd.data.threads import in_parallel
from jaxtd.errors import BadClip
from jaxtd.media.crops import Cropped
from jaxtd.media.timeline import Media

CLUSTERS = 12
FEWEST = 6  # files, for their looks to say which belong together
THUMBNAIL = (16, 12)
LOOKED_AT = (0, 8, 16, 32)  # frames, of which the first that is not blank stands for the clip
TWINS = 0.9  # the correlation of two thumbnails, from which they share a cluster
LEAST_ALIKE = 0.4  # below it, the clips of a cluster are not tied
MOST_CLUSTERED = 3000  # Clustering takes memory by the square, so the others join their nearest.
MOST_OF_A_CLASS = 0.9  # in one cluster. More means that the class is a place, and could not be learnt without it
MOST_RECORDINGS = 0.5  # in one cluster. With more held out, too little is left to judge a network by


def groups(usable: Usable, ties: Sequence[int], classes: Sequence[str], config: Config) -> list[int]:
    """`ties` with look-alikes joined, each group under the number of its first clip.

    The thumbnails come from the files themselves, so that every recipe gets the same split.
    """
    if len(set(ties)) < FEWEST:
        return _by_first(ties)
    # Where the label changes within each recording, a scene says little of it, so a large one may be cut.
    most = MOST_RECORDINGS if config.task.per_frame else MOST_OF_A_CLASS
    fewest = (config.data.folds or 1) + 2
    return _by_first(clusters(_thumbnails(usable, config.data), ties, classes, fewest, most).tolist())


def kinds(usable: Usable, ties: Sequence[int], count: int, data: DataConfig) -> np.ndarray:
    """Each clip's kind of scenery, of only `count`. One scene is far less likely to span two of these."""
    from scipy.cluster import hierarchy, vq

    unit_of, units, sample = _units(_thumbnails(usable, data), ties)
    kind_of = hierarchy.fcluster(hierarchy.ward(sample), count, "maxclust")[vq.vq(units, sample)[0]]
    return np.unique(kind_of[unit_of], return_inverse=True)[1]


def _thumbnails(usable: Usable, data: DataConfig) -> np.ndarray:
    contents = {clip.media.name: info.content for clip, info in usable}
    folder = folder_of(data)
    thumbnails = in_parallel(
        lambda media: _cached(media, contents[media.name], folder, data), [clip.media for clip, _ in usable], chunk=16
    )
    blank = np.zeros(np.prod(THUMBNAIL), np.float32)
    return np.stack([blank if isinstance(each, BadClip) else each for each in thumbnails])


def _units(thumbnails: np.ndarray, ties: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each clip's tie from 0, each tie's mean thumbnail, and as many of those as can be clustered."""
    unit_of = np.unique(ties, return_inverse=True)[1]
    units = np.zeros((unit_of.max() + 1, thumbnails.shape[1]))
    np.add.at(units, unit_of, _normalised(thumbnails))
    units = _normalised(units)
    # Sorted, so that the order of a list's rows does not matter.
    return unit_of, units, units[np.lexsort(units.T)][:: -(-len(units) // MOST_CLUSTERED)]


def _by_first(group_of: Sequence[int]) -> list[int]:
    first: dict[int, int] = {}
    return [first.setdefault(group, place) for place, group in enumerate(group_of)]


def clusters(
    thumbnails: Float[np.ndarray, "clips size"],
    ties: Sequence[int],
    classes: Sequence[str],
    fewest: int = 3,
    most: float = MOST_OF_A_CLASS,
) -> np.ndarray:
    """Each clip's, by Ward's linkage. Clips with the same tie share one. There are at least `fewest`."""
    from scipy.cluster import hierarchy, vq

    unit_of, units, sample = _units(thumbnails, ties)
    tree = hierarchy.ward(sample)
    likeness = sample @ sample.T
    nearest = vq.vq(units, sample)[0]
    is_alike = (units * sample[nearest]).sum(1) >= LEAST_ALIKE

    def cut(count: int, twins: np.ndarray | bool = False) -> np.ndarray:
        if count >= len(sample):
            return unit_of
        cluster_of = hierarchy.fcluster(tree, count, "maxclust")
        # Ward's linkage joins the nearest, however unlike they are.
        parts = _components(((cluster_of[:, None] == cluster_of) & (likeness >= LEAST_ALIKE)) | twins)
        return np.where(is_alike, parts[nearest], len(sample) + np.arange(len(units)))[unit_of]

    count = max(CLUSTERS, fewest)
    group_of = cut(min(count, len(sample) - 1), likeness >= TWINS)
    is_open = _hold_a_class(group_of, classes, most) | (len(set(group_of)) < fewest)
    while is_open.any():
        group_of = np.where(is_open, group_of.max() + 1 + cut(count), group_of)
        is_open = _hold_a_class(group_of, classes, most) & (count < len(sample))
        count *= 2
    return group_of


def _hold_a_class(cluster_of: np.ndarray, classes: Sequence[str], most: float) -> np.ndarray:
    """Which clips lie in a cluster that has over that share of a class, or without classes, of the clips."""
    names = np.array(classes or [""] * len(cluster_of))
    sizes = [np.bincount(cluster_of[names == name]) for name in set(names)]
    return np.isin(cluster_of, [own.argmax() for own in sizes if own.max() > max(most * own.sum(), 1)])


def _components(are_tied: np.ndarray) -> np.ndarray:
    from scipy.sparse import csgraph

    return csgraph.connected_components(are_tied, directed=False)[1]


def _normalised(rows: np.ndarray) -> np.ndarray:
    """So that a product is a correlation. A blank picture becomes zero, and so like none."""
    centred = rows - rows.mean(1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return centred / np.where(lengths > 1e-6 * np.abs(rows).sum(1, keepdims=True), lengths, np.inf)


def _cached(media: Media, content: str, folder: Path | None, data: DataConfig) -> np.ndarray:
    if not (folder and content):
        return _thumbnail(media, data)
    path = entries.entry_path(folder, "thumbnail", READING, content, data.crop)
    with contextlib.suppress(entries.Damaged):
        return entries.read(path, entries.describe(path)["table"], [0]).joined.view(np.float32).copy()
    thumbnail = _thumbnail(media, data)
    with contextlib.suppress(OSError):  # A cache that cannot be written costs only time.
        entries.write(path, [thumbnail], {"features": len(thumbnail)})
    return thumbnail


def _thumbnail(media: Media, data: DataConfig) -> np.ndarray:
    timeline = media.timeline()
    if data.crop and not timeline.is_cropped:
        media = Cropped(media, data.crop)
    positions = np.array([position for position in LOOKED_AT if position < len(timeline.keys)])
    with contextlib.closing(media.frames(dataclasses.replace(timeline.select(positions), raw=timeline.deep))) as frames:
        for frame in frames:
            grey = frame[..., frame.shape[-1] // 2].astype(np.float32)
            grey[~np.isfinite(grey)] = 0
            small = np.asarray(Image.fromarray(grey).resize(THUMBNAIL, Image.Resampling.BOX)).ravel()
            if _normalised(small[None]).any():
                break
    return small
