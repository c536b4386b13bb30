"""A Python sequence of (clip, label), where a clip is an array or a path, and labels that are Python values."""

import contextlib
import functools
import itertools
import math
import operator
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import NamedTuple, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from jaxtd.annotations.table import UNKNOWN, WHOLE, Annotation, Annotations, Asked, LabelType, Origin, Span, Value
from jaxtd.annotations.tables import cells
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.media.arrays import Array
from jaxtd.media.opening import media_of
from jaxtd.media.timeline import Media, leeway

Label: TypeAlias = "ArrayLike | Mapping[str, ArrayLike] | Iterable[Label] | None"


class Pairs(Protocol):
    """A list, or anything that is indexed like one, such as a PyTorch data set."""

    def __len__(self) -> int: ...

    def __getitem__(self, number: int, /) -> tuple[ArrayLike | os.PathLike[str], Label]: ...


class Sample(NamedTuple):
    """A clip that is opened already, with its label as Python has it."""

    media: Media
    label: Label
    name: str  # for errors, such as y[3]
    frames: int | None = None  # where they are known without decoding
    group: str | None = None
    split: str | None = None


def read(pairs: Pairs | Sequence[Sample], asked: Asked) -> Annotations:
    """[0, 1, 0] may be a class, three labels, three numbers or three frames. It is the first that all labels can be."""
    if not (hasattr(pairs, "__len__") and hasattr(pairs, "__getitem__") and len(pairs)):
        raise JaxtdError("`data` must be a path, or a sequence of (clip, label) that has a length above 0.")
    samples = [_sample(cast(Pairs, pairs), number) for number in range(len(pairs))]
    errors = []
    for label_type in asked.label_types:
        try:
            return _annotations(samples, label_type)
        except JaxtdError as error:
            errors.append(error)
    raise errors[0]


def _annotations(samples: Sequence[Sample], label_type: LabelType) -> Annotations:
    reader = _LabelReader(label_type)
    annotations = Annotations([row for sample in samples for row in reader.rows(sample)])
    annotations.classes = [] if label_type.is_one_class else reader.names
    annotations.has_numbers = label_type.numbers
    annotations.has_flags = bool(annotations.classes) and not label_type.numbers
    if label_type.per_frame:
        annotations.notes += _check_counts(sample for sample in samples if sample.frames is None)
    return annotations


def _check_counts(samples: Iterable[Sample]) -> list[str]:
    """Programs disagree by a frame or two on a video's length, so that is only a warning."""
    uneven = []
    for sample in samples:
        columns = sample.label.values() if isinstance(sample.label, Mapping) else [sample.label]
        if not (labelled := min(filter(None, map(length_of, columns)), default=0)):
            continue
        with contextlib.suppress(BadClip):  # It is reported when the clips are examined.
            frames = len(sample.media.timeline().keys)
            if labelled > frames + leeway(frames):
                raise JaxtdError(
                    f"{sample.media.name} has {frames:,} frames, but {sample.name} has labels for {labelled:,}. Give "
                    "one for each frame."
                )
            if labelled != frames:
                uneven.append(f"{sample.media.name} has {labelled:,} for {frames:,}")
    note = (
        f"task.per_frame needs a label for each frame, but {some(uneven)}. They are counted from the first frame, "
        "and any frames after them are unknown."
    )
    return [note] if uneven else []


def has_whole_numbers(pairs: Pairs | None) -> bool:
    """Whether its labels are integers. It goes by the first, since reading a pair may load a clip."""
    label = None if pairs is None or hasattr(pairs, "columns") else pairs[0][1]
    while length_of(label):
        label = _items(label)[0]
    return isinstance(label, int | np.integer) and not isinstance(label, bool)


def _sample(pairs: Pairs, number: int) -> Sample:
    """An array is not kept, since a data set may load it anew each time."""
    pair: object = pairs[number]
    name = f"data[{number}]"
    if isinstance(pair, Sample):
        return pair
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise JaxtdError(f"{name} is not a pair (clip, label). For two arrays, give list(zip(clips, labels)).")
    clip, label = pair
    if isinstance(clip, str | os.PathLike):
        return Sample(media_of(os.path.abspath(clip)), label, name)
    return Sample(Array(name, functools.partial(_clip, pairs, number)), label, name, length_of(clip))


def _clip(pairs: Pairs, number: int) -> ArrayLike:
    return cast(ArrayLike, pairs[number][0])


def name_of(label: Label, where: str) -> str:
    """For text, a whole number or a one-hot row."""
    values = _array(label, where).ravel()
    if values.size > 1 and values.dtype.kind in "buif" and np.count_nonzero(values) == 1 and values.max() == 1:
        return str(values.argmax())
    if values.size != 1:
        raise JaxtdError(
            f"{where} has several labels, or none. Give each clip one, as a name, a number or one-hot; or set "
            "task.kind to multilabel or regress, or task.per_frame to true."
        )
    value = values.tolist()[0]
    if isinstance(value, bytes | str):
        return unicodedata.normalize("NFC", value.decode(errors="replace") if isinstance(value, bytes) else value)
    if not (isinstance(value, int | float) and float(value).is_integer()):
        raise JaxtdError(
            f"{where} has the label {value!r}. Give classes as names or whole numbers, or set task.kind to regress."
        )
    return str(int(value))


class _LabelReader:
    """Makes annotations of media and labels, and checks that rows of numbers are all as long."""

    def __init__(self, label_type: LabelType) -> None:
        self.label_type = label_type
        self.names = list(label_type.columns)

    def rows(self, sample: Sample) -> Iterator[Annotation]:
        label = sample.label
        if self.label_type.per_frame and (length_of(label) is not None or isinstance(label, Mapping)):
            labelled = list(self._of_frames(label, sample.name, sample.frames)) or [((), WHOLE)]
        elif self.label_type.is_one_class:
            labelled = [((Value(name_of(label, sample.name)),), WHOLE)]
        else:
            labelled = [(self._values(label, sample.name), WHOLE)]
        origin = Origin(sample.name)
        for values, span in labelled:
            yield Annotation(
                sample.media, values, origin, span, sample.split, sample.group, is_frame_label=span != WHOLE
            )

    def _of_frames(self, label: Label, where: str, frames: int | None) -> Iterator[tuple[tuple[Value, ...], Span]]:
        columns = label.items() if isinstance(label, Mapping) else [(None, label)]
        for name, column in columns:
            labels = _items(column) if length_of(column) else []
            if not labels or frames not in (None, len(labels)):
                raise JaxtdError(
                    f"{where} has {counted(len(labels), 'label')}, but task.per_frame needs one for each of its frames."
                )
            start = 0
            # Frames that say the same share a row.
            read = (
                (self._values(x if name is None else {name: x}, where), count) for x, count in _without_repeats(labels)
            )
            for values, run in itertools.groupby(read, operator.itemgetter(0)):
                end = start + sum(count for _, count in run) - 1
                yield values, Span(start, end, True)
                start = end + 1

    def _values(self, label: Label, where: str) -> tuple[Value, ...]:
        if isinstance(label, Mapping):
            self.names += [str(name) for name in label if not self.label_type.columns and str(name) not in self.names]
            chosen = {name: label.get(name) for name in self.label_type.columns} or label
            return tuple(Value(str(name), self._value(value, where)) for name, value in chosen.items())
        if label is None:
            return (UNKNOWN,)
        values = _array(sorted(label, key=str) if isinstance(label, set | frozenset) else label, where)
        if values.ndim > 1 and values.size not in values.shape:
            raise JaxtdError(
                f"{where} has labels of shape {values.shape}. For a row a frame, set task.per_frame to true."
            )
        items = values.ravel().tolist()
        numeric = values.dtype.kind not in "US" and not isinstance(label, set | frozenset)
        if self.label_type.numbers or (numeric and len(items) > (0 if self.label_type.several and values.ndim else 1)):
            self.names = self.names or list(map(str, range(len(items))))
            if len(items) != len(self.names):
                raise JaxtdError(
                    f"{where} has {len(items)} values, but there are {len(self.names)} targets. Give each clip a row "
                    "as long; for a value a frame, set task.per_frame to true."
                )
            return tuple(Value(name, self._value(item, where)) for name, item in zip(self.names, items))
        names = ["nan" if item != item or item is None else name_of(item, where) for item in items]
        if self.label_type.several:
            names = [part for name in names for part in name.split(";") if part]
        if len(names) > 1 and not self.label_type.several:
            raise JaxtdError(f"{where} has several labels at once. Keep one, or set task.kind to multilabel.")
        unknown = {name for name in names if cells.is_unlabelled(name) or (name == "-1" and self.label_type.per_frame)}
        return tuple(UNKNOWN if name in unknown else Value(name) for name in dict.fromkeys(names))

    def _value(self, value: Label, where: str) -> float:
        try:
            number = math.nan if value is None else float(_array(value, where).item())
        except (TypeError, ValueError):
            number = math.inf
        if math.isinf(number):
            raise JaxtdError(f"{where} has {value!r} where a number belongs. For names, set task.kind to classify.")
        if number == -1 and self.label_type.per_frame and not self.label_type.numbers:
            return math.nan
        if not (self.label_type.numbers or number in (0, 1) or math.isnan(number)):
            raise JaxtdError(
                f"{where} has {number:g} where 0 or 1 belongs. Give a list of names or a row of 0 and 1, or set "
                "task.kind to regress."
            )
        return number


def _without_repeats(labels: Iterable[Label]) -> Iterator[tuple[Label, int]]:
    """Each with how often it stands in a row. Labels seldom change between frames, and reading one is slow."""
    for _, run in itertools.groupby(labels, lambda label: label if isinstance(label, str | int) else object()):
        first, *others = run
        yield first, 1 + len(others)


def length_of(value: object) -> int | None:
    """None unless it is a sequence or an array."""
    is_sequence = not isinstance(value, str | bytes) and (isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0)
    return len(value) if is_sequence and isinstance(value, Sized) else None


def _items(label: Label) -> "list[Label]":
    return list(label) if isinstance(label, Sequence) else np.asarray(label).tolist()


def _array(label: object, where: str) -> np.ndarray:
    try:
        return np.asarray(label)
    except ValueError as error:
        raise JaxtdError(f"{where} has lists of labels. For a list a frame, set task.per_frame to true.") from error
