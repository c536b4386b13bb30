"""`bouts`, against sums over every millisecond."""

import csv
import itertools
import json
import shutil
import xml.dom.minidom
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from jaxtd.cli import main
from jaxtd.runs.directory import Run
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
            "count": len(begun) if observed else None,
            "seconds": inside.count(1) / 1000 if observed else None,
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
        found = call("bouts", path, "--json", "--task.kind", "multilabel", *(["--bin", width / 1000] if width else []))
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


def drawn(svg, colour):
    """The start and length of each bar of that colour, as shares of the longest recording."""

    def bars(fill):
        paths = [p for p in xml.dom.minidom.parse(svg).getElementsByTagName("path") if fill in p.getAttribute("style")]
        return [[float(x) for x in bar.split()[1:5:3]] for p in paths for bar in p.getAttribute("d").split("z")[:-1]]

    left, right = max(bars("#f2f2f2"))
    return [((start - left) / (right - left), (end - start) / (right - left)) for start, end in bars(colour)]


def test_the_ethogram_has_each_bout_in_its_place(listed, call):
    call("bouts", listed, "--picture", "e.svg")
    picture = xml.dom.minidom.parse("e.svg")
    assert {"<b>", "=läuft", "Time (s)"} <= {text.firstChild.data for text in picture.getElementsByTagName("text")}
    np.testing.assert_allclose(
        drawn("e.svg", "#0072b2") + drawn("e.svg", "#e69f00"), [(0.4, 0.1), (0.1, 0.2)], atol=1e-3
    )
    call("bouts", listed, "--picture", "e.pdf")
    assert Path("e.pdf").read_bytes().startswith(b"%PDF")
    call("bouts", listed, "--picture", "e.png")
    assert (0xE6, 0x9F, 0) in {colour for _, colour in Image.open("e.png").convert("RGB").getcolors(1 << 16)}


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


def events(*lines, header="path,label,start,end"):
    return tools.write_text("list.csv", "\n".join([header, *lines, ""]))


def figures(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_a_comma_divides_a_label_only_where_a_part_is_a_label(call):
    found = call("bouts", events('a.mp4,"sniff, anogenital",1,4', "a.mp4,rear,3,5"), "--json")
    assert figures(found, "label", "seconds") == [("rear", 2), ("sniff, anogenital", 3)]
    found = call("bouts", events('a.mp4,"sniff, rear",1,4', "a.mp4,rear,3,5"), "--json")
    assert figures(found, "label", "seconds") == [("rear", 4), ("sniff", 3)]


def test_unknown_time_wins_over_a_bout_and_is_said_and_drawn(call, capsys):
    tools.video("a.mov"), tools.video("b.mov")
    path = events("a.mov,groom,1,7", "a.mov,NA,2,6", "a.mov,rear,3,4", "b.mov,NA,,")
    found = figures(call("bouts", path, "--json"), "count", "seconds", "share", "latency", "observed")
    assert found == [(2, 2, 0.333333, 1, 6), (0, 0, 0, None, 6), *[(None, None, None, None, 0)] * 2]
    binned = figures(call("bouts", path, "--bin", 2, "--json")[:5], "count", "seconds")
    assert binned == [(1, 1), (None, None), (None, None), (1, 1), (0, 0)]
    assert main(["bouts", path, "--picture", "e.svg"]) == 0
    assert "14 s are unknown, and do not count as observed: b.mov (10 s), a.mov (4 s)" in capsys.readouterr().err
    np.testing.assert_allclose(drawn("e.svg", "#bdbdbd")[:2], [(0.2, 0.4), (0, 1)], atol=1e-3)
    np.testing.assert_allclose(drawn("e.svg", "#0072b2"), [(0.1, 0.1), (0.6, 0.1)], atol=1e-3)


def test_an_end_that_was_rounded_down_leaves_no_observed_time(call):
    np.save("a.npy", np.zeros((100, 4)))
    found = call("bouts", events("a.npy,NA,0,3.333", "a.npy,x,1,2"), "--data.rate", 30, "--json")
    assert figures(found, "count", "observed") == [(None, 0)]


def test_recordings_that_are_not_there_keep_zeros_and_unknowns_apart(call):
    path = events("a.mp4,x,1,2", "a.mp4,NA,4,", "empty.mp4,,,", "unknown.mp4,NA,,")
    found = figures(call("bouts", path, "--json"), "count", "seconds", "observed")
    assert found == [(1, 1, 4), (0, 0, None), (None, None, 0)]
    assert "no end" in call("bouts", events("a.mp4,x,1,2", "a.mp4,y,0,"), code=2)


def test_the_background_can_be_ruled_in_or_out(call):
    for name in "abc":
        tools.video(f"{name}.mov")
    path = events("a.mov,x,0,4", "a.mov,y,4,10", "b.mov,x,0,6", "b.mov,y,6,10", "c.mov,x,2,3")
    assert call("bouts", path, "--json")[-1]["observed"] == 1
    assert call("bouts", path, "--json", "--task.background", "true")[-1]["observed"] == 10
    assert call("bouts", events("c.mov,x,2,3"), "--json", "--task.background", "false")[-1]["observed"] == 1


def test_a_list_without_any_event_has_zeros(call):
    tools.video("a.mov")
    flagged = events("a.mov,0,10,0,0", header="path,start,end,groom,rear")
    assert figures(call("bouts", flagged, "--json"), "label", "count") == [("groom", 0), ("rear", 0)]
    assert figures(call("bouts", events("a.mov,NA,0,4"), "--json"), "label", "count", "observed") == [("", 0, 6)]


def test_a_run_has_zeros_for_what_it_never_found(call):
    run = Run(shutil.copytree(Path(__file__).parents[1] / "fixtures/tasks1/events", "run"))
    tools.video("a.mov")
    run.events.write_text("path,label,score,start_frame,end_frame,start,end\n../a.mov,,,,,,\n")
    found = figures(call("bouts", "run", "--json"), "label", "count", "observed")
    assert found and found == [(name, 0, 10) for name in run.record().classes[1:]]


def test_parts_that_every_recording_has_keep_their_zeros_and_individuals_are_not_invented(call):
    header = "path,label,start,end,animal"
    parts = events("a.mp4,x,0,1,resident", "a.mp4,x,0,4,intruder", "b.mp4,x,0,3,resident", "c.mp4,,,,", header=header)
    assert [row["seconds"] for row in call("bouts", parts, "--json")] == [1, 4, 3, 0, 0, 0]
    binned = figures(call("bouts", parts, "--bin", 2, "--json")[:4], "animal", "seconds")
    assert binned == [("resident", 1), ("resident", 0), ("intruder", 2), ("intruder", 2)]
    away = events("a.mp4,x,0,1,resident", "a.mp4,x,0,4,intruder", "b.mp4,NA,,,intruder", header=header)
    assert [row["seconds"] for row in call("bouts", away, "--json")] == [1, 4, 0, None]
    individuals = events("a.mp4,x,0,1,m1", "a.mp4,x,0,2,m2", "b.mp4,x,0,3,m3", "b.mp4,,,,m4", header=header)
    found = figures(call("bouts", individuals, "--json"), "animal", "seconds")
    assert found == [("m1", 1), ("m2", 2), ("m3", 3), ("m4", 0)]


def test_a_project_keeps_its_zeros_and_its_interval(corpus, call):
    found = call("bouts", corpus / "awkward-tracks/coders/project.boris", "--json")
    second = {(r["Subject"], r["label"]): (r["seconds"], r["observed"]) for r in found if "cage2" in r["path"]}
    assert second.pop(("resident", "groom")) == (6, 10)
    assert set(second.values()) == {(0, 10)} and {("intruder", "groom"), ("resident", "attack")} <= set(second)


MILLISECONDS = st.integers(0, 10_000)
ANIMALS = ("resident", "intruder")


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    changes=st.tuples(*[st.dictionaries(MILLISECONDS, st.sampled_from([*LABELS, ""]), max_size=8)] * len(ANIMALS)),
    unknown=st.lists(st.tuples(MILLISECONDS, st.integers(1, 6000), st.sampled_from([*ANIMALS, ""])), max_size=4),
    width=st.none() | st.integers(300, 12_000),
)
def test_no_label_exceeds_the_observed_time_and_exclusive_shares_add_up_to_at_most_1(call, changes, unknown, width):
    np.save("a.npy", np.zeros((100, 2)))
    rows = [f"a.npy,,,,{animal}" for animal in ANIMALS]
    rows += [f"a.npy,NA,{start / 1000},{(start + length) / 1000},{who}" for start, length, who in unknown]
    for animal, label_from in zip(ANIMALS, changes):
        for start, end in itertools.pairwise(sorted(label_from)):
            rows += [f"a.npy,{label_from[start]},{start / 1000},{end / 1000},{animal}"] if label_from[start] else []
    path = events(*rows, header="path,label,start,end,subject")
    found = call("bouts", path, "--data.rate", 10, "--json", *(["--bin", width / 1000] if width else []))
    for animal, start in itertools.product(ANIMALS, range(0, 10_000, width or 10_000)):
        is_known = np.ones(10_000, bool)
        for first, length, who in unknown:
            is_known[first : first + length] &= who not in (animal, "")
        observed = is_known[start : start + (width or 10_000)].sum() / 1000
        own = [row for row in found if (row["subject"], row["bin_start"]) == (animal, start / 1000)]
        assert own and sum(row["share"] or 0 for row in own) <= 1 + 1e-6
        for row in own:
            assert row["observed"] == pytest.approx(observed, abs=1.1e-3)
            assert row["seconds"] <= row["observed"] if row["observed"] else row["seconds"] is row["count"] is None
