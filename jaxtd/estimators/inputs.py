"""From X, y and groups, as scikit-learn's users give them, to clips and a task."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from jaxtd.annotations.formats import data_frame, unlabelled
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.python_values import Label, Sample, length_of
from jaxtd.config import settings
from jaxtd.config.schema import DataConfig
from jaxtd.errors import BadClip, JaxtdError, counted
from jaxtd.media import files
from jaxtd.media.arrays import Array
from jaxtd.media.keypoints import split_channels
from jaxtd.media.opening import media_of
from jaxtd.media.timeline import Media

Clips: TypeAlias = "Iterable[str | os.PathLike[str] | ArrayLike] | str | os.PathLike[str] | pd.DataFrame"
GivenLabels: TypeAlias = "Iterable[Label] | pd.DataFrame"
_LOOKED_AT = 9  # clips, whose lengths show whether y has a label for each frame


class BadArgument(JaxtdError, ValueError):
    """scikit-learn and its users expect a `ValueError`."""


class Targets(NamedTuple):
    """What y holds."""

    labels: list[Label]  # of each clip
    kind: str
    per_frame: bool
    has_columns: bool  # one for each label or target


def clips_of(X: Clips, data: DataConfig, as_recordings: bool = False) -> list[Media]:
    """Of a list or a data frame, one for each row; or `as_recordings`, each file once and whole."""
    if isinstance(X, str | os.PathLike):
        path = settings.absolute(os.fspath(X))
        if files.suffix(path) not in files.LISTS | {".txt"} or not os.path.isfile(path):
            raise BadArgument(f"X is {X}, which is no list of clips. Give the clips as a sequence, as in [{X!r}].")
        file = LabelFile(path, data, unlabelled.asked(as_recordings))
        return unlabelled.clips(file.tables[0], file)
    if isinstance(X, pd.DataFrame) and X.shape[1] == 1 and not X.map(_is_path).all(axis=None):
        X = X.iloc[:, 0]
    if isinstance(X, pd.DataFrame) and X.select_dtypes("number").shape[1] < X.shape[1]:
        file = LabelFile(data_frame.NAME, data, unlabelled.asked(as_recordings))
        return unlabelled.clips(data_frame.table_of(X), file)
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind in "OU":
        X = X[:, 0]
    if not isinstance(X, Iterable) or isinstance(X, pd.DataFrame | Mapping | Set) or hasattr(X, "toarray"):
        raise _no_clips(f"X is a {type(X).__name__}")
    return [_clip(clip, f"X[{number}]", data) for number, clip in enumerate(X)]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _clip(clip: str | os.PathLike[str] | ArrayLike, name: str, data: DataConfig) -> Media:
    if isinstance(clip, str | os.PathLike):
        return media_of(settings.absolute(os.path.join(data.root or "", os.path.expanduser(clip))))
    try:
        array = clip.to_numpy(np.float32, na_value=np.nan) if isinstance(clip, pd.DataFrame) else np.asarray(clip)
    except (ValueError, TypeError) as error:
        raise BadArgument(
            f"{name} is no array of numbers ({error}). Give each clip as one, with time first."
        ) from error
    if array.ndim < 2:
        raise _no_clips(f"{name} has the shape {array.shape}")
    columns = tuple(clip.columns) if isinstance(clip, pd.DataFrame) else ()
    are_numbered = bool(data.channels) and all(map(str.isdecimal, split_channels(data.channels)))
    is_named = all(isinstance(column, str) for column in columns) and not are_numbered
    return Array(name, functools.partial(np.asarray, array), columns=columns if is_named else ())


def frame_shape(clip: Media) -> tuple[int, ...] | None:
    """Of an array in memory whose channels have no names, so that only their places say which they are."""
    return np.shape(clip.load())[1:] if isinstance(clip, Array) and not (clip.file or clip.columns) else None


def _no_clips(problem: str) -> BadArgument:
    return BadArgument(
        f"{problem}, but X must be a sequence of clips, and not a 2D table. A clip is a path, or an array of [time, "
        "channels] or [time, height, width, 3]. If each row is a series in time, give X[:, :, None]; for a single "
        "clip, give [X]."
    )


def targets_of(y: GivenLabels, clips: Sequence[Media], are_numbers: bool, per_frame: bool | None = None) -> Targets:
    """`per_frame` is what the user has said. Otherwise it holds where the clips have about as many labels as frames."""
    if isinstance(y, str) or not (isinstance(y, Iterable) or hasattr(y, "__array__")):
        raise BadArgument(f"y is {y!r}, but must have a label for each clip.")
    y = y.toarray() if hasattr(y, "toarray") else y if isinstance(y, Iterable) else np.asarray(y)
    if not are_numbers and getattr(y, "shape", ())[1:] == (1,):
        y = column_or_1d(y, warn=True)
    labels = y.to_dict("records") if isinstance(y, pd.DataFrame) else [_plain(label) for label in y]
    if len(labels) != len(clips) or not clips:
        raise BadArgument(f"X has {counted(len(clips), 'clip')} and y has {len(labels):,}. Give a label for each.")
    if per_frame is None:
        per_frame = _are_for_frames(labels, clips)
    rows = [_first_frame(label) for label in labels] if per_frame else labels
    are_rows = any(isinstance(row, Mapping) or length_of(row) is not None or isinstance(row, Set) for row in rows)
    if are_numbers:
        return Targets(labels, "regress", per_frame, are_rows)
    if not (are_rows or per_frame) and any(isinstance(row, float | np.floating) and row % 1 for row in rows):
        raise BadArgument("y holds continuous or missing values, and no classes. For measurements, use Regressor.")
    has_columns = are_rows and all(map(_is_indicator, rows)) and len(set(map(length_of, rows))) == 1
    if are_rows and not (has_columns or per_frame):
        labels = [_as_set(label, number) for number, label in enumerate(labels)]
    return Targets(labels, "multilabel" if are_rows else "classify", per_frame, has_columns)


def _plain(label: Label) -> Label:
    """Without pandas' indices, which need not count from 0."""
    if isinstance(label, pd.DataFrame):
        return {str(name): column.to_numpy() for name, column in label.items()}
    if isinstance(label, pd.Series) and label.hasnans:
        return label.to_numpy(object, na_value=None)
    if label is pd.NA:
        return None
    return np.asarray(label) if hasattr(label, "__array__") and not isinstance(label, np.generic) else label


def _first_frame(label: Label) -> Label:
    return next(iter(label)) if length_of(label) and isinstance(label, Iterable) else label


def _are_for_frames(labels: Sequence[Label], clips: Sequence[Media]) -> bool:
    votes = []
    for label, clip in list(zip(labels, clips))[:: -(-len(clips) // _LOOKED_AT)]:
        count = length_of(next(iter(label.values()), None) if isinstance(label, Mapping) else label)
        if not count:
            votes.append(False)
        elif isinstance(label, Mapping) or length_of(_first_frame(label)) is not None:
            return True
        else:
            try:
                frames = len(clip.timeline().keys)
            except BadClip:  # It is reported when the clips are examined.
                continue
            votes.append(abs(count - frames) <= frames // 10)
    return 2 * sum(votes) > len(votes)


def _is_indicator(row: Label) -> bool:
    """Whether it says of each label that it is present, absent or unknown."""
    if isinstance(row, Mapping):
        return True
    values = np.asarray(row if length_of(row) else "")
    return values.dtype.kind in "buif" and bool(np.isin(np.nan_to_num(values), (-1, 0, 1)).all())


def _as_set(label: Label, number: int) -> Label:
    if not (length_of(label) and isinstance(label, Iterable)):
        return set() if length_of(label) == 0 else label
    names = list(label)
    if len(set(names)) < len(names):
        raise BadArgument(
            f"y[{number}] has {len(names):,} labels, of which some repeat, and X[{number}] has another number of "
            "frames. Give one label for each frame, or each of the clip's labels once."
        )
    return set(names)


def samples_of(clips: Sequence[Media], labels: Sequence[Label], groups: Iterable[object] | None) -> list[Sample]:
    return [
        Sample(clip, label, f"y[{number}]", _frames_in_memory(clip), group)
        for number, (clip, label, group) in enumerate(zip(clips, labels, names_of_groups(groups, len(clips))))
    ]


def _frames_in_memory(clip: Media) -> int | None:
    return length_of(clip.load()) if isinstance(clip, Array) and not clip.file else None


def names_of_groups(groups: Iterable[object] | None, count: int) -> list[str | None]:
    given = [None] * count if groups is None else groups
    names = [None if group is None or pd.isna(group) is True else str(group) for group in given]
    if len(names) != count:
        raise BadArgument(f"X has {counted(count, 'clip')} and groups has {len(names):,}. Give a group for each.")
    return names
