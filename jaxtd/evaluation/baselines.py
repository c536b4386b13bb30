"""What held-out clips score without a model, and whether look-alikes give them away."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.targets import one_hot
from jaxtd.data import splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example, group_names, rows
from jaxtd.data.folds import Folds
from jaxtd.evaluation import lookalikes
from jaxtd.evaluation.predictions import Predictions
from jaxtd.reports.learning import SPLITS, Baselines, Finding, FindingKind, known
from jaxtd.tasks.task import Task

ALIKE = 0.9  # the correlation of two thumbnails
LEAST_ALIKE = 0.15  # of a split's clips, for a leak


class LookAlike(NamedTuple):
    held_out: Example
    training: Example
    similarity: float


class BaselineScorer:
    """Holds the held-out splits against the training split."""

    def __init__(self, task: Task, parts: Mapping[str, Sequence[Example]], cache: FrameCache) -> None:
        self.task = task
        self.parts = parts
        self.held_out = [split for split in ("val", "test") if parts[split]]
        every = [example for part in parts.values() for example in part]
        self._clips = [example.clip for example in every]
        self.groups = group_names(every, cache.data.group_pattern)
        self._usual = _mean_answer(task, parts["train"])
        held = [example for split in self.held_out for example in parts[split]]
        matches = iter(lookalikes.matches(held, parts["train"], cache) if held else ())
        self._matches = {split: [next(matches) for _ in parts[split]] for split in self.held_out}

    def baselines(self, split: str) -> Baselines:
        by_thumbnail = self._by_thumbnail(split)
        return Baselines(known(_always(self._usual, by_thumbnail, self.task)), known(by_thumbnail.metric(self.task)))

    def leak(self, split: str) -> tuple[Finding, list[LookAlike]] | None:
        """Where many clips have a look-alike in training, mostly with their label. The closest pairs come first."""
        examples = self.parts[split]
        matches = self._matches[split]
        task = self.task
        trained = {self.groups[example.clip.media.name] for example in self.parts["train"]}
        # A named group that was held out is known to be another recording, however alike it looks.
        pattern = task.config.data.group_pattern
        named = [example.clip for example in examples if splits.named_groups(example.clip, pattern)]
        apart = {self.groups[clip.media.name] for clip in named} - trained
        places = [
            place
            for place, (example, match) in enumerate(zip(examples, matches))
            if match.similarity >= ALIKE and self.groups[example.clip.media.name] not in apart
        ]
        # Tracks have no scenery to be known by.
        if task.config.data.tracks or len(places) < max(3, LEAST_ALIKE * len(examples)):
            return None
        whole = self._by_thumbnail(split)
        copied = whole.of_clips(np.array(places))
        solved = copied.estimate(task)
        majority = max(_always(self._usual, each, task) for each in (copied, whole))
        if not (
            solved.interval and solved.interval.low > majority and gain_over_baseline(solved.score, majority) >= 0.5
        ):
            return None
        pairs = [LookAlike(examples[place], matches[place].nearest, matches[place].similarity) for place in places]
        pairs.sort(key=lambda pair: -pair.similarity)
        clip_pairs = [(pair.held_out.clip, pair.training.clip) for pair in pairs]
        fix = "Give a list with a `group` column that names each clip's recording, scene or subject."
        if clip_pairs[0][0].split == split:
            fix = f"The data gives this split: move the look-alikes to one side, or drop its {SPLITS[split]} split."
        elif pattern := lookalikes.suggested_pattern(clip_pairs, self._clips):
            fix = f"Their names suggest groups: try --data.group_pattern {shlex.quote(pattern)}"
        names = [clip.media.name.rpartition("/")[2] for clip in clip_pairs[0]]
        spec = task.metric.spec
        text = (
            f"{len(pairs):,} of {len(examples):,} {SPLITS[split]} clips look just like a training clip, as {names[0]} "
            f"looks like {names[1]}. Copying that clip's label gives them {task.metric.title} {solved.score:{spec}}, "
            f"against {majority:{spec}} for the {task.metric.baseline}, so the {SPLITS[split]} score says little "
            f"about new scenes. {fix}"
        )
        return Finding(FindingKind.LEAK, text), pairs

    def _by_thumbnail(self, split: str) -> Predictions:
        copied = one_hot(np.concatenate([match.targets for match in self._matches[split]]), len(self.task.names))
        return Predictions.of(self.parts[split], np.where(np.isnan(copied), self._usual, copied), self.groups)


def over_folds(task: Task, dataset: Dataset, folds: Folds) -> Baselines:
    """Each fold is held against the others, and counts by its clips."""
    training = dataset.splits["train"]
    by_fold = []
    for fold in range(folds.count):
        parts = {"train": folds.without(fold, training), "val": folds.within(fold, training), "test": []}
        by_fold.append(BaselineScorer(task, parts, dataset.cache).baselines("val"))
    thumbnail = Baselines.mean(by_fold, np.bincount(folds.fold_of).tolist()).thumbnail
    # What is common in the other folds is rare in this one, which would put each fold's majority below chance.
    return Baselines(known(majority(task, training)), thumbnail)


def majority(task: Task, examples: Sequence[Example]) -> float:
    """The score of their own mean answer."""
    labels = Predictions.of(examples, np.zeros((0, 0)), {example.clip.media.name: "" for example in examples})
    return _always(_mean_answer(task, examples), labels, task)


def _always(answer: np.ndarray, labels: Predictions, task: Task) -> float:
    """The score of giving that answer for every row."""
    return labels.with_predicted(np.broadcast_to(answer, (len(labels.targets), len(answer)))).metric(task)


def gain_over_baseline(score: float | None, baseline: float) -> float:
    """The share of the way from a baseline to a perfect score."""
    return (score - baseline) / (1 - baseline) if score is not None and baseline < 1 else 0


def _mean_answer(task: Task, training: Sequence[Example]) -> np.ndarray:
    total = np.zeros(1)
    count = np.zeros(1)
    for start in range(0, len(training), 4096):
        ideal = one_hot(rows(training[start : start + 4096]), len(task.names))
        total = total + np.nansum(ideal, 0, np.float64)
        count = count + np.isfinite(ideal).sum(0)
    return total / count.clip(1)
