"""The folder in which a search keeps what it has settled, and each recipe that it has finished."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from jaxtd.config import settings
from jaxtd.errors import JaxtdError, some
from jaxtd.runs import fileio
from jaxtd.runs.directory import SEARCH_STATE, Run

FORMAT = 2


class _State(msgspec.Struct):
    format: int = FORMAT
    given: dict[str, str] | None = None
    data: str | None = None  # a digest of the clips and their labels
    fps: float | None = None


class SearchFolder:
    def __init__(self, run: Run) -> None:
        self.path = run.search
        self._run = run
        self._file = run.search / SEARCH_STATE
        stored = fileio.read_as(_State, self._file, FORMAT) if self._file.exists() else _State()
        self._given = stored.given
        # Format 1 kept other work in progress, so such a search begins again unless it has finished.
        is_current = stored.format == FORMAT
        self.data = stored.data if is_current else None
        self.fps = stored.fps if is_current else None

    def check(self, given: Mapping[str, str]) -> None:
        """That the folder is new, or this command's own. The data is known by its content, so it may have moved."""
        if self._given is None and self._run.exists():
            raise JaxtdError(f"{self._run} was trained with --config. Give that to resume it, or another --workdir.")
        if self._given is None and (foreign := [path.name for path in self.path.glob("*.npz")]):
            raise JaxtdError(f"{self.path} is not a search, but holds {some(foreign)}. Choose another --workdir.")
        if not self._run.summary():
            self._run.check_writable()
            self._run.ledger().check([self._run.chosen_config])
        old = given if self._given is None else self._given
        keys = sorted(key for key in {*old, *given} if not settings.FIELDS[key].metadata["path"])
        if changed := [f"{key} was {old.get(key)}" for key in keys if old.get(key) != given.get(key)]:
            raise JaxtdError(
                f"{self._run} was made with other settings: {'; '.join(changed)}. Use its settings to resume, or "
                "another --workdir for a new run."
            )

    def is_moved_from(self, given: Mapping[str, str]) -> bool:
        """Whether it is a search with these settings, whose data is no longer where it was."""
        try:
            self.check(given)
        except JaxtdError:
            return False
        before = (self._given or {}).get("data.path")
        if before == given["data.path"]:  # It has been resumed since the move.
            return True
        return settings.is_gone(before) and Path(str(before)).name == Path(given["data.path"]).name

    def begin(self, given: Mapping[str, str], data: str, fps: float) -> None:
        if self.data not in (None, data):
            raise JaxtdError(f"The data has changed since {self._run} began. Put it back, or use another --workdir.")
        self._run.ledger().begin()
        self._run.keep_corrections(given.get("data.corrections"))
        fileio.write_json(self._file, msgspec.structs.asdict(_State(FORMAT, dict(given), data, fps)))

    def write_recipe(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        packed = io.BytesIO()
        np.savez(packed, format=FORMAT, **arrays)  # type: ignore[arg-type]
        fileio.write_whole(self.path / f"{name}.npz", packed.getvalue())

    def recipe(self, name: str) -> dict[str, np.ndarray] | None:
        """None unless it has finished. One that is damaged is tried again."""
        try:
            with np.load(self.path / f"{name}.npz") as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def remove_recipe(self, name: str) -> None:
        (self.path / f"{name}.npz").unlink(missing_ok=True)

    def write_networks(self, name: str, on_all: bool, arrays: Mapping[str, np.ndarray]) -> None:
        """Those of a recipe's folds, or its one from all clips. A search with corrections goes on from them."""
        self.write_recipe(_networks(name, on_all), arrays)

    def networks(self, name: str, on_all: bool) -> dict[str, np.ndarray] | None:
        return self.recipe(_networks(name, on_all))

    def remove_networks(self, name: str) -> None:
        for on_all in (False, True):
            self.remove_recipe(_networks(name, on_all))


def _networks(name: str, on_all: bool) -> str:
    return f"{name}.{'all' if on_all else 'folds'}"
