"""Which of a track's columns hold labels. A model that saw them would score perfectly, and be useless."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

_OF_LABELS = "label class target activity behavior behaviour gesture annotation category event truth groundtruth"
# These may stand beside a label's name, as in is_attack or Probability_Attack.
_BESIDE = "is has id name code flag true ground gt manual pred predicted prediction prob probability score"


def among(
    channels: Sequence[str], names: Iterable[str], are_numbers: bool, readings: Callable[[str], np.ndarray]
) -> list[str]:
    """Those that are named like one of the classes or targets `names`, or like a column of labels."""
    # An array's columns are numbered, whatever the classes are called.
    wanted = {"".join(_stems(name)) for name in names if not name.isdecimal()} - {""}
    of_labels = set(_stems(_OF_LABELS))
    beside = of_labels | set(_stems(_BESIDE))

    def holds_labels(channel: str) -> bool:
        stems = _stems(channel)
        if len(channel) == 1 and not are_numbers:  # An axis may share its letter with a class.
            return channel.casefold() in wanted and bool(np.isin(np.nan_to_num(readings(channel)), (0, 1)).all())
        rest = "".join(stem for stem in stems if stem not in beside)
        return "".join(stems) in wanted or rest in wanted or (not rest and not of_labels.isdisjoint(stems))

    return list(filter(holds_labels, channels))


def _stems(name: str) -> list[str]:
    """Its words, such that attack, Attacks and attacking are the same."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    bare = (re.sub(r"(?<=...)(ing|ies|es|(?<!s)s|e|y)$", "", word) for word in words)
    return [re.sub(r"(?<=..)([^\W\d])\1$", r"\1", word) for word in bare]
