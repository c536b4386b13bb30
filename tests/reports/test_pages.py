import csv
import json
import re
import shutil
from pathlib import Path

import pytest

import jaxtd
from jaxtd.cli import main
from jaxtd.reports.summary import Summary, SummaryDict
from tests.making import pairs, tiny


def test_the_report_is_self_contained_and_names_stay_text():
    name = "<script>alert(1)</script>"
    # Neighbours in the list get the same label, though they fade in opposite ways, so there are mistakes to show.
    jaxtd.fit(
        tiny({"optim.lr": 0, "data.val_share": 0.5}),
        "run",
        [(c, [name, "=B"][n // 2 % 2]) for n, (c, _) in enumerate(pairs())],
    )
    page = Path("run/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="([^";]*)', page)) == {"data:image/jpeg", "data:image/svg+xml"}
    order = [
        page.index(title)
        for title in ("replace the coder?", "validation accuracy", "Verdict", "<details", "Confusion", "Utilisation")
    ]
    assert order == sorted(order)
    assert "Worst mistakes" in page and "look at the label" not in page  # The model has learnt nothing.
    assert ",'=B," in Path("run/predictions.csv").read_text()


def test_runs_are_grouped_over_seeds(trained):
    for name, lr, seed, accuracy in [("a", 1, 0, 0.5), ("b", 1, 1, 0.7), ("c", 2, 0, 0.9), ("d", 2, 1, None)]:
        run = Path(shutil.copytree(trained, name))
        record, summary = (json.loads((run / file).read_text()) for file in ("config.json", "summary.json"))
        record["config"]["optim"]["lr"], record["config"]["train"]["seed"], summary["val"]["accuracy"] = (
            lr,
            seed,
            accuracy,
        )
        (run / "config.json").write_text(json.dumps(record))
        (run / "summary.json").write_text(json.dumps(summary)) if accuracy else (run / "summary.json").unlink()
    assert main(["report", *"abcd", "--csv", "table.csv"]) == 0
    first, second = csv.DictReader(Path("table.csv").read_text().splitlines())
    assert [float(first[f"val_accuracy_{name}"]) for name in ("mean", "std", "count")] == pytest.approx(
        [0.6, 0.02**0.5, 2]
    )
    assert (second["optim.lr"], second["val_accuracy_std"], second["unfinished_runs"]) == ("2.0", "", "d")
    assert "1 unfinished" in Path("report.html").read_text()
    assert main(["report", "d"]) == 0 and "Unfinished" in Path("d/report.html").read_text()


def test_the_type_of_fits_dictionary_has_the_summarys_fields():
    assert set(SummaryDict.__annotations__) == {"format", *Summary.__annotations__}
