"""A run's model and weights as a checked ONNX model."""

import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
from flax.linen.module import InterceptorContext
from jax import Array
from jax.core import ShapedArray

from jaxtd import __version__, tasks, transforms
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError
from jaxtd.inference import network
from jaxtd.inference.export_inputs import Input, for_the_model, inputs_of, values_of
from jaxtd.interop.onnx import cells, resize, tracing, windows
from jaxtd.interop.onnx.graph import OPSET, Graph, Size, Value
from jaxtd.interop.onnx.operations import Unsupported
from jaxtd.models.model import Inputs
from jaxtd.models.readout import Readout
from jaxtd.models.sequence.modules import Windowed
from jaxtd.models.sequence.recurrent import Recurrent
from jaxtd.models.time_distributed import TimeDistributed
from jaxtd.models.weights import HostWeights
from jaxtd.runs.record import Record
from jaxtd.transforms import stream
from jaxtd.transforms.decoding import Keeper

OUTPUTS = ("prediction", "logits")
TOLERANCE = 1e-3  # of the largest output, or of 1. Rounding gives about a thousandth of this
MOST_BYTES = 2_000_000_000  # protobuf's limit is 2 GiB
_FOLDER = "Export to a folder instead, for JAX."


def convert(record: Record, weights: HostWeights, metadata: Mapping[str, str]) -> bytes:
    if sum(array.nbytes for array in weights.values()) > MOST_BYTES:
        raise JaxtdError(f"The weights take over 2 GB, which is more than an ONNX file holds. {_FOLDER}")
    model = network.whole_model(record, looped=False)
    task = tasks.of(record)
    config = record.config
    streams = transforms.of(config)
    inputs = inputs_of(streams, resizing=True)
    batch, steps, height, width = jax.export.symbolic_shape("batch, steps, height, width")
    first = cast("tuple[Size, Size]", (batch, steps + model.extra_frames))
    kinds = {
        e.name: ShapedArray((*first, *((height, width, 3) if e.is_resized else e.shape)), e.stream.dtype)
        for e in inputs.values()
    }

    def outputs(weights: HostWeights, frames: Inputs) -> tuple[Array, Array]:
        logits = model.run(weights, frames, jnp.ones(jax.tree.leaves(frames)[0].shape[:2], bool))
        return task.activate(logits), logits

    def resized(each: Input, frames: Array) -> Array:
        write = functools.partial(_cropped_and_resized, each.stream.config.data)
        return tracing.written(write, frames, (*first, *each.shape))

    def in_onnx(*given: Array) -> tuple[Array, Array]:
        with nn.intercept_methods(onnx_form):
            return outputs(weights, for_the_model(inputs, dict(zip(kinds, given)), resized))

    try:
        graph = tracing.graph_of("jaxtd", in_onnx, kinds, OUTPUTS)
    except Unsupported as error:
        raise JaxtdError(
            f"model.encoder {config.model.encoder} with model.cell {config.model.cell} and task.kind "
            f"{config.task.kind} has no ONNX form, since it uses {error}. {_FOLDER}"
        ) from error
    for value in (*graph.input, *graph.output):
        if (axis := value.type.tensor_type.shape.dim[1]).dim_param:
            axis.dim_param = "time"
    converted = simplified(graph)
    onnx.helper.set_model_props(converted, dict(metadata))
    content = converted.SerializeToString()
    onnx.checker.check_model(content)
    clips, inside = _trial_clips(config.data, inputs, model.extra_frames + 3)
    seen = stream.joined(_as_batch(streams, clip) for clip in inside)
    given = values_of(streams, seen, lambda: clips)
    with jax.default_matmul_precision("highest"):
        _check(content, given, jax.jit(outputs)(weights, seen))
    return content


def _cropped_and_resized(data: DataConfig, graph: Graph, frames: Value) -> Value:
    if data.crop:
        x, y, width, height = data.crop
        # Gather fails on frames that are too small, where Slice would quietly take less.
        frames = graph.add(
            "Gather", graph.add("Gather", frames, np.arange(y, y + height), axis=2), np.arange(x, x + width), axis=3
        )
    return resize.resized(data, graph, frames)


def _as_batch(streams: stream.Streams, clip: np.ndarray) -> stream.Frames:
    frames = stream.cropped(streams, stream.joined(kept.frames for kept in map(Keeper(streams), clip)))
    return {name: own[None] for name, own in frames.items()}


def _trial_clips(data: DataConfig, inputs: Mapping[str, Input], time: int) -> tuple[np.ndarray, np.ndarray]:
    """Two random clips as they are decoded, and what of them lies inside data.crop."""
    rng = np.random.default_rng(0)
    if data.tracks:
        readings = rng.uniform(0, 2, (2, time, *inputs["frames"].shape)).astype(np.float32)
        readings[0, 1, 0] = np.nan
        return readings, readings
    rows, columns = data.shape
    x, y, width, height = data.crop or (0, 0, 0, 0)
    sides = (y + height + 2, x + width + 1) if data.crop else (2 * rows + 3, 3 * columns - 1)
    clips = rng.integers(0, 256, (2, time, *sides, 3), np.uint8)
    clips[1] //= np.arange(1, time + 1, dtype=np.uint8)[:, None, None, None]  # noise alone looks all the same
    return clips, clips[:, :, y : y + height, x : x + width] if data.crop else clips


def onnx_form(
    call: Callable[..., object], inputs: tuple[Array, ...], options: dict[str, object], context: InterceptorContext
) -> object:
    module = context.module if context.method_name == "__call__" else None
    if isinstance(module, Recurrent):
        return cells.recurrent(module, inputs[0])
    if isinstance(module, Windowed):
        return windows.windowed(module, inputs[0])
    if isinstance(module, Readout):
        return module.unpadded(inputs[0])
    if isinstance(module, TimeDistributed):  # all frames as one batch
        maps = module.module(*(array.reshape(-1, *array.shape[2:]) for array in inputs))
        return maps.reshape(*inputs[0].shape[:2], *maps.shape[1:])
    return call(*inputs, **options)


def simplified(graph: onnx.GraphProto) -> onnx.ModelProto:
    """Transposes cancel, and biases and batch norm fold into convolutions. The basic level keeps to standard ONNX."""
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="jaxtd", producer_version=__version__
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "model.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    del model.opset_import[:]  # it lists all of its own domains
    model.opset_import.extend(opsets)
    return model


def _check(content: bytes, inputs: Mapping[str, np.ndarray], expected: Sequence[Array]) -> None:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for given, wanted in zip(session.run(None, dict(inputs)), map(np.asarray, expected)):
        if not np.isfinite(wanted).all():
            raise JaxtdError("The run's model gives NaN or infinity. Try --checkpoint best, or train it again.")
        difference = np.abs(given - wanted).max()
        if not difference <= TOLERANCE * max(1, np.abs(wanted).max()):
            raise JaxtdError(
                f"ONNX Runtime {onnxruntime.__version__} and jaxtd differ by {difference:.2g} on this model, so "
                f"nothing was written. {_FOLDER}"
            )
