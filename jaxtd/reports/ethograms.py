"""Ethograms for a paper."""

from collections.abc import Sequence

import numpy as np

from jaxtd.annotations.bouts import Ethogram
from jaxtd.errors import JaxtdError
from jaxtd.media.files import short_names
from jaxtd.reports import drawing, lanes

MOST_LANES = 1000


def picture(recordings: Sequence[Ethogram], names: Sequence[str], suffix: str) -> bytes:
    if len(recordings) * len(names) > MOST_LANES:
        raise JaxtdError(f"The picture would have over {MOST_LANES:,} lanes. Draw it from a list of fewer recordings.")
    shorts = short_names([each.name for each in recordings], suffixes=False)
    blocks = [_block(each, shorts[each.name]) for each in recordings]
    return drawing.picture(lambda figure: lanes.paint(figure, blocks, names), suffix)


def _block(recording: Ethogram, name: str) -> lanes.Block:
    return lanes.Block(
        title=", ".join(filter(None, [name, recording.subject])),
        length=float(recording.edges[-1]),
        present=[recording.stretches(values > 0) for values in recording.values.T],
        unknown=[recording.stretches(np.isnan(values)) for values in recording.values.T],
    )
