"""What held-out clips score without a model, and whether look-alikes give them away."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.data import lookalikes, splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example, group_names, rows
from jaxtd.reports.learning import SPLITS, Baselines, Finding, Standing, known
from jaxtd.tasks.answers import Answers
from jaxtd.tasks.task import AnyTask

TWIN = 0.9  # the correlation of two thumbnails
LEAST_TWINS = 0.15  # of a split's clips, for a leak


class Twin(NamedTuple):
    held_out: Example
    training: Example
    similarity: float


class Yardstick:
    """Holds the held-out splits against the training split."""

    def __init__(self, task: AnyTask, parts: Mapping[str, Sequence[Example]], cache: FrameCache) -> None:
        self.task, self.parts = task, parts
        self.held_out = [split for split in ("val", "test") if parts[split]]
        every = [example for part in parts.values() for example in part]
        self._clips = [example.clip for example in every]
        self._group = group_names(every, cache.data.group_pattern)
        self._usual = _mean_answer(task, parts["train"])
        held = [example for split in self.held_out for example in parts[split]]
        found = iter(lookalikes.matches(held, parts["train"], cache) if held else ())
        self._matches = {split: [next(found) for _ in parts[split]] for split in self.held_out}

    def answers(self, examples: Sequence[Example], predicted: np.ndarray) -> Answers:
        groups = np.array([self._group[example.clip.media.name] for example in examples])
        return Answers(predicted, rows(examples), [example.scored() for example in examples], groups)

    def baselines(self, split: str) -> Baselines:
        by_thumbnail = self._by_thumbnail(split)
        return Baselines(known(self._majority(by_thumbnail)), known(by_thumbnail.measured(self.task)))

    def leak(self, split: str) -> tuple[Finding, list[Twin]] | None:
        """Where many clips have a twin in training, whose label is mostly theirs. The closest twins come first."""
        examples, matches, task = self.parts[split], self._matches[split], self.task
        trained = {self._group[example.clip.media.name] for example in self.parts["train"]}
        # A named group that was held out is known to be another recording, however alike it looks.
        pattern = task.config.data.group_pattern
        apart = {self._group[e.clip.media.name] for e in examples if splits.named_groups(e.clip, pattern)} - trained
        places = [
            place
            for place, (example, match) in enumerate(zip(examples, matches))
            if match.similarity >= TWIN and self._group[example.clip.media.name] not in apart
        ]
        if len(places) < max(3, LEAST_TWINS * len(examples)):
            return None
        whole = self._by_thumbnail(split)
        copied = whole.of_clips(np.array(places))
        solved, majority = Standing.of(task, copied), max(self._majority(copied), self._majority(whole))
        if not (solved.interval and solved.interval.low > majority and closed(solved.score, majority) >= 0.5):
            return None
        twins = [Twin(examples[place], matches[place].nearest, matches[place].similarity) for place in places]
        twins.sort(key=lambda twin: -twin.similarity)
        pairs = [(twin.held_out.clip, twin.training.clip) for twin in twins]
        fix = "Give a list with a `group` column that names each clip's recording, scene or subject."
        if pairs[0][0].split == split:
            fix = f"The data gives this split: move the look-alikes to one side, or drop its {SPLITS[split]} split."
        elif pattern := lookalikes.suggested_pattern(pairs, self._clips):
            fix = f"Their names suggest groups: try --data.group_pattern {shlex.quote(pattern)}"
        names, (_, title, spec) = [clip.media.name.rpartition("/")[2] for clip in pairs[0]], task.measure
        text = (
            f"{len(twins):,} of {len(examples):,} {SPLITS[split]} clips look just like a training clip, as {names[0]} "
            f"looks like {names[1]}. Copying that clip's label gives them {title} {solved.score:{spec}}, against "
            f"{majority:{spec}} for the {task.usual_answer}, so the {SPLITS[split]} score says little about new "
            f"scenes. {fix}"
        )
        return Finding("leak", text), twins

    def _by_thumbnail(self, split: str) -> Answers:
        copied = self.task.ideal(np.concatenate([match.targets for match in self._matches[split]]))
        return self.answers(self.parts[split], np.where(np.isnan(copied), self._usual, copied))

    def _majority(self, answers: Answers) -> float:
        return answers.saying(np.broadcast_to(self._usual, answers.predicted.shape)).measured(self.task)


def closed(score: float | None, baseline: float) -> float:
    """The share of the way from a baseline to a perfect score."""
    return (score - baseline) / (1 - baseline) if score is not None and baseline < 1 else 0


def _mean_answer(task: AnyTask, training: Sequence[Example]) -> np.ndarray:
    total = count = np.zeros(1)
    for start in range(0, len(training), 4096):
        ideal = task.ideal(rows(training[start : start + 4096]))
        total, count = total + np.nansum(ideal, 0, np.float64), count + np.isfinite(ideal).sum(0)
    return total / count.clip(1)
