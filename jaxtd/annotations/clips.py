"""From annotations to clips: the things that are split, decoded and learnt from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxtd.annotations import validation
from jaxtd.annotations.table import WHOLE, Annotation, Annotations, LabelType, Problem, Span, Value
from jaxtd.media.spans import Excerpt
from jaxtd.media.timeline import Media, natural


class Clip(NamedTuple):
    """A file, an array or an excerpt of one, with the rows that label it."""

    media: Media
    label: str  # its class, or all its labels joined by ";". Splits balance these
    split: str | None = None
    group: str | None = None
    annotations: tuple[Annotation, ...] = ()
    observed: tuple[Span, ...] = (WHOLE,)

    @property
    def file(self) -> str:
        """Clips cut from one file belong together."""
        return (self.media.whole if isinstance(self.media, Excerpt) else self.media).name

    @property
    def values(self) -> list[Value]:
        return [value for row in self.annotations for value in row.values]

    def with_class(self, label: str) -> "Clip":
        return self._replace(label=label, annotations=(Annotation.of_class(self.media, label),))


@dataclass
class Listing:
    """The clips of a source. The other fields are those of its `Annotations`."""

    clips: list[Clip]
    classes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str | None] = field(default_factory=dict)


def to_clips(annotations: Annotations, label_type: LabelType) -> Listing:
    """Validate the rows, and join those of each clip."""
    together: dict[tuple[str, str, Span], list[Annotation]] = defaultdict(list)
    for row in annotations.rows:
        together[row.origin.source, row.media.name, WHOLE if label_type.per_frame else row.span].append(row)
    notes = annotations.notes + validation.validate(together.values(), label_type, annotations.columns)
    # A list may repeat a clip of a class to have it drawn more often.
    by_clip = ([row] for row in annotations.rows) if label_type.is_one_class else together.values()
    clips = [_clip(rows, label_type, annotations.observed) for rows in by_clip]
    return Listing(clips, annotations.classes, annotations.problems, notes, annotations.columns)


def _clip(rows: list[Annotation], label_type: LabelType, observed: Mapping[str, list[Span]]) -> Clip:
    media, span = rows[0].media, rows[0].span
    if span != WHOLE and not label_type.per_frame:
        media, rows = Excerpt(media, *span), [row._replace(span=WHOLE) for row in rows]
    present = () if label_type.numbers else {name for row in rows for name, value in row.values if value == 1}
    split = next((row.split for row in rows if row.split), None)
    group = next((row.group for row in rows if row.group), None)
    return Clip(media, ";".join(sorted(present)), split, group, tuple(rows), tuple(observed.get(media.name, [WHOLE])))


def class_order(labels: Iterable[str], fixed: Iterable[str] = ()) -> list[str]:
    found = set(labels)
    first = [label for label in dict.fromkeys(fixed) if label in found]
    return first + sorted(found - set(first), key=natural)
