"""How results show in a notebook."""

import dataclasses
import html
from collections.abc import Sequence
from dataclasses import dataclass

Rows = list[Sequence[object]]  # a header, then rows
MOST_ROWS = 100


@dataclass(frozen=True)
class HtmlTables:
    """One table of the single values, and one of those that are by name."""

    def _tables(self) -> list[Rows]:
        values = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if self._shows(f)}
        by_name = {key: value for key, value in values.items() if isinstance(value, dict)}
        single = {key: value for key, value in values.items() if key not in by_name and key != "classes"}
        names = next(iter(by_name.values()), ())
        return [
            [list(single), list(single.values())],
            [["", *by_name], *([name, *(column.get(name) for column in by_name.values())] for name in names)],
        ]

    def _shows(self, field: dataclasses.Field[object]) -> bool:
        return field.repr

    def _repr_html_(self) -> str:
        tables = "".join(_table(*rows) for rows in self._tables() if rows[1:] and rows[0])
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'  # or a name with $ becomes a formula


def _table(header: Sequence[object], *rows: Sequence[object]) -> str:
    more = [[f"and {len(rows) - MOST_ROWS:,} more"]] if len(rows) > MOST_ROWS else []
    body = "".join(_row("td", row) for row in [*rows[:MOST_ROWS], *more])
    return f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return ", ".join(map(str, cell))
    if isinstance(cell, float):
        return f"{cell:.4g}" if abs(cell) < 1 else f"{cell:.3f}"
    return "n/a" if cell is None else str(cell)
