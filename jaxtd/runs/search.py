"""The folder in which a run keeps its search for a recipe: a sweep's runs, and what the search has decided."""

from collections.abc import Mapping

from jaxtd.errors import JaxtdError
from jaxtd.runs import fileio
from jaxtd.runs.directory import SEARCH_STATE, Run
from jaxtd.runs.fileio import Json, JsonObject
from jaxtd.runs.record import FORMAT
from jaxtd.runs.sweep import SweepFolder


class SearchFolder:
    def __init__(self, run: Run) -> None:
        self.path, self._file, self._owner = run.search, run.search / SEARCH_STATE, run
        self.final_log = self.path / "final.log"
        self.state: JsonObject = fileio.read_json(self._file, FORMAT) if self._file.exists() else {}

    def check(self, given: Mapping[str, object]) -> None:
        """That the folder is new, or this command's own."""
        if self._owner.exists() and not self.state:
            raise JaxtdError(f"{self._owner} was trained with --config. Give that to resume it, or another --workdir.")
        if not self.state:
            SweepFolder(self.path).check_is_free(self.final_log)
        if not self._owner.summary():
            self._owner.check_writable()
        if "choice" not in self.state:
            self._owner.ledger().check([self._owner.chosen_config])
        old = self.state.get("given", given)
        if changed := [
            f"{key} was {old.get(key)}" for key in {*old, *given} if str(old.get(key)) != str(given.get(key))
        ]:
            raise JaxtdError(
                f"{self._owner} was made with other settings: {'; '.join(sorted(changed))}. Use its settings to "
                "resume, or another --workdir for a new run."
            )

    def note(self, **facts: Json) -> None:
        self._owner.ledger().begin()
        self.state |= {"format": FORMAT, **facts}
        fileio.write_json(self._file, self.state)

    def run(self, recipe: str, fold: int) -> Run:
        return SweepFolder(self.path).run(recipe, 0, fold)

    def runs(self) -> list[Run]:
        return [Run(path) for path in sorted(self.path.glob("*/seed*")) if path.is_dir()]

    def steps(self, recipe: str) -> int | None:
        """If it was shortened to fit the time."""
        return self.state.get("steps", {}).get(recipe)

    def shorten(self, recipe: str, steps: int) -> None:
        self.note(steps=self.state.get("steps", {}) | {recipe: steps})
