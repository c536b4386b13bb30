"""A sheet of recordings as the list of `predict`, whose answers carry its columns along."""

from collections import defaultdict
from collections.abc import Iterable

from jaxtd.annotations import in_time, sheet
from jaxtd.annotations.sheet import Session
from jaxtd.annotations.table import WHOLE, Span
from jaxtd.annotations.tables import names
from jaxtd.config.schema import DataConfig
from jaxtd.media import tracked
from jaxtd.media.crops import Cropped
from jaxtd.media.opening import media_of
from jaxtd.media.spans import Excerpt
from jaxtd.media.timeline import Media
from jaxtd.runtime.terminal import warn

_BEHAVIOUR = {"label", "labels", "behavior", "behaviour", "action", "activity", "event"}


class Sheets:
    """With `cuts`, each session is a clip. Otherwise a recording is predicted whole, and `bouts` finds its sessions."""

    def __init__(self, cuts: bool = False) -> None:
        self._cuts = cuts
        self._sessions: dict[str, list[Session]] = defaultdict(list)  # by the clip's name
        self._columns: dict[str, None] = {}

    def read(self, path: str, root: str | None, data: DataConfig) -> list[Media]:
        """Each of its clips once."""
        notes: list[str] = []
        sessions = sheet.read(path, root, notes)
        for note in notes:
            warn(note)
        if not self._cuts and _BEHAVIOUR.intersection(map(names.key, sessions[0].cells)):
            # It is a list of labels, so its times are those of bouts.
            sessions = [session._replace(span=WHOLE) for session in sessions]
        clips = {}
        for session in sessions:
            media = tracked.for_run(media_of(session.file), data, session.rate)
            media = Cropped(media, session.crop) if session.crop else media
            if self._cuts and session.span != WHOLE:
                media = Excerpt(media, *_on_its_clock(session.span, media, data.own_rate))
            clips[media.name] = media
            session = session._replace(cells=_bounds(session.span, self._cuts) | session.cells)
            self._sessions[media.name].append(session)
            self._columns |= dict.fromkeys(session.cells)
        return list(clips.values())

    def carried(self, media: Media, subject: str | None, columns: Iterable[str]) -> dict[str, object]:
        """The sheet's cells, to follow an answer that has these columns. One is empty where the clip's rows differ."""
        if not self._columns:
            return {}
        sessions = self._sessions.get(media.name, [])
        if subject:
            sessions = [session for session in sessions if session.is_of(subject)] or sessions
        taken = set(map(names.key, columns))
        cells = dict.fromkeys(self._columns) | sheet.shared_cells(sessions)
        return {f"sheet_{key}" if names.key(key) in taken else key: cell for key, cell in cells.items()}


def _bounds(span: Span, is_clip: bool) -> dict[str, str | None]:
    """Events have a start and an end of their own."""
    if span == WHOLE:
        return {}
    of_session = sheet.SESSION_FRAMES if span.in_frames else sheet.SESSION
    headers = [name.removeprefix("session_") if is_clip else name for name in of_session]
    return {header: None if time is None else f"{time:.10g}" for header, time in zip(headers, span[:2])}


def _on_its_clock(span: Span, media: Media, rate: float | None) -> Span:
    """In frames, for a file that has no timestamps."""
    timeline = in_time.timeline_of(media, None)
    if span.in_frames or not rate or not timeline or timeline.times is not None:
        return span
    return Span(round((span.start or 0) * rate), span.end and round(span.end * rate) - 1, in_frames=True)
