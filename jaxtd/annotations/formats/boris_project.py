"""A BORIS project."""

import math
from collections.abc import Iterator, Mapping

import msgspec

from jaxtd.annotations import groups
from jaxtd.annotations.formats.boris_observations import START_OR_STOP, CodedEvent, Coding, Observation, paired
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Origin, Period
from jaxtd.annotations.tables import records
from jaxtd.errors import JaxtdError

PREDICTED = "Predicted by jaxtd"  # the description that marks an observation as one that `predict` wrote
SUBJECTS = "jaxtd subjects"  # such an observation's key for its animals. BORIS keeps keys that it does not know


class _Entry(msgspec.Struct):
    """A behaviour of the ethogram, or a subject."""

    code: str = ""
    type: str = ""
    name: str = ""


class _MediaInfo(msgspec.Struct):
    length: dict[str, str | None] = {}  # by file


class _Stored(msgspec.Struct):
    """An observation. Its numbers are text, as they were written."""

    file: dict[str, list[str]] | list[object] | None = None  # by player. A live observation has an empty list
    events: list[list[object]] = []
    description: str | None = None
    independent_variables: dict[str, object] = {}
    media_info: _MediaInfo = msgspec.field(default_factory=_MediaInfo)
    media_creation_date_as_offset: bool = False
    offset: str | None = msgspec.field(default=None, name="time offset")
    interval: list[str | None] | None = msgspec.field(default=None, name="observation time interval")
    subjects: list[str] = msgspec.field(default=[], name=SUBJECTS)

    @property
    def players(self) -> list[list[str]]:
        return [paths for _, paths in sorted(self.file.items()) if paths] if isinstance(self.file, dict) else []

    @property
    def is_coded(self) -> bool:
        """BORIS makes observations before anyone has watched them, so only jaxtd's own may lack events."""
        return bool(self.events) or PREDICTED in (self.description or "")


class _Project(msgspec.Struct):
    observations: dict[str, _Stored]
    behaviors_conf: dict[str, _Entry]
    subjects_conf: dict[str, _Entry] = {}


def read(file: LabelFile) -> Coding | None:
    if not (isinstance(file.json, dict) and {"observations", "behaviors_conf"} <= file.json.keys()):
        return None
    with records.reading(file.path):
        return _coding(msgspec.convert(file.json, _Project, strict=False), file)


def _coding(project: _Project, file: LabelFile) -> Coding:
    is_state = {behaviour.code: "state" in behaviour.type.lower() for behaviour in project.behaviors_conf.values()}
    coded = {name: stored for name, stored in project.observations.items() if stored.is_coded}
    advice = "If one was watched and nothing happened, mark it with a point event such as `start`."
    file.leave_out("observations without events", (name for name in project.observations if name not in coded), advice)
    filmed = {name: stored for name, stored in coded.items() if stored.players}
    variables = list(dict.fromkeys(name for stored in filmed.values() for name in stored.independent_variables))
    observations = []
    events_so_far = 0
    for name, stored in filmed.items():
        origin = Origin(file.path, "event", events_so_far + 1)
        observations.append(_observation(name, stored, origin, is_state, variables))
        events_so_far += len(stored.events)
    # A project declares the animals of all its cages, so only the events show who was filmed with whom.
    watched = groups.filmed_together([[event.subject for event in each.events] for each in observations])
    observations = [each._replace(subjects=each.subjects or watched) for each in observations]
    declared = [subject.name for subject in project.subjects_conf.values()]
    without_video = [name for name in coded if name not in filmed]
    return Coding(observations, ("Modifiers", *variables), without_video, list(is_state), declared)


def _observation(
    name: str, stored: _Stored, origin: Origin, is_state: Mapping[str, bool], variables: list[str]
) -> Observation:
    if stored.media_creation_date_as_offset:
        raise JaxtdError(
            f"{origin.source}: the times of {name} are dates, from when its videos were made. In BORIS, shift its "
            "events so that they count from the start of the first video."
        )
    described = tuple(str(stored.independent_variables.get(variable) or "") for variable in variables)
    events = paired(sorted(_marks(name, stored, origin, is_state, described), key=lambda mark: mark.start), name)
    files, *others = stored.players
    length_of = stored.media_info.length
    lengths = [_seconds(length_of[path]) for path in files] if all(map(length_of.get, files)) else []
    first, last = map(_seconds, stored.interval or ["0", "0"])
    if last and last <= first:
        raise JaxtdError(f"{origin.source}: the time interval of {name} ends before it starts. Fix it in BORIS.")
    observation = Observation(name, origin, events, files, lengths, _seconds(stored.offset), ("", *described))
    interval = Period(first, last or math.inf)
    return observation._replace(interval=interval, subjects=stored.subjects, has_other_players=bool(others))


def _seconds(written: str | None) -> float:
    if not abs(seconds := float(written or 0)) < 1e12:
        raise ValueError(f"{written} is not a time")
    return seconds


def _marks(
    name: str, stored: _Stored, first: Origin, is_state: Mapping[str, bool], described: tuple[str, ...]
) -> Iterator[CodedEvent]:
    for number, mark in enumerate(stored.events, first.number):
        written, subject, code, modifiers = map(str, mark[:4])
        if code not in is_state:
            raise JaxtdError(f"{name} has events of {code}, which is not in the ethogram. Add it there in BORIS.")
        time = _seconds(written)
        status = START_OR_STOP if is_state[code] else "POINT"
        origin = first._replace(number=number)
        yield CodedEvent(origin, time, time, subject, code, (modifiers,), status, (modifiers, *described))
