"""What a cache folder holds, and removing from it. Only files with the names that jaxtd gives are touched."""

import contextlib
import fcntl
import gc
import os
import re
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jaxtd.data.cache import entries, hashes
from jaxtd.errors import JaxtdError, writing

UNUSED_DAYS = 30
_LOCK = "jaxtd.lock"
_KEY = "[0-9a-f]{2}/[0-9a-f]{30}"
_OURS = [
    ("frames", entries.FOLDER, _KEY),
    ("partial", entries.FOLDER, "partial/[0-9a-f]{32}"),
    ("names", hashes.FOLDER, _KEY),
    ("compiled", "compiled", "[^/]+-[0-9a-f]{64}-(cache|atime)"),
    ("compiled", "compiled", r"xla_gpu_per_fusion_autotune_cache_dir/[^/]+\.textproto"),
    ("compiled", "kernels", r"\w+-[0-9a-f]{8,}\.so"),
]


class File(NamedTuple):
    path: Path
    kind: str  # frames, features, compiled, levels, names, or partial for what is half written or damaged
    size: int
    used: float
    content: str = ""  # of the clip that it was made from, if it says


def hold(folder: Path, owner: object) -> None:
    """Keep `folder` from being pruned or cleared while `owner` lives."""
    with contextlib.suppress(OSError):  # where there can be no lock, there is no pruning either
        lock = os.open(folder / _LOCK, os.O_RDONLY | os.O_CREAT, 0o666)
        weakref.finalize(owner, os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)


def contents(folder: Path) -> list[File]:
    found = []
    for kind, below, pattern in _OURS:
        for parent, _, files in os.walk(folder / below):  # which follows no links
            for path in (Path(parent, name) for name in files):
                if re.fullmatch(pattern, path.relative_to(folder / below).as_posix()) and not path.is_symlink():
                    with contextlib.suppress(FileNotFoundError):  # a running job renames files
                        found.append(_file(path, kind))
    return found


def _file(path: Path, kind: str) -> File:
    status = path.stat()
    # Entries are touched when used. JAX only reads its programs.
    used = max(status.st_mtime, status.st_atime) if kind == "compiled" else status.st_mtime
    content = ""
    if kind == "frames":
        try:
            description = entries.describe(str(path), using=False)
            kind = "features" if "features" in description else kind if description["table"] else "levels"
            content = description.get("content", "")
        except entries.Damaged:
            kind = "partial" if os.access(path, os.R_OK) else kind
    return File(path, kind, status.st_size, used, content)


def stale(held: list[File]) -> list[File]:
    """What is half written, long unused, or made from files that have since changed or gone."""
    known = {file.path: hashes.read(file.path) for file in held if file.kind == "names"}
    current = {path: seen.content for path, seen in known.items() if seen and seen.is_current()}
    wanted, oldest = {"", *current.values()}, time.time() - UNUSED_DAYS * 86_400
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
        removed = held if everything else stale(held)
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
