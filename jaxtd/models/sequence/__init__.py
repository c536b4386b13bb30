"""Sequence models: from features in time to features in time. A new one is a file here, and a line below."""

import functools
from collections.abc import Callable

from jaxtd.config import custom
from jaxtd.config.schema import Code
from jaxtd.errors import look_up
from jaxtd.models.sequence.base import Identity, SequenceModel
from jaxtd.models.sequence.cells import GRU, LSTM
from jaxtd.models.sequence.recurrent import Recurrent
from jaxtd.models.sequence.tcn import TCN

SEQUENCE_MODELS: dict[str, Callable[..., SequenceModel]] = {
    "gru": functools.partial(Recurrent, make_cell=GRU),
    "lstm": functools.partial(Recurrent, make_cell=LSTM),
    "tcn": TCN,
    "none": Identity,
}


def named(choice: Code) -> Callable[..., SequenceModel]:
    """What model.cell names. It takes the fields of `SequenceModel`."""
    if custom.is_code(choice):
        return functools.partial(Recurrent, make_cell=custom.resolve(choice))
    return look_up("model.cell", choice, SEQUENCE_MODELS, "your own, as file.py:Name")
