"""Replacing a file so that a crash leaves the old or the new, and telling files apart by their bytes."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from jaxtd.errors import writing


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that appears under its name only once it is whole. Links to it and its permissions stay."""
    with writing(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.partial")
        partial.unlink(missing_ok=True)  # after a kill
        try:
            with open(partial, "x+b") as file:
                with contextlib.suppress(OSError):  # The file is new, or its disk has no permissions.
                    shutil.copymode(target, partial)
                    shutil.chown(partial, group=target.stat().st_gid)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def digest(file: BinaryIO) -> str:
    file.seek(0)
    summed = hashlib.sha256()
    while block := file.read(1 << 20):
        summed.update(block)
    return summed.hexdigest()[:32]


def digest_of(path: Path) -> str | None:
    """None unless it is a file that can be read."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with open(path, "rb") as file:
                return digest(file)
    return None
