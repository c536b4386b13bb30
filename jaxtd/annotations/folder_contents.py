"""What gives the labels of a folder's clips: the names of its folders, or lists or arrays that lie in it."""

import contextlib
import os
import shlex
from collections import Counter
from collections.abc import Iterable

from jaxtd.annotations import label_files
from jaxtd.annotations.formats import class_folders, npz, reading
from jaxtd.annotations.table import WHOLE, Annotations, Asked, unused
from jaxtd.annotations.tables import names
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, some
from jaxtd.media import beside, files, search
from jaxtd.media.timeline import natural

_ORDER = ("train", "val", "test", None)
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read(root: str, data: DataConfig, asked: Asked) -> Annotations:
    """Class folders stand unless there is only one class, `metadata` says otherwise, or the settings ask for more."""
    metadata = _metadata(root)
    lists = metadata or _lists(root)
    try:
        by_folders = class_folders.read(root, data.layout, data.tracks)
    except JaxtdError:
        if data.layout:
            raise
        if by_files := _by_own_files(root, lists, data, asked):
            return by_files
        if not lists:
            raise
        return _by_lists(root, lists, data, asked)
    classes = Counter(row.values[0].name for row in by_folders.rows)
    are_splits = all(map(names.split_named, classes))
    are_classes = len(classes) > 1 and max(classes.values()) > 1 and not are_splits
    if folders_stand := are_classes and not asked.simplest.per_frame:
        own_files = {} if data.tracks else label_files.beside([by_folders.rows[0].media.name])
        advice = f"If those are the labels, and not the folders' names, give --data.labels {shlex.quote(root)}."
        by_folders.notes += unused(root, "files like this, which is named after its video,", own_files, advice)
    if data.layout:
        return _without_lists(root, by_folders, lists)
    if not classes and (arrays := npz.side_by_side(root)):
        return npz.read_files(arrays, asked)
    as_classes = "If they are the classes, give --data.layout label."
    folders_unused = unused(root, "the folders' names", sorted(classes), as_classes)
    if not folders_stand and (by_files := _by_own_files(root, lists, data, asked)):
        by_files.notes += folders_unused if are_classes else []
        return by_files
    needs_list = data.columns or asked.columns or not asked.simplest.is_one_class
    if not (lists and (metadata or needs_list or len(classes) < 2 or are_splits)):
        return _without_lists(root, by_folders, lists)
    try:
        by_lists = _by_lists(root, lists, data, asked)
    except JaxtdError as error:
        if not classes or data.columns or asked.columns:
            raise
        return _without_lists(root, by_folders, lists, f" It could not be read: {error}")
    if not needs_list and _say_the_same(by_folders, by_lists):
        return _without_lists(root, by_folders, lists)
    by_lists.notes += folders_unused if len(classes) > 1 and not (are_splits or data.columns) else []
    return by_lists


def _without_lists(root: str, by_folders: Annotations, lists: Iterable[str], reason: str = "") -> Annotations:
    advice = f"The labels are the folders' names. To use a list, give it as the data's path.{reason}"
    by_folders.notes += unused(root, "its lists", lists, advice)
    return by_folders


def _by_own_files(root: str, lists: dict[str, str | None], data: DataConfig, asked: Asked) -> Annotations | None:
    """If the videos have label files of their own, and no list beside them can be read."""
    pairs, videos = label_files.in_folder(root, data.tracks)
    if not pairs:
        return None
    taken = {*pairs, *videos}
    if others := {path: split for path, split in lists.items() if path not in taken}:
        with contextlib.suppress(JaxtdError):
            if (by_lists := _by_lists(root, others, data, asked)).rows:
                return by_lists
        if len(pairs) <= len(others):
            return None
    annotations = label_files.read(root, pairs, videos, data, asked)
    annotations.notes += unused(root, "lists beside the videos' own label files", others)
    return annotations


def _metadata(root: str) -> dict[str, str | None]:
    """Hugging Face's metadata files, each with the split that a folder above it names."""
    first = _subfolders(root)
    holding = [folder for folder in first if (name := os.path.basename(folder)) == "data" or names.split_named(name)]
    for level in ([root], first, [inner for folder in holding for inner in _subfolders(folder)]):
        paths = [path for folder in level for name in _METADATA if os.path.isfile(path := os.path.join(folder, name))]
        if paths:
            return _in_order({path: names.split_named(os.path.relpath(os.path.dirname(path), root)) for path in paths})
    return {}


def _lists(root: str) -> dict[str, str | None]:
    """The lists that are named for splits, or that lie in the splits' folders; or else all at the top."""
    top = _lists_in(root)
    lists = {path: split for path in top if (split := names.split_named(os.path.basename(path)))}
    if not lists:
        splits = {folder: names.split_named(os.path.basename(folder)) for folder in _subfolders(root)}
        lists = {path: split for folder, split in splits.items() if split for path in _lists_in(folder)}
    return _in_order(dict(lists) or dict.fromkeys(top))


def _subfolders(folder: str) -> list[str]:
    return [entry.path for entry in files.visible(folder) if entry.is_dir()]


def _lists_in(folder: str) -> list[str]:
    return [
        entry.path
        for entry in files.visible(folder)
        if files.suffix(entry.name) in files.LISTS
        or (files.suffix(entry.name) == ".txt" and (names.split_named(entry.name) or "label" in entry.name.lower()))
        if entry.is_file() and not entry.name.startswith("~$")  # Excel's lock
        if not beside.is_tracks_of_a_video(entry.path)
    ]


def _in_order(lists: dict[str, str | None]) -> dict[str, str | None]:
    return dict(sorted(lists.items(), key=lambda pair: (_ORDER.index(pair[1]), natural(pair[0]))))


def _by_lists(root: str, lists: dict[str, str | None], data: DataConfig, asked: Asked) -> Annotations:
    places = [(os.path.dirname(path), split) for path, split in lists.items()]
    if rivals := [path for path, place in zip(lists, places) if places.count(place) > 1]:
        raise JaxtdError(
            f"{root} holds several lists: {some(rivals, 6)}. Give the one that is meant as the data's path."
        )
    # A lone test list is given to be scored, or trained on.
    annotations = reading.read_files(lists if len(set(lists.values())) > 1 else dict.fromkeys(lists), data, asked)
    annotations.notes += unused(root, "some of its lists", (path for path in _lists_in(root) if path not in lists))
    if not (data.root or data.tracks):
        named = {clip.media.name for clip in annotations.rows}
        there = (media.name for media in search.search(root, search.Skipped()))
        annotations.notes += unused(root, "clips that no list names", (name for name in there if name not in named))
    return annotations


def _say_the_same(by_folders: Annotations, by_lists: Annotations) -> bool:
    """Whether the lists only repeat the class folders, by name or by number."""
    clips = {clip.media.name: clip for clip in by_folders.rows}
    pairs = set()
    for clip in by_lists.rows:
        same = clips.get(clip.media.name)
        if not (same and clip.values) or clip.span != WHOLE or clip.group or clip.split not in (None, same.split):
            return False
        pairs.add((same.values[0].name, clip.values[0].name))
    one_to_one = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    return one_to_one and all(label.isdecimal() or names.key(label) == names.key(folder) for folder, label in pairs)
