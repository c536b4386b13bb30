"""Sequence models: from features in time to features in time. A new one is a file here, and a line below."""

import functools
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from jaxtd.config import custom
from jaxtd.config.schema import Code
from jaxtd.errors import look_up

if TYPE_CHECKING:
    from jaxtd.models.sequence.base import SequenceModel

# By module and name, so that a setting can be checked without importing JAX.
SEQUENCE_MODELS = {
    "gru": f"{__name__}.recurrent:Recurrent",
    "lstm": f"{__name__}.recurrent:WITH_LSTM",
    "tcn": f"{__name__}.tcn:TCN",
    "ridge": "jaxtd.models.solved:SolvedHead",
    "none": f"{__name__}.base:Identity",
}


def place_of(name: object) -> str:
    return look_up("model.cell", name, SEQUENCE_MODELS, "your own, as file.py:Name")


def named(choice: Code) -> Callable[..., "SequenceModel"]:
    """What model.cell names. It takes the fields of `SequenceModel`."""
    if custom.is_code(choice):
        return functools.partial(named("gru"), make_cell=custom.resolve(choice))
    return pkgutil.resolve_name(place_of(choice))
