"""Seeded, stratified splits that keep related clips together. A clip's side is train, val or test."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.tables.cells import plainest
from jaxtd.config.schema import Config, DataConfig
from jaxtd.data import scenes
from jaxtd.data.cache.info import Usable
from jaxtd.errors import JaxtdError, counted
from jaxtd.runs.directory import SplitRow

# UCF's clips of one class and one gNN are cut from the same recording.
_UCF = re.compile(r"v_(.+_g\d+)_c\d+", re.IGNORECASE)
_RANK = {"train": 0, "val": 1, "test": 2}
_FEWEST_TO_BALANCE = 5
Sides = Mapping[str, str]  # that an earlier run gave, by each of its clips' `ties`


class Split(NamedTuple):
    """Of each clip."""

    side_of: list[str]
    group_of: list[int]  # see `groups`


def draw(usable: Usable, config: Config, earlier: Sides | None = None) -> Split:
    """The clips of an `earlier` run, and their relatives, keep theirs."""
    data = config.data
    clips = [clip for clip, _ in usable]
    group_of = groups_of(usable, data.group_pattern)
    is_drawn = data.folds or (data.val_share and not any(clip.split == "val" for clip in clips))
    drawn = assign(balanced_by(clips, config), with_scenes(group_of, usable, config) if is_drawn else group_of, data)
    if not earlier:
        return Split(drawn, group_of)
    had = [side_among(earlier, clip, info.digest, data.group_pattern) for clip, info in usable]
    side_of_group: dict[int, str] = {}
    for side in ("test", "val", "train"):  # A group that has grown across sides goes where it was trained.
        side_of_group |= {group: side for group, own in zip(group_of, had) if own == side}
    kept = [side_of_group.get(group, side) for group, side in zip(group_of, drawn)]
    given = {clip.split for clip in clips} - {None, "train"}  # A split that the data gives still wins.
    return Split([new if {new, old} & given else old for new, old in zip(drawn, kept)], group_of)


def named_groups(clip: Clip, pattern: str | None) -> list[str]:
    """The groups that a list's column and the user's pattern give, or else a data set's naming."""
    name = os.path.basename(clip.file)
    named = [plainest(clip.group), *_parts_of_group(clip)] if clip.group else []
    match = re.search(pattern, name) if pattern else not clip.group and _UCF.match(name)
    if match and (matched := "/".join(match.groups("") or [match[0]])):
        named.append(f"name {matched}")
    return list(filter(None, named))


def _parts_of_group(clip: Clip) -> list[str]:
    """Those of its rows' groups that were joined into its own, as ann is in ann+bob. Another list may name them."""
    if not clip.group or "+" not in clip.group:
        return []
    own = {plainest(group) for group in {row.group for row in clip.annotations} if group} - {plainest(clip.group)}
    return sorted(name for name in own if f"+{name}+" in f"+{clip.group}+")


def ties(digest: str, named: Sequence[str]) -> list[str]:
    """What makes clips relatives. A span's digest is its file's, then "#" and its place."""
    return [f"content {digest.partition('#')[0]}", *named]


def sides_of(rows: Iterable[SplitRow]) -> dict[str, str]:
    """For each of a run's ties, the earliest split that has it."""
    latest_first = sorted(rows, key=lambda row: -_RANK[row.split])
    return {tie: row.split for row in latest_first for tie in ties(row.digest, row.groups)}


def side_among(sides: Sides, clip: Clip, digest: str, pattern: str | None) -> str | None:
    """The earliest split of an earlier run that has the clip, or a relative of it."""
    earlier = [sides[tie] for tie in ties(digest, named_groups(clip, pattern)) if tie in sides]
    return min(earlier, key=_RANK.__getitem__, default=None)


def groups(clips: Sequence[Clip], digests: Sequence[str], pattern: str | None) -> list[int]:
    """For each clip, the first clip that it is tied to through groups, files or identical content."""
    parent = list(range(len(clips)))

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = parent[parent[number]]
            number = parent[number]
        return number

    first: dict[str, int] = {}
    for number, (clip, digest) in enumerate(zip(clips, digests)):
        for tie in [*ties(digest, named_groups(clip, pattern)), f"file {clip.file}"]:
            roots = root(number), root(first.setdefault(tie, number))
            parent[max(roots)] = min(roots)
    return [root(number) for number in range(len(clips))]


def groups_of(usable: Usable, pattern: str | None) -> list[int]:
    return groups([clip for clip, _ in usable], [info.digest for _, info in usable], pattern)


def are_unnamed(clips: Sequence[Clip], data: DataConfig) -> bool:
    """Whether the data leaves it open which clips belong together. Tracks have no scenery to be known by."""
    named = sum(bool(named_groups(clip, data.group_pattern)) for clip in clips)
    return not data.tracks and named < len(clips) / 2


def with_scenes(group_of: list[int], usable: Usable, config: Config) -> list[int]:
    """Where the data names no groups, those of the training clips that look alike are joined."""
    training = {place: pair for place, pair in enumerate(usable) if pair[0].split in (None, "train")}
    clips = [clip for clip, _ in training.values()]
    if not are_unnamed(clips, config.data):
        return group_of
    classes = [clip.label for clip in clips] if tasks.label_type(config).is_one_class else []
    places = list(training)
    firsts = scenes.groups(list(training.values()), [group_of[place] for place in places], classes, config)
    scene_of = {place: places[first] for place, first in zip(places, firsts)}
    return [scene_of.get(place, group) for place, group in enumerate(group_of)]


def balanced_by(clips: list[Clip], config: Config) -> list[Clip]:
    """With the label that a split balances. Of several it is the rarest, since their combinations often all differ."""
    if tasks.label_type(config).is_one_class:
        return clips
    counts = Counter(name for clip in clips for name in clip.label.split(";"))
    rarest = [min(clip.label.split(";"), key=lambda name: (counts[name], name)) for clip in clips]
    sizes = Counter(rarest)
    return [clip._replace(label=name if sizes[name] >= _FEWEST_TO_BALANCE else "") for clip, name in zip(clips, rarest)]


def stratified_parts(labels: Sequence[str], group_of: Sequence[int], shares: Sequence[float], seed: int) -> list[int]:
    """Each clip's part. Whole groups go, roughly largest first, to the part that most lacks their classes.

    scikit-learn's StratifiedGroupKFold has only equal shares, and would give stored searches other folds.
    """
    members: dict[int, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, group_of):
        members[group][label] += 1
    totals = Counter(labels)
    parts = range(len(shares))
    # NumPy promises that this generator's numbers never change, and so neither do splits.
    jitter = np.random.RandomState(seed).uniform(0.4, 1, len(members))
    order = sorted(zip(-jitter * [counts.total() for counts in members.values()], members))
    held: list[Counter[str]] = [Counter() for _ in parts]
    sizes = [0 for _ in parts]
    part_of = {}
    for _, group in order:
        counts = members[group]
        fullness = [
            sum(count * (own[label] + count / 2) / totals[label] for label, count in counts.items()) / share
            for own, share in zip(held, shares)
        ]
        _, _, part = min(zip(fullness, sizes, parts))
        part_of[group] = part
        held[part].update(counts)
        sizes[part] += counts.total()
    # Few groups can all land in a large part. An empty one gets the smallest group whose classes are to spare.
    for empty in (part for part in parts if not sizes[part]):
        for _, group in reversed(order):
            counts = members[group]
            donor = held[part_of[group]]
            if all(donor[label] > count for label, count in counts.items()):
                donor.subtract(counts)
                part_of[group] = empty
                break
    return [part_of[group] for group in group_of]


def assign(clips: Sequence[Clip], group_of: Sequence[int], data: DataConfig) -> list[str]:
    """train, val or test for each clip, keeping the splits that the data gives."""
    split = [clip.split or "train" for clip in clips]

    def hold_out(name: str, shares: list[float], part: int) -> None:
        pool = [number for number, held in enumerate(split) if held == "train"]
        dealt = stratified_parts([clips[n].label for n in pool], [group_of[n] for n in pool], shares, data.split_seed)
        if pool and part not in dealt:
            fix = "Lower data.folds" if name == "test" else "Give data.val_path, or set --data.val_share 0"
            ungroup = " If a list's groups are not meant so, give --data.columns group=none."
            raise JaxtdError(
                f"{counted(len(pool), 'clip')} in {counted(len({group_of[n] for n in pool}), 'unrelated group')} are "
                f"too few to hold some out as {name} clips (identical clips count as one group). {fix}, or add clips."
                + (ungroup if clips[pool[0]].group else "")
            )
        for number, chosen in zip(pool, dealt):
            if chosen == part:
                split[number] = name

    if data.folds:
        if "test" in split:
            raise JaxtdError("The data has a test split, and data.folds would choose another. Unset data.folds.")
        hold_out("test", [1 / data.folds] * data.folds, data.fold)
    if data.val_share and "val" not in split:
        hold_out("val", [1 - data.val_share, data.val_share], 1)
    return split


def leaks(split: Sequence[str], group_of: Sequence[int]) -> list[tuple[int, int]]:
    """Pairs of a held-out clip and a related clip in an earlier split."""
    earliest: dict[int, int] = {}
    for number in sorted(range(len(split)), key=lambda number: _RANK[split[number]]):
        earliest.setdefault(group_of[number], number)
    return [(n, earliest[group]) for n, group in enumerate(group_of) if split[earliest[group]] != split[n]]
