"""A model as one file: a ZIP archive of a run's files. To be read, it is unpacked into a temporary folder."""

import functools
import json
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from jaxtd.errors import JaxtdError, writing
from jaxtd.runs import fileio

FORMAT = 1
MARKER = "jaxtd.json"  # The archive begins with it, so that even a file that was cut short is known.
_FIRST_NAME = 30  # the place in a ZIP archive at which its first member's name stands
Files = Mapping[str, bytes]  # by their places in a run's folder


def write(file: BinaryIO, files: Files) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {MARKER: json.dumps({"format": FORMAT}).encode(), **files}.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Without a date, equal models give equal files.


def is_one(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with open(path, "rb") as file:
            start = file.read(_FIRST_NAME + len(MARKER))
    except OSError:
        return False
    return start.startswith(b"PK") and start[_FIRST_NAME:] == MARKER.encode()


def unpacked(path: Path) -> Path:
    """The folder lasts as long as the process."""
    status = path.stat()
    return Path(_unpacked(path, status.st_ino, status.st_mtime_ns, status.st_size).name, path.name)


@functools.cache
def _unpacked(path: Path, inode: int, modified: int, size: int) -> tempfile.TemporaryDirectory[str]:
    """A file that is saved again has another inode or time."""
    folder = tempfile.TemporaryDirectory(prefix="jaxtd-")
    try:
        with zipfile.ZipFile(path) as archive:
            if (version := json.loads(archive.read(MARKER))["format"]) > FORMAT:
                raise JaxtdError(f"{path} has format {version}, from a newer jaxtd. Upgrade jaxtd to open it.")
            if sum(member.file_size for member in archive.infolist()) > size:  # jaxtd compresses nothing.
                raise ValueError("it claims to hold more than its size")
            with writing(folder.name, "set TMPDIR to another folder"):
                archive.extractall(Path(folder.name, path.name))
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, RuntimeError) as error:
        raise JaxtdError(f"{path} is damaged ({error}). Copy it again, or save the model again.") from error
    return folder


def write_folder(folder: Path, files: Files) -> None:
    for name, content in files.items():
        fileio.write_whole(folder / name, content)
