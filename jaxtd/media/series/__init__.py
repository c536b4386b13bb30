"""Tracks and sensors: files with a row of numbers for each frame.

Each layout in `layouts.py` is an adapter into the one record of `record.py`, which `channels.py` makes into frames.
Text is read by `header`, `kinds`, `rows` and `table` in turn. `table_layouts` then finds the animals, and `clocks` the
time of each row.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.series import layouts, yolo
from jaxtd.media.series.channels import Channels
from jaxtd.media.series.layouts import HDF5, TEXT
from jaxtd.media.series.table import TracksFile
from jaxtd.media.timeline import Source, Timeline

__all__ = ["HDF5", "SUFFIXES", "TEXT", "UNREAD", "Series"]
SUFFIXES = frozenset(suffix for layout in layouts.LAYOUTS for suffix in layout.suffixes)
UNREAD = {
    ".slp": "it is a project of SLEAP; there, choose File > Export Analysis HDF5, and give that file",
    **dict.fromkeys((".xlsx", ".parquet", ".nwb", ".mat"), "tracks are not read from such a file; save it as CSV"),
}


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    asked: tuple[str, ...] = ()  # a run's channels, which may be columns that are otherwise read as something else

    def source(self) -> Source:
        return Source(tuple(yolo.frame_files(self.name).values()) or (self.name,))

    def stamp(self) -> str:
        # YOLO writes all of a recording's files anew, so the last stands for them.
        return files.stamp(next(reversed(yolo.frame_files(self.name).values()), self.name), self.name)

    def digest(self) -> str:
        paths = self.source().paths
        return "".join(files.digest(path, self.name) for path in paths[:: len(paths) // 4 + 1])

    def timeline(self) -> Timeline:
        return _timeline(self, self.stamp())

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        channels = _channels(self.name, self.stamp())
        if len(wanted.keys) and wanted.keys[-1] >= channels.length:
            raise BadClip(self.name, "it has shrunk while it was being read")
        yield from channels.frames(wanted)


@files.once
def _timeline(series: Series, stamp: object) -> Timeline:
    return _channels(series.name, stamp).timeline(series.asked)


def _channels(path: str, stamp: object) -> Channels:
    if isinstance(channels := _remembered(path, stamp), str):
        raise BadClip(path, channels)
    return channels


def _read(path: str, stamp: object) -> Channels | str:
    """Or its fault, since a list may ask for each of a bad file's thousands of spans."""
    if advice := UNREAD.get(files.suffix(path)):
        return advice
    file = TracksFile(path)
    suited = (layout for layout in layouts.LAYOUTS if not layout.suffixes or files.suffix(path) in layout.suffixes)
    try:
        read = (Channels(path, recorded, layout.title) for layout in suited if (recorded := layout.read(file)))
        return next(read, "it has none of the layouts of tracks that `jaxtd train --help-all` lists")
    except BadClip as error:
        if isinstance(error.__cause__, OSError):
            raise
        return error.reason


# A command goes through its files several times.
_remembered = files.once(_read, lambda channels: 1 / 1024 if isinstance(channels, str) else channels.share_of_room)
