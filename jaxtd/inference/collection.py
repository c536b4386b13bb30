"""The answers for a collection of clips from Python, in its order. A clip that cannot be read is an error."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from jaxtd.errors import BadClip
from jaxtd.inference import batches
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress
from jaxtd.transforms.tracks import split_channels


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
    return len(shape) > 1 and np.prod(shape[1:]) >= channels


def rows(network: Network, clips: Sequence[Media]) -> np.ndarray:
    """One for each clip, with NaN where nothing was measured."""
    found = np.zeros((len(clips), len(network.task.names)), np.float32)
    with startup.explaining_failures(), progress("predicting", len(clips)) as update:
        for number, answer in enumerate(batches.results(network, clips) if clips else ()):
            if isinstance(answer, BadClip):
                raise answer
            found[number] = answer.values
            update(number + 1)
    return found


def recordings(network: Network, clips: Sequence[Media]) -> Iterator[Recording]:
    """For a run with an answer for each frame."""
    with startup.explaining_failures(), progress("predicting", len(clips)) as update:
        for done, media in enumerate(clips, 1):
            yield Recording(network.record, media)
            update(done)
