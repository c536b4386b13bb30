"""What a format's adapter is given."""

import functools
import os
from dataclasses import dataclass, field

from jaxtd.annotations import tables
from jaxtd.annotations.table import LabelType
from jaxtd.annotations.tables import columns, records
from jaxtd.annotations.tables.table import Table
from jaxtd.config.schema import DataConfig
from jaxtd.media import files


@dataclass
class LabelFile:
    """However many adapters look at it, it is parsed once."""

    path: str
    data: DataConfig
    label_type: LabelType
    split: str | None = None  # of the rows that name none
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
    def tables(self) -> list[Table]:
        """One, or one for each sheet of a workbook or each list in a JSON object."""
        return tables.read(self.path, self.json, columns.header_score(self.data.columns), self.notes)
