"""A clip as a trained run sees it: which of its frames, and their pixels."""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from jaxtd.config.architecture import InputKind
from jaxtd.data import sampling
from jaxtd.data.clips import Media
from jaxtd.data.media import levels, pixels
from jaxtd.data.media.opening import media_of
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import warn

ClipLike = str | os.PathLike[str] | ArrayLike


class Recording:
    """Positions count its frames from 0. Nothing is held but their times."""

    def __init__(self, record: Record, media: Media) -> None:
        self._record, self._data = record, record.config.data
        self.media, self.timeline = media, media.timeline()
        self.length = len(self.timeline.keys)
        for note in filter(None, [self.timeline.note, levels.misfit(media, self.timeline, self._data.range)]):
            warn(f"{media.name}: {note}.")
        if self.length <= InputKind.of(record.config).extra_frames:
            warn(f"{media.name}: the run looks at motion, and a single frame has none, so its answer means nothing.")
        if record.config.task.per_frame and not self._data.fps:
            self._check_rate()

    @classmethod
    def of(cls, record: Record, clip: ClipLike) -> "Recording":
        return cls(record, media_of(clip))

    def sampled(self) -> np.ndarray:
        """The positions that evaluation uses for one answer."""
        kept, stride = sampling.keep(self.timeline, self._data)
        return kept[sampling.sample(len(kept), stride, self._data, np.full(self._data.frames, 0.5))]

    def spaced(self) -> np.ndarray:
        """Positions as far apart as training's frames: in seconds where both have timestamps, and else in frames."""
        record, timeline = self._record, self.timeline
        if record.config.task.per_frame:
            return sampling.keep(timeline, self._data)[0]
        if record.frame_spacing and timeline.times is not None:
            fps = 1 / record.frame_spacing
            return sampling.on_grid(timeline, fps, np.arange(sampling.grid_length(timeline, fps)))
        return np.arange(0, self.length, record.frame_stride).astype(int)

    def frames(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        kept = pixels.kept_frames(self.media, self.timeline.select(positions), self._data)
        return (pixels.crop(frame, self._data.shape) for frame, _ in kept)

    def clip(self, positions: np.ndarray) -> np.ndarray:
        return np.stack(list(self.frames(positions)))

    def time(self, position: int) -> float | None:
        return None if self.timeline.shown is None else float(self.timeline.shown[position])

    def _check_rate(self) -> None:
        spacing, interval = self._record.frame_spacing, self.timeline.interval
        if spacing and interval and abs(interval / spacing - 1) > 0.25:
            warn(
                f"{self.media.name} has {1 / interval:.3g} frames a second, and the run was trained on "
                f"{1 / spacing:.3g}. To take recordings of any rate, train with --data.fps."
            )
