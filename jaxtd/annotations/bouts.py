"""From a recording's labels to its bouts, and to the figures that statistics take. It needs no model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.annotations import against_recordings
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import Annotation, LabelType, Span
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.errors import BadClip, JaxtdError

MOST_BINS = 100_000  # of a recording
_DIGITS = 9  # of a second, to which times are rounded so that spans that touch have one edge


class Ethogram(NamedTuple):
    """A recording, cut at every moment at which some label begins or ends. A point event is a piece without length."""

    name: str
    edges: Float[np.ndarray, " pieces+1"]  # seconds
    values: Float[np.ndarray, "pieces labels"]  # 1, 0, or NaN where nobody looked
    is_whole: bool  # false if the recording is not there, and is taken to end where its labels do
    subject: str | None = None  # if it has several

    def stretches(self, where: np.ndarray) -> Float[np.ndarray, "stretches 2"]:
        return self.edges[runs(where)]


@dataclass(frozen=True)
class Row:
    path: str
    label: str
    bin_start: float
    bin_end: float
    count: int  # of the bouts that start in the bin
    seconds: float  # within the bin
    mean_bout: float | None  # the whole length of the bouts that start in it
    share: float | None  # of the observed time
    latency: float | None  # from the bin's start to the first bout that starts in it
    observed: float | None  # seconds


def ethogram(clip: Clip, names: Sequence[str], label_type: LabelType, rate: float | None) -> Ethogram:
    """`rate` is for a recording that has no timestamps, or is not there."""
    try:
        timeline = clip.media.timeline().at_rate(rate)
        against_recordings.check([(clip, timeline.duration)], False)
    except BadClip:
        timeline = None
    if timeline and timeline.shown is not None:
        frames = FrameTimes(np.arange(len(timeline.keys)), timeline.shown)
        end = round(timeline.duration.seconds or 0, _DIGITS)
        spans = [_in_recording(row, frames, end) for row in clip.annotations]
    elif rate or not (timeline or any(row.span.in_frames or row.is_frame_label for row in clip.annotations)):
        spans = [_at_rate(row, rate or 1) for row in clip.annotations]
        if endless := [row for row in clip.annotations if row.span.end is None and row.span.start and not timeline]:
            raise endless[0].origin.error(f"the bout has no end, and {clip.media.name} is not there. Give --data.root.")
        end = max((time for span in spans for time in span if time < math.inf), default=0)
    else:
        lacks = "has no timestamps" if timeline else "is not there"
        raise JaxtdError(f"{clip.media.name} {lacks}, so its frames have no seconds. Give its rate as --data.rate.")
    inside = [(row, first, min(last, end)) for row, (first, last) in zip(clip.annotations, spans) if first <= end]
    points = {first for row, first, last in inside if first == last and _is_point(row)}
    edges = np.sort([*{0.0, end, *(time for _, *ends in inside for time in ends)}, *points])
    rows = []
    for row, first, last in inside:
        low, after = edges.searchsorted([first, last]).tolist()
        rows.append(row._replace(span=Span(low, low if first == last and _is_point(row) else after - 1, True)))
    pieces, column_of = FrameTimes(np.arange(len(edges) - 1), None), {name: n for n, name in enumerate(names)}
    # A row past the end still says that the rest was looked at.
    rows += [row._replace(span=Span(0, -1, True)) for row, (first, _) in zip(clip.annotations, spans) if first > end]
    values = to_targets(clip._replace(annotations=tuple(rows)), column_of, label_type, pieces)
    return Ethogram(clip.media.name, edges, values, timeline is not None)


def _is_point(row: Annotation) -> bool:
    return not row.span.in_frames and row.span.start == row.span.end is not None


def _in_recording(row: Annotation, frames: FrameTimes, end: float) -> tuple[float, float]:
    """Frames last until the next one. Seconds stay as they were written."""
    if not (row.span.in_frames or row.is_frame_label):
        return round(row.span.start or 0, _DIGITS), end if row.span.end is None else round(row.span.end, _DIGITS)
    first, after, _ = frames.within(row.span).indices(len(frames.numbers))
    assert frames.times is not None
    start, stop = (round(float(frames.times[n]), _DIGITS) if n < len(frames.times) else end for n in (first, after))
    return start, stop


def _at_rate(row: Annotation, rate: float) -> tuple[float, float]:
    start, end, in_frames = row.span
    first = round((start or 0) / (rate if in_frames else 1), _DIGITS)
    if end is None:
        return first, math.inf
    return first, round((end + 1) / rate if in_frames else end + (start == end and row.is_frame_label) / rate, _DIGITS)


def table(recording: Ethogram, names: Sequence[str], width: float | None) -> Iterator[Row]:
    """A row for each label and each bin of `width` seconds; without that, for the whole recording."""
    edges, end = recording.edges, float(recording.edges[-1])
    count = max(math.ceil(end / width - 1e-6), 1) if width else 1
    if count > MOST_BINS:
        raise JaxtdError(f"--bin {width:g} cuts {recording.name} into more than {MOST_BINS:,} bins. Raise it.")
    limits = np.append((np.arange(count) * (width or 0)).round(6), end)

    def seconds_in_bins(where: np.ndarray) -> list[float]:
        so_far = np.append(0, (np.diff(edges) * where).cumsum())
        return np.diff(np.interp(limits, edges, so_far)).round(6).tolist()

    for name, values in zip(names, recording.values.T):
        bouts = recording.stretches(values > 0)
        seconds, observed = seconds_in_bins(values > 0), seconds_in_bins(values >= 0)
        starting = np.split(bouts, bouts[:, 0].searchsorted(limits[1:-1] - 1e-7))
        for (start, stop), own, spent, seen in zip(itertools.pairwise(limits.tolist()), starting, seconds, observed):
            mean = round(float(np.diff(own).mean()), 6) if len(own) else None
            latency = round(max(float(own[0, 0]) - start, 0), 6) if len(own) else None
            whole = seen if recording.is_whole else None
            share = round(spent / whole, 6) if whole else None
            yield Row(recording.name, name, start, round(stop, 6), len(own), spent, mean, share, latency, whole)
