"""A BORIS project, as the table that exporting its events would give."""

from collections.abc import Iterator

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.tables import records
from jaxtd.annotations.tables.records import Json, as_object
from jaxtd.annotations.tables.table import Table
from jaxtd.errors import JaxtdError, some

_HEADER = (
    *("Observation id", "Source", "Time offset (s)", "Media duration (s)"),
    *("Time", "Subject", "Behavior", "Modifiers", "Behavior type"),
)


def table_of(file: LabelFile) -> Table | None:
    project = as_object(file.json)
    if not {"observations", "behaviors_conf"} <= project.keys():
        return None
    behaviours = map(as_object, as_object(project["behaviors_conf"]).values())
    is_state = {str(each.get("code")): "state" in str(each.get("type")).lower() for each in behaviours}
    observations = {name: as_object(value) for name, value in as_object(project["observations"]).items()}
    variables = {name: as_object(each.get("independent_variables")) for name, each in observations.items()}
    others = list(dict.fromkeys(column for each in variables.values() for column in each))
    table, empty = Table(file.path, (*_HEADER, *others), unit="event"), []
    for name, observation in observations.items():
        if observation.get("media_creation_date_as_offset"):
            raise JaxtdError(
                f"{file.path}: the times of {name} are dates, from when its videos were made. In BORIS, shift its "
                "events so that they count from the start of the first video."
            )
        with records.reading(file.path):
            rows = list(_rows(name, observation, is_state, file.label_type.per_frame))
        table.rows += [(*row, *(str(variables[name].get(column, "")) for column in others)) for row in rows]
        table.numbers += range(len(table.numbers) + 1, len(table.rows) + 1)
        empty += [] if rows else [name]
    if empty:
        file.notes.append(f"{file.path}: observations without events count as not coded yet: {some(empty)}.")
    return table


def _texts(value: Json) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else []


def _rows(
    name: str, observation: dict[str, Json], is_state: dict[str, bool], per_frame: bool
) -> Iterator[tuple[str, ...]]:
    events = observation.get("events")
    if not (isinstance(events, list) and events):
        return
    players = {number: _texts(paths) for number, paths in sorted(as_object(observation.get("file")).items()) if paths}
    lengths, offset = as_object(as_object(observation.get("media_info")).get("length")), observation.get("time offset")
    about = (
        name,
        "|".join(f"player #{number}:{';'.join(paths)}" for number, paths in players.items()) or "NA",
        str(offset or 0),
        "|".join(";".join(str(lengths.get(path, "NA")) for path in paths) for paths in players.values()),
    )
    # A state's events are its starts and stops in turn.
    started = set[tuple[str, ...]]()
    for time, subject, code, modifier in sorted(
        (_texts(each)[:4] or ["nan"] for each in events), key=lambda e: float(e[0])
    ):
        if code not in is_state:
            raise JaxtdError(f"{name} has events of {code}, which is not in the ethogram. Add it there in BORIS.")
        state = (subject, code, modifier)
        started ^= {state}
        yield *about, time, *state, ("START" if state in started else "STOP") if is_state[code] else "POINT"
    # Coding may be limited to a stretch, and then nobody looked at the rest.
    first, last = map(float, _texts(observation.get("observation time interval")) or ["0", "0"])
    total = sum(float(str(lengths.get(path, 0))) for path in next(iter(players.values()), []))
    for start, end in ((0, first), (last or total, total)) if per_frame else ():
        for edge, status in ((start, "START"), (end, "STOP")) if start < end else ():
            yield *about, f"{edge + float(str(offset or 0)):.3f}", "", "", "", status
