"""From a list or a run to the ethogram of each recording and subject, and to the table of their bouts."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxtd.annotations import against_recordings, bouts, in_time, overlaps
from jaxtd.annotations.clips import Listing, class_order
from jaxtd.annotations.sheet import Session
from jaxtd.annotations.table import BACKGROUND, WHOLE, with_notes
from jaxtd.annotations.tables import cells, names
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, some
from jaxtd.evaluation.lists import sessions, unmeasured
from jaxtd.media.files import short_names
from jaxtd.runs.directory import Run
from jaxtd.runtime.terminal import warn

NO_GROUP = "(empty)"


class Ethograms(NamedTuple):
    listing: Listing
    labels: list[str]
    recordings: list[bouts.Ethogram]  # one for each subject and session
    sessions: list[Session]  # the rows of any sheet


def read(path: str, config: Config, sheet_path: str | None = None) -> Ethograms:
    """`path` has labels in time, or is a run, which stands for its events. A sheet picks recordings and sessions."""
    data = config.data
    every_session = sessions.read(sheet_path, data.root) if sheet_path else []
    listing = _listing(path, config)
    sessions_of = sessions.by_recording(every_session, listing.clips) if every_session else {}
    present = {value.name for clip in listing.clips for value in clip.values}
    labels = class_order({*present, *listing.classes} - {"", BACKGROUND}, listing.classes)
    if not labels:
        warn(f"{path} has no events and names no behaviours, so the table's labels are empty.")
        labels = [""]
    rate = data.rate or listing.rate
    is_predicted = in_time.is_predicted(listing.columns)
    carries_sessions = is_predicted and sessions.are_carried(listing) and not every_session
    has_windows = carries_sessions or any(session.span != WHOLE for session in every_session)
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
        own = bouts.ethograms(clip, subjects, labels, timeline, rate)
        if every_session:
            of_subjects = sessions.of_subjects(sessions_of[clip.media.name], subjects)
        elif carries_sessions:
            of_subjects = {subject: [sessions.carried(listing, clip, subject)] for subject in subjects}
        else:
            recordings += own
            continue
        for whole in own:
            for session in of_subjects[whole.subject]:
                part = bouts.in_session(whole, session, clip, timeline, rate) if has_windows else whole
                recordings.append(part._replace(about={**part.about, **session.cells}))
    if all(len(subjects) == 1 for subjects in watched):  # A recording's only subject is carried like any other column.
        recordings = [each._replace(subject="") for each in recordings]
    for note in against_recordings.check(measured, bool(data.label_fps)):
        warn(note)
    _say_what_is_unknown(recordings)
    return Ethograms(listing, labels, _described(recordings, listing), every_session)


def _listing(path: str, config: Config) -> Listing:
    run = Run(path)
    is_run = run.exists() and run.events.exists()
    if run.file and not is_run:
        raise JaxtdError(f"{run} holds no predicted events. Give what `predict --events` writes.")
    # A saved model names its clips without their folders, and is unpacked where they cannot be.
    data = dataclasses.replace(config.data, root=config.data.root or str(run.file.parent)) if run.file else config.data
    annotations = in_time.read(str(run.events) if is_run else path, data, as_written=True)
    if is_run:
        annotations.classes = list(run.record().classes)
    if any(column.startswith("p(") for column in annotations.columns):
        raise JaxtdError(f"{path} has probabilities. Give what `predict --events` writes, or a run's folder.")
    labelled = [row for row in annotations.rows if in_time.has_label(row)]
    try:
        if labelled and all(row.span == WHOLE for row in annotations.rows):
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


def rows(ethograms: Ethograms, width: float | None) -> list[dict[str, object]]:
    """For each recording, subject, session, label and bin of `width` seconds, with the other columns."""
    return [
        {**vars(row), **each.about}
        for each in ethograms.recordings
        for row in bouts.table(each, ethograms.labels, width)
    ]


def grouped(ethograms: Ethograms, wanted: str) -> tuple[str, dict[str, list[bouts.Ethogram]]]:
    """The column's name, and the recordings by their cell in it. The groups come as the sheet first names them."""
    headers = list(ethograms.recordings[0].about)
    alike = [header for header in headers if header == wanted or names.key(header) == (names.key(wanted) or None)]
    if not alike:
        has = f"The columns are {some(headers, 30)}" if headers else "Give a sheet that has it as --recordings"
        raise JaxtdError(f"--by is {wanted}, but the recordings have no such column. {has}.")
    column = wanted if wanted in alike else alike[0]
    groups: dict[str, list[bouts.Ethogram]] = {str(each.cells.get(column)): [] for each in ethograms.sessions}
    for each in ethograms.recordings:
        groups.setdefault(str(each.about[column] or NO_GROUP), []).append(each)
    if NO_GROUP in groups:
        warn(f"these recordings have no {column}: {some([each.name for each in groups[NO_GROUP]], 10)}.")
    return column, {name: own for name, own in groups.items() if own}


def _described(recordings: Sequence[bouts.Ethogram], listing: Listing) -> list[bouts.Ethogram]:
    """With the list's other columns and the subject. Where the sheet has a column too, its cells hold."""
    subject = _subjects_column(listing) if any(each.subject for each in recordings) else None
    taken = {field.name for field in dataclasses.fields(bouts.Row)}
    carried = _carried(recordings, listing, subject, taken)
    # The sheet's column of subjects may have the animals' numbers, where the list has their parts.
    pairs = [(str(each.about[subject]), each.subject) for each in recordings if subject and each.about.get(subject)]
    if any(cells.plainest(in_sheet) != cells.plainest(in_list) for in_sheet, in_list in pairs):
        taken.add(str(subject))

    def about(each: bouts.Ethogram, from_list: Mapping[str, str | None]) -> dict[str, str | float | None]:
        from_sheet = {f"sheet_{column}" if column in taken else column: cell for column, cell in each.about.items()}
        return {**from_list, **from_sheet, **({subject: each.subject or None} if subject else {})}

    return [each._replace(about=about(each, own)) for each, own in zip(recordings, carried)]


def _subjects_column(listing: Listing) -> str:
    """The table names it as the list does."""
    varying = _varying(listing)
    return min(filter(names.is_subject, listing.columns), key=lambda name: name not in varying, default="subject")


def _varying(listing: Listing) -> set[str]:
    """The columns that differ between the rows of a recording."""
    return {column for cells in listing.about.of_recordings.values() for column, cell in cells.items() if cell is None}


def _carried(
    recordings: Sequence[bouts.Ethogram], listing: Listing, subject: str | None, taken: set[str]
) -> list[dict[str, str | None]]:
    """For each, its cells in the list's other columns."""
    every = [listing.about.of(each.name, each.subject) for each in recordings]
    replaced = {subject, *recordings[0].about} - taken
    columns = dict.fromkeys(
        column for own in listing.about.of_recordings.values() for column in own if column not in replaced
    )
    if lost := [column for column in columns if any(own.get(column, "") is None for own in every)]:
        warn(f"these columns differ between the rows of one recording, so are not carried along: {some(lost, 20)}.")
    headers = {column: f"{column} (list)" if column in taken else column for column in columns if column not in lost}
    return [{header: own.get(column) or None for column, header in headers.items()} for own in every]
