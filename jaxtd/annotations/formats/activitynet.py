"""ActivityNet's JSON, which has a list of events inside each video's record."""

from collections.abc import Iterator

from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations
from jaxtd.annotations.tables import records
from jaxtd.annotations.tables.records import Json, as_object, objects_in


def read(file: LabelFile) -> Annotations | None:
    videos = as_object(as_object(file.json).get("database", file.json))
    events = (event for video in videos.values() for event in objects_in(as_object(video).get("annotations")))
    if not any("segment" in event for event in events):
        return None
    # A benchmark keeps the labels of its test videos secret.
    tests = (name for name, video in videos.items() if as_object(video).get("subset") in ("testing", "test"))
    withheld = [name for name in tests if not objects_in(as_object(videos[name]).get("annotations"))]
    file.leave_out("test videos without annotations", withheld)
    return lists.read_table(records.table_of(file.path, _records(videos, set(withheld))), file)


def _records(videos: dict[str, Json], withheld: set[str]) -> Iterator[dict[str, Json]]:
    for name in (name for name in videos if name not in withheld):
        video = as_object(videos[name])
        events = objects_in(video.get("annotations"))
        about = {
            key: each for key, each in video.items() if key not in ("annotations", "duration", "resolution", "url")
        }
        for event in events or [{"label": "", "segment": [None, None]}]:
            segment = event.get("segment")
            if not (isinstance(segment, list) and len(segment) == 2):
                raise ValueError(f"a segment of {name} is not [start, end]")
            others = {key: each for key, each in event.items() if key != "segment"}
            yield {**about, **others, "path": name, "start": segment[0], "end": segment[1]}
