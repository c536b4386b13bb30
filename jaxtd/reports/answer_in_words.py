"""The plain answer's sentences and rows, which the terminal and the report share."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtd.errors import counted, some
from jaxtd.reports.answer import Answer, Behaviour, GroupDifference, Measure, Quantity, Share, Use
from jaxtd.runtime.terminal import aligned

MOST_SHOWN = 24
MOST_DIFFERENCES = 3
USES = {
    Use.YES: "yes",
    Use.PROBABLY: "probably",
    Use.ROUGHLY: "only for large effects",
    Use.UNKNOWN: "unknown",
    Use.NO: "no",
}


class Cell(NamedTuple):
    use: Use
    error: str
    spread: str


class Row(NamedTuple):
    name: str
    precision: str
    recall: str
    measures: dict[Quantity, Cell]
    second_coder: "Row | None"


def question(answer: Answer) -> str:
    return "Can the model's numbers be used?" if answer.is_of_numbers else "Can the model replace the coder?"


def noun_of_rows(answer: Answer) -> str:
    return "number" if answer.is_of_numbers else "label"


def headline(answer: Answer, noun: str) -> str:
    """`noun` is what was judged: a recording or a clip."""
    if not answer.count:
        return f"That is unknown, since training or tuning saw every {noun} or its group. Test {noun}s would tell."
    if answer.has_leak:
        return f"That is unknown, since the {answer.basis} {noun}s resemble those of training. These figures flatter."
    uses = Counter(measure.use for each in answer.behaviours for measure in each.measures.values())
    good = uses[Use.YES] + uses[Use.PROBABLY]
    every = counted(uses.total(), "measure" if answer.is_of_bouts else noun_of_rows(answer))
    if uses[Use.UNKNOWN] == uses.total():
        said = f"That is unknown, since the {noun}s are too few"
    elif good == uses.total():
        said = "Probably" if uses[Use.PROBABLY] else "Yes"
    elif good:
        said = f"In part: for {good} of {every}"
    elif uses[Use.ROUGHLY]:
        said = "Only for large effects"
        said += f", and for {uses[Use.ROUGHLY]} of {every}" if uses[Use.ROUGHLY] < uses.total() else ""
    else:
        said = "No"
    sentences = [f"{said}. That is from {judged_on(answer, noun)}, held out of training and tuning."]
    if answer.corrected:
        sentences.append(
            f"The labels of {answer.corrected:,} of them were corrected where a model disagreed, so the figures "
            f"flatter. Test {noun}s that nobody reviewed would tell by how much."
        )
    return " ".join(sentences)


def judged_on(answer: Answer, noun: str) -> str:
    return counted(answer.count, f"{answer.basis} {noun}") + " of one group" * answer.is_one_group


def has_intervals(answer: Answer) -> bool:
    return any(each.precision.interval or each.recall.interval for each in answer.behaviours)


def rows(answer: Answer) -> list[Row]:
    """Of very many behaviours, the weakest come first."""
    second = {each.name: each for each in answer.second_coder.behaviours} if answer.second_coder else {}

    def row(own: Behaviour, beside: Behaviour | None) -> Row:
        cells = {name: _cell(measure, name, answer) for name, measure in own.measures.items()}
        return Row(own.name, share(own.precision), share(own.recall), cells, row(beside, None) if beside else None)

    behaviours = answer.behaviours
    if len(behaviours) > MOST_SHOWN:
        behaviours = sorted(behaviours, key=_merit)
    return [row(each, second.get(each.name)) for each in behaviours]


def _merit(behaviour: Behaviour) -> float:
    if number := behaviour.measures.get(Quantity.VALUE):
        return -list(Use).index(number.use)
    return min(behaviour.precision.value or 0, behaviour.recall.value or 0)


def share(known: Share) -> str:
    if known.value is None:
        return "unknown"
    interval = f"{100 * known.interval.low:.0f} to {100 * known.interval.high:.0f}" if known.interval else "no interval"
    return f"{known.value:.0%} ({interval})"


def key(answer: Answer, noun: str) -> str:
    """What the table's words mean."""
    uses = {measure.use for each in answer.behaviours for measure in each.measures.values()}
    sentences = list(_definitions(answer))
    if answer.is_one_group:
        sentences.append("The figures speak only of that group, and others may fare worse.")
    elif uses & {Use.PROBABLY, Use.UNKNOWN} and not (answer.has_leak or answer.corrected):
        doubts = " and ".join(f'"{USES[use]}"' for use in (Use.PROBABLY, Use.UNKNOWN) if use in uses)
        sentences.append(f"More labelled {noun}s would settle {doubts}.")
    if second := answer.second_coder:
        sentences.append(
            f"The second coder ({some(second.names)}) is held against the same labels, on the "
            f"{counted(second.count, noun)} that both coded."
        )
    return " ".join(sentences)


def _definitions(answer: Answer) -> Iterator[str]:
    if answer.is_of_numbers:
        yield "The error is what to expect of one prediction, and the spread is how much the labelled values differ."
        yield "Always guessing their mean would be off by as much as the spread."
        return
    parts = "clips" if answer.is_of_clips else "frames"
    yield (
        f"Precision is the share of the {parts} found that are right, and recall the share of the labelled {parts} "
        f"that are found{', with 95% intervals' * has_intervals(answer)}."
    )
    if any(measure.error is not None for each in answer.behaviours for measure in each.measures.values()):
        yield "The error is what to expect in one recording, and the spread is how much recordings differ."


def groups(answer: Answer) -> list[str]:
    """Sentences on whether the error depends on a column, such as the treatment."""
    if not answer.differences:
        return [f"No difference in the error was found by {some(answer.columns)}."] if answer.columns else []
    sentences = [_difference(each, answer) for each in answer.differences[:MOST_DIFFERENCES]]
    if others := [f"{each.behaviour} by {each.column}" for each in answer.differences[MOST_DIFFERENCES:]]:
        sentences.append(f"It also differs for {some(others)}.")
    return sentences


def for_terminal(answer: Answer, noun: str) -> list[str]:
    lines = [f"{question(answer)} {headline(answer, noun)}"]
    if not answer.count:
        return lines
    every = rows(answer)
    header = ["", "precision", "recall", "measure", "error", "spread", "can be used"]
    table = [header, *(line for row in every[:MOST_SHOWN] for line in _lines_of(row))]
    unused = [] if answer.is_of_bouts else ["measure"]
    unused += ["precision", "recall"] if answer.is_of_numbers else []
    unused += ["error", "spread"] if answer.is_of_clips else []
    table = [[cell for title, cell in zip(header, line) if title not in unused] for line in table]
    lines += [f"  {line}" for line in aligned(table)]
    if rest := every[MOST_SHOWN:]:
        lines.append(f"  Not shown: {counted(len(rest), f'better {noun_of_rows(answer)}')}.")
    return [*lines, key(answer, noun), *groups(answer)]


def _lines_of(row: Row) -> list[list[str]]:
    """A line for each measure. The second coder's figures stand below the model's, or beside its error."""
    second = row.second_coder
    left = [[row.name, row.precision, row.recall]]
    if second and Quantity.VALUE not in second.measures:
        left.append(["  second coder", second.precision, second.recall])
    right = []
    for name, cell in row.measures.items():
        theirs = second.measures[name].error if second and name in second.measures else ""
        error = f"{cell.error} (second coder {theirs})" if theirs else cell.error
        right.append([name, error, cell.spread, USES[cell.use]])
    left += [[""] * 3] * (len(right) - len(left))
    right += [[""] * 4] * (len(left) - len(right))
    return [one + other for one, other in zip(left, right)]


def _cell(measure: Measure, quantity: Quantity, answer: Answer) -> Cell:
    if measure.error is None or measure.spread is None:
        return Cell(measure.use, "", "")
    return Cell(measure.use, _amount(measure.error, quantity, answer), _amount(measure.spread, quantity, answer))


def _amount(value: float, quantity: Quantity, answer: Answer, sign: str = "") -> str:
    if quantity == Quantity.LABEL:
        return f"{100 * value:{sign}.0f} in 100 clips"
    if quantity == Quantity.VALUE:  # Its unit is the user's, so it may have any size.
        return np.format_float_positional(value, precision=3, fractional=False, trim="-", sign=bool(sign))
    digits = 0 if abs(value) >= 9.95 or not value else 1 if abs(value) >= 0.1 else 2
    unit = "" if quantity == Quantity.COUNT else " frames" if Quantity.FRAMES in answer.measures else " s"
    return f"{value:{sign},.{digits}f}{unit}"


def _difference(difference: GroupDifference, answer: Answer) -> str:
    quantity = difference.measure
    what = "number" if quantity == Quantity.LABEL else quantity
    sides = [f"by {_amount(bias, quantity, answer, '+')} for {group}" for group, bias in difference.biases.items()]
    return (
        f"The model's error differs by {difference.column}: it is off in the {what} of {difference.behaviour} "
        f"{', and '.join(sides)}. That could pass for an effect, or hide one."
    )
