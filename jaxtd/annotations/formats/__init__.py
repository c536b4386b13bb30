"""Label formats. A new one is a file here with a function like `boris.read`, and a line in `FORMATS`."""

import os
from collections.abc import Callable, Mapping

from jaxtd.annotations.formats import activitynet, boris, label_studio, lists, npz, predicted_events, published, zamba
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations, LabelType
from jaxtd.annotations.tables import text
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, some

# Each gives a file's annotations, or None if the file is not of its format. The first that knows the file reads it.
FORMATS: list[Callable[[LabelFile], Annotations | None]] = [
    npz.read,
    activitynet.read,
    label_studio.read,
    boris.read,
    predicted_events.read,
    zamba.read,
    published.read,
]


def read_files(paths: Mapping[str, str | None], data: DataConfig, label_type: LabelType) -> Annotations:
    """Each file is given with the split of those of its rows that name none."""
    if data.root and not os.path.isdir(data.root):
        raise JaxtdError(f"data.root is {data.root}, which is not a folder.")
    annotations = Annotations()
    for path, split in paths.items():
        file = LabelFile(path, data, label_type, split)
        try:
            found = next(filter(None, (read(file) for read in FORMATS)), None) or lists.read(file)
        except JaxtdError as error:  # an ignored column or a guessed encoding is often the cause
            raise JaxtdError(" Also, ".join([str(error), *file.notes])) from error
        annotations.notes += file.notes
        annotations.extend(found)
        text.check_rows(some(list(paths)), len(annotations.rows))
    return annotations
