"""ELAN's .eaf, and its export as tab-delimited text or CSV: a row for each annotation, or a column for each tier."""

import csv
import io
import json
import math
import os
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, ParseError

from jaxtd.annotations.formats import elan_tiers, events
from jaxtd.annotations.formats.elan_tiers import Document, Entry
from jaxtd.annotations.formats.events import ToolRow
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import Layout
from jaxtd.annotations.table import NOT_KNOWN, Annotations, Span
from jaxtd.annotations.tables import cells, columns, locating, names
from jaxtd.annotations.tables.table import Column, Numbered, Table, is_clip_name
from jaxtd.errors import JaxtdError

_LABEL = Column(0, "annotation")
_SUBJECT = Column(1, "participant")
_MEDIA = re.compile(r'"?#(.{1,1000}?) -- offset: (-?\d+)')
_TIME_COLUMN = re.compile(r"(begin|end|duration)(?:.time)?.-.(.+)", re.IGNORECASE)
_CLOCK = r"\d\d:\d\d:\d\d[.,]\d{1,3}"
# A tier and a participant, and then times.
_ROW = re.compile(
    rf"""(?!{_CLOCK})([^\t,;]+(?P<mark>[\t,;])("")?((?P=mark)"?\d[\d:.]*(,\d+)?"?){{2}}(?P=mark)"""
    rf"""|[^\t]+\t([^\t]*\t)?{_CLOCK}\t|("[^"]*",){{1,2}}{_CLOCK},)"""
)
_HEADER = re.compile(r"Begin.Time.-.(hh:mm|ss\.msec|msec|PAL|NTSC)", re.IGNORECASE)


def read(file: LabelFile) -> Annotations | None:
    head = file.text[:4000].lstrip()
    if head.startswith("<") and "ANNOTATION_DOCUMENT" in head:
        return _annotations(file, _of_document(file), "annotation")
    if (top := _first_line(file)) is not None:
        entries = list(_of_export(file, top))
        tiers = list(dict.fromkeys(entry.tier for entry in entries))
        return _annotations(file, Document(entries, tiers, {}), "line")
    return None


def _first_line(file: LabelFile) -> int | None:
    """How many lines of an export are above its table. None if the file is no export."""
    is_header = columns.header_score(file.data.columns)
    head = file.text[:20_000].split("\n", 20)[:20]
    has_comment = file.text.startswith(('"#file', "#file"))
    if not (has_comment or any(_HEADER.search(line) or _ROW.match(line) for line in head)):
        return None
    for number, line in enumerate(head):
        if _MEDIA.match(line):
            continue
        if _HEADER.search(line):
            return number
        parts = [part.strip('" ') for part in re.split("[\t,;]", line)]
        if any(map(is_clip_name, parts)) or is_header(parts) or sum(map(bool, map(names.time_named, parts))) > 1:
            return None
        if _ROW.match(line) or (has_comment and len(parts) > 3):
            return None if columns.given(file.data.columns, "path") else number
    return None


def _annotations(file: LabelFile, document: Document, unit: str) -> Annotations:
    entries, declared, guess = elan_tiers.labelled(document, file)
    source = Table(file.path, None, unit=unit)
    videos = file.locate([entry.video for entry in entries])
    annotated = [
        ToolRow(entry.number, video, (entry.text, entry.participant), _span(entry, file))
        for entry, video in zip(entries, videos)
    ]
    if document.predicted_video and (declared or not file.wanted):
        video = videos[0] if videos else os.path.normpath(os.path.join(file.videos, document.predicted_video))
        for participant in events.silent(document.participants, {entry.participant for entry in entries}):
            annotated.append(ToolRow(1, video, ("", participant), only_says_what_was_watched=True))
    elif not document.entries:
        file.notes.append(f"{file.path} has no annotations, so it counts as not labelled yet.")
    table = events.table_of(annotated, (_LABEL.name, _SUBJECT.name), source)
    table.idle = () if any(entry.participant for entry in entries) else (_SUBJECT.name,)
    roles = columns.chosen_among(table, columns.only(file.data.columns, ["group"]), {"label": _LABEL})
    annotations = events.annotate(annotated, table, Layout(roles, subject=_SUBJECT, single_labels=declared), file)
    annotations.classes = events.declared_classes(declared)
    if guess:
        annotations.guesses["Choose tiers with --data.columns label=NAME,NAME."] = guess
    return annotations


def _span(entry: Entry, file: LabelFile) -> Span:
    if not 0 <= entry.start <= entry.end:
        raise JaxtdError(
            f"{file.path}: a label on {entry.tier} runs from {entry.start:g} s to {entry.end:g} s. Fix it in ELAN."
        )
    return Span(round(entry.start, 3), round(entry.end, 3))


def _path(url: str) -> str:
    return re.sub("^file:(//)?", "", url)


def _located(file: LabelFile, spellings: Sequence[str]) -> str:
    """ELAN stores where a video was, both from the .eaf and from the root."""
    paths = [each(_path(url)) for url in spellings for each in (str, urllib.parse.unquote)]
    for path in dict.fromkeys(paths):
        if file.video and re.split(r"[/\\]", path)[-1] == os.path.basename(file.video):
            return file.video
        if os.path.exists(located := locating.locate(Table(file.path, None), [path], file.videos, [])[0]):
            return located
    return file.video or paths[0]


def _no_video(file: LabelFile) -> JaxtdError:
    return JaxtdError(
        f"{file.path} is from ELAN, but names no video. Name it after its video, and put it beside that or give its "
        "folder as --data.labels."
    )


def _of_document(file: LabelFile) -> Document:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(file.text.lstrip(), forbid_dtd=True)
        video, origin = _video_of(file, root)
        tiers = [tier.get("TIER_ID", "") for tier in root.iterfind("TIER")]
        document = Document(list(_entries(root, video, origin)), tiers, _vocabularies(root))
        labels = root.findtext(f"HEADER/PROPERTY[@NAME='{elan_tiers.LABELS_PROPERTY}']")
        if labels or root.get("AUTHOR") == elan_tiers.AUTHOR:
            participants = [tier.get("PARTICIPANT", "") for tier in root.iterfind("TIER")]
            document = elan_tiers.with_participants(document, participants)
            return document._replace(predicted_video=video, predicted_labels=list(map(str, json.loads(labels or "[]"))))
        return document
    except (ParseError, ValueError, KeyError, TypeError, OverflowError) as error:
        cause = "it declares entities, which are not expanded" if "Forbidden" in repr(error) else repr(error)
        raise JaxtdError(f"{file.path} is not a readable .eaf: {cause}. Open it in ELAN, and save it again.") from error


def _entries(root: Element, video: str, origin: float) -> Iterator[Entry]:
    slots = _slots(root)
    every = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}
    listed = ((tier, each) for tier in root.iterfind("TIER") for each in tier.iterfind("ANNOTATION/*"))
    for number, (tier, annotation) in enumerate(listed, 1):
        aligned = annotation
        for _ in range(20):  # one on a dependent tier has the time of its parent
            aligned = every[parent] if (parent := aligned.get("ANNOTATION_REF")) else aligned
        (start, at_least), (at_most, end) = (slots[aligned.attrib[f"TIME_SLOT_REF{n}"]] for n in (1, 2))
        # Parts of an annotation may have no times of their own.
        is_timed = start == at_least and end == at_most and "PREVIOUS_ANNOTATION" not in annotation.attrib
        text = (annotation.findtext("ANNOTATION_VALUE") or "").strip() if is_timed else NOT_KNOWN
        yield Entry(
            number, tier.get("TIER_ID", ""), start + origin, end + origin, text, video, tier.get("PARTICIPANT", "")
        )


def _vocabularies(root: Element) -> dict[str, list[str]]:
    """By tier. A vocabulary in several languages does not say which of them are the labels."""
    texts = {
        each.get("CV_ID"): [entry.text or "" for entry in (*each.iter("CVE_VALUE"), *each.iter("CV_ENTRY"))]
        for each in root.iterfind("CONTROLLED_VOCABULARY")
        if len({entry.get("LANG_REF") for entry in each.iter("CVE_VALUE")}) < 2
    }
    of_type = {
        each.get("LINGUISTIC_TYPE_ID"): texts.get(each.get("CONTROLLED_VOCABULARY_REF"), [])
        for each in root.iterfind("LINGUISTIC_TYPE")
    }
    return {tier.get("TIER_ID", ""): of_type.get(tier.get("LINGUISTIC_TYPE_REF"), []) for tier in root.iterfind("TIER")}


def _slots(root: Element) -> dict[str, tuple[float, float]]:
    """The earliest and the latest second that each can stand for."""
    times = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iterfind("TIME_ORDER/TIME_SLOT")}
    earliest = {}
    latest = {}
    last = 0.0
    for name, time in times.items():
        earliest[name] = last = last if time is None else int(time) / 1000
    for name, time in reversed(times.items()):
        latest[name] = last = last if time is None else int(time) / 1000
    return {name: (earliest[name], latest[name]) for name in times}


def _video_of(file: LabelFile, root: Element) -> tuple[str, float]:
    """The first, and its second at which the annotations' clock starts."""
    linked = [each for each in root.iterfind("HEADER/MEDIA_DESCRIPTOR") if "audio" not in each.get("MIME_TYPE", "")]
    if not linked:
        if not file.video:
            raise _no_video(file)
        return file.video, 0.0
    video_name = os.path.basename(file.video or "")
    linked.sort(
        key=lambda each: not (video_name and urllib.parse.unquote(each.get("MEDIA_URL", "")).endswith(video_name))
    )
    first, *others = linked
    file.leave_out("further videos", (os.path.basename(each.get("MEDIA_URL", "")) for each in others))
    spellings = [*filter(None, [first.get("RELATIVE_MEDIA_URL")]), first.attrib["MEDIA_URL"]]
    return _located(file, spellings), int(first.get("TIME_ORIGIN", 0)) / 1000


def _of_export(file: LabelFile, top: int) -> Iterator[Entry]:
    linked = [
        match for line in file.text[:20_000].split("\n") if (match := _MEDIA.match(line)) and is_clip_name(match[1])
    ]
    if linked and int(linked[0][2]):
        raise JaxtdError(
            f"{file.path}: its video has an offset of {linked[0][2]} ms, and ELAN's text does not say whether that has "
            "been added to the times. Give the .eaf instead."
        )
    video = _located(file, [linked[0][1]]) if linked else file.video
    rows = [row for row in _rows(file) if row[0] > top]
    has_header = bool(rows) and any(map(_TIME_COLUMN.fullmatch, rows[0][1]))
    for entry in (_by_tier if has_header else _by_annotation)(file, rows) if rows else ():
        if not (named := entry.video or video):
            raise _no_video(file)
        # An export of several files names the .eaf of each row.
        yield entry._replace(video=re.sub(r"\.eaf$", "", named))


def _rows(file: LabelFile) -> list[Numbered]:
    delimiter = "\t" if "\t" in file.text else ";" if re.search(r'\d"?;"?\d', file.text) else ","
    # Between tabs, ELAN leaves quotes as they are.
    reader = csv.reader(
        io.StringIO(file.text), delimiter=delimiter, quoting=csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    )
    try:
        rows = [(reader.line_num, tuple(re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in row)) for row in reader]
    except csv.Error as error:
        raise JaxtdError(f"{file.path}, line {reader.line_num}: {error}. Is a quote left open?") from error
    return [(number, row) for number, row in rows if any(row) and not _MEDIA.match(row[0])]


def _cell(row: Sequence[str], place: int | None) -> str:
    return row[place] if place is not None and place < len(row) else ""


def _time(file: LabelFile, number: int, cell: str, unit: str) -> float:
    try:
        # ELAN always writes three decimals or fewer, and never marks thousands.
        time = cells.time(cell.replace(",", "."), unit, None)
    except ValueError as error:
        raise JaxtdError(f"{file.path}, line {number}: {error} In ELAN, export times as ss.msec.") from error
    if time is None:
        raise JaxtdError(f"{file.path}, line {number}: a time is missing. Export both the begin and the end time.")
    return time


def _by_tier(file: LabelFile, rows: list[Numbered]) -> Iterator[Entry]:
    header = rows[0][1]
    times = {
        (match[1].lower(), match[2].lower()): place
        for place, name in enumerate(header)
        if (match := _TIME_COLUMN.fullmatch(name))
    }
    units = {"ss.msec": "seconds", "hh:mm:ss.ms": "seconds", "msec": "milliseconds"}
    form = next((form for form in units if {("begin", form), ("end", form)} <= times.keys()), None)
    if form is None:
        raise JaxtdError(f"{file.path} lacks begin and end times in seconds. Export both as ss.msec, or give the .eaf.")
    others = [place for place in range(len(header)) if place not in times.values()]
    given = columns.given(file.data.columns, "path")
    paths = [n for n in others if header[n] == given or (not given and names.role_named(header[n]) == "path")]
    paths.sort(key=lambda place: not any(is_clip_name(_cell(row, place)) for _, row in rows[1:2]))
    for number, row in rows[1:]:
        ends = (_cell(row, times[side, form]) for side in ("begin", "end"))
        start, end = (_time(file, number, cell, units[form]) for cell in ends)
        for place in others:
            if place not in paths and _cell(row, place):
                yield Entry(number, header[place], start, end, row[place], _cell(row, next(iter(paths), None)))


def _by_annotation(file: LabelFile, rows: list[Numbered]) -> Iterator[Entry]:
    """Without a header: the tier, the participant, the begin, end and duration in each format, and the value."""

    def form_of(place: int) -> str:
        column = [_cell(row, place) for _, row in rows]
        if not all(re.fullmatch(r"[\d:.,]+", cell) for cell in column):
            return ""
        return ":" * column[0].count(":") or ("." if re.search("[.,]", "".join(column)) else "whole")

    forms = [form_of(place) for place in range(16)]
    begin = 1 if forms[1] not in ("", "whole") or (forms[1] and not forms[3]) else 2
    count = next((n for n in range(1, 5) if forms[begin] and forms[begin + n] == forms[begin]), 1)
    unit = "milliseconds" if forms[begin] == forms[begin + count] == "whole" else "seconds"
    spans = [[_time(file, number, _cell(row, begin + n * count), unit) for n in (0, 1)] for number, row in rows]
    third = begin + 2 * count
    has_duration = forms[third] and all(
        math.isclose(_time(file, number, row[third], unit), end - start, abs_tol=0.002)
        for (number, row), (start, end) in zip(rows, spans)
    )
    value = third + count * bool(has_duration)
    for (number, row), (start, end) in zip(rows, spans):
        document = next((cell for cell in row[value + 1 :] if cell.endswith(".eaf")), "")
        yield Entry(number, row[0], start, end, _cell(row, value), document, row[1] if begin == 2 else "")
