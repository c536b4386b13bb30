"""From the readings of tracks to their kept frames, and to the faults of those."""

import functools
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxtd.media import focal, keypoints
from jaxtd.media.faults import Fault
from jaxtd.media.keypoints import LIKELY, Keypoints
from jaxtd.transforms.signals.base import FINITE, Values

NO_READING = (-999, -9999)  # as loggers write it
Rows = Float[np.ndarray, "readings channels"]


@dataclass(frozen=True)
class ReadingRules:
    """What holds for all clips of a run."""

    channels: tuple[str, ...]
    points: Keypoints | None  # None for sensors
    pool: int
    has_marks: bool  # of NO_READING
    per_animal: bool

    def is_known(self, rows: Values) -> Values:
        """A keypoint is known if it has all its coordinates, and is likely."""
        is_finite = abs(rows) < FINITE
        if not self.points:
            return is_finite
        x, y, z, likelihood = self._parts
        is_likely = (rows[..., likelihood] >= LIKELY) | ~is_finite[..., likelihood] | (likelihood == x)
        is_seen = is_finite[..., x] & is_finite[..., y] & is_finite[..., z] & is_likely
        return is_finite & is_seen[..., self._point_of]

    def known(self, rows: Rows) -> Rows:
        """With NaN for whatever is missing, if they begin a clip."""
        rows, is_known = ReadingKeeper(self).judged(rows)
        return np.where(is_known, rows, np.float32(np.nan))

    @functools.cached_property
    def watched(self) -> Float[np.ndarray, "channels animals"]:
        """1 where a channel shows whether that animal is seen. Sensors count as one animal."""
        names = np.array(
            [keypoints.keypoint_of(name).rpartition(".")[0] if self.points else "" for name in self.channels]
        )
        # A tracker gives a likelihood even where it saw nothing.
        is_reading = np.array([not name.endswith(".likelihood") for name in self.channels])
        if self.per_animal:  # The others may come and go.
            is_reading &= names == focal.SUBJECT
        return ((names[:, None] == np.unique(names[is_reading])) & is_reading[:, None]).astype(np.float32)

    @functools.cached_property
    def _parts(self) -> np.ndarray:
        """A part that the tracker does not give is read from x, which changes nothing."""
        assert self.points
        parts = np.array(self.points[1:])
        return np.where(parts < 0, self.points.x, parts)

    @functools.cached_property
    def _point_of(self) -> np.ndarray:
        point_of = np.zeros(len(self.channels), int)
        point_of[self._parts] = np.arange(self._parts.shape[1])
        return point_of


class ReadingKeeper:
    """For the readings of one clip, in order, and for whole frames at a time."""

    def __init__(self, rules: ReadingRules) -> None:
        self._rules = rules
        self._lowest = np.zeros((1, len(rules.channels)), np.float32)
        self._last_known = np.full(len(rules.channels), np.nan, np.float32)
        self._last_row = np.full((1, len(rules.channels)), np.nan, np.float32)
        self._was_seen = np.zeros(rules.watched.shape[1], bool)

    def __call__(self, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kept frames that they fill, and the faults of those."""
        rows, is_known = self.judged(readings)
        return self.frames(rows, is_known), self.faults(rows, is_known)

    def judged(self, readings: np.ndarray) -> tuple[Rows, np.ndarray]:
        """As rows, and which of their values are known."""
        rows = self._unmarked(readings.reshape(-1, len(self._rules.channels)))
        return rows, self._rules.is_known(rows)

    def frames(self, rows: Rows, is_known: np.ndarray) -> np.ndarray:
        rules = self._rules
        kept = np.empty((len(rows), 2, len(rules.channels)), np.float32)
        kept[:, 1] = np.where(is_known, rows, np.float32(np.nan))
        kept[:, 0] = rows if is_known.all() else self._held(rows, is_known)
        self._last_known = kept[-1, 0].copy()
        return kept.reshape(-1, 2 * rules.pool, len(rules.channels))

    def _unmarked(self, rows: Rows) -> Rows:
        """With NaN for a sensor's -999 or -9999, unless it has yet read half as low a value."""
        if not self._rules.has_marks:
            return rows
        is_marked = (rows == NO_READING[0]) | (rows == NO_READING[1])
        if not is_marked.any():
            self._lowest[:] = np.fmin(self._lowest, np.fmin.reduce(rows))
            return rows
        so_far = np.fmin(self._lowest, np.fmin.accumulate(np.where(is_marked, 0, rows)))
        self._lowest[:] = so_far[-1]
        return np.where(is_marked & (so_far > rows / 2), np.float32(np.nan), rows)

    def _held(self, rows: Rows, is_known: np.ndarray) -> Rows:
        """Each channel's last known value. NumPy is several times as fast with the channels laid end to end."""
        values = np.column_stack([self._last_known, rows.T])
        is_source = np.column_stack([np.ones(len(values), bool), is_known.T]).ravel()
        newest = np.maximum.accumulate(is_source * np.arange(values.size))
        return values.ravel().take(newest).reshape(values.shape)[:, 1:].T

    def faults(self, rows: Rows, is_known: np.ndarray) -> np.ndarray:
        rules = self._rules
        by_frame = (-1, rules.pool, len(rules.channels))
        counts = rules.watched.sum(0)
        known = is_known.reshape(by_frame).any(1) @ rules.watched
        so_far = np.logical_or.accumulate(known > 0) | self._was_seen
        self._was_seen = so_far[-1]
        # A tracker may rightly repeat itself for a still animal, but not with all points in the corner.
        repeats = rows == (0 if rules.points else np.concatenate([self._last_row, rows[:-1]]))
        self._last_row = rows[-1:].copy()
        stuck = (repeats.reshape(by_frame).all(1) @ rules.watched).sum(1)
        # Keypoints are often hidden, and a few still show a pose. Each of a sensor's channels tells something else.
        too_few = counts / 3 if rules.points else (counts - 1) / 2
        faults = np.zeros(len(known), np.uint8)
        # A later one replaces an earlier.
        faults[~so_far.all(1)] = Fault.NO_ANIMAL
        if not rules.points:
            faults[(known < counts).any(1)] = Fault.SOME_MISSING
        faults[(known <= too_few).all(1)] = Fault.MOST_MISSING
        faults[stuck == counts.sum() if rules.points else stuck > counts.sum() / 2] = Fault.STUCK
        faults[~known.any(1)] = Fault.NO_READING
        return faults
