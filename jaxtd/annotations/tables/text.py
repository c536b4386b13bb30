"""The text of a list, whatever saved it."""

import os

from jaxtd.annotations.table import MAX_CLIPS
from jaxtd.errors import JaxtdError
from jaxtd.media import files

MAX_LIST_BYTES = 1 << 30


def read(path: str, notes: list[str]) -> str:
    """The file's text, with every line ending as "\\n"."""
    with open(path, "rb") as file:
        raw = file.read()
    encoding = files.encoding_of(raw)
    text = raw.decode(encoding, "replace").rstrip("\x1a\0") if encoding else "\0"  # old Windows tools end files so
    if "\0" in text:
        raise JaxtdError(f"{path} is not text. Give a list (CSV, JSON or .xlsx), an .npz or a folder.")
    if not (text.isascii() or str(encoding).lower().startswith("utf")):
        notes.append(f"{path} is not UTF-8, and is read as {encoding}. If names look wrong, save it as UTF-8.")
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def count(path: str, marks: bytes) -> list[int]:
    """How often each byte of `marks` occurs, so that a list past the limits is refused without being held in memory."""
    check_bytes(path, os.path.getsize(path))
    counts = [0 for _ in marks]
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            counts = [before + block.count(mark) for before, mark in zip(counts, marks)]
    return counts


def check_bytes(path: str, size: int) -> None:
    if size > MAX_LIST_BYTES:
        raise JaxtdError(f"{path} is past the limit of 1 GiB for a list. Give a list of paths and labels only.")


def check_rows(path: str, rows: int) -> None:
    if rows > MAX_CLIPS:
        raise JaxtdError(f"{path} has more than the limit of {MAX_CLIPS:,} rows. Use a part of it.")
