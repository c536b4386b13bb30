"""From a path or an array to its frames."""

import itertools
import os
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from jaxtd.errors import BadClip, JaxtdError, is_passing
from jaxtd.media import container, files, images, resize, series, stacks
from jaxtd.media.arrays import Array
from jaxtd.media.series import yolo
from jaxtd.media.timeline import Media
from jaxtd.media.video import Video
from jaxtd.runtime import host
from jaxtd.runtime.terminal import amount, warn

_MAY_HOLD_MANY = stacks.SUFFIXES | {".png", ".avif"}


def media_of(clip: str | os.PathLike[str] | ArrayLike, name: str = "the array") -> Media:
    if not isinstance(clip, str | os.PathLike):
        return Array(name, lambda: clip)
    path = os.fspath(clip)
    suffix = files.suffix(path)
    if suffix == ".npy":
        return Array.from_npy(path)
    if suffix in series.SUFFIXES or suffix in series.UNREAD:
        return series.Series(path)
    if suffix not in files.VIDEO and yolo.frame_files(path):
        return series.Series(path)
    if suffix not in files.VIDEO and os.path.isdir(path):
        return images.ImageFolder(path)
    if suffix not in files.VIDEO and not os.path.exists(path) and (frames := images.named(path)):
        return frames
    return stacks.Stack(path) if suffix in stacks.SUFFIXES else Video(path)


def kind_of(path: str) -> Literal["clip", "image", "dicom", "other"]:
    """What a file is. One with a usual ending for clips counts as a clip unread, so that a bad one gets its reason."""
    suffix = files.suffix(path)
    if suffix in files.VIDEO or suffix in files.SOUND or suffix == ".npy":
        return "clip"
    if suffix in files.IMAGE and suffix not in _MAY_HOLD_MANY:
        return "image"
    try:
        files.stamp(path, path)  # opening a pipe would wait for ever
        if suffix in files.IMAGE:
            with open(path, "rb") as file, images.decoding(path, "it"):
                return "clip" if images.is_stack(images.opened(file, path)) else "image"
        return "dicom" if files.is_dicom(path) else "clip" if _is_video(path) else "other"
    except (BadClip, OSError) as error:
        if is_passing(error):
            raise
        return "image" if suffix in files.IMAGE else "other"


def _is_video(path: str) -> bool:
    with container.opened(path) as opened:  # FFmpeg also opens single pictures
        packets = (packet for packet in opened.demux(tuple(container.tracks(path, opened))) if packet.size)
        tracks = [packet.stream_index for packet in itertools.islice(packets, 64)]
        return len(set(tracks)) < len(tracks)


def read_clip(path: str | os.PathLike[str]) -> np.ndarray:
    """Every frame of a video, a stack or folder of images, or an `.npy`, upright: uint8 `[time, height, width, 3]`.

    Frames of another size than the first are scaled to it.

    Example:
        first_frame = read_clip("a.mp4")[0]
    """
    media = media_of(path)
    timeline = media.timeline()
    if timeline.channels:
        raise JaxtdError(f"{media.name} holds tracks, and no pictures. Give its path to training or to Predictor.")
    if timeline.note:
        warn(f"{media.name}: {timeline.note}")
    for number, frame in enumerate(media.frames(timeline)):
        if number == 0:
            size = frame.nbytes * len(timeline.keys)
            if size > host.memory():
                raise JaxtdError(
                    f"All frames of {media.name} take {amount(size)}, more than the free memory. Training and "
                    "Predictor take the path, and read only the frames they need."
                )
            clip = np.empty((len(timeline.keys), *frame.shape), np.uint8)
        clip[number] = resize.resized(frame, (clip.shape[1], clip.shape[2]), "stretch")
    return clip
