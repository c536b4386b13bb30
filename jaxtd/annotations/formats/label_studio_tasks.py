"""Label Studio's tasks, which are the same whichever way they were exported."""

import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import NamedTuple

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.tables import cells, names, records
from jaxtd.annotations.tables.records import Json, as_object, objects_in
from jaxtd.annotations.tables.table import is_clip_name
from jaxtd.errors import JaxtdError
from jaxtd.media import files

_Record = dict[str, Json]
_ABOUT = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
MODEL_VERSION = "jaxtd"  # of the predictions that `predict` writes
_RATES = ("fps", "framerate", "videofps")
_CSV_HEADER = re.compile("annotation.id.*lead.time|lead.time.*annotation.id", re.IGNORECASE)
_FRAME_RATE = re.compile(r"""framerate\s*=\s*["']([^"']*)""", re.IGNORECASE)


class Result(NamedTuple):
    control: str
    kind: str
    value: _Record

    @property
    def labels(self) -> list[Json]:
        """Empty for a kind that is not read, such as a box, or a copy of a box's labels without frames."""
        if "ranges" in self.value:
            found = self.value.get("timelinelabels") or self.value.get("choices")
        elif "start" in self.value and "text" not in self.value:
            found = self.value.get("labels") or self.value.get("choices")
        else:
            found = None if self.value.keys() & {"sequence", "x"} else self.value.get("choices")
        return found if isinstance(found, list) else []


class Answer(NamedTuple):
    """What Label Studio calls an annotation: one person's work on one task."""

    coder: str
    number: float
    results: list[Result]
    is_ground_truth: bool = False


class StudioTask(NamedTuple):
    video: str
    data: _Record
    rate: float | None  # at which the project counts frames
    answers: list[Answer]


def read(file: LabelFile) -> list[StudioTask]:
    """Empty if the file is not Label Studio's. A `ValueError` says what is wrong with it."""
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
    if any(
        each.get("model_version") == MODEL_VERSION for task in listed for each in objects_in(task.get("predictions"))
    ):
        file.notes.append(f"{file.path} holds jaxtd's predictions, which nobody has checked yet.")
        return [_whole(task | {"annotations": task.get("predictions")}) for task in listed]
    if not listed and _CSV_HEADER.search(file.text[:10_000]):
        table, known = file.tables[0], {names.key(name): name for name in _ABOUT}
        header = [known.get(names.key(name), name) for name in table.header or ()]
        return [_minimal(dict(zip(header, map(_parsed, row))), False) for row in table.rows]
    is_minimal = any({"annotation_id", "lead_time"} <= record.keys() or _has_regions(record) for record in listed)
    return [_minimal(record, True) for record in listed] if is_minimal else []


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
        if not each.get("was_cancelled"):
            results = [
                Result(str(result.get("from_name") or ""), str(result.get("type")), as_object(result.get("value")))
                for result in objects_in(each.get("result"))
                if result.get("type") != "relation"
            ]
            coder = as_object(each.get("completed_by")).get("id", each.get("completed_by"))
            number = _number(each.get("id")) or len(answers) + 1
            answers.append(Answer(str(coder or len(answers) + 1), number, results, bool(each.get("ground_truth"))))
    config = str(as_object(task.get("project")).get("label_config"))
    return _task(task.get("id"), as_object(task.get("data")) or task, answers, config)


def _minimal(record: _Record, is_in_order: bool) -> StudioTask:
    """A record has the task's data, its id, and then each control's results under that control's name."""
    keys = list(record)
    later = keys[keys.index("id") :] if is_in_order and "id" in keys else keys
    controls = [
        key
        for key, value in record.items()
        if key not in _ABOUT and (objects_in(value) or (key in later and not _is_data(key, value)))
    ]
    results = [result for key in controls for result in _results(key, record[key])]
    answer = Answer(str(record.get("annotator") or 1), _number(record.get("annotation_id")) or 0, results)
    data = {key: value for key, value in record.items() if key not in (*controls, *_ABOUT)}
    return _task(record.get("id"), data, [answer] if results or record.get("annotation_id") else [], "")


def _is_data(key: str, value: Json) -> bool:
    is_known = names.key(key) in (*_RATES, "duration", "frames", "width", "height") or names.role_named(key) in (
        "path",
        "group",
        "split",
    )
    return is_known or (isinstance(value, str) and ("/" in value or is_clip_name(value)))


def _results(control: str, value: Json) -> Iterator[Result]:
    for each in value if isinstance(value, list) else [value] if value else []:
        region: _Record = each if isinstance(each, dict) else {"choices": [each]}  # a single choice is written bare
        yield Result(control, "videorectangle" if "sequence" in region else next(iter(region), ""), region)


def _task(number: Json, data: _Record, answers: list[Answer], config: str) -> StudioTask:
    setting = found[1] if (found := _FRAME_RATE.search(config)) else ""
    rates = [
        data.get(setting[1:]) if setting.startswith("$") else setting,
        "24" if "<Video" in config and not found else None,
        *(value for key, value in data.items() if names.key(key) in _RATES),
    ]
    rate = next(filter(None, map(_number, rates)), None) or next(_counted_rates(answers), None)
    if not (video := _video(data)):
        raise JaxtdError(f"Label Studio's task {number or 'without an id'} names no video. Remove it from the export.")
    return StudioTask(video, data, rate, answers)


def _counted_rates(answers: list[Answer]) -> Iterator[float]:
    """A box says how many frames the player counted in the video's duration, to within one."""
    for value in (result.value for answer in answers for result in answer.results):
        if (frames := _number(value.get("framesCount"))) and (seconds := _number(value.get("duration"))):
            whole = round(frames / seconds)
            yield whole if whole and abs(whole * seconds - frames) <= 1 else frames / seconds


def _number(value: Json) -> float | None:
    number = cells.number(value, None) if isinstance(value, str) and cells.is_number(value) else 0
    return number if 1e-3 <= number < 1e12 else None


def _video(data: _Record) -> str | None:
    if isinstance(path := data.get("path"), str) and os.path.isabs(path) and os.path.exists(path):
        return path
    for value in (data.get("video"), data.get("video_url"), *data.values()):
        if isinstance(value, str):
            url = urllib.parse.urlsplit(value)
            is_url = url.netloc or value.startswith("/data/")
            local = urllib.parse.parse_qs(url.query).get("d")  # /data/local-files/?d=PATH
            name = local[0] if local else urllib.parse.unquote(url.path) if is_url else value
            if is_clip_name(name) and files.suffix(name) not in files.IMAGE:
                return name
    return None
