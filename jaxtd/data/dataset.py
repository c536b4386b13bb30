"""From a config's sources to the fixed set of usable clips, each in its split. Start reading at `load`."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd import tasks
from jaxtd.annotations import coverage
from jaxtd.annotations.clips import Clip, Listing
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.read import Labels
from jaxtd.annotations.table import BACKGROUND, Asked, Problem
from jaxtd.config import planning
from jaxtd.config.architecture import Preprocessing, Timing
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import absence, adapting, checks, examining, examples, splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import Usable
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.media.timeline import natural
from jaxtd.runs.record import Absence, Learnt, Record
from jaxtd.runtime.terminal import say, warn
from jaxtd.tasks.task import Task
from jaxtd.transforms.tracks import Tracks

_MOST_FITTED = 2**22  # numbers in the windows from which scales are taken
_FEWEST_FITTED = 32  # windows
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


def load(
    config: Config,
    given: Pairs | Listing | None = None,
    sides: splits.Sides | None = None,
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
    data = config.data
    every_clip = listing.clips
    tasks.for_clips(config, every_clip, listing.classes)  # Labels that do not suit fail before anything is decoded.
    listing.clips = choose(every_clip)
    chosen = {clip.media.name for clip in listing.clips}
    unchosen = [clip for clip in every_clip if clip.media.name not in chosen]

    cache = FrameCache(config, process, begun.timing if begun else Timing(), beside)
    usable, problems = examining.examine(listing, cache, sides, measure=not begun)
    examining.report(problems, len(usable), data)
    usable = usable if begun else examining.with_timing(config, usable, cache)

    task = task_for(config, usable, listing.classes, begun, unchosen)
    split = splits.draw(usable, config, sides)
    parts: Parts = {"train": [], "val": [], "test": []}
    for example, side in zip(examples.of(usable, task, cache.sampler), split.side_of):
        parts[side].append(example)
    learnt_absence = begun.absence if begun else absence.learn(parts["train"], task)
    if learnt_absence:  # A run that began without a record of it goes on learning from the same frames.
        parts = _only_measured(parts, learnt_absence, task, listing.notes)

    leaks = checks.leaks(usable, split)
    ungrouped = checks.ungrouped([clip for clip, _ in usable], split.side_of, data, config.task.per_frame)
    is_generated = given is None and data.path is None
    warnings = [] if is_generated else leaks + ungrouped
    warnings += checks.too_long(parts["train"], cache)
    warnings += checks.coverage(task, parts)
    dataset = Dataset(cache, task, parts, problems, list(listing.notes), leaks, learnt_absence, tuple(listing.formats))
    for warning in warnings:
        dataset.warn(warning)
    if problems:
        paths = some([problem.path for problem in problems])
        dataset.warnings.append(f"left out {counted(len(problems), 'clip')}: {paths}. problems.csv has the reasons.")
    return dataset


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


def _only_measured(parts: Parts, learnt: Absence, task: Task, notes: list[str]) -> Parts:
    """What was not measured is told, and joins the `notes`."""
    for name in dict.fromkeys(learnt.classes.values()):
        say(f"In the training data, time in which nothing is seen is {name}, so the run predicts that there.")
    kept = {split: absence.applied(part, learnt, task) for split, part in parts.items()}
    training = kept["train"]
    if training.notes and not (training.examples and np.isfinite(examples.rows(training.examples)).any()):
        raise JaxtdError(f"Nothing that is labelled for training was measured: {training.notes[0]} Check the files.")
    for note in (note for each in kept.values() for note in each.notes):
        warn(note)
        notes.append(note)
    return {split: each.examples for split, each in kept.items()}


def with_test(dataset: Dataset, listing: Listing) -> Dataset:
    """For a data set that was loaded without the test clips of `listing`."""
    tests = Listing([clip for clip in listing.clips if clip.split == "test"])
    if not tests.clips:
        return dataset
    cache = dataset.cache
    usable, problems = examining.examine(tests, cache, measure=False)
    examining.report(problems, len(usable) + len(dataset.examples()), cache.data)
    measured = absence.applied(examples.of(usable, dataset.task, cache.sampler), dataset.absence, dataset.task)
    parts = dataset.splits | {"test": measured.examples}
    every_clip = [(example.clip, example.info) for part in parts.values() for example in part]
    sides = [side for side, part in parts.items() for _ in part]
    leaks = checks.leaks(every_clip, splits.Split(sides, splits.groups_of(every_clip, cache.data.group_pattern)))
    warnings = dataset.warnings + tests.notes
    whole = dataclasses.replace(
        dataset, splits=parts, problems=dataset.problems + problems, warnings=warnings, leaks=leaks
    )
    for warning in measured.notes + leaks:
        whole.warn(warning)
    return whole


def sample(config: Config, count: int) -> Dataset:
    """Up to `count` clips from all over the data, as training clips, for measuring."""
    config, listing = listed(config)
    task = tasks.for_clips(config, listing.clips, listing.classes)
    listing.clips = listing.clips[:: -(-len(listing.clips) // count) | 1]
    cache = FrameCache(config)
    usable, problems = examining.examine(listing, cache)
    examining.report(problems, len(usable), dataclasses.replace(config.data, max_bad_share=1))
    training = examples.of(examining.with_timing(config, usable, cache), task, cache.sampler)
    return Dataset(cache, task, {"train": training, "val": [], "test": []}, problems, [])
