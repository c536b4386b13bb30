"""From a list's rows and their files to clips: one for each row, or with marks, one for all the rows that name it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from jaxtd.data.clips import Clip, Media
from jaxtd.data.media.arrays import Array
from jaxtd.data.media.images import ImageFolder
from jaxtd.data.media.opening import media_of
from jaxtd.data.media.spans import Span
from jaxtd.data.media.video import Video
from jaxtd.data.sources import cells, names, targets
from jaxtd.data.sources.rows import Row
from jaxtd.data.sources.tables.table import Table
from jaxtd.errors import counted, some
from jaxtd.tasks.marks import Mark, Wanted

_Part = tuple[float | None, float | None, bool]  # start, end, and whether they are frames
_PER_FRAME = "If the rows are of single frames, give --task.per_frame true."


def classified(
    table: Table, rows: Sequence[Row], files: Sequence[str], fps: float | None, notes: list[str]
) -> list[Clip]:
    clips = []
    seen: dict[str, Row] = {}
    for row, file in zip(rows, files):
        clips.append(clip := _clip(table, row, file, fps))
        earlier = seen.setdefault(clip.media.name, row)
        if earlier.label != row.label:
            raise table.error(
                row.place,
                f"{row.path} is {row.label} here and {earlier.label} on {table.where(earlier.place)}, which makes "
                f"several labels. {_PER_FRAME if _has_frames(table) else targets.SEVERAL}",
            )
    if len(seen) < len(rows):
        notes.append(f"{table.name}: an earlier row's clip is repeated in {counted(len(rows) - len(seen), 'row')}.")
    return clips


def marked(
    table: Table,
    rows: Sequence[Row],
    files: Sequence[str],
    marks: Sequence[tuple[Mark, ...]],
    wanted: Wanted,
    fps: float | None,
    notes: list[str],
) -> Iterator[Clip]:
    """`marks` are those of each of the table's rows, without times."""
    together: dict[object, list[tuple[Row, str]]] = defaultdict(list)
    for row, file in zip(rows, files):
        together[file if wanted.per_frame else (file, row.seconds, row.frames)].append((row, file))
    mixed = []
    for members in together.values():
        (first, file), own = members[0], [row for row, _ in members]
        clip = _clip(table, first._replace(seconds=None, frames=None) if wanted.per_frame else first, file, fps)
        placed: dict[Mark, Row] = {}
        for row in own:
            part = _part(table, row, clip.media, fps) if wanted.per_frame else (None, None, False)
            for mark in marks[row.place]:
                placed.setdefault(Mark(mark.name, mark.value, *part), row)
        _refuse_contradictions(table, placed, wanted)
        if wanted.per_frame and not (wanted.several or wanted.numbers):
            _refuse_overlaps(table, placed)
        groups = [row.group for row in own if row.group]
        if len(set(map(cells.plainest, set(groups)))) > 1:
            mixed.append(first.path)
        label, group = targets.label_of(placed, wanted), next(iter(groups), None)
        yield clip._replace(label=label, split=_split(table, own), group=group, marks=tuple(placed))
    if mixed:
        notes.append(f"{table.name}: the rows of {some(mixed)} name several groups, and only the first is used.")


def _has_frames(table: Table) -> bool:
    return any(map(names.is_position, table.header or ()))


def _clip(table: Table, row: Row, file: str, fps: float | None) -> Clip:
    whole = media_of(file)
    if row.seconds or row.frames:
        return Clip(Span(whole, *_part(table, row, whole, fps)), row.label, row.split, row.group, file)
    return Clip(whole, row.label, row.split, row.group, file if isinstance(whole, Video) else None)


def _part(table: Table, row: Row, whole: Media, fps: float | None) -> _Part:
    timed = not (isinstance(whole, (Array, ImageFolder)) or whole.name.lower().endswith((".tif", ".tiff")))
    if row.frames and not (row.seconds and timed):
        return *row.frames, True
    start, end = row.seconds or (None, None)
    if timed or not row.seconds:
        return start, end, False
    if not fps:
        raise table.error(
            row.place,
            f"{row.path} has no timestamps, so seconds cannot apply. If these are frames, name the columns "
            "start_frame and end_frame (or use data.columns); if seconds, give the frames' rate as --data.fps.",
        )
    first = round((start or 0) * fps)
    return first, None if end is None else max(first, round(end * fps) - 1), True


def _split(table: Table, rows: list[Row]) -> str | None:
    given = [row for row in rows if row.split]
    if other := next((row for row in given if row.split != given[0].split), None):
        raise table.error(
            other.place,
            f"{other.path} is in {other.split} here and in {given[0].split} on {table.where(given[0].place)}. A "
            "recording stays on one side: give all its rows one split, or cut the file in two.",
        )
    return given[0].split if given else None


def _refuse_contradictions(table: Table, placed: dict[Mark, Row], wanted: Wanted) -> None:
    seen: dict[Mark, Mark] = {}
    for mark, row in placed.items():
        earlier = mark if math.isnan(mark.value) else seen.setdefault(mark._replace(value=0), mark)
        if earlier is not mark:
            fix = "Keep one, or give each row its `frame`." if wanted.per_frame else f"Keep one. {_PER_FRAME}"
            raise table.error(
                row.place,
                f"{mark.name} of {row.path} is {mark.value:g} here and {earlier.value:g} on "
                f"{table.where(placed[earlier].place)}. {fix}",
            )


def _refuse_overlaps(table: Table, placed: dict[Mark, Row]) -> None:
    """Spans may touch, even in one frame: many lists leave the end out."""
    present = sorted((mark for mark in placed if mark.value == 1), key=lambda mark: (mark.in_frames, mark.start or 0))
    last = None  # the mark that reaches furthest so far
    for mark in present:
        if last and last.in_frames == mark.in_frames and last.name != mark.name:
            same = (last.start, last.end) == (mark.start, mark.end)
            if same or last.end is None or (mark.start or 0) < last.end - 1e-3:
                raise table.error(
                    placed[mark].place,
                    f"{mark.name} overlaps {last.name} on {table.where(placed[last].place)}, so a frame of "
                    f"{placed[mark].path} has several labels. {targets.SEVERAL}",
                )
        if not last or last.in_frames != mark.in_frames or _end(mark) >= _end(last):
            last = mark


def _end(mark: Mark) -> float:
    return math.inf if mark.end is None else mark.end
