"""A video and its tracks lie side by side. Either is found from the other by its name."""

import contextlib
import functools
import os
import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from jaxtd.errors import BadClip, some
from jaxtd.media import container, files, keypoints, series
from jaxtd.media.arrays import Array
from jaxtd.media.series import header, kinds, naming, yolo
from jaxtd.media.timeline import natural

DRAWN = "Drawn by jaxtd"  # the comment of such a video
FILTERED = "_filtered"
TRACK_SUFFIXES = series.SUFFIXES | {".npy"}
_SUFFIXES = TRACK_SUFFIXES | files.VIDEO
# What DeepLabCut, SLEAP and Lightning Pose add to a video's name. SLEAP also puts its project's name first.
_MARK = re.compile(
    r"_?DLC_3D.*|(DLC|DeepCut)_.*shuffle.*|_superanimal_.*|^.*\.\d{3}_(?=.*\.analysis$)|"
    r"(\.(mp4|avi|mov))?(\.predictions)?(\.slp)?\.analysis$|_(temporal_norm|pca_(single|multi)view_error)$"
)
_NO_POSES = re.compile(r"shuffle.*_skeleton$|_(temporal_norm|pca_(single|multi)view_error)$")
_TRACKS = "track(s|ed|ing)?|poses?|keypoints|landmarks|predictions|preds|dlc|deeplabcut|sleap|yolo|mediapipe|filtered"
_SENSORS = "imu|acc|accel|accelerometer|sensors?|features"
_ADDED = re.compile(f"[-_. ]({_TRACKS}|(?P<sensor>{_SENSORS}))$")
_OF_TRACKS = re.compile(f"(?i)(.*[^a-z])?({_TRACKS}|{_SENSORS})([^a-z].*)?")
_OF_VIDEOS = re.compile(r"(?i)(raw[-_ ]?)?videos?")
_SIMBA = ("csv/outlier_corrected_movement_location", "csv/input_csv")


class _Folder(NamedTuple):
    """Its files by their recording's name."""

    videos: dict[str, list[str]]
    tracks: dict[str, list[str]]
    folders: list[str]


def without_marks(stem: str) -> str:
    return _MARK.sub("", stem)


def video_of(tracks: str) -> str | None:
    """Never one that jaxtd drew."""
    folder, name = os.path.split(os.path.abspath(tracks))
    above = os.path.dirname(folder)
    places = [folder, *_named(folder, _OF_VIDEOS)]
    if os.path.basename(above) == "csv":  # SimBA's
        places += _named(os.path.dirname(above), _OF_VIDEOS)
    elif _OF_TRACKS.fullmatch(os.path.basename(folder)) or yolo.frame_files(tracks):
        places += [above, *_named(above, _OF_VIDEOS)]
    recordings = _recordings(name)
    videos = (video for place in places for each in recordings for video in _listed(place).videos.get(each, ()))
    return next((video for video in videos if not _is_drawn_by_jaxtd(video)), None)


def tracks_of(video: str) -> str | None:
    """The video need not be there. Filtered tracks are preferred to raw ones, and HDF5 to CSV."""
    folder, name = os.path.split(os.path.abspath(video))
    above = os.path.dirname(folder)
    places = [folder, *_named(folder, _OF_TRACKS)]
    if _OF_VIDEOS.fullmatch(os.path.basename(folder)):
        places += [*_named(above, _OF_TRACKS), *(os.path.join(above, inner) for inner in _SIMBA), above]
    recording = _plain(os.path.splitext(name)[0] if files.suffix(name) in files.VIDEO else name)
    named = [paths for place in places if (paths := _listed(place).tracks.get(recording))]
    # Only YOLO keeps tracks in a folder of this name.
    for place in (folder, above) if _OF_VIDEOS.fullmatch(os.path.basename(folder)) else (folder,):
        of_yolo = _listed(os.path.join(place, "labels")).tracks.get(recording, ())
        named += [[path] for path in of_yolo if yolo.frame_files(path)]
    for is_wanted in (holds_poses, _is_named_for_sensors):
        for paths in named:
            if wanted := sorted(filter(is_wanted, paths), key=_preference):
                if len({_stem(path).removesuffix(FILTERED) for path in wanted}) > 1:
                    rivals = some([os.path.basename(path) for path in wanted], 4)
                    raise BadClip(video, f"its tracks could be {rivals}; keep one of them there, or name that file")
                return wanted[0]
    return None


def holds_poses(path: str) -> bool:
    if is_no_poses(path):
        return False
    if files.suffix(path) in series.HDF5 or yolo.frame_files(path):
        return True
    with contextlib.suppress(BadClip):
        if files.suffix(path) == ".npy":
            array = Array.from_npy(path)
            return array.shape()[-1:] in ((2,), (3,), (4,)) and bool(keypoints.of(array.timeline().channels))
        top = header.read(path)
        is_by_point = "x" in top.names and any(kinds.POINT.fullmatch(kinds.key(name)) for name in top.names)
        return is_by_point or naming.guess(top.names).are_keypoints
    return False


def is_no_poses(path: str) -> bool:
    """Whether a tracker derived it from its poses, as DeepLabCut does the lengths of bones."""
    return bool(_NO_POSES.search(_stem(path)))


def is_trackers_own(path: str) -> bool:
    """Whether a tracker wrote it, so that it holds no labels. SimBA's files may hold both."""
    if is_no_poses(path):
        return True
    with contextlib.suppress(BadClip, OSError):
        if files.suffix(path) not in series.TEXT:
            return False
        files.stamp(path, path)
        with open(path, "rb") as file:  # Most label files are told by a glance.
            if not re.search(rb"(?i)[\W_]x[\W_]", file.read(1 << 16)):
                return False
        top = header.read(path)
        columns = kinds.of(top)
        points = keypoints.columns_of(top.names).values()
        has_others = len(columns.readings) > sum(map(len, points)) or bool(columns.ignored)
        return top.is_trackers or (any("likelihood" in parts for parts in points) and not has_others)
    return False


def is_tracks_of_a_video(path: str) -> bool:
    return is_trackers_own(path) or bool(video_of(path) and (_is_named_for_sensors(path) or holds_poses(path)))


def is_drawn_by_a_tracker(video: str) -> bool:
    """Whether it is a copy of a video beside it, with the keypoints drawn on it."""
    stem = _stem(video)
    return without_marks(stem) != stem and _plain(without_marks(stem)) in _listed(os.path.dirname(video)).videos


def _is_drawn_by_jaxtd(video: str) -> bool:
    with contextlib.suppress(BadClip):
        return _comment(video, files.stamp(video, video)) == DRAWN
    return False


@functools.lru_cache(1 << 14)
def _comment(video: str, stamp: str) -> str | None:
    with container.opened(video) as opened:
        return opened.metadata.get("comment")


def _is_named_for_sensors(path: str) -> bool:
    added = _ADDED.search(_plain(_stem(path)))
    return bool(added and added["sensor"]) or bool(re.fullmatch(_SENSORS, os.path.basename(os.path.dirname(path))))


def _preference(path: str) -> tuple[bool, bool]:
    return not _stem(path).endswith(FILTERED), files.suffix(path) not in series.HDF5


def _stem(path: str) -> str:
    name = os.path.basename(path)
    return os.path.splitext(name)[0] if files.suffix(name) in _SUFFIXES else name


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _recordings(name: str) -> list[str]:
    """The names that the video of these tracks may have."""
    own = _plain(without_marks(_stem(name).removesuffix(FILTERED)))
    return list(dict.fromkeys([own, _ADDED.sub("", own), _plain(_stem(name))]))


def _named(folder: str, pattern: re.Pattern[str]) -> list[str]:
    return [inner for inner in _listed(folder).folders if pattern.fullmatch(os.path.basename(inner))]


def _listed(folder: str) -> _Folder:
    try:
        return _read(folder)
    except (OSError, ValueError):
        return _Folder({}, {}, [])


@files.once_for_a_folder
def _read(folder: str) -> _Folder:
    listed = _Folder(defaultdict(list), defaultdict(list), [])
    entries = sorted(files.visible(folder), key=lambda entry: natural(entry.name))
    tracks, others = yolo.parted([entry.path for entry in entries if not entry.is_dir()])
    listed.folders.extend(entry.path for entry in entries if entry.is_dir())
    for path in others:
        if files.suffix(path) in files.VIDEO:
            listed.videos[_plain(_stem(path))].append(path)
        elif files.suffix(path) in TRACK_SUFFIXES:
            tracks.append(path)
    for path in tracks:
        for recording in _recordings(path):
            listed.tracks[recording].append(path)
    return listed
