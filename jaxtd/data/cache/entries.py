"""The cache's files, one for each stream of a clip: frames, a table of them, a description, and a trailer.

A file appears under its name only when whole, so a cache can be filled by several runs at once and
interrupted at any moment. Every part has a checksum.
"""

import contextlib
import itertools
import json
import math
import os
import struct
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict, TypeVar

import numpy as np
import xxhash

from jaxtd.data.cache import bound, layout
from jaxtd.profiling.stopwatch import timed

T = TypeVar("T")
_MAGIC = b"jaxtd%03d" % layout.FORMAT
_ROW = struct.Struct("<QQQ")  # a frame's offset, length and checksum
_TRAILER = struct.Struct("<QQ8s")  # the description's length and checksum, and the magic
_PART_BYTES = 1 << 14
_thread = threading.local()


class Damaged(Exception):
    """The entry is absent or not as it was written, and is to be made again."""


class Description(TypedDict, total=False):
    table: int  # where it begins, which the writer adds
    content: str  # of the clip that the entry was made from
    clip: Sequence[object]  # its `ClipInfo`
    shape: Sequence[int]  # of a kept frame
    features: int  # how many a frame has, if the entry holds no kept frames
    parts: int  # of stored answers
    warnings: list[str]  # that came with those


class StoredFrames(NamedTuple):
    joined: np.ndarray  # the bytes of all, end to end
    each: list[np.ndarray]  # views of those


def entry_path(folder: Path, *identity: object) -> str:
    return layout.path_of(folder, layout.FRAMES, identity)


class Writer:
    """An entry that is written a frame at a time. Unless it is finished before it is closed, nothing is left of it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._partial = f"{os.path.dirname(os.path.dirname(path))}/partial/{uuid.uuid4().hex}"
        self._file = in_a_new_folder(self._partial, lambda: open(self._partial, "wb"))  # noqa: SIM115
        self._rows: list[bytes] = []
        self._size = 0
        self._is_finished = False

    def add(self, frame: bytes | np.ndarray) -> None:
        content = frame if isinstance(frame, bytes) else np.ascontiguousarray(frame).data
        length = self._file.write(content)
        self._rows.append(_ROW.pack(self._size, length, xxhash.xxh3_64_intdigest(content)))
        self._size += length

    def finish(self, description: Description) -> Description:
        """Returns what `describe` would."""
        description = description | {"table": self._size}
        text = json.dumps(description).encode()
        with self._file as file:
            file.write(b"".join(self._rows) + text + _TRAILER.pack(len(text), xxhash.xxh3_64_intdigest(text), _MAGIC))
        bound.note_written(self.path.rsplit("/", 3)[0], os.stat(self._partial))
        in_a_new_folder(self.path, lambda: os.replace(self._partial, self.path))
        self._is_finished = True
        return description

    def close(self) -> None:
        if not self._is_finished:
            with contextlib.suppress(OSError):
                self._file.close()
            Path(self._partial).unlink(missing_ok=True)


def write(path: str, frames: Iterable[bytes | np.ndarray], description: Description) -> Description:
    with contextlib.closing(Writer(path)) as writer:
        for frame in frames:
            writer.add(frame)
        return writer.finish(description)


def frames_in_a_part(frame_bytes: int) -> int:
    """Small frames share a row of the table, since reading and checking each by itself would take far longer."""
    return max(_PART_BYTES // frame_bytes, 1)


class ArrayWriter(Writer):
    """For frames that all have one shape and type."""

    _waiting: np.ndarray | None = None

    def add_frames(self, frames: np.ndarray) -> None:
        frames = frames if self._waiting is None else np.concatenate([self._waiting, frames])
        count = frames_in_a_part(frames[0].nbytes)
        whole = len(frames) // count * count
        for first in range(0, whole, count):
            self.add(frames[first : first + count])
        self._waiting = frames[whole:].copy() if whole < len(frames) else None

    def finish(self, description: Description) -> Description:
        if self._waiting is not None:
            self.add(self._waiting)
        return super().finish(description)


def read_frames(path: str, table: int, numbers: np.ndarray, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Those of an `ArrayWriter`, valid until this thread's next read."""
    count = frames_in_a_part(math.prod(shape) * np.dtype(dtype).itemsize)
    if count == 1:
        return read(path, table, numbers.tolist()).joined.view(dtype).reshape(-1, *shape)
    part_of = numbers // count
    parts = sorted(set(part_of.tolist()))
    frames: np.ndarray = read(path, table, parts).joined.view(dtype).reshape(-1, *shape)
    return frames.take(np.searchsorted(parts, part_of) * count + numbers % count, 0)


def in_a_new_folder(path: str, make: Callable[[], T]) -> T:
    """`make` the file at `path`. Its folder is nearly always there, so that is made only if it proves to be missing."""
    try:
        return make()
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return make()


def describe(path: str, using: bool = True) -> Description:
    """`using` it keeps it from being pruned."""
    try:
        with open(path, "rb") as file:
            if using:
                with contextlib.suppress(OSError):
                    os.utime(file.fileno())
            file.seek(-_TRAILER.size, os.SEEK_END)
            length, checksum, magic = _TRAILER.unpack(file.read())
            file.seek(-_TRAILER.size - length, os.SEEK_END)
            text = file.read(length)
    except (OSError, ValueError, OverflowError) as error:
        raise Damaged from error
    if magic != _MAGIC or xxhash.xxh3_64_intdigest(text) != checksum:
        raise Damaged
    return json.loads(text)


def read(path: str, table: int, numbers: list[int]) -> StoredFrames:
    """The frames `numbers`, in a buffer that this thread's next read reuses.

    A reused buffer stays in the CPU's cache for the checksum and the crop. The calls are bare and back to back: each
    hands the GIL over, and Python between them makes the loader's threads wait for each other.
    """
    with timed("read"):
        try:
            file = os.open(path, os.O_RDONLY)
            try:
                return _read_from(file, table, numbers)
            finally:
                os.close(file)
        except OSError as error:
            raise Damaged from error


def rows(file: int, table: int, count: int) -> list[tuple[int, int, int]]:
    """The offset, length and checksum of the first `count` frames."""
    listed = os.pread(file, _ROW.size * count, table)
    if len(listed) < _ROW.size * count:
        raise Damaged
    return list(_ROW.iter_unpack(listed))


def _read_from(file: int, table: int, numbers: list[int]) -> StoredFrames:
    first = min(numbers)
    listed = rows(file, table + _ROW.size * first, max(numbers) - first + 1)
    chosen = [listed[number - first] for number in numbers]
    if any(offset + length > table for offset, length, _ in chosen):
        raise Damaged
    edges = [0, *itertools.accumulate(length for _, length, _ in chosen)]
    if len(getattr(_thread, "buffer", ())) < edges[-1]:
        _thread.buffer = np.empty(edges[-1], np.uint8)
    frames = [_thread.buffer[start:end] for start, end in itertools.pairwise(edges)]
    for frame, (offset, length, checksum) in zip(frames, chosen):
        if os.preadv(file, [frame], offset) != length or xxhash.xxh3_64_intdigest(frame) != checksum:
            raise Damaged
    return StoredFrames(_thread.buffer[: edges[-1]], frames)


def sweep(folder: Path) -> None:
    """Remove what killed runs left half written. A recent file may be another run's."""
    for partial in (folder / layout.FRAMES / "partial").glob("[0-9a-f]" * 32):
        with contextlib.suppress(OSError):
            if time.time() - partial.stat().st_mtime > 3600:
                partial.unlink()
