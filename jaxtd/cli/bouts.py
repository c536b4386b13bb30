import math
from argparse import Namespace

from jaxtd.cli import inputs
from jaxtd.cli.arguments import TABLES, Parser, answer_table, overrides
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import say


def declare(parser: Parser) -> None:
    parser.add_input("list", "LIST", "labels in time, the events that predict found, or a run", files=inputs.of_labels)
    parser.add_argument("--bin", type=float, metavar="SECONDS", help="give a row for each stretch of this length")
    parser.add_output("--out", "CSV|XLSX", "write the table there, and not to the screen", suffixes=TABLES)
    parser.add_output("--picture", "SVG|PDF|PNG", "draw each recording's ethogram", suffixes=(".svg", ".pdf", ".png"))
    parser.add_settings(("data.rate", "data.root", "data.labels", "data.columns", "data.coder", "data.label_fps"))
    parser.add_settings(("task.background", "task.kind"))


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation import bout_table

    if arguments.bin is not None and not 0 < arguments.bin < math.inf:
        raise JaxtdError(f"--bin is {arguments.bin:g}, but must be a number of seconds above 0.")
    config = settings.anchor(settings.to_config(overrides(arguments)))
    found = bout_table.read(arguments.list, config)
    arguments.outputs.protect(inputs.of_listing(found.listing))
    rows = bout_table.rows(found, arguments.bin)
    if arguments.picture:
        from jaxtd.reports import ethograms

        picture = ethograms.picture(found.recordings, found.labels, arguments.picture.suffix)
        arguments.outputs.write(arguments.picture, picture)
        say(f"Wrote {arguments.picture}")
    answer_table(arguments, rows)
