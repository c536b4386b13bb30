"""From decoded frames to what the network takes. A new transform is a file here, and a line in `TRANSFORMS`."""

from collections.abc import Sequence

from jaxtd.config import ensembles
from jaxtd.config.schema import Config
from jaxtd.transforms.flow import Flow
from jaxtd.transforms.flow_grid import PixelsAndFlow
from jaxtd.transforms.joined import Joined
from jaxtd.transforms.pixels import Differences, Pixels
from jaxtd.transforms.tracks import Tracks
from jaxtd.transforms.transform import Transform

TRANSFORMS: list[type[Transform]] = [Tracks, Flow, PixelsAndFlow, Differences, Pixels]


def of(config: Config) -> Transform:
    """The first that applies."""
    if config.model.ensemble:
        return for_all(ensembles.members(config))
    return next(kind for kind in TRANSFORMS if kind.applies(config))(config)


def for_all(configs: Sequence[Config]) -> Transform:
    """One that serves several models which see the same frames."""
    ways: dict[tuple[object, ...], Transform] = {}
    for each in map(of, configs):
        ways[each.cache_key] = max(ways.get(each.cache_key, each), each, key=lambda way: way.extra_frames)
    first, *others = ways.values()
    return Joined(ensembles.joined(configs), (first, *others)) if others else first
