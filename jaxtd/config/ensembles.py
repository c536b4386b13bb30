"""model.ensemble: one config that stands for several, whose models see the same frames and are averaged."""

from collections.abc import Sequence

from jaxtd.config import custom, planning, settings
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError

MOST_MEMBERS = 64
_OF_THE_WHOLE = ("model.ensemble", *planning.TUNED)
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
    changes = config.model.ensemble
    if not changes:
        return []
    if not 2 <= len(changes) <= MOST_MEMBERS:
        raise JaxtdError(f"model.ensemble needs from 2 to {MOST_MEMBERS} models, with ; between them.")
    if shared := [key for own in changes for key in own if not key.startswith(_MAY_DIFFER) or key in _OF_THE_WHOLE]:
        raise JaxtdError(f"model.ensemble sets {shared[0]}, which its models must share. Give that for the whole.")
    common = planning.without(config, _OF_THE_WHOLE)
    configs = [planning.with_given(common, own) for own in changes]
    if any(custom.used(member) != custom.used(config) for member in configs):
        raise JaxtdError("model.ensemble's models must share their custom code. Give that for the whole.")
    return configs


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


def with_share(config: Config, share: object) -> Config:
    """As a model of a blend. `share` is a number, or one for each target."""
    return planning.with_settled(config, {"model.share": share})


def fit_together(one: Config, other: Config) -> bool:
    shared = (*_SHARED, "model.temperature")  # Their mean has only one.
    return settings.differing(one, other).isdisjoint(shared) and custom.used(one) == custom.used(other)


def joined(configs: Sequence[Config]) -> Config:
    """The first, standing for them all."""
    flats = [settings.flatten(config) for config in configs]
    keys = [key for key in flats[0] if key.startswith(_MAY_DIFFER) and len({flat[key] for flat in flats}) > 1]
    changes = [{key: flat[key] for key in keys or ["train.seed"]} for flat in flats]
    return planning.with_settled(configs[0], {"model.ensemble": changes}) if configs[1:] else configs[0]
