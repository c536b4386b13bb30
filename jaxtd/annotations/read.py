"""The one way from a data path to clips: read its annotations once, and fit them to a task. Nothing is decoded."""

import contextlib
import dataclasses
import functools
import gc
import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from jaxtd.annotations import coders, corrections, folder_contents, label_files, meaning, on_tracks
from jaxtd.annotations.clips import Listing, are_per_animal, to_clips
from jaxtd.annotations.formats import data_frame, generated, npz, published, python_values, reading, tfds
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.table import (
    ANY_TASK,
    MAX_CLIPS,
    Annotations,
    Asked,
    LabelType,
    OtherColumns,
    every_kind,
    unused,
    with_notes,
)
from jaxtd.annotations.tables import names
from jaxtd.config import settings
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError
from jaxtd.media import files, search, series

Data = str | os.PathLike[str] | Pairs


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Rows hold no cycles, but the garbage collector would go through all of them again and again as they are made."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Labels:
    """A command's labels, read once, whatever the task. Each source gives the clips of a split, or for None, of any."""

    sources: Mapping[str | None, Annotations]
    data: DataConfig
    asked: Asked
    given: Pairs | None = None  # in place of data.path

    @classmethod
    def read(cls, data: DataConfig, given: Pairs | None = None, asked: Asked = ANY_TASK) -> "Labels":
        """Of all of a config's paths. `given` is a Python sequence or a data frame."""
        sources: dict[str | None, Annotations] = {
            None: _read_source(data.path if given is None else given, data, asked)
        }
        for split, path in (("val", data.val_path), ("test", data.test_path)):
            if path:
                sources[split] = _read_source(path, data, asked)
        return cls(sources, data, asked, given)

    def for_settings(self, data: DataConfig) -> "Labels":
        """Of the same paths. With data.tracks, a list's videos stand for their tracks, but a folder has other clips."""
        paths = filter(None, (data.path if self.given is None else None, data.val_path, data.test_path))
        if data.tracks != self.data.tracks and (data.labels or not all(map(os.path.isfile, paths))):
            return Labels.read(data, self.given, self.asked)
        return self if data == self.data else dataclasses.replace(self, data=data)

    def listing(self, label_type: LabelType, is_split_stored: bool = False) -> Listing:
        """Labels that the task cannot take are refused, with the task that can.

        Where a run has stored its split, a path that holds several splits is not in doubt.
        """
        try:
            listing = self._listing(label_type, is_split_stored)
        except JaxtdError as error:
            raise JaxtdError(f"{error}{self._other_task(label_type)}") from error
        return corrections.laid_over(listing, self.data, label_type)

    def fitting(self, label_types: Iterable[LabelType]) -> Iterator[tuple[LabelType, Listing]]:
        """Those that the rows are meant for and do not contradict, each with its clips before any corrections."""
        for label_type in filter(None, map(self.suggested, label_types)):
            try:
                yield label_type, self._listing(label_type)
            except JaxtdError:
                continue

    def suggested(self, label_type: LabelType) -> LabelType | None:
        """With the columns that it takes. None if the rows do not look as if they were meant for it."""
        return meaning.suggested(self._joined, label_type)

    @functools.cached_property
    def _joined(self) -> Annotations:
        joined = Annotations()
        for annotations in self.sources.values():
            joined.extend(dataclasses.replace(annotations, guesses={}, about=OtherColumns()))
        return joined

    @functools.cached_property
    def _placed(self) -> dict[str | None, Annotations]:
        """On the files and the clocks that the settings mean."""
        return {split: on_tracks.apply(annotations, self.data) for split, annotations in self.sources.items()}

    def _listing(self, label_type: LabelType, is_split_stored: bool = False) -> Listing:
        listing = _to_listing(self._placed[None], label_type, self.data.coder, self.data.per_animal)
        for split in filter(None, self.sources):
            if any(clip.split == split for clip in listing.clips):
                raise JaxtdError(
                    f"The data already has a {split} split, and data.{split}_path gives another. Keep one."
                )
            more = _to_listing(self._placed[split], label_type, self.data.coder, are_per_animal(listing.clips))
            # A path that names its own splits contributes the one that was asked for.
            named = sorted({clip.split or "train" for clip in more.clips})
            if split not in named and len(named) > 1 and not is_split_stored:
                raise JaxtdError(
                    f"data.{split}_path holds the splits {' and '.join(named)}, and none is {split}. Give the folder "
                    f"or list of the one that is meant, or give {getattr(self.data, f'{split}_path')} as data.path."
                )
            chosen = [clip for clip in more.clips if clip.split == split] or more.clips
            listing.clips += [clip._replace(split=split) for clip in chosen]
            listing.problems += more.problems
            listing.notes += more.notes
        return listing

    def _other_task(self, given: LabelType) -> str:
        """A sentence, or nothing if no task fits."""
        for per_frame in dict.fromkeys([given.per_frame, True]):
            others = [each for each in every_kind(per_frame, given.columns) if each != given or each.numbers]
            flags = []
            for label_type, _ in self.fitting(others):
                flags.append(label_type.flags)
                if not label_type.several:  # 1,5 may be two labels or one number
                    break
            if flags:
                return f" To read the labels as they are, give {', or '.join(flags)}."
        return ""


def list_clips(
    data: DataConfig, given: Pairs | None = None, label_type: LabelType = LabelType(), is_split_stored: bool = False
) -> Listing:
    """The clips of all of a config's paths, for a task that is known."""
    return Labels.read(data, given, Asked((label_type,))).listing(label_type, is_split_stored)


def read_clips(source: Data | None, data: DataConfig, label_type: LabelType = LabelType()) -> Listing:
    """Of one path, data frame or sequence of (clip, label), or for None, of the built-in generator."""
    asked = Asked((label_type,))
    uncorrected = dataclasses.replace(data, corrections=None)
    return Labels({None: _read_source(source, data, asked)}, uncorrected, asked).listing(label_type)


@_without_collecting()
def _to_listing(annotations: Annotations, label_type: LabelType, coder: str | None, per_animal: bool | None) -> Listing:
    try:
        annotations = meaning.for_task(annotations, label_type)
        listing = to_clips(annotations, label_type, coder, per_animal)
    except JaxtdError as error:
        raise with_notes(error, annotations.notes) from error
    used = (row for clip in listing.clips for row in clip.annotations)
    if not (coder and (second_rows := coders.second_coding(annotations.rows, used))):
        return listing
    # A second coder's labels are compared one by one, so they may overlap.
    overlapping = label_type._replace(several=label_type.several or label_type.per_frame)
    second = dataclasses.replace(annotations, rows=second_rows)
    try:
        second_clips = to_clips(second, overlapping, per_animal=are_per_animal(listing.clips)).clips
    except JaxtdError as error:  # Labels that are not trained on must not stop the training.
        listing.notes.append(f"the second coder is not compared: {error}")
        return listing
    rows_of = {clip.media.name: clip.annotations for clip in second_clips}
    listing.clips = [clip._replace(second_coding=rows_of.get(clip.media.name, ())) for clip in listing.clips]
    return listing


def _read_source(source: Data | None, data: DataConfig, asked: Asked) -> Annotations:
    if source is None:
        return generated.read(data)
    if isinstance(source, str | os.PathLike):
        return read_annotations(settings.absolute(os.fspath(source)), data, asked)
    return data_frame.read(source, data, asked) if data_frame.is_one(source) else python_values.read(source, asked)


@_without_collecting()
def read_annotations(path: str, data: DataConfig, asked: Asked) -> Annotations:
    try:
        annotations = _read(label_files.project_of(path), data, asked)
    except OSError as error:
        raise JaxtdError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    annotations.refuse_doubts()
    if not annotations.rows:
        reasons = [f"{problem.path}: {problem.reason}." for problem in annotations.problems[:1]]
        reasons += annotations.notes[-3:]
        if not (annotations.notes and os.path.isfile(path)):
            reasons.append(
                "Give a folder with a folder for each class, holding videos, folders of frames or .npy files; or a "
                "list of paths and labels."
            )
        raise JaxtdError(f"There are no clips in {path}. {' '.join(reasons)}")
    if len(annotations.rows) > MAX_CLIPS:
        raise JaxtdError(f"{path} holds more than the limit of {MAX_CLIPS:,} clips. Use a part of it.")
    if data.tracks and not os.path.isfile(path):
        annotations.notes += search.note_on_filtered({row.media.name for row in annotations.rows})
    other_lists = (row for row in annotations.rows if row.origin.unit and row.origin.source != path)
    is_idle = {
        "data.columns": data.columns and not annotations.columns,
        "data.labels": data.labels and not any(other_lists),
        "data.layout": data.layout and (annotations.columns or not os.path.isdir(path)),
    }
    annotations.notes += unused(path, "settings for other kinds of source", filter(is_idle.get, is_idle))
    return annotations


def _read(path: str, data: DataConfig, asked: Asked) -> Annotations:
    if path.startswith("tfds:"):
        return tfds.read(tfds.locate(path.removeprefix("tfds:")))
    if not data.labels and (features := label_files.read_ms_tcn(path, data, asked)):
        return features
    if data.labels and (videos := label_files.videos_at(path, data.tracks)):
        return label_files.read_named(path, videos, data, asked)
    if os.path.isdir(path):
        if prepared := tfds.prepared_in(path):
            return tfds.read(prepared)
        if first := published.first_split(path):
            return reading.read_files(dict.fromkeys(first), data, asked)
        return folder_contents.read(path, data, asked)
    if os.path.isfile(path) and not _is_one_clip(path):
        return reading.read_files({path: None}, data, asked)
    if beside := label_files.read_beside(path, data, asked):
        return beside
    if os.path.exists(path):
        raise JaxtdError(
            f"{path} is a single clip without a label. Give the folder of class folders, or a list; for an array of "
            "many clips, save their labels beside it as y.npy."
        )
    if matches := sorted(filter(os.path.isfile, glob.glob(path))):
        return _read_pattern(matches, data, asked)
    raise JaxtdError(f"There is no file or folder {path}. Check the path.")


def _is_one_clip(path: str) -> bool:
    if files.is_dicom(path):
        raise JaxtdError(f"{path}: {files.DICOM}.")
    if files.suffix(path) == ".npy":
        return path not in npz.side_by_side(os.path.dirname(path))
    return files.suffix(path) in files.VIDEO | files.IMAGE | series.HDF5


def _read_pattern(paths: list[str], data: DataConfig, asked: Asked) -> Annotations:
    """Lists that are named for training and for another split are those splits, unless folds are to be drawn."""
    split_of = {path: names.split_named(os.path.basename(path)) for path in paths}
    named = set(split_of.values())
    are_splits = "train" in named and named & {"val", "test"} and not data.folds
    return reading.read_files(split_of if are_splits else dict.fromkeys(paths), data, asked)
