"""Write docs/config.md from the dataclasses. A test fails while the page is out of date."""

from pathlib import Path

from jaxtd.config import settings
from jaxtd.config.schema import SECTIONS

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
HEAD = """# Settings

A config is a Python file whose `get_config()` returns a `jaxtd.Config`. Start from a copy of [a preset](recipes.md).

Every setting is also a flag, as in `--optim.lr 1e-4`. `none` unsets one whose default is `none`. Your own code is
named as `file.py:Name`. The defaults are the reference model. A run can resume with other values of those marked ↻.

<!-- Written by scripts/config_reference.py -->
"""


def limit(value: float) -> str:
    return f"{value:,.0f}" if 1 <= value < 1e10 else f"{value:g}"


def takes(key: str) -> str:
    """What a setting accepts, where its default and its meaning do not show that."""
    within = settings.FIELDS[key].metadata["within"]
    words = settings.describe(key).removesuffix(" or none").replace(", as file.py:Name", "")
    if not within:
        return "" if words in ("text", "true or false") else words
    span = f"{limit(within[0])} to {limit(within[1])}"
    return span if words in ("a number", "a whole number") else f"{words}; {span}"


def page() -> str:
    parts = [HEAD]
    for name, section in SECTIONS.items():
        parts.append(f"\n## {name}\n\n{section.__doc__}\n\n")
        parts.append("| setting | default | takes | meaning |\n| --- | --- | --- | --- |\n")
        for key, field in settings.FIELDS.items():
            if key.startswith(f"{name}."):
                title = f"`{key}` ↻" if field.metadata["free"] else f"`{key}`"
                parts.append(
                    f"| {title} | `{str(field.default).lower()}` | {takes(key)} | {field.metadata['help']} |\n"
                )
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
