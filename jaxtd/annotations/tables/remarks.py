"""Rows that people add to a list and that label nothing: totals, means, footers and the headings of its parts."""

import dataclasses
import itertools
import os
import re
from collections.abc import Collection

from jaxtd.annotations.table import unused
from jaxtd.annotations.tables import cells, locating
from jaxtd.annotations.tables.columns import TIMES, Roles
from jaxtd.annotations.tables.table import Table

_TOTAL = "(sub ?|grand )?totals?|totale|totaal|gesamt|gesamtergebnis|summe|somme|suma|итого|合计|合計|总计"
_FIGURE = "sum|mean|average|avg|median|sd|std|stdev|sem|min|max|count|n|overall|summary|mittelwert|moyenne"
# A spreadsheet's subtotals are named as in "day1.mp4 Total".
_SUMMARY = re.compile(rf"({_TOTAL}|{_FIGURE})(\s*[:=(].*|\.| [^./\\]*)?|.* ({_TOTAL}|sum|average|count)", re.IGNORECASE)
_EVERYONE = re.compile(r"(all|both|pooled|combined|alle|tous|todos)( [^./\\]*)?", re.IGNORECASE)
_SUFFIX = re.compile(r"\.[^\W\d_]\w{0,4}$")


def dropped(table: Table, roles: Roles, folder: str, notes: list[str]) -> Table:
    """The table without them. A row whose file is there under `folder` is no footer, whatever that is called."""
    if "path" not in roles:
        return table
    paths = table.column(roles["path"].place)
    labels = table.cells(roles.get("label")).texts
    start = roles.get("start") or roles.get("start_frame") or roles.get("frame") or roles.get("time")
    starts = table.cells(start).texts
    odd = _odd_paths(set(paths) - {""})
    times = [column.place for role, column in roles.items() if role.removesuffix("_frame") in TIMES]
    if not (odd or "" in paths or 0 in times or any(map(_SUMMARY.fullmatch, set(labels)))):
        return table
    usual_labels = {label for path, label in zip(paths, labels) if label and path not in odd}
    # A file that is missing is reported later, so a row that labels something stays.
    labelled = {
        path
        for path, label, first in zip(paths, labels, starts)
        if label and (first or label in usual_labels or not (start or re.search("[ :]", path)))
    }
    no_files = {path for path in odd if path not in labelled or _is_summary(path)}
    if odd:
        there = _found(table, paths, labels, folder)
        no_files = (no_files | _below_the_files(paths, there)) - there
    timed_labels = {label for label, first in zip(labels, starts) if not cells.is_missing(first)}

    def is_remark(place: int) -> bool:
        row = table.rows[place]
        if not paths[place]:
            return any(map(_SUMMARY.fullmatch, row))
        if timed_labels and labels[place] not in timed_labels and _SUMMARY.fullmatch(labels[place]):
            return True
        return paths[place] in no_files or (0 in times and bool(_SUMMARY.fullmatch(row[0])))

    remarks = dict.fromkeys(filter(is_remark, range(len(paths))))
    if not remarks or len(remarks) == len(paths):
        return table
    named = [f"{table.where(place)} ({next(filter(None, table.rows[place]))[:40]})" for place in remarks]
    notes += unused(table.name, "totals and remarks", named)
    kept = [place for place in range(len(paths)) if place not in remarks]
    return dataclasses.replace(table, rows=[table.rows[n] for n in kept], numbers=[table.numbers[n] for n in kept])


def _odd_paths(paths: Collection[str]) -> set[str]:
    """Those that do not look like the names of the list's files."""
    bare = {path for path in paths if not _SUFFIX.search(path)}
    summaries = {path for path in bare if _is_summary(path)}
    sentences = {path for path in bare - summaries if " " in path}
    words = bare - summaries - sentences
    if len(words) <= len(paths) - len(bare) > 0:  # the files are named with their suffixes
        return bare
    return summaries | (sentences if len(sentences) < len(words) else set())


def _is_summary(path: str) -> bool:
    return bool(_SUMMARY.fullmatch(path) or _EVERYONE.fullmatch(path))


def _below_the_files(paths: list[str], there: set[str]) -> set[str]:
    """The names after the last file, if all files are there and have suffixes, and these are named like none."""
    above = list(itertools.takewhile(there.__contains__, filter(None, paths)))
    below = set(paths) - {"", *above}
    if not (above and all(map(_SUFFIX.search, above))) or any(map(_SUFFIX.search, below)):
        return set()

    def letters(path: str) -> str:
        return "".join(filter(str.isalpha, _SUFFIX.sub("", os.path.basename(path)).casefold()))

    stems = set(map(letters, above))
    return {path for path in below if letters(path) not in stems and "/" not in path}


def _found(table: Table, paths: list[str], labels: list[str], folder: str) -> set[str]:
    located = locating.locate(table, paths, folder, [], labels)
    return {path for path, file in zip(paths, located) if os.path.exists(file)}
