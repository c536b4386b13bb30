"""A label on a span of one recording, as a model gives it."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass

# In a list of predicted events, this column has all that the model looks for, so that what it never found counts as 0.
MODEL_LABELS = "model_labels"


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


def to_cell(labels: Iterable[str]) -> str:
    """For `MODEL_LABELS`. A label that has a semicolon is quoted."""
    cell = io.StringIO()
    csv.writer(cell, delimiter=";", lineterminator="").writerow(labels)
    return cell.getvalue()


def from_cell(cell: str) -> list[str]:
    # The apostrophe was written so that a spreadsheet does not run the cell.
    text = cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
    return [label for line in csv.reader(text.splitlines(), delimiter=";") for label in line]
