"""Tracks and sensors: files with a row of numbers for each frame. They are read a block at a time."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from jaxtd.errors import BadClip, counted
from jaxtd.media import files
from jaxtd.media.series import hdf5, text
from jaxtd.media.timeline import Source, Timeline

HDF5, TEXT = frozenset([".h5", ".hdf5"]), frozenset([".csv", ".tsv", ".txt"])
SUFFIXES = HDF5 | TEXT


@dataclass(frozen=True, slots=True)
class Series:
    path: str

    @property
    def name(self) -> str:
        return self.path

    def source(self) -> Source:
        return Source((self.path,))

    def stamp(self) -> str:
        return files.stamp(self.path, self.name)

    def digest(self) -> str:
        return files.digest(self.path, self.name)

    def timeline(self) -> Timeline:
        return _timeline(self.path, self.stamp())

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        passed, done = 0, 0
        for block in (hdf5 if files.suffix(self.path) in HDF5 else text).blocks(self.path):
            after = int(wanted.keys.searchsorted(passed + len(block)))
            yield from block[wanted.keys[done:after] - passed].astype(np.float32)
            passed, done = passed + len(block), after
            if done == len(wanted.keys):
                return
        raise BadClip(self.name, f"it has shrunk to {counted(passed, 'frame')}")


@files.once
def _timeline(path: str, stamp: object) -> Timeline:
    timeline = (hdf5 if files.suffix(path) in HDF5 else text).timeline(path)
    if not len(timeline.keys):
        raise BadClip(path, "empty: it has no frames")
    if not timeline.channels:
        raise BadClip(path, "it has no columns of numbers, so it holds no tracks")
    if len(set(timeline.channels)) < len(timeline.channels):
        raise BadClip(path, "two of its channels have the same name; rename one")
    return timeline
