"""What a model's held-out predictions come to: scores, reasons to doubt them, and the report's pictures."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.evaluation import findings
from jaxtd.evaluation.baselines import BaselineScorer, LookAlike
from jaxtd.evaluation.for_report import write_predictions
from jaxtd.evaluation.plain_answer import Unseen
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference.heatmaps import ReportHeatmaps
from jaxtd.media.spans import Excerpt
from jaxtd.reports import contact_sheet, label_picture
from jaxtd.reports.answer import Basis
from jaxtd.reports.learning import Baselines, Estimate, Finding, FindingKind, Learning
from jaxtd.runs import fileio
from jaxtd.runs.directory import LabelRow, Run
from jaxtd.runs.pictured import PicturedClip, PicturedPair
from jaxtd.runs.record import Record
from jaxtd.training.held_out import HeldOut

LOOK_ALIKES_SHOWN = 6
HEAT_SECONDS = 2.0  # for the heat maps after the first


class Assessment(NamedTuple):
    held_out: dict[str, HeldOut]  # by split
    learning: Learning
    look_alikes: list[LookAlike]
    unseen: list[Unseen]


def assess(
    record: Record,
    dataset: Dataset,
    scorer: BaselineScorer,
    predictions: dict[str, Predictions],
    out_of_fold: HeldOut | None,
    on_training: Callable[[], Estimate | None],
) -> Assessment:
    """Predictions `out_of_fold` take the place of a validation."""
    held_out = {"val": out_of_fold} if out_of_fold else {}
    unseen = [Unseen(Basis.CROSS_VALIDATED, out_of_fold.task, out_of_fold.predictions)] if out_of_fold else []
    leaks = {split: leak for split in scorer.held_out if (leak := scorer.leak(split))}
    for split, places in _unseen_places(record, dataset, scorer).items():
        own = predictions[split]
        task = own.cross_fitted(scorer.task) if split == record.tuned_on else scorer.task
        held_out[split] = HeldOut(own, task, scorer.baselines(split))
        basis = Basis.TEST if split == "test" else Basis.VALIDATION
        unseen.append(Unseen(basis, task, own.of_clips(places), split in leaks))
    estimates = {split: each.estimate() for split, each in held_out.items()}
    learning, look_alikes = _learning(scorer, estimates, list(leaks.values()), dataset.leaks, on_training)
    return Assessment(held_out, learning, look_alikes, unseen)


def _unseen_places(record: Record, dataset: Dataset, scorer: BaselineScorer) -> dict[str, np.ndarray]:
    """In each held-out split, the clips whose group neither trained the model nor chose its checkpoint."""
    groups = {split: [scorer.groups[e.clip.media.name] for e in part] for split, part in dataset.splits.items()}
    train = record.config.train
    seen = groups["train"] + (groups["val"] if train.patience and train.restore_best else [])
    # Each validation clip is scored with the others' thresholds, but the test has those that all of them chose.
    seen_before = {"val": seen, "test": seen + (groups["val"] if record.tuned_on == "val" else [])}
    return {split: np.flatnonzero(~np.isin(groups[split], seen_before[split])) for split in scorer.held_out}


def write(run: Run, assessed: Assessment, dataset: Dataset, heat: ReportHeatmaps) -> None:
    run.write_labels(_label_rows(dataset))
    _picture_labels(dataset, run)
    for split, shown in list(assessed.held_out.items())[-1:]:
        examples = dataset.splits[split] or dataset.splits["train"]
        write_predictions(run, shown.task, shown.predictions, examples, dataset.cache, heat.as_base64)
        run.write_look_alikes([_pictured_pair(pair, dataset.cache) for pair in assessed.look_alikes])


def _label_rows(dataset: Dataset) -> list[LabelRow]:
    return [
        LabelRow(example.clip.media.name, split, example.clip.group, row.subject, *row.span, dict(row.values))
        for split, examples in dataset.splits.items()
        for example in examples
        for row in example.clip.annotations
    ]


def _picture_labels(dataset: Dataset, run: Run) -> None:
    examples = dataset.examples()
    if any(example.frames or isinstance(example.clip.media, Excerpt) for example in examples):
        clips = [example.clip for example in examples]
        label_type = tasks.label_type(dataset.task.config)
        picture = label_picture.draw(clips, dataset.task.names, label_type, dataset.cache.sampler)
        fileio.write_whole(run.label_picture, label_picture.encoded(picture, run.label_picture.suffix))


def _learning(
    scorer: BaselineScorer,
    scores: dict[str, Estimate],
    leaks: Sequence[tuple[Finding, list[LookAlike]]],
    known: Sequence[str],
    on_training: Callable[[], Estimate | None],
) -> tuple[Learning, list[LookAlike]]:
    """`known` are the leaks that the split itself shows."""
    task = scorer.task
    raised = [
        *(finding for finding, _ in leaks),
        *(Finding(FindingKind.LEAK, text) for text in known),
        findings.gap(task, scores, bool(leaks or known)),
        findings.chance(task, scores),
        findings.overfit(task, scores, on_training),
        findings.rare_class(task, scorer.parts),
    ]
    baselines = next((held.baselines for held in scores.values()), Baselines())
    # From the closest to the least close, so that the reader can judge them all.
    look_alikes = [pair for _, every in leaks for pair in every[:: -(-len(every) // LOOK_ALIKES_SHOWN)]]
    return Learning(scores, baselines, [finding for finding in raised if finding]), look_alikes


def _pictured_pair(pair: LookAlike, cache: FrameCache) -> PicturedPair:
    def side(example: Example) -> PicturedClip:
        jpeg = contact_sheet.as_base64(example, np.zeros(1, int), cache)
        return PicturedClip(example.clip.media.name, example.clip.label, jpeg)

    return PicturedPair(side(pair.held_out), side(pair.training), pair.similarity)
