import contextlib
from argparse import Namespace

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, overrides, writing_into
from jaxtd.cli.printing import print_result
from jaxtd.errors import JaxtdError, counted, some


def declare(parser: Parser) -> None:
    parser.add_input(
        "--config",
        "FILE|PRESET",
        "a recipe; give it once for each",
        files=inputs.of_config,
        repeats=True,
        required=True,
    )
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="try each value, as in optim.lr=1e-3,3e-4; put ; between values that hold commas",
    )
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="train each N times [1]")
    parser.add_output("--workdir", "DIR", "for the runs, the report and the predictions", is_file=False, required=True)
    parser.add_argument("--part", default="0/1", metavar="I/N", help="do only part I of N, from 0, as in a job array")
    parser.add_settings()
    parser.usage = "jaxtd sweep --config A [--config B ...] --workdir DIR [options] [--section.field VALUE ...]"


def run(arguments: Namespace) -> None:
    from jaxtd.runs.sweep import SweepFolder
    from jaxtd.sweep import grid

    folder = SweepFolder(arguments.workdir)
    recipes = grid.recipes(arguments.config, arguments.vary, overrides(arguments))
    every = grid.points(recipes, arguments.seeds, folder)
    from jaxtd.sweep.run import sweep

    own = grid.part_of(every, arguments.part)
    for config in {point.recipe: point.config for point in every}.values():
        arguments.outputs.protect(inputs.named_by(config))  # --vary may name files too.
    results = [folder.report, folder.predictions]
    for path in results:
        arguments.outputs.check_is_no_input(path)
    with contextlib.ExitStack() as stack:
        stack.enter_context(writing_into(arguments, folder.ledger(), results))
        for point in own:
            stack.enter_context(writing_into(arguments, point.run.ledger(), point.run.results))
        ranking = sweep(every, own, folder)
    print_result(arguments, ranking.to_json(folder), ranking.in_words(folder))
    if ranking.failed:
        raise JaxtdError(
            f"{len(ranking.failed):,} of {counted(len(every), 'run')} failed: {some(list(ranking.failed))}. The first: "
            f"{next(iter(ranking.failed.values()))} The same command tries them again."
        )
