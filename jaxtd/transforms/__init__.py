"""From decoded frames to what the network takes. A new stream is a file here, and a line in one of these lists."""

from jaxtd.config import ensembles
from jaxtd.config.schema import Config
from jaxtd.transforms.flow import Flow
from jaxtd.transforms.flow_grid import FlowGrid
from jaxtd.transforms.hub.features import HubFeatures
from jaxtd.transforms.pixels import Differences, Pixels
from jaxtd.transforms.stream import InputStream, Streams
from jaxtd.transforms.tracks import Tracks

# The encoder sees the first that applies.
ENCODED: list[type[InputStream]] = [Tracks, HubFeatures, Flow, Differences, Pixels]
BESIDE: list[type[InputStream]] = [FlowGrid]  # all that apply join the encoder's features


def of(config: Config) -> Streams:
    """An ensemble has those of its members, each once. Where several have one name, the later ones are numbered."""
    distinct: dict[tuple[object, ...], InputStream] = {}
    for stream in (each for member in _models(config) for each in _of_model(member)):
        distinct.setdefault(stream.cache_key, stream)
    named: dict[str, InputStream] = {}
    for stream in distinct.values():
        repeats = sum(name.startswith(stream.name) for name in named)
        named[f"{stream.name}{repeats + 1}" if repeats else stream.name] = stream
    return named


def extra_frames(config: Config) -> int:
    """How many more frames go in than the encoder sees."""
    return max(_of_model(member)[0].extra_frames for member in _models(config))


def _models(config: Config) -> list[Config]:
    return ensembles.members(config) or [config]


def _of_model(config: Config) -> list[InputStream]:
    encoded = next(kind for kind in ENCODED if kind.applies(config))
    return [encoded(config), *(kind(config) for kind in BESIDE if kind.applies(config))]
