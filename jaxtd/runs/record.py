"""`config.json`: all that is needed to build a run's model and feed it again."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from jaxtd.config import settings
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config

FORMAT = 1


@dataclass(frozen=True)
class Preprocessing:
    """The model sees `(pixel - mean) / std`, for pixels from 0 to 255 with their channels in `order`."""

    mean: tuple[float, ...] = (127.5, 127.5, 127.5)
    std: tuple[float, ...] = (127.5, 127.5, 127.5)
    order: str = "rgb"


@dataclass(frozen=True)
class Layout:
    """Where an imported network differs from the built-in ones."""

    groups: tuple[tuple[int, ...], ...] = ()  # channels of VGG's convolutions
    before_cell: tuple[tuple[int, str], ...] = ()  # dense layers, as (units, activation)
    after_cell: tuple[tuple[int, str], ...] = ()
    cell_options: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Record:
    config: Config
    classes: tuple[str, ...]
    preprocessing: Preprocessing = Preprocessing()
    layout: Layout = Layout()
    frame_spacing: float | None = None  # seconds between the frames that training saw
    demonstration: bool = False
    init: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()

    def with_config(self, config: Config) -> "Record":
        return dataclasses.replace(self, config=config)

    def to_json(self) -> dict[str, Any]:
        plain = dataclasses.asdict(self.with_config(Config()))
        return {"format": FORMAT, **plain, "config": settings.to_json(self.config)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        fields = {f.name: _tuples(stored[f.name]) for f in dataclasses.fields(cls)}
        fields["config"] = validate(settings.from_json(stored["config"]))
        fields["preprocessing"] = Preprocessing(**fields["preprocessing"])
        fields["layout"] = Layout(**fields["layout"])
        return cls(**fields)


def _tuples(value: Any) -> Any:
    """JSON's lists as tuples, since Flax modules must be hashable."""
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
