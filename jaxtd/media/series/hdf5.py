"""DeepLabCut's HDF5, which pandas writes, and SLEAP's analysis HDF5."""

import contextlib
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.timeline import Timeline

if TYPE_CHECKING:
    import h5py

BLOCK = 4096  # frames
MOST_FRAMES, MOST_CHANNELS = 100_000_000, 4096


class _Contents(NamedTuple):
    channels: tuple[str, ...]
    frames: int
    rows: Callable[[slice], np.ndarray]


def timeline(path: str) -> Timeline:
    with _opened(path) as contents:
        return Timeline(np.arange(contents.frames), channels=contents.channels)


def blocks(path: str) -> Iterator[np.ndarray]:
    with _opened(path) as contents:
        for start in range(0, contents.frames, BLOCK):
            rows = contents.rows(slice(start, start + BLOCK))
            yield rows.astype(np.float32).reshape(len(rows), len(contents.channels))


def channel_names(columns: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """From animal, keypoint and coordinate. A lone animal needs no name, so that any tool's files match."""
    is_alone = len({tuple(column[:-2]) for column in columns}) == 1
    return tuple(".".join(column[-2:] if is_alone else column) for column in columns)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[_Contents]:
    import h5py

    files.stamp(path, path)
    try:
        with h5py.File(path, "r") as file:
            contents = _of_sleap(file) if "node_names" in file else _of_pandas(next(iter(file.values())))
            if contents.frames > MOST_FRAMES or len(contents.channels) > MOST_CHANNELS:
                raise BadClip(path, f"it is past the limit of {MOST_FRAMES:,} frames or {MOST_CHANNELS:,} channels")
            yield contents
    except BadClip:
        raise
    except Exception as error:  # HDF5 and pickle raise many kinds
        raise BadClip(
            path,
            f"not DeepLabCut's HDF5 or SLEAP's analysis HDF5 ({error!r:.100}); export it as one of those, or as CSV",
        ) from None


def _texts(names: "h5py.Dataset") -> list[str]:
    return [name.decode() for name in names[:MOST_CHANNELS]]


def _of_sleap(file: "h5py.File") -> _Contents:
    """Its arrays have time last, for MATLAB: `[animals, 2, keypoints, frames]`."""
    tracks, scores, nodes = file["tracks"], file.get("point_scores"), _texts(file["node_names"])
    animals = _texts(file["track_names"]) if len(file["track_names"]) else ["track_0"]
    if tracks.shape[:3] != (len(animals), 2, len(nodes)):
        raise ValueError(f"its tracks have the shape {tracks.shape}")

    def rows(frames: slice) -> np.ndarray:
        points = tracks[..., frames]
        # A point that a person placed has no score.
        likelihood = np.nan_to_num(scores[..., frames], nan=1) if scores else np.ones_like(points[:, 0])
        return np.concatenate([points, likelihood[:, None]], 1).transpose(3, 0, 2, 1)

    columns = [(animal, node, part) for animal in animals for node in nodes for part in ("x", "y", "likelihood")]
    return _Contents(channel_names(columns), tracks.shape[-1], rows)


def _of_pandas(group: "h5py.Group") -> _Contents:
    """The first level of the columns' names is the network's, which differs from one analysis to the next."""
    if "table" in group:
        table = group["table"]
        columns = _PlainValues(io.BytesIO(table.attrs["values_block_0_kind"])).load()
        if table.dtype.names != ("index", "values_block_0"):
            raise ValueError("its columns are of several types")
        return _Contents(
            channel_names([each[1:] for each in columns]), len(table), table.fields("values_block_0").__getitem__
        )
    if group.attrs["nblocks"] != 1:
        raise ValueError("its columns are of several types")
    levels = [
        np.array(_texts(group[f"block0_items_level{n}"]))[group[f"block0_items_label{n}"][:MOST_CHANNELS]].tolist()
        for n in range(1, group.attrs["block0_items_nlevels"])
    ]
    return _Contents(channel_names(list(zip(*levels))), len(group["block0_values"]), group["block0_values"].__getitem__)


class _PlainValues(pickle.Unpickler):
    """pandas pickles the columns' names. Only lists, tuples and text are taken, so no code can run."""

    def find_class(self, module: str, name: str) -> type:
        raise pickle.UnpicklingError(f"its columns' names hold {module}.{name}")
