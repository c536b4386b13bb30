"""From decoded frames to what the network takes. A new transform is a file here, and a line in `TRANSFORMS`."""

from jaxtd.config.schema import Config
from jaxtd.transforms.flow import Flow
from jaxtd.transforms.flow_grid import PixelsAndFlow
from jaxtd.transforms.pixels import Differences, Pixels
from jaxtd.transforms.tracks import Tracks
from jaxtd.transforms.transform import Transform

TRANSFORMS: list[type[Transform]] = [Tracks, Flow, PixelsAndFlow, Differences, Pixels]


def of(config: Config) -> Transform:
    """The first that applies."""
    return next(kind for kind in TRANSFORMS if kind.applies(config))(config)
