"""How well lists or coders agree, frame by frame. It needs no model, and no recordings."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxtd.annotations import against_recordings, in_time, lanes
from jaxtd.annotations.clips import Clip, class_order
from jaxtd.annotations.metrics import Spans
from jaxtd.annotations.segmentation import FrameCounts, Pair, SegmentScores, score_spans
from jaxtd.annotations.table import BACKGROUND, WHOLE
from jaxtd.annotations.tables import cells
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, some
from jaxtd.evaluation.lists import unmeasured
from jaxtd.evaluation.lists.codings import Coding, in_common
from jaxtd.media.timeline import Timeline
from jaxtd.runtime.terminal import warn

STEPS_A_SECOND = 100  # at which seconds are compared, where there is neither a recording nor data.rate
MOST_FRAMES = 20_000_000  # of a recording that is not there
_MOST_CELLS = 2**18  # of the targets that are in memory at once


class PairScores(NamedTuple):
    coders: tuple[str, str]
    scores: SegmentScores
    by_label: dict[str, float | None]  # kappa


@dataclass(frozen=True)
class Comparison:
    """Frames and seconds count once for each subject."""

    classes: list[str]
    pairs: list[PairScores]
    kappa: float | None  # Cohen's for two coders, and Fleiss's for more
    by_label: dict[str, float | None]  # likewise, of each label's presence
    recordings: int  # without those that are unknown throughout
    frames: int  # in which all labels are known to everyone
    unknown_frames: int  # the others
    unknown_seconds: float | None  # None if some of them have no times
    not_found: int  # recordings that are not there, and are taken to end where their labels do


class _Frames(NamedTuple):
    """A recording's."""

    times: FrameTimes
    edges: np.ndarray | None  # the seconds at which each begins, and the last ends
    is_found: bool


class _Coded(NamedTuple):
    """One subject in one recording, in lanes."""

    present: list[Spans]  # by each coder
    unknown: Spans  # to any of them
    length: int


def compare(codings: Sequence[Coding], config: Config, has_prediction: bool) -> Comparison:
    """Over the time that all have coded. With `has_prediction`, the last is one."""
    data = config.data
    # Even without a background, a gap in a prediction is wrong and not unknown.
    backgrounds = [config.task.background is not False for _ in codings]
    backgrounds[-1] |= has_prediction
    recordings = in_common(codings)
    labels = _labels(codings, recordings)
    lane_of = {name: lane for lane, name in enumerate([BACKGROUND, *labels])}
    rate = data.rate or next((coding.rate for coding in codings if coding.rate), None)
    coded: list[_Coded] = []
    unknown_seconds: list[float | None] = []
    compared = 0
    not_found = 0
    located = [_located(clips, rate) for clips in recordings]
    timelines = [timeline for _, timeline in located]
    # What is unknown in one list is left out of all.
    firsts = unmeasured.marked([clip for clip, _ in located], timelines)
    marked = [[first, *clips[1:]] for first, clips in zip(firsts, recordings)]
    for clips, subjects, timeline in zip(recordings, _by_subject(codings, marked), timelines):
        frames = _frames(clips, timeline, rate, bool(data.label_fps))
        own = [_coded(each, lane_of, frames.times, backgrounds) for each in subjects]
        coded += own
        unknown_seconds += [_seconds(_unknown_frames(each), frames) for each in own]
        not_found += not frames.is_found
        compared += any(lanes.total(each.unknown) < max(each.length, 1) * len(lane_of) for each in own)
    unknown_frames = sum(lanes.total(_unknown_frames(each)) for each in coded)
    has_background = any((lanes.classes_of(spans) == 0).any() for each in coded for spans in each.present)
    first_class = 0 if has_background else 1

    def by_label(counts: FrameCounts) -> dict[str, float | None]:
        return {name: counts.kappa(lane_of[name]) for name in labels}

    pairs = []
    counts_of_pairs = []
    for one, other in itertools.combinations(range(len(codings)), 2):
        both = (Pair(each.present[one], each.present[other], each.unknown, each.length) for each in coded)
        scores, counts = score_spans(both, len(lane_of), background=0)
        scores = dataclasses.replace(scores, confusion=[row[first_class:] for row in scores.confusion[first_class:]])
        pairs.append(PairScores((codings[one].name, codings[other].name), scores, by_label(counts)))
        counts_of_pairs.append(counts)
    overall = FrameCounts.of_coders(counts_of_pairs)
    return Comparison(
        classes=list(lane_of)[first_class:],
        pairs=pairs,
        kappa=overall.kappa(),
        by_label=by_label(overall),
        recordings=compared,
        frames=sum(each.length for each in coded) - unknown_frames,
        unknown_frames=unknown_frames,
        unknown_seconds=None if None in unknown_seconds else round(sum(filter(None, unknown_seconds)), 6),
        not_found=not_found,
    )


def _labels(codings: Sequence[Coding], recordings: Sequence[Sequence[Clip]]) -> list[str]:
    """Spellings are checked across the lists as they are within one."""
    own = [
        {value.name for clips in recordings for value in clips[side].values} - {"", BACKGROUND}
        for side in range(len(codings))
    ]
    labels = class_order(name for names in own for name in names)
    where = " and ".join(dict.fromkeys(coding.path for coding in codings))
    if same := cells.alike(labels, str.casefold):
        raise JaxtdError(f"{where}: the labels {same} differ only in case. Spell them alike, or apart.")
    if len({coding.path for coding in codings}) > 1:
        already_named = {doubt for names in own for doubt in cells.doubts(class_order(names))}
        for doubt in cells.doubts(labels):
            if doubt not in already_named:
                warn(f"{where}: {doubt}")
    return labels


def _check_subjects(codings: Sequence[Coding], recordings: Sequence[Sequence[Clip]]) -> None:
    """Two lists that each have a subject which the other lacks may have two names for one animal."""
    written = [{row.subject for clip in clips for row in clip.annotations} - {""} for clips in zip(*recordings)]
    known: dict[str, set[str]] = {coding.path: set() for coding in codings}
    for coding in codings:
        known[coding.path] |= {cells.plainest(row.subject) for clip in coding.clips for row in clip.annotations}

    def lacking(names: set[str], other: Coding) -> list[str]:
        return sorted(name for name in names if cells.plainest(name) not in known[other.path])

    for (one, ours), (other, theirs) in itertools.permutations(zip(codings, written), 2):
        if lacking(ours, other) and lacking(theirs, one):
            raise JaxtdError(
                f"{one.name} has the subject {some(lacking(ours, other))}, and {other.name} has "
                f"{some(lacking(theirs, one))}. Give each animal one name in both. If they are different animals, add "
                "a row with the subject and no label to the list that lacks it."
            )
        if lacking(ours, other):
            warn(f"{other.name} has no row for {some(lacking(ours, other))}, so it says that they did nothing.")


def _by_subject(codings: Sequence[Coding], recordings: Sequence[Sequence[Clip]]) -> Iterator[list[list[Clip]]]:
    """For each recording, and each subject in it, the clip of each coding."""
    written = [{row.subject for clip in coding.clips for row in clip.annotations} - {""} for coding in codings]
    plain = {name: cells.plainest(name) for names in written for name in names}
    if silent := [coding.name for coding, names in zip(codings, written) if not names]:
        if any(len({row.subject for row in clip.annotations} - {""}) > 1 for clips in recordings for clip in clips):
            warn(f"{some(silent)} names no subjects, so a behaviour counts whoever did it.")
        plain = {}
    else:
        _check_subjects(codings, recordings)

    def renamed(clip: Clip) -> Clip:
        rows = clip.annotations
        if not any(row.subject for row in rows):
            return clip
        return clip._replace(annotations=tuple(row._replace(subject=plain.get(row.subject, "")) for row in rows))

    recordings = [list(map(renamed, clips)) for clips in recordings]
    watched = in_time.subjects_of([row for clip in clips for row in clip.annotations] for clips in recordings)
    for clips, subjects in zip(recordings, watched):
        yield [[in_time.of_subject(clip, subject) for clip in clips] for subject in subjects]


def _located(clips: Sequence[Clip], rate: float | None) -> tuple[Clip, Timeline | None]:
    """The first list's clip, with the recording from whichever list's path leads to it."""
    for clip in clips:
        if timeline := in_time.timeline_of(clip.media, rate):
            return clips[0]._replace(media=clip.media), timeline
    return clips[0], None


def _frames(clips: Sequence[Clip], timeline: Timeline | None, rate: float | None, label_rate_is_given: bool) -> _Frames:
    """The recording's own, if it is there. Otherwise it ends where the labels do."""
    name = clips[0].media.name
    rows = [row for clip in clips for row in clip.annotations]
    spans = [row.span for row in rows if row.span != WHOLE]
    in_seconds = any(not span.in_frames for span in spans)
    if timeline:
        if in_seconds and timeline.shown is None:
            raise JaxtdError(f"{name} has no timestamps, and labels in seconds. Give its rate as --data.rate.")
        for note in against_recordings.check([(clip, timeline.duration) for clip in clips], label_rate_is_given):
            warn(note)
        edges = None if timeline.shown is None else np.append(timeline.shown, timeline.duration.seconds or 0)
        return _Frames(FrameTimes(np.arange(len(timeline.keys)), timeline.shown), edges, True)
    if in_seconds and any(span.in_frames for span in spans) and not rate:
        raise JaxtdError(f"{name} is not there, and its labels mix seconds and frames. Give its rate as --data.rate.")
    steps = rate or STEPS_A_SECOND
    # A label without times gives the recording one frame. Without any label, no frame of it is known to exist.
    count = int(any(row.values for row in rows))
    for start, end, in_frames in spans:
        reach = max(start or 0, end or 0)
        count = max(count, int(reach) + 1 if in_frames else math.ceil(reach * steps - 1e-6) + (start == end))
    if count > MOST_FRAMES:
        raise JaxtdError(f"The labels of {name} reach past the limit of {MOST_FRAMES:,} frames. Check their unit.")
    edges = np.arange(count + 1) / steps
    return _Frames(FrameTimes(np.arange(count), edges[:-1]), edges if rate or in_seconds else None, False)


def _coded(clips: Sequence[Clip], lane_of: Mapping[str, int], frames: FrameTimes, backgrounds: list[bool]) -> _Coded:
    present = []
    unknown = []
    for clip, has_background in zip(clips, backgrounds):
        own, own_unknown = _in_lanes(clip, lane_of, frames, has_background)
        shared = _shared_ends(own)
        present.append(own)
        unknown += [own_unknown, *(shared + lane * lanes.LANE for lane in lane_of.values() if len(shared))]
    return _Coded(present, lanes.covered(*unknown), len(frames.numbers))


def _in_lanes(clip: Clip, lane_of: Mapping[str, int], frames: FrameTimes, has_background: bool) -> tuple[Spans, Spans]:
    """Where each class is present, and where it is unknown.

    Nothing changes between the edges of rows, so targets are made for those pieces, and for only some at a time.
    """
    rows = clip.annotations
    length = len(frames.numbers)
    bounds = np.array([frames.within(row.span).indices(length)[:2] for row in rows], int).reshape(-1, 2)
    edges = np.unique(np.append(bounds, [0, length]))
    firsts, afters = edges.searchsorted(bounds).T
    # Wherever a row lies, it shows which labels its list looked for.
    kinds = {(row.origin.source, row.is_frame_label, row.values): row for row in rows if row.span != WHOLE}
    elsewhere = [in_time.on_pieces(row, 0, 0) for row in kinds.values()]
    present = []
    unknown = []
    step = max(_MOST_CELLS // len(lane_of), 1)
    for first in range(0, len(edges) - 1, step):
        pieces = np.arange(first, min(first + step, len(edges) - 1))
        inside = np.flatnonzero((firsts <= pieces[-1]) & (afters > first))
        own = (*elsewhere, *(in_time.on_pieces(rows[n], int(firsts[n]), int(afters[n])) for n in inside))
        targets = to_targets(clip._replace(annotations=own), lane_of, in_time.OVERLAPPING, FrameTimes(pieces, None))
        _fill_background(targets, has_background)
        present.append(lanes.of_columns(targets > 0, edges[first:]))
        unknown.append(lanes.of_columns(np.isnan(targets), edges[first:]))
    return lanes.covered(*present), lanes.covered(*unknown)


def _fill_background(targets: np.ndarray, has_background: bool) -> None:
    """The first class is present where no label is."""
    is_labelled = (targets[:, 1:] > 0).any(1)
    is_unsure = np.isnan(targets[:, 1:]).any(1) if targets.shape[1] > 1 else np.isnan(targets[:, 0])
    targets[:, 0] = np.where(is_labelled, 0, np.where(is_unsure, np.nan, 1))
    if not has_background:
        targets[~is_labelled] = np.nan


def _shared_ends(present: Spans) -> Spans:
    """People let one span end on the frame where the next begins. If no others overlap, such frames are unknown."""
    spans = lanes.frames_of(present)
    overlaps = lanes.covered(spans, times=2)
    longer = spans[np.diff(spans)[:, 0] > 1]
    are_ends = np.isin(overlaps[:, 0], longer[:, 0]) & np.isin(overlaps[:, 1], longer[:, 1])
    return overlaps if are_ends.all() and lanes.total(overlaps) == len(overlaps) else lanes.NO_SPANS


def _unknown_frames(coded: _Coded) -> Spans:
    return lanes.covered(lanes.frames_of(coded.unknown))


def _seconds(spans: Spans, frames: _Frames) -> float | None:
    if frames.edges is None:
        return None if len(spans) else 0
    return float(np.diff(frames.edges[spans]).sum())
