"""Zamba's list of camera-trap videos. Its test split is called holdout, and it keeps a camera's site on one side."""

import dataclasses

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations


def read(file: LabelFile) -> Annotations | None:
    table = file.tables[0]
    header = table.header or ()
    if file.tables[1:] or not {"filepath", "label"} <= set(header) <= {"filepath", "label", "split", "site"}:
        return None
    sites = set(table.column(header.index("site"))) if "site" in header else set()
    if not ({"split", "site"} & set(header)):
        return None
    rows = [
        tuple("test" if header[n : n + 1] == ("split",) and cell == "holdout" else cell for n, cell in enumerate(row))
        for row in table.rows
    ]
    implied = "group=site" if len(sites) > 1 else None
    return lists.read_table(dataclasses.replace(table, rows=rows, implied=implied), file)
