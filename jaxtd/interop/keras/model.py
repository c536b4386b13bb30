"""A line of Keras layers as jaxtd's settings, layout and weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from jaxtd.config.architecture import Layout
from jaxtd.config.layers import (
    Activation,
    ChannelLayer,
    Conv,
    Dense,
    FrameLayer,
    GlobalPool,
    HeadLayer,
    Pool,
    Recurrence,
    Rescale,
    blocks,
    named,
)
from jaxtd.errors import JaxtdError
from jaxtd.interop.keras.layers import Piece, translate
from jaxtd.interop.keras.saved import SavedLayer
from jaxtd.models.weights import HostWeights

# The rank of the values in each part of the model.
MAPS = 5
FRAMES = 3
CLIP = 2


class Input(NamedTuple):
    frames: int | None
    height: int | None
    width: int | None
    channels: int


@dataclass
class Converted:
    input: Input
    settings: dict[str, object] = field(default_factory=dict)
    weights: HostWeights = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    classes: int = 0
    gives_logits: bool = False
    pools_globally: bool = False  # so that frames may have any size

    @property
    def scales_pixels(self) -> bool:
        """Whether the first layer is evidently made for values up to 255."""
        first = self.layout.frame[0] if self.layout.frame else None
        return isinstance(first, Rescale) and max(map(abs, first.scale)) < 0.1


def convert(chain: Sequence[SavedLayer]) -> Converted:
    out = Converted(_input(chain))
    parts, readout = _parts(chain, out.input.frames)
    maps = parts[MAPS]
    *before, cell = parts[FRAMES]
    after = parts[CLIP]
    if not isinstance(cell.layer, Recurrence):
        raise cell.source.refusal("it stands between the last recurrent layer and the mean over time")
    if cell.layer.merge == "mul" and readout == "mean":
        raise cell.source.refusal("its merge_mode is mul, before a mean over time")
    after = _head(out, after)
    for piece in (*maps, *before, *after):
        if piece.layer == Activation("softmax"):
            raise piece.source.refusal("a softmax must follow the last Dense")
    out.pools_globally = any(isinstance(piece.layer, GlobalPool) for piece in maps)
    averaged = bool(maps) and maps[-1].layer == GlobalPool("average")
    groups, frame = _encoder(out, maps[:-1] if averaged else maps)
    out.weights |= cell.weights
    out.layout = Layout(
        groups,
        frame,
        _head_layers(out, before, "before_cell"),
        _head_layers(out, after, "after_cell"),
        cell.layer.options,
        cell.layer.merge,
    )
    out.settings |= {
        "model.encoder": "vgg16" if groups else "imported",
        "model.features": "average" if averaged else "flatten",
        "model.cell": cell.layer.cell,
        "model.hidden": cell.layer.hidden,
        "model.bidirectional": cell.layer.bidirectional,
        "model.readout": readout,
    }
    return out


def _input(chain: Sequence[SavedLayer]) -> Input:
    for layer in chain:
        if saved := layer.config.get("batch_input_shape") or layer.config.get("batch_shape"):
            shape = msgspec.convert(saved, list[int | None])
            shape = [None, *shape] if layer.wrapper and len(shape) < MAPS else shape
            if len(shape) != MAPS or shape[4] not in (1, 3):
                takes = {3: "features", 4: "single images"}.get(len(shape), "values")
                raise JaxtdError(
                    f"The model takes {takes} of shape {tuple(shape[1:])}, but jaxtd gives it frames, height, width, "
                    "and 1 or 3 channels. Save the whole network, with the layers on each frame in TimeDistributed."
                )
            return msgspec.convert(shape[1:], Input)
        if layer.weights:
            return Input(None, None, None, 1 if layer.weights[0][0].shape[2:3] == (1,) else 3)
    return Input(None, None, None, 3)


def _parts(chain: Sequence[SavedLayer], frames: int | None) -> tuple[dict[int, list[Piece]], str]:
    """The layers on maps, on each frame's vector and on the clip's; and how the last cell is read."""
    parts: dict[int, list[Piece]] = {MAPS: [], FRAMES: [], CLIP: []}
    rank = MAPS
    readout = "last"
    for saved in chain:
        for piece in translate(saved, rank):
            fits = {MAPS: FrameLayer, FRAMES: HeadLayer, CLIP: ChannelLayer}[rank]
            if not isinstance(piece.layer, fits) or (saved.wrapper and isinstance(piece.layer, Recurrence)):
                raise saved.refusal("it is out of the order of layers on each frame, recurrent layers, and Dense")
            parts[rank].append(piece)
        if saved.kind == "GlobalAveragePooling1D":
            if rank != FRAMES or saved.wrapper or saved.get("keepdims"):
                raise saved.refusal("it must take the mean of a recurrent layer's outputs")
            rank = CLIP
            readout = "mean"
        elif saved.kind in ("GRU", "LSTM"):
            rank = FRAMES if saved.get("return_sequences") else CLIP
        elif saved.kind in ("Flatten", "Reshape") and rank != CLIP:
            if not _flattens_each_frame(saved, frames):
                raise saved.refusal("only each frame may be flattened, as by TimeDistributed(Flatten())")
            rank = FRAMES
        elif saved.kind == "Reshape":
            raise saved.refusal("it follows the recurrent layers")
        elif re.fullmatch("Global.*2D", saved.kind) and not saved.get("keepdims"):
            rank = FRAMES
    if not any(isinstance(piece.layer, Recurrence) for piece in parts[FRAMES]):
        raise JaxtdError("The model has no GRU or LSTM. jaxtd imports networks with one across the frames.")
    if rank != CLIP:
        raise parts[FRAMES][-1].source.refusal("it gives an answer for each frame, not one for the clip")
    return parts, readout


def _flattens_each_frame(saved: SavedLayer, frames: int | None) -> bool:
    if saved.kind == "Flatten":
        return saved.wrapper is not None
    # A wrong length of the vector is found later, when it is compared with the next layer's weights.
    shape = msgspec.convert(saved.get("target_shape"), list[int | None])
    return len(shape) == 1 if saved.wrapper else len(shape) == 2 and shape[0] in (frames, -1)


def _head(out: Converted, pieces: list[Piece]) -> list[Piece]:
    """Take the last Dense and its activation, and return what is before them."""
    if not pieces:
        raise JaxtdError("The model has no Dense after its recurrent layers, so it gives no classes.")
    last = pieces[-1].layer
    activation = last.name if isinstance(last, Activation) else "linear"
    *rest, head = pieces[:-1] if isinstance(last, Activation) and pieces[1:] else pieces
    if not isinstance(head.layer, Dense):
        raise head.source.refusal("the model must end in a Dense, with its softmax or sigmoid")
    units = head.layer.units
    if activation not in ("linear", "sigmoid" if units == 1 else "softmax"):
        raise head.source.refusal(f"{units} outputs with {activation} are not one label a clip")
    if units == 2 and all(array.shape[-1] == 2 for array in head.weights.values()):
        # A softmax over two is the sigmoid of their difference.
        head = head._replace(weights={name: array[..., 1:] - array[..., :1] for name, array in head.weights.items()})
    _put(out, "head", head)
    out.classes = max(units, 2)
    out.gives_logits = activation == "linear"
    return rest


def _encoder(out: Converted, pieces: list[Piece]) -> tuple[tuple[tuple[int, ...], ...], tuple[FrameLayer, ...]]:
    """Groups in VGG's pattern go to the built-in encoder, which computes each of them in one piece."""
    frame = tuple(piece.layer for piece in pieces if isinstance(piece.layer, FrameLayer))
    parts = blocks(frame)
    groups = tuple(tuple(layer.features for layer in part if isinstance(layer, Conv)) for part in parts)
    is_vgg = all(groups) and parts == [_vgg_group(channels) for channels in groups]
    names = [
        f"encoder/block{number}/{name}"
        for number, part in enumerate(parts, 1)
        for name, _ in named(part, "conv" if is_vgg else "layer")
    ]
    for name, piece in zip(names, pieces):
        _put(out, name, piece)
    return (groups, ()) if is_vgg else ((), frame or (Activation("linear"),))


def _vgg_group(channels: tuple[int, ...]) -> tuple[FrameLayer, ...]:
    pairs = [(Conv(features, (3, 3)), Activation("relu")) for features in channels]
    return (*(layer for pair in pairs for layer in pair), Pool("max", (2, 2), (2, 2)))


def _head_layers(out: Converted, pieces: list[Piece], prefix: str) -> tuple[HeadLayer, ...]:
    layers = tuple(piece.layer for piece in pieces if isinstance(piece.layer, HeadLayer))
    for (name, _), piece in zip(named(layers, prefix), pieces):
        _put(out, name, piece)
    return layers


def _put(out: Converted, name: str, piece: Piece) -> None:
    joint = "_" if isinstance(piece.layer, Recurrence) else "/"
    out.weights |= {key.replace("/", f"/{name}{joint}", 1): array for key, array in piece.weights.items()}
