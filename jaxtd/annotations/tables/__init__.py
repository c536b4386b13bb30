"""What the formats of lists share: from a file to rows of cells, and from those to columns, values and files."""

from jaxtd.annotations.tables import delimited, records, sheets
from jaxtd.annotations.tables.table import HeaderScore, Table
from jaxtd.errors import JaxtdError
from jaxtd.media import files

_WORKBOOKS = {".xlsx", ".xlsm"}
_UNREAD = {".xls", ".xlsb", ".ods", ".numbers"}


def is_plain_text(path: str) -> bool:
    return files.suffix(path) not in {*files.JSON, *_WORKBOOKS, *_UNREAD, ".parquet"}


def read(path: str, parsed: records.Json, content: str, score: HeaderScore, notes: list[str]) -> list[Table]:
    """`parsed` is the content of a JSON file, and `content` that of any other text."""
    kind = files.suffix(path)
    if kind in _UNREAD:
        raise JaxtdError(f"{path} is a kind of spreadsheet that is not read. Save it as .xlsx or CSV, and give that.")
    if kind in files.JSON:
        tables = records.tables_of(path, parsed, score)
    elif kind == ".parquet":
        tables = records.read_parquet(path)
    elif kind in _WORKBOOKS:
        tables = sheets.read(path, score, notes)
    else:
        tables = delimited.read(path, content, score, notes)
    tables = [table for table in tables if table.rows]
    if not tables:
        raise JaxtdError(f"{path} has no rows. Give a list with the columns path,label and a row for each clip.")
    return tables
