"""Which files jaxtd has written, known by their bytes. Any other may be someone's labels or their only recording."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import xxhash

from jaxtd.data.cache import entries
from jaxtd.errors import JaxtdError
from jaxtd.runs import fileio
from jaxtd.runtime import host


@contextlib.contextmanager
def replacing(path: Path, origin: str = "") -> Iterator[BinaryIO]:
    """`origin` stands for what it was made from. It is noted first, so that a kill leaves no unknown file."""
    with fileio.replacing(path) as file:
        yield file
        with contextlib.suppress(OSError):
            if file.readable():
                entries.write(_entry(file), [], {"features": 0, "origin": origin})


def origin_of(path: Path) -> str | None:
    """None unless it is just as jaxtd wrote it."""
    with contextlib.suppress(OSError, entries.Damaged), open(path, "rb") as file:
        return str(entries.describe(_entry(file))["origin"])
    return None


def check_replaceable(path: Path) -> None:
    if path.is_file() and path.stat().st_size and origin_of(path) is None:
        raise JaxtdError(f"{path} may hold your own work, which would be lost. Remove it, or give another name.")


def _entry(file: BinaryIO) -> str:
    file.seek(0)
    digest = xxhash.xxh3_128()
    while block := file.read(1 << 20):
        digest.update(block)
    return entries.entry_path(host.cache_home(), "output", digest.hexdigest())
