"""Which of a track's columns hold labels. A model that saw them would score perfectly, and be useless."""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import LabelType
from jaxtd.annotations.targets import FrameTimes, to_targets
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.media.series.kinds import LABEL_WORDS, key
from jaxtd.media.timeline import Timeline, all_rows

_OF_LABELS = " ".join([*LABEL_WORDS, "category event truth groundtruth"])
# These may stand beside a label's name, as in is_attack or Probability_Attack.
_BESIDE = "is has id name code flag true ground gt manual pred predicted prediction prob probability score"
_MOST_FILES = 8  # that are read, besides one for each class that those lack
_FIRST_ROWS = 200  # which show that a column holds no codes
_SLIPS = 0.05  # The share of a label's frames in which a copy of it may differ, as after a correction.
Timelines = Sequence[tuple[Clip, Timeline]]


def by_name(channels: Sequence[str], names: Iterable[str], label_type: LabelType) -> list[str]:
    """Those that are named like one of the classes or targets `names`, or like a column of labels."""
    wanted = _plain(names)
    of_labels = set(_stems(_OF_LABELS))
    beside = of_labels | set(_stems(_BESIDE))

    def holds_labels(channel: str) -> bool:
        if len(channel) == 1 and not label_type.numbers:  # An axis may share its letter with a class.
            return False
        stems = _stems(channel)
        rest = "".join(stem for stem in stems if stem not in beside)
        return "".join(stems) in wanted or rest in wanted or (not rest and not of_labels.isdisjoint(stems))

    return list(filter(holds_labels, channels))


def by_content(
    channels: Sequence[str], names: Collection[str], label_type: LabelType, measured: Timelines
) -> list[str]:
    """Those that repeat a label or a target, and those of only 0 and 1 with a class's name in theirs."""
    sample = _sample(measured)
    suspects = [channel for channel in channels if not channel.endswith((".x", ".y", ".z", ".likelihood"))]
    if suspects and not label_type.numbers:
        first = _readings(suspects, *sample[0], rows=_FIRST_ROWS)
        suspects = [channel for channel, column in zip(suspects, first.T) if _holds_codes(column, len(names))]
    if not suspects:
        return []
    readings = np.concatenate([_readings(suspects, clip, timeline) for clip, timeline in sample])
    targets = np.concatenate([_targets(clip, timeline, label_type, sorted(names)) for clip, timeline in sample])

    def holds_labels(channel: str, column: np.ndarray) -> bool:
        if label_type.numbers:
            return any(_repeats_numbers(*_where_known(column, target)) for target in targets.T)
        if _has_a_name(channel, names) and np.isin(np.nan_to_num(column), (0, 1)).all():
            return True
        is_coded = _holds_codes(column, len(names))
        return is_coded and any(_repeats_label(*_where_known(column, target)) for target in targets.T)

    return [channel for channel, column in zip(suspects, readings.T) if holds_labels(channel, column)]


def _sample(measured: Timelines) -> Timelines:
    one_with = {value.name: place for place, (clip, _) in enumerate(measured) for value in clip.values}
    places = {*range(0, len(measured), len(measured) // _MOST_FILES + 1), *one_with.values()}
    return [measured[place] for place in sorted(places)]


def _readings(channels: Sequence[str], clip: Clip, timeline: Timeline, rows: int | None = None) -> np.ndarray:
    """They are NaN where the file lacks a channel or cannot be read, which is reported when it is examined."""
    wanted = timeline.select(np.arange(len(timeline.keys))[:rows])
    readings = np.full((len(wanted.keys), len(channels)), np.nan, np.float32)
    held = [place for place, channel in enumerate(channels) if channel in timeline.channels]
    places = [timeline.channels.index(channels[place]) for place in held]
    if held:
        with contextlib.suppress(BadClip):
            readings[:, held] = all_rows(clip.media, wanted)[:, places]
    return readings


def _targets(clip: Clip, timeline: Timeline, label_type: LabelType, names: Sequence[str]) -> np.ndarray:
    column_of = {name: place for place, name in enumerate(filter(None, names))}
    try:
        return to_targets(clip, column_of, label_type, FrameTimes(np.arange(len(timeline.keys)), timeline.shown))
    except JaxtdError:  # It is reported when the clip is examined.
        return np.full((len(timeline.keys), len(column_of)), np.nan)


def _where_known(column: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_known = np.isfinite(column) & np.isfinite(target)
    return column[is_known], target[is_known]


def _holds_codes(column: np.ndarray, classes: int) -> bool:
    """Whole numbers: one for each class, one for none and one for unknown, at most."""
    values = np.unique(column[np.isfinite(column)])
    return len(values) <= classes + 2 and bool((values == np.rint(values)).all())


def _repeats_label(column: np.ndarray, target: np.ndarray) -> bool:
    is_on = target == 1
    allowed = _SLIPS * min(is_on.sum(), (~is_on).sum())
    return any(((column == code) != is_on).sum() < allowed for code in np.unique(column))


def _repeats_numbers(column: np.ndarray, target: np.ndarray) -> bool:
    return len(np.unique(target)) > 1 and np.allclose(column, target, rtol=0, atol=target.std() / 100)


def _has_a_name(channel: str, names: Iterable[str]) -> bool:
    """As Attack.1, attack2 and resident_attack have. A single letter counts only by itself."""
    words = _stems(re.sub(r"\d+", r" \g<0> ", channel))
    joined = {"".join(words[first:after]) for after in range(len(words) + 1) for first in range(after)}
    return any(len(name) > 1 or len(words) == 1 for name in _plain(names) & joined)


def _plain(names: Iterable[str]) -> set[str]:
    """An array's columns are numbered, whatever the classes are called, so numbers are left out."""
    return {"".join(_stems(name)) for name in names if not name.isdecimal()} - {""}


def _stems(name: str) -> list[str]:
    """Its words, such that attack, Attacks and attacking are the same."""
    words = key(name).casefold().split()
    bare = (re.sub(r"(?<=...)(ing|ies|es|(?<!s)s|e|y)$", "", word) for word in words)
    return [re.sub(r"(?<=..)([^\W\d])\1$", r"\1", word) for word in bare]
