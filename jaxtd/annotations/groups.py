"""The one group of each clip, also where its rows name several, as those of two animals in one cage do."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from jaxtd.annotations.table import Annotation
from jaxtd.annotations.tables.cells import plainest
from jaxtd.media import search
from jaxtd.media.spans import file_of
from jaxtd.media.video import Video


def of_clips(by_clip: Sequence[Sequence[Annotation]]) -> tuple[list[str | None], list[str]]:
    """Groups that meet in a clip become one, so that none of them can lie on both sides of a split. Also warnings."""
    groups, notes = _by_rows(by_clip)
    if all(isinstance(rows[0].media, Video) for rows in by_clip):
        return groups, notes
    return _with_twins(groups, [file_of(rows[0].media).name for rows in by_clip]), notes


def filmed_together(by_recording: Sequence[Collection[str]]) -> list[str]:
    """All the subjects, if one recording has them all. They are then parts, such as resident and intruder."""
    everyone = list(dict.fromkeys(subject for subjects in by_recording for subject in subjects if subject))
    are_parts = len(everyone) > 1 and any(set(everyone) <= set(subjects) for subjects in by_recording)
    return everyone if are_parts else []


def _by_rows(by_clip: Sequence[Sequence[Annotation]]) -> tuple[list[str | None], list[str]]:
    if all(len(rows) == 1 for rows in by_clip):  # There may be millions.
        return [rows[0].group or None for rows in by_clip], []
    named = [{row.group for row in rows if row.group} for rows in by_clip]
    plain = [set(map(plainest, names)) for names in named]
    if all(len(names) < 2 for names in plain):
        return [min(names, default=None) for names in named], []
    groups = _joined(plain)
    are_subjects = all(plainest(row.group) == plainest(row.subject) for rows in by_clip for row in rows if row.group)
    if len(set(groups) - {None}) > 1 or not are_subjects:
        return groups, []
    # A name that most recordings share is a part that an animal plays, such as the intruder's.
    uses = Counter(name for names in plain for name in names)
    parts = {name for name, count in uses.items() if 2 * count > len(plain)}
    groups = _joined([names - parts for names in plain])
    if len(set(groups) - {None}) > 1:
        return groups, []
    note = (
        "all recordings are linked by the subjects that they share, so those give no groups. If some recordings "
        "belong together, name them alike in a column `group`."
    )
    return [None for _ in by_clip], [note] if len(by_clip) > 1 else []


def _with_twins(groups: list[str | None], paths: Sequence[str]) -> list[str | None]:
    """Files that hold one recording's tracks, such as the filtered and the unfiltered, are in one group."""
    by_name: dict[str, dict[str, str]] = defaultdict(dict)
    for path in set(paths):
        if stem := search.unfiltered_stem(path):
            by_name[os.path.basename(stem)][path] = stem
    recording_of: dict[str, str] = {}
    for name, stems in by_name.items():
        uses = Counter(stems.values())
        if len(stems) == 2 and sum(map(search.is_filtered, stems)) == 1:  # perhaps in two folders
            recording_of |= dict.fromkeys(stems, name)
        else:
            recording_of |= {path: stem for path, stem in stems.items() if uses[stem] > 1}
    if not recording_of:
        return groups
    given: dict[str, set[str]] = defaultdict(set)
    for path, group in zip(paths, groups):
        if group and path in recording_of:
            given[recording_of[path]].add(plainest(group))
    names = [{plainest(group)} if group else set() for group in groups]
    for of_clip, path in zip(names, paths):
        if path in recording_of:
            of_clip |= given[recording_of[path]] or {recording_of[path]}
    return _joined(names)


def _joined(by_clip: Sequence[Collection[str]]) -> list[str | None]:
    """For each clip, its names and all that other clips link them to, as in ann+bob."""
    beside: dict[str, set[str]] = defaultdict(set)
    for names in by_clip:
        for name in names:
            beside[name].update(names)
    group_of: dict[str, str] = {}
    for first in beside:
        if first in group_of:
            continue
        linked = {first}
        while further := {other for name in linked for other in beside[name]} - linked:
            linked |= further
        group_of |= dict.fromkeys(linked, "+".join(sorted(linked)))
    return [group_of[min(names)] if names else None for names in by_clip]
