"""Writing a run's files, and the JSON and tables in them, in which names stay text."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from jaxtd.errors import JaxtdError, writing
from jaxtd.runs import atomic
from jaxtd.runs.ledger import Ledger
from jaxtd.runtime import late_errors

if TYPE_CHECKING:
    import numpy as np

T = TypeVar("T")


def write_whole(path: Path, content: str | bytes) -> None:
    """For a file in one of jaxtd's own folders. What a user names is written by `Outputs`."""
    raw = to_bytes(content)
    Ledger(path.parent).before_writing(path, raw)
    with atomic.replacing(path) as file:
        file.write(raw)


def to_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def with_header(rows: Sequence[Mapping[str, object]]) -> list[list[object]]:
    """Rows with the same keys, as a table."""
    return [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []


def to_table(rows: Sequence[Sequence[object]], suffix: str) -> bytes:
    """A workbook, or else CSV. Excel takes CSV for UTF-8 only after a byte order mark."""
    if suffix.lower() != ".xlsx":
        text = to_csv(rows)
        return to_bytes(text if text.isascii() else f"\ufeff{text}")
    import openpyxl
    from openpyxl.writer.excel import ExcelWriter

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([re.sub("[\x00-\x1f]", " ", cell) if isinstance(cell, str) else cell for cell in row])
    for cell in (cell for row in book.active for cell in row if isinstance(cell.value, str)):
        cell.data_type = "s"  # and never a formula
    packed = io.BytesIO()
    late_errors.ignore("WorksheetWriter.get_stream")
    with (
        writing("the folder for temporary files", "write a .csv"),  # openpyxl keeps each sheet there for a moment.
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        ExcelWriter(book, archive).save()
    return packed.getvalue()


def to_npz(arrays: Mapping[str, "np.ndarray"]) -> bytes:
    import numpy as np

    packed = io.BytesIO()
    np.savez(packed, **arrays)  # type: ignore[arg-type]
    return packed.getvalue()


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON: what is not finite becomes null."""

    def finite(item: object) -> object:
        if isinstance(item, msgspec.Struct):
            return finite(msgspec.structs.asdict(item))
        if isinstance(item, dict):
            return {key: finite(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [finite(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=indent)


def write_json(path: Path, value: object) -> None:
    write_whole(path, to_json(value, indent=2) + "\n")


def read_json(path: Path, known_format: int) -> dict[str, object]:
    try:
        stored = json.loads(path.read_bytes())
        newer = stored["format"] > known_format
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise JaxtdError(f"{path} is damaged, or not jaxtd's ({error!r}). Restore it, or use another run.") from error
    if newer:
        raise JaxtdError(f"{path} has format {stored['format']}, from a newer jaxtd. Upgrade jaxtd to open it.")
    return stored


def read_as(kind: type[T], path: Path, known_format: int) -> T:
    try:
        return msgspec.convert(read_json(path, known_format), kind)
    except msgspec.ValidationError as error:
        raise JaxtdError(f"{path} is damaged ({error}). Restore it, or use another run.") from error


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in rows:
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)
    return out.getvalue()


def _is_formula(cell: object) -> bool:
    is_risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return is_risky and not re.fullmatch(r"[-+]\d*\.?\d+(e[-+]?\d+)?", str(cell))
