"""From annotations to clips: the things that are split, decoded and learnt from."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import xxhash

from jaxtd.annotations import coders, coverage, groups, overlaps, subjects, validation
from jaxtd.annotations.table import WHOLE, Annotation, Annotations, LabelType, OtherColumns, Problem, Span, Value
from jaxtd.annotations.tables.cells import plainest
from jaxtd.errors import BadClip
from jaxtd.media.arrays import Array
from jaxtd.media.spans import Excerpt, file_of, focal_of
from jaxtd.media.timeline import Media, natural


class Clip(NamedTuple):
    """A file, an array or an excerpt of one, with the rows that label it."""

    media: Media
    label: str  # its class, or all its labels joined by ";". Splits balance these
    split: str | None = None
    group: str | None = None
    annotations: tuple[Annotation, ...] = ()
    about: tuple[tuple[str, str], ...] = ()  # its cells in a list's other columns, such as the treatment
    second_coding: tuple[Annotation, ...] = ()  # the rows of a coder who was not chosen

    @property
    def file(self) -> str:
        """Clips cut from one file belong together."""
        return file_of(self.media).name

    @property
    def values(self) -> list[Value]:
        return [value for row in self.annotations for value in row.values]

    @property
    def is_corrected(self) -> bool:
        return any(row.is_correction for row in self.annotations)

    def with_class(self, label: str) -> "Clip":
        return self._replace(label=label, annotations=(Annotation.of_class(self.media, label),))


@dataclass
class Listing:
    """The clips of a source. The other fields are those of its `Annotations`."""

    clips: list[Clip]
    classes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str | None] = field(default_factory=dict)
    formats: list[str] = field(default_factory=list)
    about: OtherColumns = field(default_factory=OtherColumns)
    rate: float | None = None
    corrections: list[Annotation] = field(default_factory=list)  # the rows that have been laid over the clips' own


def without_test(clips: Iterable[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.split != "test"]


def are_per_animal(clips: Iterable[Clip]) -> bool:
    return any(focal_of(clip.media) for clip in clips)


def digest(clips: Iterable[Clip]) -> str:
    """It tells one data set from another: files by their names, arrays by their content, and the labels of both."""
    summed = xxhash.xxh32()
    for clip in clips:
        content = ""
        if isinstance(clip.media, Array) and not clip.media.file:
            with contextlib.suppress(BadClip):  # It is reported when the clips are examined.
                content = clip.media.digest()
        labels = [(row.values, row.span, row.subject) for row in clip.annotations]
        summed.update(ascii((clip.media.name, content, clip.split, clip.group, labels)).encode())
    return summed.hexdigest()


def to_clips(
    annotations: Annotations, label_type: LabelType, coder: str | None = None, per_animal: bool | None = False
) -> Listing:
    """Choose among a recording's coders, validate the rows, and join those of each clip.

    With `per_animal`, each animal of the tracks is a clip. None leaves that to the labels.
    """
    rows, notes = coders.one_for_each_recording(annotations.rows, label_type, coder)
    per_animal = subjects.name_animals(rows, notes) if per_animal is None else per_animal
    if per_animal:
        rows = subjects.of_each_animal(rows, annotations.subjects, label_type, notes)
    alike = _by_clip(rows, label_type)
    if per_animal:
        alike = [of_animal for of_clip in alike for of_animal in subjects.focused(of_clip)]
        rows = [row for of_animal in alike for row in of_animal]
    notes = annotations.notes + notes + validation.validate(alike, label_type)
    # A list may repeat a clip of a class to have it drawn more often.
    if label_type.is_one_class:
        by_clip = alike if len(alike) == len(rows) else [[row] for row in rows]
    else:
        by_clip = list(map(coders.observations_joined, alike))
    if label_type.per_frame and not label_type.numbers:
        notes += [] if label_type.several else overlaps.settle(by_clip)
        notes += [] if label_type.has_background else coverage.mark_partly_labelled(by_clip)
    group_of, group_notes = groups.of_clips(subjects.with_company(by_clip) if per_animal else by_clip)
    notes += group_notes
    clips = [_clip(rows, group, label_type) for rows, group in zip(by_clip, group_of)]
    if annotations.about.of_recordings:
        clips = [clip._replace(about=_about(clip, annotations)) for clip in clips]
    return Listing(
        clips,
        annotations.classes,
        list(annotations.problems),
        notes,
        annotations.columns,
        annotations.formats,
        annotations.about,
        annotations.rate,
    )


def _by_clip(rows: list[Annotation], label_type: LabelType) -> list[list[Annotation]]:
    if len({row.media.name for row in rows}) == len(rows):  # There may be millions.
        return [[row] for row in rows]
    splits: dict[str, str | None] = {}  # of each source, if all its rows have the same
    for row in rows:
        if splits.setdefault(row.origin.source, row.split) != row.split:
            splits[row.origin.source] = None
    together: dict[tuple[str | None, str, Span], list[Annotation]] = defaultdict(list)
    for row in rows:
        # Lists join, but a clip that two splits' lists both have stays in each, and is reported as a leak.
        apart = (
            row.origin.source if not row.origin.unit else None if label_type.per_frame else splits[row.origin.source]
        )
        together[apart, row.media.name, WHOLE if label_type.per_frame else row.span].append(row)
    return list(together.values())


def _clip(rows: list[Annotation], group: str | None, label_type: LabelType) -> Clip:
    first = rows[0]
    media = first.media
    if first.span != WHOLE and not label_type.per_frame:
        media = Excerpt(media, *first.span)
        rows = [row._replace(span=WHOLE) for row in rows]
    if label_type.is_one_class and first.values:
        return Clip(media, first.values[0].name, first.split, group, tuple(rows))
    split = next((row.split for row in rows if row.split), None)
    return Clip(media, joined_labels(rows, label_type), split, group, tuple(rows))


def joined_labels(rows: Sequence[Annotation], label_type: LabelType) -> str:
    present = () if label_type.numbers else {name for row in rows for name, value in row.values if value == 1}
    return ";".join(sorted(present))


def _about(clip: Clip, annotations: Annotations) -> tuple[tuple[str, str], ...]:
    """A column that has a role, such as the split, is left out. A tracker may spell a subject in its own way."""
    about = annotations.about
    recording = name if (name := clip.annotations[0].media.name) in about.of_recordings else clip.file
    spellings = {plainest(subject): subject for subject in about.of_subjects.get(recording, ())}
    subject, *others = {row.subject for row in clip.annotations}
    cells = about.of(recording, "" if others else spellings.get(plainest(subject), ""))
    return tuple((column, cell) for column, cell in cells.items() if cell and not annotations.columns.get(column))


def span_of(media: Media) -> Span:
    """In its file."""
    return Span(media.start, media.end, media.in_frames) if isinstance(media, Excerpt) else WHOLE


def as_recordings(clips: Iterable[Clip]) -> list[Clip]:
    """With the excerpts of a file put back into it, where they label their own frames and no others."""
    whole: list[Clip] = []
    cut: dict[str, list[Annotation]] = defaultdict(list)
    for clip in clips:
        if isinstance(part := clip.media, Excerpt):
            cut[part.whole.name] += [row._replace(span=span_of(part), is_frame_label=True) for row in clip.annotations]
        else:
            whole.append(clip)
    return whole + [Clip(rows[0].media, "", annotations=tuple(rows)) for rows in cut.values()]


def class_order(labels: Iterable[str], fixed: Iterable[str] = ()) -> list[str]:
    present = set(labels)
    first = [label for label in dict.fromkeys(fixed) if label in present]
    return first + sorted(present - set(first), key=natural)
