"""What a cache folder holds, and removing from it."""

import contextlib
import fcntl
import gc
import os
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from jaxtd.data.cache import bound, entries, hashes, layout
from jaxtd.data.cache.layout import File
from jaxtd.errors import JaxtdError, writing

UNUSED_DAYS = 30
_LOCK = "jaxtd.lock"


def hold(folder: Path, owner: object) -> None:
    """Keep `folder` from being pruned or cleared while `owner` lives."""
    with contextlib.suppress(OSError):  # where there can be no lock, there is no pruning either
        lock = os.open(folder / _LOCK, os.O_RDONLY | os.O_CREAT, 0o666)
        weakref.finalize(owner, os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
    with contextlib.suppress(OSError):
        bound.mark_job(folder, owner)


def contents(folder: Path) -> list[File]:
    return [_described(file) if file.kind == "frames" else file for file in layout.files(folder)]


def _described(entry: File) -> File:
    try:
        description = entries.describe(str(entry.path), using=False)
    except entries.Damaged:
        return entry._replace(kind="partial") if os.access(entry.path, os.R_OK) else entry
    kind = "features" if "features" in description else "frames" if description["table"] else "levels"
    return entry._replace(kind=kind, content=description.get("content", ""))


def prunable(folder: Path, held: list[File]) -> list[File]:
    """What is stale, and then what is past the cache's limit."""
    old = set(stale(held))
    oldest_first = [file._replace(used=0) if file in old else file for file in held]
    over = {file.path for file in bound.excess(folder, oldest_first)}
    return [file for file in held if file in old or file.path in over]


def stale(held: list[File]) -> list[File]:
    """What is half written, long unused, or made from files that have since changed or gone."""
    known = {file.path: hashes.read(file.path) for file in held if file.kind == "names"}
    current = {path: seen.content for path, seen in known.items() if seen and seen.is_current()}
    wanted = {"", *current.values()}
    oldest = time.time() - UNUSED_DAYS * 86_400
    kept = {
        file for file in held if file.kind not in ("names", "partial") and file.used > oldest and file.content in wanted
    }
    needed = {file.content for file in kept}
    return [file for file in held if file not in kept and current.get(file.path) not in needed]


def remove(folder: Path, everything: bool) -> list[File]:
    if not contents(folder):
        return []
    with writing(folder, "ask its owner"), _alone(folder):
        held = contents(folder)
        removed = held if everything else prunable(folder, held)
        for file in removed:
            file.path.unlink(missing_ok=True)
        for parent in {file.path.parent for file in removed if file.kind != "compiled"}:
            with contextlib.suppress(OSError):  # not empty
                parent.rmdir()
                parent.parent.rmdir()
    return removed


@contextlib.contextmanager
def _alone(folder: Path) -> Iterator[None]:
    gc.collect()  # a finished job of this process may still hold the folder
    with open(folder / _LOCK, "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise JaxtdError(
                f"A running job is using the cache in {folder}, so nothing was removed. Try again when it has ended."
            ) from None
        except OSError as error:
            raise JaxtdError(
                f"{folder} cannot be locked ({error.strerror}), so a job may be using it. When none is, delete it."
            ) from error
        yield
