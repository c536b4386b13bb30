"""The layers of an imported network, as plain data. Channels come last, and pairs are height, then width."""

import typing

import msgspec

Pair = tuple[int, int]
CellOptions = tuple[tuple[str, str | bool], ...]  # fields of a built-in cell


class Tagged(msgspec.Struct, frozen=True, tag=True, tag_field="kind"):
    """It is stored with its class's name."""


class Conv(Tagged, frozen=True):
    """With a bias."""

    features: int
    window: Pair
    strides: Pair = (1, 1)
    padding: str = "same"  # or valid; where it is uneven, the end gets more
    dilation: Pair = (1, 1)
    groups: int = 1


class Pool(Tagged, frozen=True):
    reduction: str  # max, or average, which leaves padding out
    window: Pair
    strides: Pair
    padding: str = "valid"


class GlobalPool(Tagged, frozen=True):
    """To a map of one pixel."""

    reduction: str


class Pad(Tagged, frozen=True):
    """With zeros, before and after. A negative number crops."""

    rows: Pair
    columns: Pair


class Dense(Tagged, frozen=True):
    units: int


class BatchNorm(Tagged, frozen=True):
    epsilon: float
    momentum: float


class Activation(Tagged, frozen=True):
    name: str
    alpha: float = 1.0  # of elu, and the slope of leaky_relu
    ceiling: float | None = None


class Rescale(Tagged, frozen=True):
    """`values * scale + offset`, each one number or one for each channel."""

    scale: tuple[float, ...]
    offset: tuple[float, ...]


class Recurrence(Tagged, frozen=True):
    """A recurrent layer that gives an output for each frame."""

    cell: str
    hidden: int
    options: CellOptions = ()
    bidirectional: bool = False
    merge: str = "concat"


ChannelLayer = Dense | BatchNorm | Activation | Rescale  # these act on the last axis, wherever they stand
FrameLayer = Conv | Pool | GlobalPool | Pad | ChannelLayer
HeadLayer = Recurrence | ChannelLayer
Layer = FrameLayer | HeadLayer
L = typing.TypeVar("L", bound=Layer)


def named(layers: tuple[L, ...], prefix: str) -> list[tuple[str, L]]:
    """Each layer with the name of its weights. Only those that have some are counted."""
    pairs = []
    count = 0
    for layer in layers:
        count += isinstance(layer, Conv | Dense | BatchNorm | Recurrence)
        pairs.append((f"{prefix}{count}", layer))
    return pairs


def blocks(layers: tuple[FrameLayer, ...]) -> list[tuple[FrameLayer, ...]]:
    """What model.freeze counts. A block begins at the first convolution after a pool or a stride."""
    grouped: list[tuple[FrameLayer, ...]] = [()]
    for layer in layers:
        shrunk = any(isinstance(last, Conv | Pool) and last.strides != (1, 1) for last in grouped[-1])
        if isinstance(layer, Conv) and shrunk and any(isinstance(last, Conv) for last in grouped[-1]):
            grouped.append(())
        grouped[-1] += (layer,)
    return grouped
