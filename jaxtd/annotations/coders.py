"""Recordings that several coders, observations or lists label: which of those are used."""

import fnmatch
import functools
import itertools
import math
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxtd.annotations.table import WHOLE, Annotation, LabelType, Span, Value, by_recording, grouped
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.media.spans import file_of

_MOST_COMPARED = 50  # sources of one recording, pair by pair. More than that count as rivals


class _Source(NamedTuple):
    file: str
    coder: str


def _source_of(row: Annotation) -> _Source:
    return _Source(row.origin.source, row.coder)


def _agree(codings: Iterable[Sequence[Annotation]]) -> bool:
    return len({frozenset((row.span, row.values, row.subject) for row in rows) for rows in codings}) == 1


def chosen(coders: Collection[str], setting: str | None) -> list[str]:
    """Those that the first name in `data.coder` to match any stands for: a whole name, a pattern, or a word of one."""
    for wanted in filter(None, map(str.strip, [setting, *setting.split(",")] if setting else [])):
        if wanted in coders:
            return [wanted]
        if matching := [name for name in coders if fnmatch.fnmatchcase(name.casefold(), wanted.casefold())]:
            return matching
        word = re.compile(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])", re.IGNORECASE)
        if len(matching := list(filter(word.search, coders))) == 1:
            return matching
    return []


def one_for_each_recording(
    rows: list[Annotation], label_type: LabelType, setting: str | None
) -> tuple[list[Annotation], list[str]]:
    """The rows to use, and warnings. Lists of different labels join; other sources need a choice, unless they agree."""
    if len({(row.origin.source, row.coder) for row in rows if row.origin.unit}) < 2:
        return rows, []
    if len({(row.media.name, row.origin.source, row.coder) for row in rows}) == len({row.media.name for row in rows}):
        return rows, []
    recordings = {name: grouped(of_recording, _source_of) for name, of_recording in by_recording(rows).items()}
    lists = grouped(rows, lambda row: row.origin.source)
    labels_in = {source: {name for row in listed for name, _ in row.values if name} for source, listed in lists.items()}
    dropped = set[tuple[str, _Source]]()
    joined = list[str]()
    partners: dict[str, set[str]] = defaultdict(set)  # for each list, those of other labels that it is joined with
    for recording, sources in recordings.items():
        splits = {frozenset(row.split for row in each if row.split) for each in sources.values()} - {frozenset()}
        if len(sources) == 1 or len(splits) > 1 or _agree(sources.values()):
            continue
        names = _names(sources)
        file = os.path.basename(recording)
        if not _are_rivals(sources, labels_in, label_type.per_frame):
            joined += [f"{file} ({some(list(names))})"] if label_type.per_frame or label_type.several else []
            for one, other in itertools.permutations(sources, 2):
                partners[one.file] |= set() if labels_in[one.file] & labels_in[other.file] else {other.file}
        elif kept := chosen(names, setting):
            dropped |= {(recording, source) for name, source in names.items() if name not in kept}
        else:
            raise JaxtdError(
                f"{recording} is labelled by {len(names)} coders, observations or lists: {some(list(names), 10)}. "
                + (f"data.coder is {setting}, which is none of them. " if setting else "")
                + f"Choose with --data.coder, as in --data.coder {shlex.quote(next(iter(names)))}. Part the names for "
                "several recordings with commas. A * stands for any text, and all that match it are joined."
            )
    used = [row for row in rows if (row.media.name, (row.origin.source, row.coder)) not in dropped]
    if not joined:
        return used, []
    note = (
        f"the labels of several lists are joined for {counted(len(joined), 'recording')}: {some(joined)}. Where a "
        "list does not name a recording, its labels are unknown there."
    )
    return used + _not_looked_for(used, partners, labels_in, label_type), [note]


def second_coding(rows: Sequence[Annotation], used: Iterable[Annotation]) -> list[Annotation]:
    """For each recording, the rows of the coder who was most often passed over."""
    first = {(file_of(row.media).name, _source_of(row)) for row in used}
    by_file = grouped(rows, lambda row: file_of(row.media).name)
    codings = {file: grouped(of_file, _source_of) for file, of_file in by_file.items()}
    passed_over = Counter(source for file in codings for source in codings[file] if (file, source) not in first)
    second = []
    for file, rows_of in codings.items():
        # Where the coders agree in everything, none was passed over. Leaving those out would understate the agreement.
        agree = _agree(rows_of.values())
        others = [source for source in rows_of if source in passed_over and (agree or (file, source) not in first)]
        if others and len(rows_of) > 1:
            second += rows_of[max(others, key=passed_over.__getitem__)]
    return second


def observations_joined(rows: list[Annotation]) -> list[Annotation]:
    """Of one recording. Only the time that lies outside every observation's interval stays unknown."""
    if not any(row.is_outside_interval for row in rows):
        return rows
    observed = (row for row in rows if row.is_outside_interval or (row.coder and row.is_from_player))
    observations = grouped(observed, _source_of).values()
    outside = ([row for row in observation if row.is_outside_interval] for observation in observations)
    return [row for row in rows if not row.is_outside_interval] + functools.reduce(_in_both, outside)


def _in_both(ours: Sequence[Annotation], theirs: Sequence[Annotation]) -> list[Annotation]:
    shared = []
    for one, other in itertools.product(ours, theirs):
        start = max(one.span.start or 0, other.span.start or 0)
        end = min(one.span.end or 0, other.span.end or 0)
        if start < end:
            shared.append(one._replace(span=Span(start, end, one.span.in_frames)))
    return shared


def _not_looked_for(
    rows: Sequence[Annotation],
    partners: Mapping[str, set[str]],
    labels_in: Mapping[str, set[str]],
    label_type: LabelType,
) -> list[Annotation]:
    """Rows that make a list's labels unknown in the clips that only its partners name."""
    by_clip: dict[tuple[str, Span], dict[str, Annotation]] = defaultdict(dict)
    for row in rows:
        by_clip[row.media.name, WHOLE if label_type.per_frame else row.span].setdefault(row.origin.source, row)
    unknown_rows = []
    for (_, span), by_source in by_clip.items():
        lacking = {label for source in by_source for other in partners.get(source, ()) for label in labels_in[other]}
        lacking -= {label for source in by_source for label in labels_in[source]}
        if lacking:
            values = tuple(Value(label, math.nan) for label in sorted(lacking))
            first = next(iter(by_source.values()))
            unknown_rows.append(first._replace(values=values, span=span, subject="", is_for_the_rest=False))
    return unknown_rows


def _names(sources: Collection[_Source]) -> dict[str, _Source]:
    """The shortest that tell them apart."""
    if len(by_coder := {source.coder: source for source in sources if source.coder}) == len(sources):
        return by_coder
    folder = os.path.commonpath([os.path.dirname(source.file) for source in sources])
    return {f"{os.path.relpath(source.file, folder)} {source.coder}".strip(): source for source in sources}


def _are_rivals(
    sources: Mapping[_Source, Sequence[Annotation]], labels_in: Mapping[str, set[str]], per_frame: bool
) -> bool:
    """Whether two of them answer the same question about the same frames."""

    def are_for_different_labels(one: _Source, other: _Source) -> bool:
        ours = labels_in[one.file]
        theirs = labels_in[other.file]
        are_people = one.coder and other.coder and one.coder != other.coder
        return bool(ours and theirs and not (ours & theirs or are_people))

    return len(sources) > _MOST_COMPARED or any(
        not are_for_different_labels(one, other) and _meet(sources[one], sources[other], per_frame)
        for one, other in itertools.combinations(sources, 2)
    )


def _meet(one: Sequence[Annotation], other: Sequence[Annotation], per_frame: bool) -> bool:
    # A list of events speaks of the whole recording.
    if per_frame and not all(row.is_frame_label for row in (*one, *other)):
        return True
    if len({row.span.in_frames for row in (*one, *other)}) > 1:
        return True
    reached = [-math.inf, -math.inf]
    spans = [(row.span, side) for side, rows in enumerate((one, other)) for row in rows]
    for (start, end, in_frames), side in sorted(spans, key=lambda each: each[0].start or 0):
        if (start or 0) < reached[1 - side]:
            return True
        reached[side] = max(reached[side], math.inf if end is None else end + (in_frames or start == end) * 1e-6)
    return False
