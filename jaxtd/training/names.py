"""Checking and completing the names of a config's parts, without importing JAX."""

from jaxtd import tasks
from jaxtd.config import custom, ensembles, settings
from jaxtd.config.planning import NO_ADDITIONS, Facts, planned
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.models import encoders, sequence
from jaxtd.runtime.terminal import warn
from jaxtd.transforms.hub import features as hub_features


def check_names(config: Config) -> None:
    for member in ensembles.members(config):
        check_names(member)
    for name, registry in ((config.model.encoder, encoders), (config.model.cell, sequence)):
        if not custom.is_code(name):
            registry.place_of(name)
    tasks.kind(config)


def check_can_learn(config: Config) -> None:
    """That no encoder with weights is left to a solved head. This holds for whole recipes, and not for bare flags."""
    for member in ensembles.members(config) or [config]:
        model = member.model
        if model.is_solved and model.freeze != "all" and encoders.described(model.encoder).is_network:
            raise JaxtdError("model.cell ridge takes no steps, so the encoder cannot learn. Give --model.freeze all.")


def warn_of_unused(config: Config) -> None:
    values = settings.flatten(config)
    for key in settings.given(config) & NO_ADDITIONS.keys() if custom.is_code(config.optim.name) else ():
        if values[key] not in (0, NO_ADDITIONS[key]):
            warn(f"{key} is not used, since your own optimiser is used as it is given. Build that into it.")


def pinned(config: Config) -> Config:
    """With the revision of an encoder from the Hub, and without what the user's own optimiser leaves unused."""
    return planned(config, Facts(revisions=hub_features.revisions(config)))
