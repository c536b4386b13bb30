"""The one way from a data path to clips: read its annotations, validate them, and join them. Nothing is decoded."""

import dataclasses
import functools
import glob
import os

from jaxtd.annotations import advice, context, corrections, folder_contents, formats, label_files, on_tracks
from jaxtd.annotations.clips import Listing, are_per_animal, to_clips
from jaxtd.annotations.folder_contents import classes_for
from jaxtd.annotations.formats import data_frame, generated, npz, published, python_values, tfds
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.table import MAX_CLIPS, Annotations, LabelType, WrongTask, with_notes
from jaxtd.annotations.tables import names
from jaxtd.config import settings
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError
from jaxtd.media import files, search, series

Data = str | os.PathLike[str] | Pairs


def list_clips(
    data: DataConfig, given: Pairs | None = None, label_type: LabelType = LabelType(), is_split_stored: bool = False
) -> Listing:
    """The clips of all of a config's paths. `given` is a Python sequence or a data frame, in place of `data.path`.

    Where a run has stored its split, a path that holds several splits is not in doubt.
    """
    listing = read_clips(data.path if given is None else given, data, label_type)
    for split, path in (("val", data.val_path), ("test", data.test_path)):
        if path:
            if any(clip.split == split for clip in listing.clips):
                raise JaxtdError(
                    f"The data already has a {split} split, and data.{split}_path gives another. Keep one."
                )
            more = read_clips(path, dataclasses.replace(data, per_animal=are_per_animal(listing.clips)), label_type)
            # A path that names its own splits contributes the one that was asked for.
            named = sorted({clip.split or "train" for clip in more.clips})
            if split not in named and len(named) > 1 and not is_split_stored:
                raise JaxtdError(
                    f"data.{split}_path holds the splits {' and '.join(named)}, and none is {split}. Give the folder "
                    f"or list of the one that is meant, or give {path} as data.path."
                )
            chosen = [clip for clip in more.clips if clip.split == split] or more.clips
            listing.clips += [clip._replace(split=split) for clip in chosen]
            listing.problems += more.problems
            listing.notes += more.notes
    return corrections.laid_over(listing, data, label_type)


def read_clips(source: Data | None, data: DataConfig, label_type: LabelType = LabelType()) -> Listing:
    """Of a path, a data frame or a sequence of (clip, label), or for None, of the built-in generator."""
    read = reader(source, data)
    try:
        return read(label_type)
    except WrongTask as error:
        raise WrongTask(f"{error}{advice.other_task(read, label_type)}") from error


def reader(source: Data | None, data: DataConfig) -> advice.Read:
    def read(label_type: LabelType) -> Listing:
        if source is None:
            annotations = classes_for(generated.read(data), label_type)
        elif isinstance(source, str | os.PathLike):
            annotations = read_annotations(settings.absolute(os.fspath(source)), data, label_type)
        elif data_frame.is_one(source):
            annotations = on_tracks.apply(data_frame.read(source, data, label_type), data)
        else:
            annotations = on_tracks.apply(python_values.read(source, label_type), data)
        try:
            listing = to_clips(annotations, label_type, data.coder, data.per_animal)
        except JaxtdError as error:
            raise with_notes(error, annotations.notes) from error
        if data.coder:
            # A second coder's labels are compared one by one, so they may overlap.
            overlapping = label_type._replace(several=label_type.several or label_type.per_frame)
            as_clips = functools.partial(to_clips, label_type=overlapping, per_animal=are_per_animal(listing.clips))
            listing = context.with_second_coder(listing, annotations, as_clips)
        return context.with_columns(listing, annotations)

    return read


def read_annotations(path: str, data: DataConfig, label_type: LabelType) -> Annotations:
    try:
        found = _read(label_files.project_of(path), data, label_type)
    except OSError as error:
        raise JaxtdError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    found.refuse_doubts()
    found = on_tracks.apply(found, data)
    if not found.rows and found.notes and os.path.isfile(path):
        raise JaxtdError(f"There are no clips in {path}. {' '.join(found.notes[-3:])}")
    if not found.rows:
        reasons = [*(f"{problem.path}: {problem.reason}." for problem in found.problems[:1]), *found.notes[-3:]]
        raise JaxtdError(
            f"There are no clips in {path}. {' '.join([*reasons, ''])}Give a folder with a folder for each class, "
            "holding videos, folders of frames or .npy files; or a list of paths and labels."
        )
    if len(found.rows) > MAX_CLIPS:
        raise JaxtdError(f"{path} holds more than the limit of {MAX_CLIPS:,} clips. Use a part of it.")
    if data.tracks and not os.path.isfile(path):
        found.notes += search.note_on_filtered({row.media.name for row in found.rows})
    if data.columns and not found.columns:
        found.notes.append(f"data.columns is not used for {path}, which is no list.")
    if data.labels and not any(row.origin.source != path and row.origin.unit for row in found.rows):
        found.notes.append(f"data.labels is not used for {path}, which is no folder or pattern of videos.")
    if data.layout and (found.columns or not os.path.isdir(path)):
        found.notes.append(f"data.layout is not used for {path}, whose labels do not come from folders.")
    return found


def _read(path: str, data: DataConfig, label_type: LabelType) -> Annotations:
    if path.startswith("tfds:"):
        return classes_for(tfds.read(tfds.locate(path.removeprefix("tfds:"))), label_type)
    if not data.labels and (features := label_files.read_ms_tcn(path, data, label_type)):
        return features
    if data.labels and (videos := label_files.videos_at(path, data.tracks)):
        return label_files.read_named(path, videos, data, label_type)
    if os.path.isdir(path):
        if prepared := tfds.prepared_in(path):
            return classes_for(tfds.read(prepared), label_type)
        if first := published.first_split(path):
            return formats.read_files(dict.fromkeys(first), data, label_type)
        return folder_contents.read(path, data, label_type)
    if not os.path.exists(path):
        if beside := label_files.read_beside(path, data, label_type):
            return beside
        if matches := sorted(filter(os.path.isfile, glob.glob(path))):
            return _read_pattern(matches, data, label_type)
        raise JaxtdError(f"There is no file or folder {path}. Check the path.")
    if os.path.isfile(path) and files.is_dicom(path):
        raise JaxtdError(f"{path}: {files.DICOM}.")
    kind = files.suffix(path)
    is_one_array = kind == ".npy" and path not in npz.side_by_side(os.path.dirname(path))
    if kind in files.VIDEO | files.IMAGE | series.HDF5 or is_one_array or not os.path.isfile(path):
        if beside := label_files.read_beside(path, data, label_type):
            return beside
        raise JaxtdError(
            f"{path} is a single clip without a label. Give the folder of class folders, or a list; for an array of "
            "many clips, save their labels beside it as y.npy."
        )
    return formats.read_files({path: None}, data, label_type)


def _read_pattern(paths: list[str], data: DataConfig, label_type: LabelType) -> Annotations:
    """Lists that are named for training and for another split are those splits, unless folds are to be drawn."""
    split_of = {path: names.split_named(os.path.basename(path)) for path in paths}
    named = set(split_of.values())
    are_splits = "train" in named and named & {"val", "test"} and not data.folds
    return formats.read_files(split_of if are_splits else dict.fromkeys(paths), data, label_type)
