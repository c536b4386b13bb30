"""Where `predict`'s answers go: the screen, a file that appears only when whole, an annotation tool's, or a video."""

import contextlib
import csv
import json
import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from jaxtd.cli.arguments import answer
from jaxtd.cli.clips import Failures
from jaxtd.errors import BadClip, JaxtdError, some
from jaxtd.runs import authorship, fileio
from jaxtd.runs.outputs import Outputs
from jaxtd.runtime.terminal import say, warn

if TYPE_CHECKING:
    from jaxtd.annotations.formats.writing import LabelledRecording
    from jaxtd.cli.sheets import Sheets
    from jaxtd.inference.network import Network
    from jaxtd.inference.recording import Recording
    from jaxtd.inference.remembering import Answer
    from jaxtd.media.timeline import Media

_TOOLS = {".boris": "BORIS", ".eaf": "ELAN", ".json": "Label Studio"}
_MOST_HELD = 2**22  # bytes


class Output:
    def __init__(self, arguments: Namespace, found: list["Media"], sheets: "Sheets") -> None:
        from jaxtd.media.crops import box_in
        from jaxtd.media.files import short_names

        self._sheets = sheets
        self._arguments, names = arguments, [media.name for media in found]
        self._tool = _TOOLS.get(arguments.out.suffix.lower()) if arguments.out else None
        self._outputs: Outputs = arguments.outputs
        self._file: BinaryIO | None = None
        self._header, self._labelled = list[str](), list["LabelledRecording"]()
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

    def has_video(self, media: "Media") -> bool:
        """Or needs none."""
        return not self._videos or authorship.origin_of(self._videos[media.name]) == self.origin(media)

    def write_video(self, network: "Network", media: "Media", recordings: Sequence["Recording"]) -> str:
        from jaxtd.inference import annotating
        from jaxtd.reports import overlay

        said = annotating.of_animals(network, recordings, self._arguments.window, self._arguments.stride)
        path = self._videos[media.name]
        with self._outputs.replacing(path, self.origin(media) or "") as file:
            overlay.write(file, media, network.record.config.data, said)
        say(f"Wrote {path}")
        return str(path)

    @contextlib.contextmanager
    def opened(self, network: "Network", failures: Failures) -> Iterator[None]:
        self._network, out = network, self._arguments.out
        if self._tool:
            from jaxtd.annotations.formats.writing import WRITERS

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
        from jaxtd.media import beside

        paths = {os.path.abspath(path) for name in names for path in (name, beside.video_of(name)) if path}
        with open(self._arguments.out, encoding="utf-8", errors="replace", newline="") as file:
            if not self._tool:
                return any(os.path.abspath(row[0]) in paths for row in csv.reader(file) if row)
            text = file.read()
        return any(json.dumps(path) in text or f'//{path}"' in text for path in paths)

    def write(self, media: "Media", answers: Iterable["Answer"]) -> None:
        if self._tool:
            answers = list(answers)
            self._collect(media, answers)
        header = self._header
        # A file gets all of a recording's answers, or none. Those of many hours wait on disk.
        with tempfile.SpooledTemporaryFile(_MOST_HELD) as waiting:
            try:
                for line, cells in answers:
                    text = cells if isinstance(cells, str) else self._as_csv(self._sheets.carried(media, cells))
                    if self._file:
                        waiting.write(f"{text}\n".encode(errors="backslashreplace"))
                    if line or not self._arguments.json:
                        carried = line and self._sheets.carried(media, line)
                        answer(self._arguments, carried, "" if self._arguments.out else text)
            except BadClip:
                self._header = header if self._file else self._header
                raise
            if self._file:
                waiting.seek(0)
                shutil.copyfileobj(waiting, self._file)

    def _as_csv(self, cells: Mapping[str, object]) -> str:
        rows = [cells.values()] if self._header == list(cells) else [cells, cells.values()]
        self._header = list(cells)
        return fileio.to_csv(rows).rstrip("\n")

    def _collect(self, media: "Media", answers: Iterable["Answer"]) -> None:
        from jaxtd.annotations.formats.writing import LabelledRecording, check_timed
        from jaxtd.annotations.labelled_span import SubjectSpan
        from jaxtd.inference.recording import Recording
        from jaxtd.media import beside

        recordings = Recording.each(self._network.record, media)
        edges = check_timed(media.name, recordings[0].player_edges())
        subjects = [each.subject for each in recordings if each.subject]
        spans = [msgspec.json.decode(fileio.to_json(line), type=SubjectSpan) for line, _ in answers if line]
        video = beside.video_of(media.name) if recordings[0].timeline.channels else media.name
        self._unlinked += [] if video else [media.name]
        self._labelled.append(LabelledRecording(os.path.abspath(video or media.name), edges, spans, subjects))
