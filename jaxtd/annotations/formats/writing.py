"""Events as the files that annotation tools open: a BORIS project, ELAN's documents and Label Studio's tasks."""

import datetime
import itertools
import json
import math
import mimetypes
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from jaxtd.annotations.formats.boris_project import PREDICTED, SUBJECTS
from jaxtd.annotations.formats.elan_tiers import AUTHOR, LABELS_PROPERTY, MAIN_TIER, tier_of
from jaxtd.annotations.formats.label_studio_tasks import CONTROL, LABELS_KEY, MODEL_VERSION, local_url
from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.errors import JaxtdError
from jaxtd.media.files import short_names


class LabelledRecording(NamedTuple):
    path: str  # absolute
    edges: np.ndarray  # on a player's clock: when each frame appears, and when the last one ends
    spans: Sequence[LabelledSpan]
    subjects: Sequence[str] = ()  # the animals that were each looked at

    @property
    def rate(self) -> float:
        return round((len(self.edges) - 1) / float(self.edges[-1] - self.edges[0]), 6)


Files = dict[Path, str]
Writer = Callable[[Path, Sequence[LabelledRecording], Sequence[str]], Files]  # given the labels


def _names(recordings: Sequence[LabelledRecording]) -> list[str]:
    return list(short_names([each.path for each in recordings], suffixes=False).values())


def _with_unknown(labels: Sequence[str], recordings: Sequence[LabelledRecording]) -> list[str]:
    """A tool shows only the labels that its file declares."""
    is_needed = any(span.label == NOT_KNOWN for recording in recordings for span in recording.spans)
    return [*labels, NOT_KNOWN] if is_needed and NOT_KNOWN not in labels else list(labels)


def boris(out: Path, recordings: Sequence[LabelledRecording], labels: Sequence[str]) -> Files:
    now = datetime.datetime.now().isoformat(timespec="seconds")
    observations: dict[str, object] = {}
    for name, recording in zip(_names(recordings), recordings):
        path = recording.path
        edges = recording.edges
        spans = recording.spans
        # A state starts and stops by two events of the same code. Where two states touch, the stop comes first.
        marks = sorted(
            (at, at == span.start_frame, span.subject, span.label)
            for span in spans
            for at in (span.start_frame, span.after)
        )
        facts = {"length": round(float(edges[-1]), 3), "fps": recording.rate, "hasVideo": True, "hasAudio": False}
        observations[name] = {
            "file": {str(player): [path] * (player == 1) for player in range(1, 9)},
            "type": "MEDIA",
            "date": now,
            "description": PREDICTED,
            **({SUBJECTS: list(recording.subjects)} if recording.subjects else {}),
            "time offset": 0.0,
            "events": [[round(float(edges[at]), 3), subject, label, "", "", at] for at, _, subject, label in marks],
            "observation time interval": [0, 0],
            "independent_variables": {},
            "visualize_spectrogram": False,
            "visualize_waveform": False,
            "close_behaviors_between_videos": False,
            "media_info": {key: {path: value} for key, value in facts.items()} | {"offset": {"1": 0.0}},
        }
    blank: dict[str, object] = dict.fromkeys(("key", "description", "color", "category", "excluded", "coding map"), "")
    blank["modifiers"] = {}
    states = [{"type": "State event", "code": label, **blank} for label in _with_unknown(labels, recordings)]
    subjects = dict.fromkeys(subject for recording in recordings for subject in recording.subjects)
    project = {
        "time_format": "hh:mm:ss",
        "project_date": now,
        "project_name": out.stem,
        "project_description": "",
        "project_format_version": "7.0",
        "behaviors_conf": {str(n): state for n, state in enumerate(states)},
        "observations": observations,
        "behavioral_categories": [],
        "behaviors_coding_map": [],
        "subjects_conf": {str(n): {"key": "", "name": name, "description": ""} for n, name in enumerate(subjects)},
        **{key: {} for key in ("independent_variables", "coding_map", "converters")},
    }
    return {out: json.dumps(project, indent=1)}


def elan(out: Path, recordings: Sequence[LabelledRecording], labels: Sequence[str]) -> Files:
    """A document is of one recording, so several go into a folder with the name of `out`."""
    paths = [out.with_suffix("") / f"{name}.eaf" for name in _names(recordings)] if recordings[1:] else [out]
    # A tier's annotations cannot overlap.
    ordered = (sorted(each.spans, key=lambda span: (span.subject, span.start_frame)) for each in recordings)
    pairs = (pair for spans in ordered for pair in itertools.pairwise(spans))
    overlap = any(one.subject == other.subject and one.after > other.start_frame for one, other in pairs)
    tiers = _with_unknown(labels, recordings) if overlap else []
    return {path: _document(path, each, labels, tiers) for path, each in zip(paths, recordings)}


def _document(out: Path, recording: LabelledRecording, labels: Sequence[str], tiers: Sequence[str]) -> str:
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    date = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR=AUTHOR, DATE=date, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    kind = mimetypes.guess_type(recording.path)[0] or ""
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=f"file://{recording.path}",
        MIME_TYPE=kind if kind.startswith("video/") else "video/*",
        RELATIVE_MEDIA_URL=os.path.join(".", os.path.relpath(recording.path, out.absolute().parent)),
    )
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(recording.spans))
    SubElement(header, "PROPERTY", NAME=LABELS_PROPERTY).text = json.dumps(list(labels))
    order = SubElement(root, "TIME_ORDER")
    for at, slot in sorted(
        (at, 2 * n + end)
        for n, span in enumerate(recording.spans)
        for end, at in enumerate((span.start_frame, span.after), 1)
    ):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{slot}", TIME_VALUE=str(round(1000 * recording.edges[at])))
    made = {
        (subject, name): _tier(root, name, subject)
        for subject in recording.subjects or [""]
        for name in tiers or [MAIN_TIER]
    }
    for n, span in enumerate(recording.spans):
        slots = {"TIME_SLOT_REF1": f"ts{2 * n + 1}", "TIME_SLOT_REF2": f"ts{2 * n + 2}"}
        annotation = SubElement(made[span.subject, span.label if tiers else MAIN_TIER], "ANNOTATION")
        aligned = SubElement(annotation, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{n + 1}")
        SubElement(aligned, "ANNOTATION_VALUE").text = span.label
    SubElement(
        root, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID="default-lt", TIME_ALIGNABLE="true"
    )
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _tier(root: Element, name: str, subject: str) -> Element:
    attributes = {"TIER_ID": tier_of(name, subject), "PARTICIPANT": subject} if subject else {"TIER_ID": name}
    return SubElement(root, "TIER", {"LINGUISTIC_TYPE_REF": "default-lt", **attributes})


def label_studio(out: Path, recordings: Sequence[LabelledRecording], labels: Sequence[str]) -> Files:
    """As predictions, which Label Studio offers to an annotator to accept or correct."""
    tasks = []
    for recording in recordings:
        rate, ticks = _counted(recording)
        results = [
            {
                "id": f"jaxtd{n}",
                "from_name": CONTROL,
                "to_name": "video",
                "type": "timelinelabels",
                **({} if span.score is None else {"score": round(span.score, 4)}),
                "value": {
                    "ranges": [{"start": ticks[span.start_frame] + 1, "end": ticks[span.after]}],
                    "timelinelabels": [span.label],
                },
            }
            for n, span in enumerate(recording.spans)
        ]
        data = {"video": local_url(recording.path), "fps": rate, "path": recording.path, LABELS_KEY: list(labels)}
        tasks.append({"data": data, "predictions": [{"model_version": MODEL_VERSION, "result": results}]})
    return {out: json.dumps(tasks, indent=1)}


def _counted(recording: LabelledRecording) -> tuple[float, list[int]]:
    """Label Studio counts frames by the clock. This is a rate that gives each its own number, and those numbers."""
    edges = recording.edges
    rate = recording.rate
    # It takes a rate below 1 for the seconds of a frame.
    if rate >= 1 and np.abs(edges * rate - np.arange(len(edges))).max() < 0.25:
        return rate, list(range(len(edges)))
    rate = math.ceil(1 / max(float(np.diff(edges).min()) - 0.002, 0.001))
    return rate, np.floor(edges * rate + 1e-6).astype(int).tolist()


WRITERS: dict[str, Writer] = {".boris": boris, ".eaf": elan, ".json": label_studio}


def check_timed(name: str, times: np.ndarray | None) -> np.ndarray:
    if times is None:
        raise JaxtdError(f"{name} has no timestamps, and annotation tools need seconds. Give its rate as --data.rate.")
    return times
