"""Random events, written in every format, come back on the frames that they were on."""

import itertools
import json
import math
import shutil
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

from tests.annotations import tools

LABELS = ("groom", "rear up", "läuft")


class Recording(NamedTuple):
    rate: float
    edges: np.ndarray  # on a player's clock: when each frame appears, and when the last one ends
    events: list  # label, first frame and last frame
    offset: float

    @property
    def played(self):
        return [(label, self.edges[first], self.edges[last + 1]) for label, first, last in self.events]

    @property
    def seconds(self):
        return [(label, round(a - self.edges[0], 3), round(b - self.edges[0], 3)) for label, a, b in self.played]

    @property
    def flags(self):
        frames = range(len(self.edges) - 1)
        return {x: [int(any(x == y and a <= n <= b for y, a, b in self.events)) for n in frames] for x in LABELS}

    @property
    def lines(self):
        return [next((x for x, is_on in zip(LABELS, row) if is_on), "background") for row in zip(*self.flags.values())]


def random_recording(seed):
    rng = np.random.default_rng(seed)
    rate, count = rng.choice([5, 10, 24000 / 1001, 25, 30000 / 1001, 60]), rng.integers(60, 120)
    ticks = np.arange(count + 1.0)
    for _ in range(seed % 3):  # frames are dropped
        ticks[rng.integers(1, count - 1) :] += rng.integers(1, 9)
    edges = ticks / rate + seed % 2 * round(rng.uniform(0.2, 2), 2)
    cuts = np.sort(rng.choice(count + 1, 12, replace=False)).reshape(-1, 2).tolist()
    events = [(LABELS[n % 3], first, after - 1) for n, (first, after) in enumerate(cuts)]
    return Recording(float(rate), edges, events, round(rng.uniform(-20, 200), 3))


def boris(write, name):
    def written(r):
        tools.video("before.mov", frames=30)
        events = [(label, start + 3, end + 3) for label, start, end in r.played]
        return write(name, tools.observation("day", {"before.mov": 3, "a.mov": r.edges[-1]}, events, r.offset))

    return written


def studio(write, name):
    def written(r):
        # Only a project whose rate is the video's own, or well above it, can tell all its frames apart.
        rate = 240 if r.edges[0] else r.rate
        frames = [(x, math.floor(a * rate + 0.01) + 1, math.floor(b * rate + 0.01)) for x, a, b in r.played]
        url = "/data/upload/3/0a1b2c3d-a.mov"
        return write(name, tools.task(url, list(itertools.starmap(tools.timeline, frames)), fps=rate))

    return written


def listed(header, rows):
    return [["path", "label", *header], *(["a.mov", *row] for row in rows)]


def records(r):
    return [{"path": "a.mov", "label": label, "start": start, "end": end} for label, start, end in r.seconds]


def workbook(r):
    book = openpyxl.Workbook()
    for row in listed(["start", "end"], r.seconds):
        book.active.append(row)
    book.active.merge_cells(f"A2:A{len(r.events) + 1}")
    book.save("l.xlsx")
    return "l.xlsx"


def parquet(r):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records(r)), "l.parquet")
    return "l.parquet"


def project(write):
    def written(r):
        folder = write("project", "a", r.flags)
        tools.write_text(f"{folder}/.keep", "")
        shutil.move("a.mov", folder)
        return "project"

    return written


def beside(name, rows, delimiter=","):
    return lambda r: tools.write_rows(name, rows(r), delimiter) and "."


def activitynet(r):
    events = [{"segment": [start, end], "label": label} for label, start, end in r.seconds]
    return tools.write_text("l.json", json.dumps({"database": {"a": {"annotations": events}}}))


FORMATS = {
    "seconds": lambda r: tools.write_rows("l.csv", listed(["start", "end"], r.seconds)),
    "frames": lambda r: tools.write_rows("l.csv", listed(["start_frame", "end_frame"], r.events), ";"),
    "milliseconds": lambda r: tools.write_rows(
        "l.tsv", listed(["start_ms", "end_ms"], [(x, round(1e3 * a), round(1e3 * b)) for x, a, b in r.seconds]), "\t"
    ),
    "a row for each frame": lambda r: tools.write_rows("l.csv", listed(["frame"], zip(r.lines, itertools.count()))),
    "a row for each time": lambda r: tools.write_rows(
        "l.csv", listed(["time"], zip(r.lines, (r.edges - r.edges[0]).round(3)))
    ),
    "JSON": lambda r: tools.write_text("l.json", json.dumps(records(r))),
    "Parquet": parquet,
    "workbook": workbook,
    "ActivityNet": activitynet,
    "predicted events": lambda r: tools.write_rows(
        "l.csv",
        listed(["score", "start_frame", "end_frame", "start", "end"], [(x, 1, a, b, "", "") for x, a, b in r.events]),
    ),
    "BORIS aggregated": boris(tools.boris_aggregated, "l.csv"),
    "BORIS tabular": boris(tools.boris_tabular, "l.tsv"),
    "BORIS project": boris(tools.boris_project, "l.boris"),
    "Label Studio JSON": studio(tools.studio_json, "l.json"),
    "Label Studio JSON-MIN": studio(tools.studio_min, "l.json"),
    "Label Studio CSV": studio(tools.studio_csv, "l.csv"),
    "Label Studio seconds": lambda r: tools.studio_json(
        "l.json", tools.task("a.mov", [tools.segment(*event) for event in r.played])
    ),
    "eaf": lambda r: tools.eaf("l.eaf", "a.mov", {"Behaviour": r.played}, round(r.played[0][1] / 2, 3)),
    "eaf with a tier for each label": lambda r: tools.eaf(
        "a.eaf", "a.mov", {label: [("", *each[1:]) for each in r.played if each[0] == label] for label in LABELS}
    ),
    "ELAN text": lambda r: tools.elan_text("l.txt", {"Behaviour": r.played}, linked="a.mov"),
    "ELAN text in msec": lambda r: tools.elan_text("a.txt", {"Behaviour": r.played}, ["msec"]),
    "ELAN text by tier": lambda r: tools.elan_text("a.txt", {"Behaviour": r.played}, ["ss.msec"], by_tier=True),
    "own spans": beside("a.csv", lambda r: [["behaviour", "start", "end"], *r.seconds]),
    "own Audacity labels": beside("a.txt", lambda r: [(f"{a:.6f}", f"{b:.6f}", x) for x, a, b in r.seconds], "\t"),
    "own frames": lambda r: tools.write_text("a.txt", "".join(f"{a} {b} {x} \n" for x, a, b in r.events)) and ".",
    "own lines": beside("groundTruth/a.txt", lambda r: [[line] for line in r.lines]),
    "own numbered lines": beside("a-phase.txt", lambda r: [["Frame", "Phase"], *enumerate(r.lines)], "\t"),
    "own flags": beside("a_labels.csv", lambda r: [LABELS, *zip(*r.flags.values())]),
    "DeepEthogram": project(tools.deepethogram),
    "SimBA": project(tools.simba),
}


@pytest.mark.parametrize("name", FORMATS)
def test_events_come_back_on_their_frames(name, tmp_path, monkeypatch):
    first = 6 * list(FORMATS).index(name)
    for seed in range(first, first + 6):  # with and without a late start, and with 0, 1 and 2 dropouts
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        recording = random_recording(seed)
        tools.video("a.mov", recording.edges[:-1], recording.rate)
        found, _ = tools.frames_of(FORMATS[name](recording), "multilabel" if seed % 4 else "classify")
        expected = {label: [(a, b) for each, a, b in recording.events if each == label] for label in LABELS}
        found.get("a.mov", {}).pop("background", None)  # a list may have it as a label of its own
        assert [labels for labels in found.values() if labels] == [expected], seed
