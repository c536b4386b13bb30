"""From the record to what the rest of jaxtd takes: a row of named channels for each frame."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import keypoints
from jaxtd.media.series import continuing, naming
from jaxtd.media.series.record import MOST_CHANNELS, MOST_FRAMES, Recorded
from jaxtd.media.timeline import Note, Timeline

_MOST_ABSENT = 10_000_000  # frames without a row
_MEMORY = 256 << 20
_DISK = 1 << 30
_OPEN_FILES = 128
_BYTES_OF_NAMES = 8192
_BYTES_A_ROW = 32  # for its number, frame and time


class _Source(NamedTuple):
    """Rows of the values, and which of their columns each channel takes."""

    rows: np.ndarray
    frames: np.ndarray
    columns: Mapping[str, int]


class Channels:
    def __init__(self, path: str, recorded: Recorded, layout: str) -> None:
        if not len(recorded.frames):
            raise BadClip(path, "empty: it has no frames")
        self._recorded = recorded
        self._layout = layout
        self.length = max(int(recorded.frames.max()) + 1, recorded.length)
        if self.length > min(MOST_FRAMES, len(recorded.frames) + _MOST_ABSENT):
            raise BadClip(
                path,
                f"its frames are numbered up to {self.length - 1:,}, past the limit of {MOST_FRAMES:,} frames or "
                f"{_MOST_ABSENT:,} without a row; number them from the recording's start",
            )
        self._first = int(recorded.frames.min())
        self._row_step = 0 if recorded.length else _row_step(recorded.frames)
        self._sources = [*self._of_tracks(), self._of_all_rows(recorded.sensors)]
        self.names = tuple(dict.fromkeys(name for source in self._sources for name in source.columns))
        if not self.names:
            raise BadClip(path, "it has no columns of numbers, so it holds no tracks")
        if len(self.names) > MOST_CHANNELS:
            raise BadClip(path, f"it is past the limit of {MOST_CHANNELS:,} channels")

    @property
    def share_of_room(self) -> float:
        """Of the memory, the temporary disk and the open files that all which are remembered may take."""
        values = self._recorded.values
        on_disk = max(values.nbytes / _DISK, 1 / _OPEN_FILES) if values.is_on_disk else 0
        of_rows = _BYTES_A_ROW * max(self.length, values.rows)
        return on_disk + (_BYTES_OF_NAMES + of_rows + (0 if on_disk else values.nbytes)) / _MEMORY

    def timeline(self, asked: Sequence[str] = ()) -> Timeline:
        """If the channels that are `asked` for are columns under the file's own names, it has just those."""
        recorded = self._recorded
        clock = recorded.clock
        written = self._as_written(asked)
        if clock and clock.column in written.values():
            clock = None
        return Timeline(
            np.arange(self.length),
            clock.times if clock else None,
            notes=() if written else tuple(map(Note, recorded.notes)),
            channels=tuple(written) or self.names,
            origin=clock.origin if clock else 0.0,
            first_key=self._first,
            row_step=self._row_step,
            layout=self._layout,
        )

    def frames(self, wanted: Timeline) -> Iterator[np.ndarray]:
        written = self._as_written(wanted.channels)
        names = tuple(written) or self.names
        sources = [self._of_all_rows(written)] if written else self._sources
        place_of = {name: place for place, name in enumerate(names)}

        def rows_at(frames: np.ndarray) -> np.ndarray:
            block = np.full((len(frames), len(names)), np.nan, np.float32)
            for source in (source for source in sources if source.columns and len(source.rows)):
                at = source.frames.searchsorted(frames).clip(max=len(source.frames) - 1)
                has_row = source.frames[at] == frames
                values = self._recorded.values.take(source.rows[at[has_row]], list(source.columns.values()))
                places = [place_of[name] for name in source.columns]
                block[(slice(None), places) if has_row.all() else np.ix_(has_row, places)] = values
            return block if written else keypoints.without_placeholders(block, names)

        return wanted.rows(rows_at)

    def _as_written(self, asked: Sequence[str]) -> dict[str, int]:
        written = self._recorded.written
        if set(asked) <= set(self.names):
            return {}
        columns = {str(place): place for place in written.values()}
        columns |= {keypoints.spelt(name): place for name, place in written.items()} | dict(written)
        return {name: columns[name] for name in asked} if set(asked) <= columns.keys() else {}

    def _of_all_rows(self, columns: Mapping[str, int]) -> _Source:
        frames = self._recorded.frames
        return _Source(np.arange(len(frames) if columns else 0), frames, columns)

    def _of_tracks(self) -> Iterator[_Source]:
        frames = self._recorded.frames
        tracks = continuing.joined(self._recorded)
        # A lone animal needs no name, so that any tool's files match.
        is_alone = len({track.animal for track in tracks}) == 1
        for track in tracks:
            prefix = "" if is_alone or not track.animal else f"{track.animal}."
            columns = {
                f"{prefix}{naming.undotted(point.name)}.{part}": column
                for point in track.keypoints
                for part, column in zip(keypoints.PARTS, point[1:])
                if column is not None
            }
            has_all_rows = len(track.rows) == len(frames) and bool((frames[:-1] < frames[1:]).all())
            yield _Source(track.rows, frames if has_all_rows else frames[track.rows], columns)


def _row_step(frames: np.ndarray) -> int:
    """To save time, people track every second or fifth frame. It is 0 if no frame between the rows is absent."""
    steps = np.diff(np.sort(frames))
    return int(np.median(steps[steps > 0])) if (steps > 1).any() else 0
