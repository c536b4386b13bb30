from argparse import Namespace
from typing import TYPE_CHECKING

from jaxtd.cli import clips, inputs
from jaxtd.cli.arguments import TABLES, Parser, answer_table, overrides, rewriting_page
from jaxtd.config import settings
from jaxtd.errors import JaxtdError
from jaxtd.runs import fileio
from jaxtd.runtime.terminal import say

if TYPE_CHECKING:
    from jaxtd.runs.directory import Run


def declare(parser: Parser) -> None:
    parser.add_run("a sweep with folds, or a run that was trained without --config", inputs.of_run_and_its_data)
    parser.add_input("clips", "UNLABELLED", "recordings or folders to pick stretches from", nargs="*")
    parser.add_argument("--top", type=int, default=20, metavar="N", help="how many of each kind [20]")
    parser.add_output("--out", "CSV|XLSX", "write the list there, and not to the screen", suffixes=TABLES)
    clips.declare_settings(parser)
    parser.add_settings(("data.label_fps",))


def run(arguments: Namespace) -> None:
    from jaxtd.runs.directory import Run

    if not 1 <= arguments.top <= 1000:
        raise JaxtdError(f"--top is {arguments.top}, but must be from 1 to 1,000.")
    reviewed = Run(arguments.run)
    with rewriting_page(arguments, reviewed.ledger(), reviewed.review):
        _review(arguments, reviewed)


def _review(arguments: Namespace, reviewed: "Run") -> None:
    from jaxtd.evaluation import review

    record, found = reviewed.record(), review.held_out(reviewed)
    if rate := overrides(arguments).get("data.label_fps"):
        record = record.with_config(settings.override(record.config, {"data.label_fps": rate}))
    unlabelled = clips.found_in(arguments, [arguments.out])
    rows, videos = review.described(list(review.suspects(record, found, arguments.top)), record.config.data)
    if arguments.clips:
        network = clips.network_of(arguments)
        more = review.described(review.unsure(network, found, unlabelled, arguments.top), network.record.config.data)
        rows, videos = rows + more[0], videos + more[1]
    if not any(row["crop"] for row in rows):
        rows = [{key: value for key, value in row.items() if key != "crop"} for row in rows]
    fileio.write_whole(reviewed.review, review.page(reviewed, rows, videos))
    answer_table(arguments, rows)
    say(f"To watch them, open {reviewed}/{reviewed.review.name}")
