"""Folders whose names give the labels, and with `data.layout` the groups and splits."""

import os
import re
import unicodedata
from collections import Counter, defaultdict

from jaxtd.annotations.table import SPLITS, Annotation, Annotations, Missing, Problem, unused
from jaxtd.annotations.tables import cells, names
from jaxtd.errors import JaxtdError, some
from jaxtd.media import files
from jaxtd.media.images import ImageFiles, ImageFolder
from jaxtd.media.search import Skipped, kind_of_entry, search, search_tracks
from jaxtd.media.timeline import Media, natural

_LEVELS = ("label", "group", "split", "any")


def read(root: str, layout: str | None, of_tracks: bool = False) -> Annotations:
    levels = _levels(layout or "label")
    annotations = Annotations()
    skipped = Skipped()
    top = _subfolders(root, annotations, skipped)
    tops: dict[str, str | None] = {root: None}
    if "split" not in levels and _are_splits(top):
        tops = {folder: split for folder in top if (split := SPLITS.get(os.path.basename(folder).lower()))}
        annotations.notes += unused(root, "folders other than train, val and test", sorted(set(top) - set(tops)))
    below: list[list[str]] = []  # each clip's folders, and its own name
    empty = []
    for above, split in tops.items():
        clips: list[Media] = []
        for folder in top if above == root else _subfolders(above, annotations, skipped):
            inside = list(search_tracks(folder)) if of_tracks else _clips_in(folder, levels, skipped)
            clips += inside
            empty += [] if inside or of_tracks else [folder]
        for media in clips:
            below.append(media.name[len(os.path.join(above, "")) :].split(os.sep))
            _add(media, below[-1], levels, split, annotations)
    annotations.notes += unused(root, "folders without clips", empty)
    not_yet = sorted(filter(cells.is_not_yet_labelled, {row.values[0].name for row in annotations.rows}))
    annotations.notes += unused(root, "clips that have no label yet", not_yet, "If one is a class, rename it.")
    annotations.rows = [row for row in annotations.rows if row.values[0].name not in not_yet]
    _refuse_single_images(annotations.rows, below)
    annotations.notes += skipped.notes()
    if layout is None and _are_named_for_splits({parts[0] for parts in below}):
        if all(len(parts) > 2 for parts in below):
            return read(root, "split/label", of_tracks)
        raise JaxtdError(
            f"The folders in {root} look like splits, but hold no folder for each class. Add those, or give a list of "
            "labels. If they are the classes themselves, give --data.layout label."
        )
    classes = dict.fromkeys(row.values[0].name for row in annotations.rows)
    if same := cells.alike(classes, str.casefold):
        raise JaxtdError(f"{root}: the classes {same} differ only in case. Spell their folders alike, or apart.")
    if layout is None and (doubt := _doubt(below)):
        annotations.notes.append(f"{root}: {doubt} If the folders are read rightly, --data.layout label says so.")
    else:
        annotations.notes += [f"{root}: {doubt}" for doubt in cells.doubts(classes)]
    return annotations


def _levels(layout: str) -> list[str]:
    written = [level.strip().lower() for level in layout.replace("\\", "/").strip("/ ").split("/")]
    levels = ["any" if level in ("any", "*", "_") else names.role_named(level) or level for level in written]
    levels = levels[:-1] if levels[-1] == "path" else levels  # as in group/label/clip
    if not set(levels) <= set(_LEVELS) or levels.count("label") != 1 or levels.count("split") > 1:
        raise JaxtdError(
            f"data.layout is {layout!r}, but takes a word for each level of folders, from {', '.join(_LEVELS)}, with "
            "label once: group/label, for example."
        )
    return levels


def _are_splits(folders: list[str]) -> bool:
    """Whether "train" is there as a split and not a class, as it is beside "bus" and "car"."""
    splits = [SPLITS.get(os.path.basename(folder).lower()) for folder in folders]
    if "train" not in splits:
        return False
    if sum(map(bool, splits)) > 1:
        return True
    train = folders[splits.index("train")]
    first = next(search(train, Skipped(), named=0), None)
    return first is None or os.path.dirname(first.name) != train


def _are_named_for_splits(folders: set[str]) -> bool:
    """As train_set and test_set are."""
    splits = set(map(names.split_named, folders))
    return len(splits) > 1 and None not in splits


def _subfolders(folder: str, annotations: Annotations, skipped: Skipped) -> list[str]:
    entries = sorted(files.visible(folder), key=lambda entry: entry.name)
    for path in (entry.path for entry in entries if not entry.is_dir()):
        if not os.path.exists(path):
            annotations.problems.append(Missing(path, "missing: a link to nothing"))
        elif (kind := kind_of_entry(path)) == "clip":
            annotations.problems.append(Problem(path, "it lies in no class folder, so it has no label"))
        elif kind == "dicom":
            skipped.dicom.append(path)
    return sorted((entry.path for entry in entries if entry.is_dir()), key=natural)


def _clips_in(folder: str, levels: list[str], skipped: Skipped) -> list[Media]:
    above = (os.path.realpath(os.path.dirname(folder)),)
    clips = list(search(folder, skipped, above, named=len(levels) - 1))
    if clips == [ImageFolder(folder)] and files.visible(folder):
        raise _single_images(folder)
    return [] if clips == [ImageFolder(folder)] else clips


def _single_images(folder: str) -> JaxtdError:
    return JaxtdError(
        f"{folder} holds single images. Give each clip's frames a folder of their own, as CLASS/CLIP/1.jpg, or name "
        "them CLASS/CLIP_0001.jpg; if this folder is one clip, give the folder above the classes."
    )


def _refuse_single_images(clips: list[Annotation], below: list[list[str]]) -> None:
    """cat/cat_1.jpg and dog/dog_1.jpg are pictures to classify, not one clip for each class."""
    grouped = all(isinstance(clip.media, ImageFiles) and len(parts) == 2 for clip, parts in zip(clips, below))
    if clips and grouped and len({os.path.dirname(clip.media.name) for clip in clips}) == len(clips):
        raise _single_images(os.path.dirname(clips[0].media.name))


def _add(media: Media, parts: list[str], levels: list[str], split: str | None, annotations: Annotations) -> None:
    if len(parts) < len(levels):
        annotations.problems.append(Problem(media.name, f"it lies above the folders of data.layout {'/'.join(levels)}"))
        return
    # The clip's own name may be the last level, as in SUBJECT/CLASS.mp4.
    clip_name = parts[-1] if isinstance(media, ImageFolder) else os.path.splitext(parts[-1])[0]
    # macOS and Linux spell accents differently.
    named = [(level, unicodedata.normalize("NFC", part)) for level, part in zip(levels, [*parts[:-1], clip_name])]
    name_of = dict(named)
    if "split" in name_of and not (split := names.split_named(name_of["split"])):
        annotations.problems.append(Problem(media.name, f"its folder {name_of['split']} is not train, val or test"))
        return
    group = "/".join(part for level, part in named if level == "group")
    annotations.rows.append(Annotation.of_class(media, name_of["label"], split, group or None))


def _doubt(below: list[list[str]]) -> str | None:
    """What the folders' names may say beyond the classes that are read from the top level."""
    tops = sorted({parts[0] for parts in below}, key=natural)
    read = f"the classes are read from the top folders ({some(tops)})"
    nested = Counter((parts[0], parts[1]) for parts in below if len(parts) > 2)
    tops_of = defaultdict(set)
    for top, second in nested:
        tops_of[second].add(top)
    seconds = sorted(tops_of, key=natural)
    if len(seconds) > 1 and all(map(names.split_named, seconds)):
        return f"{read}, and those in them ({some(seconds)}) are not used. For splits, give --data.layout label/split."
    shared = len(seconds) > 1 and any(len(each) > 1 for each in tops_of.values())
    if shared or (len(seconds) > 1 and nested.total() > max(len(nested), len(below) / 2)):
        return (
            f"{read}, and those in them ({some(seconds)}) are not used. If these are the classes, give --data.layout "
            "group/label; if they are subjects or recordings, label/group."
        )
    stems = {os.path.splitext(parts[-1])[0] for parts in below}
    recurring = 1 < len(stems) <= len(below) / 2 and not re.search(r"\d", "".join(stems))
    if len(tops) > 1 and (recurring or all(map(_is_like_a_group, tops))):
        return f"{read}, which may be subjects. If each clip is named for its class, give --data.layout group/label."
    return None


def _is_like_a_group(name: str) -> bool:
    match = re.fullmatch(r"(\D+)\d+", name)
    return match is not None and (names.role_named(match[1]) == "group" or names.key(match[1]) in ("s", "p", "sub"))
