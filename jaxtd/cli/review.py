import itertools
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.cli import clips, inputs
from jaxtd.cli.arguments import Parser, overrides, rewriting_page
from jaxtd.cli.printing import TABLES, print_table
from jaxtd.errors import JaxtdError
from jaxtd.runs import fileio
from jaxtd.runtime.terminal import say, warn

if TYPE_CHECKING:
    from jaxtd.runs.directory import Run


def declare(parser: Parser) -> None:
    parser.add_run(
        "a run. If it had a --config and no folds, only its validation clips are reviewed", inputs.of_run_and_its_data
    )
    parser.add_input("clips", "UNLABELLED", "recordings or folders to pick stretches from", nargs="*")
    parser.add_argument("--top", type=int, default=50, metavar="N", help="how many of each kind [50]")
    parser.add_output("--out", "CSV|XLSX", "write the list there, and not to the screen", suffixes=TABLES)
    clips.declare_settings(parser)
    parser.add_settings(("data.label_fps",))


def run(arguments: Namespace) -> None:
    from jaxtd.runs.directory import Run

    if not 1 <= arguments.top <= 1000:
        raise JaxtdError(f"--top is {arguments.top}, but must be from 1 to 1,000.")
    reviewed = Run(arguments.run)
    if reviewed.file:
        if not arguments.clips:
            raise JaxtdError(
                f"{reviewed} does not say where its own clips are. Give recordings to pick stretches from."
            )
        arguments.outputs.claim(Path(reviewed.review.name))
    with rewriting_page(arguments, reviewed.ledger(), reviewed.review):
        _review(arguments, reviewed)


def _review(arguments: Namespace, reviewed: "Run") -> None:
    from jaxtd import tasks
    from jaxtd.annotations.clips import Listing
    from jaxtd.annotations.read import list_clips
    from jaxtd.evaluation import review
    from jaxtd.evaluation.review import doubts, page

    record = reviewed.record()
    held_out = review.held_out(reviewed, arguments.checkpoint, arguments.trust_code)
    if rate := overrides(arguments).get("data.label_fps"):
        record = record.with_given({"data.label_fps": rate})
    unlabelled = clips.given_in(arguments, [arguments.out])
    listing = Listing([])
    items = []
    task = tasks.of(record)
    is_at_chance = doubts.is_at_chance(task, held_out)
    if not reviewed.file:
        listing = list_clips(record.config.data, None, tasks.label_type(record.config), is_split_stored=True)
        if is_at_chance:
            warn(page.AT_CHANCE)
        else:
            items = list(itertools.islice(review.suspects(record, held_out, listing), arguments.top))
    if arguments.clips:
        items += review.unsure(clips.network_of(arguments), held_out, listing, unlabelled, arguments.top)
    shown = page.shown(items)
    html = page.html(reviewed, task, held_out, listing, shown, is_at_chance)
    place = Path(reviewed.review.name if reviewed.file else f"{reviewed}/{reviewed.review.name}")
    (arguments.outputs.write if reviewed.file else fileio.write_whole)(place, html)
    unused = [column for column in ("crop", "subject") if not any(each.row.get(column) for each in shown)]
    print_table(arguments, [{key: cell for key, cell in each.row.items() if key not in unused} for each in shown])
    if shown:
        say(f"To watch and correct them, open {place}")
    elif not is_at_chance:
        say(page.NO_DOUBTS)
