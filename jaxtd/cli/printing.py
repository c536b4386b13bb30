"""A command's result, as words or as JSON."""

from argparse import Namespace
from collections.abc import Mapping, Sequence

from jaxtd.runs import fileio
from jaxtd.runtime.terminal import printable, say

TABLES = (".csv", ".xlsx", "")  # the endings that `print_table` takes


def print_result(arguments: Namespace, data: object, text: str) -> None:
    """Print `data` as a line of JSON under --json, and otherwise `text`."""
    if arguments.json or text:
        print(fileio.to_json(data) if arguments.json else printable(text), file=arguments.stdout, flush=True)


def print_table(arguments: Namespace, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows to --out, or else print them as CSV. Under --json each is also a line."""
    table = fileio.with_header(rows)
    if arguments.out:
        arguments.outputs.write(arguments.out, fileio.to_table(table, arguments.out.suffix))
        say(f"Wrote {arguments.out}")
    for row in rows if arguments.json else ():
        print_result(arguments, row, "")
    if not (arguments.json or arguments.out):
        print_result(arguments, None, fileio.to_csv(table).rstrip("\n"))
