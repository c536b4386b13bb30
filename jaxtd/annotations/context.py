"""What a list says of a clip beside its labels: its other columns, and how a second coder labelled it."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

from jaxtd.annotations import coders
from jaxtd.annotations.clips import Clip, Listing
from jaxtd.annotations.table import Annotation, Annotations, grouped
from jaxtd.annotations.tables.cells import plainest
from jaxtd.errors import JaxtdError
from jaxtd.media.spans import file_of


def with_columns(listing: Listing, read: Annotations) -> Listing:
    """A column that has a role, such as the split, is left out. Animals of one cage may each have their own cell."""
    if not read.about:
        return listing
    of_subjects = {(name, plainest(subject)): cells for (name, subject), cells in read.about_subjects.items()}

    def described(clip: Clip) -> Clip:
        cells = read.about.get(clip.annotations[0].media.name) or read.about.get(clip.file, {})
        subject, *others = {row.subject for row in clip.annotations}
        own = {} if others else of_subjects.get((clip.file, plainest(subject)), {})
        filled = {column: cell for column, cell in [*cells.items(), *own.items()] if cell}
        return clip._replace(about=tuple(pair for pair in filled.items() if not read.columns.get(pair[0])))

    return dataclasses.replace(listing, clips=list(map(described, listing.clips)))


def with_second_coder(listing: Listing, read: Annotations, to_clips: Callable[[Annotations], Listing]) -> Listing:
    """`listing` holds the coders that were chosen among all that were `read`."""
    rows = _second_rows(read.rows, listing.clips)
    if not rows:
        return listing
    try:
        second = {clip.media.name: clip.annotations for clip in to_clips(dataclasses.replace(read, rows=rows)).clips}
    except JaxtdError as error:  # Labels that are not trained on must not stop the training.
        return dataclasses.replace(listing, notes=[*listing.notes, f"the second coder is not compared: {error}"])
    clips = [clip._replace(second_coding=second.get(clip.media.name, ())) for clip in listing.clips]
    return dataclasses.replace(listing, clips=clips)


def _second_rows(rows: Sequence[Annotation], clips: Sequence[Clip]) -> list[Annotation]:
    """For each recording, those of the coder who was most often passed over."""
    used = {(clip.file, coders.source_of(row)) for clip in clips for row in clip.annotations}
    by_file = grouped(rows, lambda row: file_of(row.media).name)
    files = {file: grouped(own, coders.source_of) for file, own in by_file.items()}
    passed_over = Counter(source for file, own in files.items() for source in own if (file, source) not in used)
    second = []
    for file, own in files.items():
        # Where the coders agree in everything, none was passed over. Leaving those out would understate the agreement.
        agree = coders.agree(own.values())
        others = [source for source in own if source in passed_over and (agree or (file, source) not in used)]
        if others and len(own) > 1:
            second += own[max(others, key=passed_over.__getitem__)]
    return second
