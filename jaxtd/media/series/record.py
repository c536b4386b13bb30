"""The one record that every layout of tracks and sensors is read into."""

import itertools
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

MOST_FRAMES = 100_000_000
MOST_CHANNELS = 4096
VALUES_AT_ONCE = 1 << 19


class Values:
    """A file's numbers, parsed once. Those of a long file wait on disk, so that memory does not grow with it."""

    def __init__(self, blocks: Iterable[Float[np.ndarray, "rows columns"]]) -> None:
        blocks = (np.ascontiguousarray(block, np.float32) for block in blocks)
        first: list[np.ndarray] = []
        while sum(block.size for block in first) <= VALUES_AT_ONCE and (block := next(blocks, None)) is not None:
            first.append(block)
        self._held = np.concatenate(first or [np.zeros((0, 1), np.float32)])
        self.rows, self.columns = self._held.shape
        self._file = None
        if self._held.size > VALUES_AT_ONCE:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.writelines(block.data for block in itertools.chain(first, blocks))
            self._file.flush()
            self._held = self._held[:0].copy()
            self.rows = self._file.tell() // (4 * self.columns)

    @property
    def nbytes(self) -> int:
        return 4 * self.rows * self.columns

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def take(self, rows: Int[np.ndarray, " rows"], columns: Sequence[int]) -> Float[np.ndarray, "rows columns"]:
        taken = np.empty((len(rows), len(columns)), np.float32)
        for first in range(0, len(rows), step := VALUES_AT_ONCE // self.columns + 1):
            # A new map for each block gives back the pages of the last.
            whole = np.memmap(self._file, np.float32, "r", 0, (self.rows, self.columns)) if self._file else self._held
            taken[first : first + step] = whole.take(rows[first : first + step], 0).take(columns, 1)
        return taken


class Keypoint(NamedTuple):
    """Which columns of the values hold it."""

    name: str
    x: int
    y: int
    z: int | None = None
    likelihood: int | None = None


class Track(NamedTuple):
    """Poses of one animal, with at most one row for a frame. Several tracks may be of the same animal."""

    animal: str
    keypoints: Sequence[Keypoint]
    rows: Int[np.ndarray, " poses"]  # of the values, in the order of their frames


class Clock(NamedTuple):
    times: Float[np.ndarray, " frames"]  # seconds from frame 0
    origin: float  # what the file's own clock shows there, in seconds
    column: int


class Recorded(NamedTuple):
    values: Values
    frames: Int[np.ndarray, " rows"]  # the frame of each row of the values. A frame without a row is missing
    tracks: Sequence[Track] = ()
    # These two are only for a table with one row for a frame.
    sensors: Mapping[str, int] = {}  # the columns that are readings, and of no keypoint
    written: Mapping[str, int] = {}  # all columns of numbers, under the file's own names
    clock: Clock | None = None
    length: int = 0  # frames, if the file says that there are more than its rows reach
    notes: Sequence[str] = ()
