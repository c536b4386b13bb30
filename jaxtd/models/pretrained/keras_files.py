"""Reading what Keras 2 (.h5) and Keras 3 (.keras, .weights.h5) save, as plain data. No code in them is run."""

import io
import itertools
import json
import os
import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import h5py
import numpy as np

from jaxtd.errors import JaxtdError

MAX_BYTES = 4 << 30  # of weights; all of VGG16 has half a GiB
MAX_CONFIG_BYTES = 64 << 20
_MAX_COMPRESSION = 100
_CONTAINERS = ("layers", "_layer_checkpoint_dependencies")


class LayerWeights(NamedTuple):
    place: tuple[str, ...]  # the path of classes to it, or else the name of its outermost layer
    names: tuple[str, ...]  # that the file gives it or its wrappers, its own last
    arrays: list[np.ndarray]  # in Keras's order, which has a kernel first


class KerasFile(NamedTuple):
    config: Mapping[str, object] | None  # None for weights alone
    version: tuple[int, ...]
    by_class: bool  # as in .keras files; an .h5 of Keras 2 lists weights in order
    layers: list[LayerWeights]  # also those without weights, where the file has them
    loss: str = ""  # that it was compiled with

    def convolutions(self) -> list[LayerWeights]:
        """In the network's order. A nested model lists its frozen weights last, but numbered names give them away."""
        convolutions = [layer for layer in self.layers if layer.arrays and layer.arrays[0].ndim == 4]
        groups = [list(group) for _, group in itertools.groupby(convolutions, lambda layer: layer.place)]
        for group in groups:
            if len({re.sub(r"[\d_]", "", layer.names[-1]) for layer in group}) == 1:
                group.sort(key=lambda layer: _by_number(layer.names[-1]))
        return [layer for group in groups for layer in group]


def read(path: str) -> KerasFile:
    if os.path.isdir(path):
        raise JaxtdError(f"{path} is a folder. Load a SavedModel in Keras, and call model.save('model.h5').")
    try:
        with open(path, "rb") as opened:
            size = os.path.getsize(path)
            if opened.read(2) == b"PK":
                return _archive(zipfile.ZipFile(opened), size)
            with h5py.File(opened) as file:
                _check(file, size)
                holder = file["model_weights"] if "model_weights" in file else file  # noqa: SIM401
                if _text(holder.attrs.get("backend", "")) == "theano":
                    raise JaxtdError(
                        f"{path} was saved with Theano, whose kernels are mirrored. Load it in Keras 2.2 with "
                        "TensorFlow, which turns them, and save it again."
                    )
                if not _names(holder, "layer_names"):
                    return KerasFile(None, (3,), True, _by_class(file))
                config = json.loads(file.attrs["model_config"]) if "model_config" in file.attrs else None
                version = file.attrs.get("keras_version", "2")
                training = file.attrs.get("training_config", "{}")
                return KerasFile(config, version_of(version), False, _in_order(holder), _loss(json.loads(training)))
    except JaxtdError:
        raise
    except Exception as error:  # HDF5 and zip raise many kinds for a damaged file
        raise JaxtdError(
            f"{path} cannot be read as a Keras .h5 or .keras file ({type(error).__name__}: {str(error)[:120]}). "
            "Check the path, and that the file is whole."
        ) from error


def version_of(text: object) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", _text(text))))


def _archive(archive: zipfile.ZipFile, size: int) -> KerasFile:
    def member(name: str, limit: int) -> bytes:
        if archive.getinfo(name).file_size > limit:
            raise ValueError(f"{name} is past the limit of {limit:,} bytes")
        return archive.read(name)

    config = json.loads(member("config.json", MAX_CONFIG_BYTES))
    version = "3"
    if "metadata.json" in archive.namelist():
        version = json.loads(member("metadata.json", MAX_CONFIG_BYTES))["keras_version"]
    with h5py.File(io.BytesIO(member("model.weights.h5", min(3 * MAX_BYTES, _MAX_COMPRESSION * size)))) as file:
        _check(file, size)
        return KerasFile(config, version_of(version), True, _by_class(file), _loss(config.get("compile_config")))


def _loss(training: Mapping[str, object] | None) -> str:
    loss = (training or {}).get("loss") or ""
    if isinstance(loss, dict):
        return str(loss["config"] if loss.get("class_name") == "function" else loss.get("class_name", ""))
    return str(loss)


def _check(file: h5py.File, size: int) -> None:
    """Refuse what would read other files or exhaust the memory."""
    links: list[tuple[str, object]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    total = 0
    limit = min(MAX_BYTES, _MAX_COMPRESSION * size)
    for name, link in links:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        is_data = isinstance(item, h5py.Dataset)
        if item is None or (is_data and (item.external or item.is_virtual)):
            raise ValueError(f"{name} points outside the file")
        total += item.nbytes if is_data and not name.startswith("optimizer") else 0
    if total > limit:
        raise ValueError(f"its weights are past the limit of {limit:,} bytes")


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _names(group: h5py.Group, key: str) -> list[str]:
    """Keras splits a long list over key0, key1, ..."""
    keys = sorted((name for name in group.attrs if re.fullmatch(rf"{key}\d*", name)), key=_by_number)
    names = [_text(name) for key in keys for name in group.attrs[key]]
    if len(set(names)) < len(names):
        raise ValueError(f"its {key} repeat")
    return names


def _by_number(name: str) -> list[tuple[str, int]]:
    return [(word.rstrip("_"), int(number or 0)) for word, number in re.findall(r"([^\d/]+)(\d*)", name)]


def _in_order(holder: h5py.Group) -> list[LayerWeights]:
    layers: list[LayerWeights] = []
    for outer in _names(holder, "layer_names"):
        # A nested model lists what it trains first, so the weights of one batch norm need not be neighbours.
        inner: dict[tuple[str, int], LayerWeights] = {}
        seen: Counter[tuple[str, str]] = Counter()
        for name in _names(holder[outer], "weight_names"):
            scope, _, variable = name.rpartition("/")
            role = scope, re.sub(r"(_\d+)?(:0)?$", "", variable)
            seen[role] += 1
            new = LayerWeights((outer,), (outer, *filter(None, scope.split("/"))), [])
            inner.setdefault((scope, seen[role]), new).arrays.append(np.asarray(holder[outer][name], np.float32))
        layers += inner.values() or [LayerWeights((outer,), (outer,), [])]
    return layers


def _by_class(file: h5py.File) -> list[LayerWeights]:
    paths: list[str] = []
    file.visit(paths.append)
    layers = []
    for path in sorted(paths, key=_by_number):
        *steps, last = re.split(r"[/\\]", path)  # some versions used backslashes on Windows
        if last == "vars" and steps and steps[0] in _CONTAINERS and "seed_generator" not in steps:
            own = file[path]
            place = tuple(step for step in steps if step not in (*_CONTAINERS, "cell"))
            arrays = [np.asarray(own[str(n)], np.float32) for n in range(len(own))]
            layers.append(LayerWeights(place, (_text(own.attrs.get("name", "")),), arrays))
    return layers
