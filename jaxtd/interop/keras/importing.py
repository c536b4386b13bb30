"""Turning a saved Keras model into a run."""

import dataclasses
import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxtd import __version__
from jaxtd.config import settings
from jaxtd.config.architecture import Preprocessing
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, some
from jaxtd.inference import network
from jaxtd.interop.keras import chain, layers, model, weights_alone
from jaxtd.interop.keras.saved import SavedLayer
from jaxtd.models.pretrained import keras_files
from jaxtd.models.pretrained.keras_files import KerasFile
from jaxtd.models.weights import HostWeights
from jaxtd.runs import checkpoints, fileio
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime import startup

# What a description of the wrong form raises, here or in tracing its layers.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError, RecursionError)
_REGRESSION = re.compile(r"mean_?(squared|absolute)|^(mse|mae|mape|msle)$|huber|log_?cosh", re.IGNORECASE)
_CLASSIFICATION = re.compile("crossentropy|hinge|focal|kl_?d|kullback", re.IGNORECASE)
# What acts only in Keras's training, how to tell, and what stands for it here.
_TRAINING: list[tuple[str, Callable[[SavedLayer], object], str]] = [
    ("dropout", lambda layer: layer.kind in layers.DROPOUTS or _says(layer, "dropout"), "--model.dropout"),
    ("augmentation", lambda layer: layer.kind in layers.AUGMENTATIONS, "--data.augment"),
    ("regularisers and constraints", lambda layer: _says(layer, "_regularizer", "_constraint"), "--optim.weight_decay"),
    ("freezing", lambda layer: layer.frozen and layer.weights, "--model.freeze"),
    ("precision", lambda layer: re.search("float(16|64)", str(layer.config.get("dtype"))), "--train.precision"),
]


@dataclass(frozen=True)
class Request:
    """What the user says of a model, since its file does not."""

    path: str
    architecture: str | None = None  # a file from model.to_json()
    overrides: Mapping[str, object] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] | None = None
    order: str = "rgb"


class Imported(NamedTuple):
    record: Record
    weights: HostWeights
    warnings: list[str]  # what the file says and is not used, and what it does not say


def import_keras(request: Request, run: Run, overwrite: bool = False) -> Imported:
    """The same model may be imported again. With `overwrite` it replaces another import, but never a trained run."""
    earlier = run.record() if run.exists() else None
    if earlier and (run.split() or earlier.members or checkpoints.steps(run.checkpoints) not in ([], [0])):
        raise JaxtdError(f"{run} is a run already. Choose another --workdir.")
    imported = read(request)
    if earlier and checkpoints.steps(run.checkpoints) and not overwrite:
        if _is_stored(imported, run):
            return imported
        raise JaxtdError(f"{run} is a run already, of another import. Choose another --workdir, or add --overwrite.")
    with run.claimed():
        run.write_record(imported.record)
        checkpoints.save(run.checkpoints, checkpoints.Checkpoint(checkpoints.Progress(), imported.weights, {}))
    return imported


def _is_stored(imported: Imported, run: Run) -> bool:
    stored = run.record()
    record = dataclasses.replace(imported.record, versions=stored.versions, command=stored.command)
    if fileio.to_json(record.to_json()) != fileio.to_json(stored.to_json()):
        return False
    return checkpoints.checksum(checkpoints.load(run.checkpoints).weights) == checkpoints.checksum(imported.weights)


def read(request: Request) -> Imported:
    file = keras_files.read(request.path)
    startup.start()
    try:
        return _read(request, _described(file, request) if request.architecture else file)
    except _MALFORMED as error:
        raise JaxtdError(
            f"{request.architecture or request.path} does not describe a model as Keras does ({repr(error)[:200]}). "
            "Save it again."
        ) from error


def _described(file: KerasFile, request: Request) -> KerasFile:
    if file.config is not None:
        raise JaxtdError(f"{request.path} describes its own layers. Leave out --architecture.")
    try:
        with open(str(request.architecture), "rb") as opened:
            config = json.loads(opened.read(keras_files.MAX_CONFIG_BYTES))
    except OSError as error:
        raise JaxtdError(f"Cannot read {request.architecture}: {error.strerror}. Check the path.") from error
    version = keras_files.version_of(config.get("keras_version"))
    return file._replace(config=config, version=version or file.version)


def _read(request: Request, file: KerasFile) -> Imported:
    if file.config is None:
        given = settings.to_config(request.overrides).data.shape if "data.size" in request.overrides else None
        saved = weights_alone.chain(file, given)
        warnings = [weights_alone.ASSUMED]
    else:
        saved = chain.of(file, file.config)
        warnings = _unused(saved)
    converted = model.convert(saved)
    if converted.gives_logits:
        if _REGRESSION.search(file.loss):
            raise JaxtdError(f"The model was trained on numbers, with {file.loss}. Only classifiers are imported.")
        if not (request.classes or _CLASSIFICATION.search(file.loss)):
            raise JaxtdError(
                "The last layer has no softmax or sigmoid, and no loss says whether its outputs are numbers or the "
                "logits of classes. Only classifiers are imported. If it is one, name its classes with --classes."
            )
        warnings.append("The last layer has no softmax or sigmoid, so its outputs are read as logits of classes.")
    elif _REGRESSION.search(file.loss):
        if not request.classes:
            raise JaxtdError(
                f"The model was trained with {file.loss}, so its outputs may be numbers and not classes. Only "
                "classifiers are imported. If it is one, name its classes with --classes."
            )
        warnings.append(f"The model was trained with {file.loss}, but its outputs are read as classes, not as numbers.")
    names = tuple(request.classes or map(str, range(converted.classes)))
    if len(set(names)) != converted.classes or len(names) != converted.classes:
        raise JaxtdError(f"The model has {converted.classes} classes, so --classes needs that many different names.")
    config = _config(request, converted)
    if not converted.input.frames and "data.frames" not in request.overrides:
        warnings.append(
            f"The file does not say how many frames it takes. Unless {config.data.frames}, give --data.frames."
        )
    preprocessing = _preprocessing(request, converted)
    versions = {"jaxtd": __version__}
    record = Record(
        config,
        names,
        preprocessing,
        converted.layout,
        given=settings.stated(config),
        versions=versions,
        command=tuple(sys.argv),
    )
    _check(record, converted.weights)
    return Imported(record, converted.weights, warnings)


def _says(layer: SavedLayer, *endings: str) -> bool:
    return any(value for option, value in layer.config.items() if option.endswith(endings))


def _unused(saved: Sequence[SavedLayer]) -> list[str]:
    uses = [(what, [layer.name for layer in saved if applies(layer)], flag) for what, applies, flag in _TRAINING]
    return [
        f"Not carried over to training here: the {what} of {some(names)}. See {flag}."
        for what, names, flag in uses
        if names
    ]


def _config(request: Request, converted: model.Converted) -> Config:
    frames, height, width, _ = converted.input
    # Keras users resize whole frames, and half precision would not give their probabilities.
    own: dict[str, object] = {"data.resize": "stretch", "data.min_fps": 0, "train.precision": "float32"}
    if frames:
        own["data.frames"] = frames
    if height and width:
        own["data.size"] = (height, width)
    if "data.size" not in {*own, *request.overrides}:
        raise JaxtdError(f"{request.path} does not say how large its frames are. Give --data.size.")
    config = validate(settings.to_config({**own, **converted.settings, **request.overrides}))
    # Maps of other proportions might flatten to the same length, and so seem to fit.
    if (
        height
        and width
        and height * config.data.shape[1] != width * config.data.shape[0]
        and not converted.pools_globally
    ):
        raise JaxtdError(f"The model flattens frames of {height}x{width}, height first. Leave out --data.size.")
    return config


def _preprocessing(request: Request, converted: model.Converted) -> Preprocessing:
    channels = converted.input.channels
    mean = request.mean
    std = request.std or ((1.0,) if converted.scales_pixels else (255.0,))
    if max(len(mean), len(std)) > channels:
        raise JaxtdError("The model takes grey frames, so --mean and --std must be one number each.")
    mean, std = (values * (channels // len(values)) for values in (mean, std))
    return Preprocessing(mean, std, request.order if channels == 3 else "grey")


def _check(record: Record, weights: HostWeights) -> None:
    needed = {name: shape.shape for name, shape in network.weight_shapes(record).items()}
    given = {name: array.shape for name, array in weights.items()}
    if wrong := [
        f"{n} is {given.get(n)}, not {needed.get(n)}" for n in needed | given if given.get(n) != needed.get(n)
    ]:
        size = "x".join(map(str, record.config.data.shape))
        raise JaxtdError(f"The weights do not fit the layers on frames of {size}: {some(wrong, 1)}. Check --data.size.")
    if broken := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise JaxtdError(f"Some weights are not finite ({some(broken)}), so training diverged. Import an earlier file.")
