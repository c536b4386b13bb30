import os
from argparse import Namespace
from pathlib import Path

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, rewriting_page
from jaxtd.cli.printing import print_result
from jaxtd.errors import JaxtdError
from jaxtd.runs import fileio


def declare(parser: Parser) -> None:
    parser.add_input("runs", "RUN", files=inputs.of_run, nargs="+")
    parser.add_input("--recordings", "SHEET", "compare one run's error between the groups of this sheet's columns")
    parser.add_output("--out", "HTML", "[RUN/report.html, or for several runs, ./report.html]", is_file=False)
    parser.add_output("--csv", "FILE", "write the table of groups")


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation import plain_answer
    from jaxtd.reports import answer_in_words, comparison, pages
    from jaxtd.runs.directory import Run

    runs = list({Run(path).path.resolve(): Run(path) for path in arguments.runs}.values())
    compared = comparison.compare(runs)
    rows = [group.to_row() for group in compared.groups]
    alone = len(runs) == 1
    if arguments.recordings and not alone:
        raise JaxtdError("--recordings compares the errors of one run. Give a single run.")
    out = arguments.out or (runs[0].report if alone and not runs[0].file else Path("report.html"))
    is_runs_own = alone and os.path.realpath(out) == os.path.realpath(runs[0].report)
    summary = plain_answer.completed(runs[0]) if alone else None
    if arguments.recordings:
        summary = plain_answer.with_sheet(runs[0], summary, arguments.recordings)
    page = pages.one_run(runs[0], summary) if alone else pages.many_runs(compared)
    tables = {arguments.csv: fileio.to_csv(fileio.with_header(rows))} if arguments.csv else {}
    if is_runs_own:
        arguments.outputs.check_is_not_claimed(out)
        with rewriting_page(arguments, runs[0].ledger(), runs[0].report):
            arguments.outputs.write_together(tables)
            fileio.write_whole(runs[0].report, page)
    else:
        arguments.outputs.claim(out)
        arguments.outputs.write_together({out: page, **tables})
    lines = compared.in_words()
    if summary and summary.answer:
        lines = answer_in_words.for_terminal(summary.answer, compared.metric.noun)
    print_result(arguments, {"report": str(out), "groups": rows}, "\n".join([*lines, f"Wrote {out}"]))
