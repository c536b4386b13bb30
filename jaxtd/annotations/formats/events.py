"""What an annotation tool's adapter gives: events whose files and times are known, so that nothing is guessed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from jaxtd.annotations.formats import clocks, rows
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import Layout
from jaxtd.annotations.table import WHOLE, Annotations, Span
from jaxtd.annotations.tables import cells
from jaxtd.annotations.tables.table import Table
from jaxtd.media.timeline import natural


class ToolRow(NamedTuple):
    number: int  # of its line, or its place in the file
    path: str  # where its recording was found
    texts: tuple[str, ...]  # its label and whatever else is said of it, under the table's header
    span: Span = WHOLE  # in a player's seconds, or in the video's own frames
    only_says_what_was_watched: bool = False


def table_of(events: Sequence[ToolRow], header: Sequence[str], source: Table) -> Table:
    """The events' texts, to which `data.columns` may give other roles."""
    table = Table(source.path, tuple(header), source.part, source.unit)
    table.rows = [event.texts for event in events]
    table.numbers = [event.number for event in events]
    return table


def annotate(
    events: Sequence[ToolRow],
    table: Table,
    layout: Layout,
    file: LabelFile,
    rates: Mapping[str, float] = MappingProxyType({}),
) -> Annotations:
    """`rates` are for tracks that have no clock."""
    if not events:
        return Annotations()
    media = clocks.recordings([event.path for event in events], rates, file.data)
    spans = [event.span for event in events]
    annotations = rows.annotate(table, layout, media, spans, file)
    played = [
        row._replace(is_from_player=True, only_says_what_was_watched=event.only_says_what_was_watched)
        for row, event in zip(annotations.rows, events)
    ]
    annotations.rows = clocks.on_own_clocks(played, file)
    return annotations


def silent(watched: Iterable[str], active: Collection[str]) -> list[str]:
    """Who needs a row without a label, to say that nothing happened. An empty name stands for the recording."""
    subjects = [subject for subject in watched if subject not in active]
    return subjects if subjects or active else [""]


def declared_classes(labels: Iterable[str]) -> list[str]:
    """They are sorted, so that declaring them does not change the order of a run's classes."""
    return sorted({cells.tidy(label) for label in labels if not cells.is_unlabelled(label.strip())}, key=natural)
