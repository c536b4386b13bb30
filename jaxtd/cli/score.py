import dataclasses
from argparse import Namespace

from jaxtd.cli.arguments import Parser, answer, overrides
from jaxtd.config import settings
from jaxtd.config.schema import Config
from jaxtd.errors import counted

MOST_CLASSES = 24  # for the confusion to be printed


def declare(parser: Parser) -> None:
    parser.add_argument("truth", metavar="TRUTH", help="labels in time, in any format that training takes")
    parser.add_argument("predicted", metavar="PREDICTED", help="the same: the output of predict, or a second coder's")
    parser.add_argument("--coders", nargs=2, metavar="NAME", help="whose labels to take of each, if they have several")
    parser.add_settings(("data.rate", "data.root", "data.columns", "data.label_fps", "task.background"))


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation.agreement import compare

    config = settings.anchor(settings.override(Config(), overrides(arguments)))
    data = [dataclasses.replace(config.data, coder=coder) for coder in arguments.coders or (None, None)]
    scores, about = compare(arguments.truth, arguments.predicted, data, config.task.background)
    lines = [
        f"{counted(about['recordings'], 'recording')}, {counted(about['frames'], 'frame')}",
        scores.segments_in_words(),
    ]
    if len(names := about["classes"]) <= MOST_CLASSES:
        width, each = max(map(len, ["true", *names])), len(str(about["frames"])) + 1
        lines += ["", f"{'true':{width}}  frames predicted as each class, in the same order"]
        lines += [
            f"{name:{width}} " + "".join(f"{n:{each}}" for n in row) for name, row in zip(names, scores.confusion)
        ]
    answer(arguments, dataclasses.asdict(scores) | about, "\n".join(lines))
