from argparse import Namespace
from pathlib import Path

from jaxtd.cli.arguments import Parser, answer
from jaxtd.errors import JaxtdError


def declare(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new one")


def run(arguments: Namespace) -> None:
    from jaxtd.media import example

    folder = arguments.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise JaxtdError(f"{folder} is there already. Give a new folder.")
    example.write(folder)
    text = (
        f"Wrote {example.LABELLED} recordings to {folder}/videos, their labels to {folder}/labels.csv, and "
        f"{example.NEW} without labels to {folder}/new."
    )
    answer(arguments, {"folder": str(folder), "labels": str(folder / "labels.csv")}, text)
