"""Where `predict`'s answers go: the screen, a file that appears only when whole, or an annotation tool's."""

import contextlib
import csv
import json
import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from jaxtd.annotations.formats.writing import WRITERS, LabelledRecording, check_timed
from jaxtd.annotations.labelled_span import SubjectSpan
from jaxtd.cli.clips import Failures
from jaxtd.cli.printing import print_result
from jaxtd.cli.sheets import Sheets
from jaxtd.errors import JaxtdError, some
from jaxtd.inference.as_text import Block, csv_row, more_cells
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media import beside
from jaxtd.media.crops import box_in
from jaxtd.media.files import short_names
from jaxtd.media.timeline import Media
from jaxtd.runs import fileio
from jaxtd.runtime.terminal import say, warn

_TOOLS = {".boris": "BORIS", ".eaf": "ELAN", ".json": "Label Studio"}
_MOST_HELD = 2**22  # bytes
Write = Callable[[Media, Iterable[Block]], None]  # takes one clip's answers


def tool_of(arguments: Namespace) -> str | None:
    """That --out is for."""
    return _TOOLS.get(arguments.out.suffix.lower()) if arguments.out else None


def claim_for_tool(arguments: Namespace, names: list[str]) -> None:
    tool = tool_of(arguments)
    if not arguments.events:
        raise JaxtdError(f"{arguments.out} would be a file for {tool}, which needs --events. Or write a .csv.")
    if any(map(box_in, names)):
        raise JaxtdError(f"A file for {tool} has no place for the sheet's crops. Write a .csv.")
    if tool == "ELAN" and names[1:]:
        folder = arguments.out.with_suffix("")
        arguments.outputs.claim(*(folder / f"{name}.eaf" for name in short_names(names, suffixes=False).values()))


def claim_videos(arguments: Namespace, names: list[str]) -> dict[str, Path]:
    """Their paths, by the clips' names."""
    video = arguments.video
    if video.suffix.lower() == ".mp4" and not names[1:]:
        paths = {names[0]: video}
    elif video.suffix.lower() == ".mp4" or (video.suffix and not video.is_dir()):
        raise JaxtdError("--video takes a file ending in .mp4 for one recording, or else a folder.")
    else:
        arguments.outputs.claim_folder(video)
        paths = {name: video / f"{short}.mp4" for name, short in short_names(names, suffixes=False).items()}
    arguments.outputs.claim(*paths.values())
    return paths


@contextlib.contextmanager
def to_table(arguments: Namespace, sheets: Sheets, failures: Failures) -> Iterator[Write]:
    """To --out, or else to the screen."""
    if not arguments.out:
        yield _Table(arguments, sheets).to_screen
        return

    def has_answers(names: list[str]) -> bool:
        paths = _paths_of(names)
        with open(arguments.out, encoding="utf-8", errors="replace", newline="") as earlier:
            return any(os.path.abspath(row[0]) in paths for row in csv.reader(earlier) if row)

    table = _Table(arguments, sheets)
    with arguments.outputs.replacing(arguments.out) as file:
        yield lambda media, blocks: table.to_file(file, media, blocks)
        failures.check_nothing_is_lost(arguments, has_answers)
    say(f"Wrote {arguments.out}")


@contextlib.contextmanager
def to_tool(arguments: Namespace, sheets: Sheets, failures: Failures, network: Network) -> Iterator[Write]:
    tool = tool_of(arguments)
    out = arguments.out
    if tool == "Label Studio" and network.record.config.data.per_animal:
        raise JaxtdError("Label Studio's timeline cannot say which animal did it. Write a .boris or an .eaf.")
    labelled: list[LabelledRecording] = []
    unlinked: list[str] = []  # tracks without a video

    def collect(media: Media, coming: Iterable[Block]) -> None:
        blocks = list(coming)
        recordings = Recording.each(network.record, media)
        edges = check_timed(media.name, recordings[0].player_edges())
        subjects = [each.subject for each in recordings if each.subject]
        lines = [line for block in blocks for line in block.lines]
        spans = msgspec.json.decode(fileio.to_json(lines), type=list[SubjectSpan])
        video = beside.video_of(media.name) if recordings[0].timeline.channels else media.name
        if not video:
            unlinked.append(media.name)
        labelled.append(LabelledRecording(os.path.abspath(video or media.name), edges, spans, subjects))
        for block in blocks:
            _print_json(arguments, sheets, media, block)

    def has_answers(names: list[str]) -> bool:
        earlier = out.read_text("utf-8", "replace")
        return any(json.dumps(path) in earlier or f'//{path}"' in earlier for path in _paths_of(names))

    yield collect
    if unlinked:
        warn(f"{tool} cannot play tracks, and no video lies beside {some(unlinked)}. Link it there.")
    failures.check_nothing_is_lost(arguments, has_answers)
    for path, text in WRITERS[out.suffix.lower()](out, labelled, network.task.label_names).items():
        arguments.outputs.write(path, text)
        say(f"Wrote {path}, for {tool}")


class _Table:
    """A header stands before the first rows, and again wherever the columns change."""

    def __init__(self, arguments: Namespace, sheets: Sheets) -> None:
        self._arguments = arguments
        self._sheets = sheets
        self._header: list[str] = []

    def to_screen(self, media: Media, blocks: Iterable[Block]) -> None:
        for block in blocks:
            _print_json(self._arguments, self._sheets, media, block)
            if not self._arguments.json:
                text, self._header = self._text(media, block, self._header)
                print_result(self._arguments, None, text)

    def to_file(self, file: BinaryIO, media: Media, blocks: Iterable[Block]) -> None:
        """It gets all of a recording's answers, or none. Those of many hours wait on disk."""
        header = self._header
        with tempfile.SpooledTemporaryFile(_MOST_HELD) as waiting:
            for block in blocks:
                text, header = self._text(media, block, header)
                waiting.write(f"{text}\n".encode(errors="backslashreplace"))
                _print_json(self._arguments, self._sheets, media, block)
            waiting.seek(0)
            shutil.copyfileobj(waiting, file)
        self._header = header

    def _text(self, media: Media, block: Block, above: list[str]) -> tuple[str, list[str]]:
        """And the header that then holds."""
        if not block.header:
            return "\n".join(block.rows), above
        carried = self._sheets.carried(media, block.subject, block.header)
        header = [*block.header, *carried]
        heading = [] if header == above else [csv_row(header)]
        ending = more_cells(carried)
        return "\n".join(heading + [row + ending for row in block.rows]), header


def _print_json(arguments: Namespace, sheets: Sheets, media: Media, block: Block) -> None:
    if arguments.json and block.lines:
        carried = sheets.carried(media, block.subject, block.lines[0])
        for line in block.lines:
            print_result(arguments, line | carried, "")


def _paths_of(names: Sequence[str]) -> set[str]:
    """By which an earlier output may know these recordings."""
    return {os.path.abspath(path) for name in names for path in (name, beside.video_of(name)) if path}
