"""A label on a span of one recording, as a model gives it."""

from collections.abc import Iterable
from dataclasses import dataclass

# The column of a list of predicted events that has the model's other labels, so that their counts are known to be 0.
NOT_FOUND = "not_found"


@dataclass(frozen=True)
class LabelledSpan:
    label: str  # NA for a stretch that was not measured
    score: float | None  # of an event, the mean probability of its frames; None for NA
    start_frame: int
    end_frame: int  # included
    start: float | None = None  # seconds, where there are timestamps
    end: float | None = None
    subject = ""  # This is no field, so that only a run for each animal has the column.

    @property
    def after(self) -> int:
        """The frame that follows its last."""
        return self.end_frame + 1


@dataclass(frozen=True)
class SubjectSpan(LabelledSpan):
    """From a run that answers for each animal."""

    subject: str = ""  # the animal, as the tracker names it


def not_found(labels: Iterable[str], events: Iterable[LabelledSpan]) -> str:
    """The cell of `NOT_FOUND`, for all the events of one recording."""
    present = {event.label for event in events}
    return ";".join(label for label in labels if label not in present)
