"""Raw frames read where they lie in the system's file cache, which saves copying them whole before they are cropped.

Making a map costs as much as that copy, so maps are kept, for as many entries as fit in a share of the memory.
Python's own maps would each keep a file open. A frame is checked when first read, and again if its file is touched.
"""

import ctypes
import errno
import mmap
import os
import sys
import time
import weakref
from dataclasses import dataclass, field

import numpy as np
import xxhash

from jaxtd.data.cache import entries
from jaxtd.profiling.stopwatch import timed
from jaxtd.runtime import host

_MOST = 16_384  # a quarter of the maps that Linux allows a process
_LEAST_BYTES = 32_768  # of a frame; smaller ones are as quickly read
# A file that changed more recently may change again without its time showing it.
_TICK_SECONDS = 0.1
_COARSE_TICK_SECONDS = 2.0  # where times are in whole seconds
_POPULATE_READ = 22  # since Linux 5.14
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@dataclass(slots=True)
class Mapped:
    frames: np.ndarray
    address: int
    checksums: list[int]
    status: os.stat_result
    checked: set[int] = field(default_factory=set)
    written: float | None = None  # when the file last changed, before those frames were checked

    def is_current(self, path: str) -> bool:
        """Touching a page that has been cut off would end the process."""
        try:
            now = os.stat(path)
        except OSError:
            return False
        if now.st_ctime != self.written:
            self.checked.clear()
            tick = _COARSE_TICK_SECONDS if now.st_ctime.is_integer() else _TICK_SECONDS
            self.written = now.st_ctime if time.time() - now.st_ctime > tick else None
        return (now.st_ino, now.st_size) == (self.status.st_ino, self.status.st_size)

    def are_whole(self, numbers: list[int]) -> bool:
        return self.checked.issuperset(numbers) or all(map(self._is_whole, numbers))

    def _is_whole(self, number: int) -> bool:
        if number not in self.checked:
            frame = self.frames[number]
            page, within = divmod(self.address + number * frame.nbytes, mmap.PAGESIZE)
            with timed("read"):  # by a call that can fail, where touching an unreadable page would end the process
                failed = _libc.madvise(page * mmap.PAGESIZE, within + frame.nbytes, _POPULATE_READ)
                if failed or xxhash.xxh3_64_intdigest(frame.data) != self.checksums[number]:
                    return False
            self.checked.add(number)
        return True


class Maps:
    def __init__(self) -> None:
        self._held: dict[str, Mapped | None] = {}
        self._room = host.memory() // 4 if sys.platform == "linux" else 0

    def get(self, path: str, table: int, shape: tuple[int, ...], dtype: type) -> Mapped | None:
        """The entry's frames as an array of `shape`, or None if it is to be read in the ordinary way."""
        if path not in self._held and len(self._held) < _MOST and _LEAST_BYTES * shape[0] <= table <= self._room:
            self._room -= table
            try:
                self._held[path] = _map(path, table, shape, dtype)
            except (OSError, entries.Damaged) as error:
                self._held[path] = None
                if getattr(error, "errno", 0) in (errno.EINVAL, errno.ENODEV, errno.ENOMEM):  # not on this system
                    self._room = 0
        mapped = self._held.get(path)
        return mapped if mapped and mapped.is_current(path) else None

    def drop(self, path: str) -> None:
        self._held[path] = None


def _map(path: str, table: int, shape: tuple[int, ...], dtype: type) -> Mapped:
    with timed("read"), open(path, "rb", buffering=0) as file:
        checksums = [checksum for _, _, checksum in entries.rows(file.fileno(), table, shape[0])]
        address = _libc.mmap(None, table, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        memory = (ctypes.c_uint8 * table).from_address(address)
        weakref.finalize(memory, _libc.munmap, address, table).atexit = False
        if _libc.madvise(address, 1, _POPULATE_READ):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        frames: np.ndarray = np.frombuffer(memoryview(memory).toreadonly(), dtype).reshape(shape)
        return Mapped(frames, address, checksums, os.fstat(file.fileno()))
