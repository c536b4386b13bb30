"""The plain answer, as the summary stores it: for each behaviour, whether the model can stand in for the coder."""

import enum
from dataclasses import dataclass, field

from jaxtd.annotations.metrics import Interval

FEWEST = 5  # recordings or clips, below which nothing is said of a measure
# The error as a share of the spread, and the lower of precision and recall, that each verdict needs.
GOOD_ERROR = 0.5
ROUGH_ERROR = 0.8
GOOD_SHARE = 0.75
ROUGH_SHARE = 0.5


class Use(enum.StrEnum):
    """Whether a measure can be used, from the best to the worst."""

    YES = "yes"
    PROBABLY = "probably"
    ROUGHLY = "roughly"
    UNKNOWN = "unknown"
    NO = "no"


class Basis(enum.StrEnum):
    """Which recordings were judged."""

    TEST = "test"
    VALIDATION = "validation"
    CROSS_VALIDATED = "cross-validated"
    NEW = "new"


class Quantity(enum.StrEnum):
    """What is measured. A recording has the first or the second, and the next two."""

    SECONDS = "seconds"
    FRAMES = "frames"
    COUNT = "count"
    LATENCY = "latency"
    LABEL = "label"  # whether a whole clip has it
    VALUE = "value"  # of a number, in a clip or a frame


@dataclass(frozen=True)
class Share:
    value: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Measure:
    """Of one behaviour in a recording. Its figures are None where the recordings are too few."""

    use: Use
    error: float | None = None  # the root mean square of the differences from the labels
    bias: float | None = None  # their mean
    spread: float | None = None  # the standard deviation of the labelled values between recordings


@dataclass(frozen=True)
class Behaviour:
    """Or a number, which has no precision and no recall."""

    name: str
    labelled: int  # bouts, or else clips or recordings
    precision: Share
    recall: Share
    measures: dict[Quantity, Measure]


@dataclass(frozen=True)
class SecondCoder:
    """Judged against the labels as the model is, on all that both coded."""

    names: list[str]
    count: int
    behaviours: list[Behaviour]


@dataclass(frozen=True)
class GroupDifference:
    column: str
    behaviour: str
    measure: Quantity
    biases: dict[str, float]  # of the two groups that differ


@dataclass(frozen=True)
class Answer:
    basis: Basis
    count: int  # of recordings or clips that neither training nor tuning saw. It may be 0
    behaviours: list[Behaviour] = field(default_factory=list)
    second_coder: SecondCoder | None = None
    columns: list[str] = field(default_factory=list)  # between whose groups the error was compared
    differences: list[GroupDifference] = field(default_factory=list)
    has_leak: bool = False  # many of them look just like training clips, so the figures flatter
    is_one_group: bool = False  # such as one animal or one day, so nothing shows how others would fare
    corrected: int = 0  # of them, in which labels were corrected after a review

    @property
    def measures(self) -> list[Quantity]:
        return list(self.behaviours[0].measures) if self.behaviours else []

    @property
    def is_of_clips(self) -> bool:
        return self.measures == [Quantity.LABEL]

    @property
    def is_of_numbers(self) -> bool:
        return self.measures == [Quantity.VALUE]

    @property
    def is_of_bouts(self) -> bool:
        return Quantity.COUNT in self.measures
