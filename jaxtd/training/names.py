"""Checking and completing the names of a config's parts, without importing JAX."""

from jaxtd import tasks
from jaxtd.config import custom, ensembles, settings
from jaxtd.config.schema import Config
from jaxtd.models import encoders, sequence
from jaxtd.runtime.terminal import warn
from jaxtd.transforms.hub import features as hub_features

_NO_ADDITIONS = {"optim.clip_norm": None, "optim.weight_decay": 0.0, "optim.encoder_lr_scale": 1.0}


def check_names(config: Config) -> None:
    for member in ensembles.members(config):
        check_names(member)
    for name, registry in ((config.model.encoder, encoders), (config.model.cell, sequence)):
        if not custom.is_code(name):
            registry.place_of(name)
    tasks.kind(config)


def as_stored(config: Config) -> Config:
    """With the revision of an encoder from the Hub, and without what the user's own optimiser leaves unused."""
    return hub_features.pinned(_without_additions(config))


def _without_additions(config: Config) -> Config:
    """The user's own optimiser is used as it is given, and the stored settings say so."""
    if not custom.is_code(config.optim.name):
        return config
    values = settings.flatten(config)
    for key in settings.given(config) & _NO_ADDITIONS.keys():
        if values[key] not in (0, _NO_ADDITIONS[key]):
            warn(f"{key} is not used, since your own optimiser is used as it is given. Build that into it.")
    return settings.override(config, _NO_ADDITIONS)
