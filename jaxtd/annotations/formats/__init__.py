"""Label formats. A new one is a file here with a function like `boris.read`, and a line in `FORMATS`."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from jaxtd.annotations import pairing
from jaxtd.annotations.formats import (
    activitynet,
    boris,
    elan,
    label_studio,
    lists,
    npz,
    per_video,
    predicted_events,
    published,
    unread,
    zamba,
)
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations, LabelType, with_notes
from jaxtd.annotations.tables import text
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, counted, some

# Each gives a file's annotations, or None if the file is not of its format. The first that knows the file reads it.
FORMATS: list[Callable[[LabelFile], Annotations | None]] = [
    npz.read,
    elan.read,
    unread.refuse,
    per_video.read_lines,
    activitynet.read,
    label_studio.read,
    boris.read,
    per_video.read_table,
    predicted_events.read,
    zamba.read,
    published.read,
]


def read_files(paths: Mapping[str, str | None], data: DataConfig, label_type: LabelType) -> Annotations:
    """Each file is given with the split of those of its rows that name none."""
    if data.root and not os.path.isdir(data.root):
        raise JaxtdError(f"data.root is {data.root}, which is not a folder.")
    video_of = pairing.beside(paths, data.root)
    return read_each(LabelFile(path, data, label_type, split, video_of.get(path)) for path, split in paths.items())


def read_each(files: Iterable[LabelFile]) -> Annotations:
    annotations, paths, noted = Annotations(), list[str](), defaultdict[str, list[str]](list)
    for file in files:
        try:
            found = next(filter(None, (read(file) for read in FORMATS)), None) or lists.read(file)
        except JaxtdError as error:
            raise with_notes(error, file.notes) from error
        for note in dict.fromkeys(file.notes):  # thousands of files may have the same one
            noted[note.replace(file.path, "") if file.video else note].append(note)
        annotations.extend(found)
        paths.append(file.path)
        text.check_rows(some(paths), len(annotations.rows))
    for first, *others in noted.values():
        annotations.notes.append(
            first + (f" The same goes for {counted(len(others), 'other file')}." if others else "")
        )
    return annotations
