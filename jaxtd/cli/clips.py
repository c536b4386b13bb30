"""What `predict` and `embed` share: their clips, their model, and going on past a clip that cannot be read."""

import dataclasses
import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, overrides
from jaxtd.config import settings
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.runs import authorship
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import warn

if TYPE_CHECKING:
    from jaxtd.cli.sheets import Sheets
    from jaxtd.inference.network import Network
    from jaxtd.media.timeline import Media


def declare(parser: Parser) -> None:
    parser.add_run()
    parser.add_input(
        "clips", "CLIP", "a file, a folder of images, a folder to search, or a sheet of recordings", nargs="+"
    )
    declare_settings(parser)


def declare_settings(parser: Parser) -> None:
    parser.add_settings(
        (
            "data.crop",
            "data.rate",
            "data.root",
            "train.batch_size",
            "devices.count",
            "devices.visible",
            "devices.memory",
        )
    )


def network_of(arguments: Namespace, clips: Sequence["Media"] = ()) -> "Network":
    from jaxtd.inference import network
    from jaxtd.media.crops import box_in
    from jaxtd.runs.directory import Run

    given: dict[str, object] = dict(overrides(arguments))
    if clips and all(box_in(media.name) for media in clips):  # A sheet gives each its own, so none need be asked for.
        given.setdefault("data.crop", box_in(clips[0].name))
    Run(arguments.run).trusted_record(arguments.trust_code)  # fails before JAX starts
    devices = startup.start(settings.to_config(given).devices)
    record, weights = network.load(arguments.run, arguments.checkpoint, arguments.trust_code)
    return network.Network(network.for_new_clips(arguments.run, record, given), weights, devices)


def given_in(
    arguments: Namespace, outputs: Sequence[Path | None] = (), sheets: "Sheets | None" = None
) -> list["Media"]:
    """A folder that is searched may hold what an earlier command wrote to `outputs`, which is no clip."""
    from jaxtd.annotations import sheet
    from jaxtd.cli.sheets import Sheets
    from jaxtd.media import beside, files, search, tracked
    from jaxtd.media.opening import media_of
    from jaxtd.runs.directory import Run

    data = Run(arguments.run).record().config.data
    data = dataclasses.replace(data, rate=settings.to_config(overrides(arguments)).data.rate or data.rate)
    of_tracks = data.tracks
    named = set(map(os.path.realpath, arguments.clips))
    written = {os.path.realpath(path) for path in outputs if path} - named
    clips: list[Media] = []
    for path in arguments.clips:
        if sheet.is_one(path) or (not of_tracks and files.suffix(path) in sheet.SUFFIXES and not os.path.isdir(path)):
            clips += (sheets or Sheets()).read(path, overrides(arguments).get("data.root"), data)
            continue
        skipped = search.Skipped()
        with files.reading(path):
            inside = search.search_tracks(path) if of_tracks else search.search(path, skipped)
            listed = list(inside) if os.path.isdir(path) else [media_of(path)]
        listed = [media for media in listed if not _is_among(written, media) or os.path.realpath(media.name) in named]
        searched = {media.name for media in listed} if of_tracks and os.path.isdir(path) else set()
        for note in (*skipped.notes(), *search.note_on_filtered(searched)):
            warn(note)
        if not listed:
            raise JaxtdError(f"There are no clips in {path}. Give videos, folders of images or .npy files.")
        clips += [tracked.for_run(media, data) for media in listed]
    if of_tracks:
        arguments.outputs.protect(filter(None, (beside.video_of(media.name) for media in clips)))
    arguments.outputs.protect(inputs.of_media(clips))
    return clips


def _is_among(outputs: set[str], media: "Media") -> bool:
    """Whether jaxtd wrote it, as one of these files or into one of these folders."""
    real = os.path.realpath(media.name)
    if outputs.isdisjoint([real, os.path.dirname(real)]):
        return False
    try:
        return all(authorship.origin_of(Path(path)) is not None for path in media.source().paths)
    except BadClip:
        return False


class Failures:
    """The other clips are still worth their answers."""

    def __init__(self, clips: int) -> None:
        self._clips = clips
        self._reasons: list[str] = []
        self.names: list[str] = []

    def add(self, media: "Media", error: BadClip) -> None:
        self._reasons.append(str(error))
        self.names.append(media.name)
        if self._clips > 1:
            warn(str(error))

    def check(self, advice: str = "") -> None:
        if self._reasons:
            count = f"{len(self._reasons)} of {counted(self._clips, 'clip')}"
            raise JaxtdError(f"{count} could not be read: {some(self._reasons, 1)}. {advice}".rstrip())

    def check_nothing_is_lost(self, arguments: Namespace, has_answers: Callable[[list[str]], bool]) -> None:
        """Before --out is replaced. `has_answers` says whether it holds those of any of these clips."""
        if len(self.names) == self._clips:
            self.check()
        if self.names and os.path.isfile(arguments.out) and not arguments.overwrite and has_answers(self.names):
            self.check(
                f"{arguments.out} is left as it was, since it has earlier answers that would be lost. Give another "
                "--out, or add --overwrite."
            )
