"""Label Studio's tasks, which are the same whichever way they were exported."""

import contextlib
import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import NamedTuple

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import WHOLE, Span
from jaxtd.annotations.tables import cells, names, records
from jaxtd.annotations.tables.records import Json, as_object, objects_in
from jaxtd.annotations.tables.table import is_clip_name
from jaxtd.errors import JaxtdError
from jaxtd.media import files

_Record = dict[str, Json]
_ABOUT = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
MODEL_VERSION = "jaxtd"  # of the predictions that `predict` writes
CONTROL = "behaviour"  # that they are for
LABELS_KEY = "jaxtd_labels"  # in the data of its tasks: all that the model looked for
DEFAULT_RATE = 24  # of a template that sets none
_RATES = ("fps", "framerate", "videofps")
_CSV_HEADER = re.compile("annotation.id.*lead.time|lead.time.*annotation.id", re.IGNORECASE)
_VIDEO_TAG = re.compile(r"<Video\s[^>]*", re.IGNORECASE)
_VIDEO_KEY = re.compile(r"""\svalue\s*=\s*["']\$([^"']*)""", re.IGNORECASE)
_FRAME_RATE = re.compile(r"""framerate\s*=\s*["']([^"']*)""", re.IGNORECASE)


class Region(NamedTuple):
    control: str
    kind: str
    value: _Record

    @property
    def labels(self) -> list[Json]:
        """Empty for a kind that is not read, such as a box, or a copy of a box's labels without frames."""
        if "ranges" in self.value:
            labels = self.value.get("timelinelabels") or self.value.get("choices")
        elif "start" in self.value and "text" not in self.value:
            labels = self.value.get("labels") or self.value.get("choices")
        else:
            labels = None if self.value.keys() & {"sequence", "x"} else self.value.get("choices")
        return labels if isinstance(labels, list) else []

    @property
    def spans(self) -> list[Span]:
        """In a player's seconds, or in frames from 0 at the project's rate."""
        if ranges := objects_in(self.value.get("ranges")):
            spans = [Span(_from_zero(each.get("start")), _from_zero(each.get("end")), True) for each in ranges]
        elif "start" in self.value:
            spans = [Span(_seconds(self.value["start"]), _seconds(self.value.get("end")))]
        else:
            spans = [WHOLE]
        if any((span.end or 0) < (span.start or 0) for span in spans):
            raise ValueError("a region ends before it starts")
        return spans


class Answer(NamedTuple):
    """What Label Studio calls an annotation: one person's work on one task."""

    coder: str
    number: float
    results: list[Region]
    is_ground_truth: bool = False


class StudioTask(NamedTuple):
    video: str
    data: _Record
    rate: float | None  # at which the project counts frames
    answers: list[Answer]
    predicted_labels: list[str]  # if jaxtd wrote it
    has_draft: bool = False  # changes that nobody has submitted


class _Count(NamedTuple):
    """The frames that the player counted in a video's duration, to within one. A box stores it."""

    seconds: float
    frames: float

    def fits(self, rate: float) -> bool:
        return abs(rate * self.seconds - self.frames) <= 1

    @property
    def rate(self) -> float:
        whole = round(self.frames / self.seconds)
        return whole if whole and self.fits(whole) else self.frames / self.seconds


def local_url(path: str) -> str:
    """Where Label Studio serves a file, if its document root is the root folder."""
    return "/data/local-files/?d=" + urllib.parse.quote(os.fsencode(path.lstrip("/")))


def read(file: LabelFile) -> list[StudioTask]:
    """Empty if the file is not Label Studio's. A `ValueError` says what is wrong with it."""
    tasks = _tasks(file)
    if any(names.key(key) in _RATES for task in tasks for key in task.data):
        return tasks
    # Where no task has a rate of its own, the project has one for all.
    counts = [count for task in tasks for count in _counts(task.answers)]
    if counts and all(count.fits(max(counts).rate) for count in counts):
        return [task._replace(rate=task.rate or max(counts).rate) for task in tasks]
    return tasks


def _tasks(file: LabelFile) -> list[StudioTask]:
    listed = objects_in(file.json if isinstance(file.json, list) else [file.json])
    # A webhook's payload has one annotation beside its task and its project.
    listed = [
        as_object(each["task"]) | {"annotations": [each["annotation"]], "project": each.get("project")}
        if {"task", "annotation"} <= each.keys()
        else each
        for each in listed
    ]
    if any("result" in answer for task in listed for answer in objects_in(task.get("annotations"))):
        return list(map(_whole, listed))
    if any(map(_own_predictions, listed)) and not any(task.get("drafts") for task in listed):
        file.notes.append(f"{file.path} holds jaxtd's predictions, which nobody has checked yet.")
        return [_whole(task | {"annotations": list(_own_predictions(task))}) for task in listed]
    if listed and all(as_object(task.get("data")) and task.get("annotations") == [] for task in listed):
        return list(map(_whole, listed))
    if not listed and _CSV_HEADER.search(file.text[:10_000]):
        table = file.tables[0]
        known = {names.key(name): name for name in (*_ABOUT, LABELS_KEY)}
        header = [known.get(names.key(name), name) for name in table.header or ()]
        return [_minimal(dict(zip(header, map(_parsed, row))), False) for row in table.rows]
    is_minimal = any({"annotation_id", "lead_time"} <= record.keys() or _has_regions(record) for record in listed)
    return [_minimal(record, True) for record in listed] if is_minimal else []


def _own_predictions(task: _Record) -> list[_Record]:
    return [each for each in objects_in(task.get("predictions")) if each.get("model_version") == MODEL_VERSION]


def _has_regions(record: _Record) -> bool:
    return any(
        "timelinelabels" in each or ("labels" in each and "annotation_id" in record)
        for value in record.values()
        for each in objects_in(value)
    )


def _parsed(cell: str) -> Json:
    return next(records.values_in(cell)) if cell.startswith(("[{", '{"')) else cell


def _whole(task: _Record) -> StudioTask:
    answers: list[Answer] = []
    for each in objects_in(task.get("annotations")):
        if not (each.get("was_cancelled") or each.get("skipped")):
            results = [
                Region(str(result.get("from_name") or ""), str(result.get("type")), as_object(result.get("value")))
                for result in objects_in(each.get("result"))
                if result.get("type") != "relation"
            ]
            coder = as_object(each.get("completed_by")).get("id", each.get("completed_by"))
            number = _number(each.get("id")) or len(answers) + 1
            answers.append(Answer(str(coder or len(answers) + 1), number, results, bool(each.get("ground_truth"))))
    config = str(as_object(task.get("project")).get("label_config"))
    parsed = _task(task.get("id"), as_object(task.get("data")) or task, answers, config)
    return parsed._replace(has_draft=bool(task.get("drafts")))


def _minimal(record: _Record, is_in_order: bool) -> StudioTask:
    """A record has the task's data, its id, and then each control's results under that control's name."""
    keys = list(record)
    later = keys[keys.index("id") :] if is_in_order and "id" in keys else keys
    controls = [
        key
        for key, value in record.items()
        if key not in (*_ABOUT, LABELS_KEY) and (objects_in(value) or (key in later and not _is_data(key, value)))
    ]
    results = [result for key in controls for result in _results(key, record[key])]
    answer = Answer(str(record.get("annotator") or 1), _number(record.get("annotation_id")) or 0, results)
    data = {key: value for key, value in record.items() if key not in (*controls, *_ABOUT)}
    # A task that nobody has opened is exported too, with an empty annotation_id.
    is_done = not cells.is_missing(str(record["annotation_id"])) if "annotation_id" in record else bool(results)
    return _task(record.get("id"), data, [answer] if is_done else [], "")


def _is_data(key: str, value: Json) -> bool:
    is_known = names.key(key) in (*_RATES, "duration", "frames", "width", "height") or names.role_named(key) in (
        "path",
        "group",
        "split",
    )
    return is_known or (isinstance(value, str) and ("/" in value or is_clip_name(value)))


def _results(control: str, value: Json) -> Iterator[Region]:
    for each in value if isinstance(value, list) else [value] if value else []:
        region: _Record = each if isinstance(each, dict) else {"choices": [each]}  # a single choice is written bare
        yield Region(control, "videorectangle" if "sequence" in region else next(iter(region), ""), region)


def _task(number: Json, data: _Record, answers: list[Answer], config: str) -> StudioTask:
    tag = match[0] if (match := _VIDEO_TAG.search(config)) else ""
    if not (video := _video(data, tag)):
        raise JaxtdError(f"Label Studio's task {number or 'without an id'} names no video. Remove it from the export.")
    stored = data.get(LABELS_KEY)
    labels = next(records.values_in(stored), None) if isinstance(stored, str) else stored  # a CSV has it as text
    predicted = list(map(str, labels)) if isinstance(labels, list) else []
    return StudioTask(video, data, _rate(data, answers, tag), answers, predicted)


def _rate(data: _Record, answers: list[Answer], tag: str) -> float | None:
    """`tag` is the template's for the video, which only a webhook's payload has."""
    if tag:
        setting = match[1] if (match := _FRAME_RATE.search(tag)) else ""
        return _as_played(data.get(setting[1:]) if setting.startswith("$") else setting) or DEFAULT_RATE
    stated = next(filter(None, (_as_played(value) for key, value in data.items() if names.key(key) in _RATES)), None)
    # A template need not use the task's rate, and a box shows whether it did.
    count = max(_counts(answers), default=None)
    return count.rate if count and not (stated and count.fits(stated)) else stated


def _as_played(setting: Json) -> float | None:
    """Label Studio takes a rate below 1 for the seconds of a frame."""
    return max(rate, 1 / rate) if (rate := _number(setting)) else None


def _counts(answers: list[Answer]) -> Iterator[_Count]:
    for value in (result.value for answer in answers for result in answer.results):
        if (frames := _number(value.get("framesCount"))) and (seconds := _number(value.get("duration"))):
            yield _Count(seconds, frames)


def _number(value: Json) -> float | None:
    number = cells.number(value, None) if isinstance(value, str) and cells.is_number(value) else 0
    return number if 1e-3 <= number < 1e12 else None


def _seconds(time: Json) -> float:
    if not (isinstance(time, str) and 0 <= float(time) < 1e9):
        raise ValueError(f"{time!r} is not a time")
    return float(time)


def _from_zero(frame: Json) -> int:
    """Label Studio's first frame is 1."""
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(frame, str) and 0 <= float(frame) < 1e12 and float(frame).is_integer():
            return max(int(float(frame)) - 1, 0)
    raise ValueError(f"{frame!r} is not a frame's number")


def _video(data: _Record, tag: str) -> str | None:
    """What was played. Only in jaxtd's own tasks does `path` say where that is on this machine."""
    path = data.get("path")
    is_absolute = isinstance(path, str) and os.path.isabs(path) and os.path.exists(path)
    if is_absolute and (LABELS_KEY in data or data.get("video") == local_url(str(path))):
        return str(path)
    played = _VIDEO_KEY.findall(tag)
    for value in map(data.get, (*played, "video", "video_url", *sorted(data, key=lambda key: key == "path"))):
        if isinstance(value, str):
            url = urllib.parse.urlsplit(value)
            is_url = url.netloc or value.startswith("/data/")
            local = urllib.parse.parse_qs(url.query).get("d")  # /data/local-files/?d=PATH
            name = local[0] if local else urllib.parse.unquote(url.path) if is_url else value
            if is_clip_name(name) and files.suffix(name) not in files.IMAGE:
                return name
    return str(path) if is_absolute else None
