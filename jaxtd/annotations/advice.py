"""Which task a source's labels fit, found by reading them for each."""

import re
import shlex
from collections.abc import Callable, Iterator

from jaxtd.annotations.clips import Listing
from jaxtd.annotations.table import ALL_NUMBERS, WHOLE, LabelType
from jaxtd.annotations.tables import cells, names
from jaxtd.errors import JaxtdError

Read = Callable[[LabelType], Listing]
_NO_TARGETS = re.compile("start|begin|onset|end|stop|offset|time|timestamp|frame|id|index|number")


def fitting(read: Read, per_frame: bool, columns: tuple[str, ...] = ()) -> Iterator[tuple[LabelType, Listing]]:
    """The label types under which the source loads and makes sense, simplest first."""
    for label_type in (
        LabelType(per_frame=per_frame, columns=columns),
        LabelType(several=True, per_frame=per_frame, columns=columns),
        LabelType(numbers=True, per_frame=per_frame, columns=columns or ALL_NUMBERS),
    ):
        try:
            listing = read(label_type)
        except JaxtdError:
            continue
        if _makes_sense(label_type, listing):
            yield label_type, listing


def other_task(read: Read, given: LabelType) -> str:
    """A sentence, or nothing if no task fits."""
    for per_frame in dict.fromkeys([given.per_frame, True]):
        found = []
        for label_type, listing in fitting(read, per_frame, given.columns):
            found.append(flags(label_type, listing))
            if not label_type.several:  # 1,5 may be two labels or one number
                break
        if found:
            return f" To read the labels as they are, give {', or '.join(found)}."
    return ""


def kind_of(label_type: LabelType) -> str:
    return "regress" if label_type.numbers else "multilabel" if label_type.several else "classify"


def flags(label_type: LabelType, listing: Listing) -> str:
    each = " --task.per_frame true" if label_type.per_frame else ""
    targets = (
        f" --task.targets {shlex.quote(','.join(listing.classes))}" if label_type.numbers and listing.columns else ""
    )
    return f"--task.kind {kind_of(label_type)}{each}{targets}"


def _makes_sense(label_type: LabelType, listing: Listing) -> bool:
    rows = [row for clip in listing.clips for row in clip.annotations]
    if listing.has_unread_times or (label_type.per_frame and all(row.span == WHOLE for row in rows)):
        return False
    by_position = any(role is None and names.is_position(name) for name, role in listing.columns.items())
    if by_position and not label_type.per_frame:
        return False
    values = {value for row in rows for value in row.values}
    if label_type.numbers:
        measured = not any(_NO_TARGETS.fullmatch(word) for name in listing.classes for word in names.words(name))
        return measured and any(value not in (0, 1, -1) and value == value for _, value in values)
    if any(cells.is_number(name) and not name.lstrip("-").isdecimal() for name, _ in values):
        return False
    # Columns of 0 and 1 are several labels, even if no two meet yet.
    return label_type.several or not any(value == 0 for _, value in values)
