"""Keeping a cache within its share of the disk, by removing what has gone unused the longest.

Each running job holds a file that is as old as the job, and touches every entry that it looks up. So nothing that was
used since the oldest of them began is removed.
"""

import contextlib
import errno
import fcntl
import math
import os
import shutil
import threading
import time
import uuid
import weakref
from collections import Counter
from pathlib import Path

from jaxtd.data.cache import layout
from jaxtd.data.cache.layout import File
from jaxtd.runtime.terminal import amount, say

SHARE = 0.25  # of the room that the disk would have free without the cache
MOST_SHARE = 0.95  # of the same, for what running jobs need
_STEP = 1 / 16  # of the limit: what may be written before the folder is counted again
_JOB = "jaxtd.job-"
_counting = threading.Lock()
_allowed = Counter[str]()  # by folder, the bytes that this process may add before it counts again
_told: set[Path] = set()


def limit(folder: Path, size: int) -> int:
    """In bytes, for a cache that now has `size`."""
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    return int(SHARE * (shutil.disk_usage(existing).free + size))


def mark_job(folder: Path, owner: object) -> None:
    """What is used from now on stays while `owner` lives."""
    path = folder / f"{_JOB}{uuid.uuid4().hex}"
    mark = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    weakref.finalize(owner, _unmark, path, mark)
    fcntl.flock(mark, fcntl.LOCK_SH)


def note_written(place: str, entry: os.stat_result) -> None:
    """In the cache at that `place`. Raises an OSError rather than let a job fill the disk."""
    place = os.path.abspath(place)
    with _counting:
        _allowed[place] -= entry.st_size
        if _allowed[place] >= 0:
            return
        folder = Path(place)
        size = _trim(folder, used_before=entry.st_mtime)
        most = limit(folder, size)
        if size > most * MOST_SHARE / SHARE:
            raise OSError(errno.ENOSPC, f"running jobs need {amount(size)} of the cache, and the disk is nearly full")
        _allowed[place] = int(_STEP * most)
        if size > most and folder not in _told:
            _told.add(folder)
            say(f"Running jobs need more than the cache's {amount(most)} in {folder}. A later job will trim it.")


def available(folder: Path) -> int:
    """The bytes that a job can have: those that are free, and those that no running job needs."""
    began = _oldest_job(folder)
    return shutil.disk_usage(folder).free + sum(file.size for file in layout.files(folder) if file.used < began)


def _trim(folder: Path, used_before: float) -> int:
    """As far as running jobs allow. Returns the size that is left."""
    held = list(layout.files(folder))
    size = sum(file.size for file in held)
    for file in excess(folder, held, min(used_before, _oldest_job(folder))):
        with contextlib.suppress(OSError):  # It may be another user's.
            if file.path.stat().st_mtime <= file.used:  # or else a job has just taken it up
                file.path.unlink()
                size -= file.size
    return size


def excess(folder: Path, held: list[File], used_before: float = math.inf) -> list[File]:
    """Those to remove. Names go last: they are small, and without them every recording is read again."""
    size = sum(file.size for file in held)
    over = size - (1 - _STEP) * limit(folder, size)
    chosen = []
    for file in sorted(held, key=lambda file: (file.kind == "names", file.used)) if over > 0 else []:
        if over > 0 and file.used < used_before and file.kind != "partial":
            chosen.append(file)
            over -= file.size
    return chosen


def _oldest_job(folder: Path) -> float:
    """When it began. The marks of killed jobs are removed."""
    oldest = math.inf
    for path in folder.glob(_JOB + "[0-9a-f]" * 32):
        with contextlib.suppress(OSError):
            began = path.stat().st_mtime
            if _is_held(path):
                oldest = min(oldest, began)
            elif time.time() - began > 60:  # A new one is not locked for a moment.
                path.unlink()
    return oldest


def _is_held(path: Path) -> bool:
    """Also where that cannot be told."""
    try:
        with open(path, "r+b") as mark:  # NFS locks a file exclusively only if it is open for writing.
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return True
    return False


def _unmark(path: Path, mark: int) -> None:
    os.close(mark)
    with contextlib.suppress(OSError):
        path.unlink()
