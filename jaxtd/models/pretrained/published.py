"""Pretrained encoders from safetensors (timm, torchvision, transformers) or Keras's .h5. Nothing is unpickled."""

import re
from collections.abc import Callable

import numpy as np
import safetensors

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import ModelConfig
from jaxtd.errors import JaxtdError, some
from jaxtd.models import encoders
from jaxtd.models.encoders.vgg import VGG16
from jaxtd.models.pretrained import keras_files
from jaxtd.models.pretrained.locating import locate
from jaxtd.models.weights import HostWeights, Shapes, in_encoder

CAFFE = Preprocessing((103.939, 116.779, 123.68), (1.0, 1.0, 1.0), "bgr")
_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "var": "running_var",
}
_NOT_ENCODER = re.compile(r"(fc|head|conv_head|classifier|pre_logits|pooler)\..*|.*num_batches_tracked|.*mask_token")
_WRAPPER = re.compile(r"^(module\.)?(vit\.|dinov2\.)?")


def load(config: ModelConfig, shapes: Shapes) -> tuple[HostWeights, Preprocessing]:
    """The encoder's part of `shapes`, from `config.weights`, and the preprocessing that those weights expect."""
    source = str(config.weights)
    entry = encoders.entry(config.encoder)
    if entry.torch_layer is None:
        raise JaxtdError(f"No published weights fit {config.encoder}. Unset model.weights, or use --init.")
    path, described = locate(source)
    preprocessing = described or entry.preprocessing
    wanted = {name: shape.shape for name, shape in shapes.items() if in_encoder(name)}
    if path.lower().endswith((".h5", ".hdf5")):
        if not entry.reads_keras_vgg:
            raise JaxtdError(f"Keras weights are read for vgg16 only, not {config.encoder}. Use safetensors.")
        tensors = _keras_vgg(path)
        preprocessing = CAFFE
        names = {name: "_".join(name.split("/")[2:4]) + "/" + name.split("/")[4] for name in wanted}
    else:
        tensors = _safetensors(path)
        names = {name: _torch_name(name, entry.torch_layer) for name in wanted}
    fix = f"Do --model.encoder ({config.encoder}) and --model.width ({config.width:g}) match these weights?"
    if missing := [theirs for theirs in names.values() if theirs not in tensors]:
        raise JaxtdError(f"{source} has no tensor {some(missing)}. {fix}")
    if spare := sorted(tensors.keys() - set(names.values())):
        raise JaxtdError(f"{source} has tensors that the encoder has no place for: {some(spare)}. {fix}")
    for name, theirs in names.items():
        if tensors[theirs].shape != wanted[name]:
            raise JaxtdError(
                f"The tensor {theirs} in {source} has shape {tensors[theirs].shape}, but {wanted[name]} is needed "
                f"(kernels as height, width, in, out). {fix}"
            )
    return {name: np.ascontiguousarray(tensors[theirs], np.float32) for name, theirs in names.items()}, preprocessing


def _safetensors(path: str) -> dict[str, np.ndarray]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = {_WRAPPER.sub("", key): key for key in file.keys()}  # noqa: SIM118
            tensors = {
                name: np.asarray(file.get_tensor(key))
                for name, key in names.items()
                if not _NOT_ENCODER.fullmatch(name)
            }
    except (safetensors.SafetensorError, OSError) as error:
        raise JaxtdError(f"{path} is not a readable safetensors file: {error}. Download it again.") from error
    axes = {2: (1, 0), 4: (2, 3, 1, 0)}  # PyTorch's kernels begin with their outputs
    return {name: array.transpose(axes[array.ndim]) if array.ndim in axes else array for name, array in tensors.items()}


def _torch_name(name: str, torch_layer: Callable[[int, str], str]) -> str:
    _, _, block, layer, kind = name.split("/")
    return f"{torch_layer(int(block.removeprefix('block')), layer)}.{_TORCH_NAMES.get(kind, kind)}"


def _keras_vgg(path: str) -> dict[str, np.ndarray]:
    """The convolutions in order, under Keras's names, whatever the file calls them."""
    layers = [layer.arrays for layer in keras_files.read(path).convolutions()]
    names = [f"block{b}_conv{c + 1}" for b, group in enumerate(VGG16, 1) for c in range(len(group))]
    names += [f"convolution {n + 1}" for n in range(len(names), len(layers))]
    return {
        f"{name}/{kind}": array
        for name, arrays in zip(names, layers)
        for kind, array in zip(("kernel", "bias"), arrays)
    }
