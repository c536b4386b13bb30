"""What `score` compares: the labels of each list or coder, and the recordings that all of them have."""

import contextlib
import dataclasses
import filecmp
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxtd.annotations import coders, in_time, subjects
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import Annotation, Annotations
from jaxtd.annotations.tables import cells, names
from jaxtd.config.schema import Config, DataConfig
from jaxtd.errors import BadClip, JaxtdError, counted, some
from jaxtd.media import beside, files
from jaxtd.media.crops import Cropped
from jaxtd.runtime.terminal import warn

ByCoder = Mapping[str, Sequence[Annotation]]  # one recording's rows


class Coding(NamedTuple):
    """The labels of one list, or of one coder in it."""

    name: str
    path: str  # of the list
    clips: list[Clip]
    rate: float | None  # frames a second, where the list gives that


def of_lists(paths: Sequence[str], wanted: Sequence[str] | None, config: Config) -> list[Coding]:
    """Of two lists, or of one list twice. `wanted` has the name of a coder for each."""
    lists = {paths[-1]: _read(paths[-1], config.data)}
    if paths[0] not in lists:
        lists[paths[0]] = _read_against(lists[paths[-1]], paths[0], config.data)
    if not wanted:
        return [_of_list(path, lists[path], config) for path in paths]
    codings = [_of_coder(path, lists[path], name, config) for path, name in zip(paths, wanted)]
    first, second = (
        {row.origin for clip in coding.clips for row in clip.annotations if row.coder or in_time.has_label(row)}
        for coding in codings
    )
    if shared := first & second:
        raise min(shared).error(
            f"both {' and '.join(wanted)} stand for this row, so it would be compared with itself. Give --coders two "
            "names from the list's column `coder`."
        )
    return codings


def of_coders(path: str, config: Config) -> list[Coding]:
    """Of every coder in one list who can be compared with another."""
    annotations = _read(path, config.data)
    recordings = _by_coder(annotations)
    sharing = sorted({name for rows_of in recordings if len(rows_of) > 1 for name in rows_of})
    if not sharing:
        raise JaxtdError(
            f"No recording in {path} has labels from two coders. Name the coders in a column `coder`, or give a second "
            "list to compare it with."
        )
    alone = [rows[0].media.name for rows_of in recordings for name, rows in rows_of.items() if name not in sharing]
    if alone:
        warn(f"these recordings are left out, since their coders share none with another: {some(alone, 10)}.")
    return [
        _coding(name, path, annotations, [row for rows_of in recordings for row in rows_of.get(name, ())], config)
        for name in sharing
    ]


def _read(path: str, data: DataConfig) -> Annotations:
    annotations = in_time.read(path, dataclasses.replace(data, coder="*"))
    for note in annotations.notes:
        warn(note)
    return annotations


def _read_against(other: Annotations, path: str, data: DataConfig) -> Annotations:
    """Against predictions for each animal, labels mean what they meant in training, and a video means its tracks."""
    named = {row.media for row in other.rows if row.subject}
    if not (in_time.is_predicted(other.columns) and any(map(subjects.animals_of, named))):
        return _read(path, data)
    annotations = _read(path, dataclasses.replace(data, tracks=True))
    notes: list[str] = []
    annotations.rows = subjects.as_in_training(annotations, notes)
    for note in notes:
        warn(note)
    return annotations


def _coding(name: str, path: str, annotations: Annotations, rows: list[Annotation], config: Config) -> Coding:
    """The choice among coders has been made, so the rows are all joined."""
    listing = in_time.to_recordings(Annotations(rows), "*", config.task)
    for note in listing.notes:
        warn(note)
    return Coding(name, path, listing.clips, annotations.rate)


def _of_list(path: str, annotations: Annotations, config: Config) -> Coding:
    try:
        coders.one_for_each_recording(annotations.rows, in_time.OVERLAPPING, None)
    except JaxtdError as error:
        rivals = max(_by_coder(annotations), key=len)
        raise JaxtdError(
            f"{path} has several coders, observations or lists for one recording: {some(list(rivals), 10)}. Give a "
            "name for each of the two lists with --coders, or give this list alone for the agreement among its coders."
        ) from error
    return _coding(path, path, annotations, annotations.rows, config)


def _of_coder(path: str, annotations: Annotations, wanted: str, config: Config) -> Coding:
    recordings = _by_coder(annotations)
    everyone = sorted({name for rows_of in recordings for name in rows_of})
    # A whole name is never taken for a word of another name.
    is_whole = wanted in everyone
    rows = [
        row
        for rows_of in recordings
        for name in ([wanted] if is_whole else coders.chosen(rows_of, wanted))
        for row in rows_of.get(name, ())
    ]
    if rows:
        return _coding(wanted, path, annotations, rows, config)
    if any(_coders_of_rows(annotations)) or any(len(rows_of) > 1 for rows_of in recordings):
        raise JaxtdError(
            f"--coders names {wanted}, but the coders in {path} are {some(everyone, 10)}. Give one of those, or '*' "
            "for all of a list's labels."
        )
    warn(f"{path} names no coders, so the name {wanted} is not used.")
    return _of_list(path, annotations, config)


def _coders_of_rows(annotations: Annotations) -> list[str]:
    """Each in one spelling. Where no two coders share a recording, their column has no role and is only carried."""
    column = next((name for name in annotations.columns if names.role_named(name) == "coder"), "")
    carried = {recording: about.get(column) for recording, about in annotations.about.of_recordings.items()}
    written = [row.coder or carried.get(row.media.name) or "" for row in annotations.rows]
    spelling = {cells.plainest(name): name for name in reversed(dict.fromkeys(written))}
    one_spelling = {name: spelling[cells.plainest(name)] for name in set(written)}
    return [one_spelling[name] for name in written]


def _by_coder(annotations: Annotations) -> list[ByCoder]:
    """For each recording. The names of the label files tell apart what the coders' names do not."""
    rows = list(zip(annotations.rows, _coders_of_rows(annotations)))
    sources = {row.origin.source for row in annotations.rows}
    folder = os.path.commonpath([os.path.dirname(source) for source in sources])
    file_of = {source: os.path.relpath(source, folder or os.curdir) for source in sources}
    distinct = {(row.media.name, coder, row.origin.source) for row, coder in rows}
    needs_file = len({each[:2] for each in distinct}) < len(distinct)
    with_coders = {(recording, source) for recording, coder, source in distinct if coder}
    recordings: dict[str, dict[str, list[Annotation]]] = defaultdict(lambda: defaultdict(list))
    for_all = []
    for row, coder in rows:
        if coder or (row.media.name, row.origin.source) not in with_coders:
            name = f"{file_of[row.origin.source]} {coder}".strip() if needs_file or not coder else coder
            recordings[row.media.name][name].append(row)
        elif in_time.has_label(row):
            raise row.origin.error("the coder is empty, though other rows of its recording name one. Fill it in.")
        else:
            for_all.append(row)
    for row in for_all:
        for own in recordings[row.media.name].values():
            own.append(row)
    return list(recordings.values())


def in_common(codings: Sequence[Coding]) -> list[list[Clip]]:
    """For each recording that all have coded, its clip in each coding. The other recordings are named."""
    first, *others = codings
    partners = [_partners(first, other) for other in others]
    recordings = [
        [clip, *(each[clip.media.name] for each in partners)]
        for clip in sorted(first.clips, key=lambda clip: clip.media.name)
        if all(clip.media.name in each for each in partners)
    ]
    if not recordings:
        have = [
            f"{coding.name} has {some([os.path.basename(clip.media.name) for clip in coding.clips])}"
            for coding in codings
        ]
        fix = " Choose two with --coders, where one word of a name will do." if len(codings) > 2 else ""
        raise JaxtdError(f"There is no recording in common: {some(have, 5)}.{fix}")
    for side, coding in enumerate(codings):
        used = {clips[side].media.name for clips in recordings}
        if alone := [clip.media.name for clip in coding.clips if clip.media.name not in used]:
            warn(
                f"{coding.name} has {counted(len(alone), 'recording')} that not all have coded. Left out: "
                f"{some(alone, 10)}. A row without a label says that a recording was watched and nothing happened."
            )
    return recordings


def _partners(one: Coding, other: Coding) -> dict[str, Clip]:
    """By the name of a recording of `one`, the same recording of `other`."""
    if one.path == other.path:
        return {clip.media.name: clip for clip in other.clips}
    pairs = _by_ends_of_paths(one.clips, other.clips)
    if os.path.dirname(os.path.abspath(one.path)) == os.path.dirname(os.path.abspath(other.path)):
        # Lists in one folder give one file the same path, unless they were written on different machines.
        share_paths = any(ours.file == theirs.file for ours, theirs in pairs)
        pairs = [(ours, theirs) for ours, theirs in pairs if _may_be_one(ours, theirs, share_paths)]
        renamed = [(ours, theirs) for ours, theirs in pairs if ours.file != theirs.file]
        if renamed and os.path.isfile(one.path):
            warn(f"recordings are matched by name, so {renamed[0][1].file} is taken for {renamed[0][0].file}.")
    filmed = {_recording(clip): clip for clip in other.clips}
    across = {ours.media.name: theirs for ours in one.clips if (theirs := filmed.get(_recording(ours)))}
    return across | {ours.media.name: theirs for ours, theirs in pairs}


def _recording(clip: Clip) -> str:
    """The same for a video and for its tracks."""
    if files.suffix(clip.file) not in files.VIDEO:
        return clip.media.name.replace(clip.file, beside.video_of(clip.file) or clip.file)
    with contextlib.suppress(BadClip):
        if not os.path.exists(clip.file):
            return beside.tracks_of(clip.media.name) or clip.media.name
    return clip.media.name


def _may_be_one(ours: Clip, theirs: Clip, share_paths: bool) -> bool:
    if ours.file == theirs.file:
        return True
    if os.path.isfile(ours.file) and os.path.isfile(theirs.file):
        return filecmp.cmp(ours.file, theirs.file, shallow=False)
    return not share_paths


def _by_ends_of_paths(ours: Sequence[Clip], theirs: Sequence[Clip]) -> list[tuple[Clip, Clip]]:
    """Pairs of the same name, in which each has more of its path's end in common with the other than with any rival."""
    # A run's data.crop is in its predictions, and not in the list that it learnt from.
    both_crop = all(any(isinstance(clip.media, Cropped) for clip in clips) for clips in (ours, theirs))
    by_end: list[dict[tuple[str, ...], list[Clip]]] = [defaultdict(list), defaultdict(list)]
    for clips, ends in zip((ours, theirs), by_end):
        for clip in clips:
            parts = (clip.media.name if both_crop else clip.file).split(os.sep)
            for start in range(len(parts)):
                ends[tuple(parts[start:])].append(clip)
    pairs = {
        clips[0].media.name: (clips[0], others[0])
        for end, clips in by_end[0].items()
        if len(clips) == 1 and len(others := by_end[1].get(end, [])) == 1
    }
    return list(pairs.values())
