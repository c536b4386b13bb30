from argparse import Namespace

from jaxtd.cli.arguments import Parser
from jaxtd.cli.printing import print_result


def declare(parser: Parser) -> None:
    parser.add_run("a run's directory, or an exported folder to rebuild")
    parser.add_output(
        "out",
        "OUT",
        "a file ending in .onnx, or a folder for model.safetensors, model.jax and model.json",
        is_file=False,
    )


def run(arguments: Namespace) -> None:
    from jaxtd.interop.export import export

    written = export(arguments.run, arguments.out, arguments.checkpoint, arguments.trust_code, arguments.outputs)
    files = list(map(str, written))
    print_result(arguments, {"files": files}, f"Wrote {', '.join(files)}")
