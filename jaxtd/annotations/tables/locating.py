"""Finding the files that a list names."""

import functools
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxtd.annotations.table import Origin
from jaxtd.annotations.tables import cells
from jaxtd.annotations.tables.names import split_named
from jaxtd.annotations.tables.table import CLIP_SUFFIXES, Table
from jaxtd.errors import some
from jaxtd.media import files

_SAMPLE = 20  # rows tried in each other place
_MOST_SUBFOLDERS = 100
_RESPELLINGS: list[Callable[[str], str]] = [
    lambda path: path,
    # Annotation tools store the paths of the machine that they ran on.
    lambda path: "/".join(path.strip("/").split("/")[-3:]),
    lambda path: "/".join(path.strip("/").split("/")[-2:]),
    os.path.basename,
    lambda path: re.sub("^[0-9a-f]{8}-", "", os.path.basename(path)),  # Label Studio's uploads
    lambda path: path.removeprefix("v_") if path.startswith("v_") else f"v_{path}",  # ActivityNet's files
]


class _Named(NamedTuple):
    """A row's path, and the cells that may name the folders above it."""

    path: str
    label: str
    split: str | None


class _Folder:
    """A folder's names, read once: a list may have millions of rows, and the disk may be remote."""

    def __init__(self, path: str) -> None:
        self.prefix = os.path.join(path, "")
        try:
            self.names = set(os.listdir(path))
        except (OSError, ValueError):
            self.names = set()

    def matches(self, name: str) -> Sequence[str]:
        """The entry `name`; else those that differ in Unicode form or suffix; else those that differ in case too."""
        if name in self.names:
            return [name]
        near = self._loose.get(_composed(name).casefold(), []) if self.names else []
        if not near:
            return ()
        if os.path.exists(self.prefix + name):  # the file system itself is lenient
            return [name]
        whole = [each for each in near if _composed(each) == _composed(name)]
        near = whole or [each for each in near if _composed(os.path.splitext(each)[0]) == _composed(name)] or near
        return [each for each in near if files.suffix(each) not in files.IMAGE] or near  # not a video's thumbnail

    @functools.cached_property
    def _loose(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in sorted(self.names):
            stem, suffix = os.path.splitext(_composed(name).casefold())
            spellings[stem + suffix].append(name)
            if suffix in CLIP_SUFFIXES:
                spellings[stem].append(name)
        return spellings


class _Finder:
    def __init__(self, base: str) -> None:
        self.base = base
        self._folder = functools.cache(self._open)

    def find(self, written: str) -> tuple[str, tuple[str, ...]]:
        """The path as it is written, made absolute, and the files that it may mean."""
        head, slash, name = written.replace("\\", "/").rpartition("/")
        if name in ("", ".", "..", "~"):
            head, name = os.path.split(self._absolute(head + slash + name))
        folder = self._folder(head or slash)
        if name in folder.names:
            return (path := folder.prefix + name), (path,)
        return folder.prefix + name, tuple(map(folder.prefix.__add__, folder.matches(name)))

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.base, os.path.expanduser(path)))

    def _open(self, written: str) -> _Folder:
        path = self._absolute(written)
        if os.path.isdir(path) or path.count("/") > 100:
            return _Folder(path)
        above, name = os.path.split(path)
        folder = self._folder(above) if name else _Folder(above)
        matches = folder.matches(name)
        return _Folder(folder.prefix + matches[0] if len(matches) == 1 else path)


def locate(
    table: Table,
    written: Sequence[str],
    base: str,
    notes: list[str],
    labels: Sequence[str] = (),
    splits: Sequence[str | None] = (),
) -> list[str]:
    """The file of each row's path. One that is not found is only made absolute, and is reported with the bad clips."""
    distinct = [path for path in dict.fromkeys(written) if path]
    # Reading a large folder for each of its many small label files would take quadratic time.
    if len(distinct) <= _SAMPLE:
        exact = {path: os.path.normpath(os.path.join(base, path)) for path in distinct}
        if all(map(os.path.isfile, exact.values())):
            return [exact.get(path, "") for path in written]
    finder = _Finder(base)
    sought = written
    results = dict(zip(distinct, map(finder.find, distinct)))
    if not any(matches for _, matches in results.values()):
        rows = [
            _Named(path, label or "", split) for path, label, split in itertools.zip_longest(written, labels, splits)
        ]
        if elsewhere := _elsewhere(table, [row for row in rows if row.path], finder, notes):
            moved = iter(elsewhere)
            sought = [path and next(moved) for path in written]
            results = {path: finder.find(path) for path in dict.fromkeys(sought) if path}
    file_of = {"": ""}
    for path, (absolute, matches) in results.items():
        if len(matches) > 1:
            place = sought.index(path)
            origin = table.origin(place) if table.numbers else Origin(table.name)
            raise origin.error(f"{written[place]} could be {' or '.join(matches[:3])}. Give the file's whole name.")
        file_of[path] = matches[0] if matches else absolute
    return list(map(file_of.__getitem__, sought))


def _elsewhere(table: Table, rows: Sequence[_Named], finder: _Finder, notes: list[str]) -> list[str]:
    """Other paths for the rows, if the files are there."""
    sample = rows[:: len(rows) // _SAMPLE + 1]
    tried = []
    for respell in _RESPELLINGS:
        respelt = [row._replace(path=respell(row.path.replace("\\", "/"))) for row in sample]
        if respelt in tried:
            continue
        tried.append(respelt)
        said = len(notes)
        place = "." if any(finder.find(row.path)[1] for row in respelt) else _other_place(table, respelt, finder, notes)
        if place:
            paths = [_under(place, row._replace(path=respell(row.path.replace("\\", "/")))) for row in rows]
            if len(set(paths)) < len({row.path for row in rows}) and len(tried) > 1:
                del notes[said:]
                return []  # different files would become one
            if len(tried) > 1:
                notes.append(
                    f"{table.name}: {rows[0].path} is not there, and {respelt[0].path} is taken; likewise the rest."
                )
            return paths
        if len(notes) > said:
            break
    return []


def _other_place(table: Table, sample: Sequence[_Named], finder: _Finder, notes: list[str]) -> str | None:
    """Where the files are if none is beside the list: train.csv's are often in train/, or in videos/CLASS/."""

    def holding(places: list[str]) -> list[str]:
        places = [place for place in places if "{label}" not in place or any(row.label for row in sample)]
        return [place for place in places if any(finder.find(_under(place, row))[1] for row in sample)]

    folders = sorted(entry.name for entry in files.visible(finder.base) if entry.is_dir())[:_MOST_SUBFOLDERS]
    stem = os.path.splitext(os.path.basename(table.path))[0]
    split = split_named(table.part or "") or split_named(stem)
    own = [name for name in folders if name == stem or (split and split_named(name) == split)]
    if places := holding([*own, *(f"{name}/{{label}}" for name in own)]):
        return places[0]
    # Files of another split may have the same names, so those folders are not tried.
    others = [name for name in folders if not (split and split_named(name))]
    places = holding(["{split}", "{label}", "{split}/{label}"])[:1]
    places = places or holding([*others, *(f"{name}/{{label}}" for name in others), ".."])
    shown = [os.path.normpath(os.path.join(finder.base, place)) for place in places]
    if len(places) == 1:
        notes.append(f"{table.name}: its files are taken from {shown[0]}. If that is wrong, give --data.root.")
    elif places:
        notes.append(f"{table.name}: its files could be in {some(shown)}. Choose with --data.root.")
    return places[0] if len(places) == 1 else None


def _under(place: str, row: _Named) -> str:
    return f"{place.replace('{split}', row.split or '{split}').replace('{label}', cells.tidy(row.label))}/{row.path}"


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS and Linux spell accents differently
