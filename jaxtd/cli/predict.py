import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.cli import clips
from jaxtd.cli.arguments import Parser, answer
from jaxtd.errors import BadClip
from jaxtd.runs import fileio
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import say

if TYPE_CHECKING:
    from jaxtd.inference.network import Network
    from jaxtd.inference.pictures import Folder
    from jaxtd.inference.recording import Recording
    from jaxtd.media.timeline import Media

# What places a prediction in time: the columns before it, and those after.
_WINDOW, _FRAME = (("start", "end"), ("start_frame", "end_frame")), (("frame", "time"), ())


def declare(parser: Parser) -> None:
    clips.declare(parser)
    parser.add_argument("--window", type=int, metavar="N", help="give a timeline, from windows of N frames, as CSV")
    parser.add_argument(
        "--stride",
        type=int,
        metavar="N",
        help="frames from one window to the next, as the model sees them [half a window]",
    )
    parser.add_argument("--events", action="store_true", help="give a per-frame run's events, as a list in CSV")
    parser.add_argument("--heatmap", type=Path, metavar="FOLDER", help="draw where the model looks, for each answer")


def run(arguments: Namespace) -> None:
    from jaxtd.inference import pictures

    found = list(clips.found_in(arguments))
    network, failures = clips.network_of(arguments), clips.Failures(len(found))
    folder = arguments.heatmap and pictures.Folder(arguments.heatmap, network, [media.name for media in found])
    in_time = network.per_frame or arguments.events or (arguments.window, arguments.stride) != (None, None)
    with startup.explaining_failures():
        (_in_time if in_time else _for_clips)(arguments, network, found, folder, failures)
    failures.check()


def _for_clips(
    arguments: Namespace, network: "Network", found: list["Media"], folder: "Folder | None", failures: clips.Failures
) -> None:
    from jaxtd.inference import batches

    task = network.task
    for media, result in zip(found, batches.results(network, found)):
        if isinstance(result, BadClip):
            failures.add(result)
            continue
        one = task.prediction(result.values)
        line, text = {**_place(network, media.name), **one.to_json()}, one.in_words()
        if folder:
            line["heatmap"] = folder.of_clip(media.name, result.frames, result.positions)
            text += f", see {line['heatmap']}"
        answer(arguments, line, f"{media.name}: {text}")


def _in_time(
    arguments: Namespace, network: "Network", found: list["Media"], folder: "Folder | None", failures: clips.Failures
) -> None:
    from jaxtd.inference import timelines
    from jaxtd.inference.recording import Recording
    from jaxtd.tasks.frames_to_events import Event

    if arguments.events:
        timelines.decoder_of(network)
    header: list[str] = []

    def write(line: JsonObject | None, cells: JsonObject) -> None:
        rows = [cells.values()] if header == list(cells) else [cells, cells.values()]
        if line or not arguments.json:
            answer(arguments, line, fileio.to_csv(rows).rstrip("\n"))
        header[:] = cells

    for media in found:
        try:
            recording, line = Recording(network.record, media), None
            for line, cells in _rows(arguments, network, recording):
                if folder:
                    line["heatmap"] = cells["heatmap"] = (
                        folder.of_frame(recording, line["frame"])
                        if "frame" in line
                        else folder.of_span(recording, line["start_frame"], line["end_frame"], arguments.window)
                    )
                write(line, cells)
            if line is None:  # as in a list of labels, a row without one says that nothing happens
                columns = [*(field.name for field in dataclasses.fields(Event)), *(["heatmap"] if folder else [])]
                write(None, {**_place(network, media.name), **dict.fromkeys(columns)})
                say(f"No events were found in {media.name}.")
        except BadClip as error:
            failures.add(error)


def _rows(arguments: Namespace, network: "Network", recording: "Recording") -> Iterator[tuple[JsonObject, JsonObject]]:
    """Each as JSON, and as the cells of a CSV."""
    from jaxtd.inference import timelines

    path = _place(network, recording.media.name)
    answers = timelines.timeline(network, recording, arguments.window, arguments.stride)  # checks those two
    if arguments.events:
        for event in timelines.events(network, recording):
            line = path | _rounded(dataclasses.asdict(event))
            yield line, line
        return
    before, after = _FRAME if network.per_frame else _WINDOW
    for one in answers:
        first = path | _rounded({key: getattr(one, key) for key in before})
        last = {key: getattr(one, key) for key in after}
        # A CSV needs the frames' numbers only where there are no times.
        cells = first | one.to_cells() | (last if one.start is None else {})
        yield first | last | one.to_json(), cells


def _place(network: "Network", name: str) -> JsonObject:
    """With the crop, so that the answers read back as a list."""
    crop = network.record.config.data.crop
    return {"path": name} | ({"crop": ",".join(map(str, crop))} if crop else {})


def _rounded(values: JsonObject) -> JsonObject:
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in values.items()}
