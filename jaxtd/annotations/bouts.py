"""From a recording's labels to its bouts, and to the figures that statistics take. It needs no model."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxtd.annotations import in_time
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.sheet import SESSION, Session
from jaxtd.annotations.table import BACKGROUND, ROUNDING, Annotation
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.errors import JaxtdError
from jaxtd.media.timeline import Timeline

MOST_BINS = 100_000  # of a recording
_DIGITS = 9  # of a second, to which times are rounded so that spans that touch have one edge


class Ethogram(NamedTuple):
    """A recording, cut at every moment at which some label begins or ends. A point event is a piece without length."""

    name: str
    edges: Float[np.ndarray, " pieces+1"]  # seconds
    values: Float[np.ndarray, "pieces labels"]  # 1, 0, or NaN where nobody looked
    is_whole: bool  # false if the recording is not there, and may have been watched for longer than its labels reach
    subject: str  # or empty
    about: Mapping[str, str | float | None] = MappingProxyType({})  # its cells in the other columns

    def stretches(self, where: np.ndarray) -> Float[np.ndarray, "stretches 2"]:
        return self.edges[runs(where)]

    @property
    def unknown_seconds(self) -> float:
        """In which some label is unknown."""
        return float(np.diff(self.edges) @ np.isnan(self.values).any(1))


@dataclass(frozen=True)
class Row:
    """A bin that nobody observed has no figures. Unknown time ends a bout, and what follows it is another."""

    path: str
    label: str
    bin_start: float
    bin_end: float
    count: int | None  # of the bouts that start in the bin
    seconds: float | None  # within the bin
    mean_bout: float | None  # the whole length of the bouts that start in it
    share: float | None  # of the observed time
    latency: float | None  # from the bin's start to the first bout that starts in it
    observed: float | None  # seconds


def ethograms(
    clip: Clip, subjects: Sequence[str], names: Sequence[str], timeline: Timeline | None, rate: float | None
) -> Iterator[Ethogram]:
    """Of each subject. Without a `timeline`, the recording is not there, and `rate` turns its frames into seconds."""
    _, end = _in_seconds(clip, timeline, rate)
    for subject in subjects:
        of_subject = in_time.of_subject(clip, subject)
        spans, _ = _in_seconds(of_subject, timeline, rate)
        edges, values = _pieces(of_subject, spans, end, names)
        is_whole = timeline is not None or bool(np.isnan(values[-1]).all())
        yield Ethogram(clip.media.name, edges[:-1], values[:-1], is_whole, subject)


def in_session(
    recording: Ethogram, session: Session, clip: Clip, timeline: Timeline | None, rate: float | None
) -> Ethogram:
    """The part within the session, whose start becomes time 0. A bout that is under way then begins there."""
    row = Annotation(clip.media, (), session.origin, session.span)
    ((start, stop),), _ = _in_seconds(clip._replace(annotations=(row,)), timeline, rate)
    last = float(recording.edges[-1])
    if timeline and start >= last:
        raise session.origin.error(
            f"the session begins at {start:g} s, but {recording.name} ends at {last:g} s. Give its times from the "
            "recording's start, in seconds or as minutes:seconds."
        )
    # Where the recording is not there, the session says for how long it was watched.
    beyond = np.full((1, recording.values.shape[1]), np.nan if recording.is_whole else 0)
    is_whole = recording.is_whole or stop < math.inf
    firsts = recording.edges
    afters = np.append(firsts[1:], math.inf)
    is_inside = ((afters > start) | (firsts >= start)) & (firsts < stop)
    if stop == math.inf:
        is_inside[-1] = False
        stop = max(last, start)
    edges = (np.append(firsts[is_inside].clip(start), stop) - start).round(_DIGITS)
    values = np.concatenate([recording.values, beyond])[is_inside]
    about = dict(zip(SESSION, (round(float(start), 6), round(float(stop), 6) if is_whole else None)))
    return recording._replace(edges=edges, values=values, is_whole=is_whole, about=about)


def _pieces(
    clip: Clip, spans: Sequence[tuple[float, float]], end: float, names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """An ethogram's edges and values, with one more piece for all that follows the end."""
    points = {first for row, (first, last) in zip(clip.annotations, spans) if first == last and _is_point(row)}
    times = {0.0, end, math.inf, *(time for span in spans for time in span if time <= end)}
    edges = np.sort([*times, *(time for time in points if time <= end)])
    rows = []
    for row, (first, last) in zip(clip.annotations, spans):
        low, after = edges.searchsorted([first, last]).tolist()
        rows.append(in_time.on_pieces(row, low, low + 1 if first == last and _is_point(row) else after))
    # A row may name the background, which has no bouts.
    column_of = {name: column for column, name in enumerate([*names, BACKGROUND])}
    pieces = FrameTimes(np.arange(len(edges) - 1), None)
    values = to_targets(clip._replace(annotations=tuple(rows)), column_of, in_time.OVERLAPPING, pieces)
    return edges, values[:, :-1]


def _in_seconds(clip: Clip, timeline: Timeline | None, rate: float | None) -> tuple[list[tuple[float, float]], float]:
    """Each row's start and end, and the recording's end."""
    rows = clip.annotations
    name = clip.media.name
    if timeline and timeline.shown is not None:
        frames = FrameTimes(np.arange(len(timeline.keys)), timeline.shown)
        end = round(timeline.duration.seconds or 0, _DIGITS)
        return [_in_recording(row, frames, end) for row in rows], end
    if timeline or (not rate and any(row.span.in_frames or row.is_frame_label for row in rows)):
        lacks = "has no timestamps" if timeline else "is not there"
        raise JaxtdError(f"{name} {lacks}, so its frames have no seconds. Give its rate as --data.rate.")
    if endless := [row for row in rows if row.span.end is None and any(value > 0 for _, value in row.values)]:
        raise endless[0].origin.error(f"the bout has no end, and {name} is not there. Give --data.root.")
    spans = [_at_rate(row, rate or 1) for row in rows]
    return spans, max((time for span in spans for time in span if time < math.inf), default=0)


def _is_point(row: Annotation) -> bool:
    return in_time.has_label(row) and row.span.is_point


def _in_recording(row: Annotation, frames: FrameTimes, end: float) -> tuple[float, float]:
    """Frames last until the next one. Seconds stay as they were written."""
    if not (row.span.in_frames or row.is_frame_label):
        start, stop = (round(time, _DIGITS) for time in (row.span.start or 0, row.span.end or 0))
        # An end that was rounded down leaves no sliver of observed time.
        reaches_end = row.span.end is None or (start < stop and 0 < end - stop <= ROUNDING)
        return start, max(start, end) if reaches_end else stop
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
    edges = recording.edges
    end = float(edges[-1])
    count = max(math.ceil(end / width - 1e-6), 1) if width else 1
    if count > MOST_BINS:
        raise JaxtdError(f"--bin {width:g} cuts {recording.name} into more than {MOST_BINS:,} bins. Raise it.")
    limits = np.append((np.arange(count) * (width or 0)).round(6), end)

    def seconds_in_bins(where: np.ndarray) -> list[float]:
        so_far = np.append(0, (np.diff(edges) * where).cumsum())
        return np.diff(np.interp(limits, edges, so_far)).round(6).tolist()

    for name, values in zip(names, recording.values.T):
        bouts = recording.stretches(values > 0)
        seconds = seconds_in_bins(values > 0)
        observed = seconds_in_bins(values >= 0)
        starting = np.split(bouts, bouts[:, 0].searchsorted(limits[1:-1] - 1e-7))
        for (start, stop), begun, spent, seen in zip(itertools.pairwise(limits.tolist()), starting, seconds, observed):
            # A recording that is not there and has no events was still watched, though for a time that is not known.
            if not (seen or len(begun)) and (end or recording.is_whole):
                yield Row(recording.name, name, start, round(stop, 6), None, None, None, None, None, 0.0)
                continue
            mean = round(float(np.diff(begun).mean()), 6) if len(begun) else None
            latency = round(max(float(begun[0, 0]) - start, 0), 6) if len(begun) else None
            whole = seen if recording.is_whole else None
            share = round(spent / whole, 6) if whole else None
            yield Row(recording.name, name, start, round(stop, 6), len(begun), spent, mean, share, latency, whole)
