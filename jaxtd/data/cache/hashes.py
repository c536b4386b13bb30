"""Which content each clip's name stood for when it was last seen, so that unchanged files are not read to find out."""

import contextlib
import json
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash

from jaxtd.data.cache import entries, layout
from jaxtd.media import files
from jaxtd.media.timeline import Media


class FileHash(NamedTuple):
    stamp: str
    content: str  # a hash of every byte: unlike a clip's digest, it misses no edit
    file: str  # the first that the clip is read from
    written: str  # that file's size and time of writing

    def is_current(self) -> bool:
        try:
            return _written(self.file) == self.written
        except OSError as error:  # another user's file may merely be out of reach
            return not isinstance(error, FileNotFoundError | NotADirectoryError)


def read(path: str | Path) -> FileHash | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return msgspec.convert(json.loads(file.read()), FileHash)  # A file's name need not be UTF-8.
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def recall(folder: Path, media: Media, stamp: str) -> str | None:
    known = read(layout.path_of(folder, layout.NAMES, media.name))
    return known.content if known and known.stamp == stamp else None


def learn(folder: Path, media: Media, stamp: str) -> str:
    paths, part = media.source()
    with files.reading(media.name):
        content = xxhash.xxh3_128_hexdigest(json.dumps([_hash(tuple(paths), stamp), part]).encode())
        known = FileHash(stamp, content, os.path.abspath(paths[0]), _written(paths[0]))
    path = layout.path_of(folder, layout.NAMES, media.name)
    partial = f"{os.path.dirname(path)}/{uuid.uuid4().hex[:30]}"
    try:
        with entries.in_a_new_folder(partial, lambda: open(partial, "wb", buffering=0)) as file:
            file.write(json.dumps(known).encode())
        os.replace(partial, path)
    except OSError:  # A cache that is read-only or full still serves what it has.
        with contextlib.suppress(OSError):
            os.unlink(partial)
    return content


def _written(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}"


@files.once  # a file may hold thousands of clips
def _hash(paths: Sequence[str], stamp: object) -> str:
    summed = xxhash.xxh3_128()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(1 << 20):
                summed.update(block)
            summed.update(b"/%d/" % file.tell())
    return summed.hexdigest()
