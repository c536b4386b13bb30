"""What decides a network beside its settings: its window, how its input is scaled, and an imported one's layers."""

from dataclasses import dataclass

from jaxtd.config.layers import CellOptions, FrameLayer, HeadLayer

STILL = 128  # the byte that stands for no motion in stored flow


@dataclass(frozen=True)
class Timing:
    """What a run measures of its clips' lengths and rates, so that it sees all of each, and later ones alike."""

    window: int | None = None  # frames that the model takes at once, where that is more than data.frames
    longest: float | None = None  # seconds
    rate: float | None = None  # the usual frames a second, which clips without timestamps are taken to have
    fps: float | None = None  # at which a run with an answer for each frame sees every recording


@dataclass(frozen=True)
class Body:
    """The usual one of the tracked animals."""

    has_point: tuple[bool, ...]  # for each keypoint. The others are of things around it
    shape: tuple[tuple[float, ...], ...]  # each point's place in the body's own frame, at a size of 1
    size: float = 1.0  # in the files' units
    place: tuple[float, ...] = ()  # of its centre, in body sizes


@dataclass(frozen=True)
class Preprocessing:
    """The model sees `(pixel - mean) / std`, for pixels from 0 to 255 with their channels in `order`."""

    mean: tuple[float, ...] = (127.5, 127.5, 127.5)
    std: tuple[float, ...] = (127.5, 127.5, 127.5)
    order: str = "rgb"  # bgr, or grey: one channel, (299 red + 587 green + 114 blue + 500) // 1000
    body: Body | None = None  # for keypoints, whose signals `mean` and `std` scale


@dataclass(frozen=True)
class Layout:
    """Where an imported network differs from the built-in ones.

    In order: `groups` or `frame`, model.features, `before_cell`, the cell, `merge`, `after_cell`, the head.
    """

    groups: tuple[tuple[int, ...], ...] = ()  # channels of the encoder vgg16's convolutions
    frame: tuple[FrameLayer, ...] = ()  # of the encoder `imported`
    before_cell: tuple[HeadLayer, ...] = ()  # a stack's recurrent layers are here, but for its last
    after_cell: tuple[HeadLayer, ...] = ()
    cell_options: CellOptions = ()
    merge: str = "concat"  # of the cell's two directions
    centres: int = 0  # of a solved head's kernel
