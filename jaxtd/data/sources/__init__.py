"""Recognising what a data path holds, and listing its clips. Nothing is decoded here."""

import glob
import os

from jaxtd.config import settings
from jaxtd.config.schema import DataConfig
from jaxtd.data.clips import MAX_CLIPS, Listing
from jaxtd.data.media import files
from jaxtd.data.sources import cells, contents, generated, lists, names, npz, published, sequence, tfds
from jaxtd.errors import JaxtdError
from jaxtd.runs.record import RECORD_FORMAT
from jaxtd.tasks.marks import Mark, Wanted

Data = str | os.PathLike[str] | sequence.Pairs


def index(
    source: Data | None, data: DataConfig, wanted: Wanted = Wanted(), first_format: int = RECORD_FORMAT
) -> Listing:
    """The clips of a path, of a sequence of (clip, label), or for None, of the built-in generator."""
    if source is None:
        return _with_marks(generated.index(data, first_format), wanted)
    if not isinstance(source, str | os.PathLike):
        return sequence.index(source, wanted)
    path = settings.absolute(os.fspath(source))
    try:
        listing = _index_path(path, data, wanted)
    except OSError as error:
        raise JaxtdError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    if not listing.clips:
        reasons = [*(f"{problem.path}: {problem.reason}." for problem in listing.problems[:1]), *listing.notes[-3:]]
        raise JaxtdError(
            f"There are no clips in {path}. {' '.join([*reasons, ''])}Give a folder with a folder for each class, "
            "holding videos, folders of frames or .npy files; or a list of paths and labels."
        )
    if len(listing.clips) > MAX_CLIPS:
        raise JaxtdError(f"{path} holds more than the limit of {MAX_CLIPS:,} clips. Use a part of it.")
    if data.columns and not listing.columns:
        listing.notes.append(f"data.columns is not used for {path}, which is no list.")
    if data.layout and (listing.columns or not os.path.isdir(path)):
        listing.notes.append(f"data.layout is not used for {path}, whose labels do not come from folders.")
    return _with_marks(listing, wanted)


def _with_marks(listing: Listing, wanted: Wanted) -> Listing:
    """For sources that only know classes, such as folders, each clip's class becomes its mark."""
    for number, clip in enumerate(listing.clips if wanted.marks else ()):
        if not clip.label or clip.marks:
            continue
        if not wanted.numbers:
            listing.clips[number] = clip._replace(marks=(Mark(clip.label),))
        elif cells.is_number(clip.label):
            mark = Mark(next(iter(wanted.columns), "label"), cells.number(clip.label, None))
            listing.clips[number] = clip._replace(label="", marks=(mark,))
        else:
            raise JaxtdError(
                f"{clip.media.name} is of the class {clip.label}, which is no number. Give --task.kind classify, or a "
                "list with a column of numbers."
            )
    return listing


def _index_path(path: str, data: DataConfig, wanted: Wanted) -> Listing:
    if path.startswith("tfds:"):
        return tfds.index(tfds.locate(path.removeprefix("tfds:")))
    if os.path.isdir(path):
        if prepared := tfds.prepared_in(path):
            return tfds.index(prepared)
        if first := published.first_split(path):
            return lists.index(dict.fromkeys(first), data, wanted)
        return contents.index(path, data, wanted)
    if not os.path.exists(path):
        if matches := sorted(filter(os.path.isfile, glob.glob(path))):
            return _index_pattern(path, matches, data, wanted)
        raise JaxtdError(f"There is no file or folder {path}. Check the path.")
    kind = files.suffix(path)
    if kind == ".npz":
        return npz.index(path, wanted)
    if kind == ".npy" and path in (arrays := npz.side_by_side(os.path.dirname(path))):
        return npz.index_files(arrays, wanted, only=path)
    if os.path.isfile(path) and files.is_dicom(path):
        raise JaxtdError(f"{path}: {files.DICOM}.")
    if kind in files.VIDEO | files.IMAGE | {".npy"} or not os.path.isfile(path):
        raise JaxtdError(
            f"{path} is a single clip without a label. Give the folder of class folders, or a list; for an array of "
            "many clips, save their labels beside it as y.npy."
        )
    return lists.index({path: None}, data, wanted)


def _index_pattern(pattern: str, paths: list[str], data: DataConfig, wanted: Wanted) -> Listing:
    listing = lists.index(dict.fromkeys(paths), data, wanted)
    splits = {names.split_named(os.path.basename(path)) for path in paths} - {None}
    if len(splits) > 1 and not any(clip.split for clip in listing.clips):
        listing.notes.append(
            f"the lists of {pattern} are joined, and their names are not read as splits. For that, give their folder, "
            "or data.val_path and data.test_path."
        )
    return listing
