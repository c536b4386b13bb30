"""Which column of a table plays which role, from the header's names and `data.columns`."""

import itertools
import operator
import re
import shlex
from collections.abc import Callable, Iterable, Sequence

from jaxtd.annotations.table import SPLITS
from jaxtd.annotations.tables import cells
from jaxtd.annotations.tables.names import (
    has_unknown_unit,
    is_index,
    is_subject,
    key,
    may_be_group,
    may_be_outcome,
    needs_partner,
    position_named,
    rank,
    suggestion,
    time_named,
    unit_named,
)
from jaxtd.annotations.tables.table import Column, Table, is_clip_name
from jaxtd.errors import JaxtdError, did_you_mean, some
from jaxtd.media import files, series

TIMES = ("start", "end", "duration")
_WITHOUT_UNIT = ("path", "label", "split", "group", "subject", "coder", "crop", "rate")
POSITIONS = ("frame", "time")  # of a row that is of one frame
WHEN = (*TIMES, "start_frame", "end_frame", *POSITIONS)
ROLES = (*_WITHOUT_UNIT, *WHEN)
Roles = dict[str, Column]
_SAMPLE = 100  # cells, which show what a column holds
_DATE_OR_HOUR = re.compile(r"\d+[-/.]\d+[-/.]\d+\b.*|(?!12:.*AM).*[AP]M", re.IGNORECASE)  # 12:00:05 AM may be 5 s


def header_score(setting: str | None) -> Callable[[Sequence[str]], int]:
    """Scores a row by how many roles it names. Only one with both path and label scores above len(ROLES)."""
    chosen = {
        key(name): (role, unit) for role, (name, unit) in _chosen(setting).items() if name and not name.isdecimal()
    }

    def score(row: Sequence[str]) -> int:
        names = [name for name in row[:1000] if name]
        if len(row) < 2 or any(map(is_clip_name, names)):
            return 0
        suggested = (chosen.get(key(name)) or suggestion(name) for name in names)
        roles = {role for role, _ in filter(None, suggested)}
        if {"path", "label"} <= roles:
            return len(ROLES) + len(roles)
        if any(name.isdecimal() or "/" in name or "\\" in name for name in names):  # a clip of class "name", say
            return 0
        return len(roles) if "path" in roles or (len(roles) > 1 and "label" in roles) else 0

    return score


def names(table: Table) -> list[str]:
    """A name for each column, distinct also where the header's are empty or repeated."""
    header = table.header or ["" for _ in max(table.rows, key=len)]
    distinct: dict[str, None] = {}
    for place, name in enumerate(header, 1):
        name = " ".join(name.split()) or f"column {place}"
        distinct[f"{name} (column {place})" if name in distinct else name] = None
    return list(distinct)


def named(table: Table, wanted: Sequence[str]) -> list[Column]:
    """The columns that `task.targets` names, under those names."""
    return [Column(_place(table, names(table), name, "task.targets names "), name) for name in wanted]


def assign(table: Table, setting: str | None, targets: Sequence[Column], notes: list[str]) -> Roles:
    """The column of each role that has one, among those that are no `targets`."""
    header = names(table)
    chosen = _chosen(table.implied) | _chosen(setting)
    chosen.pop("subject", None)  # its column may give the groups too
    roles = dict(
        _by_unit(role, _find(table, header, role, name, unit)) for role, (name, unit) in chosen.items() if name
    )
    taken = {column.place for column in (*roles.values(), *targets)}
    if table.header is None:
        filled = sorted(table.filled() - taken)
        wanted = [role for role in (("path",) if targets else ("path", "label")) if role not in chosen]
        if len(filled) == len(wanted):
            filled.sort(key=lambda place: not _names_a_clip(table, place))
            roles |= {role: Column(place, header[place]) for role, place in zip(wanted, filled)}
        return _with_units(table, roles, notes)
    free = [Column(place, header[place]) for place in range(len(table.header)) if place not in taken]
    settled = set(chosen) | {role.removesuffix("_frame") for role in chosen} | {f"{role}_frame" for role in chosen}
    for role, candidates in _candidates(table, free).items():
        unused = (c for c in candidates if all(c.place != other.place for other in roles.values()))
        if role not in settled and (column := next((c for c in unused if _fits(table, role, c)), None)):
            written = key(table.header[column.place])
            if sum(key(table.header[c.place]) == written and c.unit == column.unit for c in candidates) > 1:
                raise JaxtdError(
                    f"{table.name}: two columns are named {table.header[column.place]}. Keep one, or choose by "
                    f"number, as in --data.columns {role}={column.place + 1}."
                )
            roles[role] = column
    if "split" not in roles and "split" not in chosen and len(roles) < len(header):
        places = {column.place for column in roles.values()}
        if holding := next((c for c in free if c.place not in places and _holds_splits(table, c)), None):
            roles["split"] = holding
    if "coder" in roles.keys() - chosen.keys() and not differs_within_a_file(table, roles, roles["coder"]):
        del roles["coder"]
    if "label" in roles.keys() - chosen.keys() and _is_coordinate(roles, free):
        del roles["label"]
    return _with_units(table, _whole_spans(table, roles, settled), notes)


def without_role(table: Table, used: Iterable[Column]) -> list[Column]:
    """The columns that have a name and cells, but no role."""
    header = table.header or ()
    taken = {column.place for column in used} | _row_numbers(table)
    every = (Column(place, name) for place, name in enumerate(names(table)) if header and header[place])
    return [column for column in every if column.place not in taken and any(table.column(column.place))]


def position(table: Table, setting: str | None, roles: Roles, targets: Sequence[Column]) -> Roles:
    """The column that is named as if it said which frame each row is of, in a table that has no other times."""
    if table.header is None or roles.keys() & set(WHEN):
        return {}
    chosen = _chosen(table.implied) | _chosen(setting)
    taken = {column.place for column in (*roles.values(), *targets)}
    candidates = [
        (meaning[0], Column(place, name, meaning[1]))
        for place, name in enumerate(names(table))
        if place not in taken and (meaning := position_named(name)) and meaning[0] not in chosen
    ]
    return dict(sorted(candidates)[:1])


def chosen_among(table: Table, setting: str | None, roles: Roles) -> Roles:
    """For a tool's file, in which nothing is guessed: `roles`, with the changes that `data.columns` makes."""
    chosen = {role: name for role, (name, _) in _chosen(setting).items()}
    kept = {role: column for role, column in roles.items() if role not in chosen}
    return kept | {role: _find(table, names(table), role, name, None) for role, name in chosen.items() if name}


def subject(table: Table, setting: str | None, roles: Roles, targets: Sequence[Column]) -> Column | None:
    """The column that says who did it. Of several, one that tells the rows of a file apart is preferred."""
    header = names(table)
    chosen = _chosen(table.implied) | _chosen(setting)
    if "subject" in chosen:
        name, _ = chosen["subject"]
        return _find(table, header, "subject", name, None) if name else None
    taken = {column.place for role, column in roles.items() if role != "group"} | {column.place for column in targets}
    candidates = [Column(place, name) for place, name in enumerate(header) if place not in taken and is_subject(name)]
    candidates.sort(key=lambda column: (not differs_within_a_file(table, roles, column), rank("group", column.name)))
    return candidates[0] if candidates else None


def rate(table: Table, roles: Roles, targets: Sequence[Column], may_be_target: bool) -> Column | None:
    """The column with each file's frames a second, in a list of files that may have no timestamps."""
    paths = table.column(roles["path"].place) if "path" in roles else [""]
    if files.suffix(paths[0]) not in {".npy", *series.SUFFIXES}:
        return None
    taken = {column.place for column in (*roles.values(), *targets)}
    spelling = "fps|(frame|sampl(e|ing))(rate|freq(uency)?)" + ("" if may_be_target else "|rate|fs|hz|freq(uency)?")
    free = (Column(place, name) for place, name in enumerate(table.header or ()) if place not in taken)
    named = (column for column in free if re.fullmatch(f"({spelling})(hz)?", key(column.name)))
    return next((column for column in named if holds(table, column.place, cells.is_number)), None)


def need(table: Table, roles: Roles, wanted: Sequence[str]) -> None:
    if not (absent := [role for role in wanted if role not in roles]):
        return
    if table.header is None:
        raise table.error(
            0,
            f"there is no header, and the cells are not just a path and a label: {some(table.rows[0], 8)[:200]}. Start "
            "with a line such as path,label,split or number the columns, as in --data.columns path=1,label=2.",
        )
    raise lacking(table.name, names(table), absent)


def lacking(source: str, header: Sequence[str], absent: Sequence[str]) -> JaxtdError:
    return JaxtdError(
        f"{source} has no {' or '.join(absent)} column; its columns are {some(header, 30)[:600]}. "
        f"Name them path,label or choose them with --data.columns {','.join(f'{role}=COLUMN' for role in absent)}."
    )


def describe(table: Table, roles: Roles, targets: Sequence[Column], notes: list[str]) -> dict[str, str | None]:
    """Each column's role. The ignored ones are noted."""
    role_at = {column.place: role for role, column in roles.items()} | {c.place: "target" for c in targets}
    header = names(table)
    filled = {place for place, name in enumerate(table.header or ()) if name}
    filled |= table.filled() if len(filled) < len(header) else set()
    filled -= _row_numbers(table)
    shown = [place for place in range(len(header)) if place in role_at or place in filled]
    if ignored := [header[place] for place in shown if place not in role_at and header[place] not in table.idle]:
        maybe = [name for name in ignored if may_be_group(name) and "group" not in roles]
        advice = (
            f"If clips with the same {maybe[0]} belong together, give --data.columns group={maybe[0]}."
            if maybe
            else "A run only compares its errors between their groups. To use one, give it a role with --data.columns, "
            "as in group=COLUMN, or name it in --task.targets."
        )
        notes.append(f"{table.name}: these columns are ignored: {some(ignored, 50)}. {advice}")
    return {header[place]: role_at.get(place) for place in shown}


def holds(table: Table, place: int, fits: cells.Test) -> bool:
    """Whether a column has cells, and all of them fit."""
    written = [cell for cell in set(table.column(place)) if not cells.is_missing(cell)]
    return bool(written) and all(map(fits, written))


def holds_mostly(table: Table, place: int, fits: cells.Test) -> bool:
    """Whether most of a column's different cells fit. A mistyped one is then refused, and does not hide the column."""
    written = itertools.filterfalse(cells.is_missing, dict.fromkeys(table.column(place)))
    sample = list(itertools.islice(written, _SAMPLE))
    return 2 * sum(map(fits, sample)) > len(sample)


def holds_flags(table: Table, place: int) -> bool:
    return holds_mostly(table, place, cells.is_flag) and not any(map(cells.is_measurement, set(table.column(place))))


def are_in_order(
    table: Table, first: Column, second: Column, is_before: Callable[[float, float], bool] = operator.lt
) -> bool:
    """Whether two columns hold times, and in each row that has both, the first is before the second."""
    pairs = list(filter(all, zip(table.column(first.place), table.column(second.place))))
    units = [column.unit or first.unit or second.unit or "seconds" for column in (first, second)]
    times = ([cells.time(cell, unit, None) or 0 for cell, unit in zip(pair, units)] for pair in pairs)
    try:
        return bool(pairs) and all(itertools.starmap(is_before, times))
    except ValueError:
        return False


def given(setting: str | None, role: str) -> str | None:
    """The name that `data.columns` gives for a role."""
    return _chosen(setting).get(role, (None, None))[0]


def rules_out(setting: str | None, roles: Sequence[str]) -> bool:
    """Whether `data.columns` says that one of these roles has no column."""
    return any(role in roles and not name for role, (name, _) in _chosen(setting).items())


def only(setting: str | None, roles: Sequence[str]) -> str | None:
    """`data.columns` with just these roles."""
    return ",".join(f"{role}={name}" for role, (name, _) in _chosen(setting).items() if role in roles) or None


def _chosen(setting: str | None) -> dict[str, tuple[str | None, str | None]]:
    """The column's name and unit for each role in `data.columns`. No name means that the role has no column."""
    chosen: dict[str, tuple[str | None, str | None]] = {}
    # A comma that no ROLE= follows belongs to a column's name.
    for pair in re.split(r",(?=\s*\w+\s*=)", setting.strip(" ,")) if setting else ():
        written, equals, name = (part.strip() for part in pair.partition("="))
        plain = (written.lower(), None) if written.lower() in _WITHOUT_UNIT else None
        role, unit = plain or time_named(written) or position_named(written) or (None, None)
        if not (equals and role) or role in chosen:
            raise JaxtdError(
                f"data.columns has {pair!r}, but takes ROLE=COLUMN, once for each role, as in path=clip,label=tag. The "
                f"roles are {', '.join(ROLES)}.{did_you_mean(written, set(ROLES) - {written})}"
            )
        chosen[role] = (None if name.lower() in ("", "none") else name, unit)
    return chosen


def _find(table: Table, header: list[str], role: str, name: str, unit: str | None) -> Column:
    place = _place(table, header, name, f"data.columns gives {role}=")
    return Column(place, header[place], None if role in _WITHOUT_UNIT else unit or unit_named(header[place]))


def _place(table: Table, header: list[str], name: str, asked: str) -> int:
    places = [n for n, each in enumerate(header) if each == name]
    places = places or [n for n, each in enumerate(header) if key(name) and key(each) == key(name)]
    if not places and re.fullmatch("[0-9]{1,5}", name) and 0 < int(name) <= len(header):
        places = [int(name) - 1]
    if len(places) != 1:
        raise JaxtdError(
            f"{asked}{name}, but {table.name} has {len(places) or 'no'} such columns. Its columns "
            f"are {some(header, 30)[:600]}.{did_you_mean(name, header)}"
        )
    return places[0]


def _candidates(table: Table, free: list[Column]) -> dict[str, list[Column]]:
    """For each role, the columns whose names suggest it, best first."""
    by_role: dict[str, list[Column]] = {role: [] for role in ROLES}
    for column in free:
        if suggested := suggestion(column.name):
            role, unit = suggested
            by_role[role].append(column._replace(unit=unit))
    for role, columns in by_role.items():
        columns.sort(key=lambda column: rank(role, column.name))
    # Of an id and a name, the one that looks like a file is the path.
    if not (
        by_role["path"] and re.fullmatch("(?!.*(id|url)$).*(path|file|video|clip).*", key(by_role["path"][0].name))
    ):
        files = [column for column in (*by_role["path"], *free) if _names_a_clip(table, column.place)]
        by_role["path"] = list(dict.fromkeys([*files, *by_role["path"]]))
    return by_role


def _names_a_clip(table: Table, place: int) -> bool:
    return any(is_clip_name(cell) and "://" not in cell for cell in table.rows[0][place : place + 1])


def _fits(table: Table, role: str, column: Column) -> bool:
    """A column that is named for its role plays it. Another name may mean something else, so its cells decide."""
    if role == "crop":  # or it is wheat
        return any(re.fullmatch(r"\W*(\d+\W+){2,}\d+\W*", cell) for cell in table.column(column.place))
    if key(column.name) == role or role not in ("split", "group", *TIMES):
        return True
    values = [cell for cell in table.column(column.place) if not cells.is_missing(cell)]
    if role == "split":  # most are enough, so that a misspelt one is reported
        return 2 * sum(cell.lower() in SPLITS for cell in values) > len(values)
    if role == "group":  # one subject throughout leaves nothing to hold out
        return len(set(values)) > 1
    return any(re.match(r"[.,:]?\d", cell) and not _DATE_OR_HOUR.fullmatch(cell) for cell in values[:_SAMPLE])


def _is_coordinate(roles: Roles, free: list[Column]) -> bool:
    """y is the usual name of the class, unless it stands beside x or z. R calls its row numbers X."""
    taken = {column.place for column in roles.values()}
    others = (column for column in free if column.place not in taken and not (column.place == 0 and column.name == "X"))
    return key(roles["label"].name) == "y" and any(key(column.name) in ("x", "z") for column in others)


def _row_numbers(table: Table) -> set[int]:
    """The places of the columns that pandas and R add at the left."""
    indexes = itertools.takewhile(is_index, table.header or ())
    cells_at = {place: table.column(place) for place, _ in enumerate(indexes)}
    return {place for place, own in cells_at.items() if all(map(str.isdecimal, own)) and len(set(own)) == len(own)}


def differs_within_a_file(table: Table, roles: Roles, column: Column) -> bool:
    paths = table.column(roles["path"].place) if "path" in roles else ["" for _ in table.rows]
    return len(set(zip(paths, table.column(column.place)))) > len(set(paths))


def _holds_splits(table: Table, column: Column) -> bool:
    splits = {SPLITS.get(cell.lower()) for cell in set(table.column(column.place)) if not cells.is_missing(cell)}
    return len(splits) > 1 and None not in splits


def _by_unit(role: str, column: Column) -> tuple[str, Column]:
    return f"{role}_frame" if role in ("start", "end") and column.unit == "frames" else role, column


def _whole_spans(table: Table, roles: Roles, chosen: set[str]) -> Roles:
    """`roles` without the guessed times that make no span."""
    start, end, duration = (roles.get(role) or roles.get(f"{role}_frame") for role in TIMES)
    if end and duration and not start and key(end.name).startswith("offset") and "end" not in chosen:
        # An offset is how far into its file a span begins, or else the opposite of an onset that has another name.
        others = (column for column in without_role(table, roles.values()) if may_be_outcome(column.name))
        onset = next((column.name for column in others if are_in_order(table, column, end)), None)
        if onset or are_in_order(table, duration, end, operator.le):
            raise JaxtdError(
                f"{table.name}: {end.name} may be where each span begins or where it ends. If it begins there, give "
                f"--data.columns {shlex.quote(f'start={end.name},duration={duration.name}')}. Otherwise name a column "
                f"of starts, as in {shlex.quote('start=' + (onset or 'COLUMN'))}."
            )
        roles = {role.replace("end", "start"): column for role, column in roles.items()}
        start = end
        end = None
    unused = set()
    if duration and "duration" in chosen:
        unused |= {"end", "end_frame"}
    elif end or not start:  # the whole file's length, or said twice
        unused.add("duration")
    if not (start and (end or duration)):
        unused |= {role for role, column in roles.items() if needs_partner(column.name)}
    return {role: column for role, column in roles.items() if role not in unused - chosen}


def _with_units(table: Table, roles: Roles, notes: list[str]) -> Roles:
    """A time without a unit takes that of the span's other end."""
    times = {role: column for role, column in roles.items() if role.removesuffix("_frame") in TIMES}
    units = {column.unit for column in times.values()} - {None}
    shared = units.pop() if len(units) == 1 and len(times) == 2 else "seconds"
    settled = {role: column for role, column in roles.items() if role not in times}
    for role, column in times.items():
        # An end is in its start's unit, but a duration is often in seconds beside either.
        if column.unit is None and (has_unknown_unit(column.name) or (role == "duration" and shared != "seconds")):
            raise JaxtdError(
                f"{table.name}: the unit of {column.name} is not known. Convert it to seconds, or give the unit, as in "
                f"--data.columns {shlex.quote(f'{role}_ms={column.name}')} (or _s, _min, _frames)."
            )
        if column.unit is None and (shared != "seconds" or re.search(r"[(\[]", column.name)):
            notes.append(
                f"{table.name}: {column.name} is read as {shared}. If that is wrong, give the unit, as in "
                f"--data.columns {role}_ms={column.name} (or _s, _min, _frames)."
            )
        settled.update([_by_unit(role, column._replace(unit=column.unit or shared))])
    return settled
