"""Decoding the listed clips once, which shows which of them are usable, and how long and fast they are."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from jaxtd.annotations import against_recordings
from jaxtd.annotations.clips import Listing
from jaxtd.annotations.table import Missing, Problem
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import splits, timing
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import ClipInfo, Examined, Usable
from jaxtd.errors import BadClip, JaxtdError, MissingClip, counted, some
from jaxtd.media.overrun import PastTheEnd
from jaxtd.runtime.terminal import say, warn

_PROBLEMS_SHOWN = 20


def examine(
    listing: Listing, cache: FrameCache, earlier: splits.Sides | None = None, measure: bool = True
) -> tuple[Usable, list[Problem]]:
    """The usable clips, and the others with their reasons. What decoding shows joins the listing's notes.

    With `measure`, an unset range becomes that of the training clips, in `cache.data`.
    """

    def usable_of(infos: Examined) -> Usable:
        return [(clip, info) for clip, info in zip(listing.clips, infos) if isinstance(info, ClipInfo)]

    def training(infos: Examined) -> list[ClipInfo]:
        usable = usable_of(infos)
        with contextlib.suppress(JaxtdError):  # Clips that cannot be split can still be looked at.
            sides = splits.draw(usable, cache.config, earlier).side_of
            usable = [pair for pair, side in zip(usable, sides) if side == "train"]
        return [info for _, info in usable]

    infos = cache.prepare([clip.media for clip in listing.clips], training if measure else None)
    usable = usable_of(infos)
    # A few such spans are slips, and are left out. Many show that the whole list is in another unit.
    past = [info for info in infos if isinstance(info, PastTheEnd)]
    if past and len(past) >= len(usable):
        raise JaxtdError(f"{past[0]}.")
    durations = [(clip, info.duration) for clip, info in usable]
    listing.notes += against_recordings.check(durations, bool(cache.data.label_fps))
    listing.notes += _noted(usable)
    if cache.data.range and usable and not any(info.levels for _, info in usable):
        listing.notes.append("data.range is not used, since all clips are 8-bit.")
    for note in listing.notes:
        warn(note)
    return usable, listing.problems + [_problem(info) for info in infos if isinstance(info, BadClip)]


def _noted(usable: Usable) -> list[str]:
    """One warning for each kind of note, in the words of the first clip that has it."""
    texts: dict[str, str] = {}
    names = defaultdict(list)
    for clip, info in usable:
        for note in info.notes:
            kind = note.kind or note.text
            texts.setdefault(kind, note.text)
            names[kind].append(clip.media.name)
    return [f"{some(names[kind])}: {text}." for kind, text in texts.items()]


def _problem(error: BadClip) -> Problem:
    kind = Missing if isinstance(error, MissingClip) else Problem
    return kind(error.name, error.reason)


def report(problems: Sequence[Problem], usable: int, data: DataConfig) -> None:
    """Name the clips that are left out, and stop if they are too many."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        warn(f"left out {problem.path}: {problem.reason}")
    if len(problems) > _PROBLEMS_SHOWN:
        warn(f"left out {len(problems) - _PROBLEMS_SHOWN:,} more; `jaxtd inspect --json` names them all.")
    check_usable(problems, usable, data)


def check_usable(problems: Sequence[Problem], usable: int, data: DataConfig) -> None:
    total = usable + len(problems)
    if not usable or len(problems) > data.max_bad_share * total:
        are_missing = all(isinstance(problem, Missing) for problem in problems)
        fix = "If a list names them, point --data.root at the videos' folder" if are_missing else "Mend or remove them"
        raise JaxtdError(
            f"{len(problems):,} of {counted(total, 'clip')} cannot be used, such as {problems[0].path}: "
            f"{problems[0].reason}. "
            + (f"{fix}, or raise --data.max_bad_share (now {data.max_bad_share:g})." if usable else f"{fix}.")
        )


def with_timing(config: Config, usable: Usable, cache: FrameCache, tell: Callable[[str], object] = say) -> Usable:
    """Measure the clips' lengths and rates into `cache.timing`."""
    measured = timing.measure(config, [info for _, info in usable])
    infos = cache.retime(measured, [(clip.media, info) for clip, info in usable])
    if measured.window:
        tell(f"The model takes up to {measured.window:,} frames at once, so that it sees the whole of a clip.")
    if measured.fps and any(cache.sampler.allowance(info.length, info.seconds).fps for info in infos):
        tell(f"The recordings' rates differ, so the model sees all at {measured.fps:.4g} frames a second.")
    return [(clip, info) for (clip, _), info in zip(usable, infos)]
