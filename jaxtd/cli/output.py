"""Where `predict`'s answers go: the screen, a file that appears only when whole, an annotation tool's, or a video."""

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
from jaxtd.cli.arguments import answer
from jaxtd.cli.clips import Failures
from jaxtd.cli.sheets import Sheets
from jaxtd.errors import BadClip, JaxtdError, some
from jaxtd.inference import annotating
from jaxtd.inference.answers import Answers, Cells, csv_row, more_cells
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media import beside
from jaxtd.media.crops import box_in
from jaxtd.media.files import short_names
from jaxtd.media.timeline import Media
from jaxtd.reports import overlay
from jaxtd.runs import authorship, fileio
from jaxtd.runs.outputs import Outputs
from jaxtd.runtime.terminal import say, warn

TOOLS = {".boris": "BORIS", ".eaf": "ELAN", ".json": "Label Studio"}
_MOST_HELD = 2**22  # bytes


class Output:
    def __init__(self, arguments: Namespace, clips: list[Media], sheets: Sheets) -> None:
        names = [media.name for media in clips]
        self._sheets = sheets
        self._arguments = arguments
        self._tool = TOOLS.get(arguments.out.suffix.lower()) if arguments.out else None
        self._outputs: Outputs = arguments.outputs
        self._file: BinaryIO | None = None
        self._header: list[str] = []
        self._labelled: list[LabelledRecording] = []
        self._unlinked: list[str] = []  # tracks without a video
        if self._tool and not arguments.events:
            raise JaxtdError(
                f"{arguments.out} would be a file for {self._tool}, which needs --events. Or write a .csv."
            )
        if self._tool and any(map(box_in, names)):
            raise JaxtdError(f"A file for {self._tool} has no place for the sheet's crops. Write a .csv.")
        self._videos: dict[str, Path] = {}
        if video := arguments.video:
            is_file = video.suffix.lower() == ".mp4"
            if (is_file and names[1:]) or (video.suffix and not is_file and not video.is_dir()):
                raise JaxtdError("--video takes a file ending in .mp4 for one recording, or else a folder.")
            shorts = short_names(names, suffixes=False)
            self._videos = {name: video if is_file else video / f"{shorts[name]}.mp4" for name in names}
            if not is_file:
                self._outputs.claim_folder(video)
        self._outputs.claim(*self._videos.values())
        if self._tool == "ELAN" and names[1:]:
            folder = arguments.out.with_suffix("")
            self._outputs.claim(*(folder / f"{name}.eaf" for name in short_names(names, suffixes=False).values()))
        self.origin: Callable[[Media], str | None] = lambda _: None  # what a recording's answers follow from

    def has_video(self, media: Media) -> bool:
        """Or needs none."""
        return not self._videos or authorship.origin_of(self._videos[media.name]) == self.origin(media)

    def write_video(self, network: Network, media: Media, recordings: Sequence[Recording]) -> str:
        said = annotating.of_animals(network, recordings, self._arguments.window, self._arguments.stride)
        path = self._videos[media.name]
        with self._outputs.replacing(path, self.origin(media) or "") as file:
            overlay.write(file, media, network.record.config.data, said)
        say(f"Wrote {path}")
        return str(path)

    @contextlib.contextmanager
    def opened(self, network: Network, failures: Failures) -> Iterator[None]:
        self._network = network
        out = self._arguments.out
        if self._tool:
            if self._tool == "Label Studio" and network.record.config.data.per_animal:
                raise JaxtdError("Label Studio's timeline cannot say which animal did it. Write a .boris or an .eaf.")
            yield
            if self._unlinked:
                warn(
                    f"{self._tool} cannot play tracks, and no video lies beside {some(self._unlinked)}. Link it there."
                )
            failures.check_nothing_is_lost(self._arguments, self._has_answers)
            labels = [network.task.names[k] for k in network.task.labels]
            for path, text in WRITERS[out.suffix.lower()](out, self._labelled, labels).items():
                self._outputs.write(path, text)
                say(f"Wrote {path}, for {self._tool}")
        elif out:
            with self._outputs.replacing(out) as self._file:
                yield
                failures.check_nothing_is_lost(self._arguments, self._has_answers)
            say(f"Wrote {out}")
        else:
            yield

    def _has_answers(self, names: list[str]) -> bool:
        """Whether the earlier --out has those of any of these recordings."""
        paths = {os.path.abspath(path) for name in names for path in (name, beside.video_of(name)) if path}
        with open(self._arguments.out, encoding="utf-8", errors="replace", newline="") as file:
            if not self._tool:
                return any(os.path.abspath(row[0]) in paths for row in csv.reader(file) if row)
            text = file.read()
        return any(json.dumps(path) in text or f'//{path}"' in text for path in paths)

    def write(self, media: Media, blocks: Iterable[Answers]) -> None:
        if self._tool:
            blocks = list(blocks)
            self._collect(media, [line for block in blocks for line in block.lines])
        header = self._header
        # A file gets all of a recording's answers, or none. Those of many hours wait on disk.
        with tempfile.SpooledTemporaryFile(_MOST_HELD) as waiting:
            try:
                for block in blocks:
                    text = self._as_text(media, block)
                    if self._file:
                        waiting.write(f"{text}\n".encode(errors="backslashreplace"))
                    if self._arguments.json:
                        self._print_lines(media, block)
                    elif not self._arguments.out:
                        answer(self._arguments, None, text)
            except BadClip:
                self._header = header if self._file else self._header
                raise
            if self._file:
                waiting.seek(0)
                shutil.copyfileobj(waiting, self._file)

    def _as_text(self, media: Media, block: Answers) -> str:
        if not block.header:
            return "\n".join(block.rows)
        carried = self._sheets.carried(media, block.subject, block.header)
        header = [*block.header, *carried]
        heading = [] if header == self._header else [csv_row(header)]
        self._header = header
        ending = more_cells(carried)
        return "\n".join(heading + [row + ending for row in block.rows])

    def _print_lines(self, media: Media, block: Answers) -> None:
        carried = self._sheets.carried(media, block.subject, block.lines[0]) if block.lines else {}
        for line in block.lines:
            answer(self._arguments, line | carried, "")

    def _collect(self, media: Media, lines: Iterable[Cells]) -> None:
        recordings = Recording.each(self._network.record, media)
        edges = check_timed(media.name, recordings[0].player_edges())
        subjects = [each.subject for each in recordings if each.subject]
        spans = [msgspec.json.decode(fileio.to_json(line), type=SubjectSpan) for line in lines]
        video = beside.video_of(media.name) if recordings[0].timeline.channels else media.name
        self._unlinked += [] if video else [media.name]
        self._labelled.append(LabelledRecording(os.path.abspath(video or media.name), edges, spans, subjects))
