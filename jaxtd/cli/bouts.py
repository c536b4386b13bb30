import math
from argparse import Namespace
from pathlib import Path

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, overrides
from jaxtd.cli.printing import TABLES, print_table
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import say


def declare(parser: Parser) -> None:
    parser.add_input("list", "LIST", "labels in time, the events that predict found, or a run", files=inputs.of_labels)
    parser.add_input(
        "--recordings",
        "SHEET",
        "each recording's path, session start and end, and other columns",
    )
    parser.add_argument("--by", metavar="COLUMN", help="group by this column, and draw each measure beside --picture")
    parser.add_argument("--bin", type=float, metavar="SECONDS", help="give a row for each stretch of this length")
    parser.add_output("--out", "CSV|XLSX", "write the table there, and not to the screen", suffixes=TABLES)
    parser.add_output("--picture", "SVG|PDF|PNG", "draw each recording's ethogram", suffixes=(".svg", ".pdf", ".png"))
    parser.add_settings(("data.rate", "data.root", "data.labels", "data.columns", "data.coder", "data.label_fps"))
    parser.add_settings(("task.background", "task.kind"))


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation.lists import bout_table

    if arguments.bin is not None and not 0 < arguments.bin < math.inf:
        raise JaxtdError(f"--bin is {arguments.bin:g}, but must be a number of seconds above 0.")
    config = settings.anchor(settings.to_config(overrides(arguments)))
    picture: Path | None = arguments.picture
    of_measures = picture.with_stem(f"{picture.stem}-measures") if picture and arguments.by else None
    if of_measures:
        arguments.outputs.claim(of_measures)
    observed = bout_table.read(arguments.list, config, arguments.recordings)
    arguments.outputs.protect(inputs.of_listing(observed.listing))
    column, groups = bout_table.grouped(observed, arguments.by) if arguments.by else ("", {"": observed.recordings})
    in_order = [each for own in groups.values() for each in own]
    rows = bout_table.rows(observed._replace(recordings=in_order), arguments.bin)
    if picture:
        from jaxtd.reports import ethograms, measures_by_group

        drawn = {}
        if of_measures:
            drawn[of_measures] = measures_by_group.picture(groups, column, observed.labels, picture.suffix)
        drawn = {picture: ethograms.picture(groups, observed.labels, picture.suffix)} | drawn
        arguments.outputs.write_together(drawn)
        say(f"Wrote {' and '.join(map(str, drawn))}")
    elif arguments.by:
        say("To draw the groups, add --picture ethogram.png.")
    print_table(arguments, rows)
