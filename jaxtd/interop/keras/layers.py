"""Each kind of Keras layer as jaxtd's layers, with their weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxtd.config import layers
from jaxtd.config.layers import Activation, BatchNorm, Conv, Dense, GlobalPool, Pad, Pool, Recurrence, Rescale
from jaxtd.interop.keras.saved import SavedLayer
from jaxtd.models.channel_layers import ACTIVATIONS
from jaxtd.models.temporal import MERGES
from jaxtd.models.weights import HostWeights

_OTHER_NAMES = {"swish": "silu", "hard_swish": "hard_silu"}


class Piece(NamedTuple):
    layer: layers.Layer
    weights: HostWeights  # under their collection, then their name inside the layer
    source: SavedLayer


Translation = list[tuple[layers.Layer, HostWeights]]


def translate(saved: SavedLayer, rank: int) -> list[Piece]:
    """`rank` is that of the values that reach the layer, with batch and time."""
    saved.one_of("data_format", "channels_last")
    if saved.kind in ("BatchNormalization", "Normalization", "Softmax"):
        last = rank - (2 if saved.wrapper else 1)
        saved.one_of("axis", -1, last, [-1], [last])
    pieces = [Piece(layer, weights, saved) for layer, weights in TRANSLATIONS[saved.kind](saved)]
    saved.check_all_asked()
    return [piece for piece in pieces if piece.layer != Activation("linear")]


def has_weights(saved: SavedLayer) -> bool:
    return saved.kind in _WEIGHTED or (saved.kind == "Normalization" and saved.config.get("mean") is None)


def _arrays(saved: SavedLayer, *present: bool, direction: int = 0) -> list[np.ndarray | None]:
    """An array for each that is `present`, and None for the others."""
    stored = saved.weights[direction]
    if len(stored) != sum(present):
        raise saved.refusal(f"the file has {len(stored)} arrays for it, not {sum(present)}")
    remaining = iter(stored)
    return [next(remaining) if is_present else None for is_present in present]


def _kernels(saved: SavedLayer, count: int = 1, direction: int = 0) -> list[np.ndarray]:
    """`count` kernels, then the bias or zeros."""
    arrays = _arrays(saved, *[True] * count, saved.one_of("use_bias", True, False), direction=direction)
    return [np.zeros((), np.float32) if array is None else array for array in arrays]


def _linear(kernel: np.ndarray, bias: np.ndarray | float, prefix: str = "params") -> HostWeights:
    full = np.full(kernel.shape[-1], bias, np.float32) if np.ndim(bias) == 0 else np.asarray(bias)
    return {f"{prefix}/kernel": kernel, f"{prefix}/bias": full}


def _function(saved: SavedLayer, option: str, default: str) -> str:
    name = saved.get(option, default)
    name = _OTHER_NAMES.get(name, name) if isinstance(name, str) else str(name)[:80]
    if name not in ACTIVATIONS:
        raise saved.refusal(f"its {option} is {name}")
    return "keras2_hard_sigmoid" if name == "hard_sigmoid" and saved.version < (3,) else name


def _activation(saved: SavedLayer) -> Translation:
    given = saved.get("activation")
    if isinstance(given, dict) and given.get("class_name") in ("ReLU", "LeakyReLU", "ELU"):
        inner = SavedLayer(given["class_name"], given["config"], saved.version)
        return [(piece.layer, {}) for piece in translate(inner, 0)]
    name = "softmax" if given == "softmax" else _function(saved, "activation", "linear")
    return [(Activation(name, 0.2 if name == "leaky_relu" else 1.0), {})]


def _relu(saved: SavedLayer) -> Translation:
    saved.one_of("threshold", 0)
    slope = saved.number("negative_slope", 0)
    ceiling = saved.get("max_value")
    ceiling = None if ceiling is None else saved.number("max_value", 0)
    return [(Activation("leaky_relu", slope, ceiling) if slope else Activation("relu", ceiling=ceiling), {})]


def _leaky_relu(saved: SavedLayer) -> Translation:
    return [(Activation("leaky_relu", saved.number("negative_slope", saved.number("alpha", 0.3))), {})]


def _conv_of(saved: SavedLayer, features: int, groups: int) -> Conv:
    strides = saved.pair("strides", (1, 1))
    dilation = saved.pair("dilation_rate", (1, 1))
    return Conv(
        features, saved.pair("kernel_size"), strides, saved.one_of("padding", "valid", "same"), dilation, groups
    )


def _conv(saved: SavedLayer) -> Translation:
    conv = _conv_of(saved, saved.count("filters"), saved.count("groups", 1))
    kernel, bias = _kernels(saved)
    return [(conv, _linear(kernel, bias)), *_activation(saved)]


def _depthwise(saved: SavedLayer) -> Translation:
    saved.one_of("groups", 1)
    separable = saved.kind == "SeparableConv2D"
    kernel, *pointwise, bias = _kernels(saved, 2 if separable else 1)
    height, width, channels, _ = kernel.shape
    conv = _conv_of(saved, channels * saved.count("depth_multiplier", 1), channels)
    translation: Translation = [(conv, _linear(kernel.reshape(height, width, 1, -1), 0 if separable else bias))]
    if separable:
        translation.append((Conv(saved.count("filters"), (1, 1)), _linear(pointwise[0], bias)))
    return translation + _activation(saved)


def _pool(saved: SavedLayer) -> Translation:
    reduction = "max" if "Max" in saved.kind else "average"
    window = saved.pair("pool_size", (2, 2))
    return [(Pool(reduction, window, saved.pair("strides", window), saved.one_of("padding", "valid", "same")), {})]


def _global_pool(saved: SavedLayer) -> Translation:
    saved.one_of("keepdims", False, True)
    return [(GlobalPool("max" if "Max" in saved.kind else "average"), {})]


def _crop(saved: SavedLayer) -> Translation:
    (top, bottom), (left, right) = saved.edges("cropping")
    return [(Pad((-top, -bottom), (-left, -right)), {})]


def _dense(saved: SavedLayer) -> Translation:
    kernel, bias = _kernels(saved)
    return [(Dense(saved.count("units")), _linear(kernel, bias)), *_activation(saved)]


def _batch_norm(saved: SavedLayer) -> Translation:
    saved.one_of("renorm", False)
    saved.skip("renorm_momentum", "synchronized", "fused")
    scale, bias, _, _ = _arrays(
        saved, saved.one_of("scale", True, False), saved.one_of("center", True, False), True, True
    )
    *_, mean, var = saved.weights[0]
    weights = {
        "params/scale": np.ones_like(mean) if scale is None else scale,
        "params/bias": np.zeros_like(mean) if bias is None else bias,
        "batch_stats/mean": mean,
        "batch_stats/var": var,
    }
    return [(BatchNorm(saved.number("epsilon", 1e-3), saved.number("momentum", 0.99)), weights)]


def _normalization(saved: SavedLayer) -> Translation:
    saved.one_of("invert", False)
    mean, variance = saved.weights[0][:2] if saved.weights else (saved.numbers("mean"), saved.numbers("variance"))
    scale = 1 / np.maximum(np.sqrt(np.abs(np.ravel(variance)), dtype=float), 1e-7)
    return [(Rescale(tuple(scale.tolist()), tuple((-np.ravel(mean) * scale).tolist())), {})]


def _recurrent(saved: SavedLayer) -> Translation:
    for option in ("return_state", "go_backwards", "stateful", "time_major"):
        saved.one_of(option, False)
    saved.one_of("return_sequences", False, True)
    saved.skip("unroll", "implementation", "use_cudnn", "unit_forget_bias", "zero_output_for_mask")
    hidden = saved.count("units")
    activation = _function(saved, "activation", "tanh")
    options: dict[str, str | bool] = {"gate": _function(saved, "recurrent_activation", "sigmoid")}
    if "leaky_relu" in (activation, options["gate"]):
        raise saved.refusal("its activation is leaky_relu")
    if activation != "tanh":
        options["activation"] = activation
    if saved.kind == "GRU":
        options["reset_after"] = saved.one_of("reset_after", False, True)
    weights: HostWeights = {}
    for number, direction in enumerate(("forward", "backward")[: len(saved.weights)]):
        kernel, recurrent, bias = _kernels(saved, 2, number)
        if options.get("reset_after"):
            # The gates' two biases simply add; the candidate's second one sits inside the reset gate.
            first, second = bias if bias.ndim else np.zeros((2, kernel.shape[1]), np.float32)
            weights[f"params/{direction}/cell/bias"] = second[2 * hidden :]
            bias = first + np.where(np.arange(len(second)) < 2 * hidden, second, 0)
        weights |= _linear(kernel, bias, f"params/{direction}/inputs") | {f"params/{direction}/cell/kernel": recurrent}
    both = len(saved.weights) == 2
    merge = saved.one_of("merge_mode", *MERGES)
    return [(Recurrence(saved.kind.lower(), hidden, tuple(options.items()), both, merge), weights)]


def _nothing(*options: str) -> Callable[[SavedLayer], Translation]:
    def skip(saved: SavedLayer) -> Translation:
        saved.skip(*options)
        return []

    return skip


def _training_only(saved: SavedLayer) -> Translation:
    return _nothing(*saved.config)(saved)


_WEIGHTED: dict[str, Callable[[SavedLayer], Translation]] = {
    "Conv2D": _conv,
    "DepthwiseConv2D": _depthwise,
    "SeparableConv2D": _depthwise,
    "Dense": _dense,
    "BatchNormalization": _batch_norm,
    "GRU": _recurrent,
    "LSTM": _recurrent,
}
DROPOUTS = ("Dropout", "AlphaDropout", "GaussianDropout", *(f"SpatialDropout{n}D" for n in "123"))
AUGMENTATIONS = (
    "GaussianNoise",
    *(f"Random{name}" for name in ("Flip", "Rotation", "Zoom", "Translation", "Contrast", "Brightness")),
)
TRANSLATIONS: dict[str, Callable[[SavedLayer], Translation]] = {
    **_WEIGHTED,
    **dict.fromkeys((*DROPOUTS, *AUGMENTATIONS), _training_only),
    **dict.fromkeys(("MaxPooling2D", "AveragePooling2D"), _pool),
    **dict.fromkeys(("GlobalMaxPooling2D", "GlobalAveragePooling2D"), _global_pool),
    "ZeroPadding2D": lambda saved: [(Pad(*saved.edges("padding")), {})],
    "Cropping2D": _crop,
    "Activation": _activation,
    "ReLU": _relu,
    "LeakyReLU": _leaky_relu,
    "ELU": lambda saved: [(Activation("elu", saved.number("alpha", 1)), {})],
    "Softmax": lambda saved: [(Activation("softmax"), {})],
    "Rescaling": lambda saved: [(Rescale(saved.numbers("scale"), saved.numbers("offset", 0)), {})],
    "Normalization": _normalization,
    "InputLayer": _nothing("sparse", "ragged", "optional"),
    # These change the rank, which model.py follows.
    "Flatten": _nothing(),
    "Reshape": _nothing("target_shape"),
    "GlobalAveragePooling1D": _nothing("keepdims"),
}
