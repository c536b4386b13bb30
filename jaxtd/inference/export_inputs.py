"""What an export takes: the frames, and by name whatever its user must compute from them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxtd.transforms.pixels import is_plain
from jaxtd.transforms.stream import Frames, InputStream, Streams, blank
from jaxtd.transforms.tracks import Tracks


class Input(NamedTuple):
    name: str
    stream: InputStream
    shape: tuple[int, ...]  # for one frame
    is_resized: bool  # inside the export, from frames of any size


def inputs_of(streams: Streams, resizing: bool) -> dict[str, Input]:
    """For each stream. With `resizing`, all plain frames share one input, and so one name."""
    inputs = {}
    for name, frame in as_given(streams, blank(streams)).items():
        is_resized = resizing and is_plain(streams[name])
        inputs[name] = Input(streams[name].name if is_resized else name, streams[name], frame.shape, is_resized)
    return inputs


def as_given(streams: Streams, kept: Frames) -> Frames:
    """Of tracks, an export takes the readings alone."""
    return {
        name: each.readings(kept[name]) if isinstance(each, Tracks) else kept[name] for name, each in streams.items()
    }


def values_of(streams: Streams, kept: Frames, decoded: Callable[[], np.ndarray]) -> Frames:
    """What an ONNX file takes, by its inputs' names."""
    given = as_given(streams, kept)
    inputs = inputs_of(streams, resizing=True)
    return {each.name: decoded() if each.is_resized else given[name] for name, each in inputs.items()}


def for_the_model(
    inputs: Mapping[str, Input], given: Mapping[str, Array], resize: Callable[[Input, Array], Array]
) -> dict[str, Array]:
    """Inside an export: from its inputs by name, each stream."""

    def value(each: Input) -> Array:
        if isinstance(each.stream, Tracks):
            return each.stream.from_readings(given[each.name])
        return resize(each, given[each.name]) if each.is_resized else given[each.name]

    return {name: value(each) for name, each in inputs.items()}
