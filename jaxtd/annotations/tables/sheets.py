"""Excel workbooks, read as the text that their cells show."""

import datetime
import itertools
import re
import warnings
import zipfile
from typing import TYPE_CHECKING, NamedTuple

from jaxtd.annotations.tables import text
from jaxtd.annotations.tables.table import HeaderScore, Table
from jaxtd.errors import JaxtdError, counted

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

_MAX_ROWS = 1 << 20  # Excel's own
_MAX_CELLS = 50_000_000  # empty ones count: a few bytes can put a cell in column 16,384
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})""")
_NO_RESULT = "#VALUE!"  # which, unlike an empty cell, is refused as a time
_DAY_0 = datetime.datetime(1899, 12, 31)


class _Sheet(NamedTuple):
    rows: list[tuple[str, ...]]
    formulas: list[tuple[int, int]]  # row and column
    empty_texts: list[tuple[int, int]]  # formulas whose stored result is an empty text


def read(path: str, score: HeaderScore, notes: list[str]) -> list[Table]:
    sheets = _sheets(path, computed=False)
    if any(sheet.formulas for sheet in sheets.values()):
        # Programs other than spreadsheets save formulas without their results.
        written = sheets
        sheets = _sheets(path, computed=True)
        for name, sheet in written.items():
            rows = sheets[name].rows
            missing = sorted(set(sheet.formulas) - set(sheets[name].empty_texts))
            missing = [(row, column) for row, column in missing if not rows[row][column]]
            for row, column in missing:
                rows[row] = (*rows[row][:column], _NO_RESULT, *rows[row][column + 1 :])
            if missing:
                notes.append(
                    f"{path} ({name}): no result is stored for {counted(len(missing), 'formula')}, read as "
                    f"{_NO_RESULT}, the first in row {missing[0][0] + 1}. Open and save the file in a spreadsheet."
                )
    return [
        Table(path, None, name if len(sheets) > 1 else None, "row").fill_with_header(enumerate(sheet.rows, 1), score)
        for name, sheet in sheets.items()
    ]


def _sheets(path: str, computed: bool) -> dict[str, _Sheet]:
    import openpyxl

    sheets = {}
    count = 0
    try:
        # openpyxl warns of styles and extensions, which do not matter here.
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            archive = zipfile.ZipFile(file)
            text.check_bytes(path, sum(member.file_size for member in archive.infolist()))
            for worksheet in openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets:
                worksheet.reset_dimensions()  # many programs store wrong ones
                sheet = sheets[worksheet.title] = _Sheet([], [], [])
                for row, cells in enumerate(itertools.islice(worksheet.iter_rows(), _MAX_ROWS)):
                    count += len(cells) + 1
                    if count > _MAX_CELLS:
                        raise JaxtdError(f"{path} is past the limit of {_MAX_CELLS:,} cells. Save it as CSV.")
                    sheet.rows.append(tuple(map(_shown, cells)))
                    sheet.formulas.extend((row, column) for column, cell in enumerate(cells) if cell.data_type == "f")
                    sheet.empty_texts.extend((row, n) for n, cell in enumerate(cells) if cell.data_type == "str")
                # Read-only sheets, which are far quicker, do not list their merged cells.
                _fill_merged(path, sheet.rows, archive.read(worksheet._worksheet_path))
    except JaxtdError:
        raise
    except Exception as error:  # zip, XML and openpyxl raise many kinds
        raise JaxtdError(
            f"{path} is not a readable .xlsx ({error}). Save it again, without a password, or as CSV."
        ) from error
    return sheets


def _fill_merged(path: str, rows: list[tuple[str, ...]], xml: bytes) -> None:
    """A cell that is merged over several rows holds for each of them that is not blank."""
    from openpyxl.utils import range_boundaries

    count = 0
    for merged in _MERGED.finditer(xml):
        left, top, _, bottom = range_boundaries(merged[1].decode())
        value = rows[top - 1][left - 1 : left] if 0 < top <= len(rows) else ()
        for number in range(top, min(bottom, len(rows))) if value else ():
            count += max(left, len(row := rows[number]))
            if count > _MAX_CELLS:
                raise JaxtdError(f"{path} is past the limit of {_MAX_CELLS:,} cells. Save it as CSV.")
            if any(row):
                rows[number] = (*row[: left - 1], *[""] * (left - 1 - len(row)), *value, *row[left:])


def _shown(cell: "ReadOnlyCell") -> str:
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.datetime) and value < datetime.datetime(1900, 2, 1):  # 24:10, in a cell for times
        value -= _DAY_0
    if isinstance(value, datetime.datetime) and value.time() == datetime.time.min:  # Excel stores a date as midnight.
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel takes a typed 1:20 for hours and minutes, but goes on showing it as typed.
        return clock if not seconds and "s" not in cell.number_format.lower() else f"{clock}:{seconds:09.6f}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        # A format of 0000 shows the zeros that a file's name begins with.
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} and value == int(value) else 0
        return f"{value:.15g}".zfill(digits) if isinstance(value, float) else str(value).zfill(digits)
    return "" if value is None else str(value).strip()
