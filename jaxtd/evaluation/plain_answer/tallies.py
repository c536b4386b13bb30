"""What two codings of the same recordings come to, label by label: the frames that they share, and their measures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxtd.annotations.metrics import runs
from jaxtd.annotations.targets import FrameTimes, one_hot
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.answer import Quantity
from jaxtd.tasks.results import on_own_frames, own_targets
from jaxtd.tasks.task import Task

Side = Float[np.ndarray, "rows labels"]  # one of the two codings: 1, 0, a number, or NaN for unknown
Paired = Float[np.ndarray, "2 recordings labels"]  # as labelled, and as the other side has it. NaN is undefined


class Tallies(NamedTuple):
    """For whole clips, each is a recording of one frame."""

    names: Sequence[str]
    shared: Int[np.ndarray, "recordings labels"]  # frames in which both sides have the label
    frames: Paired
    bouts: Paired
    measures: dict[Quantity, Paired]

    @classmethod
    def of_clips(cls, names: Sequence[str], labelled: Side, other: Side) -> "Tallies":
        has = np.where(np.isfinite(labelled + other), [labelled > 0.5, other > 0.5], np.nan)
        return cls(names, (has == 1).all(0).astype(int), has, has, {Quantity.LABEL: has})

    @classmethod
    def of_recordings(
        cls, names: Sequence[str], frames: Sequence[FrameTimes], codings: Iterable[tuple[Side, Side]]
    ) -> "Tallies":
        """Only the time that both sides know counts. As in `bouts`, unknown time ends a bout."""
        is_timed = all(each.times is not None for each in frames)
        shared = []
        measured = []
        for own, (labelled, other) in zip(frames, codings, strict=True):
            known = np.isfinite(labelled + other)
            sides = (np.array([labelled, other]) > 0.5) & known
            edges = own.edges(is_timed)
            shared.append(sides.all(0).sum(0))
            measured.append([[_measures(*pair, edges) for pair in zip(side.T, known.T)] for side in sides])
        counted, lasted, bouts, latency = np.array(measured).transpose(3, 1, 0, 2)
        latency = np.where(np.isfinite(latency).all(0), latency, np.nan)
        duration = Quantity.SECONDS if is_timed else Quantity.FRAMES
        measures = {duration: lasted, Quantity.COUNT: bouts, Quantity.LATENCY: latency}
        return cls(names, np.array(shared), counted, bouts, measures)


class Numbers(NamedTuple):
    """What stands for tallies where numbers are predicted. A row is a clip or a frame."""

    names: Sequence[str]
    values: Float[np.ndarray, "2 rows names"]  # as labelled, and as the other side has it. NaN where either lacks it
    recording: Int[np.ndarray, " rows"]
    measures: dict[Quantity, Paired]  # each recording's means

    @classmethod
    def of(cls, names: Sequence[str], labelled: Side, other: Side, lengths: np.ndarray) -> "Numbers":
        known = np.isfinite(labelled + other)
        values = np.where(known, np.array([labelled, other], float), np.nan)
        starts = lengths.cumsum() - lengths
        counts = np.add.reduceat(known, starts, dtype=int)
        means = np.add.reduceat(np.nan_to_num(values), starts, 1) / np.where(counts, counts, np.nan)
        return cls(names, values, np.arange(len(lengths)).repeat(lengths), {Quantity.VALUE: means})


def _measures(
    present: Bool[np.ndarray, " frames"], known: Bool[np.ndarray, " frames"], edges: np.ndarray
) -> tuple[float, float, float, float]:
    """The frames, duration, count and latency. The latency counts from the first frame that is known."""
    if not known.any():
        return np.nan, np.nan, np.nan, np.nan
    bouts = edges[runs(present)]
    latency = bouts[0, 0] - edges[known.argmax()] if len(bouts) else np.nan
    return present.sum(), np.diff(bouts).sum(), len(bouts), latency


def of_codings(task: Task, frames: Sequence[FrameTimes], codings: Iterable[tuple[Side, Side]]) -> Tallies | Numbers:
    """They have a column for each of the task's names. Whole clips have no `frames`, and may come several at once."""
    first = task.labels.start  # The background is not judged.
    names = task.names[first:]
    judged = ((labelled[:, first:], other[:, first:]) for labelled, other in codings)
    if task.decoder:
        return Tallies.of_recordings(names, frames, judged)
    labelled, other = map(np.concatenate, zip(*judged))
    if task.labels:
        return Tallies.of_clips(names, labelled, other)
    return Numbers.of(names, labelled, other, np.array([len(each.numbers) for each in frames] or [1] * len(labelled)))


def of_model(task: Task, predictions: Predictions) -> Tallies | Numbers:
    """Its answers as `predict` gives them, against the labels of each recording's own frames."""
    clips = predictions.clips
    said = predictions.answers
    if task.labels:
        said = np.where(np.isnan(said), np.nan, task.present(said, clips))
    frames = [own for clip in clips if (own := clip.original.frames if clip.original else clip.frames)]
    if not frames:
        return of_codings(task, [], [(one_hot(predictions.targets, len(task.names)), said)])
    return of_codings(task, frames, zip(own_targets(predictions.targets, clips), on_own_frames(said, clips)))
