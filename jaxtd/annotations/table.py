"""The table of annotations, which every label format is read into."""

import math
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from jaxtd.errors import JaxtdError, counted, some
from jaxtd.media.timeline import Media

T = TypeVar("T")
K = TypeVar("K")
MAX_CLIPS = 10_000_000
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validate", "validation", "dev"), "val"
)
BACKGROUND = "background"
NOT_KNOWN = "NA"  # the label that jaxtd writes for a stretch that was not measured, or not looked at
ROUNDING = 1e-3  # seconds: lists give times to the millisecond


def with_notes(error: JaxtdError, notes: Sequence[str]) -> JaxtdError:
    """An ignored column or a guessed encoding is often the cause of an error."""
    return JaxtdError(" Also, ".join([str(error), *notes]))


def unused(source: str, kind: str, names: Iterable[str], advice: str = "") -> list[str]:
    """The warning that these parts of a source give no labels, if there are any. `kind` says what they are."""
    distinct = list(dict.fromkeys(names))
    return [f"{source}: {kind} are not used: {some(distinct, 10)}. {advice}".rstrip()] if distinct else []


class LabelType(NamedTuple):
    """The kind of labels that a task takes. The default is one class for a clip."""

    several: bool = False  # labels may apply together
    numbers: bool = False  # values are measurements
    per_frame: bool = False  # a clip is a whole recording, and rows label its parts
    columns: tuple[str, ...] = ()  # to read in place of the label's
    has_background: bool = False  # the user says that nothing happens where no row lies

    @property
    def is_one_class(self) -> bool:
        return not (self.several or self.numbers or self.per_frame)

    @property
    def kind(self) -> str:
        """As task.kind names it."""
        return "regress" if self.numbers else "multilabel" if self.several else "classify"

    @property
    def settings(self) -> dict[str, object]:
        targets = {"task.targets": ",".join(self.columns)} if self.numbers and self.columns else {}
        return {"task.kind": self.kind, "task.per_frame": self.per_frame, **targets}

    @property
    def flags(self) -> str:
        """The command line's settings for it."""
        per_frame = " --task.per_frame true" if self.per_frame else ""
        targets = f" --task.targets {shlex.quote(','.join(self.columns))}" if self.numbers and self.columns else ""
        return f"--task.kind {self.kind}{per_frame}{targets}"


def every_kind(per_frame: bool, columns: tuple[str, ...] = ()) -> tuple[LabelType, ...]:
    """The simplest is first."""
    classes = LabelType(per_frame=per_frame, columns=columns)
    return classes, classes._replace(several=True), classes._replace(numbers=True)


class Asked(NamedTuple):
    """What a command knows of its labels before it reads them.

    It only settles what a source leaves open, such as which columns of a plain table hold the labels. Labels that do
    not fit it are read all the same, and `meaning.for_task` refuses them.
    """

    label_types: tuple[LabelType, ...]  # that the settings allow, the simplest first
    as_written: bool = False  # for counting bouts: seconds stay seconds, and no column counts as ignored
    are_corrections: bool = False  # no row speaks of other time or of other subjects

    @property
    def simplest(self) -> LabelType:
        return self.label_types[0]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.simplest.columns

    @property
    def may_be_per_frame(self) -> bool:
        return any(label_type.per_frame for label_type in self.label_types)


ANY_TASK = Asked((*every_kind(per_frame=False), *every_kind(per_frame=True)))


class Period(NamedTuple):
    """From `start` to before `end`, in one unit. It may be endless."""

    start: float
    end: float


def gaps(periods: Iterable[Period], length: float) -> Iterator[Period]:
    """What none of them covers, from 0 to `length`."""
    reached = 0.0
    for start, end in [*sorted(periods), Period(length, length)]:
        if reached < min(start, length):
            yield Period(reached, min(start, length))
        reached = max(reached, end)


class Span(NamedTuple):
    """Seconds from `start` to before `end`, or frames from 0 with both included. None is open. A point is 0 long."""

    start: float | None = None
    end: float | None = None
    in_frames: bool = False

    @property
    def is_point(self) -> bool:
        return self.start == self.end is not None and not self.in_frames

    @property
    def period(self) -> Period:
        """In its own unit."""
        return Period(self.start or 0, math.inf if self.end is None else self.end + self.in_frames)


class Value(NamedTuple):
    name: str  # a label, or a column of numbers
    value: float = 1.0  # for a label, 1 if present and 0 if absent. NaN is unknown


WHOLE = Span()
UNKNOWN = Value("", math.nan)  # of every name


class Origin(NamedTuple):
    """Where a row was written."""

    source: str  # a list or its sheet, or else the clip itself
    unit: str = ""  # line, row or record. Only lists have one
    number: int = 0

    @property
    def place(self) -> str:
        return f"{self.unit} {self.number}"

    def seen_from(self, other: "Origin") -> str:
        """Its place, with its source if that is another."""
        return self.place if self.source == other.source else f"{self.place} of {self.source}"

    def error(self, problem: str) -> JaxtdError:
        return JaxtdError(f"{self.source}, {self.place}: {problem}" if self.unit else f"{self.source}: {problem}")


def blanks(column: str, origins: Sequence[Origin], outcome: str) -> list[str]:
    """The warning that a cell is empty in these rows, if there are any. `outcome` says how they are read."""
    if not origins:
        return []
    first = origins[0]
    rows = counted(len(origins), "row")
    return [f"{first.source}: there is no {column} in {rows}, the first on {first.place}. {outcome}"]


class Cell(NamedTuple):
    """A label as it was written. Only the task says whether 1,5 is a name, two labels or a number."""

    text: str
    column: str
    delimiter: str | None = None  # of its file
    is_one_label: bool = False  # a tool declares it, so no mark in it parts several
    is_of_run: bool = False  # of a video's frames, which all need a label, if only `background`


class Annotation(NamedTuple):
    """One row. A clip's label is a row that spans it, and a row without values says that no label applies."""

    media: Media
    values: tuple[Value, ...]
    origin: Origin
    span: Span = WHOLE
    split: str | None = None
    group: str | None = None
    coder: str = ""  # or observation
    cell: Cell | None = None  # that its values were read from
    # A list of events says that nothing happens between them. Frame labels say nothing of the frames that have none.
    is_frame_label: bool = False
    is_from_player: bool = False  # its times have been converted from a player's clock
    subject: str = ""  # the animal that did it. A row without one that has no label, or is unknown, holds for all
    only_says_what_was_watched: bool = False  # so a task with one answer for a clip has no use for it
    is_for_the_rest: bool = False  # it is unknown and has no times, so it holds only where no other row lies
    is_correction: bool = False  # it replaces the other rows where it lies

    @property
    def file_name(self) -> str:
        return os.path.basename(self.media.name)

    @property
    def is_unknown(self) -> bool:
        """Whether it says of its span that nothing is known."""
        return len(self.values) == 1 and not self.values[0].name

    @property
    def is_outside_interval(self) -> bool:
        """Whether it is unknown since its observation did not cover it, though another may."""
        return self.only_says_what_was_watched and self.span != WHOLE

    def for_the_rest(self) -> "Annotation":
        """A row that makes its recording unknown wherever no row lies."""
        unknown = self._replace(values=(UNKNOWN,), cell=None, span=WHOLE, subject="", is_correction=False)
        return unknown._replace(is_for_the_rest=True, only_says_what_was_watched=True)

    @classmethod
    def of_class(cls, media: Media, label: str, split: str | None = None, group: str | None = None) -> "Annotation":
        return cls(media, (Value(label),), Origin(media.name), WHOLE, split, group)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In the order in which they come."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_recording(rows: Iterable[Annotation]) -> dict[str, list[Annotation]]:
    return grouped(rows, lambda row: row.media.name)


class Problem(NamedTuple):
    """A clip that is left out."""

    path: str
    reason: str


class Missing(Problem):
    """Its file is not there."""


class Guess(NamedTuple):
    """How a file was read where it did not say. All files of a source must be read alike."""

    reading: str
    file: str
    doubt: str = ""  # why it may be wrong, unless another file is surely read alike


@dataclass
class OtherColumns:
    """The cells of a list's columns that hold no label, such as the treatment. One is None where the rows differ."""

    of_recordings: dict[str, dict[str, str | None]] = field(default_factory=dict)
    of_subjects: dict[str, dict[str, dict[str, str | None]]] = field(default_factory=dict)  # by recording

    def note(self, recording: str, cells: Mapping[str, str | None], subject: str = "") -> None:
        """People often fill such a column in only a recording's first row, so an empty cell contradicts nothing."""
        noted = [self.of_recordings.setdefault(recording, {})]
        if subject:
            noted.append(self.of_subjects.setdefault(recording, {}).setdefault(subject, {}))
        for earlier in noted:
            for column, cell in cells.items():
                if earlier.setdefault(column, cell) == "":
                    earlier[column] = cell
                elif cell not in ("", earlier[column]):
                    earlier[column] = None

    def extend(self, other: "OtherColumns", new_names: Mapping[str, str] | None = None) -> None:
        for recording, cells in other.of_recordings.items():
            name = (new_names or {}).get(recording, recording)
            self.note(name, cells)
            for subject, subjects_cells in other.of_subjects.get(recording, {}).items():
                self.note(name, subjects_cells, subject)

    def of(self, recording: str, subject: str) -> dict[str, str | None]:
        """Animals that share a recording may each have their own."""
        subjects_cells = self.of_subjects.get(recording, {}).get(subject, {})
        cells = self.of_recordings.get(recording, {})
        return {column: subjects_cells.get(column) if cell is None else cell for column, cell in cells.items()}


@dataclass
class Annotations:
    rows: list[Annotation] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # where the source fixes their order
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # warnings: what is not used, or is read by a doubtful guess
    columns: dict[str, str | None] = field(default_factory=dict)  # a list's, each with its role
    formats: list[str] = field(default_factory=list)  # the titles of those that it was read from
    has_flags: bool = False  # a column for each label says whether that is present
    has_numbers: bool = False  # values are measurements
    why_not_per_frame: str = ""  # a fault that matters only if rows are events in their recordings
    guesses: dict[str, Guess] = field(default_factory=dict)  # by the advice that settles each
    about: OtherColumns = field(default_factory=OtherColumns)
    rate: float | None = None  # frames a second, where a list gives both frames and seconds
    subjects: list[str] = field(default_factory=list)  # that the source says were watched, wherever they appear

    def refuse_doubts(self) -> None:
        """Once all files of the source are read."""
        for advice, guess in self.guesses.items():
            if guess.doubt:
                raise JaxtdError(f"{guess.file} {guess.doubt}. {advice}")

    def extend(self, other: "Annotations") -> None:
        for advice, guess in other.guesses.items():
            if (earlier := self.guesses.setdefault(advice, guess)).reading != guess.reading:
                raise JaxtdError(
                    f"{guess.file} has {guess.reading}, but {earlier.file} has {earlier.reading}. {advice}"
                )
            if earlier.doubt and not guess.doubt:
                self.guesses[advice] = guess
        self.rows += other.rows
        self.classes = list(dict.fromkeys([*self.classes, *other.classes]))
        self.subjects = list(dict.fromkeys([*self.subjects, *other.subjects]))
        self.formats = list(dict.fromkeys([*self.formats, *other.formats]))
        self.has_flags |= other.has_flags
        self.has_numbers |= other.has_numbers
        self.why_not_per_frame = self.why_not_per_frame or other.why_not_per_frame
        self.problems += other.problems
        self.notes += other.notes
        self.columns |= other.columns
        self.rate = self.rate or other.rate
        self.about.extend(other.about)
