"""Paragraphs for a paper's methods, and what they should cite."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.config import ensembles
from jaxtd.config.schema import SIGNALS, Config
from jaxtd.errors import counted, some
from jaxtd.models import encoders, sequence
from jaxtd.models.parts import Paper
from jaxtd.reports import answer_in_words, papers
from jaxtd.reports.answer import Answer, Quantity
from jaxtd.reports.answer_in_words import Row
from jaxtd.reports.learning import SPLITS, interval_in_words
from jaxtd.reports.summary import Summary, segments_of
from jaxtd.runs.directory import SplitRow
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.task import Task

_MOST_NAMED = answer_in_words.MOST_SHOWN
_DURATIONS = (Quantity.SECONDS, Quantity.FRAMES)
_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "stochastic gradient descent with momentum"}


class Methods(NamedTuple):
    paragraphs: list[str]
    references: list[str]


class _Citing:
    def __init__(self) -> None:
        self.references: set[str] = set()

    def __call__(self, paper: Paper | None) -> str:
        if paper is None:
            return ""
        self.references.add(paper.reference)
        return f" ({paper.in_text})"


def of(record: Record, task: Task, summary: Summary, split: Sequence[SplitRow]) -> Methods:
    cite = _Citing()
    paragraphs = [
        _data(record, task, split),
        _model(record, task, summary, cite),
        _cut_offs(record, task, summary, cite),
        _scores(task, summary, cite),
        _behaviours(summary.answer, task) if summary.answer and summary.answer.count else [],
        _second_coder(summary.answer, task) if summary.answer else [],
        _software(record, cite),
    ]
    return Methods([text for sentences in paragraphs if (text := " ".join(sentences))], sorted(cite.references))


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    *first, last = every
    if len(every) > _MOST_NAMED:
        return some(every, _MOST_NAMED)
    return f"{', '.join(first)} and {last}" if first else last


def _data(record: Record, task: Task, split: Sequence[SplitRow]) -> Iterator[str]:
    config = record.config
    data = config.data
    names = _listed(task.label_names or task.names)
    what = "any number of" if task.takes.several else "one of"
    what = "the value of" if task.takes.numbers else f"{what} the labels"
    rest = ", or none of them" if task.decoder and task.labels.start else ""
    yield f"A model was trained to give each {task.metric.row} {what} {names}{rest}."
    sizes = Counter(row.split for row in split)
    parts = [f"{counted(sizes[key], task.metric.noun)} for {name}" for key, name in SPLITS.items() if sizes[key]]
    if parts:
        yield f"The labelled data were {_listed(parts)}."
    if record.label_formats:
        yield f"The labels were read from {_listed(record.label_formats)}."
    if data.corrections:
        yield "Labels that an earlier model doubted were reviewed and corrected, and the model was trained on those."
    if data.per_animal is True:
        yield "Each animal was labelled by itself, and counts once in each recording. Cage mates shared a split."
    rate = f" at {1 / record.frame_spacing:.3g} frames a second" if record.frame_spacing else ""
    if data.tracks:
        channels = f" of {_listed(_tracked(data.channels))}" if data.channels else ""
        recorded = f", recorded at {data.rate:g} readings a second" if data.rate else ""
        pooled = f", each pooled from {data.pool} readings" if data.pool > 1 else ""
        yield f"The input was the tracks{channels}{recorded}. The model saw them{rate or ' in order'}{pooled}."
        if record.track_layouts:
            yield f"The tracks were read from {_listed(record.track_layouts)}."
        if record.preprocessing.body:
            further = [
                name.replace("pixels", "place in pixels") for name in SIGNALS[1:] if name in (data.signals or "")
            ]
            also = f" The model also saw the animals' {_listed(further)}." if further else ""
            yield f"Posture and motion were taken in each body's own frame, in units of its size.{also}"
    else:
        yield f"The input was video{rate and ', seen'}{rate}."
    if config.task.per_frame:
        yield "Time that was not labelled as observed, or in which nothing was measured, was neither learnt nor scored."


def _tracked(channels: str) -> list[str]:
    """A keypoint's coordinates are named once."""
    return list(dict.fromkeys(re.sub(r"\.(x|y|z|likelihood)$", "", name) for name in channels.split(",")))


def _model(record: Record, task: Task, summary: Summary, cite: _Citing) -> Iterator[str]:
    members = ensembles.members(record.config) or [record.config]
    shares = np.mean(ensembles.shares(members, len(task.names)), 1).tolist() if members[1:] else [1.0]
    kinds: dict[str, list[float]] = {}  # the shares of the members that one description fits
    for member, member_share in zip(members, shares):
        kinds.setdefault(_network(member, cite) + _training(member, summary), []).append(member_share)
    if len(members) == 1:
        yield f"The model was {next(iter(kinds))}."
    else:
        yield f"The predictions of {len(members)} models were averaged."
        for kind, own in kinds.items():
            share = f", with {sum(own):.0%} of the weight"
            if len(kinds) == 1:
                yield f"Each was {kind}."
            else:
                yield f"Each of {len(own)}{share} between them, was {kind}." if own[1:] else f"One{share}, was {kind}."
    if summary.search and (chosen := [each for each in summary.search.tried if each.name in summary.search.chosen]):
        named = "; ".join(each.about + cite(each.paper) for each in chosen)
        yield f"The recipes were: {named}." if chosen[1:] else f"The recipe was {named}."
    if summary.search and (scored := summary.search.scored):
        basis = f", in which {summary.search.basis}" if summary.search.basis else ""
        yield f"The training {task.metric.noun}s were cross-validated in {scored[0].folds} folds{basis}."
        if scored[1:]:
            yield (
                f"The model was chosen from {len(scored)} candidates by greedy ensemble selection"
                f"{cite(papers.BLENDING)} on the cross-validated squared error. Each fold was scored with the choice "
                "that the other folds made."
            )
    if folds := record.config.data.folds:
        yield f"The test was fold {record.config.data.fold + 1} of {folds}."
    if summary.steps and record.config.train.patience and record.config.train.restore_best:
        yield f"The validation {task.metric.noun}s chose the step whose weights were kept."


def _network(config: Config, cite: _Citing) -> str:
    data = config.data
    model = config.model
    cell = sequence.described(model.cell)
    head = cell.title + cite(cell.paper)
    if model.cell in sequence.SEQUENCE_MODELS and cell.is_network:
        head += f" of width {model.hidden}{', looking both ways in time,' if model.bidirectional else ''}"
    if data.tracks:
        return f"{head} on features derived from the tracks"
    seen = "the differences between frames" if model.encodes_differences else "frames"
    seen = f"the optical flow{cite(papers.FLOW)} between frames" if data.flow else seen
    seen += "" if model.is_from_hub else " of {} × {} pixels".format(*data.shape[::-1])
    seen += ", cropped to where things move" if model.focus else ""
    seen += f", beside their optical flow{cite(papers.FLOW)}" if data.flow_grid else ""
    encoder = encoders.described(model.encoder)
    if not encoder.is_network:
        return f"{head} on {encoder.title} of {seen}"
    frozen = " frozen" if model.freeze == "all" else ""
    weights = f", with the{frozen} weights {model.weights}," if model.weights else ""
    return f"{head} on the features that {encoder.title}{cite(encoder.paper)}{weights} finds in {seen}"


def _training(config: Config, summary: Summary) -> str:
    if config.model.is_solved:
        return ", solved in closed form"
    train = config.train
    steps = train.steps if summary.search or summary.scored_step is None else summary.scored_step
    length = f" for {counted(steps, 'step')}" if steps else ""
    length += "" if train.leave_out is None else " on all folds but one,"
    optimiser = _OPTIMISERS.get(str(config.optim.name), "a custom optimiser")
    batches = (
        f"{train.batch_size} windows of {config.data.frames} frames"
        if config.task.per_frame
        else f"{train.batch_size} clips"
    )
    return f", trained{length} with {optimiser} at a peak learning rate of {config.optim.lr:g}, on batches of {batches}"


def _cut_offs(record: Record, task: Task, summary: Summary, cite: _Citing) -> Iterator[str]:
    decoder = task.decoder
    if not decoder:
        if task.labels:
            how = "every label whose probability was at least 0.5" if task.takes.several else "its likeliest label"
            yield f"A clip was given {how}."
        return
    if (weight := decoder.weight()) is None:
        rules = []
        for label in task.labels:
            threshold, shortest = decoder.rule(label)
            length = f"{shortest * record.frame_spacing:.3g} s" if record.frame_spacing else counted(shortest, "frame")
            rules.append(f"{threshold:g} for {length} ({task.names[label]})")
        yield (
            "A bout was a stretch in which the label's probability stayed at or above a cut-off for at least a set "
            f"time: {_listed(rules)}."
        )
    elif weight:
        yield (
            f"Frames were joined into bouts by Viterbi decoding{cite(papers.VITERBI)}, with the transitions between "
            f"labels counted in the training data, and their log probabilities weighted by {weight:g}."
        )
    else:
        yield "Each frame was given its likeliest label, and a bout was a run of frames with one label."
    if record.tuned_on == "train":
        yield "This rule was chosen on the training recordings."
    elif record.tuned_on or (summary.search and summary.search.scored):
        source = "validation recordings" if record.tuned_on else "cross-validated predictions"
        yield f"This rule was chosen on the {source}, each of which was scored with the rule that the others chose."


def _scores(task: Task, summary: Summary, cite: _Citing) -> Iterator[str]:
    if not (summary.learning and summary.learning.scores):
        return
    metric = task.metric
    if metric.definition:
        yield f"The main score was {metric.title}, {metric.definition}."
    for split, held in summary.learning.scores.items():
        name = "cross-validated" if summary.search and split == "val" else SPLITS[split]
        interval = f" (95% interval {interval_in_words(held.interval, metric.spec)})" if held.interval else ""
        score = shown(held.score, metric.spec)
        yield f"The {name} {metric.title} was {score}{interval}, on {held.clips_in_words(task)}."
    segments = segments_of(summary.test or summary.val)
    if segments and segments.kappa is not None:
        yield (
            f"In the {name} recordings, {shown(segments.frame_accuracy, '.1%')} of the frames were right on average, "
            f"and Cohen's kappa{cite(papers.KAPPA)} over all frames was {segments.kappa:.3f}. The edit score, which "
            f"compares the order of the bouts{cite(papers.SEGMENTS)}, was {shown(segments.edit, '.1%')}."
        )
    if any(held.interval for held in summary.learning.scores.values()):
        wilson = f", as Wilson's intervals{cite(papers.WILSON)} for as many trials as would vary that much"
        doubled = " Over folds, the variance was doubled." if summary.search else ""
        yield (
            f"Intervals came from a jackknife that left out each {metric.noun}, or each group of related ones, in turn"
            f"{wilson if metric.is_share else ''}.{doubled}"
        )


def _behaviours(answer: Answer, task: Task) -> Iterator[str]:
    noun = task.metric.noun
    parts = f"{task.metric.row}s"
    yield f"Each {answer_in_words.noun_of_rows(answer)} was judged on {answer_in_words.judged_on(answer, noun)}."
    if answer.is_of_numbers:
        yield (
            f"Its error is the root mean square difference from the labels over all {parts}, and its spread is the "
            "standard deviation of those labels."
        )
    else:
        yield (
            f"Precision is the share of the predicted {parts} that were labelled so, and recall the share of the "
            f"labelled {parts} that were predicted"
            f"{'; 95% intervals are in brackets' * answer_in_words.has_intervals(answer)}."
        )
    if answer.corrected:
        yield f"The labels of {answer.corrected:,} of them had been corrected, which may have raised these figures."
    if answer.is_of_bouts:
        yield (
            "For the total duration, the count of bouts and the latency to the first, the error is the root mean "
            "square difference from the labels in a recording, and the spread is the standard deviation of the "
            "labelled values between recordings. Latencies were compared where both sides had a bout."
        )
    yield from map(_figures, answer_in_words.rows(answer))
    if answer.columns:
        yield (
            f"The mean error was compared between the groups of {_listed(answer.columns)} by t-tests, with "
            "Bonferroni's correction over all labels and measures."
        )
        yield from answer_in_words.groups(answer)


def _second_coder(answer: Answer, task: Task) -> Iterator[str]:
    if second := answer.second_coder:
        yield f"A second coder was held against the same labels on {counted(second.count, task.metric.noun)}."
        yield from (_figures(row.second_coder) for row in answer_in_words.rows(answer) if row.second_coder)


def _figures(row: Row) -> str:
    if cell := row.measures.get(Quantity.VALUE):
        return f"For {row.name}, the error was {cell.error or 'unknown'} (spread {cell.spread or 'unknown'})."
    errors = [
        f"{cell.error} in the {'duration' if name in _DURATIONS else name} (spread {cell.spread})"
        for name, cell in row.measures.items()
        if cell.error
    ]
    rest = f"; the error was {_listed(errors)}" if errors else ""
    return f"For {row.name}, precision was {row.precision} and recall {row.recall}{rest}."


def _software(record: Record, cite: _Citing) -> Iterator[str]:
    versions = record.versions
    if versions.keys() >= {"jaxtd", "python", "jax", "flax"}:
        yield (
            f"The analysis used jaxtd {versions['jaxtd']}, on Python {versions['python']}, JAX {versions['jax']}"
            f"{cite(papers.JAX)} and Flax {versions['flax']}{cite(papers.FLAX)}, with the random seed "
            f"{record.config.train.seed}."
        )
