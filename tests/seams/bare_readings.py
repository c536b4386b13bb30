"""A recipe of the search."""

from jaxtd.models.parts import Paper
from jaxtd.selection.recipe import Recipe, Trait

RECIPE = Recipe(
    stage=1,
    name="bare",
    about="statistics of the bare readings",
    suits=Trait.SENSORS | Trait.LABELS,
    settings={"model.cell": "ridge", "model.encoder": "none", "data.signals": "readings"},
    paper=Paper("Author A", 2022, "A recipe's paper."),
)
