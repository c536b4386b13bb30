import os
from argparse import Namespace
from typing import TYPE_CHECKING

from jaxtd.cli import clips
from jaxtd.cli.arguments import Parser
from jaxtd.errors import BadClip
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress, say

if TYPE_CHECKING:
    from jaxtd.media.timeline import Media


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
    from jaxtd.cli import predict_output as output
    from jaxtd.cli.sheets import Sheets
    from jaxtd.inference import as_text, heatmaps, timelines
    from jaxtd.inference.resuming import Memory
    from jaxtd.reports import overlay
    from jaxtd.runs.directory import Run

    tool = output.tool_of(arguments)
    question = as_text.Question(
        arguments.events,
        arguments.window,
        arguments.stride,
        as_table=bool(arguments.out),
        with_lines=arguments.json or bool(tool),
    )
    sheets = Sheets(cuts=not question.is_in_time(Run(arguments.run).record()))
    given = clips.given_in(arguments, [arguments.out, arguments.video, arguments.heatmap], sheets)
    names = [media.name for media in given]
    if tool:
        output.claim_for_tool(arguments, names)
    videos = output.claim_videos(arguments, names) if arguments.video else {}
    network = clips.network_of(arguments, given)
    folder = arguments.heatmap and heatmaps.Folder(arguments.heatmap, network, names, arguments.outputs)
    if arguments.events:
        timelines.decoder_of(network.task)
    are_several = len(given) > 1
    memory = Memory(network, [question, str(arguments.video), os.getcwd()]) if are_several and not folder else None

    def write_video(media: "Media", said: overlay.Overlay) -> str:
        path = videos[media.name]
        with arguments.outputs.replacing(path, (memory and memory.key(media)) or "") as file:
            overlay.write(file, media, network.record.config.data, said)
        say(f"Wrote {path}")
        return str(path)

    answerer = as_text.Answerer(network, question, folder, write_video if videos else None)
    by_clip = memory.resumed(given, answerer, videos) if memory else answerer.for_each(given)
    failures = clips.Failures(len(given))
    opening = (
        output.to_tool(arguments, sheets, failures, network) if tool else output.to_table(arguments, sheets, failures)
    )
    with (
        startup.explaining_failures(),
        opening as write,
        progress("predicting", len(given) if are_several else 0) as update,
    ):
        for done, (media, blocks) in enumerate(zip(given, by_clip), 1):
            try:
                write(media, blocks)
            except BadClip as error:
                failures.add(media, error)
            if are_several:
                update(done)
    failures.check()
