"""Labels of tracks and sensors, whatever their format: which file they apply to, and on which clock."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from jaxtd.annotations import clock, coverage
from jaxtd.annotations.table import Annotation, Annotations, OtherColumns, Problem, Span, by_recording
from jaxtd.config.schema import DataConfig
from jaxtd.errors import BadClip, JaxtdError, some
from jaxtd.media import tracked
from jaxtd.media.arrays import Array
from jaxtd.media.series import Series
from jaxtd.media.series.dates import DAY
from jaxtd.media.timeline import Media
from jaxtd.media.tracked import Timed
from jaxtd.media.video import Video

_SLACK = 0.1  # seconds
_ROUNDED_UP = 2  # seconds, by which people overshoot a recording's end
_FEW = 20  # frames, by which a label may end anywhere by chance
_LOOKED_AT = 20  # arrays


class _Fit(Enum):
    FROM_FIRST_ROW = auto()
    OWN_CLOCK = auto()
    EITHER = auto()
    NO_MATTER = auto()  # The clock begins at 0, or all but.


def apply(annotations: Annotations, data: DataConfig) -> Annotations:
    annotations = dataclasses.replace(annotations, problems=[*annotations.problems], notes=[*annotations.notes])
    named = {row.media.name: row.media for row in annotations.rows}
    if not data.tracks and all(isinstance(media, Video) for media in named.values()):
        return annotations
    meant: dict[str, Media] = {}
    for name, media in named.items():
        try:
            meant[name] = tracked.for_run(media, data)
        except BadClip as error:
            annotations.problems.append(Problem(name, error.reason))
    meant |= _with_time_first(meant, annotations.rows)
    if not meant and named:
        problem = annotations.problems[0]
        raise JaxtdError(f"There are no clips with tracks. {problem.path}: {problem.reason}.")
    if meant != named:
        annotations.rows = [
            row._replace(media=meant[row.media.name]) for row in annotations.rows if row.media.name in meant
        ]
        about = OtherColumns()
        about.extend(annotations.about, {name: media.name for name, media in meant.items()})
        annotations.about = about
    if differing := [(media.name, note) for media in meant.values() if (note := tracked.other_rate(media, data))]:
        annotations.notes.append(f"{some([name for name, _ in differing])}: {differing[0][1]}.")
    if any(isinstance(_untimed(media), Series) for media in meant.values()):
        _check_timed(annotations, data)
        _from_first_rows(annotations)
    return annotations


def _check_timed(annotations: Annotations, data: DataConfig) -> None:
    """For labels that name a video which is not there."""
    in_seconds = {row.media: row for row in annotations.rows if not row.span.in_frames and any(row.span[:2])}
    for media, row in in_seconds.items() if data.tracks and not data.own_rate else ():
        if isinstance(media, Series) and not clock.of(media.name) and coverage.duration_of(media):
            raise row.origin.error(
                f"the labels are in seconds, but {media.name} has no timestamps, and no video lies beside it. Give its "
                "rate as --data.rate."
            )


def _with_time_first(meant: Mapping[str, Media], rows: Sequence[Annotation]) -> dict[str, Media]:
    """Features are often saved as `[channels, time]`. All files have the same channels, and labels end with time."""
    arrays = {
        name: whole
        for name, media in meant.items()
        if isinstance(whole := _untimed(media), Array) and whole.file == name
    }
    sample = list(arrays)[:: len(arrays) // _LOOKED_AT + 1]
    shapes = {name: shape for name in sample if len(shape := arrays[name].shape()) == 2}
    if not shapes:
        return {}
    ends: dict[str, float] = defaultdict(float)
    for row in rows:
        ends[row.media.name] = max(ends[row.media.name], (row.span.end or 0) + 1 if row.span.in_frames else 0)

    def ends_with(axis: int) -> bool:
        return all(abs(ends[name] - shape[axis]) < shape[axis] / 100 for name, shape in shapes.items())

    firsts, seconds = ({shape[axis] for shape in shapes.values()} for axis in (0, 1))
    reach_past = any(2 * shape[0] + _FEW < ends[name] <= shape[1] for name, shape in shapes.items())
    if any(array.is_transposed for array in arrays.values()):  # A run's channels show it for all but square ones.
        turned = [name for name, array in arrays.items() if len(set(array.shape())) == 1]
    elif len(firsts) == 1 and (
        len(seconds) > 1 or reach_past or (min(seconds) > _FEW and ends_with(1) and not ends_with(0))
    ):
        turned = [name for name, array in arrays.items() if len(array.shape()) == 2]
    else:
        return {}

    def transposed(name: str) -> Media:
        media = meant[name]
        return Timed(arrays[name].transposed(), media.clock) if isinstance(media, Timed) else arrays[name].transposed()

    return {name: transposed(name) for name in turned}


def _untimed(media: Media) -> Media:
    return media.whole if isinstance(media, Timed) else media


def _from_first_rows(annotations: Annotations) -> None:
    """Seconds count from a file's first row, unless they fit only the file's own clock, or do so in another file."""
    of_series = (row for row in annotations.rows if isinstance(_untimed(row.media), Series))
    timed = by_recording(row for row in of_series if not row.span.in_frames and any(row.span[:2]))
    fits = {name: _fit(rows, player) for name, rows in timed.items() if (player := clock.of(name)) and player.origin}
    kinds = {fit for fit, _ in fits.values()}
    goes_by_clock = _Fit.OWN_CLOCK in kinds and _Fit.FROM_FIRST_ROW not in kinds
    shifts = {
        name: origin
        for name, (fit, origin) in fits.items()
        if fit is _Fit.OWN_CLOCK or (fit is _Fit.EITHER and goes_by_clock)
    }
    if open_to_both := [f"{name} ({origin:.12g} s)" for name, (fit, origin) in fits.items() if fit is _Fit.EITHER]:
        annotations.notes.append(
            f"the clock does not begin at 0 in {some(open_to_both)}, and the labels fit either way. They are taken to "
            + (
                "go by that clock, as in the other files."
                if goes_by_clock
                else "count from the first row. If they go by that clock, take its start off them."
            )
        )

    def shifted(row: Annotation) -> Annotation:
        if row.span.in_frames or not (origin := shifts.get(row.media.name)):
            return row
        start, end = (None if time is None else max(round(time - origin, 6), 0) for time in row.span[:2])
        return row._replace(span=Span(start, end))

    if shifts:
        annotations.rows = list(map(shifted, annotations.rows))


def _fit(rows: Sequence[Annotation], player: clock.PlayerClock) -> tuple[_Fit, float]:
    """Also where the file's clock begins, as the labels would give that. They may be times of day."""
    labelled = [row for row in rows if row.values and not row.is_unknown] or rows
    times = [time for row in labelled for time in row.span[:2] if time is not None]
    first = min(times, default=math.inf)
    last = max(times, default=0)
    slack = max(2 / player.rate, _SLACK)
    for origin in (player.origin, player.origin % DAY):
        # A label that would begin after the last row outweighs one that begins a little early.
        begins_late = max(row.span.start or 0 for row in labelled) > player.end
        reach = _ROUNDED_UP if begins_late else slack
        if abs(origin) > slack and origin - reach <= first and last <= origin + player.end + _ROUNDED_UP:
            return _Fit.EITHER if last <= player.end + slack else _Fit.OWN_CLOCK, origin
    return _Fit.FROM_FIRST_ROW if abs(player.origin) > slack else _Fit.NO_MATTER, 0
