"""Laying a sheet of recordings over a list: which of its rows hold for each recording and animal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from jaxtd.annotations import sheet
from jaxtd.annotations.clips import Clip, Listing
from jaxtd.annotations.same_file import ListedFiles, shared_folders
from jaxtd.annotations.sheet import SESSION, SESSION_FRAMES, Session
from jaxtd.annotations.table import Span
from jaxtd.annotations.tables import cells
from jaxtd.errors import JaxtdError, some
from jaxtd.media import crops
from jaxtd.media.spans import subject_of
from jaxtd.runtime.terminal import warn


def read(path: str, root: str | None) -> list[Session]:
    notes: list[str] = []
    sessions = sheet.read(path, root, notes)
    for note in notes:
        warn(note)
    return sessions


def _matched(sessions: Sequence[Session], clips: Sequence[Clip]) -> dict[str, list[Session]]:
    """By the clips' names. Clips that have no row are named."""
    listed = ListedFiles(clip.file for clip in clips)
    by_file: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        by_file[listed.find(session.file, session.origin)].append(session)
    by_clip = {clip.media.name: _of_clip(clip, by_file[clip.file]) for clip in clips}
    source = sessions[0].origin.source
    if not any(by_clip.values()):
        raise JaxtdError(
            f"{source} has {some([session.file for session in sessions])}, and the list has none of those, but "
            f"{some([clip.file for clip in clips])}. Give the recordings the same names in both."
        )
    if absent := [name for name, own in by_clip.items() if not own]:
        warn(f"{source} has no row for these recordings, so they are left out: {some(absent, 10)}.")
    return by_clip


def by_recording(sessions: Sequence[Session], clips: Sequence[Clip]) -> dict[str, list[Session]]:
    """By the clips' names. What only one of the two has is named."""
    by_clip = _matched(sessions, clips)
    used = {session.origin for own in by_clip.values() for session in own}
    if unused := [f"{each.file} ({each.origin.place})" for each in sessions if each.origin not in used]:
        warn(
            f"the list has nothing on these recordings of {sessions[0].origin.source}, so they are left out: "
            f"{some(unused, 10)}. If one was watched and nothing happened, give it a row without a label in the list."
        )
    return by_clip


def cells_by_clip(sessions: Sequence[Session], clips: Sequence[Clip]) -> dict[str, dict[str, str]]:
    """Those on which all of a clip's rows agree. Animals of one cage may each have their own row."""
    by_clip = _matched(sessions, clips)
    animals = defaultdict(list)
    for clip in clips:
        animals[clip.file].append(subject_of(clip.media) or "")
    about = {}
    for clip in clips:
        own = sheet.of_subject(by_clip[clip.media.name], subject_of(clip.media) or "", animals[clip.file])
        about[clip.media.name] = {column: cell for column, cell in sheet.shared_cells(own).items() if cell}
    return about


def _of_clip(clip: Clip, sessions: Sequence[Session]) -> list[Session]:
    """The sheet may have namesakes in other folders, which the list lacks."""
    likeness = [shared_folders(session.file, clip.file) for session in sessions]
    nearest = [session for session, own in zip(sessions, likeness) if own == max(likeness)]
    box = crops.box_in(clip.media.name)
    return [session for session in nearest if not (box and session.crop) or session.crop == box]


def of_subjects(sessions: Sequence[Session], subjects: Sequence[str]) -> Mapping[str, list[Session]]:
    """Of one recording. An animal may have several sessions, such as a baseline and a test."""
    by_subject = {subject: _distinct(sheet.of_subject(sessions, subject, subjects), subjects) for subject in subjects}
    if absent := [subject for subject, own in by_subject.items() if sessions and not own]:
        warn(f"{sessions[0].origin.source} has no row for {some(absent)} in {sessions[0].file}, so that is left out.")
    return by_subject


def _distinct(sessions: Sequence[Session], subjects: Sequence[str]) -> list[Session]:
    """Two rows for the same time would count it twice."""
    by_span: dict[Span, Session] = {}
    for session in sessions:
        if (first := by_span.setdefault(session.span, session)).cells != session.cells:
            has = f"the list's subjects there are {some(subjects)}" if any(subjects) else "the list names no subjects"
            raise session.origin.error(
                f"{session.file} is also on {first.origin.place}, for the same time. Keep one row. If they are of two "
                f"animals, name those alike in a column subject of both files; {has}."
            )
    return list(by_span.values())


def are_carried(listing: Listing) -> bool:
    """Whether `predict` has written the sessions of its sheet beside the events."""
    return any(set(columns) <= listing.columns.keys() for columns in (SESSION, SESSION_FRAMES))


def carried(listing: Listing, clip: Clip, subject: str) -> Session:
    about = listing.about.of(clip.media.name, subject)
    in_frames = any(map(about.get, SESSION_FRAMES))
    unit = "frames" if in_frames else "seconds"
    columns = SESSION_FRAMES if in_frames else SESSION
    origin = clip.annotations[0].origin
    try:
        start, end = (cells.time(about.get(column) or "", unit, None) for column in columns)
    except ValueError as error:
        raise origin.error(f"of the session, {error}") from None
    return Session(origin, clip.file, None, Span(start, end, in_frames), {})
