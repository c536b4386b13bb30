import functools
import os
from argparse import Namespace

from jaxtd.cli import clips
from jaxtd.cli.arguments import Parser
from jaxtd.errors import BadClip
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress, say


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
    from jaxtd.cli.output import TOOLS, Output
    from jaxtd.cli.sheets import Sheets
    from jaxtd.inference import answers, pictures, timelines
    from jaxtd.inference.remembering import Memory
    from jaxtd.runs.directory import Run

    question = answers.Question(
        arguments.events,
        arguments.window,
        arguments.stride,
        as_table=bool(arguments.out),
        with_lines=arguments.json or bool(arguments.out and arguments.out.suffix.lower() in TOOLS),
    )
    sheets = Sheets(cuts=not question.is_in_time(Run(arguments.run).record()))
    given = clips.given_in(arguments, [arguments.out, arguments.video, arguments.heatmap], sheets)
    output = Output(arguments, given, sheets)
    network = clips.network_of(arguments, given)
    names = [media.name for media in given]
    heatmaps = arguments.heatmap and pictures.Folder(arguments.heatmap, network, names, arguments.outputs)
    if arguments.events:
        timelines.decoder_of(network)
    are_several = len(given) > 1
    memory = Memory(network, [question, str(arguments.video), os.getcwd()]) if are_several and not heatmaps else None
    if memory:
        output.origin = memory.key
    kept = {media.name for media in given if memory and output.has_video(media) and memory.recall(media)}
    if kept:
        say(f"{len(kept):,} of {len(given):,} were done before, and are not predicted again.")
    write_video = functools.partial(output.write_video, network) if arguments.video else None
    answerer = answers.Answerer(network, question, heatmaps, write_video)
    fresh = answerer.for_each([media for media in given if media.name not in kept])
    failures = clips.Failures(len(given))
    with (
        startup.explaining_failures(),
        output.opened(network, failures),
        progress("predicting", len(given) if are_several else 0) as update,
    ):
        for done, media in enumerate(given, 1):
            try:
                if not memory:
                    output.write(media, next(fresh))
                elif media.name not in kept:
                    output.write(media, memory.keep(media, next(fresh)))
                elif (recalled := memory.recall(media)) is not None:
                    output.write(media, recalled)
                else:
                    raise BadClip(media.name, "it changed while the others were being predicted")
            except BadClip as error:
                failures.add(media, error)
            if are_several:
                update(done)
    failures.check()
