"""The files that a command reads for each kind of argument. All are generators, which run only if they are needed."""

import contextlib
import dataclasses
import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.config import custom, settings
from jaxtd.config.loading import load_config, presets
from jaxtd.config.schema import Config, DataConfig
from jaxtd.errors import JaxtdError
from jaxtd.runs import authorship

if TYPE_CHECKING:
    from jaxtd.annotations.clips import Listing
    from jaxtd.media.timeline import Media

Given = dict[str, str]  # the settings on the command line
Finder = Callable[[str, Given], Iterator[str | Path]]


def of_file(path: str, given: Given) -> Iterator[str | Path]:
    """A folder may take outputs. The command protects what it finds there."""
    yield from filter(os.path.isfile, [os.path.expanduser(path)])


def of_run(path: str, given: Given) -> Iterator[str | Path]:
    """With the lists and the code that its settings name."""
    from jaxtd.runs.directory import Run

    yield from Run(path).files()
    with contextlib.suppress(JaxtdError):
        yield from named_by(Run(path).record().config)


def of_run_and_its_data(path: str, given: Given) -> Iterator[str | Path]:
    from jaxtd.runs.directory import Run

    yield from of_run(path, given)
    with contextlib.suppress(JaxtdError):
        yield from of_settings(Run(path).record().with_given(given).config)


def of_config(name: str, given: Given) -> Iterator[str | Path]:
    """A config file or a preset, with its data."""
    yield from of_file(name, given)
    yield from filter(None, [presets().get(name)])
    with contextlib.suppress(JaxtdError):
        yield from of_settings(load_config(name, given))


def of_labels(path: str, given: Given) -> Iterator[str | Path]:
    """Anything that data.path takes, or a run, which stands for its events."""
    yield from of_run(path, given)
    yield from of_given(given | {"data.path": path})


def of_given(given: Given) -> Iterator[str | Path]:
    yield from of_settings(settings.to_config(given))


def of_settings(config: Config) -> Iterator[str | Path]:
    yield from named_by(config)
    data = settings.anchor(config).data
    for path in filter(None, (data.path, data.val_path, data.test_path)):
        yield from _listed(path, data)
    for place in filter(None, (data.path, data.val_path, data.test_path, data.labels)):
        # The readers also consult files that give no row. Those that jaxtd wrote there are earlier outputs.
        yield from (path for path in _consulted(place) if authorship.origin_of(path) is None)


def named_by(config: Config) -> Iterator[str | Path]:
    """The files that settings name themselves."""
    values = settings.flatten(config)
    names = [values[key] for key, field in settings.FIELDS.items() if field.metadata["path"]]
    names += [config.model.weights, *map(custom.file_of, custom.used(config).values())]
    for name in filter(None, names):
        yield from of_file(str(name), {})


def of_media(recordings: Iterable["Media"]) -> Iterator[str | Path]:
    for media in recordings:
        yield media.name  # A file written into a folder of frames would become one of them.
        with contextlib.suppress(JaxtdError):
            yield from media.source().paths


def of_listing(listing: "Listing") -> Iterator[str | Path]:
    yield from {row.origin.source for clip in listing.clips for row in clip.annotations}
    yield from (problem.path for problem in listing.problems)
    yield from of_media(clip.media for clip in listing.clips)


def _listed(path: str, data: DataConfig) -> Iterator[str | Path]:
    """The label files and recordings. It may not be known yet whether those are videos or their tracks."""
    from jaxtd.annotations import on_tracks
    from jaxtd.annotations.read import read_annotations
    from jaxtd.annotations.table import Asked, every_kind

    asked = Asked((*every_kind(per_frame=True), *every_kind(per_frame=False)))
    for tracks in (data.tracks, not data.tracks):
        reading = dataclasses.replace(data, tracks=tracks)
        with contextlib.suppress(JaxtdError):
            annotations = on_tracks.apply(read_annotations(path, reading, asked), reading)
            yield from {row.origin.source for row in annotations.rows}
            yield from (problem.path for problem in annotations.problems)
            yield from of_media({row.media.name: row.media for row in annotations.rows}.values())
            return


def _consulted(place: str) -> Iterator[Path]:
    """What may say something of the labels at `place`, such as an empty label file or the names of the classes."""
    from jaxtd.media import files

    suffixes = files.LISTS | {".txt"}
    if os.path.isdir(place):
        yield from (path for path in Path(place).rglob("*") if files.suffix(path.name) in suffixes)
        yield from Path(place).glob("*.npy")
    elif not os.path.exists(place):
        yield from map(Path, glob.glob(place))
    elif files.suffix(place) == ".npy":
        yield from Path(place).parent.glob("*.npy")
    else:
        yield Path(place).with_name("classInd.txt")
