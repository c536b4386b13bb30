"""A Python sequence of (clip, label), where a clip is an array or a path, and labels that are Python values."""

import contextlib
import functools
import itertools
import math
import operator
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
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
    """In place of a pair, for a clip that is opened already and may have a group."""

    media: Media
    label: Label
    group: str | None = None


def read(pairs: Pairs | Sequence[Sample], asked: Asked) -> Annotations:
    if not (hasattr(pairs, "__len__") and hasattr(pairs, "__getitem__") and len(pairs)):
        raise JaxtdError("`data` must be a path, or a sequence of (clip, label) that has a length above 0.")
    labelled = [_labelled(pairs, number, asked.may_be_per_frame) for number in range(len(pairs))]
    return in_simplest_form(functools.partial(_annotations, labelled), asked)


def in_simplest_form(annotate: Callable[["LabelReader"], Annotations], asked: Asked) -> Annotations:
    """[0, 1, 0] may be a class, three labels, three numbers or three frames. It is the first that all labels can be."""
    errors = []
    for label_type in asked.label_types:
        reader = LabelReader(label_type)
        try:
            annotations = annotate(reader)
        except JaxtdError as error:
            errors.append(error)
            continue
        annotations.classes = [] if label_type.is_one_class else reader.names
        annotations.has_numbers = label_type.numbers
        annotations.has_flags = bool(annotations.classes) and not label_type.numbers
        return annotations
    raise errors[0]


class _Labelled(NamedTuple):
    sample: Sample
    name: str
    frames: int | None  # where they are known without decoding


def _labelled(pairs: Pairs | Sequence[Sample], number: int, counts_frames: bool) -> _Labelled:
    pair = pairs[number]
    name = f"y[{number}]" if isinstance(pair, Sample) else f"data[{number}]"
    sample = pair if isinstance(pair, Sample) else _sample(pair, name, cast(Pairs, pairs), number)
    if not (counts_frames and isinstance(sample.media, Array) and not sample.media.file):
        return _Labelled(sample, name, None)
    clip = sample.media.load() if isinstance(pair, Sample) else pair[0]
    return _Labelled(sample, name, len(clip) if isinstance(clip, Sized) else None)


def _annotations(samples: Sequence[_Labelled], reader: "LabelReader") -> Annotations:
    annotations = Annotations()
    uneven = []
    for (media, label, group), name, frames in samples:
        annotations.rows += [row._replace(group=group) for row in reader.rows(media, label, name, frames)]
        if reader.label_type.per_frame and frames is None and (labelled := _count(label)):
            # Programs disagree by a frame or two on a video's length, so this is no error, as it is for an array.
            with contextlib.suppress(BadClip):  # reported when the clips are examined
                if labelled > (frames := len(media.timeline().keys)) + leeway(frames):
                    raise JaxtdError(
                        f"{media.name} has {frames:,} frames, but {name} has labels for {labelled:,}. Give one for "
                        "each frame."
                    )
                if labelled != frames:
                    uneven.append(f"{media.name} has {labelled:,} for {frames:,}")
    if uneven:
        annotations.notes.append(
            f"task.per_frame needs a label for each frame, but {some(uneven)}. They are counted from the first frame, "
            "and any frames after them are unknown."
        )
    return annotations


def has_whole_numbers(pairs: Pairs | None) -> bool:
    """Whether its labels are integers. It goes by the first, since reading a pair may load a clip."""
    label = None if pairs is None or hasattr(pairs, "columns") else pairs[0][1]
    while _is_sequence(label) and (items := _items(label)):
        label = items[0]
    return isinstance(label, int | np.integer) and not isinstance(label, bool)


def _sample(pair: object, name: str, pairs: Pairs, number: int) -> Sample:
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise JaxtdError(f"{name} is not a pair (clip, label). For two arrays, give list(zip(clips, labels)).")
    if isinstance(pair[0], str | os.PathLike):
        return Sample(media_of(os.path.abspath(pair[0])), pair[1])
    return Sample(Array(name, functools.partial(_clip, pairs, number)), pair[1])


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


class LabelReader:
    """Makes annotations of media and labels, and checks that rows of numbers are all as long."""

    def __init__(self, label_type: LabelType) -> None:
        self.label_type = label_type
        self.names = list(label_type.columns)

    def rows(self, media: Media, label: Label, where: str, frames: int | None) -> list[Annotation]:
        """`frames` is how many the clip has, if that is known without decoding it."""
        if self.label_type.per_frame and (_is_sequence(label) or isinstance(label, Mapping)):
            labelled = list(self._of_frames(label, where, frames)) or [((), WHOLE)]
        else:
            labelled = [
                ((Value(name_of(label, where)),) if self.label_type.is_one_class else self._values(label, where), WHOLE)
            ]
        return [
            Annotation(media, values, Origin(where), span, is_frame_label=span != WHOLE) for values, span in labelled
        ]

    def _of_frames(self, label: Label, where: str, frames: int | None) -> Iterator[tuple[tuple[Value, ...], Span]]:
        columns = label.items() if isinstance(label, Mapping) else [(None, label)]
        for name, column in columns:
            each = _items(column) if _is_sequence(column) else []
            if not each or frames not in (None, len(each)):
                raise JaxtdError(
                    f"{where} has {counted(len(each), 'label')}, but task.per_frame needs one for each of its frames."
                )
            start = 0
            # Frames that say the same share a row.
            read = (
                (self._values(x if name is None else {name: x}, where), count) for x, count in _without_repeats(each)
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


def _count(label: Label) -> int | None:
    """How many frames it has labels for; None if it is one for the whole clip."""
    columns = label.values() if isinstance(label, Mapping) else [label]
    return min((len(_items(column)) for column in columns if _is_sequence(column)), default=None)


def _is_sequence(label: Label) -> bool:
    return not isinstance(label, str | bytes) and (isinstance(label, Sequence) or getattr(label, "ndim", 0) > 0)


def _items(label: Label) -> "list[Label]":
    return list(label) if isinstance(label, Sequence) else np.asarray(label).tolist()


def _array(label: object, where: str) -> np.ndarray:
    try:
        return np.asarray(label)
    except ValueError as error:
        raise JaxtdError(f"{where} has lists of labels. For a list a frame, set task.per_frame to true.") from error
