"""The clips that a run's report shows, as the run stores them. Each picture is a JPEG in base64."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PicturedMistake:
    path: str
    label: str
    predicted: str
    probability: float | None
    frame: int | None = None  # where each has a target
    jpeg: str


@dataclass(frozen=True)
class PicturedClip:
    path: str
    label: str
    jpeg: str


@dataclass(frozen=True)
class PicturedPair:
    """Of look-alikes."""

    held_out: PicturedClip
    training: PicturedClip
    similarity: float
