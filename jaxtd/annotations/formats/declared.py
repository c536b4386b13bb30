"""The labels that an annotation tool's file declares, whether or not they occur."""

from collections.abc import Iterable

from jaxtd.annotations.table import LabelType
from jaxtd.annotations.tables import cells
from jaxtd.media.timeline import natural


def declared_classes(labels: Iterable[str], label_type: LabelType) -> list[str]:
    """They are sorted, so that declaring them does not change the order of a run's classes."""
    if label_type.numbers or not label_type.per_frame:
        return []
    return sorted({cells.tidy(label) for label in labels if not cells.is_unlabelled(label.strip())}, key=natural)


def as_cell(label: str, label_type: LabelType) -> str:
    """A declared label is one, even with a comma in it. In a list's column that has semicolons, only those divide."""
    return f"{label};" if label_type.several and "," in label else label
