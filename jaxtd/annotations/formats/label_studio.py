"""Label Studio's JSON and JSON-MIN exports, and its webhooks' payloads."""

import urllib.parse
from collections.abc import Iterator

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations
from jaxtd.annotations.tables import records
from jaxtd.annotations.tables.records import Json, as_object, objects_in
from jaxtd.annotations.tables.table import is_clip_name
from jaxtd.errors import some
from jaxtd.media import files

_Record = dict[str, Json]


def read(file: LabelFile) -> Annotations | None:
    # A webhook's payload has one annotation beside its task.
    tasks = [
        as_object(each["task"]) | {"annotations": [each["annotation"]]}
        if {"task", "annotation"} <= each.keys()
        else each
        for each in objects_in(file.json if isinstance(file.json, list) else [file.json])
    ]
    if not any(_regions(t) or any("result" in each for each in objects_in(t.get("annotations"))) for t in tasks):
        return None
    return lists.read_table(records.table_of(file.path, _records(file.path, tasks, file.notes)), file)


def _regions(task: _Record) -> list[_Record]:
    """Those of the JSON-MIN export, which has them under the name of their control."""
    return [each for value in task.values() for each in objects_in(value) if "timelinelabels" in each]


def _records(path: str, tasks: list[_Record], notes: list[str]) -> Iterator[_Record]:
    skipped: dict[str, list[str]] = {}
    for task in tasks:
        video = _video(task)
        done = [each for each in objects_in(task.get("annotations")) if not each.get("was_cancelled")]
        done.sort(key=lambda each: not each.get("ground_truth"))
        if not (done or _regions(task) or task.get("annotation_id")):
            skipped.setdefault("tasks without an annotation are left out", []).append(video)
            continue
        if len(done) > 1:
            skipped.setdefault("of several annotations, only the ground truth or the first is used", []).append(video)
        results = objects_in(done[0].get("result")) if done else [{"value": each} for each in _regions(task)]
        events: list[_Record] = []
        for result in results:
            region = as_object(result.get("value"))
            labels = region.get("timelinelabels") or region.get("choices")
            if not isinstance(labels, list):
                skipped.setdefault(f"results of the type {result.get('type')} are not used", []).append(video)
                continue
            for frames in objects_in(region.get("ranges")) or [{}]:
                span = {f"{end}_frame": _from_zero(frames[end]) for end in ("start", "end") if end in frames}
                events += [{"label": label, **span} for label in labels]
        yield from ({"path": video, **event} for event in events or [{"label": ""}])
    notes += [f"{path}: {remark}: {some(videos)}." for remark, videos in skipped.items()]
    notes.append(f"{path}: Label Studio counts frames at its project's frameRate. Check that this was the videos' own.")


def _video(task: _Record) -> str:
    data = as_object(task.get("data")) or task
    for value in (data.get("video"), data.get("video_url"), *data.values()):
        if isinstance(value, str):
            url = urllib.parse.urlsplit(value)
            local = urllib.parse.parse_qs(url.query).get("d")  # /data/local-files/?d=PATH
            name = (
                local[0]
                if local
                else urllib.parse.unquote(url.path)
                if url.netloc or value.startswith("/data/")
                else value
            )
            if is_clip_name(name) and files.suffix(name) not in files.IMAGE:
                return name
    raise ValueError(f"Label Studio's task {task.get('id')} names no video")


def _from_zero(frame: Json) -> str:
    """Label Studio's first frame is 1."""
    if not (isinstance(frame, str) and frame.isdecimal()):
        raise ValueError(f"{frame!r} is not a frame's number")
    return str(max(int(frame) - 1, 0))
