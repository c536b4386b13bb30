"""From a config's sources to the fixed set of usable clips, each in its split."""

import contextlib
import dataclasses
import functools
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd import tasks
from jaxtd.annotations import against_recordings, coverage
from jaxtd.annotations.clips import Clip, Listing
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.read import Labels
from jaxtd.annotations.table import BACKGROUND, Asked, Missing, Problem
from jaxtd.config import planning
from jaxtd.config.architecture import Preprocessing, Timing
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import absence, adapting, checks, examples, scenes, splits, timing
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import ClipInfo, Examined
from jaxtd.data.examples import Example
from jaxtd.errors import BadClip, JaxtdError, MissingClip, counted, some
from jaxtd.media.overrun import PastTheEnd
from jaxtd.media.timeline import natural
from jaxtd.runs.record import Absence, Learnt, Record
from jaxtd.runtime.terminal import say, warn
from jaxtd.tasks.task import Task
from jaxtd.transforms.tracks import Tracks

_PROBLEMS_SHOWN = 20
_FEWEST_TO_BALANCE = 5
_MOST_FITTED = 2**22  # numbers in the windows from which scales are taken
_FEWEST_FITTED = 32  # windows
Usable = list[tuple[Clip, ClipInfo]]
Parts = dict[str, list[Example]]


@dataclass(frozen=True)
class Dataset:
    cache: FrameCache
    task: Task
    splits: Parts  # train, val and test; any but train may be empty
    problems: list[Problem]
    warnings: list[str]
    leaks: list[str] = dataclasses.field(default_factory=list)  # those of the warnings that make a score flatter
    absence: Absence | None = None
    label_formats: tuple[str, ...] = ()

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

    def test_groups(self) -> list[str]:
        """The names of the groups that are held out for the test, or of the files if they have none."""
        pattern = self.cache.data.group_pattern
        clips = [example.clip for example in self.splits["test"]]
        named = (clip.group or "".join(splits.named_groups(clip, pattern)).removeprefix("name ") for clip in clips)
        return sorted({name or os.path.basename(clip.file) for name, clip in zip(named, clips)}, key=natural)

    def learnt(self) -> Learnt:
        rows = [examples.rows([example]) for example in self.splits["train"]]
        if self.splits["train"][0].frames:  # an unknown row parts one recording from the next
            rows = [np.pad(each, [(0, 1), (0, 0)], constant_values=np.nan) for each in rows]
        return self.task.learn(np.concatenate(rows))

    def preprocessing(self, config: Config) -> Preprocessing:
        """The signals of tracks are scaled by the training clips."""
        return Tracks(config).signals.fitted(self.windows) if config.data.tracks else Preprocessing()

    @functools.cached_property
    def windows(self) -> list[np.ndarray]:
        """The kept frames of some of an epoch's windows, from all over."""
        most = max(_MOST_FITTED // (self.cache.sampler.window * math.prod(self.cache.stream.shape)), _FEWEST_FITTED)
        # The list's order must not decide, or a search would resume with other scales.
        ordered = sorted(self.epoch, key=lambda example: (example.info.digest, (example.starts or [0])[0]))
        sample = ordered[:: -(-len(ordered) // most)]
        return [self.cache.frames(e.clip.media, e.info, e.sample(self.cache.sampler)).copy() for e in sample]

    def targets(self) -> np.ndarray:
        """Of an epoch, as batches hold them."""
        return np.array([example.usual_target(self.cache.sampler) for example in self.epoch])


def examine(
    listing: Listing, cache: FrameCache, sides: Mapping[str, str] | None = None, measure: bool = True
) -> tuple[Usable, list[Problem]]:
    """The usable clips, and the others with their reasons. What decoding shows joins the listing's notes.

    With `measure`, an unset range becomes that of the training clips, in `cache.data`.
    """

    def usable_of(infos: Examined) -> Usable:
        return [(clip, info) for clip, info in zip(listing.clips, infos) if isinstance(info, ClipInfo)]

    def training(infos: Examined) -> list[ClipInfo]:
        usable = usable_of(infos)
        with contextlib.suppress(JaxtdError):  # clips that cannot be split can still be looked at
            usable = [pair for pair, side in zip(usable, draw_split(usable, cache.config, sides)[0]) if side == "train"]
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
        missing = all(isinstance(problem, Missing) for problem in problems)
        fix = "If a list names them, point --data.root at the videos' folder" if missing else "Mend or remove them"
        raise JaxtdError(
            f"{len(problems):,} of {counted(total, 'clip')} cannot be used, such as {problems[0].path}: "
            f"{problems[0].reason}. "
            + (f"{fix}, or raise --data.max_bad_share (now {data.max_bad_share:g})." if usable else f"{fix}.")
        )


def listed(
    config: Config, given: Pairs | Labels | Listing | None = None, begun: Record | None = None
) -> tuple[Config, Listing]:
    """The clips, and the config with what follows from them. A run that has `begun` has settled that already."""
    if isinstance(given, Listing):
        listing = dataclasses.replace(given, notes=list(given.notes))
    else:
        label_type = tasks.label_type(config)
        labels = (
            given.for_settings(config.data)
            if isinstance(given, Labels)
            else Labels.read(config.data, given, Asked((label_type,)))
        )
        listing = labels.listing(label_type, is_split_stored=begun is not None)
        # In a folder, which files hold the labels depends on the task.
        given = labels if given is None and os.path.isfile(config.data.path or "") else given
    if config.data.merge_val:
        listing.clips = [clip._replace(split="train") if clip.split == "val" else clip for clip in listing.clips]
    if begun:
        return config, listing
    facts = adapting.facts_of(config, listing.clips, listing.classes)
    final = validate(planning.planned(config, facts)) if facts != planning.Facts() else config
    if not facts.has_times:
        say("The labels have no times, so each clip gets one answer.")
        return listed(final, given)
    if facts.recordings and _seen(final.data) != _seen(config.data):
        say(adapting.in_words(final.data, facts.recordings.is_timed))
    return final, listing


def _seen(data: DataConfig) -> tuple[object, ...]:
    return data.fps, data.frames, data.size


def task_for(
    config: Config, usable: Usable, order: Sequence[str], begun: Record | None = None, others: Sequence[Clip] = ()
) -> Task:
    """The labels of `others` count too, so that runs on parts of the data have the same classes."""
    clips = [*(clip for clip, _ in usable), *others]
    task = tasks.for_clips(config, clips, order)
    background = config.task.background
    if begun:
        background = BACKGROUND in begun.classes
    elif background == "auto" and task.decoder:
        background = coverage.leave_gaps([(clip.annotations, info.duration) for clip, info in usable])
    task = task if background else task.without_gaps(clips)
    if config.task.background is False and task.decoder and task.has_background:
        raise JaxtdError(
            "task.background false needs two classes or more, of which each frame has one, and none named background. "
            "Leave it at auto, and label what nobody looked at NA."
        )
    return task


def load(
    config: Config,
    given: Pairs | Listing | None = None,
    sides: Mapping[str, str] | None = None,
    process: tuple[int, int] = (0, 1),
    begun: Record | None = None,
    choose: Callable[[list[Clip]], list[Clip]] = list,
    beside: Sequence[Config] = (),
) -> Dataset:
    """`sides` are the splits that an earlier run gave: see `splits.sides_of`. Its clips and their relatives keep them.

    `process` is this one's number and how many there are, which share the decoding. A run that has `begun` keeps what
    it measured then. `choose` picks the clips to use, and may give them their splits. The configs `beside` this
    one get their streams from the same decoding.
    """
    config, listing = listed(config, given, begun)
    tasks.for_clips(config, every := listing.clips, listing.classes)  # fails before anything is decoded
    listing.clips = choose(every)
    data = config.data
    chosen = {clip.media.name for clip in listing.clips}
    cache = FrameCache(config, process, begun.timing if begun else Timing(), beside)
    usable, problems = examine(listing, cache, sides, measure=not begun)
    report(problems, len(usable), data)
    usable = usable if begun else timed(config, usable, cache)
    clips = [clip for clip, _ in usable]
    task = task_for(config, usable, listing.classes, begun, [clip for clip in every if clip.media.name not in chosen])
    split, group_of = draw_split(usable, config, sides)
    made = examples.of(usable, task, cache.sampler)
    parts = {name: [example for example, side in zip(made, split) if side == name] for name in ("train", "val", "test")}
    shown = begun.absence if begun else absence.learn(parts["train"], task)
    if shown:  # A run that began without a record of it goes on learning from the same frames.
        parts, unmeasured = _only_measured(parts, shown, task)
        for note in unmeasured:
            warn(note)
        listing.notes += unmeasured
    generated = given is None and data.path is None
    leaks = checks.leaks(clips, split, group_of)
    warnings = [] if generated else leaks + checks.ungrouped(clips, split, data, config.task.per_frame)
    warnings += checks.too_long(parts["train"], cache)
    warnings += checks.coverage(task, parts)
    dataset = Dataset(cache, task, parts, problems, list(listing.notes), leaks, shown, tuple(listing.formats))
    for warning in warnings:
        dataset.warn(warning)
    if problems:
        paths = some([problem.path for problem in problems])
        dataset.warnings.append(f"left out {counted(len(problems), 'clip')}: {paths}. problems.csv has the reasons.")
    return dataset


def _only_measured(parts: Parts, shown: Absence, task: Task) -> tuple[Parts, list[str]]:
    """With notes on what was not measured."""
    for name in dict.fromkeys(shown.classes.values()):
        say(f"In the training data, time in which nothing is seen is {name}, so the run predicts that there.")
    kept = {split: absence.applied(part, shown, task) for split, part in parts.items()}
    training = kept["train"]
    if training.notes and not (training.examples and np.isfinite(examples.rows(training.examples)).any()):
        raise JaxtdError(f"Nothing that is labelled for training was measured: {training.notes[0]} Check the files.")
    notes = [note for each in kept.values() for note in each.notes]
    return {split: each.examples for split, each in kept.items()}, notes


def with_test(dataset: Dataset, listing: Listing) -> Dataset:
    """For a data set that was loaded without the test clips of `listing`."""
    tests = Listing([clip for clip in listing.clips if clip.split == "test"])
    if not tests.clips:
        return dataset
    cache = dataset.cache
    usable, problems = examine(tests, cache, measure=False)
    report(problems, len(usable) + len(dataset.examples()), cache.data)
    made = absence.applied(examples.of(usable, dataset.task, cache.sampler), dataset.absence, dataset.task)
    parts = dataset.splits | {"test": made.examples}
    clips = [example.clip for part in parts.values() for example in part]
    digests = [example.info.digest for part in parts.values() for example in part]
    sides = [side for side, part in parts.items() for _ in part]
    leaks = checks.leaks(clips, sides, splits.groups(clips, digests, cache.data.group_pattern))
    warnings = dataset.warnings + tests.notes
    whole = dataclasses.replace(
        dataset, splits=parts, problems=dataset.problems + problems, warnings=warnings, leaks=leaks
    )
    for warning in made.notes + leaks:
        whole.warn(warning)
    return whole


def sample(config: Config, count: int) -> Dataset:
    """Up to `count` clips from all over the data, as training clips, for measuring."""
    config, listing = listed(config)
    task = tasks.for_clips(config, listing.clips, listing.classes)
    listing.clips = listing.clips[:: -(-len(listing.clips) // count) | 1]
    cache = FrameCache(config)
    usable, problems = examine(listing, cache)
    report(problems, len(usable), dataclasses.replace(config.data, max_bad_share=1))
    made = examples.of(timed(config, usable, cache), task, cache.sampler)
    return Dataset(cache, task, {"train": made, "val": [], "test": []}, problems, [])


def timed(config: Config, usable: Usable, cache: FrameCache, tell: Callable[[str], object] = say) -> Usable:
    """Measure the clips' lengths and rates into `cache.timing`."""
    measured = timing.measure(config, [info for _, info in usable])
    infos = cache.retime(measured, [(clip.media, info) for clip, info in usable])
    if measured.window:
        tell(f"The model takes up to {measured.window:,} frames at once, so that it sees the whole of a clip.")
    if measured.fps and any(cache.sampler.plan(info.length, info.seconds)[0] for info in infos):
        tell(f"The recordings' rates differ, so the model sees all at {measured.fps:.4g} frames a second.")
    return [(clip, info) for (clip, _), info in zip(usable, infos)]


def draw_split(usable: Usable, config: Config, sides: Mapping[str, str] | None) -> tuple[list[str], list[int]]:
    """Each clip's side, and its group."""
    clips = [clip for clip, _ in usable]
    digests = [info.digest for _, info in usable]
    data = config.data
    group_of = splits.groups(clips, digests, config.data.group_pattern)
    given = {clip.split for clip in clips}
    is_drawn = data.folds or (data.val_share and "val" not in given)
    split = splits.assign(balanced_by(clips, config), kept_together(usable, config) if is_drawn else group_of, data)
    if sides:
        split = _keeping_sides(
            split,
            clips,
            group_of,
            [splits.side_among(sides, *pair, data.group_pattern) for pair in zip(clips, digests)],
        )
    return split, group_of


def kept_together(usable: Usable, config: Config) -> list[int]:
    """Each clip's group for drawing a split: as the data ties it, and where that names no groups, by its scene."""
    clips = [clip for clip, _ in usable]
    group_of = splits.groups(clips, [info.digest for _, info in usable], config.data.group_pattern)
    places = [place for place, clip in enumerate(clips) if clip.split in (None, "train")]
    if not scenes.are_unnamed([clips[place] for place in places], config.data):
        return group_of
    classes = [clips[place].label for place in places] if tasks.label_type(config).is_one_class else []
    ties = [group_of[place] for place in places]
    for place, scene in zip(places, scenes.groups([usable[place] for place in places], ties, classes, config)):
        group_of[place] = places[scene]
    return group_of


def balanced_by(clips: list[Clip], config: Config) -> list[Clip]:
    """With the label that a split balances. Of several it is the rarest, since their combinations often all differ."""
    if tasks.label_type(config).is_one_class:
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
