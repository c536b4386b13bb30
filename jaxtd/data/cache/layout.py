"""Where jaxtd's files lie in a cache folder. Only those are ever counted or removed."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import xxhash

FORMAT = 1
FRAMES = f"frames-v{FORMAT}"
NAMES = "names-v1"
_KEY = "[0-9a-f]{2}/[0-9a-f]{30}"
_OURS = {
    FRAMES: {"frames": _KEY, "partial": "partial/[0-9a-f]{32}"},
    NAMES: {"names": _KEY},
    "compiled": {
        "compiled": r"[^/]+-[0-9a-f]{64}-(cache|atime)|xla_gpu_per_fusion_autotune_cache_dir/[^/]+\.textproto"
    },
    "kernels": {"compiled": r"\w+-[0-9a-f]{8,}\.so"},
}


class File(NamedTuple):
    path: Path
    kind: str  # frames, features, compiled, levels, names, or partial for what is half written or damaged
    size: int
    used: float
    content: str = ""  # of the clip that it was made from, if it says


def path_of(folder: Path, below: str, identity: object) -> str:
    """Of the file among `FRAMES` or `NAMES` that has this identity."""
    key = xxhash.xxh3_128_hexdigest(json.dumps(identity).encode())
    return f"{folder}/{below}/{key[:2]}/{key[2:]}"


def files(folder: Path) -> Iterator[File]:
    """None is opened, so every entry has the kind frames."""
    for below, patterns in _OURS.items():
        for name, entry in _walk(f"{folder}/{below}"):
            for kind in (kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name)):
                with contextlib.suppress(FileNotFoundError):  # A running job renames files.
                    status = entry.stat()
                    # Entries are touched when used. JAX only reads its programs.
                    used = max(status.st_mtime, status.st_atime) if kind == "compiled" else status.st_mtime
                    yield File(Path(entry.path), kind, status.st_size, used)


def _walk(folder: str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """It follows no links."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                yield prefix + entry.name, entry
