"""Finding a run's files again after the run and its data have been moved or copied together."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxtd.config import settings
from jaxtd.config.schema import Config

_SAMPLE = 20  # recordings that show whether a project is a copy
Locate = Callable[[str], str]  # from the path that a run stored to where that is now


def locator(before: str | None, now: Path, data: str | None, clips: Callable[[], Sequence[str]]) -> Locate:
    """`before` and `now` are the run's places. `data` and `clips` are the paths as the run stored them."""
    if not (before and data and os.path.isabs(data)):
        return str

    def alongside(path: str) -> str:
        return os.path.normpath(now / os.path.relpath(path, before))

    if alongside(data) == data or settings.is_gone(alongside(data)):  # At most the run has moved.
        return str
    if not settings.is_gone(data) and not _are_copied(clips(), os.path.commonpath([before, data]), alongside):
        return str  # The run was put into another project, whose data has the same name.
    is_folder = functools.cache(os.path.isdir)

    def locate(path: str) -> str:
        """A clip's name may end in a span or a crop, so its folder decides."""
        folder, name = os.path.split(path)
        if not os.path.isabs(path) or not is_folder(alongside(folder)):
            return path
        return os.path.join(alongside(folder), name)

    return locate


def _are_copied(clips: Sequence[str], project: str, alongside: Locate) -> bool:
    """Whether at least half of the recordings that lie within the folder `project` are also beside the run."""
    files = {clip.partition("#")[0] for clip in clips[:: len(clips) // _SAMPLE + 1]}
    own = [file for file in files if Path(file).is_relative_to(project) and os.path.exists(file)]

    def is_copied(file: str) -> bool:
        copy = alongside(file)
        return os.path.exists(copy) and (os.path.isdir(file) or os.path.getsize(copy) == os.path.getsize(file))

    return 2 * sum(map(is_copied, own)) >= len(own)


def located(config: Config, locate: Locate) -> Config:
    values = settings.flatten(config)
    moved = {key: locate(str(values[key])) for key in settings.PATHS if values[key]}
    there = {key: path for key, path in moved.items() if not settings.is_gone(path)}
    return settings.unflatten(values | there, config.preset)
