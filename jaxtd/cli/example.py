from argparse import Namespace

from jaxtd.cli.arguments import Parser
from jaxtd.cli.printing import print_result
from jaxtd.errors import JaxtdError


def declare(parser: Parser) -> None:
    parser.add_output("folder", "FOLDER", "a new one", is_file=False)


def run(arguments: Namespace) -> None:
    from jaxtd.media import example

    folder = arguments.folder
    is_in_use = folder.is_dir() and any(folder.iterdir()) and not (folder / example.LABELS).exists()
    if is_in_use and not arguments.overwrite:  # Made-up recordings must not get among real ones.
        raise JaxtdError(f"{folder} is there already. Give a new folder.")
    example.write(folder, arguments.outputs)
    text = (
        f"Wrote {example.LABELLED} recordings to {folder}/videos, their labels to {folder}/{example.LABELS}, and "
        f"{example.NEW} without labels to {folder}/new."
    )
    print_result(arguments, {"folder": str(folder), "labels": str(folder / example.LABELS)}, text)
