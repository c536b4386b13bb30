"""From the record to what the rest of jaxtd takes: a row of named channels for each frame."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.media import keypoints
from jaxtd.media.series import continuing, naming
from jaxtd.media.series.record import MOST_CHANNELS, MOST_FRAMES, VALUES_AT_ONCE, Recorded
from jaxtd.media.timeline import Timeline

_MOST_ABSENT = 10_000_000  # frames without a row


class _Source(NamedTuple):
    """Rows of the values, and which of their columns each channel takes."""

    rows: np.ndarray
    frames: np.ndarray
    columns: Mapping[str, int]


class Channels:
    def __init__(self, path: str, recorded: Recorded) -> None:
        if not len(recorded.frames):
            raise BadClip(path, "empty: it has no frames")
        self._recorded = recorded
        self._length = max(int(recorded.frames.max()) + 1, recorded.length)
        if self._length > min(MOST_FRAMES, len(recorded.frames) + _MOST_ABSENT):
            raise BadClip(
                path,
                f"its frames are numbered up to {self._length - 1:,}, past the limit of {MOST_FRAMES:,} frames or "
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

    def timeline(self, asked: Sequence[str] = ()) -> Timeline:
        """If the channels that are `asked` for are columns under the file's own names, it has just those."""
        recorded = self._recorded
        clock = recorded.clock
        written = self._as_written(asked)
        if clock and clock.column in written.values():
            clock = None
        return Timeline(
            np.arange(self._length),
            clock.times if clock else None,
            note="" if written else "; ".join(recorded.notes),
            channels=tuple(written) or self.names,
            origin=clock.origin if clock else 0.0,
            first_key=self._first,
            row_step=self._row_step,
        )

    def blocks(self, wanted: Timeline) -> Iterator[np.ndarray]:
        written = self._as_written(wanted.channels)
        names = tuple(written) or self.names
        sources = [self._of_all_rows(written)] if written else self._sources
        place_of = {name: place for place, name in enumerate(names)}
        for first in range(0, len(wanted.keys), step := min(VALUES_AT_ONCE // len(names), 4096)):
            frames = wanted.keys[first : first + step]
            block = np.full((len(frames), len(names)), np.nan, np.float32)
            for source in (source for source in sources if source.columns and len(source.rows)):
                at = source.frames.searchsorted(frames).clip(max=len(source.frames) - 1)
                found = np.flatnonzero(source.frames[at] == frames)
                values = self._recorded.values.take(source.rows[at[found]], list(source.columns.values()))
                block[found[:, None], [place_of[name] for name in source.columns]] = values
            yield block if written else keypoints.without_placeholders(block, names)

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
