"""DeepLabCut's HDF5, which pandas writes, and SLEAP's analysis HDF5."""

import contextlib
import io
import json
import pickle
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media.series import naming
from jaxtd.media.series.record import MOST_CHANNELS, MOST_FRAMES, VALUES_AT_ONCE, Keypoint, Recorded, Track, Values
from jaxtd.media.series.table import TracksFile

if TYPE_CHECKING:
    import h5py

_AXES = ("frame", "track", "node", "xy")
_MOST_SLEAP_VALUES = 10**10  # Its array has a place for every track in every frame.


def read_sleap(file: TracksFile) -> Recorded | None:
    """From File > Export Analysis HDF5."""
    with _opened(file.path) as opened:
        return _of_sleap(file.path, opened) if "node_names" in opened else None


def read_deeplabcut(file: TracksFile) -> Recorded:
    """With one animal or several, in two dimensions or three."""
    with _opened(file.path) as opened:
        return _of_pandas(file.path, next(iter(opened.values())))


@contextlib.contextmanager
def _opened(path: str) -> Iterator["h5py.File"]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            yield file
    except BadClip:
        raise
    except Exception as error:  # HDF5 and pickle raise many kinds
        raise BadClip(
            path,
            f"not DeepLabCut's HDF5 or SLEAP's analysis HDF5 ({error!r:.100}); export it as one of those, or as CSV",
        ) from None


def _check_size(path: str, frames: int, channels: int) -> None:
    if frames > MOST_FRAMES or channels > MOST_CHANNELS:
        raise BadClip(path, f"it is past the limit of {MOST_FRAMES:,} frames or {MOST_CHANNELS:,} channels")


def _slices(frames: int, width: int) -> Iterator[slice]:
    step = max(VALUES_AT_ONCE // width, 256)
    return (slice(first, first + step) for first in range(0, frames, step))


def _texts(names: "h5py.Dataset") -> list[str]:
    return [name.decode() for name in names[:MOST_CHANNELS]]


def _of_sleap(path: str, file: "h5py.File") -> Recorded:
    """It gets a row for each animal that was seen in a frame."""
    tracks = file["tracks"]
    scores = file.get("point_scores")
    nodes = _texts(file["node_names"])
    animals = _texts(file["track_names"]) if len(file["track_names"]) else ["track_0"]
    # SLEAP puts time last, for MATLAB, unless the file says otherwise.
    usual = ("track", "xy", "node", "frame") if file.attrs.get("transpose", True) else ("frame", "node", "xy", "track")
    axes = json.loads(tracks.attrs["dims"]) if "dims" in tracks.attrs else usual
    length, *shape = (tracks.shape[axes.index(axis)] for axis in _AXES)
    if shape != [len(animals), len(nodes), 2]:
        raise ValueError(f"its tracks have the shape {tracks.shape}")
    _check_size(path, length, 3 * len(nodes))
    if tracks.size > _MOST_SLEAP_VALUES:
        raise BadClip(path, f"it has {len(animals):,} tracks, too many for its length; export it from SLEAP as CSV")

    def in_order(array: "h5py.Dataset", frames: slice) -> np.ndarray:
        own = [axis for axis in axes if axis in _AXES[: array.ndim]]
        part = array[tuple(frames if axis == "frame" else slice(None) for axis in own)]
        return part.transpose([own.index(axis) for axis in _AXES[: array.ndim]])

    sightings: list[np.ndarray] = [np.zeros((0, 2), np.int32)]  # the frame and the track of each row

    def blocks() -> Iterator[np.ndarray]:
        for frames in _slices(length, 3 * len(animals) * len(nodes)):
            points = in_order(tracks, frames)
            is_seen = np.isfinite(points).any((2, 3))
            # A point that a person placed has no score.
            likelihood = np.nan_to_num(in_order(scores, frames), nan=1) if scores else np.ones(points.shape[:3])
            sightings.append((np.argwhere(is_seen) + np.array([frames.start, 0])).astype(np.int32))
            yield np.concatenate([points[is_seen], likelihood[is_seen][..., None]], -1).reshape(-1, 3 * len(nodes))

    values = Values(blocks())
    frames, numbers = np.concatenate(sightings).T
    points = [Keypoint(node, 3 * n, 3 * n + 1, likelihood=3 * n + 2) for n, node in enumerate(nodes)]
    each = [Track(animal, points, np.flatnonzero(numbers == number)) for number, animal in enumerate(animals)]
    return Recorded(values, frames, each, length=length)


def _of_pandas(path: str, group: "h5py.Group") -> Recorded:
    """The first level of the columns' names is the network's, which differs from one analysis to the next."""
    block: Callable[[slice], np.ndarray]
    if "table" in group:
        table = group["table"]
        if table.dtype.names != ("index", "values_block_0"):
            raise ValueError("its columns are of several types")
        columns = [each[1:] for each in _PlainValues(io.BytesIO(table.attrs["values_block_0_kind"])).load()]
        length = len(table)
        index = table.fields("index")
        block = table.fields("values_block_0").__getitem__
    else:
        if group.attrs["nblocks"] != 1:
            raise ValueError("its columns are of several types")
        levels = [
            np.array(_texts(group[f"block0_items_level{n}"]))[group[f"block0_items_label{n}"][:MOST_CHANNELS]].tolist()
            for n in range(1, group.attrs["block0_items_nlevels"])
        ]
        columns = list(zip(*levels))
        length = len(group["block0_values"])
        index = group.get("axis1")
        block = group["block0_values"].__getitem__
    _check_size(path, length, len(columns))
    # Frames that were labelled by hand have their pictures' names in place of numbers.
    frames = index[:] if index is not None and index.dtype.kind in "iu" else np.arange(length)
    if len(wrong := np.flatnonzero(np.diff(frames, prepend=-1) <= 0)):
        raise BadClip(path, f"its frames do not rise from 0: row {wrong[0] + 1} is frame {frames[wrong[0]]}; sort it")
    written = naming.distinct(path, enumerate(naming.of_levels(columns)))
    animals, sensors = naming.by_animal(written)
    values = Values(map(block, _slices(length, len(columns))))
    rows = np.arange(length)
    return Recorded(values, frames, [Track(name, points, rows) for name, points in animals.items()], sensors, written)


class _PlainValues(pickle.Unpickler):
    """pandas pickles the columns' names. Only lists, tuples and text are taken, so no code can run."""

    def find_class(self, module: str, name: str) -> type:
        raise pickle.UnpicklingError(f"its columns' names hold {module}.{name}")
