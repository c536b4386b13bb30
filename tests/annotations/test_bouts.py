"""`bouts`, against sums over every millisecond."""

import csv
import itertools
import json
import xml.dom.minidom
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from jaxtd.cli import main
from tests.annotations import tools

LABELS = ("groom", "rear")


def expected(states, width):
    """`states` has 1, 0 or None for each millisecond."""
    bouts, at = [], 0
    for state, own in itertools.groupby(states):
        length = len(list(own))
        bouts += [(at, length)] * (state == 1)
        at += length
    for start in range(0, len(states), width):
        inside, begun = states[start : start + width], [each for each in bouts if start <= each[0] < start + width]
        observed = len(inside) - inside.count(None)
        yield {
            "bin_start": start / 1000,
            "count": len(begun),
            "seconds": inside.count(1) / 1000,
            "mean_bout": sum(length for _, length in begun) / len(begun) / 1000 if begun else None,
            "share": inside.count(1) / observed if observed else None,
            "latency": (begun[0][0] - start) / 1000 if begun else None,
            "observed": observed / 1000,
        }


def spans(rng, edges, in_frames):
    """Overlapping and touching ones, of the same label too."""
    states, rows = {label: [0] * edges[-1] for label in LABELS}, []
    for label in LABELS * 4:
        first = int(rng.integers(len(edges) - 1))
        after = min(first + int(rng.integers(1, 12)), len(edges) - 1)
        start, end = edges[first] + (0 if in_frames else int(rng.integers(15))), edges[after]
        states[label][start:end] = [1] * (end - start)
        rows.append(["a.mov", label, *((first, after - 1) if in_frames else (start / 1000, end / 1000))])
    header = ["path", "label", *(("start_frame", "end_frame") if in_frames else ("start", "end"))]
    return tools.write_rows("list.csv", [header, *rows]), states


def flags(rng, edges):
    """A row for each frame, as DeepEthogram keeps them, where -1 is unknown."""
    values = {label: rng.choice([0, 1, -1], len(edges)).repeat(3)[: len(edges) - 1].tolist() for label in LABELS}
    rows = [["a.mov", frame, *own] for frame, own in enumerate(zip(*values.values()))]
    states = {
        label: [None if value < 0 else value for value, length in zip(own, np.diff(edges)) for _ in range(length)]
        for label, own in values.items()
    }
    return tools.write_rows("list.csv", [["path", "frame", *LABELS], *rows]), states


@pytest.mark.parametrize("seed", range(36))
def test_figures_equal_sums_over_each_millisecond(seed, call):
    rng = np.random.default_rng(seed)
    lengths = np.full(rng.integers(40, 90), 40)
    if seed % 2:
        lengths[rng.integers(1, len(lengths) - 3, 8)] = rng.integers(20, 400, 8)
    edges = [0, *lengths.cumsum().tolist()]
    tools.video("a.mov", np.array(edges[:-1]) / 1000, 25)
    path, states = flags(rng, edges) if seed % 3 == 2 else spans(rng, edges, seed % 3)
    for width in (None, int(rng.choice([200, 333, 1000]))):
        found = call("bouts", path, "--json", *(["--bin", width / 1000] if width else []))
        wanted = [{"label": label} | row for label in LABELS for row in expected(states[label], width or edges[-1])]
        assert [{key: row[key] for key in wanted[0]} for row in found] == [pytest.approx(r, abs=2e-6) for r in wanted]


@pytest.fixture
def listed():
    for name in "ab":
        tools.video(f"{name}.mov")
    rows = [
        ["a.mov", "=läuft", 1, 3, "=1+1", "007"],
        ["a.mov", "<b>", 4, 5, "", "007"],
        ["b.mov", "", "", "", "µ", "2"],
    ]
    return tools.write_rows("list.csv", [["path", "label", "start", "end", "treatment", "cage"], *rows])


def test_zeros_and_other_columns_are_there_and_text_stays_text(listed, call):
    found = [(Path(r["path"]).stem, r["count"], r["treatment"], r["cage"]) for r in call("bouts", listed, "--json")]
    assert found == [("a", 1, "=1+1", "007")] * 2 + [("b", 0, "µ", "2")] * 2
    call("bouts", listed, "--out", "table.csv")
    rows = list(csv.DictReader(Path("table.csv").read_text("utf-8-sig").splitlines()))
    assert [row["treatment"] for row in rows] == ["'=1+1", "'=1+1", "µ", "µ"] and rows[-1]["latency"] == ""
    call("bouts", listed, "--out", "table.xlsx")
    cells = list(openpyxl.load_workbook("table.xlsx").active.rows)[1][-2:]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s")]


def test_the_ethogram_has_each_bout_in_its_place(listed, call):
    call("bouts", listed, "--picture", "e.svg")
    picture = xml.dom.minidom.parse("e.svg")
    assert {"<b>", "=läuft", "Time (s)"} <= {text.firstChild.data for text in picture.getElementsByTagName("text")}
    boxes = {
        box.getAttribute("fill"): [float(box.getAttribute(key)) for key in ("x", "width")]
        for box in picture.getElementsByTagName("rect")
    }
    left, width = boxes["#f2f2f2"]
    places = [((boxes[fill][0] - left) / width, boxes[fill][1] / width) for fill in ("#0072b2", "#e69f00")]
    np.testing.assert_allclose(places, [(0.4, 0.1), (0.1, 0.2)], atol=1e-3)
    call("bouts", listed, "--picture", "e.png")
    assert (0xE6, 0x9F, 0) in {colour for _, colour in Image.open("e.png").getcolors(1 << 16)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bin 0", "above 0"),
        ("--bin 1e-9", "Raise it"),
        ("--out list.csv", "would be lost"),
        ("--picture e.x", ".svg"),
    ],
)
def test_mistakes_are_named(listed, call, flags, message):
    assert message in call("bouts", listed, *flags.split(), code=2)


def test_frames_without_a_rate_are_refused_and_with_one_are_seconds(call):
    path = tools.write_rows("list.csv", [["path", "label", "start_frame", "end_frame"], ["gone.mp4", "x", 10, 29]])
    assert "--data.rate" in call("bouts", path, code=2)
    (row,) = call("bouts", path, "--data.rate", 20, "--json")
    assert (row["seconds"], row["latency"], row["share"]) == (1, 0.5, None)


def test_a_list_of_tracks_in_seconds_asks_for_the_rate_unless_its_other_rows_give_it(call):
    for name in "ab":
        np.save(f"{name}.npy", np.zeros((300, 4)))
    tools.write_rows("list.csv", [["path", "label", "start", "end"], ["a.npy", "x", 1, 2], ["b.npy", "x", 5, 8]])
    assert "--data.rate" in call("bouts", "list.csv", code=2)
    header = ["path", "label", "score", "start_frame", "end_frame", "start", "end"]
    tools.write_rows("list.csv", [header, ["a.npy", "x", 1, 30, 59, 1, 2], ["b.npy", "x", "", "", "", 5, 8]])
    assert [(row["seconds"], row["observed"]) for row in call("bouts", "list.csv", "--json")] == [(1, 10), (3, 10)]


def test_a_patterns_files_are_not_written_over(listed, call):
    assert "would be lost" in call("bouts", "li*.csv", "--out", listed, code=2)


def test_each_subject_has_its_own_bouts_and_boris_keeps_its_variables(call):
    tools.video("a.mov"), tools.video("b.mov")
    rows = [
        ["a.mov", "sniff", 1, 4, "resident"],
        ["a.mov", "sniff", 3, 5, "intruder"],
        ["b.mov", "sniff", 1, 2, "alone"],
    ]
    tools.write_rows("list.csv", [["path", "label", "start", "end", "Subject"], *rows])
    tools.boris_project("p.boris", *(tools.observation(n, {f"{n}.mov": 10}, [("sniff", 1, 2)]) for n in "ab"))
    project = json.loads(Path("p.boris").read_text())
    for name, observation in project["observations"].items():
        own = [row for row in rows if row[0].startswith(name)]
        observation["events"] = [[at, row[4], "sniff", "", ""] for row in own for at in row[2:4]]
        observation["independent_variables"] = {"dose": f"dose {name}"}
    Path("p.boris").write_text(json.dumps(project))
    for path in ("list.csv", "p.boris"):
        found = call("bouts", path, "--json", "--picture", "e.svg")
        assert [(row["Subject"], row["seconds"]) for row in found] == [("resident", 3), ("intruder", 2), ("alone", 1)]
    assert [row["dose"] for row in found] == ["dose a", "dose a", "dose b"]


def test_a_label_that_a_comma_divides_is_named(capsys):
    rows = [["a.mp4", "sniff, anogenital", 1, 4], ["a.mp4", "rear", 3, 5]]
    assert main(["bouts", tools.write_rows("list.csv", [["path", "label", "start", "end"], *rows])]) == 0
    assert "read as several labels" in capsys.readouterr().err
