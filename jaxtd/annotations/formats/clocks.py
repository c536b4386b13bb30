"""A row's recording, and its span on that recording's own clock."""

import functools
import math
import os
from collections.abc import Mapping, Sequence

from jaxtd.annotations import clock, coverage
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.table import WHOLE, Annotation, Span
from jaxtd.config.schema import DataConfig
from jaxtd.media import tracked
from jaxtd.media.arrays import Array
from jaxtd.media.images import ImageFolder
from jaxtd.media.opening import media_of
from jaxtd.media.series import Series
from jaxtd.media.spans import file_of
from jaxtd.media.timeline import Media


def recordings(paths: Sequence[str], rates: Mapping[str, float], data: DataConfig) -> list[Media]:
    """Tracks get their clock here, since it decides what a row's seconds mean. A video keeps its own."""
    media_at = {path: media_of(path) for path in dict.fromkeys(paths)}
    for path, media in media_at.items():
        if isinstance(media, (Series, Array)):
            media_at[path] = tracked.for_run(media, data, rates.get(path))
    return list(map(media_at.__getitem__, paths))


def has_timestamps(media: Media) -> bool:
    if isinstance(media, Series):
        return clock.of(media.name) is not None or not os.path.exists(media.name)
    return not (isinstance(media, (Array, ImageFolder)) or media.name.lower().endswith((".tif", ".tiff")))


def on_own_clocks(rows: Sequence[Annotation], file: LabelFile) -> list[Annotation]:
    """Seconds become frames where there are no timestamps. Frames that were counted at another rate become seconds."""
    clock_of = functools.cache(clock.of)
    media_named = {row.media.name: row.media for row in rows if row.span != WHOLE and not row.span.in_frames}
    timed = {name for name, media in media_named.items() if has_timestamps(file_of(media))}
    counted_at = file.data.label_fps
    keeps_seconds = file.asked.as_written and file.data.own_rate
    placed = []
    too_early = []
    for row in rows:
        span = row.span
        if span == WHOLE or (span.in_frames and not counted_at):
            placed.append(row)
            continue
        recording = file_of(row.media)
        if not (span.in_frames or keeps_seconds or row.media.name in timed):
            span = _in_frames(row, recording, file.data.own_rate)
        if span.in_frames and counted_at and (own := clock_of(recording.name)) and not own.is_counted_at(counted_at):
            span = clock.in_seconds(span, counted_at)
        if row.is_from_player and not span.in_frames and (own := clock_of(recording.name)):
            if not (converted := own.from_player(span)):
                too_early.append(row.origin.place)
                continue
            span = converted
        placed.append(row if span is row.span else row._replace(span=span))
    file.leave_out("events that are over before the picture begins", too_early)
    return placed


def _in_frames(row: Annotation, recording: Media, rate: float | None) -> Span:
    if not rate:
        note = recording.timeline().note if isinstance(recording, Series) else ""  # A fault in the file is raised here.
        raise row.origin.error(
            f"{os.path.basename(recording.name)} has no timestamps{f' ({note})' * bool(note)}, so seconds cannot "
            "apply. If these are frames, name the columns start_frame and end_frame (or use data.columns); if seconds, "
            "give the frames' rate as --data.rate."
        )
    first = round((row.span.start or 0) * rate)
    return Span(first, None if row.span.end is None else max(first, round(row.span.end * rate) - 1), True)


def counted_from_zero(
    source: str, frames: Sequence[Span | None], paths: Sequence[str], notes: list[str]
) -> list[Span | None]:
    """R and many benchmarks count frames from 1. That is certain where labels run from 1 to the number of frames."""
    if any(span and not span.start for span in frames):
        return list(frames)
    first: dict[str, float] = {}
    last: dict[str, float] = {}
    for span, path in zip(frames, paths):
        if span:
            first[path] = min(first.get(path, math.inf), span.start or 0)
            last[path] = max(last.get(path, 0), span.end or 0)
    if set(first.values()) != {1}:
        return list(frames)
    if not any((own := coverage.duration_of(media_of(path))) and own.frames == end for path, end in last.items()):
        notes.append(f"{source}: every file starts at 1, but frames are counted from 0 here.")
        return list(frames)
    return [span and Span((span.start or 1) - 1, span.end and span.end - 1, True) for span in frames]
