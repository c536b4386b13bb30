"""Label files, each through the first format that knows it."""

import dataclasses
import functools
import os
import pkgutil
from collections import defaultdict
from collections.abc import Iterable, Mapping

from jaxtd.annotations import formats, pairing
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Annotations, Asked, with_notes
from jaxtd.annotations.tables import text
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, counted

_function_at = functools.cache(pkgutil.resolve_name)


def read_files(paths: Mapping[str, str | None], data: DataConfig, asked: Asked) -> Annotations:
    """Each file is given with the split of those of its rows that name none."""
    if data.root and not os.path.isdir(data.root):
        raise JaxtdError(f"data.root is {data.root}, which is not a folder.")
    video_of = pairing.beside(paths, data.root)
    return read_each(LabelFile(path, data, asked, split, video_of.get(path)) for path, split in paths.items())


def read_each(files: Iterable[LabelFile]) -> Annotations:
    annotations = Annotations()
    earlier: list[LabelFile] = []  # without their content
    noted: dict[str, list[str]] = defaultdict(list)
    for file in files:
        annotations.extend(_read(file))
        for note in dict.fromkeys(file.notes):  # thousands of files may have the same one
            noted[note.replace(file.path, "") if file.video else note].append(note)
        earlier.append(dataclasses.replace(file, notes=[]))
        text.check_rows(
            f"{earlier[0].path}, with the files beside it," if earlier[1:] else file.path, len(annotations.rows)
        )
    if annotations.has_flags and annotations.has_numbers and (asked := _for_numbers(earlier[0].asked)):
        # Some files' measurements were all 0 or 1 by chance, so their other columns were passed over.
        return read_each(dataclasses.replace(file, asked=asked) for file in earlier)
    for first, *others in noted.values():
        annotations.notes.append(
            first + (f" The same goes for {counted(len(others), 'other file')}." if others else "")
        )
    return annotations


def _read(file: LabelFile) -> Annotations:
    try:
        readings = ((each, _function_at(each.place)(file)) for each in formats.FORMATS)
        known, annotations = next(reading for reading in readings if reading[1])
    except JaxtdError as error:
        raise with_notes(error, file.notes) from error
    return dataclasses.replace(annotations, formats=[known.title] if known.title else [])


def _for_numbers(asked: Asked) -> Asked | None:
    """None if the settings have said whether labels are numbers."""
    numeric = tuple(label_type for label_type in asked.label_types if label_type.numbers)
    return asked._replace(label_types=numeric) if numeric and not asked.simplest.numbers else None
