"""Videos that each have a label file of their own: beside them, in a folder of labels, or in a tool's project."""

import contextlib
import dataclasses
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxtd.annotations import pairing
from jaxtd.annotations.formats import ms_tcn, reading
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import SPLITS, Annotations, Asked, unused
from jaxtd.annotations.tables import columns, text
from jaxtd.config.schema import DataConfig
from jaxtd.errors import BadClip, JaxtdError, some
from jaxtd.media import files, search, series
from jaxtd.media.beside import is_trackers_own, is_tracks_of_a_video, tracks_of, video_of
from jaxtd.media.opening import kind_of

# By the file that marks a project, the folder of its videos: DeepEthogram's, and SimBA's.
_PROJECTS = {"project_config.yaml": "DATA", "project_config.ini": "videos", "project_folder": "project_folder/videos"}
_LONGEST_CAPTION = 4096  # bytes


def project_of(path: str) -> str:
    """A project's folder, if `path` is the file that marks it."""
    return os.path.dirname(path) if os.path.basename(path) in _PROJECTS and os.path.isfile(path) else path


def videos_at(path: str, of_tracks: bool) -> list[str]:
    """The clips in a folder, or those that a pattern or a path names."""
    if not os.path.isdir(path):
        named = [path] if os.path.exists(path) else sorted(glob.glob(path))
        if of_tracks:  # a single table is taken for a list
            tracks = [each for each in named if files.suffix(each) in {".npy", *series.HDF5} or each != path]
            return search.without_unfiltered(tracks)
        return [each for each in named if files.suffix(each) not in pairing.SUFFIXES and kind_of(each) == "clip"]
    if of_tracks:
        paths = [media.name for media in search.search_tracks(path)]
        paths = [each for each in paths if not _lies_among_labels(each, path)]
        return list(dict.fromkeys(map(_video_for, paths)))
    inside = (os.path.join(path, name) for mark, name in _PROJECTS.items() if os.path.exists(os.path.join(path, mark)))
    return [media.name for media in search.search(next(filter(os.path.isdir, inside), path), search.Skipped())]


def _lies_among_labels(tracks: str, root: str) -> bool:
    """YOLO gives that name to the folder of its poses."""
    return pairing.is_about_labels(os.path.relpath(os.path.dirname(tracks), root)) and os.path.exists(tracks)


def _video_for(tracks: str) -> str:
    """Labels are made on the video, so it stands for all files of its tracks."""
    with contextlib.suppress(BadClip):
        if not ((video := video_of(tracks)) and tracks_of(video)):
            return tracks
    return video or tracks


def read_named(path: str, videos: Sequence[str], data: DataConfig, asked: Asked) -> Annotations:
    """With the files of `data.labels`."""
    where = str(data.labels)
    candidates = list(_under(where)) if os.path.isdir(where) else sorted(glob.glob(where)) or [where]
    candidates = [each for each in candidates if os.path.isfile(each) and files.suffix(each) not in files.VIDEO]
    candidates = [each for each in candidates if not is_trackers_own(each)]
    if data.tracks and (elsewhere := sorted(set(videos) - set(candidates))):  # both may be tables
        videos = elsewhere
    if not candidates:
        raise JaxtdError(f"data.labels is {where}, but there are no label files there. Check the path.")
    pairs = pairing.match(candidates, videos, are_labels=True)
    if os.path.isdir(where):  # a video's folder may hold its tracks and predictions too
        certain = pairing.match(candidates, videos, are_labels=False)
        labelled = set(certain.values())
        pairs = {file: video for file, video in pairs.items() if file in certain or video not in labelled}
    if not pairs and os.path.isdir(path):  # they may name their videos themselves
        with contextlib.suppress(JaxtdError):
            return reading.read_files(dict.fromkeys(candidates), dataclasses.replace(data, root=path), asked)
    if not pairs:
        raise JaxtdError(
            f"None of the label files ({some(candidates)}) is named after one of the videos ({some(videos)}). The "
            "labels of cage1.mp4 are in cage1.csv or cage1_labels.csv, for example. Give a list of several videos as "
            "data.path."
        )
    annotations = read(path, pairs, videos, data, asked)
    others = (each for each in candidates if each not in pairs)
    annotations.notes += unused(where, "files that are no video's labels", others)
    return annotations


def read_beside(path: str, data: DataConfig, asked: Asked) -> Annotations | None:
    """For a video, or a pattern of videos."""
    videos = videos_at(path, data.tracks)
    return read(path, pairs, videos, data, asked) if (pairs := beside(videos)) else None


def read_without_videos(path: str, data: DataConfig, asked: Asked) -> Annotations:
    """A label file, or a folder of them. Each stands for a video of its own name."""
    if not os.path.isdir(path):
        file = LabelFile(path, data, asked, None, os.path.abspath(os.sep + "the recording.mp4"))
        is_list = any("path" in columns.assign(table, None, [], []) for table in file.tables if table.header)
        return Annotations() if is_list else reading.read_each([file])
    paths = (each for each in _under(path) if not is_trackers_own(each))
    named = (LabelFile(each, data, asked, None, f"{os.path.splitext(each)[0]}.mp4") for each in paths)
    return reading.read_each(named)


def beside(videos: Sequence[str]) -> dict[str, str]:
    listed = [each.path for folder in set(map(os.path.dirname, videos)) for each in files.visible(folder)]
    pairs = _only_labels(pairing.match(sorted(filter(_may_be_labels, listed)), videos, are_labels=False))
    # labels.csv is one video's only if no other lies there.
    is_alone = sum(files.suffix(path) in files.VIDEO for path in listed) == len(videos)
    return {file: video for file, video in pairs.items() if is_alone or pairing.match([file], [video], False, False)}


def in_folder(root: str, of_tracks: bool) -> tuple[dict[str, str], list[str]]:
    """The label files next to their videos or in a folder that is named for labels, and all the videos."""
    if not (candidates := list(filter(_may_be_labels, _under(root)))):
        return {}, []
    videos = videos_at(root, of_tracks)
    folders = set(map(os.path.dirname, videos))
    placed = [
        path
        for path in candidates
        if os.path.dirname(path) in folders or pairing.is_about_labels(os.path.relpath(os.path.dirname(path), root))
    ]
    return _only_labels(pairing.match(placed, videos, are_labels=False)), videos


def read(path: str, pairs: Mapping[str, str], videos: Sequence[str], data: DataConfig, asked: Asked) -> Annotations:
    """`pairs` gives each label file's video."""
    top = path if os.path.isdir(path) else os.path.commonpath([os.path.dirname(video) for video in videos])

    def split_of(video: str) -> str | None:
        folders = os.path.relpath(os.path.dirname(video), top).lower().split(os.sep)
        return next((SPLITS[name] for name in folders if name in SPLITS), None)

    annotations = reading.read_each(
        LabelFile(file, data, asked, split_of(video), video) for file, video in pairs.items()
    )
    labelled = {*pairs.values(), *(row.media.name for row in annotations.rows)}
    annotations.notes += unused(
        path, "videos without a label file", (video for video in videos if video not in labelled)
    )
    return annotations


def read_ms_tcn(path: str, data: DataConfig, asked: Asked) -> Annotations | None:
    """For its folder, one of its bundles, or a pattern of those."""
    notes: list[str] = []
    bundles = sorted(glob.glob(path)) if path.endswith(ms_tcn.BUNDLE) and not os.path.exists(path) else [path]
    root = os.path.dirname(os.path.dirname(path)) if path.endswith(ms_tcn.BUNDLE) else path
    if not (bundles and ms_tcn.is_one(root)):
        return None
    bundles = ms_tcn.first_split(root, notes) if root == path else bundles
    annotations = reading.read_each(ms_tcn.label_files(root, bundles, data, asked))
    annotations.classes = ms_tcn.classes(root) or annotations.classes
    annotations.notes += notes
    return annotations


def _under(folder: str) -> Iterator[str]:
    for entry in sorted(files.visible(folder), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False) or (entry.is_dir() and not _leads_back(entry.path)):
            yield from _under(entry.path)
        elif files.suffix(entry.name) in pairing.SUFFIXES and not entry.name.startswith("~$"):  # Excel's lock
            yield entry.path


def _leads_back(link: str) -> bool:
    return any(os.path.samefile(link, each) for each in Path(link).parents)


def _may_be_labels(path: str) -> bool:
    """Cameras and download tools leave JSON beside their videos."""
    kind = files.suffix(path)
    name = os.path.join(*path.split(os.sep)[-2:])
    return kind in pairing.SUFFIXES and (kind != ".json" or pairing.is_about_labels(name)) and not is_trackers_own(path)


def _without_tracks(pairs: Mapping[str, str]) -> dict[str, str]:
    """A video's only file may have labels among its poses, as SimBA's do, or places that are to be predicted."""
    counts = Counter(pairs.values())
    tracks = {path for path, video in pairs.items() if counts[video] > 1 and is_tracks_of_a_video(path)}
    labelled = {video for path, video in pairs.items() if path not in tracks}
    return {path: video for path, video in pairs.items() if path not in tracks or video not in labelled}


def _only_labels(pairs: Mapping[str, str]) -> dict[str, str]:
    """Without captions and tracks. Labels in time have numbers, or lines that repeat. A few files show which."""

    def is_prose(path: str) -> bool:
        lines = text.read(path, []).strip().split("\n") if os.path.getsize(path) < _LONGEST_CAPTION else ["", ""]
        return len(set(lines)) == len(lines) and not any(re.search(r"^\W*\d|\d\W+\d|^start", each) for each in lines)

    pairs = _without_tracks(pairs)
    texts = [path for path in pairs if files.suffix(path) == ".txt"]
    sample = texts[:: len(texts) // 5 + 1]
    are_captions = 2 * sum(map(is_prose, sample)) > len(sample)
    return {path: video for path, video in pairs.items() if not (are_captions and files.suffix(path) == ".txt")}
