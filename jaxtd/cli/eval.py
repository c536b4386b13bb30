from argparse import Namespace

from jaxtd.cli import inputs
from jaxtd.cli.arguments import Parser, overrides
from jaxtd.cli.printing import print_result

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
    parser.add_run(files=inputs.of_run_and_its_data)
    parser.add_input(
        "--data.path", "P", "score all of P [the run's test clips, else its validation clips]", files=inputs.of_labels
    )
    parser.add_output("--predictions", "CSV", "write each clip's probabilities")
    parser.add_argument("--views", type=int, default=1, metavar="N", help="average N views, spread in time [1]")
    parser.add_settings(_SETTINGS)


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation.evaluate import evaluate_with
    from jaxtd.evaluation.predicting import Request
    from jaxtd.runs.directory import Run

    given = overrides(arguments)
    path = given.pop("data.path")
    request = Request(given, arguments.checkpoint, arguments.views, arguments.trust_code)
    outcome = evaluate_with(Run(arguments.run), path, request)
    if arguments.predictions:
        arguments.outputs.write(arguments.predictions, outcome.predictions.to_csv(outcome.task))
    print_result(arguments, outcome.to_json(), outcome.in_words())
