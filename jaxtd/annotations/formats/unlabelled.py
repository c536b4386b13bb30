"""The clips that a list names, whatever its labels are, and whether or not it has any."""

import dataclasses

from jaxtd.annotations import meaning
from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import WHOLE, Asked, LabelType
from jaxtd.annotations.tables import columns
from jaxtd.annotations.tables.table import Table, is_clip_name
from jaxtd.errors import JaxtdError
from jaxtd.media.spans import Excerpt
from jaxtd.media.timeline import Media

_ANY_LABEL = "clip"


def asked(as_recordings: bool) -> Asked:
    return Asked((LabelType(per_frame=as_recordings),))


def clips(table: Table, file: LabelFile) -> list[Media]:
    """One for each row. For labels of frames, each recording once and whole."""
    listed = lists.read_table(_with_one_label(table, columns.given(file.data.columns, "label") or "label"), file)
    if listed.problems:
        raise JaxtdError(f"{listed.problems[0].path}: {listed.problems[0].reason}.")
    listed = meaning.for_task(listed, file.asked.simplest)
    if file.asked.simplest.per_frame:
        return list({row.media.name: row.media for row in listed.rows}.values())
    return [row.media if row.span == WHOLE else Excerpt(row.media, *row.span) for row in listed.rows]


def _with_one_label(table: Table, name: str) -> Table:
    if table.header is None:
        rows: list[tuple[str, ...]] = [(next(filter(is_clip_name, row), row[0]), _ANY_LABEL) for row in table.rows]
        return dataclasses.replace(table, header=("path", name), rows=rows)
    kept = [place for place, own in enumerate(table.header) if own.casefold() != name.casefold()]
    cells = zip(*map(table.column, kept), [_ANY_LABEL] * len(table.rows))
    return dataclasses.replace(table, header=(*(table.header[place] for place in kept), name), rows=list(cells))
