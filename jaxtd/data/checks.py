"""Warnings about a data set and its split, and refusals of what nothing can be learnt from."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxtd.annotations.clips import Clip
from jaxtd.config.schema import DataConfig
from jaxtd.data import examples, splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.info import Usable
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.tasks.task import Task


def too_long(training: Sequence[Example], cache: FrameCache) -> list[str]:
    sampler = cache.sampler
    long = [e.clip.media.name for e in training if not e.frames and e.extent(sampler).seen > 2 * sampler.window]
    if not (sampler.data.cover and long):
        return []
    return [
        f"the model takes {sampler.window:,} frames at once, which is less than half of {some(long)}. Each step trains "
        "on a part of such a clip. If its label holds for only some of it, list that span with a start and an end."
    ]


def leaks(usable: Usable, split: splits.Split) -> list[str]:
    if not (leaked := splits.leaks(split.side_of, split.group_of)):
        return []
    held, other = (f"{usable[place][0].media.name} ({split.side_of[place]})" for place in leaked[0])
    return [
        f"the given split leaks: a group, a file or their content ties {counted(len(leaked), 'held-out clip')} to an "
        f"earlier split, such as {held} to {other}. Their score will flatter."
    ]


def ungrouped(clips: list[Clip], sides: list[str], data: DataConfig, are_recordings: bool) -> list[str]:
    warnings = []
    unmatched = [clip.media.name for clip in clips if not splits.named_groups(clip, data.group_pattern)]
    if data.group_pattern and not any(splits.named_groups(c._replace(group=None), data.group_pattern) for c in clips):
        unmatched = [clip.media.name for clip in clips]
    if data.group_pattern and unmatched:
        warnings.append(f"data.group_pattern does not match {some(unmatched)}, so it ties them to no other clip.")
    share_files = len({clip.file for clip in clips}) < len(clips)
    is_drawn = any(side != (clip.split or "train") for clip, side in zip(clips, sides))
    if is_drawn and len(unmatched) == len(clips) and not (share_files or are_recordings or clips[0].group):
        warnings.append(
            "no groups are known, so only clips that look alike are kept on one side of the split. If others are of "
            "one recording or subject, the score may flatter. Give a list with a `group` column, or "
            "--data.group_pattern."
        )
    return warnings


def coverage(task: Task, parts: Mapping[str, Sequence[Example]]) -> list[str]:
    """Whether train and val each hold every label."""
    none = examples.rows(next(filter(None, parts.values()))[:1])[:0]
    targets = {split: examples.rows(part) if part else none for split, part in parts.items()}
    return (_of_classes if targets["train"].ndim == 1 else _of_values)(task, targets)


def _of_classes(task: Task, targets: Mapping[str, np.ndarray]) -> list[str]:
    train, val = (np.bincount(targets[split], minlength=len(task.names)) for split in ("train", "val"))
    if np.count_nonzero(train) < 2:
        raise JaxtdError(
            f"The training split has {counted(int(train.sum()), 'clip')}, of "
            f"{counted(int(np.count_nonzero(train)), 'class', 'classes')}; the other "
            f"{len(targets['val']) + len(targets['test'])} are for validation or test. Give training clips of "
            "two classes or more."
        )
    warnings = []
    if untrained := [name for name, count in zip(task.names, train) if not count]:
        warnings.append(f"no training clip is of class {some(untrained)}, so it cannot be learnt. Check its spelling.")
    if val.any() and (unvalidated := [name for name, count in zip(task.names, val) if not count]):
        warnings.append(
            f"class {some(unvalidated)} is never validated, so the score says nothing about it. Add clips of it "
            "from other recordings, or raise --data.val_share."
        )
    return warnings


def _of_values(task: Task, targets: Mapping[str, np.ndarray]) -> list[str]:
    if unknown := [name for name, known in zip(task.names, np.isfinite(targets["train"]).any(0)) if not known]:
        raise JaxtdError(f"No training clip has a value for {some(unknown)}. Leave it out of --task.targets.")
    known = targets["train"][:, task.labels]
    if task.decoder and np.isnan(known).any() and not (known == 0).any():
        raise JaxtdError(
            f"Every labelled training frame is {some([task.names[k] for k in task.labels])}, and the others are "
            "unknown, so there is nothing to tell apart. Label frames without it too, or give its events a start and "
            "an end."
        )
    if len(targets["val"]) and not np.isfinite(targets["val"]).any():
        raise JaxtdError("No validation clip has a known target. Label some, or set --data.val_share 0.")
    warnings = []
    for split, outcome in (("train", "cannot be learnt"), ("val", "is never validated")):
        absent = [task.names[k] for k in task.labels if not (targets[split][:, k] > 0).any()]
        if absent and len(targets[split]):
            warnings.append(f"{some(absent)} never occurs in the {split} split, so it {outcome}.")
    return warnings
