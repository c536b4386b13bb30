"""A plain table with a path and a label in each row. Its columns' roles are guessed from their names and cells."""

import dataclasses
from collections.abc import Sequence

from jaxtd.annotations import clock
from jaxtd.annotations.formats import clocks, rows
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import Layout
from jaxtd.annotations.table import WHOLE, Annotations, Asked, Guess, Origin, Problem, Span, unused
from jaxtd.annotations.tables import cells, columns, locating, names, remarks, reviewed, targets, times
from jaxtd.annotations.tables.columns import Roles
from jaxtd.annotations.tables.table import Table, is_clip_name
from jaxtd.annotations.tables.times import Times
from jaxtd.errors import JaxtdError, some
from jaxtd.media import files
from jaxtd.media.timeline import Media

_CONVENTIONS = 1.5  # frames, by which lists differ that count from 1 or leave a span's end out
_TYPED_WITHIN = 0.051  # seconds, with one decimal
_SAY_IF_POINTS = (
    "If all rows are point events, give --data.columns start=COLUMN,end=COLUMN, with the time's column twice."
)


def read(file: LabelFile) -> Annotations:
    return read_tables(file.tables, file)


def read_tables(tables: Sequence[Table], file: LabelFile) -> Annotations:
    """Of several tables, those named for a split are used, or else the first with a path and a label."""
    score = columns.header_score(file.data.columns)
    used = {table: split for table in tables if (split := names.split_named(table.part or ""))}
    if "train" not in used.values() or len(used) < 2:
        listed = [table for table in tables if score(table.header or ()) > len(columns.ROLES)] or tables
        current = [table for table in listed if not names.is_set_aside(table.part or "")] or listed
        first = current[0]
        _refuse_rival_tables(first, current)
        used = {first: ""}
    others = (str(table.part) for table in tables if table not in used)
    file.leave_out("some of its lists", others, "To use several, name them train, val and test, or join them.")
    annotations = Annotations()
    for table, split in used.items():
        annotations.extend(read_table(table, dataclasses.replace(file, split=split or file.split)))
    return annotations


def _refuse_rival_tables(first: Table, tables: Sequence[Table]) -> None:
    """Another with the same columns and other rows may be more of the labels, or another version of them."""
    if not first.header or not tables[1:]:
        return
    known = set(first.rows)
    alike = [table for table in tables if table.header == first.header and not known.issuperset(table.rows)]
    if rivals := [table for table in alike if not _is_unlabelled(table)]:
        parts = [str(table.part) for table in (first, *rivals)]
        raise JaxtdError(
            f"{first.path} has lists with the same columns in {some(parts, 10)}. Join them into one, name them train, "
            "val and test, or save the one that is meant by itself."
        )


def read_table(table: Table, file: LabelFile) -> Annotations:
    notes = file.notes
    if not table.rows:
        return Annotations()
    lost = (f"{table.unit} {number}" for number, row in table.titles if any(map(is_clip_name, row)))
    notes += unused(table.name, "clips above the header", lost)
    if file.split == "test" and _is_unlabelled(table):
        notes.append(f"{table.name} has no labels, so it is not used.")  # as published test lists often do not
        return Annotations()
    table, layout = _with_layout(table, file)
    roles = layout.roles
    rows.check_cells(table, roles)
    when = times.read(table, roles, notes)
    timing_roles = {
        role: column for role, column in roles.items() if role != "label" or not file.asked.simplest.numbers
    }
    are_frame_labels = times.are_frame_labels(table, timing_roles, when, not file.video, notes)
    layout = layout._replace(are_frame_labels=are_frame_labels)
    labels = table.cells(roles.get("label")).texts
    splits = [split or file.split for split in table.cells(roles.get("split")).parsed(cells.split)]
    paths = locating.locate(table, table.column(roles["path"].place), file.videos, notes, labels, splits)
    if file.video or are_frame_labels:
        when = when._replace(frames=clocks.counted_from_zero(table.name, when.frames, paths, notes))
    media = clocks.recordings(paths, rows.rates(table, roles.get("rate"), paths), file.data)
    annotations = rows.annotate(table, layout, media, _spans(table, when, media, file), file)
    annotations.why_not_per_frame = when.why_not_per_frame
    if file.asked.may_be_per_frame and not file.asked.are_corrections and roles.keys() & set(columns.WHEN):
        annotations.rows = reviewed.with_the_rest_unknown(table, annotations.rows)
    if dicom := {path: None for path in paths if path[-4:].lower() == ".dcm"}:
        annotations.problems += [Problem(path, files.DICOM) for path in dicom]
        annotations.rows = [row for row in annotations.rows if row.media.name not in dicom]
    annotations.rows = clocks.on_own_clocks(annotations.rows, file)
    if file.video and "time" in roles and len(table.rows) > 3:
        reading = "labels of frames" if are_frame_labels else "point events"
        annotations.guesses[_SAY_IF_POINTS] = Guess(reading, table.name)
    return annotations


def _with_layout(table: Table, file: LabelFile) -> tuple[Table, Layout]:
    """The table without its totals and remarks, which would hide what its columns hold."""
    setting = file.data.columns
    asked = file.asked
    named = columns.named(table, asked.columns)
    roles = columns.assign(table, setting, named, file.notes)
    position = columns.position(table, setting, roles, named)
    if "rate" not in roles and (rate := columns.rate(table, roles, named, asked.simplest.numbers)):
        roles["rate"] = rate
    table = remarks.dropped(table, roles | position, file.videos, file.notes)
    if position and _gives_each_rows_frame(table, roles, position, asked):
        roles |= position
    if not named and columns.given(setting, "label"):
        named = [roles["label"]]
    columns.need(table, roles, ["path"] if named or "path" in roles else ["path", "label"])
    free = columns.without_role(table, [*roles.values(), *named])
    if not columns.rules_out(setting, ("start", "end")):
        unexplained = [column for column in free if column.name not in table.idle]
        times.refuse_unnamed_spans(table, roles, unexplained, has_labels=bool(named) or "label" in roles)
    if named:
        predicted = targets.named(table, roles, named, asked)
    else:
        predicted = targets.guessed(table, roles, free, asked, of_frames=bool(roles.keys() & set(columns.POSITIONS)))
    columns.need(table, roles, [] if predicted.columns else ["label"])
    subject = columns.subject(table, setting, roles, predicted.columns)
    return table, Layout(roles, predicted, subject, names_all_subjects=asked.are_corrections)


def _gives_each_rows_frame(table: Table, roles: Roles, position: Roles, asked: Asked) -> bool:
    """A column named time may also say when a clip was filmed, or when one of its labels was given."""
    (column,) = position.values()
    if asked.simplest.per_frame:
        return True
    if not ("path" in roles and times.holds_positions(table, column)):
        return False
    paths = table.column(roles["path"].place)
    if asked.may_be_per_frame or (asked.simplest.is_one_class and not ("label" in roles or asked.columns)):
        # A row for each file labels that file, unless nothing but the time could tell the files apart.
        is_one_label = "label" in roles and len(set(table.column(roles["label"].place))) == 1
        return len(set(paths)) < len(paths) or len(paths) == 1 or is_one_label
    if asked.simplest.several and "label" in roles:
        return False
    # For a task with one answer for a clip, it matters only if a file's rows say different things.
    if "label" in roles:
        statements: set[tuple[str, ...]] = set(zip(paths, table.column(roles["label"].place)))
    else:
        statements = {(*row[: column.place], *row[column.place + 1 :]) for row in table.rows}
    return len(statements) > len(set(paths))


def _spans(table: Table, when: Times, media: Sequence[Media], file: LabelFile) -> list[Span]:
    """Of a span in both units, a recording with timestamps takes the seconds."""
    spans = [frames or seconds or WHOLE for seconds, frames in zip(when.seconds, when.frames)]
    for place, (seconds, frames) in enumerate(zip(when.seconds, when.frames)):
        if seconds and frames:
            _check_agreement(seconds, frames, table.origin(place), media[place], file)
            spans[place] = seconds if clocks.has_timestamps(media[place]) else frames
    return spans


def _check_agreement(seconds: Span, frames: Span, origin: Origin, media: Media, file: LabelFile) -> None:
    """Refuses a row whose frames and seconds differ, since either may be a correction."""
    own = clock.of(media.name)
    rate = file.data.label_fps or (own.is_steady and own.rate if own else file.data.own_rate)
    for side, frame, time in zip(("start", "end"), frames, seconds):
        if not rate or frame is None or time is None:
            continue
        meant = (frame + (side == "end")) / rate
        if abs(meant - time) > max(_CONVENTIONS / rate, _TYPED_WITHIN):
            raise origin.error(
                f"the frames and seconds disagree: the {side} is {time:g} s, but frame {frame:.0f} means {meant:.3f} "
                "s. Empty the cells that are wrong, or remove their columns. If the frames were counted at another "
                "rate, give it as --data.label_fps."
            )


def _is_unlabelled(table: Table) -> bool:
    """Whether nothing but paths and splits is filled in."""
    roles = columns.assign(table, None, [], [])
    if table.header and "label" in roles:
        return not any(table.column(roles["label"].place))
    return len(table.filled() - {column.place for role, column in roles.items() if role != "path" and table.header}) < 2
