"""What the help lists: the presets, and the parts in each registry. None of it imports JAX."""

import ast
import inspect
from collections.abc import Mapping

from jaxtd.config.loading import presets


def _section(title: str, entries: Mapping[str, str]) -> str:
    width = max(map(len, entries))
    return "\n".join([f"{title}:", *(f"  {name:{width}}  {about}".rstrip() for name, about in entries.items())])


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]


def of_presets() -> str:
    """Each with the first line of its file, which is read and not run."""
    trees = {name: ast.parse(path.read_bytes()) for name, path in presets().items()}
    return _section("presets", {name: _first_line(ast.get_docstring(tree)) for name, tree in trees.items()})


def of_parts() -> str:
    from jaxtd.annotations import formats
    from jaxtd.media.series.layouts import LAYOUTS
    from jaxtd.models.encoders import ENCODERS
    from jaxtd.models.sequence import SEQUENCE_MODELS
    from jaxtd.selection.recipes import RECIPES

    layouts = {layout.title: _first_line(inspect.getdoc(layout.read)) for layout in LAYOUTS}
    recipes = {recipe.name: recipe.in_words() for recipe in RECIPES}
    sections = [
        _section("encoders (--model.encoder)", {name: part.title for name, part in ENCODERS.items()}),
        _section("sequence models (--model.cell)", {name: part.title for name, part in SEQUENCE_MODELS.items()}),
        _section("label formats, beside lists and class folders", dict.fromkeys(formats.titles(), "")),
        _section("layouts of tracks", layouts),
        _section("recipes of the search, cheapest first", recipes),
    ]
    return "\n\n".join(sections)
