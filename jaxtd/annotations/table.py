"""The table of annotations, which every label format is read into."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxtd.errors import JaxtdError
from jaxtd.media.timeline import Media

MAX_CLIPS = 10_000_000
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validate", "validation", "dev"), "val"
)
SEVERAL = "Keep one, or give --task.kind multilabel."


class LabelType(NamedTuple):
    """The kind of labels that a task takes. The default is one class for a clip."""

    several: bool = False  # labels may apply together
    numbers: bool = False  # values are measurements
    per_frame: bool = False  # a clip is a whole recording, and rows label its parts
    columns: tuple[str, ...] = ()  # to read in place of the label's

    @property
    def is_one_class(self) -> bool:
        return not (self.several or self.numbers or self.per_frame)


class Span(NamedTuple):
    """Seconds from `start` to before `end`, or frames from 0 with both included. None is open. A point is 0 long."""

    start: float | None = None
    end: float | None = None
    in_frames: bool = False


class Value(NamedTuple):
    name: str  # a label, or a column of numbers
    value: float = 1.0  # for a label, 1 if present and 0 if absent. NaN is unknown


WHOLE = Span()
UNKNOWN = Value("", math.nan)  # of every name


class Origin(NamedTuple):
    """Where a row was written. Rows of one source that name the same clip are joined."""

    source: str  # a list or its sheet, or else the clip itself
    unit: str = ""  # line, row or record
    number: int = 0

    @property
    def place(self) -> str:
        return f"{self.unit} {self.number}"

    def error(self, problem: str) -> JaxtdError:
        return JaxtdError(f"{self.source}, {self.place}: {problem}" if self.unit else f"{self.source}: {problem}")


class Annotation(NamedTuple):
    """One row. A clip's label is a row that spans it, and a row without values says that no label applies."""

    media: Media
    values: tuple[Value, ...]
    origin: Origin
    span: Span = WHOLE
    split: str | None = None
    group: str | None = None

    @classmethod
    def of_class(cls, media: Media, label: str, split: str | None = None, group: str | None = None) -> "Annotation":
        return cls(media, (Value(label),), Origin(media.name), WHOLE, split, group)


class Problem(NamedTuple):
    """A clip that is left out."""

    path: str
    reason: str


@dataclass
class Annotations:
    rows: list[Annotation] = field(default_factory=list)
    # By file, the stretches that were looked at, where that is not all of it. The rest is unknown.
    observed: dict[str, list[Span]] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)  # where the source fixes their order
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # warnings: what is not used, or is read by a doubtful guess
    columns: dict[str, str | None] = field(default_factory=dict)  # a list's, each with its role

    def extend(self, other: "Annotations") -> None:
        self.rows += other.rows
        self.observed |= other.observed
        self.classes = other.classes or self.classes
        self.problems += other.problems
        self.notes += other.notes
        self.columns |= other.columns
