"""Finding a run's files again after the run and its data have moved together."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

from jaxtd.config import settings
from jaxtd.config.schema import Config

Locate = Callable[[str], str]  # from the path that a run stored to where that is now


def locator(before: str | None, now: Path, data: str | None) -> Locate:
    """`before` and `now` are the run's places, and `data` is the data's path as the run stored it."""
    if not (before and data and settings.is_gone(data)):
        return str

    def alongside(path: str) -> str:
        return os.path.normpath(now / os.path.relpath(path, before))

    if settings.is_gone(alongside(data)):  # The run has moved by itself.
        return str
    is_folder = functools.cache(os.path.isdir)

    def locate(path: str) -> str:
        """A clip's name may end in a span or a crop, so its folder decides."""
        folder, name = os.path.split(path)
        if not os.path.isabs(path) or not is_folder(alongside(folder)):
            return path
        return os.path.join(alongside(folder), name)

    return locate


def located(config: Config, locate: Locate) -> Config:
    values = settings.flatten(config)
    keys = [key for key, field in settings.FIELDS.items() if field.metadata["path"] and values[key]]
    moved = {key: locate(values[key]) for key in keys}
    return settings.override(config, {key: path for key, path in moved.items() if not settings.is_gone(path)})
