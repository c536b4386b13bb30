"""The clips that a model gets most wrong, as the report shows them."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports import contact_sheet
from jaxtd.runs.pictured import PicturedMistake
from jaxtd.tasks.regress import scaling
from jaxtd.tasks.results import ScoredClip, rows_of
from jaxtd.tasks.task import Task

WORST_SHOWN = 8
CONFUSIONS_SHOWN = 3
FRAMES_AROUND = 4  # a frame that was mistaken, in its picture
Heatmap = Callable[[Example, int | None], str | None]  # a JPEG in base64, for a clip or one of its kept frames


class Mistake(NamedTuple):
    clip: int  # its place among those scored
    label: str
    predicted: str
    probability: float | None
    frame: int | None = None  # where each has a target: its place among the clip's


def mistakes_of(task: Task, predictions: Predictions) -> list[Mistake]:
    """The worst first."""
    true = predictions.targets
    said = predictions.predicted
    names = task.names
    if true.ndim == 1:
        return [
            Mistake(int(n), names[true[n]], names[said[n].argmax()], float(said[n].max()))
            for n in np.argsort(said[np.arange(len(true)), true])
            if said[n].argmax() != true[n]
        ]
    if task.takes.numbers:
        errors = np.nan_to_num(np.abs(said - true) / scaling(task)[1]).max(1)
        return [
            Mistake(clip, task.prediction(true[row]).in_words(), task.prediction(said[row]).in_words(), None, frame)
            for clip, row, frame in _worst(errors, predictions.clips)[:100]
        ]

    def listed(row: np.ndarray) -> str:
        return ", ".join(itertools.compress(names, task.decided(row[None])[0])) or "nothing"

    errors = np.nan_to_num(np.abs(true - said)).max(1)
    return [
        Mistake(clip, listed(true[row]), listed(said[row]), float(errors[row]), frame)
        for clip, row, frame in _worst(np.where(errors > 0.5, errors, 0), predictions.clips)
        if errors[row] > 0.5 and listed(true[row]) != listed(said[row])
    ]


def _worst(errors: Float[np.ndarray, " rows"], clips: Sequence[ScoredClip]) -> list[tuple[int, int, int | None]]:
    """Clips by their error, each with its worst row and, if that is a frame, its place in the clip.

    Frames are judged with their neighbours, so that an event's edge that is a frame off does not come first.
    """
    ranked = []
    for number, (clip, rows) in enumerate(zip(clips, rows_of(clips))):
        lasting = errors[rows] * np.convolve(errors[rows], np.ones(9))[4:-4]
        place = int(lasting.argmax())
        ranked.append((-lasting[place], number, rows.start + place, place if clip.frames else None))
    return [each[1:] for each in sorted(ranked)]


def worth_showing(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """The worst, and among them the worst of each of the commonest confusions."""
    pairs = [(mistake.label, mistake.predicted) for mistake in mistakes]
    common = [pairs.index(pair) for pair, _ in Counter(pairs).most_common(CONFUSIONS_SHOWN)]
    places = list(dict.fromkeys([*common, *range(len(mistakes))]))[:WORST_SHOWN]
    return [mistakes[place] for place in sorted(places)]


def pictured(
    mistakes: Sequence[Mistake], examples: Sequence[Example], cache: FrameCache, heat: Heatmap
) -> list[PicturedMistake]:
    """With the frames that the model saw, and where it looked."""
    pictured = []
    for clip, label, predicted, probability, place in mistakes:
        example = examples[clip]
        frame = None
        if example.frames and place is not None:
            first = max(place - FRAMES_AROUND, 0)
            frame = int(example.frames.numbers[place])
            numbers = np.arange(first, min(place + FRAMES_AROUND + 1, example.info.kept))
        else:
            numbers = example.sample(cache.sampler)
        heated = heat(example, place)
        pictured.append(
            PicturedMistake(
                path=example.clip.media.name,
                label=label,
                predicted=predicted,
                probability=probability,
                frame=frame,
                jpeg=heated or contact_sheet.as_base64(example, numbers, cache),
                has_heat=bool(heated),
            )
        )
    return pictured
