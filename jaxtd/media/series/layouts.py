"""The layouts of tracks. A new one is a file here with a function like `yolo.read`, and a line in `LAYOUTS`."""

from collections.abc import Callable
from typing import NamedTuple

from jaxtd.media.series import hdf5, table_layouts, yolo
from jaxtd.media.series.record import Recorded
from jaxtd.media.series.table import TracksFile

HDF5 = frozenset([".h5", ".hdf5"])
TEXT = frozenset([".csv", ".tsv", ".txt"])


class Layout(NamedTuple):
    title: str  # as the help and the methods name such files
    read: Callable[[TracksFile], Recorded | None]  # None if the file has another layout
    suffixes: frozenset[str] = TEXT  # Without any, it is asked about every path.


# The first that knows a file reads it. The last takes any table, so a new one goes first.
LAYOUTS = [
    Layout("YOLO's files for each frame", yolo.read, frozenset()),
    Layout("SLEAP's analysis HDF5", hdf5.read_sleap, HDF5),
    Layout("DeepLabCut's HDF5", hdf5.read_deeplabcut, HDF5),
    Layout("tables with a row for each keypoint", table_layouts.row_for_each_keypoint),
    Layout("tables with a row for each animal", table_layouts.row_for_each_animal),
    Layout("tables with a row for each frame", table_layouts.row_for_each_frame),
]
