"""Checking the names of a config's parts, without importing JAX."""

from jaxtd import tasks
from jaxtd.config import custom, ensembles
from jaxtd.config.schema import Config
from jaxtd.models import encoders, sequence


def check_names(config: Config) -> None:
    for member in ensembles.members(config):
        check_names(member)
    for name, registry in ((config.model.encoder, encoders), (config.model.cell, sequence)):
        if not custom.is_code(name):
            registry.place_of(name)
    tasks.kind(config)
