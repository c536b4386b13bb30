"""Seeded, stratified splits that keep related clips together."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.tables.cells import plainest
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, counted
from jaxtd.runs.directory import SplitRow

# UCF's clips of one class and one gNN are cut from the same recording.
_UCF = re.compile(r"v_(.+_g\d+)_c\d+", re.IGNORECASE)
_RANK = {"train": 0, "val": 1, "test": 2}


def named_groups(clip: Clip, pattern: str | None) -> list[str]:
    """The groups that a list's column and the user's pattern give, or else a data set's naming."""
    name = os.path.basename(clip.file)
    match = re.search(pattern, name) if pattern else None if clip.group else _UCF.match(name)
    matched = match and ("/".join(part or "" for part in match.groups()) if match.groups() else match[0])
    groups = (clip.group and plainest(clip.group), *_parts_of_group(clip), matched and f"name {matched}")
    return [group for group in groups if group]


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


def side_among(sides: Mapping[str, str], clip: Clip, digest: str, pattern: str | None) -> str | None:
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
            a, b = root(number), root(first.setdefault(tie, number))
            parent[max(a, b)] = min(a, b)
    return [root(number) for number in range(len(clips))]


def stratified_parts(labels: Sequence[str], group_of: Sequence[int], shares: Sequence[float], seed: int) -> list[int]:
    """Each clip's part. Whole groups go, roughly largest first, to the part that most lacks their classes."""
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
            (
                sum(n * (held[p][label] + n / 2) / totals[label] for label, n in counts.items()) / shares[p],
                sizes[p],
            )
            for p in parts
        ]
        part_of[group] = part = fullness.index(min(fullness))
        held[part].update(counts)
        sizes[part] += counts.total()
    # Few groups can all land in a large part. An empty one gets the smallest group whose classes are to spare.
    for empty in (p for p in parts if not sizes[p]):
        for _, group in reversed(order):
            counts = members[group]
            donor = held[part_of[group]]
            if all(donor[label] > n for label, n in counts.items()):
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
            raise JaxtdError(
                f"{counted(len(pool), 'clip')} in {counted(len({group_of[n] for n in pool}), 'unrelated group')} are "
                f"too few to hold some out as {name} clips (identical clips count as one group). {fix}, or add clips."
                + (
                    " If a list's groups are not meant so, give --data.columns group=none."
                    if clips[pool[0]].group
                    else ""
                )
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
