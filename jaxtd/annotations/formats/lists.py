"""Any list with a path and a label in each row. Other formats' adapters make such a table, and hand it on."""

import dataclasses
import functools
import math
import os
import shlex
from collections.abc import Callable, Iterable, Sequence

from jaxtd.annotations import clock, coverage
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import ALL_NUMBERS, WHOLE, Annotation, Annotations, Guess, Origin, Problem, Span
from jaxtd.annotations.tables import columns, labels, locating, names, remarks, reviewed, rows
from jaxtd.annotations.tables.columns import Column
from jaxtd.annotations.tables.rows import Row
from jaxtd.annotations.tables.table import Table, is_clip_name
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, some
from jaxtd.media import files, series, tracked
from jaxtd.media.arrays import Array
from jaxtd.media.crops import Cropped
from jaxtd.media.images import ImageFolder
from jaxtd.media.opening import media_of
from jaxtd.media.series import Series
from jaxtd.media.timeline import Media

# For a format whose rows do not name their files plainly. It is given the rows, their path's column and their folder.
FindFiles = Callable[[list[Row], Column, str], Iterable[Row]]
_CONVENTIONS = 1.5  # frames, by which lists differ that count from 1 or leave a span's end out
_TYPED_WITHIN = 0.051  # seconds, with one decimal
_CARRIED = (None, "group", "split", "subject", "rate")  # the roles of columns that describe a recording


def read(file: LabelFile) -> Annotations:
    return read_tables(file.tables, file)


def read_tables(found: Sequence[Table], file: LabelFile) -> Annotations:
    """Of several tables, those named for a split are used, or else the first with a path and a label."""
    score = columns.header_score(file.data.columns)
    used = {table: split for table in found if (split := names.split_named(table.part or ""))}
    if "train" not in used.values() or len(used) < 2:
        used = {max(found, key=lambda table: score(table.header or ()) > len(columns.ROLES)): ""}
    if unused := [str(table.part) for table in found if table not in used]:
        file.notes.append(
            f"{file.path}: only {some([str(table.part) for table in used])} is read, and not {some(unused, 10)}. To "
            "use several, name them train, val and test, or join them."
        )
    annotations = Annotations()
    for table, split in used.items():
        annotations.extend(read_table(table, dataclasses.replace(file, split=split or file.split)))
    return annotations


def read_table(table: Table, file: LabelFile, find_files: FindFiles | None = None) -> Annotations:
    label_type, notes, annotations = file.label_type, file.notes, Annotations()
    if not table.rows:
        return annotations
    if lost := [number for number, row in table.titles if any(map(is_clip_name, row))]:
        notes.append(f"{table.name}: what is above the header is not used, though {table.unit} {lost[0]} names a clip.")
    if file.split == "test" and _is_unlabelled(table):
        notes.append(f"{table.name} has no labels, so it is not used.")  # as published test lists often do not
        return annotations
    named = columns.named(table, () if label_type.columns == ALL_NUMBERS else label_type.columns)
    roles = columns.assign(table, file.data.columns, named, label_type.per_frame, notes)
    if "rate" not in roles and (rate_column := columns.rate(table, roles, named, label_type.numbers)):
        roles["rate"] = rate_column
    table = remarks.dropped(table, roles, file.videos, notes)
    is_chosen = columns.given(file.data.columns, "label") and not (named or label_type.several or label_type.numbers)
    targets = [] if is_chosen else labels.target_columns(table, roles, named, label_type)
    columns.need(table, roles, ["path"])
    subject = columns.subject(table, file.data.columns, roles, targets)
    of_tracks = file.data.tracks or files.suffix(table.column(roles["path"].place)[0]) in series.SUFFIXES
    used = {"subject": subject} | roles if subject and (label_type.per_frame or of_tracks) else roles
    annotations.columns = columns.describe(table, used, targets, [] if label_type.as_written else notes)
    annotations.classes = [column.name for column in targets]
    if times := columns.unread_times(table, roles, targets):
        annotations.has_unread_times, setting = True, shlex.quote("start={},end={}".format(*times))
        advice = f"if {' and '.join(times)} are times, give --data.columns {setting}."
        if label_type.per_frame:
            raise JaxtdError(f"{table.name} has no start and end, which labels in time need; {advice}")
        notes.append(f"{table.name}: {advice}")
    found = rows.read(table, roles, label_type.per_frame, notes)
    if subject:
        found = rows.with_subjects(table, found, subject, label_type.are_corrections)
    is_frame_label = rows.are_frame_labels(table, found, roles, not file.video, notes)
    if file.video and "time" in roles and len(found) > 3:
        advice = (
            "If all rows are point events, give --data.columns start=COLUMN,end=COLUMN, with the time's column twice."
        )
        annotations.guesses[advice] = Guess("labels of frames" if is_frame_label else "point events", table.name)
    found = [row._replace(split=row.split or file.split) for row in found] if file.split else found
    found = labels.with_values(table, found, targets, label_type, notes)
    if label_type.per_frame and not label_type.are_corrections:
        found = reviewed.with_the_rest_unknown(table, found)
    found = list(find_files(found, roles["path"], file.videos)) if find_files else found
    rates = rows.rates(table, roles["rate"], found) if "rate" in roles else {}
    media_at = functools.cache(functools.partial(_media, data=file.data))
    clock_of = functools.cache(clock.of)
    source = table.name
    paths = locating.locate(table, found, file.videos, notes)
    if file.video or is_frame_label:
        found = _counted_from_zero(table, found, paths, notes)
    others = {
        name: table.column(place)
        for place, name in enumerate(table.header or ())
        if name not in table.idle
        and annotations.columns.get(name, "") in (_CARRIED if label_type.per_frame else [None])
    }
    for row, path in zip(found, paths):
        if path[-4:].lower() == ".dcm":
            annotations.problems.append(Problem(path, files.DICOM))
            continue
        media, origin = media_at(path, rates.get(row.path)), Origin(source, table.unit, table.numbers[row.place])
        if row.seconds and row.frames:
            _check_agreement(row, origin, clock_of(path), file)
        span = _span(row, media, origin, file) if row.seconds or row.frames else WHOLE
        if span.in_frames and (rate := file.data.label_fps) and (own := clock_of(path)) and not own.is_counted_at(rate):
            span = clock.in_seconds(span, rate)
        if table.is_from_player and span != WHOLE and not span.in_frames and (own := clock_of(path)):
            if not (converted := own.from_player(span)):
                notes.append(f"{source}: events that are over before the picture of {path} begins are left out.")
                continue
            span = converted
        media = Cropped(media, row.crop) if row.crop else media
        if others:
            annotations.note_about(media.name, {name: cells[row.place] for name, cells in others.items()}, row.subject)
        annotation = Annotation(
            media, row.values, origin, span, row.split, row.group, row.coder, is_frame_label, table.is_from_player
        )
        is_for_the_rest = label_type.per_frame and annotation.is_unknown and not span.start and span.end is None
        annotations.rows.append(annotation._replace(subject=row.subject, is_for_the_rest=is_for_the_rest))
    return annotations


def _media(path: str, rate: float | None, data: DataConfig) -> Media:
    """Tracks get their clock here, since it decides what a row's seconds mean. A video keeps its own."""
    media = media_of(path)
    return tracked.for_run(media, data, rate) if isinstance(media, Series | Array) else media


def _counted_from_zero(table: Table, found: list[Row], paths: list[str], notes: list[str]) -> list[Row]:
    """R and many benchmarks count frames from 1. That is certain where labels run from 1 to the number of frames."""
    first: dict[str, float] = {}
    last: dict[str, float] = {}
    for row, path in zip(found, paths):
        if row.frames:
            first[path] = min(first.get(path, math.inf), row.frames[0] or 0)
            last[path] = max(last.get(path, 0), row.frames[1] or 0)
    if set(first.values()) != {1}:
        return found
    if not any((own := coverage.duration_of(media_of(path))) and own.frames == end for path, end in last.items()):
        notes.append(f"{table.name}: every file starts at 1, but frames are counted from 0 here.")
        return found
    notes.append(f"{table.name}: its frames count from 1, so 1 is taken off each.")
    return [
        row._replace(frames=((row.frames[0] or 1) - 1, row.frames[1] and row.frames[1] - 1)) if row.frames else row
        for row in found
    ]


def _check_agreement(row: Row, origin: Origin, own: clock.PlayerClock | None, file: LabelFile) -> None:
    """Refuses a row whose frames and seconds differ, since either may be a correction."""
    rate = file.data.label_fps or (own.is_steady and own.rate if own else file.data.own_rate)
    if not (rate and row.frames and row.seconds):
        return
    for side, frame, time in zip(("start", "end"), row.frames, row.seconds):
        if frame is None or time is None:
            continue
        meant = (frame + (side == "end")) / rate
        if abs(meant - time) > max(_CONVENTIONS / rate, _TYPED_WITHIN):
            raise origin.error(
                f"the frames and seconds disagree: the {side} is {time:g} s, but frame {frame:.0f} means {meant:.3f} "
                "s. Empty the cells that are wrong, or remove their columns. If the frames were counted at another "
                "rate, give it as --data.label_fps."
            )


def _span(row: Row, media: Media, origin: Origin, file: LabelFile) -> Span:
    fps = file.data.own_rate
    timed = not (isinstance(media, (Array, ImageFolder)) or media.name.lower().endswith((".tif", ".tiff")))
    if isinstance(media, Series) and row.seconds:
        timed = clock.of(media.name) is not None or not os.path.exists(media.name)
    if row.frames and not (row.seconds and timed):
        return Span(*row.frames, True)
    start, end = row.seconds or (None, None)
    if timed or (fps and file.label_type.as_written):
        return Span(start, end)
    if not fps:
        note = media.timeline().note if isinstance(media, Series) else ""  # A fault in the file is raised here.
        raise origin.error(
            f"{row.path} has no timestamps{f' ({note})' * bool(note)}, so seconds cannot apply. If these are frames, "
            "name the columns "
            "start_frame and end_frame (or use data.columns); if seconds, give the frames' rate as --data.rate."
        )
    first = round((start or 0) * fps)
    return Span(first, None if end is None else max(first, round(end * fps) - 1), True)


def _is_unlabelled(table: Table) -> bool:
    """Whether nothing but paths and splits is filled in."""
    roles = columns.assign(table, None, [], False, [])
    if table.header and "label" in roles:
        return not any(table.column(roles["label"].place))
    return len(table.filled() - {column.place for role, column in roles.items() if role != "path" and table.header}) < 2
