"""The folder in which a search keeps what it has settled, and each recipe that it has finished."""

import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from jaxtd.config import settings
from jaxtd.errors import JaxtdError, some
from jaxtd.runs import corrections, fileio
from jaxtd.runs.directory import SEARCH_STATE, Run

FORMAT = 2


class _State(msgspec.Struct):
    format: int = FORMAT
    given: dict[str, str] | None = None
    data: str | None = None  # a digest of the clips and their labels
    fps: float | None = None


class StoredRecipe(NamedTuple):
    """The search resumes from it, and a later one with corrections goes on from its networks."""

    learnt: Sequence[dict[str, np.ndarray]]  # the weights of each of its models, without the frozen ones
    steps: np.ndarray  # that they took, or 0
    scaling: np.ndarray  # the mean and the deviation of their input
    digests: np.ndarray  # of the training clips
    folds: np.ndarray  # of those
    # For the rows of the clips, in the order of their content:
    out_of_fold: np.ndarray | None = None
    halved: np.ndarray | None = None
    elsewhere: np.ndarray | None = None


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
        keys = sorted({*old, *given}.difference(settings.PATHS))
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
        corrections.keep(self._run.path, given.get("data.corrections"))
        fileio.write_json(self._file, _State(FORMAT, dict(given), data, fps))

    def write_recipe(self, name: str, stored: StoredRecipe, on_all: bool = False) -> None:
        """With its models from the folds, or with its one from all clips."""
        arrays = {field: array for field, array in stored._asdict().items() if isinstance(array, np.ndarray)}
        for number, weights in enumerate(stored.learnt):
            arrays |= {f"{number}/{place}": array for place, array in weights.items()}
        fileio.write_whole(self._place(name, on_all), fileio.to_npz({"format": np.array(FORMAT), **arrays}))

    def recipe(self, name: str, on_all: bool = False) -> StoredRecipe | None:
        """None unless it has finished. One that is damaged is tried again."""
        learnt = defaultdict[str, dict[str, np.ndarray]](dict)
        try:
            with np.load(self._place(name, on_all)) as arrays:
                for key in filter(lambda key: "/" in key, arrays):
                    number, _, place = key.partition("/")
                    learnt[number][place] = arrays[key]
                fields = {field: arrays[field] for field in StoredRecipe._fields if field in arrays}
            return StoredRecipe(list(learnt.values()), **fields)
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
            return None

    def remove_recipe(self, name: str) -> None:
        for on_all in (False, True):
            self._place(name, on_all).unlink(missing_ok=True)

    def _place(self, name: str, on_all: bool) -> Path:
        return self.path / (f"{name}.all.npz" if on_all else f"{name}.npz")
