"""The script that rebuilds the manual's table of accuracy."""

import runpy
import shutil
from pathlib import Path

from tests.making import ROOT


def test_a_row_replaces_its_own_line_and_the_page_has_every_row(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/benchmarks")
    script = runpy.run_path(str(ROOT / "scripts/benchmarks/accuracy.py"))
    page = Path(shutil.copy(ROOT / "docs/accuracy.md", "."))
    before = page.read_text().splitlines(keepends=True)
    for row in script["ROWS"]:
        (line,) = (line for line in before if line.startswith(row.beginning))
        assert line.endswith(f"| {row.comparison} |\n")
    new = f"{script['ROWS'][2].beginning} 0.5 | 1 s | none |\n"
    script["write"](page, new)
    assert page.read_text() == "".join(new if line.startswith("| `thermal` |") else line for line in before)
