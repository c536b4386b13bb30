import dataclasses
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
    from jaxtd.annotations.clips import Listing
    from jaxtd.annotations.table import LabelType


def declare(parser: Parser) -> None:
    parser.add_argument("list", metavar="LIST", help="labels in time, or the events that predict found")
    parser.add_argument("--bin", type=float, metavar="SECONDS", help="give a row for each stretch of this length")
    parser.add_argument("--out", type=Path, metavar="CSV|XLSX", help="write the table there, and not to the screen")
    parser.add_argument("--picture", type=Path, metavar="SVG|PNG", help="draw each recording's ethogram")
    parser.add_settings(("data.rate", "data.root", "data.labels", "data.columns", "data.coder", "data.label_fps"))


def run(arguments: Namespace) -> None:
    from jaxtd.annotations import bouts
    from jaxtd.annotations.clips import class_order
    from jaxtd.annotations.table import BACKGROUND

    if arguments.bin is not None and not 0 < arguments.bin < float("inf"):
        raise JaxtdError(f"--bin is {arguments.bin:g}, but must be a number of seconds above 0.")
    check_output(arguments.out, arguments.list)
    data = settings.anchor(settings.override(Config(), overrides(arguments))).data
    label_type, listing = _read(arguments.list, data)
    names = class_order({value.name for clip in listing.clips for value in clip.values} - {""}, listing.classes)
    found = [bouts.ethogram(clip, names, label_type, data.rate or listing.rate) for clip in listing.clips]
    labels = [n for n, name in enumerate(names) if name != BACKGROUND]
    found, names = [each._replace(values=each.values[:, labels]) for each in found], [names[n] for n in labels]
    if not names:
        raise JaxtdError(f"{arguments.list} has no events, so there are no bouts to count.")
    if missing := [each.name for each in found if not each.is_whole]:
        warn(f"without {some(missing)}, the time that was observed is not known. For shares, give --data.root.")
    carried = _carried(listing, [field.name for field in dataclasses.fields(bouts.Row)])
    rows = [vars(row) | carried[each.name] for each in found for row in bouts.table(each, names, arguments.bin)]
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
    for note in found[1].notes:
        if "these columns are ignored" not in note:  # They are carried along.
            warn(note)
    return found


def _carried(listing: "Listing", taken: list[str]) -> dict[str, dict[str, str | None]]:
    """By recording, its cells in the list's other columns."""
    columns = list(dict.fromkeys(column for cells in listing.about.values() for column in cells))
    if varying := [c for c in columns if any(cells.get(c, "") is None for cells in listing.about.values())]:
        warn(f"these columns differ between the rows of one recording, so are not carried along: {some(varying, 20)}.")
    names = {column: f"{column} (list)" if column in taken else column for column in columns if column not in varying}
    about = {clip.media.name: listing.about.get(clip.media.name, {}) for clip in listing.clips}
    return {path: {name: cells.get(column) or None for column, name in names.items()} for path, cells in about.items()}
