"""What two codings of the same recordings come to, label by label: the frames that they share, and their measures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxtd.annotations.metrics import runs
from jaxtd.annotations.targets import FrameTimes, one_hot
from jaxtd.evaluation.predictions import Predictions
from jaxtd.tasks.results import on_own_frames, own_targets
from jaxtd.tasks.task import Task

Coding = Float[np.ndarray, "rows labels"]  # 1, 0, or NaN where it is unknown
Paired = Float[np.ndarray, "2 recordings labels"]  # as labelled, and as the other side has it. NaN is undefined


class Tallies(NamedTuple):
    """For whole clips, each is a recording of one frame."""

    shared: Int[np.ndarray, "recordings labels"]  # frames in which both sides have the label
    frames: Paired
    bouts: Paired
    measures: dict[str, Paired]

    @classmethod
    def of_clips(cls, labelled: Coding, other: Coding) -> "Tallies":
        has = np.where(np.isfinite(labelled + other), [labelled > 0.5, other > 0.5], np.nan)
        return cls((has == 1).all(0).astype(int), has, has, {"label": has})

    @classmethod
    def of_recordings(cls, frames: Sequence[FrameTimes], codings: Iterable[tuple[Coding, Coding]]) -> "Tallies":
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
        measures = {"seconds" if is_timed else "frames": lasted, "count": bouts, "latency": latency}
        return cls(np.array(shared), counted, bouts, measures)


def _measures(
    present: Bool[np.ndarray, " frames"], known: Bool[np.ndarray, " frames"], edges: np.ndarray
) -> tuple[float, float, float, float]:
    """The frames, duration, count and latency. The latency counts from the first frame that is known."""
    if not known.any():
        return np.nan, np.nan, np.nan, np.nan
    bouts = edges[runs(present)]
    latency = bouts[0, 0] - edges[known.argmax()] if len(bouts) else np.nan
    return present.sum(), np.diff(bouts).sum(), len(bouts), latency


def of_model(task: Task, found: Predictions) -> Tallies:
    """Its answers as `predict` gives them, against the labels of each recording's own frames."""
    is_unknown = np.isnan(found.answers)
    if not task.decoder:
        said = one_hot(found.answers.argmax(1), len(task.names)) if found.targets.ndim == 1 else found.answers >= 0.5
        return Tallies.of_clips(one_hot(found.targets, len(task.names)), np.where(is_unknown, np.nan, said))
    said = np.where(is_unknown, np.nan, task.decoder.present(found.answers, found.clips))[:, task.labels]
    frames = [own for clip in found.clips if (own := clip.original.frames if clip.original else clip.frames)]
    labelled = (targets[:, task.labels] for targets in own_targets(found.targets, found.clips))
    return Tallies.of_recordings(frames, zip(labelled, on_own_frames(said, found.clips)))
