import dataclasses
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from jaxtd.cli.arguments import Parser, overrides
from jaxtd.cli.printing import print_result
from jaxtd.config import settings
from jaxtd.errors import counted
from jaxtd.runtime.terminal import aligned, shown

if TYPE_CHECKING:
    from jaxtd.evaluation.lists.agreement import Comparison

MOST_CLASSES = 24  # for the tables of classes to be printed
PAIRS_IN_A_TABLE = 4


def declare(parser: Parser) -> None:
    parser.add_argument("truth", metavar="TRUTH", help="labels in time. Alone, its coders are compared")
    second = parser.add_argument("predicted", metavar="[PREDICTED]", help="the output of predict, or a second coder's")
    second.required = False  # With nargs="?", argparse would refuse a flag between the two lists.
    parser.add_argument("--coders", nargs=2, metavar="NAME", help="whose labels to take of each, if they have several")
    parser.add_settings(("data.rate", "data.root", "data.columns", "data.label_fps", "task.background"))


def run(arguments: Namespace) -> None:
    from jaxtd.evaluation.lists import agreement, codings

    config = settings.anchor(settings.to_config(overrides(arguments)))
    if arguments.predicted or arguments.coders:
        paths = [arguments.truth, arguments.predicted or arguments.truth]
        compared = codings.of_lists(paths, arguments.coders, config)
    else:
        compared = codings.of_coders(arguments.truth, config)
    comparison = agreement.compare(compared, config, has_prediction=bool(arguments.predicted))
    about = {key: value for key, value in vars(comparison).items() if key != "pairs"}
    if arguments.predicted:
        scores = comparison.pairs[0].scores
        lines = [*_extent(comparison), scores.segments_in_words(), *_by_label(comparison), *_confusion(comparison)]
        print_result(arguments, dataclasses.asdict(scores) | about, "\n".join(lines))
    else:
        pairs = [
            {"coders": pair.coders, **dataclasses.asdict(pair.scores), "by_label": pair.by_label}
            for pair in comparison.pairs
        ]
        names = [coding.name for coding in compared]
        whose = "Fleiss's" if len(names) > 2 else "Cohen's"
        lines = [
            *_extent(comparison),
            f"{whose} kappa {shown(comparison.kappa, '.3f')} among {counted(len(names), 'coder')}",
            *(f"{' and '.join(pair.coders)}: {pair.scores.segments_in_words()}" for pair in comparison.pairs),
            *_by_label(comparison),
            *_by_pair(comparison),
        ]
        print_result(arguments, {"coders": names, **about, "pairs": pairs}, "\n".join(lines))


def _extent(comparison: "Comparison") -> list[str]:
    lines = [f"{counted(comparison.recordings, 'recording')}, {counted(comparison.frames, 'frame')}"]
    if comparison.unknown_frames:
        seconds = "" if comparison.unknown_seconds is None else f" ({comparison.unknown_seconds:,.2f} s)"
        lines.append(f"left out as unknown: {counted(comparison.unknown_frames, 'frame')}{seconds}")
    if comparison.not_found:
        lines.append(
            f"no file found, and so compared up to the last label: {counted(comparison.not_found, 'recording')}"
        )
    return lines


def _by_label(comparison: "Comparison") -> list[str]:
    if not 0 < len(comparison.by_label) <= MOST_CLASSES:
        return []
    return _kappas([("kappa", comparison.by_label)])


def _kappas(columns: Sequence[tuple[str, Mapping[str, float | None]]]) -> list[str]:
    rows = [[name, *(shown(own[name], ".3f") for _, own in columns)] for name in columns[0][1]]
    return ["", *aligned([["label", *(title for title, _ in columns)], *rows], are_figures=True)]


def _by_pair(comparison: "Comparison") -> list[str]:
    """Each label's kappa, for each two of three coders or more."""
    if len(comparison.pairs) < 2 or not 1 < len(comparison.by_label) <= MOST_CLASSES:
        return []
    columns = [(" and ".join(pair.coders), pair.by_label) for pair in comparison.pairs]
    firsts = range(0, len(columns), PAIRS_IN_A_TABLE)
    return [line for first in firsts for line in _kappas(columns[first : first + PAIRS_IN_A_TABLE])]


def _confusion(comparison: "Comparison") -> list[str]:
    if not 0 < len(comparison.classes) <= MOST_CLASSES:
        return []
    confusion = comparison.pairs[0].scores.confusion
    rows = [[name, *map(str, row)] for name, row in zip(comparison.classes, confusion)]
    lines = [
        "",
        "frames of each true class, predicted as each class in the same order",
        *aligned(rows, are_figures=True),
    ]
    if overlapping := comparison.frames - sum(map(sum, confusion)):
        lines.append(f"The table leaves out {counted(overlapping, 'frame')} with several labels.")
    return lines
