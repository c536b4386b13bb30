"""Labels in time as `bouts` and `score` take them: they may overlap, and their recordings need not be there."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterable, Sequence

from jaxtd.annotations import groups, label_files, meaning, on_tracks, subjects
from jaxtd.annotations.clips import Clip, Listing, to_clips
from jaxtd.annotations.read import read_annotations
from jaxtd.annotations.table import UNKNOWN, WHOLE, Annotation, Annotations, Asked, LabelType, Span, with_notes
from jaxtd.config import settings
from jaxtd.config.schema import DataConfig, TaskConfig
from jaxtd.errors import BadClip, JaxtdError, MissingClip
from jaxtd.media import beside
from jaxtd.media.opening import media_of
from jaxtd.media.series import Series
from jaxtd.media.timeline import Media, Timeline
from jaxtd.media.video import Video
from jaxtd.runtime.terminal import warn

OVERLAPPING = LabelType(several=True, per_frame=True)


def read(path: str, data: DataConfig, as_written: bool = False) -> Annotations:
    """The rows of all coders. A cell is one label, unless the list shows that it holds several."""
    annotations = _read(path, data, Asked((LabelType(per_frame=True), OVERLAPPING), as_written))
    try:
        return meaning.for_task(annotations, LabelType(several=meaning.holds_several(annotations), per_frame=True))
    except JaxtdError as error:
        raise with_notes(error, annotations.notes) from error


def _read(path: str, data: DataConfig, asked: Asked) -> Annotations:
    try:
        return on_tracks.apply(read_annotations(settings.absolute(path), data, asked), data)
    except JaxtdError:
        alone = Annotations()
        with contextlib.suppress(JaxtdError, OSError):
            alone = label_files.read_without_videos(os.path.abspath(path), data, asked)
        if not alone.rows:
            raise
        alone.refuse_doubts()
        return alone


def to_recordings(annotations: Annotations, coder: str | None, task: TaskConfig) -> Listing:
    """A clip for each recording, with the rows of all its subjects. Nothing is split here, so groups play no part."""
    ungrouped = dataclasses.replace(annotations, rows=[row._replace(group=None) for row in annotations.rows])
    return to_clips(ungrouped, OVERLAPPING._replace(has_background=task.background is True), coder)


def timeline_of(media: Media, rate: float | None) -> Timeline | None:
    """None if neither the recording nor its tracks are there. `rate` is for one without timestamps."""
    try:
        if isinstance(media, Video) and not os.path.exists(media.name) and (tracks := beside.tracks_of(media.name)):
            timeline = media_of(tracks).timeline().at_rate(rate)
            return timeline if timeline.times is not None else None
        return media.timeline().at_rate(rate)
    except BadClip as error:
        if isinstance(media, Series) and not isinstance(error, MissingClip):
            warn(f"{error}. So its length is not known.")
        return None


def has_label(row: Annotation) -> bool:
    return any(value.name for value in row.values)


def on_pieces(row: Annotation, first: int, after: int) -> Annotation:
    """The row, with its span as the numbers of the pieces that its recording has been cut into."""
    return row if row.span == WHOLE else row._replace(span=Span(first, after - 1, in_frames=True))


def is_predicted(columns: Collection[str]) -> bool:
    """Whether a list with these is what `predict --events` writes."""
    return {"score", "start_frame", "end_frame"} <= set(columns)


def subjects_of(recordings: Iterable[Sequence[Annotation]], are_all_named: bool = False) -> list[list[str]]:
    """Those who were watched in each. An empty name stands for the labels that name nobody.

    If one recording has all of the several names, they are parts such as resident and intruder, which every recording
    has, unless its tracks lack one. In a prediction they `are_all_named`, also those without events.
    """
    recordings = list(recordings)
    watched = [list(dict.fromkeys(row.subject for row in rows if row.subject or has_label(row))) for rows in recordings]
    if not are_all_named and (everyone := groups.filmed_together(watched)):
        # Labels that name nobody may be those of any part, so such a recording gets no zeros for the parts.
        watched = [
            named if "" in named else _present(everyone, named, rows) for named, rows in zip(watched, recordings)
        ]
    return [named or [""] for named in watched]


def _present(everyone: list[str], named: Sequence[str], rows: Sequence[Annotation]) -> list[str]:
    """Where the subjects are the tracker's animals, it knows who was in the cage."""
    tracked = subjects.tracked(rows[0].media, everyone) if rows and len(named) < len(everyone) else {}
    return [name for name in everyone if name in named or name in tracked] if tracked else everyone


def of_subject(clip: Clip, subject: str) -> Clip:
    """With that subject's rows, and those that hold for all."""
    rows = [row for row in clip.annotations if row.subject == subject or not (row.subject or has_label(row))]
    # A list of events says that a subject without rows did nothing. Labels of frames say nothing of it.
    if not rows and all(row.is_frame_label for row in clip.annotations):
        rows = [Annotation(clip.media, (UNKNOWN,), clip.annotations[0].origin)]
    return clip._replace(annotations=tuple(rows))
