"""Arrays of clips `[clips, time, height, width, channels]` and of their labels, in an .npz or as .npy files side by
side. They are never held in memory."""

import functools
import math
import os
import shutil
import struct
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.formats import python_values
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.python_values import Sample
from jaxtd.annotations.table import MAX_CLIPS, SPLITS, Annotations, Asked, unused
from jaxtd.annotations.tables import cells, names
from jaxtd.errors import JaxtdError, writing
from jaxtd.media import files
from jaxtd.media.arrays import Array
from jaxtd.runtime import host
from jaxtd.runtime.terminal import amount

_LABEL_NAMES = frozenset(["y", "label", "labels", "target", "targets"])
_MOST_FILES = 32  # more are clips of their own
_MAX_LABEL_BYTES = 1 << 30


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    length: int


class _Member:
    """An array in the archive, mapped on first use. A compressed one is unpacked to a temporary file."""

    def __init__(self, path: str, info: zipfile.ZipInfo) -> None:
        self.path = path
        self.info = info
        self.name = info.filename.removesuffix(".npy")
        self._lock = threading.Lock()
        self._array: np.ndarray | None = None
        with zipfile.ZipFile(path) as archive, archive.open(info) as file:
            first = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
            self.header = _Header(*read(file), file.tell())
        self.shape = self.header.shape
        self.bytes = math.prod(self.shape) * self.header.dtype.itemsize
        if not self.header.dtype.hasobject and self.header.length + self.bytes > info.file_size:
            raise ValueError(f"{self.name} is smaller than its shape {self.shape}")

    def __getitem__(self, place: int | slice) -> np.ndarray:
        with self._lock:
            if self._array is None:
                self._array = self._map()
        return self._array[place]

    def _map(self) -> np.ndarray:
        if self.header.dtype.hasobject:
            raise JaxtdError(
                f"{self.path}: {self.name} holds Python objects, which are not unpickled. Save numbers or text."
            )
        layout = {"shape": self.shape, "order": "F" if self.header.fortran else "C", "mode": "r"}
        if self.info.compress_type == zipfile.ZIP_STORED:
            with open(self.path, "rb") as file:
                file.seek(self.info.header_offset + 26)
                start = self.info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
            return np.memmap(self.path, self.header.dtype, offset=start + self.header.length, **layout)  # type: ignore
        folder = host.cache_home()
        with writing(folder, "set JAXTD_CACHE to another folder"):
            folder.mkdir(parents=True, exist_ok=True)
            if self.info.file_size > shutil.disk_usage(folder).free:
                raise JaxtdError(
                    f"{self.path} unpacks to {amount(self.info.file_size)}, more than is free in {folder}. "
                    "Save it with np.savez, which needs no unpacking."
                )
            with tempfile.TemporaryFile(dir=folder) as unpacked, zipfile.ZipFile(self.path) as archive:
                try:
                    shutil.copyfileobj(archive.open(self.info), unpacked, 1 << 20)
                except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                    raise JaxtdError(f"{self.path} is damaged: {error}. Save it again.") from error
                unpacked.flush()
                return np.memmap(unpacked, self.header.dtype, offset=self.header.length, **layout)  # type: ignore


class _File:
    """An .npy file, with the face of a `_Member`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = os.path.splitext(os.path.basename(path))[0]
        try:
            self._array = np.lib.format.open_memmap(path, "r")
        except Exception as error:  # NumPy's header parser raises many kinds
            raise JaxtdError(f"{path} is not a readable .npy ({error}). Save numbers or text with np.save.") from error
        self.shape = self._array.shape
        self.bytes = self._array.nbytes

    def __getitem__(self, place: int | slice) -> np.ndarray:
        return self._array[place]


_Stored = _Member | _File


class _Part(NamedTuple):
    """The arrays of one split, or of all."""

    clips: _Stored
    labels: _Stored
    groups: _Stored | None
    splits: _Stored | None


def read(file: LabelFile) -> Annotations | None:
    path = file.path
    if files.suffix(path) == ".npy" and path in (paths := side_by_side(os.path.dirname(path))):
        return read_files(paths, file.asked, only=path)
    if files.suffix(path) != ".npz":
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            members = [_Member(path, info) for info in archive.infolist() if info.filename.endswith(".npy")]
        return _annotations(path, members, file.asked)
    except JaxtdError:
        raise
    except Exception as error:  # zip and NumPy's header parser raise many kinds
        raise JaxtdError(f"{path} is not a readable .npz: {error}. Save it again with np.savez.") from error


def side_by_side(folder: str) -> list[str]:
    """The folder's .npy files, if one of them is named as labels are."""
    paths = sorted(entry.path for entry in files.visible(folder) if files.suffix(entry.name) == ".npy")
    labelled = any(_is_for_labels(os.path.basename(path)) for path in paths)
    return paths if labelled and 1 < len(paths) <= _MOST_FILES else []


def read_files(paths: list[str], asked: Asked, only: str | None = None) -> Annotations:
    """Of .npy files such as x.npy and y.npy. With `only`, no other file is taken for clips."""
    members = [_File(path) for path in paths]
    members = [each for each in members if only in (None, each.path) or len(each.shape) < 4]
    return _annotations(os.path.dirname(paths[0]), members, asked)


def _annotations(path: str, members: Sequence[_Stored], asked: Asked) -> Annotations:
    parts = list(_parts(path, members, asked))
    samples = []
    unlabelled = []
    for clips, labels, groups, splits in parts:
        split = names.split_named(clips.name)
        for number in range(clips.shape[0]):
            name = f"{clips.path}#{clips.name}[{number}]"
            label = labels[number]
            is_text = label.size == 1 and label.dtype.kind in "US"
            if is_text and asked.simplest.is_one_class and cells.is_unlabelled(python_values.name_of(label, name)):
                unlabelled.append(name)
                continue
            media = Array(name, functools.partial(clips.__getitem__, number), clips.path)
            group = str(groups[number]) if groups else ""
            side = _side(python_values.name_of(splits[number], name), name) if splits else split
            samples.append(Sample(media, label, name, clips.shape[1], None if cells.is_missing(group) else group, side))
    annotations = python_values.read(samples, asked) if samples else Annotations()
    others = (member.name for member in members if not any(member in part for part in parts))
    annotations.notes += unused(path, "unlabelled clips", unlabelled) + unused(path, "some arrays", others)
    return annotations


def _parts(path: str, members: Sequence[_Stored], asked: Asked) -> Iterator[_Part]:
    held = ", ".join(f"{member.name} {member.shape}" for member in members)
    videos = [m for m in members if len(m.shape) == 5] or [m for m in members if len(m.shape) == 4 and m.shape[-1] > 4]
    if not videos or len({names.split_named(member.name) for member in videos}) < len(videos):
        raise JaxtdError(
            f"{path} must hold one array of [clips, time, height, width, channels] and one of labels (or a pair "
            f"for each split, as x_train and y_train), but holds: {held or 'nothing'}."
        )
    most_axes = 3 if asked.may_be_per_frame else 2
    for clips in videos:
        count = clips.shape[0]
        split = names.split_named(clips.name)
        beside = [m for m in members if m.shape[:1] == (count,) and names.split_named(m.name) == split]
        beside = [m for m in beside if len(m.shape) <= most_axes]
        others = [m for m in beside if not _is_for_labels(m.name)]
        groups = next((m for m in beside if {"group", "groups"} & set(names.words(m.name))), None)
        if len(others) < len(beside):
            groups = groups or next((m for m in others if "group" in map(names.role_named, names.words(m.name))), None)
        splits = next((m for m in others if m.name.lower() in ("split", "splits")), None)
        labels = [m for m in beside if m not in (groups, splits)]
        labels = [m for m in labels if _is_for_labels(m.name)] or labels
        if not asked.simplest.per_frame:  # Labels of clips come before those of frames.
            labels = [m for m in labels if len(m.shape) < 3] or labels
        if not 0 < count <= MAX_CLIPS or any(member.bytes > _MAX_LABEL_BYTES for member in labels):
            raise JaxtdError(f"{path}: {clips.name} must have from 1 to {MAX_CLIPS:,} clips, and labels under 1 GiB.")
        if len(labels) != 1:
            raise JaxtdError(
                f"{path} needs one array named `labels` with a row for each of {count} clips, but holds: {held}."
            )
        yield _Part(clips, labels[0], groups, splits)


def _is_for_labels(name: str) -> bool:
    return not _LABEL_NAMES.isdisjoint(names.words(name))


def _side(word: str, where: str) -> str:
    if word.lower() not in SPLITS:
        raise JaxtdError(f"{where} has the split {word!r}. Give train, val or test, or rename the array.")
    return SPLITS[word.lower()]
