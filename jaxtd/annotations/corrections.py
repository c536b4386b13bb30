"""data.corrections: a list whose rows replace the labels where they lie, and say nothing of any other time."""

import dataclasses
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxtd.annotations import meaning, on_tracks, subjects
from jaxtd.annotations.clips import Clip, Listing, are_per_animal, class_order, joined_labels, span_of
from jaxtd.annotations.formats import reading
from jaxtd.annotations.same_file import ListedFiles
from jaxtd.annotations.table import BACKGROUND, WHOLE, Annotation, Asked, LabelType, Span, Value, by_recording
from jaxtd.annotations.tables import cells
from jaxtd.annotations.tables.reviewed import NOTHING
from jaxtd.annotations.targets import FrameTimes
from jaxtd.config import settings
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, did_you_mean, some
from jaxtd.media import crops
from jaxtd.media.focal import Focal
from jaxtd.media.spans import Excerpt, file_of, subject_of
from jaxtd.media.timeline import Media


def laid_over(listing: Listing, data: DataConfig, label_type: LabelType) -> Listing:
    """A recording that only the corrections name joins the clips, and is unknown elsewhere."""
    if not data.corrections:
        return listing
    notes: list[str] = []
    rows = _read(listing, data, label_type, notes)
    if label_type.per_frame:
        clips = _over_recordings(listing.clips, by_recording(rows))
    else:
        clips = _over_clips(listing.clips, by_recording(rows), data, label_type)
    changed = set(map(id, clips)) ^ set(map(id, listing.clips))
    if tests := {clip.file: None for clip in listing.clips if clip.split == "test" and id(clip) in changed}:
        notes.append(
            f"{data.corrections} changes the test labels of {some(list(tests))}. If the model's answers led to that, "
            "the test score will flatter."
        )
    return dataclasses.replace(listing, clips=clips, notes=listing.notes + notes, corrections=rows)


def frames_of(media: Media, span: Span, data: DataConfig) -> range:
    """The numbers of those that the span covers."""
    timeline = media.timeline().at_rate(data.own_rate)
    frames = FrameTimes(np.arange(len(timeline.keys)), timeline.shown)
    return range(len(timeline.keys))[frames.within(span)]


def recording_of(media: Media) -> Media:
    """With its crop, and without any span."""
    return media.whole if isinstance(media, Excerpt) else media


def _read(listing: Listing, data: DataConfig, label_type: LabelType, notes: list[str]) -> list[Annotation]:
    """The rows, with the recordings and the names that the labels have."""
    path = settings.absolute(str(data.corrections))
    if not os.path.isfile(path):
        raise JaxtdError(f"There is no file {path}. Give data.corrections the list that review.html saved.")
    names = class_order({value.name for clip in listing.clips for value in clip.values} - {""}, listing.classes)
    # What the settings say of the columns, the coder and the frames' rate is about the labels' own files.
    plain = dataclasses.replace(data, columns=None, labels=None, label_fps=None)
    label_type = label_type._replace(columns=tuple(names) if label_type.numbers else ())
    try:
        corrected = reading.read_files({path: None}, plain, Asked((label_type,), are_corrections=True))
    except OSError as error:
        raise JaxtdError(f"Cannot read {path}: {error.strerror or error}.") from error
    corrected.refuse_doubts()
    corrected = meaning.for_task(on_tracks.apply(corrected, data), label_type, are_corrections=True)
    if corrected.problems:
        raise JaxtdError(f"{path} names {corrected.problems[0].path}: {corrected.problems[0].reason}.")
    notes += corrected.notes
    recordings = _Recordings(listing.clips, data)
    as_label = _spelling(names)
    return [
        row._replace(
            media=media,
            values=_values(row, as_label, names),
            subject=subject_of(media) or "",
            group=None if subject_of(media) and row.group == row.subject else row.group,
            is_frame_label=False,
            is_for_the_rest=False,
            is_correction=True,
        )
        for row in corrected.rows
        if not row.is_outside_interval
        for media in recordings.of(row)
    ]


def _spelling(known: Iterable[str]) -> Callable[[str], str | None]:
    """From a cell to the name that it means. An apostrophe keeps a spreadsheet from running a name as a formula."""
    exact = {name: name for name in known}
    loose = {cells.plainest(name): name for name in sorted(exact)}
    return lambda cell: exact.get(cell) or loose.get(cells.plainest(cell.removeprefix("'")))


def _values(row: Annotation, as_label: Callable[[str], str | None], names: Sequence[str]) -> tuple[Value, ...]:
    if row.is_unknown:
        return row.values
    values = []
    for written, value in row.values:
        if name := as_label(written):
            values.append(Value(name, value))
        elif written.lower() not in (BACKGROUND, NOTHING):
            raise row.origin.error(
                f"the labels have no {written}, but only {some(names, 10)}.{did_you_mean(written, names)} A new "
                "behaviour must be labelled wherever it occurs, so add it to the labels themselves."
            )
    return tuple(values)


class _Recordings:
    """Which of the labelled recordings a row means."""

    def __init__(self, clips: Sequence[Clip], data: DataConfig) -> None:
        self._crops: dict[str, dict[settings.Box | None, Media]] = defaultdict(dict)  # by file
        for media in (recording_of(clip.media) for clip in clips):
            self._crops[file_of(media).name][crops.box_in(media.name)] = media
        self._files = ListedFiles(self._crops)
        self._crop = data.crop
        self._are_per_animal = are_per_animal(clips)

    def of(self, row: Annotation) -> list[Media]:
        media = self._region(row)
        return _animals(row, file_of(media)) if self._are_per_animal else [media]

    def _region(self, row: Annotation) -> Media:
        written = file_of(row.media).name
        file = self._files.find(written, row.origin)
        if not (file or os.path.exists(written)):
            raise row.origin.error(f"there is no recording {written}. Give its whole path.")
        if not file:
            return row.media
        box = crops.box_in(row.media.name)
        listed = self._crops[file]
        first = next(iter(listed.values()))
        if box in listed:
            return listed[box]
        if box and box != self._crop:
            return crops.Cropped(file_of(first), box)
        if len(listed) > 1:
            raise row.origin.error(f"the labels have several crops of {file}. Say which in a column named crop.")
        return first


def _animals(row: Annotation, file: Media) -> list[Media]:
    """A row without a subject that has no label, or is unknown, holds for all."""
    animals = subjects.animals_of(file) or (row.subject,)
    if animal := _spelling(animals)(row.subject):
        return [Focal(file, animal)]
    has_label = any(name.lower() not in ("", BACKGROUND, NOTHING) for name, _ in row.values)
    if (row.subject and any(animals)) or (has_label and animals[1:]):
        raise row.origin.error(f"the subject is {row.subject or 'empty'}, but must be one of {some(animals, 10)}.")
    return [Focal(file, animal) for animal in animals]


def _over_recordings(clips: Sequence[Clip], corrected_in: dict[str, list[Annotation]]) -> list[Clip]:
    """`to_targets` applies the corrections last."""
    listed = {clip.media.name for clip in clips}
    new = [
        _new_clip(rows[0].media, rows, clips)._replace(annotations=(rows[0].for_the_rest(),))
        for name, rows in corrected_in.items()
        if name not in listed
    ]
    return [
        clip._replace(annotations=(*clip.annotations, *rows)) if (rows := corrected_in.get(clip.media.name)) else clip
        for clip in (*clips, *new)
    ]


def _new_clip(media: Media, rows: Sequence[Annotation], clips: Sequence[Clip]) -> Clip:
    """Another part of a labelled file stays with that."""
    file = file_of(media).name
    if relative := next((clip for clip in clips if clip.file == file), None):
        return Clip(media, "", relative.split, relative.group)
    split = next((row.split for row in rows if row.split), None)
    return Clip(media, "", split, next((row.group for row in rows if row.group), None))


def _over_clips(
    clips: Sequence[Clip], corrected_in: dict[str, list[Annotation]], data: DataConfig, label_type: LabelType
) -> list[Clip]:
    """A row replaces the label of each clip that it covers for the most part. One that meets none is a new clip."""
    clips = list(clips)
    places: dict[str, list[int]] = defaultdict(list)
    for place, clip in enumerate(clips):
        places[recording_of(clip.media).name].append(place)
    rows_of: dict[int, list[Annotation]] = defaultdict(list)
    for name, rows in corrected_in.items():
        for row in rows:
            shares = {place: _share_covered(clips[place].media, row, data) for place in places[name]}
            if not any(shares.values()):
                shares = {len(clips): 1}
                media = row.media if row.span == WHOLE else Excerpt(row.media, *row.span)
                places[name].append(len(clips))
                clips.append(_new_clip(media, rows, clips))
            if max(shares.values()) <= 0.5:
                raise row.origin.error(
                    "the span covers only a part of a clip, which has one label throughout. Give the clip's own span."
                )
            for place in (place for place, share in shares.items() if share > 0.5):
                rows_of[place].append(row._replace(span=WHOLE))
    corrected = (_relabelled(clip, rows_of[n], label_type) if n in rows_of else clip for n, clip in enumerate(clips))
    return [clip for clip in corrected if clip]


def _share_covered(media: Media, row: Annotation, data: DataConfig) -> float:
    if row.span == WHOLE:
        return 1
    frames = frames_of(row.media, span_of(media), data)
    covered = frames_of(row.media, row.span, data)
    return len(range(max(frames.start, covered.start), min(frames.stop, covered.stop))) / max(len(frames), 1)


def _relabelled(clip: Clip, rows: list[Annotation], label_type: LabelType) -> Clip | None:
    """None if its label is no longer known."""
    last = rows[-1].values
    if all(math.isnan(value) for _, value in last) and (last or not label_type.several):
        return None
    rows = [row for row in rows if not row.is_unknown] if label_type.several else rows[-1:]
    return clip._replace(label=joined_labels(rows, label_type), annotations=tuple(rows))
