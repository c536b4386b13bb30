import dataclasses
import re
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from jaxtd.cli.arguments import Parser, answer_table, check_output, overrides
from jaxtd.config import settings
from jaxtd.config.schema import Config, DataConfig
from jaxtd.errors import JaxtdError, some
from jaxtd.runs import fileio
from jaxtd.runtime.terminal import say, warn

if TYPE_CHECKING:
    from jaxtd.annotations.clips import Clip, Listing
    from jaxtd.annotations.table import LabelType


def declare(parser: Parser) -> None:
    parser.add_argument("list", metavar="LIST", help="labels in time, the events that predict found, or a run")
    parser.add_argument("--bin", type=float, metavar="SECONDS", help="give a row for each stretch of this length")
    parser.add_argument("--out", type=Path, metavar="CSV|XLSX", help="write the table there, and not to the screen")
    parser.add_argument("--picture", type=Path, metavar="SVG|PNG", help="draw each recording's ethogram")
    parser.add_settings(("data.rate", "data.root", "data.labels", "data.columns", "data.coder", "data.label_fps"))


def run(arguments: Namespace) -> None:
    from jaxtd.annotations import bouts
    from jaxtd.annotations.clips import class_order
    from jaxtd.annotations.table import BACKGROUND
    from jaxtd.runs.directory import Run

    if arguments.bin is not None and not 0 < arguments.bin < float("inf"):
        raise JaxtdError(f"--bin is {arguments.bin:g}, but must be a number of seconds above 0.")
    data = settings.anchor(settings.override(Config(), overrides(arguments))).data
    trained = Run(arguments.list)
    path = str(trained.events) if trained.exists() and trained.events.exists() else arguments.list
    label_type, listing = _read(path, data)
    subject = _subjects_column(listing)
    if subject and not listing.columns[subject]:  # A row keeps its subject only as its group.
        given = ",".join(filter(None, [data.columns, f"group={subject}"]))
        label_type, listing = _read(path, dataclasses.replace(data, columns=given))
    for note in listing.notes:
        if not re.search("these columns are ignored|name several groups", note):  # They are carried along.
            warn(note)
    check_output(arguments.out, path, *{row.origin.source for clip in listing.clips for row in clip.annotations})
    names = class_order({value.name for clip in listing.clips for value in clip.values} - {""}, listing.classes)
    clips = [each for clip in listing.clips for each in (_by_subject(clip) if subject else [clip])]
    found = [bouts.ethogram(clip, names, label_type, data.rate or listing.rate) for clip in clips]
    labels = [n for n, name in enumerate(names) if name != BACKGROUND]
    found, names = [each._replace(values=each.values[:, labels]) for each in found], [names[n] for n in labels]
    if not names:
        raise JaxtdError(f"{arguments.list} has no events, so there are no bouts to count.")
    if missing := [each.name for each in found if not each.is_whole]:
        warn(f"without {some(missing)}, the time that was observed is not known. For shares, give --data.root.")
    carried, rows = _carried(listing, [field.name for field in dataclasses.fields(bouts.Row)], subject), []
    for clip, each in zip(clips, found):
        own = carried[each.name] | ({subject: clip.group} if subject else {})
        rows += [vars(row) | own for row in bouts.table(each, names, arguments.bin)]
    found = [each._replace(subject=clip.group if subject else None) for clip, each in zip(clips, found)]
    if arguments.picture:
        from jaxtd.reports import ethograms

        fileio.write_whole(arguments.picture, ethograms.picture(found, names, arguments.picture.suffix))
        say(f"Wrote {arguments.picture}")
    answer_table(arguments, rows)


def _read(path: str, data: DataConfig) -> tuple["LabelType", "Listing"]:
    from jaxtd.annotations import advice
    from jaxtd.annotations.read import read_in_time
    from jaxtd.annotations.table import LabelType

    found = next(advice.fitting(lambda label_type: read_in_time(path, data, label_type), per_frame=True), None)
    if not found or found[0].numbers:
        notes = read_in_time(path, data, LabelType(per_frame=True)).notes if not found else []
        raise JaxtdError(" ".join([f"{path} has no labels with a start and an end, which bouts need.", *notes]))
    if any(column.startswith("p(") for column in found[1].columns):
        raise JaxtdError(f"{path} has probabilities. Give what `predict --events` writes, or a run's folder.")
    return found


def _subjects_column(listing: "Listing") -> str | None:
    """Where a recording's rows are of several animals, whose bouts must not be merged."""
    varying = {column for cells in listing.about.values() for column, cell in cells.items() if cell is None}
    named = (column for column, role in listing.columns.items() if role == "group" or column.lower() == "subject")
    return next((column for column in named if column in varying), None)


def _by_subject(clip: "Clip") -> list["Clip"]:
    """A row without a label, as for a stretch that nobody looked at, holds for all."""
    rows = clip.annotations
    subjects = dict.fromkeys(row.group for row in rows if any(value.name for value in row.values)) or {None: None}
    shared = [row for row in rows if not any(value.name for value in row.values)]
    return [
        clip._replace(group=each, annotations=tuple(dict.fromkeys([*(r for r in rows if r.group == each), *shared])))
        for each in subjects
    ]


def _carried(listing: "Listing", taken: list[str], subject: str | None) -> dict[str, dict[str, str | None]]:
    """By recording, its cells in the list's other columns."""
    columns = list(dict.fromkeys(column for cells in listing.about.values() for column in cells if column != subject))
    if varying := [c for c in columns if any(cells.get(c, "") is None for cells in listing.about.values())]:
        warn(f"these columns differ between the rows of one recording, so are not carried along: {some(varying, 20)}.")
    names = {column: f"{column} (list)" if column in taken else column for column in columns if column not in varying}
    about = {clip.media.name: listing.about.get(clip.media.name, {}) for clip in listing.clips}
    return {path: {name: cells.get(column) or None for column, name in names.items()} for path, cells in about.items()}
