"""The digests of the files in a run's or a sweep's folder that a person may edit, which tell whether one has.

They are kept in the folder, so they go wherever it goes, which the records of `authorship` for single outputs do not.
`fileio.write_whole` consults them for each file it writes.
"""

import contextlib
import filecmp
import io
import itertools
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from jaxtd.errors import JaxtdError, some, writing
from jaxtd.runs import atomic
from jaxtd.runtime.terminal import say

NAME = ".written.json"
_WORTH_A_COPY = ("events.csv", "predictions.csv", "config.py")
# By a file's name. None is for one that was written before there were ledgers, and may or may not have been edited.
Digests = dict[str, list[str] | None]


class _LedgerFile(msgspec.Struct):
    format: int
    files: Digests


class Ledger:
    def __init__(self, folder: Path, names: Iterable[str] = (), earlier: Iterable[str] = ()) -> None:
        """A new ledger watches `names`. Of those, jaxtd may have written `earlier` without one."""
        self._folder = folder
        self._blank: Digests = {name: [] for name in names}
        self._blank |= {name: None for name in earlier if (folder / name).exists()}

    def exists(self) -> bool:
        return self._stored() is not None

    def begin(self) -> None:
        if not self.exists():
            self._store(self._blank)

    def foreign(self, paths: Iterable[Path]) -> list[Path]:
        """Those that a person wrote or edited."""
        digests = self._stored() or self._blank
        known = {path: digests.get(path.name) for path in paths if path.exists()}
        return [path for path, own in known.items() if own is not None and atomic.digest_of(path) not in own]

    def check(self, paths: Iterable[Path]) -> None:
        if foreign := self.foreign(paths):
            raise JaxtdError(
                f"{self._folder} holds {some([path.name for path in foreign])}, which jaxtd did not write or someone "
                "has edited since, and which would be lost. Rename what you want to keep, use another folder, or add "
                "--overwrite."
            )

    @contextlib.contextmanager
    def releasing(self, paths: Iterable[Path]) -> Iterator[None]:
        """Within this, these may be replaced whoever wrote them, also by a worker's process."""
        released = {path.name: atomic.digest_of(path) for path in self.foreign(paths)}
        if not released:
            yield
            return
        before = self._stored() or self._blank
        self._store(before | {name: [digest] for name, digest in released.items() if digest})
        try:
            yield
        finally:
            now = self._stored() or {}
            left = [name for name, digest in released.items() if atomic.digest_of(self._folder / name) == digest]
            self._store(now | {name: before[name] for name in left if now.get(name) == [released[name]]})

    def before_writing(self, path: Path, content: bytes) -> None:
        """The old digest stays beside the new, so that a kill at any moment leaves a known file."""
        digests = self._stored()
        if digests is None or path.name not in digests:
            return
        old = atomic.digest_of(path)
        digest = atomic.digest(io.BytesIO(content))
        if old != digest:
            self.check([path])
            if old and digests[path.name] is None and path.name in _WORTH_A_COPY:
                _keep_copy(path)
        self._store(digests | {path.name: [digest, *filter(None, [old])]})

    def _stored(self) -> Digests | None:
        try:
            return msgspec.json.decode((self._folder / NAME).read_bytes(), type=_LedgerFile).files
        except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError, msgspec.DecodeError):
            return None

    def _store(self, digests: Digests) -> None:
        with atomic.replacing(self._folder / NAME) as file:
            file.write(msgspec.json.encode(_LedgerFile(1, digests)))


def _keep_copy(path: Path) -> None:
    copies = (path.with_suffix(f".earlier{number or ''}{path.suffix}") for number in itertools.count())
    copy = next(copy for copy in copies if not copy.exists() or filecmp.cmp(copy, path, shallow=False))
    with writing(copy):
        shutil.copy2(path, copy)
    say(f"In case you had edited {path.name}, it is kept as {copy}.")
