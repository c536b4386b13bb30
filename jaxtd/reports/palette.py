"""Colours for labels: Okabe and Ito's, which colour-blind readers can tell apart."""

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#a6a100")


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
