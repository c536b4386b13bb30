"""A run's copy of data.corrections. A round of review is often saved over the last, and downloads get deleted."""

import dataclasses
import filecmp
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxtd.config.schema import Config
from jaxtd.runs import fileio

_COPY = "corrections-used"  # with the ending of the file that it copies


def copy_in(folder: Path) -> Path | None:
    return next(folder.glob(f"{_COPY}*"), None)


def keep(folder: Path, path: str | None) -> None:
    if path and os.path.isfile(path) and not copy_in(folder):
        fileio.write_whole(folder / f"{_COPY}{Path(path).suffix}", Path(path).read_bytes())


def are_kept(folder: Path, path: str) -> bool:
    """Whether the file still holds those that the run was trained with."""
    copy = copy_in(folder)
    return bool(copy and os.path.isfile(path) and filecmp.cmp(copy, path, shallow=False))


def located(config: Config, folder: Path) -> Config:
    """Naming the copy, once the file has changed or gone."""
    copy = copy_in(folder)
    if not (copy and config.data.corrections) or are_kept(folder, config.data.corrections):
        return config
    return dataclasses.replace(config, data=dataclasses.replace(config.data, corrections=str(copy)))


def rounds(folder: Path) -> Iterator[Path]:
    """The folders beside a run for the models of each round of review."""
    name = re.sub(r"-corrected(-\d+)?$", "", folder.name)
    yield folder.with_name(f"{name}-corrected")
    for number in itertools.count(2):
        yield folder.with_name(f"{name}-corrected-{number}")
