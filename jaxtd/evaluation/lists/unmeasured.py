"""The time that a person's list covers though its recordings lack it. No run is needed, and no video is decoded."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxtd.annotations import in_time, subjects
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import BACKGROUND, UNKNOWN, Annotation, Span
from jaxtd.annotations.targets import FrameTimes
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import absence, measured
from jaxtd.errors import BadClip
from jaxtd.media.faults import Fault
from jaxtd.media.focal import Focal
from jaxtd.media.timeline import Media, Timeline
from jaxtd.transforms.tracks import Tracks

# One bout may happen to span a dropout. A label stands for absence if it meets several, or lies almost wholly in them.
_SEVERAL_STRETCHES = 3
_ALMOST_WHOLLY = 0.9
Frames = Bool[np.ndarray, " frames"]


class _Watched(NamedTuple):
    """One of a list's recordings, or one animal in it."""

    number: int
    subject: str
    clip: Clip
    timeline: Timeline


def marked(clips: Sequence[Clip], timelines: Sequence[Timeline | None]) -> list[Clip]:
    """One list's clips, with unknown rows for long stretches without any reading, and for gaps in their clocks.

    A label that stands for absence, such as being in the nest, keeps its time.
    """
    watched = in_time.subjects_of(clip.annotations for clip in clips)
    animals = [
        _Watched(number, subject, own, timeline)
        for number, timeline in enumerate(timelines)
        if timeline
        for subject, own in _by_animal(clips[number], watched[number]).items()
    ]
    faults = [_faults(each.clip.media, each.timeline) for each in animals]
    missing = [each.lasting([Fault.NO_READING]) for each in faults]
    if any(each.any() for each in missing):
        names = sorted({value.name for clip in clips for value in clip.values} - {"", BACKGROUND})
        labelled = [_labelled(each.clip, each.timeline, names) for each in animals]
        labels = _of_absence(missing, labelled)
        missing = [each & ~is_present[:, labels].any(1) for each, is_present in zip(missing, labelled)]
    result = list(clips)
    for each, own, is_missing in zip(animals, faults, missing):
        result[each.number] = _with_unknown(result[each.number], is_missing | (own.kinds == Fault.GAP), each.subject)
    return result


def _by_animal(clip: Clip, watched: Sequence[str]) -> dict[str, Clip]:
    """Where the subjects are animals of the tracks, each is unknown while it alone is not seen."""
    tracked = subjects.tracked(clip.media, filter(None, watched))
    if not tracked:
        return {"": clip}
    return {
        subject: in_time.of_subject(clip, subject)._replace(
            media=Focal(clip.media, tracked[subject]) if subject in tracked else clip.media
        )
        for subject in watched
    }


def _faults(media: Media, timeline: Timeline) -> measured.Faults:
    """Whoever coded a video saw its pictures, so only its clock is checked."""
    length = len(timeline.keys)
    kinds = np.zeros(length, np.uint8)
    if timeline.channels:
        if isinstance(media, Focal):
            timeline = dataclasses.replace(timeline, channels=media.view().channels)
        data = DataConfig(channels=",".join(timeline.channels), per_animal=isinstance(media, Focal))
        tracks = Tracks(Config(data=data))
        # The labels of a file that cannot be read still count, as do those of one that is not there.
        with contextlib.suppress(BadClip):
            kinds[:] = np.concatenate([block.faults for block in tracks.kept_blocks(media, timeline)])
    return measured.Faults.along(kinds, np.arange(length), measured.times_of(timeline.shown, length))


def _labelled(clip: Clip, timeline: Timeline, names: Sequence[str]) -> Bool[np.ndarray, "frames names"]:
    frames = FrameTimes(np.arange(len(timeline.keys)), measured.times_of(timeline.shown, len(timeline.keys)))
    column_of = {name: column for column, name in enumerate(names)}
    is_present = np.zeros((len(frames.numbers), len(names)), bool)
    for row in clip.annotations:
        columns = [column_of[name] for name, value in row.values if name in column_of and value > 0]
        is_present[frames.within(row.span), columns] = True
    return is_present


def _of_absence(missing: Sequence[Frames], labelled: Sequence[np.ndarray]) -> list[int]:
    is_missing = np.concatenate(missing)
    is_present = np.concatenate(labelled)
    return [
        label
        for label in absence.labels_for(is_missing, is_present)
        if len(runs(is_missing & is_present[:, label])) >= _SEVERAL_STRETCHES
        or is_missing[is_present[:, label]].mean() >= _ALMOST_WHOLLY
    ]


def _with_unknown(clip: Clip, is_unknown: Frames, subject: str) -> Clip:
    # The new rows are of the list's own kind, so that the time between its rows keeps its meaning.
    like = clip.annotations[0]
    unknown = Annotation(clip.media, (UNKNOWN,), like.origin, is_frame_label=like.is_frame_label, subject=subject)
    rows = [unknown._replace(span=Span(first, after - 1, in_frames=True)) for first, after in runs(is_unknown).tolist()]
    return clip._replace(annotations=(*clip.annotations, *rows))
