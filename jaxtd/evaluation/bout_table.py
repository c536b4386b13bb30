"""From a list or a run to the ethogram of each recording and subject, and to the table of their bouts."""

import dataclasses
from typing import NamedTuple

from jaxtd.annotations import against_recordings, bouts, in_time, overlaps
from jaxtd.annotations.clips import Listing, class_order
from jaxtd.annotations.table import BACKGROUND, WHOLE, with_notes
from jaxtd.annotations.tables import names
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, some
from jaxtd.evaluation import unmeasured
from jaxtd.media.files import short_names
from jaxtd.runs.directory import Run
from jaxtd.runtime.terminal import warn


class Ethograms(NamedTuple):
    listing: Listing
    labels: list[str]
    recordings: list[bouts.Ethogram]  # one for each subject


def read(path: str, config: Config) -> Ethograms:
    """`path` has labels in time, or is a run, which stands for its events."""
    data = config.data
    listing = _listing(path, config)
    found = {value.name for clip in listing.clips for value in clip.values}
    labels = class_order({*found, *listing.classes} - {"", BACKGROUND}, listing.classes)
    if not labels:
        warn(f"{path} has no events and names no behaviours, so the table's labels are empty.")
        labels = [""]
    rate = data.rate or listing.rate
    is_predicted = in_time.is_predicted(listing.columns)
    watched = in_time.subjects_of((clip.annotations for clip in listing.clips), are_all_named=is_predicted)
    recordings: list[bouts.Ethogram] = []
    measured = []
    timelines = [in_time.timeline_of(clip.media, rate) for clip in listing.clips]
    # A run has already said what it takes for unknown, and may have learnt that absence is a class.
    clips = listing.clips if is_predicted else unmeasured.marked(listing.clips, timelines)
    for clip, subjects, timeline in zip(clips, watched, timelines):
        if timeline:
            measured.append((clip, timeline.duration))
        if config.task.background is False:
            clip = clip._replace(annotations=(*clip.annotations, clip.annotations[0].for_the_rest()))
        recordings += bouts.ethograms(clip, subjects, labels, timeline, rate)
    if len(recordings) == len(listing.clips):  # A recording's only subject is carried like any other column.
        recordings = [each._replace(subject="") for each in recordings]
    for note in against_recordings.check(measured, bool(data.label_fps)):
        warn(note)
    _say_what_is_unknown(recordings)
    return Ethograms(listing, labels, recordings)


def _listing(path: str, config: Config) -> Listing:
    run = Run(path)
    is_run = run.exists() and run.events.exists()
    # A saved model names its clips without their folders, and is unpacked where they cannot be.
    data = dataclasses.replace(config.data, root=config.data.root or str(run.file.parent)) if run.file else config.data
    annotations = in_time.read(str(run.events) if is_run else path, data, as_written=True)
    if is_run:
        annotations.classes = list(run.record().classes)
    if any(column.startswith("p(") for column in annotations.columns):
        raise JaxtdError(f"{path} has probabilities. Give what `predict --events` writes, or a run's folder.")
    labelled = [row for row in annotations.rows if in_time.has_label(row)]
    try:
        if annotations.has_unread_times or (labelled and all(row.span == WHOLE for row in annotations.rows)):
            raise JaxtdError(f"{path} has no labels with a start and an end, which bouts need.")
        listing = in_time.to_recordings(annotations, config.data.coder, config.task)
    except JaxtdError as error:
        raise with_notes(error, annotations.notes) from error
    if not (is_run or config.task.kind == "multilabel"):  # A model makes no slips of the hand.
        unknown, notes = overlaps.unknown_slips([clip.annotations for clip in listing.clips])
        listing.clips = [c._replace(annotations=(*c.annotations, *more)) for c, more in zip(listing.clips, unknown)]
        listing.notes += notes
    for note in listing.notes:
        warn(note)
    return listing


def _say_what_is_unknown(recordings: list[bouts.Ethogram]) -> None:
    short = short_names([each.name for each in recordings])
    unknown: dict[str, float] = {}
    for each in recordings:
        if seconds := each.unknown_seconds:
            unknown[each.name] = max(seconds, unknown.get(each.name, 0))
    if unknown:
        longest = sorted(unknown, key=unknown.__getitem__, reverse=True)
        where = some([f"{short[name]} ({round(unknown[name], 3):,.10g} s)" for name in longest], 10)
        warn(f"{round(sum(unknown.values()), 3):,.10g} s are unknown, and do not count as observed: {where}.")
    if missing := list(dict.fromkeys(each.name for each in recordings if not each.is_whole)):
        warn(f"without {some(missing)}, the time that was observed is not known. For shares, give --data.root.")


def rows(found: Ethograms, width: float | None) -> list[dict[str, object]]:
    """For each recording, subject, label and bin of `width` seconds, with the list's other columns."""
    subject = _subjects_column(found.listing) if any(each.subject for each in found.recordings) else None
    carried = _carried(found.listing, subject)
    return [
        vars(row) | carried[each.name] | ({subject: each.subject or None} if subject else {})
        for each in found.recordings
        for row in bouts.table(each, found.labels, width)
    ]


def _subjects_column(listing: Listing) -> str:
    """The table names it as the list does."""
    varying = _varying(listing)
    return min(filter(names.is_subject, listing.columns), key=lambda name: name not in varying, default="subject")


def _varying(listing: Listing) -> set[str]:
    """The columns that differ between the rows of a recording."""
    return {column for cells in listing.about.values() for column, cell in cells.items() if cell is None}


def _carried(listing: Listing, subject: str | None) -> dict[str, dict[str, str | None]]:
    """By recording, its cells in the list's other columns."""
    columns = list(dict.fromkeys(column for cells in listing.about.values() for column in cells if column != subject))
    varying = _varying(listing)
    if lost := [column for column in columns if column in varying]:
        warn(f"these columns differ between the rows of one recording, so are not carried along: {some(lost, 20)}.")
    taken = {field.name for field in dataclasses.fields(bouts.Row)}
    headers = {column: f"{column} (list)" if column in taken else column for column in columns if column not in varying}
    about = {clip.media.name: listing.about.get(clip.media.name, {}) for clip in listing.clips}
    return {
        path: {header: cells.get(column) or None for column, header in headers.items()} for path, cells in about.items()
    }
