"""Whether annotations fit the recordings that they are of. It is asked once those have been examined."""

from collections.abc import Iterator, Sequence

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import WHOLE, Annotation, Period, gaps
from jaxtd.errors import JaxtdError, some
from jaxtd.media import overrun
from jaxtd.media.overrun import SpanInRecording
from jaxtd.media.spans import Excerpt
from jaxtd.media.timeline import Duration, leeway

Measured = Sequence[tuple[Clip, Duration]]


def check(clips: Measured, rate_is_given: bool) -> list[str]:
    """Refuses labels that cannot be of these recordings, and returns warnings."""
    spans = [(row, reach) for clip, duration in clips for row, reach in _reaches(clip, duration)]
    for row, reach in spans:
        if row.origin.unit and reach.is_far_past:
            alike = [
                other
                for each, other in spans
                if (each.origin.source, other.in_frames) == (row.origin.source, reach.in_frames)
            ]
            raise row.origin.error(f"a label of {row.file_name} {reach.in_words()}. {overrun.likely_unit(alike)}.")
    notes = _counts_of_frames(clips, rate_is_given)
    if late := {row.media.name: None for row, reach in spans if row.origin.unit and reach.start > reach.limit}:
        notes.append(f"some labels of {some(list(late))} begin after the last frame, and are not used.")
    if shifted := [
        f"{clip.file} ({duration.start:.3g} s)" for clip, duration in clips if _may_be_shifted(clip, duration)
    ]:
        notes.append(
            f"the picture starts later than the sound in {some(list(dict.fromkeys(shifted)))}. A list's seconds count "
            "from the first frame. If they were read off a player, take that delay off them."
        )
    return notes


def _reaches(clip: Clip, duration: Duration) -> Iterator[tuple[Annotation, SpanInRecording]]:
    for row in clip.annotations:
        # A stretch may be marked as unknown up to any time.
        if row.span != WHOLE and (row.is_frame_label or any(name for name, _ in row.values)):
            start, end, in_frames = row.span
            yield row, SpanInRecording(start or 0, end or start or 0, in_frames, duration)


def _may_be_shifted(clip: Clip, duration: Duration) -> bool:
    if not duration.seconds or duration.start < duration.seconds / duration.frames:
        return False
    is_cut = isinstance(clip.media, Excerpt) and not clip.media.in_frames
    return any(
        (is_cut or not (row.span == WHOLE or row.span.in_frames)) and not row.is_from_player for row in clip.annotations
    )


def _counts_of_frames(clips: Measured, rate_is_given: bool) -> list[str]:
    """For lists with a label for every frame. Those of a copy at another rate would drift ever further off."""
    counts = [(clip, count, duration) for clip, duration in clips if (count := _frames_labelled(clip))]
    uneven = [each for each in counts if abs(each[1] - each[2].frames) > leeway(each[2].frames)]
    if not uneven:
        return []
    shares = [count / duration.frames for _, count, duration in counts]
    lengths = [duration.frames for _, _, duration in counts]
    in_proportion = max(lengths) > 1.1 * min(lengths) and max(shares) < 1.03 * min(shares) and not rate_is_given
    clip, count, duration = max(uneven, key=lambda each: each[1] / each[2].frames)
    if count > duration.frames or in_proportion:
        rate = f" {count / duration.seconds:.3g}" if duration.seconds else ""
        raise JaxtdError(
            f"{clip.media.name} has {duration.frames:,} frames, but labels for {count:,}"
            + (", and the other recordings' labels are in the same proportion" if in_proportion else "")
            + f". If they were made on a copy at another rate, give that rate, as in --data.label_fps{rate}."
        )
    short = [f"{clip.media.name} ({count:,} of {duration.frames:,})" for clip, count, duration in uneven]
    return [
        f"the labels stop before the frames do in {some(short)}, and the rest are unknown. If they were made on a "
        "copy at another rate, give that rate as --data.label_fps."
    ]


def _frames_labelled(clip: Clip) -> int:
    """0 unless a list gives a label to each frame from the first."""
    spans = [row.span for row in clip.annotations if row.is_frame_label and row.span.in_frames and row.origin.unit]
    count = max(((span.end or 0) + 1 for span in spans), default=0)
    # A list may count its frames from 1.
    has_gaps = any(gap != Period(0, 1) for gap in gaps((span.period for span in spans), count))
    return 0 if has_gaps else int(count)
