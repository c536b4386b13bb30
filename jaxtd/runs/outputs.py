"""The one writer of a command's outputs: whole or not at all, never onto an input, and over another's only if told."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from jaxtd.errors import JaxtdError, writing
from jaxtd.runs import atomic, authorship, fileio

Paths = Iterable[str | os.PathLike[str]]


class Outputs:
    """Name the inputs with `protect` and the outputs with `claim`, in either order, and before the work."""

    def __init__(self, overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._unlisted_inputs: list[Paths] = []
        self._inputs: set[tuple[int, int] | None] = set()
        self._files: dict[str, Path] = {}  # by the real path
        self._folders: dict[str, Path] = {}

    def protect(self, inputs: Paths) -> None:
        """A generator is run only once an output is found to exist, so listing the inputs may be costly."""
        self._unlisted_inputs.append(inputs)
        for path in self._files.values():
            self.check_is_no_input(path)

    def claim(self, *paths: Path) -> None:
        """Refuse now what could not be written later."""
        for path in paths:
            self.check_is_not_claimed(path)
            if os.path.isdir(path):
                raise JaxtdError(f"{path} is a folder. Give the name of a file.")
            _check_writable(path)
            self.check_replaceable(path)
            self._files[os.path.realpath(path)] = path

    def claim_folder(self, path: Path) -> None:
        """For files whose names are known only later."""
        _check_is_not_taken(path, self._files)
        self.check_is_no_input(path)
        _check_writable(path / "file")
        self._folders[os.path.realpath(path)] = path

    def check_is_not_claimed(self, path: Path) -> None:
        _check_is_not_taken(path, self._files)
        _check_is_not_taken(path, self._folders)

    def check_is_no_input(self, path: Path) -> None:
        if (identity := _identity(path)) is None:
            return
        while self._unlisted_inputs:
            self._inputs.update(map(_identity, self._unlisted_inputs.pop()))
        if identity in self._inputs:
            raise JaxtdError(f"{path} is one of the command's inputs, and would be lost. Write somewhere else.")

    def check_replaceable(self, path: Path, new_digest: str | None = None) -> None:
        if not os.path.isfile(path):
            return
        self.check_is_no_input(path)
        if self.overwrite or not path.stat().st_size or authorship.origin_of(path) is not None:
            return
        if not new_digest or new_digest != atomic.digest_of(path):
            raise JaxtdError(
                f"{path} exists already, and is not as jaxtd wrote it, so your own work would be lost. Give another "
                "name, or add --overwrite to replace it."
            )

    @contextlib.contextmanager
    def replacing(self, path: Path, origin: str = "") -> Iterator[BinaryIO]:
        """`origin` stands for what the file is made from: see `authorship.origin_of`."""
        with atomic.replacing(path) as file:
            yield file
            if file.readable():  # A terminal or a pipe is not.
                digest = atomic.digest(file)
                # Someone may have saved their work there in the meantime.
                self.check_replaceable(path, digest)
                authorship.note(file, digest, origin)

    def write(self, path: Path, content: str | bytes) -> None:
        self.write_together({path: content})

    def write_together(self, contents: Mapping[Path, str | bytes]) -> None:
        """None gets its name before all are written, so a full disk leaves no mixture of old and new."""
        with contextlib.ExitStack() as stack:
            for path, content in contents.items():
                file = stack.enter_context(self.replacing(path))
                file.write(fileio.to_bytes(content))
                file.flush()


def _check_is_not_taken(path: Path, taken: dict[str, Path]) -> None:
    if os.path.realpath(path) in taken:
        raise JaxtdError(f"Two of the command's outputs would be written to {path}. Give each a name of its own.")


def _identity(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """The same under each of a file's names and links."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _check_writable(path: Path) -> None:
    with writing(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout
            return
        folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
        if not folder.is_dir():
            raise JaxtdError(f"Cannot write to {path}, since {folder} is a file. Choose another place.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise PermissionError("it is read-only")
