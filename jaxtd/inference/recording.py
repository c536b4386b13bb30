"""A clip as a trained run sees it: which of its frames, and their pixels."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxtd import transforms
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.data import measured, sampling
from jaxtd.data.measured import UNMEASURED, Faults, Verdicts
from jaxtd.data.ranges import Tally
from jaxtd.data.sampling import Sampler
from jaxtd.errors import JaxtdError, some
from jaxtd.media import focal, levels, tracked
from jaxtd.media.opening import media_of
from jaxtd.media.spans import file_of, subject_of
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import warn
from jaxtd.transforms import decoding, stream
from jaxtd.transforms.stream import Frames
from jaxtd.transforms.tracks import Tracks

ClipLike = str | os.PathLike[str] | ArrayLike
_WORTH_TELLING = 0.25  # of a clip that gets one answer


class Recording:
    """Positions count its frames from 0. Nothing is held but their times."""

    def __init__(self, record: Record, media: Media) -> None:
        self._record = record
        self._data = record.config.data
        self._sampler = Sampler(self._data, record.timing_for_new_clips, assumed_rate(record))
        self.media = media
        self.subject = subject_of(media)
        self.timeline = self._sampler.timeline(media)
        self._streams = transforms.of(record.config)
        self.length = len(self.timeline.keys)
        self._times = self._sampler.times(self.timeline)
        self._has_told = False
        misfit = levels.misfit(media, self.timeline, self._data.range, record.saw_eight_bit)
        self._tally = Tally(record)
        self._notes = list(filter(None, [self.timeline.note, misfit, self._unused_animals(), self._doubtful_rate()]))
        self.tell_notes(media.name)

    @classmethod
    def of(cls, record: Record, clip: ClipLike, subject: str | None = None) -> "Recording":
        views = answered_in(record, media_of(clip), subject)
        if views[1:]:
            animals = some([str(subject_of(media)) for media in views], 10)
            raise JaxtdError(f"The run answers for each animal, and this clip has {animals}. Give one as `subject`.")
        return cls(record, views[0])

    @classmethod
    def each(cls, record: Record, media: Media, subject: str | None = None) -> list["Recording"]:
        return [cls(record, each) for each in answered_in(record, media, subject)]

    def tell_notes(self, name: str) -> None:
        """For this clip, or for another that is just like it."""
        for note in self._notes:
            warn(f"{name}: {note}.")

    @functools.cached_property
    def _kept(self) -> np.ndarray:
        return self._sampler.keep(self.timeline)[0]

    def sampled(self) -> list[np.ndarray]:
        """The positions that evaluation uses for one answer, window by window. Answers for frames use them all."""
        if self._record.config.task.per_frame:
            return [self._kept]
        sampler = self._sampler
        seconds = self.timeline.seconds
        kept, stride = sampler.keep_tracked(self.timeline)
        extent = sampler.extent(len(kept), stride, self.length, seconds)
        middle = np.full(sampler.window, 0.5)
        if note := too_long(self._record, len(self.timeline.tracked.keys), self.timeline.tracked.seconds):
            warn(f"{self.media.name} {note}")
        starts: list[int | None] = [*sampler.starts(extent)]
        return [kept[sampler.sample(extent, middle, first)] for first in starts or [None]]

    def spaced(self) -> np.ndarray:
        """Positions as far apart as training's frames: in seconds where both have timestamps, and else in frames."""
        record = self._record
        timeline = self.timeline
        if record.config.task.per_frame:
            return self._kept
        if record.frame_spacing and timeline.times is not None:
            fps = 1 / record.frame_spacing
            return sampling.on_grid(timeline, fps, np.arange(sampling.grid_length(timeline, fps)))
        return np.arange(0, self.length, record.frame_stride).astype(int)

    def blocks(self, positions: np.ndarray, faults: bytearray | None = None) -> Iterator[Frames]:
        """Those frames, several at a time. `faults` gains each one's as it is decoded."""
        wanted = decoding.Wanted(self._streams, positions, among=self._kept)
        for block in decoding.kept_blocks(self.media, self.timeline, wanted):
            if faults is not None:
                faults += block.faults.data
                self._tally.add(block.frames)
            yield stream.cropped(self._streams, block.frames)

    def clip(self, positions: np.ndarray, faults: bytearray | None = None) -> Frames:
        return stream.joined(list(self.blocks(positions, faults)))

    def verdicts(self, positions: np.ndarray, kinds: Sequence[int] | np.ndarray) -> Verdicts:
        """For the frames at `positions`, from the `kinds` of fault that they have. It says how much is unknown."""
        if self._lacks_motion() or self._is_unlike():
            return np.full(len(positions), UNMEASURED)
        faults = Faults.along(kinds, positions, measured.times_of(self._times, self.length))
        verdicts = faults.verdicts(self._record.absence, self._record.classes)
        if words := measured.in_words(faults, verdicts, self._times is not None):
            self._tell(f"{words}, so that time is {NOT_KNOWN}")
        return verdicts

    def verdict(self, kinds: Sequence[int]) -> Verdicts:
        """For the one answer that it gets from frames with these faults."""
        if self._lacks_motion() or self._is_unlike():
            return np.array([UNMEASURED])
        faults = Faults.of_clip(kinds)
        verdicts = faults.verdicts(self._record.absence, self._record.classes)
        if causes := measured.causes(faults, verdicts):
            self._tell(f"nothing in it was measured ({causes}), so its answer is {NOT_KNOWN}")
        elif (share := measured.absent(kinds, self._record.absence).mean()) >= _WORTH_TELLING:
            self._tell(f"{share:.0%} of it was not measured, so its answer holds only for the rest")
        return verdicts

    def decoded(self, positions: np.ndarray) -> np.ndarray:
        """As 8-bit RGB, before any crop or resizing."""
        distinct, places = np.unique(positions, return_inverse=True)
        limits = self._data.range if self.timeline.deep else None
        return np.stack(list(levels.decoded(self.media, self.timeline.select(distinct), limits)))[places]

    def time(self, position: int) -> float | None:
        return None if self._times is None else float(self._times[position])

    def times(self, frames: range) -> Sequence[float | None]:
        return [None] * len(frames) if self._times is None else self._times[frames.start : frames.stop].tolist()

    def end_of(self, position: int) -> float | None:
        """When that frame gives way to the next."""
        start = self.time(position)
        if start is None:
            return None
        usual = start + (self.timeline.interval or 1 / (self._data.own_rate or math.inf))
        return min(usual, self.time(position + 1) or usual) if position + 1 < self.length else usual

    def player_edges(self) -> np.ndarray | None:
        """On a player's clock, when each frame appears, and when the last one ends."""
        filmed = tracked.on_its_video(file_of(self.media)) if self.timeline.channels else None
        if filmed and (own := filmed.timeline()).shown is not None and len(own.keys) == self.length:
            return own.start + np.append(own.shown, own.duration.seconds or 0)
        return (
            None
            if self._times is None
            else self.timeline.start + np.append(self._times, self.end_of(self.length - 1) or 0)
        )

    def _doubtful_rate(self) -> str:
        if self.timeline.channels and not self.timeline.is_timed and not self._record.counts_frames:
            return (
                "the run learnt from recordings with times, and this one has none, so it is taken to have "
                f"{self._sampler.assumed_rate:.4g} frames a second; give its rate as --data.rate, or put its video "
                "beside it"
            )
        return tracked.other_rate(file_of(self.media), self._data)

    def _lacks_motion(self) -> bool:
        is_single = self.length == 1 and transforms.extra_frames(self._record.config) > 0
        if is_single:
            self._tell(f"the run looks at motion, and a single frame has none, so its answer is {NOT_KNOWN}")
        return is_single

    def _is_unlike(self) -> bool:
        if complaint := self._tally.complaint():
            self._tell(f"{complaint}, so its answer is {NOT_KNOWN}")
        return bool(complaint)

    def _unused_animals(self) -> str:
        tracks = stream.first(self._streams)
        unused = tracks.unused_animals(self.timeline.channels) if isinstance(tracks, Tracks) else []
        if not 0 < len(unused) < len(focal.animals_in(self.timeline.channels)):  # If none fits, there is no answer.
            return ""
        return f"it has more animals than the run takes, so the answer leaves out {some(unused, 10)}"

    def _tell(self, note: str) -> None:
        if not self._has_told:
            warn(f"{self.media.name}: {note}.")
        self._has_told = True


def answered_in(record: Record, media: Media, subject: str | None = None) -> Sequence[Media]:
    """What gets an answer: the clip, or from a run that answers for each animal, each of those or only `subject`."""
    check_subject(record, subject)
    media = tracked.for_run(media, record.config.data)
    if not record.config.data.per_animal:
        return [media]
    return focal.each_animal(media) if subject is None else [focal.Focal(media, subject)]


def check_subject(record: Record, subject: str | None) -> None:
    if subject is not None and not record.config.data.per_animal:
        raise JaxtdError("The run's labels did not say which animal did it, so it takes no `subject`. Drop that.")


def assumed_rate(record: Record) -> float:
    """Of a clip without times. Where the run takes frames by their times, it is the usual one of training."""
    if record.frame_spacing and (record.config.data.tracks or record.config.data.fps):
        return round(record.frame_stride / record.frame_spacing, 6)
    return sampling.ASSUMED_RATE


def too_long(record: Record, length: int, seconds: float | None) -> str:
    """The warning for one answer about a clip that is much longer than those that the run learnt from."""
    timing = record.timing
    window = record.window
    longest = timing.longest or (record.frame_spacing and record.frame_spacing * window)
    sampler = Sampler(record.config.data, dataclasses.replace(timing, longest=longest))
    if record.config.task.per_frame or not sampler.is_much_longer(length, seconds):
        return ""
    basis = "is pooled over all of it" if record.config.data.cover else f"comes from {window} frames alone"
    return (
        f"lasts {sampler.seconds(length, seconds):,.1f} s, and the run learnt from clips of about {longest:,.1f} s, so "
        f"its one answer {basis}. For what happens when, use predict --window {window}."
    )
