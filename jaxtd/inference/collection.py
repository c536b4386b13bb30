"""The answers for a collection of clips from Python, in its order. A clip that cannot be read is an error."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.inference import batches, timelines
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.keypoints import split_channels
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress

T = TypeVar("T")


def is_one(clips: object, record: Record) -> bool:
    """Whether it holds clips. A list may also hold the frames of one."""
    if not isinstance(clips, list | tuple) and getattr(clips, "ndim", 0) == 0:
        return False
    first = next(iter(clips), "")  # type: ignore[call-overload]
    if isinstance(first, str | os.PathLike):
        return not hasattr(clips, "columns")  # A data frame of readings gives the names of its columns.
    shape = np.shape(first)
    if not record.config.data.tracks:
        return len(shape) == 4 or (len(shape) == 3 and shape[-1] > 4)
    channels = len(split_channels(record.config.data.channels))
    if isinstance(clips, list | tuple):
        return len(shape) > 1 and math.prod(shape[1:]) >= channels
    return len(shape) > 1 and math.prod(shape[1:]) == channels  # One array may as well be a video.


def rows(network: Network, clips: Sequence[Media]) -> np.ndarray:
    """One for each clip, with NaN where nothing was measured."""
    answers = np.zeros((len(clips), len(network.task.names)), np.float32)
    with startup.explaining_failures(), progress("predicting", len(clips)) as update:
        for number, answer in enumerate(batches.results(network, clips) if clips else ()):
            answers[number] = _readable(answer).values
            update(number + 1)
    return answers


def recordings(network: Network, clips: Sequence[Media], with_events: bool = False) -> Iterator[Recording]:
    """For a run with an answer for each frame. `with_events` saves time where those will be asked for."""
    opened = batches.recordings(network, clips) if clips else iter(())
    with startup.explaining_failures(), progress("predicting", len(clips)) as update:
        for start in range(0, len(clips), batches.AT_ONCE):
            part = list(map(_readable, itertools.islice(opened, batches.AT_ONCE)))
            if with_events and (short := [each for each in part if each.kept_rows is not None]):
                timelines.decode_together(network, short)
            for done in range(start + 1, start + len(part) + 1):
                yield part.pop(0)  # A long one's answers are let go once they have been used.
                update(done)


def _readable(result: T | BadClip) -> T:
    if isinstance(result, BadClip):
        raise result
    return result
