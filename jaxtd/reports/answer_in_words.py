"""The plain answer's sentences and rows, which the terminal and the report share."""

from collections import Counter
from typing import NamedTuple

from jaxtd.errors import counted, some
from jaxtd.reports.answer import Answer, Behaviour, GroupDifference, Measure, Share, Use
from jaxtd.runtime.terminal import aligned

QUESTION = "Can the model replace the coder?"
MOST_SHOWN, MOST_DIFFERENCES = 24, 3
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
    measures: dict[str, Cell]
    second_coder: "Row | None"


def headline(answer: Answer, noun: str) -> str:
    """`noun` is what was judged: a recording or a clip."""
    if not answer.count:
        return f"That is unknown, since training or tuning saw every {noun} or its group. Test {noun}s would tell."
    if answer.has_leak:
        return f"That is unknown, since the {answer.basis} {noun}s resemble those of training. These figures flatter."
    uses = Counter(measure.use for each in answer.behaviours for measure in each.measures.values())
    good = uses[Use.YES] + uses[Use.PROBABLY]
    every = counted(uses.total(), "label" if answer.is_of_clips else "measure")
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
    unit = _unit(answer)

    def row(own: Behaviour, beside: Behaviour | None) -> Row:
        cells = {name: _cell(measure, "" if name == "count" else unit) for name, measure in own.measures.items()}
        return Row(own.name, share(own.precision), share(own.recall), cells, row(beside, None) if beside else None)

    behaviours = answer.behaviours
    if len(behaviours) > MOST_SHOWN:
        behaviours = sorted(behaviours, key=lambda each: min(each.precision.value or 0, each.recall.value or 0))
    return [row(each, second.get(each.name)) for each in behaviours]


def share(known: Share) -> str:
    if known.value is None:
        return "unknown"
    interval = f"{100 * known.interval.low:.0f} to {100 * known.interval.high:.0f}" if known.interval else "no interval"
    return f"{known.value:.0%} ({interval})"


def key(answer: Answer, noun: str) -> str:
    """What the table's words mean."""
    uses = {measure.use for each in answer.behaviours for measure in each.measures.values()}
    parts = "clips" if answer.is_of_clips else "frames"
    sentences = [
        f"Precision is the share of the {parts} found that are right, and recall the share of the labelled {parts} "
        f"that are found{', with 95% intervals' * has_intervals(answer)}."
    ]
    if any(measure.error is not None for each in answer.behaviours for measure in each.measures.values()):
        sentences.append("The error is what to expect in one recording, and the spread is how much recordings differ.")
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


def groups(answer: Answer) -> list[str]:
    """Sentences on whether the error depends on a column, such as the treatment."""
    if not answer.differences:
        return [f"No difference in the error was found by {some(answer.columns)}."] if answer.columns else []
    sentences = [_difference(each, _unit(answer)) for each in answer.differences[:MOST_DIFFERENCES]]
    if others := [f"{each.behaviour} by {each.column}" for each in answer.differences[MOST_DIFFERENCES:]]:
        sentences.append(f"It also differs for {some(others)}.")
    return sentences


def for_terminal(answer: Answer, noun: str) -> list[str]:
    lines = [f"{QUESTION} {headline(answer, noun)}"]
    if not answer.count:
        return lines
    every = rows(answer)
    is_timed = not answer.is_of_clips
    table = [["", "precision", "recall", *["measure", "error", "spread"] * is_timed, "can be used"]]
    for row in every[:MOST_SHOWN]:
        table += _lines_of(row, is_timed)
    lines += [f"  {line}" for line in aligned(table)]
    if rest := every[MOST_SHOWN:]:
        lines.append(f"  Not shown: {counted(len(rest), 'better label')}.")
    return [*lines, key(answer, noun), *groups(answer)]


def _lines_of(row: Row, is_timed: bool) -> list[list[str]]:
    """A line for each measure. The second coder's figures stand below the model's, or beside its error."""
    second = row.second_coder
    left = [[row.name, row.precision, row.recall]]
    left += [["  second coder", second.precision, second.recall]] if second else []
    right = []
    for name, cell in row.measures.items():
        theirs = second.measures[name].error if second and name in second.measures else ""
        error = f"{cell.error} (second coder {theirs})" if theirs else cell.error
        right.append([*[name, error, cell.spread] * is_timed, USES[cell.use]])
    left += [[""] * 3] * (len(right) - len(left))
    right += [[""] * len(right[0])] * (len(left) - len(right))
    return [one + other for one, other in zip(left, right)]


def _unit(answer: Answer) -> str:
    return " frames" if "frames" in answer.measures else " s"


def _cell(measure: Measure, unit: str) -> Cell:
    if measure.error is None or measure.spread is None:
        return Cell(measure.use, "", "")
    return Cell(measure.use, _amount(measure.error) + unit, _amount(measure.spread) + unit)


def _amount(value: float, sign: str = "") -> str:
    digits = 0 if abs(value) >= 9.95 or not value else 1 if abs(value) >= 0.1 else 2
    return f"{value:{sign},.{digits}f}"


def _difference(found: GroupDifference, unit: str) -> str:
    def bias(value: float) -> str:
        if found.measure == "label":
            return f"{100 * value:+.0f} in 100 clips"
        return _amount(value, "+") + ("" if found.measure == "count" else unit)

    what = "number" if found.measure == "label" else found.measure
    sides = ", and ".join(f"by {bias(value)} for {group}" for group, value in found.biases.items())
    return (
        f"The model's error differs by {found.column}: it is off in the {what} of {found.behaviour} {sides}. That "
        "could pass for an effect, or hide one."
    )
