"""Writing a model for use without jaxtd: one ONNX file, or a folder for JAX."""

import contextlib
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import safetensors.numpy

from jaxtd import tasks, transforms
from jaxtd.config import custom, settings
from jaxtd.errors import JaxtdError
from jaxtd.inference import network
from jaxtd.inference.export_inputs import for_the_model, inputs_of
from jaxtd.interop.description import FORMAT, describe, record_of
from jaxtd.models.weights import HostWeights
from jaxtd.runs import fileio
from jaxtd.runs.directory import Run
from jaxtd.runs.outputs import Outputs
from jaxtd.runs.record import Record
from jaxtd.runtime import startup

_WEIGHTS = "model.safetensors"
_DESCRIPTION = "model.json"
_FILES = (_WEIGHTS, "model.jax", _DESCRIPTION)


def export(
    source: str | os.PathLike[str], out: Path, checkpoint: str | None, trust_code: bool, outputs: Outputs
) -> list[Path]:
    """`source` is a run, or an earlier export's folder, whose program JAX promises to read for only six months."""
    run = Run(source)
    is_folder = not run.exists() and (run.path / _DESCRIPTION).exists()
    if is_folder:
        outputs.protect(run.path / name for name in _FILES)
    is_onnx = out.suffix.lower() == ".onnx"
    files = [out] if is_onnx else [out / name for name in _FILES]
    outputs.claim(*files)
    record, weights = _from_folder(run.path, trust_code) if is_folder else _from_run(run, checkpoint, trust_code)
    contents = [_to_onnx(record, weights)] if is_onnx else _to_folder(record, weights)
    outputs.write_together(dict(zip(files, contents)))
    return files


def _described(path: Path) -> Record:
    try:
        return record_of(fileio.read_json(path, FORMAT))
    except (KeyError, TypeError, AttributeError, msgspec.ValidationError) as error:
        raise JaxtdError(f"{path} is damaged ({error!r}). Restore it, or export the run again.") from error


def _from_run(run: Run, checkpoint: str | None, trust_code: bool) -> tuple[Record, HostWeights]:
    record, weights = network.load(run.source, checkpoint, trust_code)
    with contextlib.suppress(JaxtdError):  # After learning from several crops, it takes whichever it is given.
        record = record.with_config(network.with_crop(record.config, run))
    return record, weights


def _from_folder(folder: Path, trust_code: bool) -> tuple[Record, HostWeights]:
    record = _described(folder / _DESCRIPTION)
    custom.check_trusted(record.config, trust_code)
    try:
        weights = safetensors.numpy.load_file(folder / _WEIGHTS)
    except (safetensors.SafetensorError, OSError) as error:
        raise JaxtdError(f"{folder / _WEIGHTS} cannot be read ({error}). Restore it, or export the run.") from error
    startup.start()
    network.check_weights(record, weights, folder)
    return record, weights


def _to_onnx(record: Record, weights: HostWeights) -> bytes:
    startup.turn_off_onnx_telemetry()
    try:
        from jaxtd.interop.onnx.convert import convert
    except ModuleNotFoundError as error:
        raise JaxtdError(
            f"Exporting to ONNX needs {error.name}. Install the onnx extra, in jaxtd's folder: pip install '.[onnx]'."
        ) from error
    metadata = {key: fileio.to_json(value) for key, value in describe(record, resizing=True).items()}
    return convert(record, weights, metadata)


def _to_folder(record: Record, weights: HostWeights) -> list[bytes]:
    """The weights, the program with its weights and normalisation inside, and a description."""
    model = network.whole_model(record, looped=False)
    task = tasks.of(record)
    inputs = inputs_of(transforms.of(record.config), resizing=False)

    def probabilities(*given: jax.Array) -> jax.Array:
        frames = for_the_model(inputs, dict(zip(inputs, given)), lambda _, array: array)
        return task.activate(model.run(weights, frames, jnp.ones(given[0].shape[:2], bool)))

    # Time is free too, so that a clip shorter than data.frames needs no padding.
    changes = any(each.config.model.differences != "none" for each in (record, *record.of_members()))
    first = jax.export.symbolic_shape("batch, changes + 1" if changes or model.extra_frames else "batch, time")
    program = jax.export.export(jax.jit(probabilities), platforms=("cpu", "cuda"))(
        *(jax.ShapeDtypeStruct((*first, *each.shape), each.stream.dtype) for each in inputs.values())
    )
    stored = record.to_json()
    description = describe(record, resizing=False) | {
        "model": settings.to_json(record.config)["model"],
        "preprocessing": stored["preprocessing"],
        "layout": stored["layout"],
    }
    if record.members:
        description["members"] = stored["members"]
    tensors = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    return [
        safetensors.numpy.save(tensors, {"jaxtd_format": str(FORMAT)}),
        bytes(program.serialize()),
        f"{fileio.to_json(description, indent=2)}\n".encode(),
    ]
