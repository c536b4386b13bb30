"""What a format's adapter is given."""

import functools
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from jaxtd.annotations import tables
from jaxtd.annotations.table import Asked, unused
from jaxtd.annotations.tables import columns, locating, records, text
from jaxtd.annotations.tables.table import Table
from jaxtd.config.schema import DataConfig
from jaxtd.errors import JaxtdError, some
from jaxtd.media import files


@dataclass
class LabelFile:
    """However many adapters look at it, it is parsed once."""

    path: str
    data: DataConfig
    asked: Asked
    split: str | None = None  # of the rows that name none
    video: str | None = None  # the one that it is named after
    notes: list[str] = field(default_factory=list)  # warnings

    @property
    def videos(self) -> str:
        """The folder that its paths are relative to."""
        return os.path.abspath(self.data.root or os.path.dirname(self.path))

    @functools.cached_property
    def json(self) -> records.Json:
        """None if it is no JSON."""
        return records.parse(self.path, self.notes) if files.suffix(self.path) in files.JSON else None

    @functools.cached_property
    def text(self) -> str:
        """Empty for JSON, Parquet and workbooks."""
        if not tables.is_plain_text(self.path):
            return ""
        text.check_rows(self.path, max(text.count(self.path, b"\n\r")) - 1)
        return text.read(self.path, self.notes)

    @functools.cached_property
    def tables(self) -> list[Table]:
        """One, or one for each sheet of a workbook or each list in a JSON object."""
        return tables.read(self.path, self.json, self.text, columns.header_score(self.data.columns), self.notes)

    @property
    def wanted(self) -> list[str]:
        """The columns, controls or tiers that the settings name as those of the labels."""
        named = [name.strip() for name in (columns.given(self.data.columns, "label") or "").split(",") if name]
        return list(self.asked.columns) or named

    def locate(self, paths: Sequence[str]) -> list[str]:
        """The recordings that a tool names."""
        return locating.locate(Table(self.path, None), paths, self.videos, self.notes)

    def leave_out(self, kind: str, names: Iterable[str], advice: str = "") -> None:
        self.notes.extend(unused(self.path, kind, names, advice))

    def choose(self, kind: str, names: Sequence[str]) -> list[str]:
        """Those to use, of a tool's controls or tiers. Each answers a question of its own."""
        wanted = {name.casefold() for name in self.wanted}
        chosen = [name for name in names if name.casefold() in wanted] if wanted else list(names)
        if len(chosen) > 1 and not wanted:
            raise JaxtdError(
                f"{self.path} has labels from {len(names)} {kind}: {some(names, 20)}. Choose with --data.columns "
                f"{shlex.quote(f'label={names[0]}')}. To join several, part their names with commas."
            )
        if not chosen:
            self.leave_out(f"{kind} other than {some(self.wanted)}", names)
        return chosen
