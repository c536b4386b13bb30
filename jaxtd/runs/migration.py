"""From a config.json of format 1 or 2 to format 3. No other code knows that there were earlier formats."""

from collections.abc import Mapping

import msgspec

from jaxtd.config import settings
from jaxtd.config.schema import DISTANCES

# How runs of format 1 behaved, where today's default is another.
_DEFAULTS_OF_FORMAT_1: dict[str, object] = {
    "data.flip": True,
    "data.resize": "crop",
    "data.cover": False,
    "data.min_fps": 0.0,
    "data.square_pixels": False,
    "train.restore_best": False,
}
# What the presets of format 1 set, and today's do not.
_PRESETS_OF_FORMAT_1: dict[str, tuple[object, ...]] = {
    "data.max_frames": (32,),
    "data.zoom": (0.15, 0.8),
    "data.shift": (0.12, 0.2),
    "data.speed": (0.2, 0.3),
    "data.brightness": (0.3,),
    "data.contrast": (0.4,),
    "model.features": ("average",),
    "model.differences": ("none", "features"),
    "model.standardise": (False,),
}


class _Timing(msgspec.Struct):
    window: int | None = None


class _Earlier(msgspec.Struct):
    """What the migration reads."""

    format: int
    config: dict[str, dict[str, object]]
    layout: dict[str, object]
    first_format: int = 1  # A run that was resumed has been written again in format 2.
    adapted: tuple[str, ...] = ()
    timing: _Timing = msgspec.field(default_factory=_Timing)


def migrated(stored: Mapping[str, object]) -> Mapping[str, object]:
    """Those formats do not say what the user gave, so that is whatever jaxtd cannot have chosen."""
    if stored["format"] not in (1, 2):
        return stored
    earlier = msgspec.convert(stored, _Earlier)
    values = settings.flat(earlier.config)
    not_given = {"data.range", "data.per_animal", *settings.STORED, *earlier.adapted}
    if values.get("data.tracks"):
        values["data.per_animal"] = False
    if earlier.format == 1:
        values = _DEFAULTS_OF_FORMAT_1 | values
    if earlier.first_format == 1:
        not_given |= {key for key, value in values.items() if (key, value) in _DEFAULTS_OF_FORMAT_1.items()}
        not_given |= {key for key, value in values.items() if value in _PRESETS_OF_FORMAT_1.get(key, ())}
        if not values.get("data.path"):
            values["data.generator"] = 1
    if (earlier.timing.window or 0) >= 2 * msgspec.convert(values["data.frames"], int):
        not_given.add("model.readout")
    layout = dict(earlier.layout)
    for part in ("before_cell", "after_cell"):
        layers = msgspec.convert(layout.get(part, ()), list[dict[str, object] | tuple[int, str]])
        layout[part] = [layer for each in layers for layer in _layers(each)]
    given = {key: value for key, value in values.items() if key in settings.PLANNED and key not in not_given}
    if values.get("data.tracks"):
        values["data.signals"] = DISTANCES
    return {**stored, "config": settings.nested(values), "given": given, "layout": layout, "narrow_on_cpu": False}


def _layers(stored: dict[str, object] | tuple[int, str]) -> list[dict[str, object]]:
    """Format 1 has a dense layer as its units and its activation."""
    if isinstance(stored, dict):
        return [stored]
    units, activation = stored
    return [{"kind": "Dense", "units": units}, {"kind": "Activation", "name": activation}]
