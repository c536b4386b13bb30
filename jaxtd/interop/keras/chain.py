"""A saved Keras model as one line of layers, each with its weights."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from jaxtd.errors import JaxtdError, some
from jaxtd.interop.keras.layers import TRANSLATIONS, has_weights
from jaxtd.interop.keras.saved import SavedLayer
from jaxtd.models.pretrained.keras_files import KerasFile, LayerWeights

_MODELS = ("Sequential", "Model", "Functional")
_ACROSS_FRAMES = "it is a kind of model that jaxtd does not have, which convolves across frames"
_REASONS = {
    **dict.fromkeys(("ConvLSTM2D", "Conv3D", "MaxPooling3D", "AveragePooling3D"), _ACROSS_FRAMES),
    **dict.fromkeys(("CuDNNGRU", "CuDNNLSTM"), "load its weights into a GRU(reset_after=True) or LSTM, and save that"),
    "Lambda": "it holds code, which is never run. If it scales pixels, leave it out and give --mean and --std",
    "Resizing": "leave it out, and give --data.size",
}


class Leaf(NamedTuple):
    layer: SavedLayer
    places: list[tuple[str, ...]]  # where a .keras file has the weights of each direction


class _Node(msgspec.Struct):
    """A layer or a model, as Keras writes it."""

    class_name: str
    config: dict[str, object] | list[object]  # An early Sequential has only its layers.
    module: str | None = None
    name: str | None = None
    inbound_nodes: object = None

    def options(self) -> dict[str, object]:
        return {"layers": self.config} if isinstance(self.config, list) else self.config


def _node(saved: object) -> _Node:
    return msgspec.convert(saved, _Node)


def of(file: KerasFile, config: Mapping[str, object]) -> list[SavedLayer]:
    leaves = list(_leaves(_node(config), (), None, file.version))
    weighted = [leaf for leaf in leaves if has_weights(leaf.layer)]
    stored = [layer for layer in file.layers if layer.arrays]
    by_place = _by_class(weighted, stored) if file.by_class else _in_order(weighted, stored)
    for leaf in weighted:
        if any(place not in by_place for place in leaf.places):
            raise JaxtdError(f"The file has no weights for the layer {leaf.layer.name}. Save the model again.")
        leaf.layer.weights = [by_place[place].arrays for place in leaf.places]
    used = {id(layer) for layer in by_place.values()}
    if spare := [layer.names[-1] or layer.place[0] for layer in stored if id(layer) not in used]:
        raise JaxtdError(f"The file has weights that none of the layers takes: {some(spare)}. Save the model again.")
    return [leaf.layer for leaf in leaves]


def _leaves(node: _Node, place: tuple[str, ...], wrapper: str | None, version: tuple[int, ...]) -> Iterator[Leaf]:
    kind = node.class_name
    layer = SavedLayer(kind, node.options(), version, wrapper)
    if not re.match(r"(tf_|tensorflow\.(python\.)?)?keras(\.|$)", node.module or "keras"):
        raise layer.refusal(f"it is code of your own, from {node.module}")
    if kind in _MODELS:
        if shape := layer.get("build_input_shape"):
            yield Leaf(SavedLayer("InputLayer", {"batch_shape": shape}, version, wrapper), [])
        counts: Counter[str] = Counter()
        for child in _in_line(layer):
            name = child.class_name.lower()
            yield from _leaves(child, (*place, f"{name}{counts[name] or ''}"), wrapper, version)
            counts[name] += 1
        layer.check_all_asked()
    elif kind == "TimeDistributed":
        if wrapper:
            raise layer.refusal("it is inside another TimeDistributed")
        yield Leaf(SavedLayer("InputLayer", {"batch_shape": layer.config.get("batch_input_shape")}, version), [])
        yield from _leaves(_node(layer.get("layer")), (*place, "layer"), layer.name, version)
        layer.check_all_asked()
    elif kind == "Bidirectional":
        yield Leaf(_both_ways(layer), [(*place, "forwardlayer"), (*place, "backwardlayer")])
    elif kind in TRANSLATIONS:
        yield Leaf(layer, [place])
    else:
        raise layer.refusal(_REASONS.get(kind, "jaxtd has no such layer"))


def _both_ways(layer: SavedLayer) -> SavedLayer:
    forward = _node(layer.get("layer"))
    cell = next(_leaves(forward, (), layer.wrapper, layer.version)).layer
    if cell.kind not in ("GRU", "LSTM") or layer.get("merge_mode") is None:
        raise layer.refusal("it must hold a GRU or LSTM, and merge its directions")
    if saved := layer.get("backward_layer"):
        backward = _node(saved)
        expected = forward.options() | {"go_backwards": True}
        other = [key for key in expected | backward.options() if backward.options().get(key) != expected.get(key)]
        other = [key for key in other if key not in ("name", "seed") and not key.endswith("initializer")]
        if other or backward.class_name != cell.kind:
            raise layer.refusal(f"its backward_layer differs from the forward one in {some(other or ['kind'])}")
    layer.check_all_asked()
    cell.config = cell.config | {"merge_mode": layer.get("merge_mode")}
    return cell


def _in_line(model: SavedLayer) -> list[_Node]:
    """The model's layers without multi_gpu_model's slices and their join, checking that each feeds the next alone."""
    layers = msgspec.convert(model.get("layers"), list[_Node])
    ends = [model.get("input_layers"), model.get("output_layers")]
    rest = [layer for layer in layers if not _is_slice(layer)]
    kinds = ["model" if layer.class_name in _MODELS else layer.class_name for layer in rest]
    if len(rest) < len(layers) and kinds == ["InputLayer", "model", "Concatenate"] and rest[2].options()["axis"] == 0:
        return rest[:2]
    if model.kind == "Sequential":
        return layers
    names = [layer.name or layer.options()["name"] for layer in layers]
    for number, layer in enumerate(layers):
        calls = layer.inbound_nodes
        here = SavedLayer(layer.class_name, {"name": names[number]}, model.version)
        if list(_sources(calls)) != names[:number][-1:]:
            raise here.refusal("the model branches there, or uses the layer twice")
        if _forces_training(calls):
            raise here.refusal("it is called with training=True, so its predictions are not repeatable")
    if [list(_sources(end)) for end in ends] != [names[:1], names[-1:]]:
        raise model.refusal("it has several inputs or outputs")
    return layers


def _is_slice(layer: _Node) -> bool:
    arguments = layer.options().get("arguments")
    return layer.class_name == "Lambda" and isinstance(arguments, dict) and set(arguments) == {"i", "parts"}


def _sources(value: object) -> Iterator[str]:
    """Keras writes a tensor as [layer, call, output, ...]."""
    if isinstance(value, list) and len(value) > 2 and isinstance(value[0], str):
        yield value[0]
        value = value[3:]
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _sources(inner)


def _forces_training(value: object) -> bool:
    if isinstance(value, dict):
        return bool(value.get("training")) or any(map(_forces_training, value.values()))
    return isinstance(value, list) and any(map(_forces_training, value))


def _by_class(leaves: Sequence[Leaf], stored: Sequence[LayerWeights]) -> dict[tuple[str, ...], LayerWeights]:
    at = {tuple(step.replace("_", "") for step in layer.place): layer for layer in stored}
    return {place: at[place] for leaf in leaves for place in leaf.places if place in at}


def _in_order(leaves: Sequence[Leaf], stored: Sequence[LayerWeights]) -> dict[tuple[str, ...], LayerWeights]:
    """As Keras loads them: by the order of the outermost layers, and inside each with the frozen weights last."""
    by_place: dict[tuple[str, ...], LayerWeights] = {}
    outer_leaves = [list(group) for _, group in itertools.groupby(leaves, lambda leaf: leaf.places[0][0])]
    outer_stored = [list(group) for _, group in itertools.groupby(stored, lambda layer: layer.place)]
    for inside, weights in zip(outer_leaves, outer_stored):
        slots = [(leaf, place) for leaf in sorted(inside, key=_trains_nothing) for place in leaf.places]
        # Freezing a whole model may leave no mark on its layers, so names win where each layer has one.
        named = [[layer for layer in weights if _is_called(leaf.layer, place, layer)] for leaf, place in slots]
        if all(len(each) == 1 for each in named) and len({id(each[0]) for each in named}) == len(named):
            weights = [each[0] for each in named]
        by_place |= {place: layer for (_, place), layer in zip(slots, weights)}
    return by_place


def _trains_nothing(leaf: Leaf) -> bool:
    layer = leaf.layer
    bare = layer.kind == "BatchNormalization" and not (layer.get("scale", True) or layer.get("center", True))
    return layer.frozen or bare or layer.kind == "Normalization"


def _is_called(layer: SavedLayer, place: tuple[str, ...], weights: LayerWeights) -> bool:
    scopes = weights.names[1:]
    if place[-1] in ("forwardlayer", "backwardlayer"):
        return f"{place[-1].removesuffix('layer')}_{layer.name.removeprefix('forward_')}" in scopes
    return layer.name in scopes or scopes[-1:] == (layer.wrapper,)
