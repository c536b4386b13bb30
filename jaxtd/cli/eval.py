from argparse import Namespace
from pathlib import Path

from jaxtd.cli.arguments import Parser, answer, overrides
from jaxtd.runs import fileio

_SETTINGS = (
    "data.root",
    "data.labels",
    "data.columns",
    "data.coder",
    "data.label_fps",
    "data.crop",
    "data.rate",
    "data.cache",
    "data.workers",
    "data.max_bad_share",
    "train.batch_size",
    "devices.count",
    "devices.visible",
    "devices.memory",
)


def declare(parser: Parser) -> None:
    parser.add_run()
    parser.add_argument(
        "--data.path", metavar="P", help="score all of P [the run's test clips, else its validation clips]"
    )
    parser.add_argument("--predictions", type=Path, metavar="CSV", help="write each clip's probabilities")
    parser.add_argument("--views", type=int, default=1, metavar="N", help="average N views, spread in time [1]")
    parser.add_settings(_SETTINGS)


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation.evaluate import evaluate_with

    given = overrides(arguments)
    path = given.pop("data.path")
    outcome = evaluate_with(arguments.run, path, given, arguments.checkpoint, arguments.views, arguments.trust_code)
    if arguments.predictions:
        fileio.write_whole(arguments.predictions, fileio.to_csv(outcome.predictions.table(outcome.task)))
    answer(arguments, outcome.to_json(), outcome.in_words())
