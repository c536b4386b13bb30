"""A BORIS project."""

import math
from collections.abc import Iterator, Mapping

from jaxtd.annotations import groups
from jaxtd.annotations.formats.boris_observations import CodedEvent, Coding, Observation, Period
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Origin
from jaxtd.annotations.tables import records
from jaxtd.annotations.tables.records import Json, as_object
from jaxtd.errors import JaxtdError

PREDICTED = "Predicted by jaxtd"  # the description that marks an observation as one that `predict` wrote
SUBJECTS = "jaxtd subjects"  # such an observation's key for its animals. BORIS keeps keys that it does not know


def read(file: LabelFile) -> Coding | None:
    project = as_object(file.json)
    if not {"observations", "behaviors_conf"} <= project.keys():
        return None
    ethogram = map(as_object, as_object(project["behaviors_conf"]).values())
    is_state = {str(each.get("code")): "state" in str(each.get("type")).lower() for each in ethogram}
    every = {name: as_object(each) for name, each in as_object(project["observations"]).items()}
    uncoded = [name for name, each in every.items() if not _is_coded(each)]
    advice = "If one was watched and nothing happened, mark it with a point event such as `start`."
    file.leave_out("observations without events", uncoded, advice)
    without_video = [name for name, each in every.items() if _is_coded(each) and not _players(each)]
    stored = {name: each for name, each in every.items() if _is_coded(each) and _players(each)}
    variables = list(
        dict.fromkeys(name for each in stored.values() for name in as_object(each.get("independent_variables")))
    )
    observations = []
    events_so_far = 0
    with records.reading(file.path):
        for name, each in stored.items():
            origin = Origin(file.path, "event", events_so_far + 1)
            observations.append(_observation(name, each, origin, is_state, variables))
            events_so_far += len(_items(each.get("events")))
    # A project declares the animals of all its cages, so only the events show who was filmed with whom.
    watched = groups.filmed_together([[event.subject for event in each.events] for each in observations])
    declared = [str(as_object(each).get("name")) for each in as_object(project.get("subjects_conf")).values()]
    return Coding(observations, ("Modifiers", *variables), watched, list(is_state), without_video, declared)


def _items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def _texts(value: Json) -> list[str]:
    return list(map(str, _items(value)))


def _players(observation: Mapping[str, Json]) -> list[list[str]]:
    return [paths for _, listed in sorted(as_object(observation.get("file")).items()) if (paths := _texts(listed))]


def _is_coded(observation: Mapping[str, Json]) -> bool:
    """BORIS makes observations before anyone has watched them, so only jaxtd's own may lack events."""
    return bool(_items(observation.get("events"))) or PREDICTED in str(observation.get("description"))


def _observation(
    name: str, stored: Mapping[str, Json], origin: Origin, is_state: Mapping[str, bool], variables: list[str]
) -> Observation:
    if stored.get("media_creation_date_as_offset"):
        raise JaxtdError(
            f"{origin.source}: the times of {name} are dates, from when its videos were made. In BORIS, shift its "
            "events so that they count from the start of the first video."
        )
    own_variables = as_object(stored.get("independent_variables"))
    described = tuple(str(own_variables.get(variable) or "") for variable in variables)
    events = sorted(_events(name, stored, origin, is_state, described), key=lambda event: event.start)
    files, *others = _players(stored)
    length_of = as_object(as_object(stored.get("media_info")).get("length"))
    lengths = [_seconds(length_of[path]) for path in files] if all(map(length_of.get, files)) else []
    first, last = map(_seconds, _items(stored.get("observation time interval")) or ["0", "0"])
    if last and last <= first:
        raise JaxtdError(f"{origin.source}: the time interval of {name} ends before it starts. Fix it in BORIS.")
    offset = _seconds(stored.get("time offset"))
    interval = Period(first, last or math.inf)
    subjects = _texts(stored.get(SUBJECTS))
    return Observation(name, origin, events, files, lengths, offset, ("", *described), interval, subjects, bool(others))


def _seconds(written: Json) -> float:
    if not abs(seconds := float(str(written or 0))) < 1e12:
        raise ValueError(f"{written} is not a time")
    return seconds


def _events(
    name: str, stored: Mapping[str, Json], first: Origin, is_state: Mapping[str, bool], described: tuple[str, ...]
) -> Iterator[CodedEvent]:
    """A state's marks are its starts and stops in turn."""
    marks = []
    for number, mark in enumerate(_items(stored.get("events")), first.number):
        time, subject, code, modifiers = _texts(mark)[:4]
        if code not in is_state:
            raise JaxtdError(f"{name} has events of {code}, which is not in the ethogram. Add it there in BORIS.")
        at = _seconds(time)
        marks.append(CodedEvent(first._replace(number=number), at, at, subject, code, (modifiers, *described)))
    started: dict[tuple[str, ...], CodedEvent] = {}
    for event in sorted(marks, key=lambda each: each.start):
        state = (event.subject, event.behaviour, *event.cells)
        if not is_state[event.behaviour]:
            yield event
        elif state in started:
            yield started.pop(state)._replace(end=event.end)
        else:
            started[state] = event
    for event in started.values():
        raise event.origin.error(f"START has no STOP ({event.behaviour} of {name}). Fix the unpaired events in BORIS.")
