"""The clips and curves that a run's report shows, as the run stores them. Each picture is a JPEG in base64."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

UNKNOWN = "not known"  # the last label of a timeline that has such stretches


@dataclass(frozen=True, kw_only=True)
class PicturedMistake:
    path: str
    label: str
    predicted: str
    probability: float | None
    frame: int | None = None  # where each has a target
    jpeg: str
    has_heat: bool = True  # Tracks never have.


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


@dataclass(frozen=True)
class Figure:
    kind: Literal["lines", "scatter", "timeline", "totals"]
    title: str
    x_label: str
    # Points (x, y) by name; in a timeline, rows of spans (start, end, the label's place in `labels`).
    series: Mapping[str, Sequence[Sequence[float]]]
    labels: Sequence[str] = ()
    length: float = 0.0  # of a timeline
