"""The layers of a file that has only weights, where their shapes leave one answer."""

import itertools
import re

from jaxtd.errors import JaxtdError, some
from jaxtd.interop.keras.saved import SavedLayer
from jaxtd.models.pretrained.keras_files import KerasFile, LayerWeights

ASSUMED = (
    "Weights alone do not name their activations. These were taken to be ReLU and max pools on the frames, and "
    "Keras's defaults in the cell. If they were not, import the whole model, or add --architecture."
)
_VGG_GROUPS = {13: (2, 2, 3, 3, 3), 16: (2, 2, 4, 4, 4)}
# Names of layers without weights that say nothing against such a network.
_PLAIN = re.compile(
    r"(|input(_layer)?|.*_input|time_distributed|dropout|max_pooling2d|block\d_pool|flatten|sequential|functional|"
    r"vgg1[69]|bidirectional|((for|back)ward_)?(gru|lstm))(_\d+)?"
)


def chain(file: KerasFile, shape: tuple[int, int] | None) -> list[SavedLayer]:
    def layer(kind: str, *weights: LayerWeights, **config: object) -> SavedLayer:
        wrapper = None if kind in ("GRU", "LSTM", "Dense") else "frames"
        return SavedLayer(kind, config, file.version, wrapper, [each.arrays for each in weights])

    convolutions = file.convolutions()
    cells, head = _top(file)
    groups = _groups(file, convolutions)
    if shape is None:
        raise JaxtdError("Weights alone do not say how large the frames are. Give --data.size, and --data.frames.")
    # On frames that halve exactly, any stride, larger pool or missing padding would leave fewer features than this.
    # A map of one pixel would be the result of them all, and of a global pool.
    shrink = 2 ** len(groups)
    channels = convolutions[-1].arrays[0].shape[-1]
    pixels = (shape[0] // shrink) * (shape[1] // shrink)
    kernel, recurrent, bias = cells[0].arrays
    if shape[0] % shrink or shape[1] % shrink or pixels == 1 or pixels * channels != len(kernel):
        raise _unknown("what the pools and the padding were, for this --data.size")
    on_frames = []
    remaining = iter(convolutions)
    for count in groups:
        for conv in itertools.islice(remaining, count):
            filters = conv.arrays[0].shape[-1]
            on_frames.append(layer("Conv2D", conv, filters=filters, kernel_size=3, padding="same", activation="relu"))
        on_frames.append(layer("MaxPooling2D"))
    # Keras 2.3 changed the default gate; TensorFlow 2's GRU, known by its second bias, had the new one.
    gate = "hard_sigmoid" if file.version < (2, 3) and bias.ndim == 1 else "sigmoid"
    is_gru = recurrent.shape[1] == 3 * len(recurrent)
    units = head.arrays[0].shape[1]
    cell = layer("GRU" if is_gru else "LSTM", *cells, units=len(recurrent), recurrent_activation=gate)
    cell.config["reset_after"] = bias.ndim == 2 if is_gru else None
    return [
        *on_frames,
        layer("Flatten"),
        cell,
        layer("Dense", head, units=units, activation="softmax" if units > 1 else "sigmoid"),
    ]


def _unknown(what: str) -> JaxtdError:
    return JaxtdError(
        f"The file holds weights alone, which do not say {what}. In Keras, build the model, call load_weights, and "
        "import what model.save writes; or add --architecture with the file from model.to_json()."
    )


def _top(file: KerasFile) -> tuple[list[LayerWeights], LayerWeights]:
    """The cell's directions, and the head."""
    ranks = [(layer, [array.ndim for array in layer.arrays]) for layer in file.layers if layer.arrays]
    for layer, axes in ranks:
        if axes[0] == 5 or (axes[:2] == [4, 4] and layer.arrays[0].shape[:2] == layer.arrays[1].shape[:2]):
            kind = "Conv3D" if axes[0] == 5 else "ConvLSTM2D"
            raise JaxtdError(f"These are the weights of a {kind}, a kind of model that jaxtd does not have.")
    cells = sorted((layer for layer, axes in ranks if axes[:2] == [2, 2] and len(axes) == 3), key=_is_backward)
    heads = [layer for layer, axes in ranks if axes == [2, 1]]
    convolutions = [layer for layer, axes in ranks if axes == [4, 1] and layer.arrays[0].shape[:2] == (3, 3)]
    one_cell = list(map(_is_backward, cells)) in ([False], [False, True])
    if not (one_cell and convolutions and len(heads) == 1 and len(cells + heads + convolutions) == len(ranks)):
        raise _unknown("what the pools, the padding and the activations were")
    return cells, heads[0]


def _is_backward(layer: LayerWeights) -> bool:
    return any(name.startswith("backward") for name in (*layer.place, *layer.names))


def _groups(file: KerasFile, convolutions: list[LayerWeights]) -> list[int]:
    """How many convolutions come before each pool: in VGG's shapes, or where the file names each layer in order."""
    names = [layer.names[-1] for layer in file.layers if not layer.arrays]
    if not file.by_class and sum(name.startswith("lambda") for name in names) > 1:  # multi_gpu_model's
        names = [name for name in names[:-1] if not name.startswith("lambda")]
    if others := [name for name in names if not _PLAIN.fullmatch(name)]:
        raise _unknown(f"what {some(others)} did")
    widths = [layer.arrays[0].shape[-1] for layer in convolutions]
    vgg = _VGG_GROUPS.get(len(convolutions), ())
    if widths == [widths[0] * times for count, times in zip(vgg, (1, 2, 4, 8, 8)) for _ in range(count)]:
        return list(vgg)
    each = [layer for layer in file.layers if layer.place[1:] == ("layer",) and "dropout" not in layer.names[-1]]
    order = "".join("c" if layer.arrays else layer.names[-1][:1] or "?" for layer in each)  # conv, max pool, flatten
    if not re.fullmatch("(c+m)+f", order) or order.count("c") != len(convolutions):
        raise _unknown("what the pools were")
    return [len(group) for group in order.split("m")[:-1]]
