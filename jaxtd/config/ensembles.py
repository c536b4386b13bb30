"""model.ensemble: one config that stands for several, whose models see the same frames and are averaged."""

from collections.abc import Collection, Sequence

from jaxtd.config import custom, settings
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError

MOST_MEMBERS = 64
_OF_THE_WHOLE = {"model.ensemble": None, "model.temperature": 1.0, "task.decoding": None}
_FRAMES = (
    "frames",
    "fps",
    "min_fps",
    "cover",
    "max_frames",
    "rate",
    "adapt",
    "crop",
    "range",
    "tracks",
    "channels",
    "per_animal",
    "pool",
)
_SHARED = ("task.kind", "task.per_frame", "data.resize", "data.square_pixels", *(f"data.{name}" for name in _FRAMES))
_SEEING = ("signals", "size", "flow", "flip", "zoom", "shift", "speed", "brightness", "contrast")
_MAY_DIFFER = ("model.", "optim.", "train.", *(f"data.{name}" for name in _SEEING))  # how their names begin


def members(config: Config) -> list[Config]:
    """Empty for a single model."""
    changes = config.model.ensemble or ()
    if changes and not 2 <= len(changes) <= MOST_MEMBERS:
        raise JaxtdError(f"model.ensemble needs from 2 to {MOST_MEMBERS} models, with ; between them.")
    found = [settings.as_given(settings.override(config, own | _OF_THE_WHOLE), own) for own in changes]
    if shared := [key for own in changes for key in own if not key.startswith(_MAY_DIFFER) or key in _OF_THE_WHOLE]:
        raise JaxtdError(f"model.ensemble sets {shared[0]}, which its models must share. Give that for the whole.")
    if any(custom.used(member) != custom.used(config) for member in found):
        raise JaxtdError("model.ensemble's models must share their custom code. Give that for the whole.")
    return found


def shares(configs: Sequence[Config], names: int) -> list[list[float]]:
    """Each model's in their mean, for each of so many classes or targets."""
    given = [config.model.share for config in configs]
    for own in given:
        if isinstance(own, tuple) and (len(own) != names or configs[0].task.kind != "regress"):
            raise JaxtdError(f"model.share is {own}. Give one number, or to predict numbers, one for each target.")
    each = [own if isinstance(own, tuple) else (own,) * names for own in given]
    totals = list(map(sum, zip(*each)))
    if not all(totals):
        raise JaxtdError("model.share is 0 for all models of model.ensemble. Raise it for one.")
    return [[share / total for share, total in zip(own, totals)] for own in each]


def without(config: Config, keys: Collection[str]) -> Config:
    """All its models then take those settings from the whole."""
    dropped = {*keys, *(settings.LENGTHS if set(settings.LENGTHS) & set(keys) else ())}
    changes = config.model.ensemble or ()
    if not any(dropped & own.keys() for own in changes):
        return config
    kept = [{key: value for key, value in own.items() if key not in dropped} for own in changes]
    distinct = [own or {"train.seed": config.train.seed + n} for n, own in enumerate(kept)]
    return settings.override(config, {"model.ensemble": distinct})


def fit_together(one: Config, other: Config) -> bool:
    ours, theirs = settings.flatten(one), settings.flatten(other)
    return all(ours[key] == theirs[key] for key in _SHARED) and custom.used(one) == custom.used(other)


def joined(configs: Sequence[Config]) -> Config:
    """The first, standing for them all."""
    flats = [settings.flatten(config) for config in configs]
    keys = [key for key in flats[0] if key.startswith(_MAY_DIFFER) and len({flat[key] for flat in flats}) > 1]
    changes = [{key: flat[key] for key in keys or ["train.seed"]} for flat in flats]
    return settings.override(configs[0], {"model.ensemble": changes}) if configs[1:] else configs[0]
