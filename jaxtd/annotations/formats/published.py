"""The lists that UCF101, HMDB51, Kinetics, Something-Something and MMAction2 publish, as tables like any other."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator

from jaxtd.annotations import clock
from jaxtd.annotations.formats import lists
from jaxtd.annotations.formats.label_file import LabelFile
from jaxtd.annotations.formats.rows import check_width
from jaxtd.annotations.table import SPLITS, WHOLE, Annotations
from jaxtd.annotations.tables import cells, columns, names, text, times
from jaxtd.annotations.tables.table import Table, is_clip_name
from jaxtd.media import files

UCF = re.compile(r"(train|test)list0?(\d)\.txt", re.IGNORECASE)
HMDB = re.compile(r"(.+)_test_split(\d)\.txt", re.IGNORECASE)


def first_split(folder: str) -> list[str]:
    """The lists of UCF101's or HMDB51's first split, if `folder` is their folder of lists."""
    entries = files.visible(folder)
    if any(entry.is_dir() for entry in entries):
        return []
    split_of = {entry.path: m[2] for entry in entries if (m := UCF.fullmatch(entry.name) or HMDB.fullmatch(entry.name))}
    return sorted(path for path, split in split_of.items() if split == min(split_of.values()))


def ucf_classes(path: str) -> dict[str, str]:
    """Names by number, in the published order, if `path` is a list of UCF's with classInd.txt beside it."""
    index = os.path.join(os.path.dirname(path), "classInd.txt")
    if not (UCF.fullmatch(os.path.basename(path)) and os.path.exists(index)):
        return {}
    text.check_bytes(index, os.path.getsize(index))
    pairs = [line.strip().split(None, 1) for line in text.read(index, []).split("\n")]
    return {pair[0]: pair[-1] for pair in pairs if pair and pair[0][0] != "#"}


def read(file: LabelFile) -> Annotations | None:
    """Lists of words parted by spaces get the columns that their kind implies."""
    table = file.tables[0]
    name = os.path.basename(file.path)
    header: tuple[str, ...] = table.header or ()
    if "youtubeid" in map(names.key, header) and not file.tables[1:]:
        return lists.read_table(_with_saved_files(table, file), file)
    if all({"template", "placeholders"} <= set(each.header or ()) for each in file.tables):
        # Something-Something's `label` is a caption, with the `placeholders` put into the class.
        return lists.read_tables([dataclasses.replace(each, implied="label=template") for each in file.tables], file)
    if table.header is not None or file.data.columns:
        return None
    if match := UCF.fullmatch(name):
        header = ("path", "label", "split")
        rows = _ucf(table, match[1].lower())
    elif match := HMDB.fullmatch(name):
        header = ("path", "label", "split", "group")
        rows = _hmdb(table, match[1])
    elif table.delimiter == " " and any(len(row) > 1 for row in table.rows):
        header = ("path", "label", "frames")
        rows = _mmaction(table, file.notes)
    else:
        return None
    every = list(rows)  # empty for a row that is not part of the split
    numbers = list(itertools.compress(table.numbers, every))
    table = Table(table.path, header[: max(map(len, every))], rows=list(filter(None, every)), numbers=numbers)
    annotations = lists.read_table(table, file)
    annotations.classes = annotations.classes or list(ucf_classes(file.path).values())
    return annotations


def _ucf(table: Table, split: str) -> Iterator[tuple[str, ...]]:
    """`Class/video.avi`, in the training list followed by the class's number from 1."""
    classes = ucf_classes(table.path)
    for place, words in enumerate(table.rows):
        line = " ".join(words)
        match = re.fullmatch(r"(([^/\\]+)[/\\].+?)(?: (\d+))?", line)
        if not match:
            raise table.error(place, f"expected Class/video.avi, as in UCF101's lists, not {line[:60]!r}.")
        if match[3] and classes and classes.get(match[3]) != match[2]:
            raise table.error(place, f"class {match[3]} is not {match[2]} in classInd.txt. Use the matching files.")
        yield match[1], match[2], split


def _hmdb(table: Table, label: str) -> Iterator[tuple[str, ...]]:
    """`video.avi N`: 1 is training, 2 is test, and 0 is not part of this split."""
    for place, words in enumerate(table.rows):
        video = " ".join(words[:-1])
        side = words[-1]
        if not video or side not in ("0", "1", "2"):
            line = " ".join(words)
            raise table.error(place, f"expected a video and 0, 1 or 2, as in HMDB51's lists, not {line[:60]!r}.")
        source = f"{label}/{video.rpartition(f'_{label}_')[0] or video}"
        yield () if side == "0" else (f"{label}/{video}", label, "train" if side == "1" else "test", source)


def _mmaction(table: Table, notes: list[str]) -> Iterator[tuple[str, ...]]:
    """`video label`, or `folder frames label`. A label is a number or a name."""
    numbered = table.rows[0][-1].isdecimal()
    phrases = []
    for place, words in enumerate(table.rows):
        if len(words) == 2 and words[1].isdecimal():
            yield words[0], words[1].lstrip("0") or "0"
            continue
        count = next((n for n, word in enumerate(reversed(words[1:])) if not word.isdecimal()), len(words) - 1)
        clip, rest = (" ".join(words[:-count]), words[-count:]) if count else (words[0], words[1:])
        if count and len(rest) > (frames := 0 if is_clip_name(clip) else 1) + 1:
            yield clip, ";".join(rest[frames:]), *rest[:frames]
            continue
        if count and not (is_clip_name(words[0]) and clip != words[0]):
            yield clip, rest[-1].lstrip("0") or "0", *rest[:-1]
            continue
        more = len(words) > 2 and any(re.fullmatch(r"-?[\d.:]+", word) or word.lower() in SPLITS for word in words[1:])
        if more or not rest or (numbered and not (cells.is_number(rest[0]) or cells.is_missing(rest[0]))):
            raise table.error(
                place,
                f"expected a path and a label, not {' '.join(words)[:60]!r}. Start with a header such as path,label, "
                "or number the columns, as in --data.columns path=1,label=2.",
            )
        phrases += [" ".join(rest)] if len(rest) > 1 else []
        yield clip, " ".join(rest)
    if phrases:
        notes.append(
            f"{table.name}: all that follows a path is read as its label, such as {phrases[0]!r}. If those are several "
            "columns, number them, as in --data.columns path=1,label=2,group=3."
        )


def _with_saved_files(table: Table, file: LabelFile) -> Table:
    """Kinetics' rows name a YouTube id and a span, which the download tools save as ID_000010_000020.mp4 or ID.mp4."""
    roles = columns.assign(table, file.data.columns, [], [])
    if "path" not in roles or names.key(roles["path"].name) != "youtubeid":
        return table
    saved: dict[str, str] = {}
    for folder, _, held in os.walk(file.videos, followlinks=False):
        saved |= {
            os.path.splitext(name)[0]: os.path.join(folder, name) for name in held if files.suffix(name) in files.VIDEO
        }
    check_width(table)
    header = table.header or ()
    of_times = {column.place for role, column in roles.items() if role in columns.TIMES}
    rows = []
    for row, name, span in zip(table.rows, table.cells(roles["path"]).texts, times.spans(table, roles).seconds):
        start, end = (time or 0 for time in (span or WHOLE)[:2])
        trimmed = f"{name}_{int(start):06d}_{int(end):06d}"
        path = saved.get(trimmed) or saved.get(name) or f"{trimmed}.mp4"
        own = clock.of(path) if trimmed not in saved and name in saved else None
        is_whole = own is not None and own.end > end - start + 2
        kept = ("" if place in of_times and not is_whole else cell for place, cell in enumerate(row[: len(header)]))
        rows.append((*kept, *[""] * (len(header) - len(row)), path))
    implied = f"path={len(header) + 1},group={roles['path'].place + 1}"
    idle = tuple(header[place] for place in (*of_times, roles["path"].place))
    return dataclasses.replace(table, header=(*header, "saved file"), rows=rows, implied=implied, idle=idle)
