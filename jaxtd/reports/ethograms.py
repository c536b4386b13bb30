"""Ethograms for a paper."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from jaxtd.annotations.bouts import Ethogram
from jaxtd.annotations.sheet import SESSION
from jaxtd.errors import JaxtdError
from jaxtd.media.files import short_names
from jaxtd.reports import drawing, lanes

MOST_LANES = 1000
MOST_NAMED = 50  # lanes, which fit on a page. More are thinner, and have a key.


def picture(groups: Mapping[str, Sequence[Ethogram]], names: Sequence[str], suffix: str) -> bytes:
    """Each group that has a name stands under it."""
    recordings = [each for own in groups.values() for each in own]
    count = len(recordings) * len(names)
    if count > MOST_LANES:
        raise JaxtdError(f"The picture would have over {MOST_LANES:,} lanes. Draw it from a list of fewer recordings.")
    shorts = short_names([each.name for each in recordings], suffixes=False)
    sessions = Counter((each.name, each.subject) for each in recordings)

    def title(each: Ethogram) -> str:
        start = f"from {each.about[SESSION[0]]:g} s" if sessions[each.name, each.subject] > 1 else ""
        return ", ".join(filter(None, [shorts[each.name], each.subject, start]))

    blocks = [_block(each, title(each), group) for group, own in groups.items() for each in own]
    return drawing.picture(functools.partial(lanes.paint, blocks, names, names_lanes=count <= MOST_NAMED), suffix)


def _block(recording: Ethogram, title: str, group: str) -> lanes.Block:
    return lanes.Block(
        title=title,
        group=group,
        length=float(recording.edges[-1]),
        present=[recording.stretches(values > 0) for values in recording.values.T],
        unknown=[recording.stretches(np.isnan(values)) for values in recording.values.T],
    )
