"""Facts about files that several kinds of media need."""

import os
import re
import stat
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import cachetools
import chardet
import xxhash

from jaxtd.errors import BadClip, MissingClip

K = TypeVar("K")
T = TypeVar("T")
# Taken for videos unread, so that a broken one is reported. FFmpeg is asked about other endings.
_VIDEO = (
    "3g2 3gp 264 asf avi dv f4v flv gif h264 h265 hevc ivf m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf nut "
    "ogg ogv qt rm rmvb ts vob webm wmv y4m"
)
VIDEO = frozenset(f".{ending}" for ending in _VIDEO.split())
IMAGE = frozenset([".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"])
SOUND = frozenset([".aac", ".flac", ".m4a", ".mp3", ".opus", ".wav"])
JSON = frozenset([".json", ".jsonl", ".ndjson", ".boris"])
LISTS = JSON | {".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".eaf"}
DICOM = (
    "DICOM, which jaxtd does not read; convert it with pydicom, as in "
    "numpy.save('clip.npy', pydicom.dcmread('clip.dcm').pixel_array)"
)
_LITTER = frozenset(["__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__", "lost+found"])
# A few accents fit several code pages about as well, and chardet has no option to prefer Western Windows, which is
# by far the commonest. "à" is also a Russian word and "°" a Thai letter, but real text of theirs wins by a wide margin.
_PRIORS: dict[str | None, float] = {"Windows-1252": 1.5, "Windows-1251": 0.45, "CP874": 0.45}
_WHOLE_DIGEST_BYTES = 32 << 20


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def visible(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries, without what operating systems leave there."""
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _LITTER]


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise MissingClip(name, "missing: there is no such file") from error
    except OSError as error:
        raise BadClip(name, f"cannot be read: {error.strerror or error}") from error
    except UnicodeEncodeError as error:
        raise BadClip(name, "its name cannot be spelt in this locale; set LC_ALL=C.UTF-8") from error


def stamp(path: str, name: str) -> str:
    """Two words. Files that were written in the same instant differ only in the second."""
    with reading(name):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise BadClip(name, "not an ordinary file")
    if not status.st_size:
        raise BadClip(name, "empty: the file has 0 bytes")
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns} {status.st_ino}"


def digest(path: str, name: str) -> str:
    """Of all of a small file; of a large one, its size and 32 evenly spaced pieces."""
    with reading(name), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        summed = xxhash.xxh3_128(str(size).encode())
        if size <= _WHOLE_DIGEST_BYTES:
            summed.update(file.read())
        else:
            for piece in range(32):
                file.seek((size - 65536) * piece // 31)
                summed.update(file.read(65536))
    return summed.hexdigest()


def encoding_of(raw: bytes) -> str | None:
    """None if it is no text."""
    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(
        raw, ignore_threshold=True, encoding_era=era, prefer_superset=True, max_bytes=len(raw) + 1
    )
    return max(guesses, key=lambda guess: guess["confidence"] * _PRIORS.get(guess["encoding"], 1))["encoding"]


def is_dicom(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(132)[128:] == b"DICM" or suffix(path) in (".dcm", ".dicom")


def once(work: Callable[[K, object], T], share: Callable[[T], float] = lambda _: 1 / 32) -> Callable[[K, object], T]:
    """Remembers `work(file, version)` for the last files, until each one's `share` adds up to 1, but for at least 4.

    Threads that ask together wait for the first.
    """
    remembered = cachetools.LRUCache[object, T](1, lambda value: min(share(value), 1 / 4))
    return cachetools.cached(remembered, condition=threading.Condition())(work)


def once_for_a_folder(work: Callable[[str], T]) -> Callable[[str], T]:
    """Remembers `work(absolute path)` until the folder's entries change. A list may name thousands of clips in each."""
    remembered = once(lambda folder, version: work(str(folder)), lambda _: 1 / 1024)

    def ask(folder: str) -> T:
        status = os.stat(folder or os.curdir)
        return remembered(os.path.abspath(folder), (status.st_mtime_ns, status.st_size, status.st_ino))

    return ask


def short_names(clips: list[str], suffixes: bool = True) -> dict[str, str]:
    """File names from what tells the clips' paths apart. No two are equal, even where case does not count."""
    paths = {clip: os.path.abspath(clip) for clip in clips}
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()])
    names = {}
    used = Counter[str]()
    for clip, path in paths.items():
        own = os.path.relpath(path if suffixes else os.path.splitext(path)[0], root)
        # A file's name has at most 255 bytes.
        name = re.sub(r"[^\w.-]", "_", own).encode()[-200:].decode(errors="ignore")
        used[name.casefold()] += 1
        names[clip] = name if (count := used[name.casefold()]) == 1 else f"{name}~{count}"
    return names
