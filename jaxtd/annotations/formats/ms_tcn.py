"""MS-TCN's layout, in which most benchmarks of action segmentation are published.

Its folder has features/NAME.npy, groundTruth/NAME.txt with a label on each line, mapping.txt with the classes' order,
and splits/train.split1.bundle and the like, which name the label files.
"""

import os
import re
from collections.abc import Iterator, Sequence

from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import Asked
from jaxtd.annotations.tables import names, text
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, some
from jaxtd.media import files
from jaxtd.media.timeline import natural

BUNDLE = ".bundle"
_FEATURES = "features"
_LABELS = "groundTruth"


def is_one(folder: str) -> bool:
    return all(os.path.isdir(os.path.join(folder, inner)) for inner in (_FEATURES, _LABELS))


def first_split(root: str, notes: list[str]) -> list[str]:
    """Its bundles. There are none if the folder has no splits."""
    folder = os.path.join(root, "splits")
    paths = [entry.path for entry in files.visible(folder)] if os.path.isdir(folder) else []
    bundles = sorted((path for path in paths if path.endswith(BUNDLE) and _split_of(path)), key=natural)
    numbers = {path: "".join(re.findall(r"\d+", os.path.basename(path))) for path in bundles}
    first = min(numbers.values(), key=natural, default="")
    if len(set(numbers.values())) > 1:
        other = os.path.join(folder, f"*{max(numbers.values(), key=natural)}{BUNDLE}")
        notes.append(f"split {first} of {root} is used. For another, give its bundles as the path, as in '{other}'.")
    return [path for path in bundles if numbers[path] == first]


def label_files(root: str, bundles: Sequence[str], data: DataConfig, asked: Asked) -> Iterator[LabelFile]:
    """Those that the `bundles` name, or else all. A lone bundle has no split: it is scored, or trained on."""
    folder = os.path.join(root, _LABELS)
    has_splits = len(set(map(_split_of, bundles))) > 1
    named = [(name, _split_of(bundle) if has_splits else None) for bundle in bundles for name in _lines(bundle)]
    if not bundles:
        named = [(entry.name, None) for entry in files.visible(folder) if entry.is_file()]
        named.sort(key=lambda each: natural(each[0]))
    for name, split in named:
        stem = os.path.basename(name).removesuffix(".txt")
        path = next(filter(os.path.isfile, (os.path.join(folder, stem + end) for end in (".txt", ""))), None)
        if not path:
            raise JaxtdError(
                f"{name} is in {some(bundles)}, but {folder} has no labels for it. Add them, or remove it."
            )
        yield LabelFile(path, data, asked, split, os.path.join(root, _FEATURES, f"{stem}.npy"))


def classes(root: str) -> list[str]:
    path = os.path.join(root, "mapping.txt")
    return [line.split(None, 1)[-1] for line in _lines(path)] if os.path.isfile(path) else []


def _split_of(bundle: str) -> str | None:
    return names.split_named(os.path.basename(bundle))


def _lines(path: str) -> list[str]:
    text.check_bytes(path, os.path.getsize(path))
    return [line for line in map(str.strip, text.read(path, []).split("\n")) if line and line[0] != "#"]
