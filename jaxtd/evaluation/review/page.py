"""review.html, which plays each stretch and saves a list of corrections. `reports/templates/review.js` runs it."""

import base64
import hashlib
import importlib.resources
import io
import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from jaxtd.annotations import corrections
from jaxtd.annotations.clips import Listing
from jaxtd.annotations.table import BACKGROUND, NOT_KNOWN, WHOLE, Annotation
from jaxtd.data.sampling import ASSUMED_RATE, Sampler
from jaxtd.errors import BadClip
from jaxtd.evaluation import review
from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.review import Item
from jaxtd.reports import overlay, pages
from jaxtd.runs.directory import Run
from jaxtd.runtime.terminal import progress, warn
from jaxtd.tasks.task import Task

AROUND_SECONDS = 2.0  # that are played before and after a stretch
MOST_INNER_FRAMES = 150  # A long stretch keeps only so many of the frames that lie far from its ends.
NO_DOUBTS = "There is nothing to check: the model doubts no label that has yet to be reviewed."
AT_CHANCE = (
    "The model does no better than chance on what it has not seen, so it cannot tell which labels are wrong. Look at "
    "them with `jaxtd inspect --picture`, label more, or train for longer."
)


class Shown(NamedTuple):
    item: Item
    row: Mapping[str, object]
    video: str  # H.264 in base64, which any browser plays
    frames: list[int]  # the recording's numbers of the video's frames
    times: list[float]  # of those, in the video


def shown(items: Sequence[Item]) -> list[Shown]:
    drawn = []
    with progress("drawing", len(items)) as update:
        for done, item in enumerate(items, 1):
            try:
                drawn.append(_shown(item))
            except BadClip as error:
                warn(f"left out {error}")
            update(done)
    return drawn


def _shown(item: Item) -> Shown:
    timeline = Sampler(item.data).timeline(item.media).at_rate(item.data.own_rate or ASSUMED_RATE)
    assert timeline.times is not None
    around = math.ceil(AROUND_SECONDS / timeline.interval) if timeline.interval else 0
    every = np.arange(max(item.frames.start - around, 0), min(item.frames.stop + around, len(timeline.keys)))
    is_inner = (every >= item.frames.start + around) & (every < item.frames.stop - around)
    frames = every[~is_inner | (every % (is_inner.sum() // MOST_INNER_FRAMES + 1) == 0)]
    file = io.BytesIO()
    overlay.write(file, item.media, item.data, item.said, frames, overlay.SMALL_WIDTH)
    times = (timeline.times[frames] - timeline.times[frames[0]]).round(5)
    return Shown(item, item.row(), base64.b64encode(file.getvalue()).decode(), frames.tolist(), times.tolist())


def html(
    run: Run, task: Task, predictions: Predictions, listing: Listing, stretches: Sequence[Shown], is_at_chance: bool
) -> str:
    script = importlib.resources.files("jaxtd.reports").joinpath("templates/review.js").read_text("utf-8")
    identity = predictions.predicted.tobytes() + predictions.targets.tobytes() + os.fsencode(run.name)
    is_in_time = predictions.clips[0].frames is not None
    content = {
        # The browser keeps the answers under this name, which is another for each model.
        "name": xxhash.xxh3_64_hexdigest(identity),
        "labels": task.label_names,
        "numbers": task.names if task.takes.numbers else [],
        "several": task.takes.several,
        "inTime": is_in_time,
        "hasBackground": task.has_background,
        "marks": {"background": BACKGROUND, "unknown": NOT_KNOWN},
        "earlier": [_earlier(row, task) for row in listing.corrections],
        "stretches": [_stretch(each, is_in_time) for each in stretches],
    }
    return pages.render(
        "review.html",
        title=f"Check the labels of {run.name}",
        stretches=stretches,
        why_none=AT_CHANCE if is_at_chance else NO_DOUBTS,
        content=content,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _stretch(each: Shown, is_in_time: bool) -> dict[str, object]:
    item = each.item
    is_whole = not is_in_time and len(item.frames) == len(item.media.timeline().keys)
    return {
        "place": review.place_of(item.media),
        "isWhole": is_whole,
        "first": item.frames[0],
        "last": item.frames[-1],
        "labelled": item.doubt.labelled,
        "predicted": item.doubt.predicted,
        "neighbours": item.neighbours,
        "frames": each.frames,
        "times": each.times,
    }


def _earlier(row: Annotation, task: Task) -> dict[str, object]:
    """A correction that the run was trained with. The saved list has it too."""
    frames = range(0) if row.span == WHOLE else _frames_of(row, task)
    labels = None if row.is_unknown else [name for name, value in row.values if value == 1]
    return {
        "place": review.place_of(row.media),
        "first": frames[0] if frames else None,
        "last": frames[-1] if frames else None,
        "labels": labels,
        "numbers": {name: value for name, value in row.values if task.takes.numbers and not math.isnan(value)},
        "about": {"group": row.group, "split": row.split},
    }


def _frames_of(row: Annotation, task: Task) -> range:
    """A row that lies past its recording's end keeps a frame there, so that it does not come to cover the whole."""
    start, end, in_frames = row.span
    if in_frames and end is not None:
        return range(int(start or 0), int(end) + 1)
    frames = corrections.frames_of(row.media, row.span, task.config.data)
    length = len(row.media.timeline().keys)
    return frames or range(length, length + 1)
