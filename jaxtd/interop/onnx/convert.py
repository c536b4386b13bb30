"""A run's model and weights as a checked ONNX model."""

import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
from flax.linen.module import InterceptorContext
from jax import Array
from jax.core import ShapedArray

from jaxtd import __version__, tasks
from jaxtd.errors import JaxtdError
from jaxtd.inference import network
from jaxtd.interop.description import resizes_frames
from jaxtd.interop.onnx import cells, resize, tracing
from jaxtd.interop.onnx.graph import OPSET
from jaxtd.interop.onnx.operations import Unsupported
from jaxtd.models.readout import Readout
from jaxtd.models.sequence.recurrent import Recurrent
from jaxtd.models.time_distributed import TimeDistributed
from jaxtd.models.weights import HostWeights
from jaxtd.runs.record import Record

INPUT, OUTPUTS = "frames", ("prediction", "logits")
TOLERANCE = 1e-3  # of the largest output, or of 1. Rounding gives about a thousandth of this
MOST_BYTES = 2_000_000_000  # protobuf's limit is 2 GiB
_FOLDER = "Export to a folder instead, for JAX."


def convert(record: Record, weights: HostWeights, metadata: Mapping[str, str]) -> bytes:
    if sum(array.nbytes for array in weights.values()) > MOST_BYTES:
        raise JaxtdError(f"The weights take over 2 GB, which is more than an ONNX file holds. {_FOLDER}")
    model, task, config = network.model_of(record), tasks.of(record), record.config

    def outputs(weights: HostWeights, frames: Array) -> tuple[Array, Array]:
        logits = model.run(weights, frames, jnp.ones(frames.shape[:2], bool))
        return task.activate(logits), logits

    def in_onnx(frames: Array) -> tuple[Array, Array]:
        if resizes:
            write = functools.partial(resize.resized, config.data)
            frames = tracing.written(write, frames, (*frames.shape[:2], *transform.shape))
        with nn.intercept_methods(onnx_form):
            return outputs(weights, frames)

    transform, extra, resizes = model.transform, model.transform.extra_frames, resizes_frames(record)
    batch, steps, height, width = jax.export.symbolic_shape("batch, steps, height, width")
    frames = ShapedArray((batch, steps + extra, *((height, width, 3) if resizes else transform.shape)), transform.dtype)
    try:
        graph = tracing.graph_of("jaxtd", in_onnx, {INPUT: frames}, OUTPUTS)
    except Unsupported as error:
        raise JaxtdError(
            f"model.encoder {config.model.encoder} with task.kind {config.task.kind} has no ONNX form, since it "
            f"uses {error}. {_FOLDER}"
        ) from error
    for value in (*graph.input, *graph.output):
        if (axis := value.type.tensor_type.shape.dim[1]).dim_param:
            axis.dim_param = "time"
    converted = simplified(graph)
    onnx.helper.set_model_props(converted, dict(metadata))
    content = converted.SerializeToString()
    onnx.checker.check_model(content)
    rows, columns = config.data.shape
    clips = np.random.default_rng(0).integers(0, 256, (2, extra + 3, 2 * rows + 3, 3 * columns - 1, 3), np.uint8)
    clips[1] //= np.arange(1, extra + 4, dtype=np.uint8)[:, None, None, None]  # noise alone looks all the same
    seen = np.array([transform.crop(np.array(list(map(transform.start_clip(), clip)))) for clip in clips])
    with jax.default_matmul_precision("highest"):
        _check(content, clips if resizes else seen, jax.jit(outputs)(weights, seen))
    return content


def onnx_form(
    call: Callable[..., object], inputs: tuple[Array, ...], options: dict[str, object], context: InterceptorContext
) -> object:
    module = context.module if context.method_name == "__call__" else None
    if isinstance(module, Recurrent):
        return cells.recurrent(module, inputs[0])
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


def _check(content: bytes, clips: np.ndarray, expected: Sequence[Array]) -> None:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for found, wanted in zip(session.run(None, {INPUT: clips}), map(np.asarray, expected)):
        if not np.isfinite(wanted).all():
            raise JaxtdError("The run's model gives NaN or infinity. Try --checkpoint best, or train it again.")
        difference = np.abs(found - wanted).max()
        if not difference <= TOLERANCE * max(1, np.abs(wanted).max()):
            raise JaxtdError(
                f"ONNX Runtime {onnxruntime.__version__} and jaxtd differ by {difference:.2g} on this model, so "
                f"nothing was written. {_FOLDER}"
            )
