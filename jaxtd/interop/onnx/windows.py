"""A Flax module across frames, which sees whole windows, for clips of any length."""

import functools
from typing import cast

import jax
import numpy as np
from jax import Array
from onnx import TensorProto

from jaxtd.interop.onnx.graph import Graph, Size, Value
from jaxtd.interop.onnx.tracing import written
from jaxtd.models.sequence.modules import Windowed


def windowed(module: Windowed, features: Array) -> Array:
    """What `module` gives for clips without padding."""
    clips, time, width = features.shape
    count = cast(Size, jax.export.symbolic_shape("windows", scope=clips.scope)[0])  # type: ignore[attr-defined]
    shape = (count, module.window)
    windows = written(functools.partial(_cut, module.window, width), features, (*shape, width))
    mask = written(functools.partial(_mask, module.window, clips), features, shape)
    outputs = module.of_windows(windows, mask > 0)
    width = outputs.shape[-1]
    return written(functools.partial(_joined, clips, time, width), outputs, (clips, time, width))


def _windows(window: int, graph: Graph, features: Value) -> tuple[Value, Value]:
    """As columns: each window's first frame, and the frames that the clip has from there on."""
    time = graph.add("Gather", graph.add("Shape", features), 1)
    starts = graph.add("Unsqueeze", graph.add("Range", 0, time, window), [1])
    return starts, graph.add("Sub", time, starts)


def _cut(window: int, width: int, graph: Graph, features: Value) -> Value:
    starts, lengths = _windows(window, graph, features)
    places = graph.add("Add", starts, graph.add("Mod", np.arange(window), lengths))
    return graph.add("Reshape", graph.add("Gather", features, places, axis=1), [-1, window, width])


def _mask(window: int, clips: Size, graph: Graph, features: Value) -> Value:
    is_frame = graph.add("Less", np.arange(window), _windows(window, graph, features)[1])
    return graph.add("Tile", graph.add("Cast", is_frame, to=TensorProto.FLOAT), graph.shape([clips, 1]))


def _joined(clips: Size, time: Size, width: int, graph: Graph, outputs: Value) -> Value:
    whole = graph.add("Reshape", outputs, graph.shape([clips, -1, width]))
    return graph.add("Slice", whole, [0], graph.shape([time]), [1])
