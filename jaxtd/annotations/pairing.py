"""Which video each label file is named after."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from jaxtd.annotations.tables.table import CLIP_SUFFIXES
from jaxtd.errors import JaxtdError, some
from jaxtd.media import files, series
from jaxtd.media.beside import without_marks

SUFFIXES = files.LISTS | {".txt", ".lab", ".labels"}
_LABELS = re.compile(
    r"(?<![a-z])(label(s|led|ed)?|annotations?|events?|ground.?truth|gt|targets?|phases?|behaviou?rs?|scores?|"
    r"transcriptions?|bouts?)(?![a-z])",
    re.IGNORECASE,
)
_BREAK = re.compile(r"[-_. ]+")


def is_about_labels(name: str) -> bool:
    """Whether a file's or a folder's name says so."""
    return bool(_LABELS.search(name)) and "predict" not in name.lower()


def beside(label_files: Collection[str], root: str | None) -> dict[str, str]:
    """For files that are given by themselves. Their videos lie in `root`, or else next to them."""
    folders = {root} if root else {os.path.dirname(path) for path in label_files}
    videos = [
        each.path for folder in folders for each in files.visible(folder) if files.suffix(each.name) in files.VIDEO
    ]
    return match(label_files, videos, are_labels=True, strict=False)


def match(label_files: Iterable[str], videos: Iterable[str], are_labels: bool, strict: bool = True) -> dict[str, str]:
    """The video of each label file that has one, as cage1.mp4 is of cage1.csv and cage1_labels.csv.

    Unless the files `are_labels` for certain, what their names add to a video's must say so.
    """
    by_stem = defaultdict(list)
    by_folder = defaultdict(list)
    for video in videos:
        by_stem[_stem(video)].append(video)
        by_folder[os.path.dirname(video)].append(video)
    clips = {video for each in by_folder.values() for video in each}
    video_of = {}
    for path in (each for each in label_files if each not in clips):
        stem = _stem(os.path.splitext(path)[0])
        here = by_folder[os.path.dirname(path)]
        named = next(
            (
                by_stem[part]
                for part, rest in _parts(stem)
                if part in by_stem and (not rest or is_about_labels(rest) or are_labels)
            ),
            [],
        )
        if not named and strict and _LABELS.fullmatch(stem) and len(here) == 1:
            named = here  # mouse1/labels.csv
        is_here = len(named) > 1 and [video for video in here if _stem(video) == _stem(named[0])]
        nearest = is_here or _nearest(path, named)
        if len(nearest) > 1 and strict:
            raise JaxtdError(
                f"{path} could be the labels of {some(nearest)}. Give the videos names of their own, or put each "
                "label file in a folder that is named like its video's."
            )
        if len(nearest) == 1:
            video_of[path] = nearest[0]
    return video_of


def label_in_name(label_file: str, video: str) -> str:
    """As groom in cage1_groom.csv."""
    name, stem = (os.path.splitext(os.path.basename(path))[0] for path in (label_file, video))
    rest = name[len(stem) :].strip("-_. ") if name.casefold().startswith(stem.casefold()) else ""
    return "" if is_about_labels(rest) else rest


def _stem(path: str) -> str:
    name = os.path.basename(path)
    name = os.path.splitext(name)[0] if files.suffix(name) in CLIP_SUFFIXES | series.SUFFIXES else name
    name = without_marks(name)
    return unicodedata.normalize("NFC", name).casefold()


def _parts(stem: str) -> Iterator[tuple[str, str]]:
    """What may be a video's name, longest first, with the rest. cage_1_2 is not of cage_1, but of another video."""
    yield stem, ""
    breaks = list(_BREAK.finditer(stem))
    for gap in reversed(breaks):
        rest = stem[gap.end() :]
        if not re.search(r"(?<![a-z\d])\d", rest):
            yield stem[: gap.start()], rest
    yield from (
        (stem[each.end() :], stem[: each.start()]) for each in breaks if _LABELS.fullmatch(stem[: each.start()])
    )


def _nearest(path: str, videos: list[str]) -> list[str]:
    """Of videos with one name, those whose folders have the most names in common with the label file's."""
    if len(videos) < 2:
        return videos
    folders = set(os.path.dirname(path).split(os.sep))
    shared = [len(folders.intersection(os.path.dirname(video).split(os.sep))) for video in videos]
    most = max(shared)
    return [video for video, count in zip(videos, shared) if count == most]
