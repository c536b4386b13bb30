from argparse import Namespace
from pathlib import Path

from jaxtd.cli.arguments import Parser, answer


def declare(parser: Parser) -> None:
    parser.add_run("a run's directory, or an exported folder to rebuild")
    parser.add_argument(
        "out",
        type=Path,
        metavar="OUT",
        help="a file ending in .onnx, or a folder for model.safetensors, model.jax and model.json",
    )


def run(arguments: Namespace) -> None:
    from jaxtd.interop.export import export

    files = list(map(str, export(arguments.run, arguments.out, arguments.checkpoint, arguments.trust_code)))
    answer(arguments, {"files": files}, f"Wrote {', '.join(files)}")
