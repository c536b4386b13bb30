"""A label on a span of one recording, as a model gives it."""

from dataclasses import dataclass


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
