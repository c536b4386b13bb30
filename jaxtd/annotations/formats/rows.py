"""From a table whose columns have roles, and each row's recording and span, to annotations."""

import itertools
from collections.abc import Container, Sequence
from typing import NamedTuple

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import UNKNOWN, WHOLE, Annotation, Annotations, Cell, Origin, Span, Value, blanks
from jaxtd.annotations.tables import cells, columns, values
from jaxtd.annotations.tables.columns import Roles
from jaxtd.annotations.tables.table import Column, Table
from jaxtd.annotations.tables.targets import Targets
from jaxtd.config import settings
from jaxtd.config.settings import Box
from jaxtd.errors import JaxtdError
from jaxtd.media import files, series
from jaxtd.media.crops import Cropped
from jaxtd.media.spans import file_of
from jaxtd.media.timeline import Media

_CARRIED = (None, "group", "split", "subject", "rate")  # the roles of columns that describe a recording


class Layout(NamedTuple):
    """What a table's columns mean."""

    roles: Roles
    targets: Targets = Targets()
    subject: Column | None = None  # It may give the groups too.
    are_frame_labels: bool = False  # and not events
    names_all_subjects: bool = False  # An empty cell then means nobody in particular.
    single_labels: Container[str] = ()  # that a tool declares, whatever marks they hold


def annotate(
    table: Table, layout: Layout, media: Sequence[Media], spans: Sequence[Span], file: LabelFile
) -> Annotations:
    """One for each row, in order."""
    asked = file.asked
    notes = file.notes
    roles = layout.roles
    targets = layout.targets
    in_time = asked.simplest.per_frame or (asked.may_be_per_frame and spans.count(WHOLE) < len(spans))
    given_splits = table.cells(roles.get("split")).parsed(cells.split)
    groups = table.cells(roles.get("group")).parsed(lambda cell: None if cells.is_missing(cell) else cell)
    # A recording's rows share what one of them gives, and the clips of a file do not.
    owners = [each.name for each in media] if in_time else range(len(media))
    notes += _note_on_blanks(table, roles.get("split"), given_splits, owners, "count as training clips")
    notes += _note_on_blanks(table, roles.get("group"), groups, owners, "are in none")
    notes += cells.read_as_one(table.name, "group", filter(None, groups))
    if "crop" in roles:
        media = [
            Cropped(each, box) if box else each for each, box in zip(media, table.cells(roles["crop"]).parsed(crop))
        ]
    if targets.columns:
        written: Sequence[Cell | None] = [None] * len(media)
        row_values = values.read(table, targets, notes)
    else:
        written, row_values = _labels(table, layout, spans)
    rows = map(
        Annotation,
        media,
        row_values,
        map(Origin, itertools.repeat(table.name), itertools.repeat(table.unit), table.numbers),
        spans,
        [split or file.split for split in given_splits],
        groups,
        table.cells(roles.get("coder")).texts,
        written,
        itertools.repeat(layout.are_frame_labels),
        itertools.repeat(False),
        _subjects(table, layout, media),
    )
    annotations = Annotations(list(rows), [column.name for column in targets.columns])
    annotations.has_numbers = targets.are_numbers
    annotations.has_flags = bool(targets.columns) and not targets.are_numbers
    tells_who = in_time or file.data.tracks or files.suffix(file_of(media[0]).name) in series.SUFFIXES
    used = {"subject": layout.subject} | roles if layout.subject and tells_who else roles
    annotations.columns = columns.describe(table, used, targets.columns, [] if asked.as_written else notes)
    _carry_other_columns(table, annotations, _CARRIED if in_time else [None])
    return annotations


def _labels(table: Table, layout: Layout, spans: Sequence[Span]) -> tuple[list[Cell], list[tuple[Value, ...]]]:
    """Each row's cell, and its values if that holds one name. An empty label makes a span unknown."""
    column = table.cells(layout.roles.get("label"))
    written = column.parsed(
        lambda text: Cell(text, column.column, table.delimiter, text in layout.single_labels, table.is_of_runs)
    )
    row_values = column.parsed(lambda text: (UNKNOWN if cells.is_unlabelled(text) else Value(cells.tidy(text)),))
    return written, [own if text or span != WHOLE else () for own, text, span in zip(row_values, column.texts, spans)]


def _note_on_blanks(
    table: Table, column: Column | None, given: Sequence[str | None], owners: Sequence[str | int], outcome: str
) -> list[str]:
    if not (column and any(given)) or all(given):
        return []
    settled = set(itertools.compress(owners, given))
    lacking = [table.origin(place) for place, owner in enumerate(owners) if owner not in settled]
    return blanks(column.name, lacking, f"Such rows {outcome}.")


def _subjects(table: Table, layout: Layout, media: Sequence[Media]) -> list[str]:
    """Each has one spelling."""
    written = table.cells(layout.subject)
    if not layout.subject:
        return written.texts
    named = sorted((cell for cell in set(written.texts) if not cells.is_missing(cell)), reverse=True)
    spelling = {cells.plainest(cell): cells.tidy(cell) for cell in named}
    subjects = written.parsed(lambda cell: "" if cells.is_missing(cell) else spelling[cells.plainest(cell)])
    if layout.names_all_subjects or all(subjects):
        return subjects
    pairs = {(each.name, subject) for each, subject in zip(media, subjects) if subject}
    if len(only := dict(pairs)) < len(pairs):
        return subjects
    # Where each recording has one subject, people often name it in only the first row.
    labels = table.cells(layout.roles.get("label")).texts
    return [only.get(each.name, "") if label else subject for each, label, subject in zip(media, labels, subjects)]


def _carry_other_columns(table: Table, annotations: Annotations, roles: Container[str | None]) -> None:
    others = {
        name: table.column(place)
        for place, name in enumerate(table.header or ())
        if name not in table.idle and annotations.columns.get(name, "") in roles
    }
    names = (row.media.name for row in annotations.rows)
    subjects = (row.subject for row in annotations.rows)
    for name, subject, *own in dict.fromkeys(zip(names, subjects, *others.values())) if others else ():
        annotations.about.note(name, dict(zip(others, own)), subject)


def check_cells(table: Table, roles: Roles) -> None:
    """Refuses what an open quote, a stray delimiter or a row without a file leaves."""
    for role, column in roles.items():
        if "\n" in "".join(written := table.column(column.place)):
            place = next(place for place, cell in enumerate(written) if "\n" in cell)
            raise table.error(place, f"the {role} runs over several lines. Is a quote left open?")
    check_width(table)
    if "" in (paths := table.column(roles["path"].place)):
        raise table.error(paths.index(""), "the path is empty. Fill it in, or remove the row.")


def check_width(table: Table) -> None:
    if table.header is None or max(map(len, table.rows)) <= len(table.header):
        return
    for place, row in enumerate(table.rows):
        if any(row[len(table.header) :]):
            quote = f"Quote a cell that holds {table.delimiter!r}, give" if table.delimiter else "Give"
            raise table.error(
                place,
                f"there are more cells than the {len(table.header)} columns. {quote} each clip one label, and name "
                "every column in a header.",
            )


def rates(table: Table, column: Column | None, paths: Sequence[str]) -> dict[str, float]:
    """By path. A file's rows share what one of them gives."""

    def parse(cell: str) -> float | None:
        if cells.is_missing(cell):
            return None
        if not 1e-3 <= (rate := cells.number(cell, table.delimiter)) <= 1e6:
            raise ValueError(f"{cell} is no rate. Give the file's frames or readings a second.")
        return rate

    if column is None:
        return {}
    rate_of: dict[str, float] = {}
    for place, (path, rate) in enumerate(zip(paths, table.cells(column).parsed(parse))):
        if rate and rate_of.setdefault(path, rate) != rate:
            raise table.error(
                place, f"the {column.name} is {rate:g}, but {rate_of[path]:g} in an earlier row. Keep one."
            )
    return rate_of


def crop(cell: str) -> Box | None:
    try:
        return None if cells.is_missing(cell) else settings.to_config({"data.crop": cell}).data.crop
    except JaxtdError:
        raise ValueError(
            f"{cell!r} is not a crop. Give x,y,width,height in pixels, in quotes or with spaces."
        ) from None
