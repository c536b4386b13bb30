"""What is written for an annotation tool reads back on the same frames, with a person's corrections."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from jaxtd import JaxtdError
from jaxtd.annotations.formats.writing import WRITERS, LabelledRecording
from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.table import NOT_KNOWN
from tests.annotations import tools
from tests.annotations.test_round_trip import LABELS, random_recording

ONE_AT_A_TIME = [("groom", 10, 30), ("rear", 40, 50), ("groom", 60, 70), ("groom", 80, 90)]
OVERLAPPING = [("groom", 10, 30), ("rear", 20, 50), ("groom", 60, 70), ("groom", 80, 90)]
LAYOUTS = pytest.mark.parametrize("spans", [ONE_AT_A_TIME, OVERLAPPING], ids=["one at a time", "overlapping"])


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("seed", range(6))
def test_events_come_back_on_their_frames(suffix, seed):
    recording = random_recording(seed)
    (label, first, last), events = recording.events[0], list(recording.events)
    if seed > 2:
        events.append((LABELS[LABELS.index(label) - 1], first, last))  # two behaviours at once
    tools.video("a b.mov", recording.edges[:-1], recording.rate)
    spans = [LabelledSpan(label, 0.9, first, last) for label, first, last in events]
    written = LabelledRecording(os.path.abspath("a b.mov"), recording.edges, spans)
    ((path, text),) = WRITERS[suffix](Path(f"out{suffix}"), [written], LABELS).items()
    path.write_text(text)
    wanted = {label: sorted((a, b) for each, a, b in events if each == label) for label in LABELS}
    assert tools.frames_of(path)[0] == {"a b.mov": wanted}


def predicted(suffix, labels=("groom", "rear", "dig"), **spans_of):
    """Writes the spans of some videos of 10 s, and gives the path or pattern to read them by."""
    recordings = []
    for name, spans in spans_of.items():
        tools.video(f"{name}.mov")
        found = [LabelledSpan(label, None if label == NOT_KNOWN else 0.9, a, b - 1) for label, a, b in spans]
        recordings.append(LabelledRecording(os.path.abspath(f"{name}.mov"), np.arange(101) / 10, found))
    files = WRITERS[suffix](Path(f"out{suffix}"), recordings, labels)
    for path, text in files.items():
        tools.write_text(path, text)
    return "out/*.eaf" if len(files) > 1 else f"out{suffix}"


def frames(spans):
    labels = {label for label, _, _ in spans}
    return {label: sorted((first, after - 1) for each, first, after in spans if each == label) for label in labels}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("others", [{}, {"b": ONE_AT_A_TIME}, {"b": OVERLAPPING}])
def test_a_recording_without_events_keeps_its_labels(suffix, others):
    found, labels = tools.rows_of(predicted(suffix, a=[], **others))
    assert found["a.mov"] == {("", "", None, None)} and labels == ["dig", "groom", "rear"]


@pytest.mark.parametrize("suffix", WRITERS)
@LAYOUTS
def test_time_that_was_not_measured_comes_back_unknown(suffix, spans):
    path = predicted(suffix, a=[*spans, (NOT_KNOWN, 92, 98)], b=[(NOT_KNOWN, 0, 100)])
    assert tools.frames_of(path)[0] == {"a.mov": frames(spans) | {"?": [(92, 97)]}, "b.mov": {"?": [(0, 99)]}}
    assert tools.rows_of(path)[1] == ["dig", "groom", "rear"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_comma_does_not_divide_a_label(suffix):
    spans = [("sniff, nose", 10, 30), ("rear", 20, 40)]
    assert tools.frames_of(predicted(suffix, ["sniff, nose", "rear"], a=spans))[0] == {"a.mov": frames(spans)}


def corrected(path, retyped=(), deleted=(), ends=(), added=()):
    """As ELAN saves it. Annotations count from 1, and each of `added` is a tier, a text, a start and an end in ms."""
    tree = ElementTree.parse(path)
    root = tree.getroot()
    for tier in root.iterfind("TIER"):
        for holder in list(tier):
            number = int(holder[0].get("ANNOTATION_ID")[1:])
            if number in retyped:
                holder[0][0].text = retyped[number]
            if number in ends:
                root.find(f"*/*[@TIME_SLOT_ID='{holder[0].get('TIME_SLOT_REF2')}']").set(
                    "TIME_VALUE", str(ends[number])
                )
            if number in deleted:
                tier.remove(holder)
    for number, (name, text, *times) in enumerate(added, 100):
        if (tier := root.find(f"TIER[@TIER_ID='{name}']")) is None:
            root.insert(2, tier := ElementTree.Element("TIER", LINGUISTIC_TYPE_REF="default-lt", TIER_ID=name))
        slots = {f"TIME_SLOT_REF{side}": f"ts{number}{side}" for side in (1, 2)}
        for slot, time in zip(slots.values(), times):
            ElementTree.SubElement(root.find("TIME_ORDER"), "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
        holder = ElementTree.SubElement(tier, "ANNOTATION")
        aligned = ElementTree.SubElement(holder, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{number}")
        ElementTree.SubElement(aligned, "ANNOTATION_VALUE").text = text
    tree.write(path, "UTF-8", True)
    return path


@pytest.mark.parametrize("together", [[], [("dig", 92, 96), ("rear", 94, 98)]], ids=["one tier", "a tier for each"])
@pytest.mark.parametrize(("text", "label"), [("rear", "rear"), ("Dig", "dig"), ("sniff", "sniff"), ("NA", "?")])
@pytest.mark.parametrize("retyped", [[3], [1, 3, 4]])
def test_a_retyped_annotation_counts(together, text, label, retyped):
    spans = [*ONE_AT_A_TIME, *together]
    path = corrected(predicted(".eaf", a=spans), dict.fromkeys(retyped, text))
    wanted = [(label if n in retyped else each, first, after) for n, (each, first, after) in enumerate(spans, 1)]
    assert tools.frames_of(path)[0] == {"a.mov": frames(wanted)}


def test_a_document_that_does_not_list_its_labels_is_corrected_too():
    tree = ElementTree.parse(path := corrected(predicted(".eaf", a=OVERLAPPING), {3: "rear", 4: "sniff"}))
    header = tree.find("HEADER")
    header.remove(header[-1])
    tree.write(path)
    assert tools.frames_of(path)[0] == {
        "a.mov": {"groom": [(10, 29)], "rear": [(20, 49), (60, 69)], "sniff": [(80, 89)]}
    }


@LAYOUTS
def test_moved_added_and_deleted_annotations_count(spans):
    own_tier = "dig" if spans is OVERLAPPING else "behaviour"
    added = [(own_tier, "dig", 0, 500), ("sniff", "", 1000, 2000), ("climb", "climb", 3000, 4000)]
    path = corrected(predicted(".eaf", a=spans), deleted=[2, 3], ends={4: 9500}, added=added)
    wanted = {"groom": [(10, 29), (80, 94)], "dig": [(0, 4)], "sniff": [(10, 19)], "climb": [(30, 39)]}
    assert tools.frames_of(path)[0] == {"a.mov": wanted}
    assert tools.rows_of(corrected(path, deleted=range(200)))[0] == {"a.mov": {("", "", None, None)}}


@LAYOUTS
def test_an_added_tier_of_texts_needs_a_choice(spans):
    path = corrected(predicted(".eaf", a=spans), added=[("notes", "too dark", 0, 500)])
    with pytest.raises(JaxtdError, match=r"did not write, notes,.* or else --data.columns label=") as refusal:
        tools.frames_of(path)
    advised = str(refusal.value).rpartition("--data.columns ")[2].removesuffix(".")
    assert tools.frames_of(path, columns=advised)[0] == {"a.mov": frames(spans)}


def test_corrections_in_boris_count():
    path = predicted(".boris", a=ONE_AT_A_TIME, b=ONE_AT_A_TIME)
    changed = {"events": tools.boris_marks(("", "rear", 1, 3.5), ("", "sniff", 6, 7))}
    tools.boris_edited(path, behaviours=["sniff"], a=changed, b={"events": []})
    assert tools.frames_of(path)[0] == {"a.mov": {"rear": [(10, 34)], "sniff": [(60, 69)]}, "b.mov": {}}


@pytest.mark.parametrize("export", [tools.studio_json, tools.studio_min, tools.studio_csv])
def test_an_export_of_corrected_tasks_keeps_the_labels(export):
    one, other = (task["data"] for task in json.loads(Path(predicted(".json", a=OVERLAPPING, b=[])).read_text()))
    path = export(
        "export.csv" if export is tools.studio_csv else "export.json",
        (one, [[tools.timeline("rear", 11, 30)]]),
        (other, [[]]),
    )
    assert tools.frames_of(path) == ({"a.mov": {"rear": [(10, 29)]}, "b.mov": {}}, "")
    assert tools.rows_of(path)[1] == ["dig", "groom", "rear"]


def test_annotations_win_over_predictions():
    tasks = json.loads(Path(predicted(".json", a=OVERLAPPING, b=OVERLAPPING)).read_text())
    work = [{"result": [tools.timeline("rear", 11, 30)]}]
    tasks[0] |= {"annotations": work}
    tasks[1] |= {"annotations": []}
    found, notes = tools.frames_of(tools.write_text("out.json", json.dumps(tasks)))
    assert found == {"a.mov": {"rear": [(10, 29)]}} and "not used: b.mov" in notes
    tasks[0] |= {"annotations": [], "drafts": work}
    with pytest.raises(JaxtdError, match=r"drafts are not used: a\.mov"):
        tools.frames_of(tools.write_text("out.json", json.dumps(tasks)))
