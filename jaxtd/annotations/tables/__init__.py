"""Plain tables, which are the only labels that are guessed at. `formats/lists.py` applies these rules in order.

1. The header is the row near the top that names the most roles. Rows above it are titles (`columns.header_score`).
2. A column plays the role that `data.columns` gives it. Otherwise it plays the one that its name suggests (`names`), if
   its cells fit (`columns.assign`). Times count only where they make a span, in a unit that is known.
3. A row that names no recording is a total or a remark, and is left out (`remarks`).
4. The labels are in the columns that the settings name, or else in the one that is named for them. Failing both, they
   are in the columns that the task can take, in those that make a layout of several, or in the only one (`targets`).
5. Most of a column's cells say what it holds, so a mistyped one is refused and hides nothing (`columns.holds_mostly`).
   `cells` says what each means, `times` when a row holds, and `locating` where its file is.
6. What could be read in two ways is refused, with the setting that chooses. What is not used is named once.

`read` gives a file's rows of cells, whatever saved it.
"""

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
