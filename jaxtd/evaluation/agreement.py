"""How well two lists of labels agree, frame by frame. It needs no model, and no recordings."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from jaxtd.annotations import against_recordings, segmentation
from jaxtd.annotations.clips import Clip, class_order
from jaxtd.annotations.read import read_in_time
from jaxtd.annotations.table import BACKGROUND, LabelType
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data.sampling import Sampler
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.media.crops import Cropped
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime.terminal import warn
from jaxtd.tasks.per_frame import FrameClasses

EACH_FRAME = LabelType(per_frame=True)
STEPS_A_SECOND = 100  # at which seconds are compared, where there is neither a recording nor data.rate
MOST_FRAMES = 20_000_000  # of a recording that is not there


def compare(
    truth: str, predicted: str, data: Sequence[DataConfig], background: str | bool
) -> tuple[segmentation.SegmentScores, JsonObject]:
    """`data` says how to read each list. Also returns the `classes`, and the counts of `recordings` and `frames`."""
    listings = [read_in_time(path, each, EACH_FRAME) for path, each in zip((truth, predicted), data)]
    for note in (note for listing in listings for note in listing.notes):
        warn(note)
    pairs = _paired(listings[0].clips, listings[1].clips, truth, predicted)
    found = class_order({value.name for pair in pairs for clip in pair for value in clip.values} - {"", BACKGROUND})
    task, sampler = FrameClasses(Config(), (BACKGROUND, *found)), Sampler(data[0])
    column_of, recordings = {name: place for place, name in enumerate(task.names)}, []
    for pair in pairs:
        frames = _frames(pair, sampler)
        try:
            true, said = (task.targets(to_targets(clip, column_of, EACH_FRAME, frames)) for clip in pair)
        except JaxtdError as error:
            raise JaxtdError(f"{pair[0].media.name}: {error}") from error
        recordings.append((_classes(true, background is False), _classes(said, False)))
    if unsaid := sum(int(((a != segmentation.UNKNOWN) & (b == segmentation.UNKNOWN)).sum()) for a, b in recordings):
        warn(f"{predicted} says nothing about {counted(unsaid, 'frame')} that {truth} labels, so those are not scored.")
    skip = int(not any((classes == 0).any() for pair in recordings for classes in pair))
    recordings = [
        (np.maximum(a - skip, segmentation.UNKNOWN), np.maximum(b - skip, segmentation.UNKNOWN)) for a, b in recordings
    ]
    scores = segmentation.score(recordings, len(task.names) - skip, None if skip else 0)
    return scores, {"classes": task.names[skip:], "recordings": len(pairs), "frames": int(np.sum(scores.confusion))}


def _classes(targets: np.ndarray, gaps_are_unknown: bool) -> np.ndarray:
    classes = targets.argmax(1)
    return np.where(np.isnan(targets[:, 0]) | (gaps_are_unknown & (classes == 0)), segmentation.UNKNOWN, classes)


def _paired(true: Sequence[Clip], said: Sequence[Clip], truth: str, predicted: str) -> list[tuple[Clip, Clip]]:
    """By path; and where the lists lie in different folders, by as much of the paths' ends as tells them apart."""
    # A run's data.crop is in its predictions, and not in the list that it learnt from.
    both_crop = all(any(isinstance(clip.media, Cropped) for clip in clips) for clips in (true, said))

    def name_of(clip: Clip) -> str:
        return os.path.basename(clip.media.name if both_crop else clip.file)

    by_name = defaultdict(list)
    for clip in said:
        by_name[name_of(clip)].append(clip)
    pairs = []
    for clip in true:
        rivals = by_name[name_of(clip)]
        shared = [_shared_end(clip.media.name, other.media.name) for other in rivals]
        if shared and shared.count(max(shared)) == 1:
            pairs.append((max(shared), clip, rivals[shared.index(max(shared))]))
    best = {other.media.name: (clip, other) for _, clip, other in sorted(pairs, key=lambda each: each[0])}
    if not best:
        names = [some([os.path.basename(clip.media.name) for clip in clips]) for clips in (true, said)]
        raise JaxtdError(
            f"The lists have no recording in common: {truth} has {names[0]}, and {predicted} has {names[1]}."
        )
    if os.path.dirname(os.path.abspath(truth)) == os.path.dirname(os.path.abspath(predicted)) and os.path.isfile(truth):
        for one, other in [pair for pair in best.values() if pair[0].file != pair[1].file][:1]:
            warn(f"recordings are matched by name, so {other.file} is taken for {one.file}.")
    for side, (clips, path) in enumerate(((true, truth), (said, predicted))):
        used = {pair[side].media.name for pair in best.values()}
        if alone := [clip.media.name for clip in clips if clip.media.name not in used]:
            warn(
                f"only {path} has {some(alone)}, which is not scored. A row without a label says that nothing happens."
            )
    return sorted(best.values(), key=lambda pair: pair[0].media.name)


def _shared_end(one: str, other: str) -> int:
    parts = zip(reversed(one.split(os.sep)), reversed(other.split(os.sep)))
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], parts)))


def _frames(pair: tuple[Clip, Clip], sampler: Sampler) -> FrameTimes:
    """The recording's own, if it is there. Otherwise it ends where the labels do."""
    for clip in pair:
        try:
            timeline = sampler.timeline(clip.media)
        except BadClip:
            continue
        against_recordings.check([(each, timeline.duration) for each in pair], bool(sampler.data.label_fps))
        return FrameTimes(np.arange(len(timeline.keys)), sampler.times(timeline))
    spans, name = (
        [row.span for clip in pair for row in clip.annotations if any(each is not None for each in row.span[:2])],
        pair[0].media.name,
    )
    if len({span.in_frames for span in spans}) > 1 and not sampler.data.rate:
        raise JaxtdError(f"{name} is not there, and its labels mix seconds and frames. Give its rate as --data.rate.")
    rate = sampler.data.rate or STEPS_A_SECOND
    ends = [
        (max(start or 0, end or 0) + 1 if in_frames else max(start or 0, end or 0) * rate)
        for start, end, in_frames in spans
    ]
    if (count := max(math.ceil(max(ends, default=1) - 1e-6), 1)) > MOST_FRAMES:
        raise JaxtdError(f"The labels of {name} reach past the limit of {MOST_FRAMES:,} frames. Check their unit.")
    return FrameTimes(np.arange(count), np.arange(count) / rate)
