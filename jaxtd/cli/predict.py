import dataclasses
import os
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from jaxtd.cli import clips
from jaxtd.cli.arguments import Parser
from jaxtd.errors import BadClip
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress, say

if TYPE_CHECKING:
    from jaxtd.cli.output import Output
    from jaxtd.inference.network import Network
    from jaxtd.inference.pictures import Folder
    from jaxtd.inference.recording import Recording
    from jaxtd.inference.remembering import Answer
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
    parser.add_output("--heatmap", "FOLDER", "draw where the model looks, for each answer", is_file=False)
    parser.add_output(
        "--out",
        "FILE",
        "write the answers there. With --events, .boris is for BORIS, .eaf for ELAN and .json for Label Studio",
        suffixes=(".csv", ".boris", ".eaf", ".json", ""),
    )
    parser.add_output(
        "--video", "MP4", "write the recording with its answers; for several, give a folder", is_file=False
    )


def run(arguments: Namespace) -> None:
    from jaxtd.cli.output import Output
    from jaxtd.cli.sheets import Sheets
    from jaxtd.runs.directory import Run

    has_windows = (arguments.window, arguments.stride) != (None, None)
    in_time = Run(arguments.run).record().config.task.per_frame or has_windows
    sheets = Sheets(cuts=not in_time)
    found = clips.found_in(arguments, [arguments.out, arguments.video, arguments.heatmap], sheets)
    out = Output(arguments, found, sheets)
    from jaxtd.inference import pictures, timelines

    network, failures = clips.network_of(arguments, found), clips.Failures(len(found))
    names = [media.name for media in found]
    folder = arguments.heatmap and pictures.Folder(arguments.heatmap, network, names, arguments.outputs)
    if arguments.events:
        timelines.decoder_of(network)
    memory = None
    if found[1:] and not folder:
        from jaxtd.inference.remembering import Memory

        asked = [arguments.events, arguments.window, arguments.stride, str(arguments.video), bool(arguments.out)]
        memory = Memory(network, [*asked, os.getcwd()])
        out.origin = memory.key
    kept = {media.name for media in found if memory and out.has_video(media) and memory.recall(media)}
    if kept:
        say(f"{len(kept):,} of {len(found):,} were done before, and are not predicted again.")
    left = [media for media in found if media.name not in kept]
    fresh = (_in_time if in_time else _for_clips)(arguments, network, left, folder, out)
    with (
        startup.explaining_failures(),
        out.opened(network, failures),
        progress("predicting", len(found) * bool(found[1:])) as update,
    ):
        for done, media in enumerate(found, 1):
            try:
                if not memory:
                    out.write(media, next(fresh))
                elif media.name not in kept:
                    out.write(media, memory.keep(media, next(fresh)))
                elif (rows := memory.recall(media)) is not None:
                    out.write(media, rows)
                else:
                    raise BadClip(media.name, "it changed while the others were being predicted")
            except BadClip as error:
                failures.add(media, error)
            if found[1:]:
                update(done)
    failures.check()


def _for_clips(
    arguments: Namespace, network: "Network", found: list["Media"], folder: "Folder | None", out: "Output"
) -> Iterator[Iterator["Answer"]]:
    from jaxtd.inference import batches
    from jaxtd.inference.recording import Recording

    def answers(media: "Media", results: "Sequence[tuple[Media, batches.ClipAnswer]] | BadClip") -> Iterator["Answer"]:
        if isinstance(results, BadClip):
            raise results
        video = (
            {"video": out.write_video(network, media, Recording.each(network.record, media))} if arguments.video else {}
        )
        for answered, result in results:
            one = network.task.prediction(result.values)
            place, text = _place(network, answered), one.in_words()
            title = ", ".join(filter(None, [media.name, str(place.get("subject") or "")]))
            if folder:
                place["heatmap"] = folder.of_clip(media.name, result.frames, result.positions)
                text += f", see {place['heatmap']}"
            place |= video
            yield place | one.to_json(), (place | one.to_cells()) if arguments.out else f"{title}: {text}"

    return map(answers, found, batches.by_clip(network, found))


def _in_time(
    arguments: Namespace, network: "Network", found: list["Media"], folder: "Folder | None", out: "Output"
) -> Iterator[Iterator["Answer"]]:
    from jaxtd.annotations.labelled_span import NOT_FOUND, LabelledSpan, not_found
    from jaxtd.inference.recording import Recording

    def answers(media: "Media") -> Iterator["Answer"]:
        recordings = Recording.each(network.record, media)
        video = {"video": out.write_video(network, media, recordings)} if arguments.video else {}
        for recording in recordings:
            line = None
            for line, cells in _rows(arguments, network, recording, folder):
                yield line | video, cells
            if line is None:  # as in a list of labels, a row without one says that nothing happens
                columns = [*(field.name for field in dataclasses.fields(LabelledSpan)), *["heatmap"] * bool(folder)]
                lacking = {NOT_FOUND: not_found(network.task.label_names, [])}
                yield None, _place(network, recording.media) | dict.fromkeys(columns) | lacking
                whose = f" of {recording.subject}" if recording.subject else ""
                say(f"No events{whose} were found in {media.name}.")

    return map(answers, found)


def _rows(
    arguments: Namespace, network: "Network", recording: "Recording", folder: "Folder | None"
) -> Iterator[tuple[dict[str, object], dict[str, object]]]:
    """Each as JSON, and as the cells of a CSV."""
    from jaxtd.annotations.labelled_span import NOT_FOUND, not_found
    from jaxtd.inference import timelines

    path = _place(network, recording.media)
    answers = timelines.timeline(network, recording, arguments.window, arguments.stride)  # checks those two
    if arguments.events:
        events = timelines.events(network, recording)
        lacking = {NOT_FOUND: not_found(network.task.label_names, events)}
        for event in events:
            line = path | _rounded(dataclasses.asdict(event))
            if folder:
                line["heatmap"] = folder.of_span(recording, event.start_frame, event.end_frame, arguments.window)
            yield line, line | lacking
        return
    before, after = _FRAME if network.per_frame else _WINDOW
    for one in answers:
        first = path | _rounded({key: getattr(one, key) for key in before})
        last = {key: getattr(one, key) for key in after}
        # A CSV needs the frames' numbers only where there are no times.
        cells = first | one.to_cells() | (last if one.start is None else {})
        heatmap: dict[str, object] = {}
        if folder and one.frame is not None:
            heatmap["heatmap"] = folder.of_frame(recording, one.frame)
        elif folder and one.start_frame is not None and one.end_frame is not None:
            heatmap["heatmap"] = folder.of_span(recording, one.start_frame, one.end_frame, arguments.window)
        yield first | last | one.to_json() | heatmap, cells | heatmap


def _place(network: "Network", media: "Media") -> dict[str, object]:
    """With the crop or the subject, so that the answers read back as a list."""
    from jaxtd.media.crops import box_in
    from jaxtd.media.focal import Focal
    from jaxtd.media.spans import file_of

    path = file_of(media).name
    if isinstance(media, Focal):
        return {"path": path, "subject": media.subject}
    crop = box_in(media.name) or network.record.config.data.crop
    return {"path": path, "crop": ",".join(map(str, crop))} if crop else {"path": path}


def _rounded(values: Mapping[str, object]) -> dict[str, object]:
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in values.items()}
