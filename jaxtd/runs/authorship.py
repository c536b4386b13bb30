"""Which outputs are just as jaxtd wrote them. Any other file may be someone's labels or their only recording.

A file is known by its bytes, so an edit makes it its editor's. Its digest is kept in two places, since each fails where
the other holds. An extended attribute goes with the file into another account or container. A list in the user's own
folder serves for copies, and for disks without such attributes. Neither is in the cache, which may be cleared.
"""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

from jaxtd.runs import atomic
from jaxtd.runtime import host

_ATTRIBUTE = "user.jaxtd"


def note(file: BinaryIO, digest: str, origin: str) -> None:
    """Before the file gets its name, so that a kill leaves no unknown one. `origin` is one word, or empty."""
    line = f"{digest} {origin}"
    if hasattr(os, "setxattr"):
        with contextlib.suppress(OSError):
            os.setxattr(file.fileno(), _ATTRIBUTE, line.encode())
    if line not in _listed(digest):
        with contextlib.suppress(OSError):
            _list_of(digest).parent.mkdir(parents=True, exist_ok=True)
            with open(_list_of(digest), "a") as listed:
                listed.write(f"{line}\n")


def origin_of(path: Path) -> str | None:
    """What the file was made from, as its writer put it. None unless it is just as jaxtd wrote it."""
    digest = atomic.digest_of(path)
    if digest is None:
        return None
    lines = _listed(digest)
    if hasattr(os, "getxattr"):
        with contextlib.suppress(OSError):
            lines.append(os.getxattr(path, _ATTRIBUTE).decode(errors="replace"))
    return next((line.partition(" ")[2] for line in reversed(lines) if line.startswith(digest)), None)


def _list_of(digest: str) -> Path:
    return host.state_home() / "written" / digest[:2]


def _listed(digest: str) -> list[str]:
    try:
        return _list_of(digest).read_text(errors="replace").splitlines()
    except OSError:
        return []
