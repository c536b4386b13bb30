"""The poses that Ultralytics' YOLO saves as text: a file for each frame, with a line for each animal.

The files are named VIDEO_1.txt and so on, and the path of the recording is their folder with VIDEO. A line has the
class, the box, each keypoint's x, y and perhaps confidence, and then perhaps the box's confidence and the track.
"""

import contextlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import files
from jaxtd.media.series.record import MOST_CHANNELS, Keypoint, Recorded, Track, Values
from jaxtd.media.series.table import TracksFile

_FRAME = re.compile(r"(.+)_([1-9]\d{0,8})\.txt")
_BOX = 5  # cells, with the class
_LINE = re.compile(r"\d+( [01](\.\d+)?| \d(\.\d+)?e-\d+){4}( -?[\d.]+(e-\d+)?){4,}\s*")
_FILES_AT_ONCE = 4096


def parted(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The recordings that some of a folder's files make up, and its other files."""
    numbered = defaultdict(list)
    for path in paths:
        if parts := _FRAME.fullmatch(path):
            numbered[parts[1]].append(path)
    recordings = [name for name, own in numbered.items() if len(own) > 1 and _is_a_frame(own[0])]
    taken = {path for name in recordings for path in numbered[name]}
    return recordings, [path for path in paths if path not in taken]


def frame_files(path: str) -> dict[int, str]:
    """By their frames, from 0. Empty unless `path` is such a recording."""
    with contextlib.suppress(OSError, ValueError):
        if not os.path.lexists(path):
            folder, name = os.path.split(os.path.abspath(path))
            return _in_folder(folder).get(name, {})
    return {}


@files.once_for_a_folder
def _in_folder(folder: str) -> dict[str, dict[int, str]]:
    paths = [entry.path for entry in files.visible(folder)]
    frames: dict[str, dict[int, str]] = {os.path.basename(name): {} for name in parted(paths)[0]}
    for path in paths:
        if (parts := _FRAME.fullmatch(os.path.basename(path))) and parts[1] in frames:
            frames[parts[1]][int(parts[2]) - 1] = path
    return {name: dict(sorted(own.items())) for name, own in frames.items()}


def _is_a_frame(path: str) -> bool:
    with contextlib.suppress(OSError, BadClip):
        files.stamp(path, path)
        with open(path, errors="replace") as file:
            lines = file.read(1 << 16).splitlines()
        classes = {line.partition(" ")[0] for line in lines}  # In a table, this cell might count the rows.
        return len(lines) < 100 and len(classes) < 5 and "." in lines[0] and all(map(_LINE.fullmatch, lines[:3]))
    return False


def read(recording: TracksFile) -> Recorded | None:
    """The poses that Ultralytics saves as text. Name their folder with the video's name."""
    path = recording.path
    if not (numbered := list(frame_files(path).items())):
        return None
    frames: list[int] = []
    ranks: list[int] = []  # of each line in its file
    with files.reading(path):
        first = _lines(numbered[0][1])
        sample = np.concatenate([_table(_lines(file), len(first[0].split()) + 1) for _, file in numbered[:200]])
        points, width = _keypoints(sample)
        if width > MOST_CHANNELS:
            raise BadClip(path, f"it is past the limit of {MOST_CHANNELS:,} channels")

        def blocks() -> Iterator[np.ndarray]:
            for start in range(0, len(numbered), _FILES_AT_ONCE):
                lines = []
                for frame, file in numbered[start : start + _FILES_AT_ONCE]:
                    own = _lines(file)
                    frames.extend([frame] * len(own))
                    ranks.extend(range(len(own)))
                    lines += own
                yield _table(lines, width + 1)

        try:
            values = Values(blocks())
        except ValueError as error:
            raise BadClip(path, f"its files do not all hold poses as YOLO saves them: {error}") from None
    tracks = values.take(np.arange(len(frames)), [width])[:, 0]
    # An animal that was found but not tracked is numbered anew in each frame.
    names = np.where(np.isnan(tracks), -1 - np.array(ranks), tracks).astype(int)
    each = [
        Track(f"track_{name}" if name >= 0 else f"untracked_{-1 - name}", points, np.flatnonzero(names == name))
        for name in dict.fromkeys(names.tolist())
    ]
    return Recorded(values, np.array(frames), each)


def _lines(path: str) -> list[str]:
    with open(path, errors="replace") as file:
        return [line for line in file if line.strip()]


def _table(lines: list[str], width: int) -> np.ndarray:
    """With NaN after a line's last cell."""
    import pandas as pd

    text = io.StringIO("".join(f"{line.strip()}\n" for line in lines))
    return pd.read_csv(text, sep=" ", names=range(width), dtype=np.float32, index_col=False).to_numpy()


def _keypoints(sample: np.ndarray) -> tuple[list[Keypoint], int]:
    """Also the column of the track. Of two or three cells for a keypoint, it is what puts them in their boxes."""
    cells = int(np.isfinite(sample).sum(1).max())
    last = sample[np.isfinite(sample[:, cells - 1]), cells - 1]
    cells -= bool((last >= 1).all() and (last % 1 == 0).all())

    def in_boxes(step: int) -> float:
        count, rest = divmod(cells - _BOX, step)
        points = sample[:, _BOX : _BOX + count * step].reshape(len(sample), count, step)[..., :2]
        is_inside = (np.abs(points - sample[:, None, 1:3]) <= sample[:, None, 3:5]) | (points == 0)
        return float(is_inside.all(-1).mean()) if count and rest < 2 else -1

    step = max((3, 2), key=in_boxes)
    firsts = range(_BOX, cells - step + 1, step)
    return [Keypoint(str(n), at, at + 1, None, at + 2 if step == 3 else None) for n, at in enumerate(firsts)], cells
