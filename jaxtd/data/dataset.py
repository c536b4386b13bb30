"""From a config's sources to the fixed set of usable clips, each in its split."""

import contextlib
import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd import tasks
from jaxtd.config.architecture import Timing
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import examples, sources, splits, timing
from jaxtd.data.cache.frames import ClipInfo, Found, FrameCache
from jaxtd.data.clips import Clip, Listing, Problem, class_order
from jaxtd.data.examples import Example
from jaxtd.data.sources.sequence import Pairs
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.runs.record import RECORD_FORMAT, Learnt, Record
from jaxtd.runtime.terminal import say, warn
from jaxtd.tasks.marks import Wanted
from jaxtd.tasks.task import AnyTask

_PROBLEMS_SHOWN = 20
_FEWEST_TO_BALANCE = 5
Usable = list[tuple[Clip, ClipInfo]]


@dataclass(frozen=True)
class Dataset:
    cache: FrameCache
    task: AnyTask
    splits: dict[str, list[Example]]  # train, val and test; any but train may be empty
    problems: list[Problem]
    warnings: list[str]
    leaks: list[str] = dataclasses.field(default_factory=list)  # those of the warnings that make a score flatter

    @functools.cached_property
    def epoch(self) -> list[Example]:
        """What training draws its batches from."""
        return examples.for_training(self.splits["train"], self.task)

    def warn(self, message: str) -> None:
        """In the terminal now, and later in the summary and the report."""
        warn(message)
        self.warnings.append(message)

    def examples(self) -> list[Example]:
        return [example for part in self.splits.values() for example in part]

    def learnt(self) -> Learnt:
        return self.task.learn_from_training(examples.rows(self.splits["train"]))

    def targets(self) -> np.ndarray:
        """Of an epoch, as batches hold them."""
        return np.array([example.usual_target(self.cache.sampler) for example in self.epoch])


def list_clips(
    data: DataConfig, given: Pairs | None = None, wanted: Wanted = Wanted(), first_format: int = RECORD_FORMAT
) -> Listing:
    """The clips of all of a config's paths. `given` is a Python sequence in place of `data.path`.

    A run keeps the clips that it began with, so those of its `first_format` are listed as they were then.
    """
    listing = sources.index(data.path if given is None else given, data, wanted, first_format)
    for split, path in (("val", data.val_path), ("test", data.test_path)):
        if path:
            if any(clip.split == split for clip in listing.clips):
                raise JaxtdError(
                    f"The data already has a {split} split, and data.{split}_path gives another. Keep one."
                )
            more = sources.index(path, data, wanted)
            # A path that names its own splits contributes the one that was asked for.
            named = sorted({clip.split or "train" for clip in more.clips})
            if split not in named and len(named) > 1 and first_format > 1:
                raise JaxtdError(
                    f"data.{split}_path holds the splits {' and '.join(named)}, and none is {split}. Give the folder "
                    f"or list of the one that is meant, or give {path} as data.path."
                )
            chosen = [clip for clip in more.clips if clip.split == split] or more.clips
            listing.clips += [clip._replace(split=split) for clip in chosen]
            listing.problems += more.problems
            listing.notes += more.notes
    return listing


def examine(
    listing: Listing, cache: FrameCache, sides: Mapping[str, str] | None = None, measure: bool = True
) -> tuple[Usable, list[Problem]]:
    """The usable clips, and the others with their reasons. What decoding shows joins the listing's notes.

    With `measure`, an unset range becomes that of the training clips, in `cache.data`.
    """

    def usable_of(infos: Found) -> Usable:
        return [(clip, info) for clip, info in zip(listing.clips, infos) if isinstance(info, ClipInfo)]

    def training(infos: Found) -> list[ClipInfo]:
        usable = usable_of(infos)
        with contextlib.suppress(JaxtdError):  # clips that cannot be split can still be looked at
            usable = [pair for pair, side in zip(usable, _split(usable, cache.data, sides)[0]) if side == "train"]
        return [info for _, info in usable]

    infos = cache.prepare([clip.media for clip in listing.clips], training if measure else None)
    usable, noted = usable_of(infos), defaultdict(list)
    for clip, info in usable:
        if info.note:
            noted[re.sub(r"\d+", "", info.note)].append((clip.media.name, info.note))
    listing.notes += [f"{some([name for name, _ in alike])}: {alike[0][1]}." for alike in noted.values()]
    if cache.data.range and usable and not any(info.levels for _, info in usable):
        listing.notes.append("data.range is not used, since all clips are 8-bit.")
    for note in listing.notes:
        warn(note)
    return usable, listing.problems + [Problem(e.name, e.reason) for e in infos if isinstance(e, BadClip)]


def report(problems: Sequence[Problem], usable: int, data: DataConfig) -> None:
    """Name the clips that are left out, and stop if they are too many."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        warn(f"left out {problem.path}: {problem.reason}")
    if len(problems) > _PROBLEMS_SHOWN:
        warn(f"left out {len(problems) - _PROBLEMS_SHOWN:,} more; `jaxtd inspect --json` names them all.")
    total = usable + len(problems)
    if not usable or len(problems) > data.max_bad_share * total:
        missing = all(problem.reason.startswith("missing") for problem in problems)
        fix = "If a list names them, point --data.root at the videos' folder" if missing else "Mend or remove them"
        raise JaxtdError(
            f"{len(problems):,} of {counted(total, 'clip')} cannot be used, such as {problems[0].path}: "
            f"{problems[0].reason}. "
            + (f"{fix}, or raise --data.max_bad_share (now {data.max_bad_share:g})." if usable else f"{fix}.")
        )


def load(
    config: Config,
    given: Pairs | None = None,
    sides: Mapping[str, str] | None = None,
    process: tuple[int, int] = (0, 1),
    begun: Record | None = None,
) -> Dataset:
    """`sides` are the splits that an earlier run gave: see `splits.sides_of`. Its clips and their relatives keep them.

    `process` is this one's number and how many there are, which share the decoding. A run that has `begun` keeps what
    it measured then.
    """
    data = config.data
    listing = list_clips(data, given, tasks.wanted(config), begun.first_format if begun else RECORD_FORMAT)
    _task_for(config, listing.clips, listing)  # fails before anything is decoded
    cache = FrameCache(data, process, begun.timing if begun else Timing())
    usable, problems = examine(listing, cache, sides, measure=not begun)
    report(problems, len(usable), data)
    usable = usable if begun else timed(config, usable, cache)
    clips = [clip for clip, _ in usable]
    task = _task_for(config, clips, listing)
    split, group_of = _split(usable, data, sides)
    made = examples.of(usable, task, cache.sampler)
    parts = {name: [example for example, side in zip(made, split) if side == name] for name in ("train", "val", "test")}
    generated = given is None and data.path is None
    leaks = _leaks(clips, split, group_of)
    warnings = [] if generated else leaks + _flattery(clips, split, data, task.per_frame)
    warnings += _too_long(parts["train"], cache)
    if late := [example.clip.media.name for example in made if examples.past_the_end(example)]:
        warnings.append(f"some labels of {some(late)} begin after the last frame. Are frames given as seconds?")
    none = examples.rows(made[:1])[:0]
    warnings += task.check_splits({name: examples.rows(part) if part else none for name, part in parts.items()})
    dataset = Dataset(cache, task, parts, problems, list(listing.notes), leaks)
    for warning in warnings:
        dataset.warn(warning)
    if problems:
        paths = some([problem.path for problem in problems])
        dataset.warnings.append(f"left out {counted(len(problems), 'clip')}: {paths}. problems.csv has the reasons.")
    return dataset


def sample(config: Config, count: int) -> Dataset:
    """Up to `count` clips from all over the data, as training clips, for measuring."""
    listing = list_clips(config.data, None, tasks.wanted(config))
    task = _task_for(config, listing.clips, listing)
    listing.clips = listing.clips[:: -(-len(listing.clips) // count) | 1]
    cache = FrameCache(config.data)
    usable, problems = examine(listing, cache)
    report(problems, len(usable), dataclasses.replace(config.data, max_bad_share=1))
    made = examples.of(timed(config, usable, cache), task, cache.sampler)
    return Dataset(cache, task, {"train": made, "val": [], "test": []}, problems, [])


def timed(config: Config, usable: Usable, cache: FrameCache) -> Usable:
    """Measure the clips' lengths and rates into `cache.timing`."""
    measured = timing.measure(config, [info for _, info in usable])
    infos = cache.retime(measured, [(clip.media, info) for clip, info in usable])
    if measured.window:
        say(f"The model takes up to {measured.window:,} frames at once, so that it sees the whole of a clip.")
    if measured.fps and any(cache.sampler.plan(info.length, info.seconds)[0] for info in infos):
        say(f"The recordings' rates differ, so the model sees all at {measured.fps:.4g} frames a second.")
    return [(clip, info) for (clip, _), info in zip(usable, infos)]


def _too_long(training: Sequence[Example], cache: FrameCache) -> list[str]:
    sampler = cache.sampler
    long = [e.clip.media.name for e in training if not e.frames and e.extent(sampler).seen > 2 * sampler.window]
    if not (sampler.data.cover and long):
        return []
    return [
        f"the model takes {sampler.window:,} frames at once, which is less than half of {some(long)}. Each step trains "
        "on a part of such a clip. If its label holds for only some of it, list that span with a start and an end."
    ]


def _task_for(config: Config, clips: Sequence[Clip], listing: Listing) -> AnyTask:
    kind = tasks.kind(config)
    return kind(config, kind.names_in(config, clips, lambda names: class_order(names, listing.classes)))


def _split(usable: Usable, data: DataConfig, sides: Mapping[str, str] | None) -> tuple[list[str], list[int]]:
    """Each clip's side, and its group."""
    clips, digests = [clip for clip, _ in usable], [info.digest for _, info in usable]
    group_of = splits.groups(clips, digests, data.group_pattern)
    split = splits.assign(_by_rarest_label(clips), group_of, data)
    if sides:
        split = _keeping_sides(
            split,
            clips,
            group_of,
            [splits.side_among(sides, *pair, data.group_pattern) for pair in zip(clips, digests)],
        )
    return split, group_of


def _by_rarest_label(clips: list[Clip]) -> list[Clip]:
    """What a split balances where clips have several labels. Their combinations are often all different."""
    if not any(clip.marks for clip in clips):
        return clips
    counts = Counter(name for clip in clips for name in clip.label.split(";"))
    rarest = [min(clip.label.split(";"), key=lambda name: (counts[name], name)) for clip in clips]
    sizes = Counter(rarest)
    return [clip._replace(label=name if sizes[name] >= _FEWEST_TO_BALANCE else "") for clip, name in zip(clips, rarest)]


def _keeping_sides(
    drawn: list[str], clips: Sequence[Clip], group_of: Sequence[int], earlier: Sequence[str | None]
) -> list[str]:
    """A split that the data gives still wins. A group that has grown across sides goes where it was trained."""
    of_group: dict[int, str] = {}
    for side in ("test", "val", "train"):
        of_group |= {group: side for group, had in zip(group_of, earlier) if had == side}
    given = {clip.split for clip in clips} - {None, "train"}
    kept = [of_group.get(group, side) for group, side in zip(group_of, drawn)]
    return [new if {new, old} & given else old for new, old in zip(drawn, kept)]


def _leaks(clips: list[Clip], split: list[str], group_of: list[int]) -> list[str]:
    leaked = splits.leaks(split, group_of)
    return [
        f"the given split leaks: a group, a file or their content ties {counted(len(leaked), 'held-out clip')} to an "
        f"earlier split, such as {clips[held].media.name} ({split[held]}) to {clips[other].media.name} "
        f"({split[other]}). Their score will flatter."
        for held, other in leaked[:1]
    ]


def _flattery(clips: list[Clip], split: list[str], data: DataConfig, whole: bool) -> list[str]:
    """`whole`: each clip is all of a recording."""
    warnings = []
    unmatched = [clip.media.name for clip in clips if not splits.named_groups(clip, data.group_pattern)]
    if data.group_pattern and not any(splits.named_groups(c._replace(group=None), data.group_pattern) for c in clips):
        unmatched = [clip.media.name for clip in clips]
    if data.group_pattern and unmatched:
        warnings.append(f"data.group_pattern does not match {some(unmatched)}, so it ties them to no other clip.")
    segmented = len({clip.file or n for n, clip in enumerate(clips)}) < len(clips)
    drawn = any(name != (clip.split or "train") for clip, name in zip(clips, split))
    if drawn and len(unmatched) == len(clips) and not (segmented or whole or clips[0].group):
        warnings.append(
            "no groups are known, so clips of one recording may fall on both sides of the split, and the score may "
            "flatter. Give a list with a `group` column, or --data.group_pattern."
        )
    return warnings
