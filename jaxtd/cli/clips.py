"""What `predict` and `embed` share: their clips, their model, and going on past a clip that cannot be read."""

import argparse
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxtd.cli.arguments import Parser, overrides
from jaxtd.config import settings
from jaxtd.config.schema import Config
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import warn

if TYPE_CHECKING:
    from jaxtd.inference.network import Network
    from jaxtd.media.timeline import Media


def declare(parser: Parser) -> None:
    parser.add_run()
    parser.add_argument("clips", nargs="+", metavar="CLIP", help="a file, a folder of images, or a folder to search")
    declare_settings(parser)


def declare_settings(parser: Parser) -> None:
    parser.add_settings(
        ("data.crop", "data.rate", "train.batch_size", "devices.count", "devices.visible", "devices.memory")
    )
    parser.add_argument("--crop", dest="data.crop", default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def network_of(arguments: Namespace) -> "Network":
    from jaxtd.inference import network
    from jaxtd.runs.directory import Run

    given = overrides(arguments)
    Run(arguments.run).trusted_record(arguments.trust_code)  # fails before JAX starts
    devices = startup.start(settings.override(Config(), given).devices)
    record, weights = network.load(arguments.run, arguments.checkpoint, arguments.trust_code)
    return network.Network(network.for_new_clips(arguments.run, record, given), weights, devices)


def found_in(arguments: Namespace) -> Iterator["Media"]:
    from jaxtd.media import files, search
    from jaxtd.media.opening import media_of
    from jaxtd.runs.directory import Run

    of_tracks = Run(arguments.run).record().config.data.tracks
    for path in arguments.clips:
        skipped = search.Skipped()
        with files.reading(path):
            inside = search.search_tracks(path) if of_tracks else search.search(path, skipped)
            found = list(inside) if os.path.isdir(path) else [media_of(path)]
        for note in skipped.notes():
            warn(note)
        if not found:
            raise JaxtdError(f"There are no clips in {path}. Give videos, folders of images or .npy files.")
        yield from found


class Failures:
    """The other clips are still worth their answers."""

    def __init__(self, clips: int) -> None:
        self._clips, self._reasons = clips, list[str]()

    def add(self, error: BadClip) -> None:
        self._reasons.append(str(error))
        if self._clips > 1:
            warn(str(error))

    def check(self) -> None:
        if self._reasons:
            raise JaxtdError(
                f"{len(self._reasons)} of {counted(self._clips, 'clip')} could not be read: {some(self._reasons, 1)}."
            )
