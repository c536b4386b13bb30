"""Many short arrays of tracks, made ready for the model as one. Alone, each would cost more than its answer.

Only those with nothing to remark on are taken. Any other goes the usual way, which says what is wrong with it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.data.ranges import Tally
from jaxtd.errors import BadClip
from jaxtd.inference.recording import Recording, too_long
from jaxtd.media import keypoints
from jaxtd.media.arrays import Array
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record
from jaxtd.transforms.tracks import Tracks, leading_up

MOST_NUMBERS = 2**15  # of a short array


class Ready(NamedTuple):
    like: Recording  # one that has the same frames and times
    positions: np.ndarray
    kept: np.ndarray


class _Plan(NamedTuple):
    """What holds for all arrays of one shape."""

    like: Recording
    positions: np.ndarray
    readings: np.ndarray  # the rows that fill the frames at those


def small(clip: Media) -> np.ndarray | None:
    """Its values, if it is a short array in memory or in an `.npy` of its own."""
    if not isinstance(clip, Array) or clip.file not in (None, clip.name):
        return None
    try:
        values = clip.load()
    except BadClip:
        return None
    # Anything but an array may be costly to convert, or fail to.
    return values if isinstance(values, np.ndarray) and values.size <= MOST_NUMBERS else None


class ShortArrays:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._tracks = Tracks(record.config)
        self._plans: dict[tuple[object, ...], _Plan | None] = {}

    def ready(self, clips: Sequence[Media]) -> dict[int, Ready]:
        """By their places among `clips`."""
        alike: dict[tuple[str, ...], dict[int, tuple[_Plan, np.ndarray]]] = defaultdict(dict)
        for place, clip in enumerate(clips if self._record.config.data.tracks else ()):
            if isinstance(clip, Array) and (array := small(clip)) is not None and (plan := self._plan(clip, array)):
                alike[plan.like.timeline.channels][place] = plan, array[plan.readings]
        return {place: each for channels, own in alike.items() for place, each in self._together(channels, own).items()}

    def _plan(self, clip: Array, array: np.ndarray) -> _Plan | None:
        try:
            # What a keypoint's third number means depends on its values.
            channels = clip.timeline().channels if array.ndim > 2 and array.shape[-1] == 3 else clip.columns
            if (key := (array.shape, array.dtype, channels)) not in self._plans:
                self._plans[key] = self._new_plan(clip)
            elif clip.file and (plan := self._plans[key]):
                plan.like.tell_notes(clip.name)
        except BadClip:
            return None
        return self._plans[key]

    def _new_plan(self, clip: Array) -> _Plan | None:
        record = self._record
        like = Recording(record, clip)
        self._tracks.places(clip.name, like.timeline.channels)  # It raises if a channel is lacking.
        if like.length < 2 or too_long(record, like.length, like.timeline.seconds):
            return None
        positions, *more = like.sampled()
        if more or len(positions) > record.window:
            return None
        readings = leading_up(np.append(positions[0], positions[:-1]), positions, self._tracks.pool)
        return _Plan(like, positions, readings.ravel())

    def _together(self, channels: tuple[str, ...], clips: dict[int, tuple[_Plan, np.ndarray]]) -> dict[int, Ready]:
        rows = np.concatenate([own.reshape(len(own), -1) for _, own in clips.values()], dtype=np.float32)
        rows = keypoints.without_placeholders(rows, channels)
        kept, faults = self._tracks.kept_together(rows, self._tracks.places("", channels))
        edges = np.cumsum([0, *(len(plan.positions) for plan, _ in clips.values())])
        # A clip that begins with a reading of each channel takes over nothing from the one before it.
        is_plain = ~np.isnan(kept[edges[:-1], 1]).any(1) & ~np.logical_or.reduceat(faults, edges[:-1])
        is_plain &= ~Tally(self._record).are_unlike(kept, edges)
        spans = zip(edges.tolist(), edges[1:].tolist())
        return {
            place: Ready(plan.like, plan.positions, kept[first:after])
            for (place, (plan, _)), (first, after), is_taken in zip(clips.items(), spans, is_plain.tolist())
            if is_taken
        }
