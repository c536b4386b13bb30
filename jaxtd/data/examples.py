"""Clips with their targets. For a task with a target for each frame, recordings are cut into windows."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from jaxtyping import Float

from jaxtd import tasks
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import LabelType
from jaxtd.annotations.targets import FrameTimes, check_known, to_targets
from jaxtd.data import measured, splits
from jaxtd.data.cache.info import ClipInfo, Usable
from jaxtd.data.measured import Faults, Verdicts
from jaxtd.data.sampling import Extent, Sampler
from jaxtd.data.threads import in_parallel
from jaxtd.data.windows import blended, overlapping_starts
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.media.timeline import Media, Timeline
from jaxtd.tasks.results import Original, ScoredClip
from jaxtd.tasks.task import Task

# A label in a smaller share s of the windows has them repeated sqrt(COMMON / s) times, as in LVIS's sampling.
COMMON = 0.25
MOST_REPEATS = 20


class Example(NamedTuple):
    clip: Clip
    info: ClipInfo
    target: np.ndarray  # for the clip, or for each of its kept frames
    frames: FrameTimes | None = None  # in the latter case, which those are
    starts: range | None = None  # of a window: the frames that it may begin on
    original: Original | None = None  # of a recording that is seen at the run's rate, and not at its own
    times: np.ndarray | None = None  # of all a recording's frames, where it has any
    verdicts: Verdicts | None = None  # if they are not all `MEASURED`
    labelled: np.ndarray | None = None  # the targets as the labels give them, if some were not measured
    is_absent: np.ndarray | None = None  # for each kept frame of a clip with one label: see `measured.absent`

    def extent(self, sampler: Sampler) -> Extent:
        info = self.info
        return (
            Extent(info.kept, 1, info.kept)
            if self.frames
            else sampler.extent(info.kept, info.stride, info.length, info.seconds)
        )

    def sample(self, sampler: Sampler, draws: np.ndarray | None = None) -> np.ndarray:
        """The kept frames to use. `draws` has a number in [0, 1) for each; without them, it is the middle ones."""
        draws = np.full(sampler.window, 0.5) if draws is None else draws
        first = None if self.starts is None else self.starts[int(draws[0] * len(self.starts))]
        return sampler.sample(self.extent(sampler), draws, first)

    def target_of(self, numbers: np.ndarray, length: int) -> np.ndarray:
        """For those kept frames, padded to `length`."""
        if self.frames is None:
            return self.target
        return np.pad(self.target[numbers], [(0, length - len(numbers)), (0, 0)], constant_values=np.nan)

    def usual_target(self, sampler: Sampler) -> np.ndarray:
        return self.target_of(self.sample(sampler), sampler.window) if self.frames else self.target

    def stored_label(self) -> str:
        """With a digest of the targets, unless they are just a class, so that a change to those shows too."""
        label = self.clip.label
        is_class = not self.target.ndim
        target = self.target if self.labelled is None else self.labelled
        return label if is_class or not self.clip.values else f"{label}#{xxhash.xxh3_64_hexdigest(target.tobytes())}"

    def faults(self) -> Faults:
        kinds = measured.unpacked(self.info.faults)
        if self.frames is None:
            return Faults.of_clip(kinds)
        return Faults.along(kinds, self.frames.numbers, measured.times_of(self.times, self.info.length))

    def scored(self) -> ScoredClip:
        return ScoredClip(self.clip.media.name, self.frames, self.original)


class Labelled(NamedTuple):
    """A recording, with what its annotations say of every frame."""

    media: Media
    timeline: Timeline
    frames: FrameTimes
    values: Float[np.ndarray, "frames names"]  # NaN is unknown


def of(usable: Usable, task: Task, sampler: Sampler) -> list[Example]:
    clips = [clip for clip, _ in usable]
    label_type = tasks.label_type(task.config)
    column_of = {name: place for place, name in enumerate(task.names)}
    check_known(clips, task.names)
    if not label_type.per_frame:
        return [Example(clip, info, task.targets(to_targets(clip, column_of, label_type))[0]) for clip, info in usable]
    examples = []
    for (clip, info), (_, timeline, every, annotated) in zip(usable, by_frame(clips, task.names, label_type, sampler)):
        with _naming(clip):
            targets = task.targets(annotated)
            seen = sampler.keep(timeline).positions
        is_rate_given = sampler.data.fps and not sampler.data.adapt
        is_resampled = not is_rate_given and sampler.allowance(len(timeline.keys), timeline.seconds).fps
        original = Original(every, targets) if is_resampled else None
        targets = _of_seen(targets, seen, task.labels)
        examples.append(Example(clip, info, targets, every.select(seen), original=original, times=every.times))
    return examples


def by_frame(
    clips: Sequence[Clip], names: Sequence[str], label_type: LabelType, sampler: Sampler
) -> Iterator[Labelled]:
    column_of = {name: place for place, name in enumerate(names)}
    for clip, timeline in zip(clips, in_parallel(sampler.timeline, [clip.media for clip in clips])):
        if isinstance(timeline, BadClip):
            raise timeline
        every = FrameTimes(np.arange(len(timeline.keys)), sampler.times(timeline))
        with _naming(clip):
            values = to_targets(clip, column_of, label_type, every)
        yield Labelled(clip.media, timeline, every, values)


@contextlib.contextmanager
def _naming(clip: Clip) -> Iterator[None]:
    try:
        yield
    except JaxtdError as error:
        raise JaxtdError(f"{clip.media.name}: {error}") from error


def _of_seen(targets: np.ndarray, positions: np.ndarray, labels: range) -> np.ndarray:
    """A labelled frame or an event between two frames that the model sees goes to the earlier, or it would be lost."""
    seen = targets[positions]
    for present in (np.isfinite(targets).any(1), *(targets[:, k] > 0 for k in labels)):
        spans = runs(present)
        following, ending = positions.searchsorted(spans.T)
        for first, place in zip(spans[following == ending, 0], following[following == ending] - 1):
            seen[place] = targets[first]
    return seen


def rows(examples: Sequence[Example]) -> np.ndarray:
    """The targets of all clips, or of all their frames."""
    return np.concatenate([example.target if example.frames else example.target[None] for example in examples])


def verdicts(examples: Sequence[Example]) -> Verdicts:
    """For each of `rows`."""
    return np.concatenate(
        [
            np.full(len(example.target) if example.frames else 1, measured.MEASURED)
            if example.verdicts is None
            else example.verdicts
            for example in examples
        ]
    )


def group_names(examples: Sequence[Example], pattern: str | None) -> dict[str, str]:
    """For each clip's name, its group's: the first of its members' names, which is the same in every fold."""
    groups = splits.groups_of([(example.clip, example.info) for example in examples], pattern)
    names = [example.clip.media.name for example in examples]
    first = {group: name for name, group in sorted(zip(names, groups), reverse=True)}
    return {name: first[group] for name, group in zip(names, groups)}


def for_training(examples: Sequence[Example], task: Task) -> list[Example]:
    """An epoch. Windows tile each recording, each free to shift by half its length; those on rare labels repeat."""
    if not examples[0].frames:
        return list(examples)
    length = task.config.data.frames
    windows = []
    occurring = []
    for example in examples:
        last = max(example.info.kept - length, 0)
        for middle in (min(start, last) for start in range(0, example.info.kept, length)):
            targets = example.target[middle : middle + length]
            if np.isfinite(targets).any():
                shifts = range(max(middle - length // 2, 0), min(middle + length // 2, last) + 1)
                windows.append(example._replace(starts=shifts))
                occurring.append((targets[:, task.labels] > 0).any(0))
    present = np.array(occurring, bool).reshape(len(windows), -1)
    factors = np.sqrt(COMMON / present.mean(0).clip(1e-9)).clip(1, MOST_REPEATS)
    repeats = (present * factors).max(1, initial=1).round().astype(int)
    return [window for window, count in zip(windows, repeats) for _ in range(count)]


def for_evaluation(examples: Sequence[Example], sampler: Sampler) -> list[Example]:
    """Each example once for each of its windows."""
    return [window for example in examples for window in _windows(example, sampler)]


def each_once(examples: Sequence[Example], sampler: Sampler) -> list[Example]:
    """Clips as they are, and recordings as windows in which each frame's target is known only once."""
    if not examples[0].frames:
        return list(examples)
    windows = []
    for example in examples:
        for start in range(0, example.info.kept, sampler.window):
            first = max(min(start, example.info.kept - sampler.window), 0)
            target = example.target
            if first < start:  # The last window reaches back into the one before.
                target = np.concatenate([np.full_like(target[:start], np.nan), target[start:]])
            windows.append(example._replace(starts=range(first, first + 1), target=target))
    return windows


def joined(outputs: np.ndarray, examples: Sequence[Example], sampler: Sampler, task: Task) -> np.ndarray:
    """From the outputs for `for_evaluation`, and any padding after them, to one row for each of `rows`."""
    if examples[0].frames:
        windows = iter(outputs)
        return np.concatenate([part for e in examples for part in blended(windows, e.info.kept, sampler.window)])
    ends = np.cumsum([len(_windows(example, sampler)) for example in examples])
    return np.stack([task.pool(windows) for windows in np.split(outputs, ends)[:-1]])


def _windows(example: Example, sampler: Sampler) -> list[Example]:
    extent = example.extent(sampler)
    starts = overlapping_starts(extent.kept, sampler.window) if example.frames else sampler.starts(extent)
    windows = [example._replace(starts=range(start, start + 1)) for start in starts] or [example]
    if example.is_absent is None:
        return windows
    return [window for window in windows if not example.is_absent[window.sample(sampler)].all()] or windows
