import math
from argparse import Namespace

from jaxtd.cli.arguments import Parser, overrides, writing_into
from jaxtd.cli.printing import print_result
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import warn


def declare(parser: Parser) -> None:
    parser.add_input("model", "MODEL", "a Keras .h5 or .keras file")
    parser.add_output("--workdir", "RUN", is_file=False, required=True)
    parser.add_input("--architecture", "JSON", "for weights alone: the file from model.to_json()")
    parser.add_argument("--classes", metavar="A,B", help="their names, in the order of the outputs [0,1,...]")
    parser.add_argument(
        "--channels", choices=("rgb", "bgr"), default="rgb", help="the order that a colour model expects [rgb]"
    )
    parser.add_argument(
        "--mean", default="0", metavar="X[,Y,Z]", help="subtracted from pixels of 0 to 255, in that order [0]"
    )
    parser.add_argument(
        "--std", metavar="X[,Y,Z]", help="what they are then divided by [255, or 1 if the model rescales them]"
    )
    parser.add_settings(("data.size", "data.frames", "data.fps", "data.resize"))


def run(arguments: Namespace) -> None:
    from jaxtd.interop.keras.importing import Request, import_keras
    from jaxtd.runs.directory import Run

    request = Request(
        arguments.model,
        arguments.architecture,
        overrides(arguments),
        arguments.classes and [name.strip() for name in arguments.classes.split(",")],
        _numbers("mean", arguments.mean),
        None if arguments.std is None else _numbers("std", arguments.std),
        arguments.channels,
    )
    made = Run(arguments.workdir)
    with writing_into(arguments, made.ledger(), made.results):
        record, _, warnings = import_keras(request, made, arguments.overwrite)
    for warning in warnings:
        warn(warning)
    data = record.config.data
    pixels = record.preprocessing
    print_result(
        arguments,
        {"workdir": str(made.path), "classes": record.classes, "warnings": warnings},
        f"Imported into {made}: {data.frames} frames of {data.shape[0]}x{data.shape[1]} pixels, as "
        f"({pixels.order} - {_shown(pixels.mean)}) / {_shown(pixels.std)}; classes {', '.join(record.classes)}.",
    )


def _numbers(flag: str, text: str) -> tuple[float, ...]:
    try:
        values = tuple(float(part) for part in text.split(","))
    except ValueError:
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise JaxtdError(f"--{flag} is {text!r}, but must be one number or three.")
    if flag == "std" and not all(values):
        raise JaxtdError("--std divides the pixels, so it must not be 0.")
    return values


def _shown(values: tuple[float, ...]) -> str:
    return ",".join(f"{value:g}" for value in (values if len(set(values)) > 1 else values[:1]))
