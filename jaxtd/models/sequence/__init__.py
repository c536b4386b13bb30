"""Sequence models: from features in time to features in time. A new one is a file here, and a line below."""

import pkgutil
import typing
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from jaxtd.config import custom
from jaxtd.config.schema import Code
from jaxtd.errors import look_up
from jaxtd.models.parts import Paper, Part, Use

if TYPE_CHECKING:
    from jaxtd.models.sequence.base import SequenceModel

# As with the encoders, their order names the search's recipes. So a new one goes last.
SEQUENCE_MODELS = {
    "gru": Part(
        f"{__name__}.recurrent:Recurrent",
        "a GRU",
        Use.TRACKS,
        Paper(
            "Cho K, van Merriënboer B, Gulcehre C, Bahdanau D, Bougares F, Schwenk H, Bengio Y",
            2014,
            "Learning phrase representations using RNN encoder-decoder for statistical machine translation. "
            "Proceedings of the 2014 Conference on Empirical Methods in Natural Language Processing, 1724-1734. "
            "doi:10.3115/v1/D14-1179.",
        ),
    ),
    "lstm": Part(
        f"{__name__}.recurrent:WITH_LSTM",
        "an LSTM",
        None,
        Paper(
            "Hochreiter S, Schmidhuber J",
            1997,
            "Long short-term memory. Neural Computation 9(8), 1735-1780. doi:10.1162/neco.1997.9.8.1735.",
        ),
    ),
    "tcn": Part(
        f"{__name__}.tcn:TCN",
        "a temporal convolutional network",
        Use.TRACKS,
        Paper(
            "Abu Farha Y, Gall J",
            2019,
            "MS-TCN: multi-stage temporal convolutional network for action segmentation. Proceedings of the IEEE/CVF "
            "Conference on Computer Vision and Pattern Recognition, 3575-3584.",
        ),
        has_long_windows=True,
        smoothing=0.15,
    ),
    "attention": Part(
        f"{__name__}.attention:Attention",
        "a small transformer",
        None,
        Paper(
            "Vaswani A, Shazeer N, Parmar N, Uszkoreit J, Jones L, Gomez AN, Kaiser Ł, Polosukhin I",
            2017,
            "Attention is all you need. Advances in Neural Information Processing Systems 30, 5998-6008.",
        ),
    ),
    "ridge": Part(
        "jaxtd.models.solved:SolvedHead",
        "kernel ridge regression of statistics and random convolutions",
        None,
        Paper(
            "Dempster A, Schmidt DF, Webb GI",
            2021,
            "MiniRocket: a very fast (almost) deterministic transform for time series classification. Proceedings of "
            "the 27th ACM SIGKDD Conference on Knowledge Discovery and Data Mining, 248-257. "
            "doi:10.1145/3447548.3467231.",
        ),
        is_network=False,
    ),
    "none": Part(f"{__name__}.base:Identity", "a linear layer", None, is_network=False),
}


def place_of(name: object) -> str:
    return look_up("model.cell", name, SEQUENCE_MODELS, "your own, as file.py:Name").place


def described(name: object) -> Part:
    return SEQUENCE_MODELS.get(str(name), Part(str(name), "a custom sequence model", None))


def named(choice: Code, hidden: int) -> "partial[SequenceModel]":
    """What model.cell names. It takes the other fields of `SequenceModel`."""
    import jax

    from jaxtd.models.sequence import base, modules, recurrent

    with jax.ensure_compile_time_eval():  # The user's file may make arrays, which outlive the trace that runs it.
        code = custom.resolve(choice) if custom.is_code(choice) else pkgutil.resolve_name(place_of(choice))
    make = typing.cast("Callable[..., SequenceModel]", code)
    kind = getattr(make, "func", make)
    if not (isinstance(kind, type) and issubclass(kind, base.SequenceModel)):
        is_cell = modules.is_cell(make, hidden)
        make = partial(recurrent.Recurrent, make_cell=make) if is_cell else partial(modules.Windowed, make=make)
    return partial(make, hidden)
